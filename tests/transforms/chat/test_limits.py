"""A template that runs away is stopped."""

import pytest

from arrowtok.errors import RowError, TokenizerError
from arrowtok.transforms.chat import limits
from tests.transforms.chat.chatting import (
    CHATML,
    END,
    SUM,
    call,
    chat,
    encoded,
    trained_on,
)


@pytest.mark.parametrize(
    ("branch", "error"),
    [
        ("{{ messages.pop() }}", TokenizerError),
        (
            "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}",
            TokenizerError,
        ),
        ("{{ messages[0].content }}", RowError),
    ],
)
def test_a_branch_refuses_only_the_rows_that_enter_it(branch, error, monkeypatch):
    monkeypatch.setattr(limits, "SECONDS", 0.05), monkeypatch.setattr(limits, "PROBE_SECONDS", 0.01)
    template = CHATML.replace("{{ call.function", branch + "{{ call.function")
    assert trained_on(encoded(SUM, template)) == ["Four." + END]
    with pytest.raises(error):
        encoded([SUM[0], call({}, content="")], template)


@pytest.mark.parametrize(
    "runaway",
    [
        "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}",
        "{% macro f(n) %}{{ f(n - 1) ~ f(n - 1) if n }}{% endmacro %}{{ f(60) }}",
        "{% macro f(s, n) %}{{ f(s ~ s, n - 1) if n }}{% endmacro %}{{ f('a', 60) }}",
        "{% set n = namespace(s='a') %}{% for i in range(60) %}"
        "{% set n.s = n.s + n.s %}{% endfor %}",
        "{% for a in range(99999) %}{{ 'a' * 99999 }}{% endfor %}",
        "{{ 'a' * 10 ** 12 }}",
        "{{ 'a'.ljust(10 ** 15) }}",
        "{{ 'a' | center(10 ** 15) }}",
        "{{ 9 ** (9 ** 12) }}",
    ],
)
def test_a_template_that_runs_away_is_stopped(runaway):
    with pytest.raises(TokenizerError, match="which is the limit"):
        encoded(SUM, runaway + CHATML)


def test_the_limit_of_output_grows_with_the_conversation(monkeypatch):
    monkeypatch.setattr(limits, "CHARACTERS", 1000)
    assert trained_on(encoded(chat("a " * 5000, "b"), CHATML)) == ["b" + END]
