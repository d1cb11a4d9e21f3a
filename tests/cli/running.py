"""Runs commands in this process or a new one, in the test's own folder."""

import os
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from click.testing import CliRunner

from arrowtok.cli import commands
from tests.support import ROOT, tokenizer_file

SAMPLE = ROOT / "data" / "sample.parquet"
TEXTS = pq.read_table(SAMPLE)["text"].to_pylist()
OUT = "out.parquet"


def run(*arguments):
    return CliRunner().invoke(commands, list(map(str, arguments)), catch_exceptions=False)


def start(*arguments, before="pass", after="pass", **environment):
    program = f"import sys, arrowtok.cli\n{before}\ntry: arrowtok.cli.main()\nfinally: {after}"
    return subprocess.Popen(
        [sys.executable, "-c", program, *map(str, arguments)],
        env=os.environ | {"PYTHONPATH": str(ROOT)} | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def encode(*arguments, tokenizer="gpt2"):
    return run("encode", "-o", OUT, "-t", tokenizer_file(tokenizer), *arguments)


def written(result, name=OUT):
    assert result.exit_code == 0, result.output
    return pq.read_table(name)


def parquet(name="in.parquet", /, **columns):
    pq.write_table(pa.table(columns), name)
    return name


def refusal(result):
    """The one line of a command that failed and left nothing behind."""
    assert result.exit_code == 2, result.output
    assert result.stdout == ""
    assert not Path(OUT).exists()
    assert not list(Path().glob(".*"))
    line = result.stderr.splitlines()[-1]
    assert line.startswith("arrowtok: error: ")
    return line
