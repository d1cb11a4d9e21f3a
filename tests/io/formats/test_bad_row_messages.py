"""A bad row's problem follows the caller's syntax in an error, and is fixed where it is stored."""

import pytest

from arrowtok.cli.flags import all_flags
from arrowtok.core.options.values import DEFAULTS
from arrowtok.io.inputs.corpus import Inputs
from arrowtok.util.messages import using_flags


def problem_in(name, on_error):
    options = DEFAULTS | {"on_error": on_error, "max_row_bytes": 100}
    batches = Inputs(name, {"column": "text"}, options).batches()
    [problem] = (rejection.problem for batch in batches for _, rejection in batch.unreadable)
    return problem


@pytest.mark.parametrize(
    ("name", "content", "flag", "stored"),
    [
        ("a.txt", b"x" * 200 + b"\n", "raise --max-row-bytes", "raise max_row_bytes="),
        ("a.txt", b"caf\xe9\n", "--encoding cp1252", "encoding=cp1252"),
        ("a.csv", b'id,text\n1,"a" b\n', "--no-quoting", "quoting=False"),
        ("a.csv", b"text\na\ntext\n", "--header-line 1", "header_line=1"),
        ("a.jsonl", b'{"text": "a"}\n{}\n', "--column names another", "column= names another"),
    ],
    ids=["long", "encoding", "quote", "header", "key"],
)
def test_a_skipped_row_is_stored_alike_by_any_caller(name, content, flag, stored, saved):
    from_python = problem_in(saved(name, content), "skip")
    assert from_python.endswith(stored)
    with using_flags(all_flags()):
        assert problem_in(name, "skip") == from_python
        assert problem_in(name, "fail").endswith(flag)
