"""Messages name options through `messages.option`, so each caller reads their own syntax."""

import ast
import re

import pytest

import arrowtok
from arrowtok.cli.flags import all_flags
from arrowtok.util.messages import option, plural, using_flags
from tests.cli.running import OUT, encode, parquet, refusal, run
from tests.support import ROOT, tokenizer_file

FLAGS = all_flags()
SPELLED_OUT = re.compile(
    rf"(?<![\w-])(?:{'|'.join(flag for flags in FLAGS.values() for flag in flags)})(?![\w-])"
    rf"|(?<![\w(./-])(?:{'|'.join(FLAGS)})="
)
# Only the command line reaches the first, and only Python the others.
ONE_SYNTAX = ("cli", "tokenizer", "integrations")


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def not_messages(tree):
    """Yields the nodes of docstrings, declared flags and regular expressions."""
    for node in ast.walk(tree):
        match node:
            case ast.Expr(value) | ast.keyword("flag", value):
                yield value
            case ast.Call(ast.Attribute(ast.Name("re")), [pattern, *_]):
                yield pattern


def spelled_out(path):
    tree = ast.parse(path.read_text())
    exempt = set(not_messages(tree))
    for node in ast.walk(tree):
        is_text = isinstance(node, ast.Constant) and isinstance(node.value, str)
        if is_text and node not in exempt and (found := SPELLED_OUT.search(node.value)):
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
        (["weights", (3, 1)], "weights=(3, 1)", "--weights '3,1'"),
        (["bos_token"], "bos_token=...", "bos_token=..."),
    ],
)
def test_an_option_in_both_syntaxes(arguments, keyword, flag):
    with using_flags(FLAGS):
        assert option(*arguments) == flag
    assert option(*arguments) == keyword


@pytest.mark.parametrize(
    ("options", "flags", "in_python", "in_flags"),
    [
        ({"max_length": -1}, "--max-length -1", "max_length=-1 is", "--max-length -1 is"),
        ({"shard_bytes": 0}, "--shard-size 0", "shard_bytes=0 is", "--shard-size 0 is"),
        ({"on_error": "skp"}, "--on-error skp", "on_error='skp' is", "--on-error skp is"),
        ({"n_jobs": 0}, "-j 0", "pass n_jobs=1", "pass --jobs 1"),
    ],
)
def test_a_bad_value_names_its_option(options, flags, in_python, in_flags):
    source = parquet(text=["a"])
    with pytest.raises(arrowtok.InputError, match=in_python):
        arrowtok.encode_files(source, OUT, tokenizer_file("gpt2"), **options)
    result = encode(source, *flags.split())
    assert result.exit_code == 2 and in_flags in result.stderr


def test_an_error_in_a_worker_process_names_its_option():
    """Only the second file has a pair that cannot be truncated, so a task finds it."""
    inputs = [
        parquet(f"{words}.parquet", text=["a"] * 500, pair=["b " * words] * 500) for words in (1, 9)
    ]
    options = {"pair_column": "pair", "truncation": "only_first", "max_length": 6}
    options |= {"backend": "processes", "shard_bytes": 1000}
    with pytest.raises(arrowtok.InputError, match="or pass truncation='longest_first'"):
        arrowtok.encode_files(inputs, "python", tokenizer_file("gpt2"), n_jobs=2, **options)
    flags = "--pair-column pair --truncation only_first --max-length 6 --backend processes -j 2"
    result = encode(*inputs, "-o", "cli", "--shard-size", 1000, *flags.split())
    assert "raise --max-length, or pass --truncation longest_first" in refusal(result)


def test_a_command_is_not_advised_to_pass_a_keyword_that_has_no_flag():
    source = parquet(input_ids=[[99999]])
    line = refusal(run("decode", source, "-o", OUT, "-t", tokenizer_file("gpt2")))
    assert "outside the vocabulary" in line and "skip_unknown_ids" not in line


def test_plurals():
    assert [plural(n, "row") for n in (0, 1, 2000)] == ["0 rows", "1 row", "2,000 rows"]
