"""Every public name, keyword and flag of 0.1.0 is still there. More may be added."""

import importlib
import inspect
import json
import subprocess
import sys
from unittest import mock

import pytest

import arrowtok
from tests.released import calls
from tests.released.running import run
from tests.released.stored import HERE, SURFACE, cut_to, flags_in, table_in

RELEASED = json.loads(SURFACE.read_text())
NEW_DEFAULTS = {("pack", "strategy")}  # the changelog has them
Parameter = inspect.Parameter
POSITIONAL = Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD
VARIABLE = Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD


def namespace_of_polars():
    calls.udfs("polars")
    register = sys.modules["polars"].api.register_expr_namespace
    register.assert_called_once_with("arrowtok")
    return register.return_value.call_args.args[0](mock.MagicMock())


def owner_called(name):
    if name.startswith("arrowtok"):
        return importlib.import_module(name)
    return namespace_of_polars() if name == "Expr.arrowtok" else calls.results()[name]


def assert_compatible(name, old, new):
    before, now = (list(signature.parameters.values()) for signature in (old, new))
    positional = [each for each in now if each.kind in POSITIONAL]
    for place, was in enumerate(before):
        if was.kind in POSITIONAL:
            assert place < len(positional), (name, was)
            each = positional[place]
            assert was.kind == was.POSITIONAL_ONLY or (each.name, each.kind) == (was.name, was.kind)
        elif was.kind == was.KEYWORD_ONLY:
            new.bind_partial(**{was.name: None})
            each = new.parameters.get(was.name, was)  # if it is among **options, calls.py tries it
        else:
            assert was.kind == was.VAR_KEYWORD or was.kind in {each.kind for each in now}, name
            continue
        if (name, was.name) in NEW_DEFAULTS:
            continue
        assert was.default is was.empty or each.default == was.default, (name, was)
    new.bind(*(None for was in before if was.default is was.empty and was.kind not in VARIABLE))


@pytest.mark.usefixtures("engines")
@pytest.mark.parametrize("name", RELEASED["attributes"])
def test_names_and_signatures(name):
    owner = owner_called(name)
    for attribute in RELEASED["attributes"][name]:
        value = getattr(owner, attribute)
        assert not inspect.ismodule(owner) or attribute in owner.__all__
        if parameters := RELEASED["signatures"].get(f"{name}.{attribute}"):
            old = inspect.signature(eval(f"lambda {parameters[1:-1]}: None"))
            assert_compatible(attribute, old, inspect.signature(value))


@pytest.mark.parametrize("name", calls.CALLS)
def test_every_keyword_does_what_it_did(name, answers, request):
    if name.startswith("ray"):
        request.getfixturevalue("engines")
    said = answers["calls"][name]
    assert cut_to(said, calls.answers_of(name)) == said


@pytest.mark.usefixtures("engines")
@pytest.mark.parametrize("engine", ["duckdb", "polars", "spark"])
def test_the_other_engines_take_every_keyword(engine):
    """tests/udfs has their results, in the engines themselves."""
    module, tok = calls.udfs(engine), calls.tok()
    for method in RELEASED["attributes"][module.__name__]:
        if method == "RegistrationError":
            assert issubclass(module.RegistrationError, arrowtok.ArrowtokError)
            continue
        skipping = [{"skip_special_tokens": True}]
        cases = {"decode": skipping, "register": skipping + calls.ENCODE}.get(method, calls.ENCODE)
        for keywords in cases:
            getattr(module, method)(tok, "text", **keywords)
            if engine == "polars":
                getattr(namespace_of_polars(), method)(tok, **keywords)


def test_warnings_go_to_the_logger_of_that_name(caplog, tmp_path):
    arrowtok.encode_files("broken.jsonl", tmp_path / "out", "tok", on_error="skip")
    assert {record.name.split(".")[0] for record in caplog.records} == {"arrowtok"}


@pytest.mark.parametrize("command", RELEASED["flags"])
def test_every_flag_and_choice_is_in_the_help(command):
    now = flags_in(run(*command.split(), "--help").stdout)
    for flag, takes in RELEASED["flags"][command].items():
        assert flag in now
        if isinstance(takes, list):
            assert isinstance(now[flag], list) and {*takes} <= {*now[flag]}, flag
        else:
            assert bool(now[flag]) == takes, flag


def test_count_and_stats_print_the_same_figures(answers):
    for line, said in answers["printed"].items():
        assert cut_to(said, run(*line.split()).json()) == said, line


def test_the_flags_that_no_stored_output_used(tmp_path):
    output, page = tmp_path / "ids.parquet", tmp_path / "report.html"
    encode = "encode", "rows.jsonl", "--tokenizer", "tok", "--output", output
    run(*encode, "--dry-run")
    assert not output.exists()
    run(*encode, "--jobs", 2, "--backend", "threads", "--max-row-bytes", "1MiB", "--quiet")
    run(*encode, status=2)
    run(*encode, "--overwrite", "--truncation", "--max-length", 4)
    assert len(table_in(output)["input_ids"][0]) == 4
    run("stats", "rows.jsonl", "-t", "tok", "--html", page)
    assert page.exists()
    run("verify", "rows.jsonl", "-t", "tok", "--limit", 5)
    assert run("encode", "-h") == run("encode", "--help")


def test_the_package_runs_as_a_module():
    command = [sys.executable, "-m", "arrowtok", "--version"]
    printed = subprocess.check_output(command, cwd=HERE.parents[1], text=True)
    assert printed.startswith("arrowtok ") and printed == run("--version").stdout
