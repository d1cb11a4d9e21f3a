"""What only a real process shows: imports, signals and failing writes."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from arrowtok.cli import commands
from tests.cli.running import OUT, SAMPLE, TEXTS, parquet, run, start
from tests.support import ROOT, reference_ids, tokenizer_file

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs signals and resource limits")


def encoding(*arguments):
    return "encode", "-o", OUT, "-t", tokenizer_file("gpt2"), *arguments


def modules_after(*arguments):
    process = start(*arguments, after="print(*sys.modules)")
    output, errors = process.communicate()
    assert process.returncode == 0, errors
    return set(output.splitlines()[-1].split())


def test_it_runs_as_a_module():
    command = [sys.executable, "-m", "arrowtok", "--version"]
    assert subprocess.check_output(command, cwd=ROOT, text=True).startswith("arrowtok 0.")


def test_help_imports_nothing_heavy():
    assert not modules_after("encode", "--help") & {"numpy", "pyarrow", "numba", "tqdm"}


def test_plain_encoding_does_not_wait_for_compute_functions():
    assert "pyarrow.compute" not in modules_after(*encoding(SAMPLE))


def test_encoding_imports_neither_datasets_nor_peers():
    modules = modules_after(*encoding(SAMPLE, "--max-length", 9, "--return-overflowing-tokens"))
    assert not modules & {"datasets", "joblib", "numba", "pandas", "tokenizers", "transformers"}


@pytest.mark.slow
def test_worker_processes_give_the_same_ids():
    process = start(*encoding(parquet(text=TEXTS * 30), "--backend", "processes", "-j", 2, "-q"))
    assert process.communicate() == ("", "")
    assert pq.read_table(OUT)["input_ids"].to_pylist() == reference_ids("gpt2", TEXTS) * 30


@posix_only
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_no_file(number):
    source = parquet(text=TEXTS * 300)
    # A shell that runs the tests in the background has SIGINT ignored.
    before = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    process = start(*encoding("-q", *[source] * 500), before=before)
    while process.poll() is None and not any(_size(temp_file) for temp_file in Path().glob(".*")):
        time.sleep(0.01)
    process.send_signal(number)
    printed, said = process.communicate()
    assert not printed and said.endswith(f"arrowtok: stopped by {number.name}\n")
    assert process.returncode == 128 + number
    assert list(Path().iterdir()) == [Path(source)]


def _size(path):
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0


@posix_only
def test_a_failed_write_keeps_the_old_output():
    source = parquet(text=TEXTS * 300)
    Path(OUT).write_text("old")
    # A limit on file size makes a write fail as a full disk does.
    before = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))"
    process = start(*encoding(source, "-q", "--overwrite"), before=before)
    assert process.communicate() == ("", f"arrowtok: error: cannot write '{OUT}': File too large\n")
    assert {path.name for path in Path().iterdir()} == {source, OUT}
    assert Path(OUT).read_text() == "old"


def test_a_hub_id_without_a_network():
    arguments = encoding(SAMPLE, "-t", "someone/some-model")
    process = start(*arguments, HF_HUB_OFFLINE="1", HF_HUB_CACHE="empty")
    _, errors = process.communicate()
    assert process.returncode == 2
    assert errors.count("\n") == 1 and "someone/some-model" in errors


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_unusable_standard_streams(tmp_path):
    sample, output = ROOT / "data/sample.parquet", tmp_path / "ids.parquet"
    arguments = "encode", sample, "-o", output, "-t", tokenizer_file("gpt2"), "--overwrite"
    closed = start(*arguments, before="sys.stderr = None")
    assert "tokens" in closed.communicate()[0] and closed.returncode == 0
    full = start(*arguments, before="sys.stdout = open('/dev/full', 'w')")
    errors = full.communicate()[1]
    assert "cannot write to standard output" in errors and "Traceback" not in errors
    assert full.returncode == 2


@pytest.mark.parametrize("command", [None, *commands.commands])
@pytest.mark.parametrize("form", ["{}", "--{}", "-{}", "a b {}", "--jobs {}", "--help={}"])
def test_a_usage_error_cannot_steer_the_terminal(command, form):
    arguments = form.format("\x1b]0;title\x07\x9b2J\r\u202e").split(" ")
    result = run(*filter(None, [command]), *arguments)
    assert result.exit_code == 2
    assert result.output.replace("\n", "").isprintable()


def test_no_arguments_give_the_help_in_lines():
    assert "\nCommands:\n" in run().output
