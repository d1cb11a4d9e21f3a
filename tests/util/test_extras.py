import json

import pytest

import arrowtok
from arrowtok.util.extras import require


def test_an_installed_package_is_returned():
    assert require("json", "none") is json


def test_a_missing_package_names_the_install_command():
    with pytest.raises(arrowtok.ArrowtokError, match=r"pip install 'arrowtok\[ray\]'") as raised:
        require("no_such_package.data", "ray")
    assert isinstance(raised.value, ImportError)
