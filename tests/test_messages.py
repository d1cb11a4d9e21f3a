"""Messages name options through `messages.option`, so each caller reads their own syntax."""

import ast
import re

import pytest

from arrowtok.cli.flags import all_flags
from arrowtok.util.messages import option, plural, using_flags
from tests.support import ROOT

FLAGS = all_flags()
SPELLED_OUT = re.compile(
    rf"(?<![\w-])(?:{'|'.join(flag for each in FLAGS.values() for flag in each)})(?![\w-])"
    rf"|(?<![\w(./-])(?:{'|'.join(FLAGS)})="
)
# Only the command line reaches the first, and only Python the others.
ONE_SYNTAX = ("cli", "tokenizer", "integrations")


def spelled_out(path):
    tree = ast.parse(path.read_text())
    docstrings = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    for node in ast.walk(tree):
        is_text = isinstance(node, ast.Constant) and isinstance(node.value, str)
        if is_text and node not in docstrings and (found := SPELLED_OUT.search(node.value)):
            yield f"{path.relative_to(ROOT)}:{node.lineno}: {found[0]}"


@pytest.mark.parametrize(
    "package",
    [
        p.parent.name
        for p in sorted(ROOT.glob("arrowtok/*/__init__.py"))
        if p.parent.name not in ONE_SYNTAX
    ],
)
def test_no_message_spells_out_an_option(package):
    paths = (ROOT / "arrowtok" / package).rglob("*.py")
    assert [place for path in paths for place in spelled_out(path)] == []


@pytest.mark.parametrize(
    ("arguments", "keyword", "flag"),
    [
        (["column"], "column=...", "--column"),
        (["on_error", "skip"], "on_error='skip'", "--on-error skip"),
        (["eos_token", "<|end|>"], "eos_token='<|end|>'", "--eos-token '<|end|>'"),
        (["n_jobs", 1], "n_jobs=1", "--jobs 1"),
        (["append_eos", True], "append_eos=True", "--append-eos"),
        (["add_special_tokens", False], "add_special_tokens=False", "--no-special-tokens"),
        (["quoting", False], "quoting=False", "--no-quoting"),
        (["quoting", True], "quoting=True", "--quoting"),
        (["special_tokens"], "special_tokens=...", "special_tokens=..."),
    ],
)
def test_an_option_in_both_syntaxes(arguments, keyword, flag):
    with using_flags(FLAGS):
        assert option(*arguments) == flag
    assert option(*arguments) == keyword


def test_plurals():
    assert [plural(n, "row") for n in (0, 1, 2000)] == ["0 rows", "1 row", "2,000 rows"]
