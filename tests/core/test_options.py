"""Keywords, flags, help and docs all follow from an option's one declaration."""

import inspect
import re
import runpy

import pytest
from click.testing import CliRunner

import arrowtok
from arrowtok.cli import commands
from arrowtok.core.options.declaration import get_declarations
from arrowtok.core.options.groups import (
    BatchOptions,
    EncodeOptions,
    FileOptions,
    LoadOptions,
    StatsOptions,
)
from tests.loaded import ours
from tests.support import ROOT

FUNCTIONS = [
    (arrowtok.load, LoadOptions),
    (arrowtok.Tokenizer.encode, EncodeOptions),
    (arrowtok.Tokenizer.count, EncodeOptions),
    (arrowtok.Tokenizer.encode_batch, BatchOptions),
    (arrowtok.encode_batch.__call__, BatchOptions),
    (arrowtok.tokenize, BatchOptions),
    (arrowtok.encode_files, FileOptions),
    (arrowtok.stats, StatsOptions),
]


def output_of(*arguments):
    return CliRunner().invoke(commands, arguments).output


@pytest.mark.parametrize(("function", "group"), FUNCTIONS)
def test_help_shows_each_option_with_its_default_and_meaning(function, group):
    parameters, text = inspect.signature(function).parameters, " ".join(function.__doc__.split())
    for name, field in get_declarations(group).items():
        assert parameters[name].default == field.spec.default
        assert field.help and " ".join(field.help.split()) in text


@pytest.mark.parametrize(("command", "group"), [("encode", FileOptions), ("stats", StatsOptions)])
def test_every_keyword_has_its_flag(command, group):
    flags = {flag.name for flag in commands.commands[command].params}
    assert get_declarations(group).keys() - flags <= {"progress"}  # which --quiet turns off


def test_the_help_of_encode_has_an_example_then_the_common_flags_then_the_groups():
    example, common, *groups = re.split(r"\n(?=[A-Z][\w ,]+:\n)", output_of("encode", "--help"))
    assert "  arrowtok encode '" in example and common.startswith("Common options:")
    assert re.findall(r"(?m)^  (-[\w-]+)", common) == [
        *("-o", "-t", "--column", "--append-eos", "--max-length", "--chat", "--overwrite"),
        *("--format", "--pack", "-j", "--json", "-q", "-h"),
    ]
    assert any(group.startswith("Reading files:") and "--delimiter" in group for group in groups)


@pytest.mark.parametrize("command", commands.commands)
def test_help_lists_each_heading_and_flag_once(command):
    entries = re.findall(r"(?m)^(?:[A-Z][\w ,]+:$|  -[\w-]+)", output_of(command, "--help"))
    assert len(entries) == len(set(entries)) > 2


def test_help_turns_only_the_names_of_options_into_flags():
    text = " ".join(output_of("encode", "--help").split())
    assert "such as bot=assistant" in text and "With --append, drop" in text


@pytest.mark.parametrize(
    ("keywords", "guess"),
    [({"max_lenght": 5}, "max_length"), ({"padding_side": "rigth"}, "'right'")],
)
def test_a_typo_gets_a_guess(keywords, guess, tmp_path):
    tok = ours("gpt2")
    for call in (
        lambda: tok.encode(["a"], **keywords),
        lambda: arrowtok.encode_batch({"text": ["a"]}, tokenizer=tok, **keywords),
        lambda: arrowtok.encode_files("a.txt", tmp_path, tok, **keywords),
    ):
        with pytest.raises(arrowtok.ArrowtokError, match=f"did you mean {guess}"):
            call()


@pytest.mark.parametrize(
    ("typed", "guess"), [(["--apend-eos"], "--append-eos"), (["--format", "megatrn"], "megatron")]
)
def test_a_mistyped_flag_gets_a_guess(typed, guess):
    message = output_of("encode", "a.txt", "-o", "ids", *typed).lower()
    assert guess in message.partition("did you mean")[2] + message.partition("possible options")[2]


def test_the_reference_page_is_current():
    script = runpy.run_path(ROOT / "scripts/write_options.py")
    assert script["PAGE"].read_text() == script["page"](), "run: python scripts/write_options.py"


@pytest.mark.parametrize("value", ["false", 0, None])
def test_a_switch_takes_only_a_boolean(value, tmp_path):
    tok = ours("gpt2")
    for call in (
        lambda: tok.decode([1], skip_special_tokens=value),
        lambda: tok.batch_decode([[1]], skip_special_tokens=value),
        lambda: tok.with_tokens(["<new>"], special=value),
        lambda: arrowtok.encode_files("in.jsonl", tmp_path / "out", tok, overwrite=value),
        lambda: arrowtok.mix("in", tmp_path / "out", shuffle=value),
    ):
        with pytest.raises(arrowtok.InputTypeError, match="True or False"):
            call()
