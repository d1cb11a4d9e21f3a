"""Threads, memory, the disk and the inputs fail at random points of a run."""

import errno
import itertools
import multiprocessing
import os
import random
import threading
from contextlib import suppress
from pathlib import Path

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from arrowtok.core.jobs import runner
from arrowtok.errors import InputError, WorkerError
from arrowtok.io.filesystem import ranges
from arrowtok.io.formats import column_selection, json_values
from arrowtok.pipeline import run as run_module
from arrowtok.shards import writer
from arrowtok.util.executor import Executor
from tests.cli.running import run
from tests.pipeline.folders import ROWS, contents, encode, is_whole, jsonl, manifest_of, table_in
from tests.support import tokenizer_file

INPUTS = ["a.jsonl", "b.jsonl.gz", "c.parquet", "d.txt"]
NO_THREAD = RuntimeError("can't start new thread")
NO_ROOM = OSError(errno.ENOSPC, "No space left on device")
PLACES = {
    "threads": [(threading.Thread, "start", NO_THREAD)],
    "memory": [
        (runner.Runner, "run", MemoryError()),
        (
            column_selection.ColumnSelection,
            "conform",
            pa.ArrowMemoryError("malloc of size 64 failed"),
        ),
        (json_values, "_array", pa.ArrowMemoryError("realloc failed")),
        (ranges.RangeReader, "read", OSError("ZSTD: Allocation error : not enough memory")),
        (writer._ChecksumFile, "write", MemoryError()),
    ],
    "disk": [
        (os, "fsync", NO_ROOM),
        (os, "replace", NO_ROOM),
        (writer._ChecksumFile, "write", NO_ROOM),
        (ranges.RangeReader, "read", OSError(errno.EIO, "Input/output error")),
    ],
}


@pytest.fixture
def command():
    jsonl("a.jsonl"), jsonl("b.jsonl.gz")
    pq.write_table(pa.Table.from_pylist(ROWS), "c.parquet", row_group_size=40)
    Path("d.txt").write_text("".join(f"line {number} of many\n" for number in range(5000)))
    flags = "-t", tokenizer_file("gpt2"), "--shard-size", "40K", "-q"
    return lambda output, jobs: run("encode", *INPUTS, "-o", output, "-j", jobs, *flags)


def at_calls(patches, owner, name, actions):
    """`actions` are by the number of the call that they come before."""
    original, calls = getattr(owner, name), itertools.count()

    def interrupted(*arguments, **keywords):
        actions.get(next(calls), lambda: None)()
        return original(*arguments, **keywords)

    patches.setattr(owner, name, interrupted)


@pytest.mark.parametrize("kind", [*PLACES, "inputs"])
def test_a_run_ends_clean_or_in_a_clear_error_and_a_rerun_clean(kind, command):
    assert command("clean", 1).exit_code == 0
    clean, statuses = contents("clean"), set()
    for seed in range(12):
        generator, output = random.Random(seed), f"out{seed}"
        first, span = generator.randrange(12), generator.choice([1, 3, 999])
        victim = Path(generator.choice(INPUTS))
        whole = victim.read_bytes()
        with pytest.MonkeyPatch.context() as patches:
            if kind == "inputs":
                broken = generator.choice([whole[: len(whole) // 2], whole.replace(b"e", b"a")])
                actions = {
                    first: lambda v=victim, c=broken: v.write_bytes(c),
                    first + span: lambda v=victim, c=whole: v.write_bytes(c),
                }
                at_calls(patches, run_module, "convert_range", actions)
            else:
                owner, name, error = generator.choice(PLACES[kind])

                def fail(error=error):
                    raise error

                at_calls(patches, owner, name, dict.fromkeys(range(first, first + span), fail))
            result = command(output, generator.choice([1, 2, 5]))
        victim.write_bytes(whole)
        statuses.add(result.exit_code)
        if result.exit_code:
            assert result.exit_code == 2 and "damaged" not in result.stderr, result.stderr
            assert result.stderr.splitlines()[-1].startswith("arrowtok: error: ")
            assert command(output, 2).exit_code == 0
        assert contents(output) == clean, seed
    assert statuses == {0} if kind == "threads" else 2 in statuses


def test_a_rerun_with_no_shard_left_still_keeps_the_tokenizer(command):
    command("clean", 1), command("out", 1)
    for name in "manifest.json", "tokenizer-recipe.json":
        Path("out/__arrowtok__", name).unlink()
    assert command("out", 1).exit_code == 0 and contents("out") == contents("clean")


@pytest.mark.parametrize("output", ["out", "out.parquet"])
def test_a_remote_input_that_is_edited_and_restored(output):
    memory, content = fsspec.filesystem("memory"), Path(jsonl()).read_bytes()
    writes = {1: content.replace(b"the", b"eht"), 2: content}
    memory.pipe("/edited.jsonl", content)
    with pytest.MonkeyPatch.context() as patches:
        actions = {n - 1: lambda c=c: memory.pipe("/edited.jsonl", c) for n, c in writes.items()}
        at_calls(patches, run_module, "convert_range", actions)
        with pytest.raises(InputError, match="was changed during the run"):
            encode("memory://edited.jsonl", output, n_jobs=1)
    memory.pipe("/edited.jsonl", content)
    encode("memory://edited.jsonl", output), encode(output="clean")
    assert table_in(output) == table_in("clean")
    memory.rm("/edited.jsonl")


@pytest.mark.parametrize("given", [0, 1, 3])
def test_each_piece_of_work_is_done_once_with_any_number_of_threads(given, monkeypatch):
    def refuse():
        raise NO_THREAD

    at_calls(monkeypatch, threading.Thread, "start", dict.fromkeys(range(given, 99), refuse))
    done = []
    with Executor(8, "test") as threads:
        assert list(threads.map(lambda n: done.append(n) or n, range(50))) == list(range(50))
    assert sorted(done) == list(range(50))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
@pytest.mark.parametrize("given", [0, 1, 2])
def test_a_pool_without_its_threads_ends_in_a_plain_error(given):
    def refuse():
        raise NO_THREAD

    children = {*multiprocessing.active_children()}
    with pytest.MonkeyPatch.context() as patches, suppress(WorkerError):
        at_calls(patches, threading.Thread, "start", dict.fromkeys(range(given, 99), refuse))
        encode(jsonl(), backend="processes", n_jobs=2)
    assert {*multiprocessing.active_children()} <= children  # or exit would wait for them
    encode()
    assert is_whole() and manifest_of()["rows"] == len(ROWS)
