import datasets
import pytest

import arrowtok
from tests.support import tokenizer_file

datasets.disable_progress_bars()


@pytest.fixture(scope="session")
def tok():
    return arrowtok.load(tokenizer_file("gpt2"))
