"""Real processes that are killed or run out of room. A rerun must give the undisturbed folder."""

import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from arrowtok.core.jobs import pool
from arrowtok.shards.folder import DONE
from tests.cli.running import start
from tests.pipeline.folders import ROWS, contents, encode, identities, is_whole, jsonl, shards_in
from tests.support import ROOT, tokenizer_file

psutil = pytest.importorskip("psutil")
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(os.name != "posix", reason="needs signals and resource limits"),
]

INPUTS, SHARD_BYTES = ["a.jsonl", "b.jsonl.gz"], 20_000
ON_POOL = "--backend", "processes", "-j", 2
TIMEOUT_SECONDS = 120


@pytest.fixture
def whole():
    jsonl(INPUTS[0], ROWS * 60)
    jsonl(INPUTS[1], [*ROWS, "{broken"] * 3)
    rerun("whole")
    return contents("whole")


def rerun(output="out"):
    encode(INPUTS, output, shard_bytes=SHARD_BYTES, on_error="skip")
    return contents(output)


def command(*flags, output="out"):
    usual = "-o", output, "--shard-size", SHARD_BYTES, "--on-error", "skip"
    return "encode", *INPUTS, "-t", tokenizer_file("gpt2"), *usual, *flags


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def midway(**settings):
    """A run on the pool that has finished a few shards, and its workers."""
    process = start(*command(*ON_POOL), **settings)
    wait_until(lambda: len(shards_in()) >= 3 or process.poll() is not None)
    children = psutil.Process(process.pid).children()
    workers = [child for child in children if "popen_loky" in " ".join(child.cmdline())]
    assert len(workers) == 2
    return process, workers


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


# Each temp file is synced, and its folder after the rename: the plan, then a shard and its
# record in turn.
@pytest.mark.parametrize("sync", [1, 3, 5, 100])
def test_sigkill_at_a_chosen_moment(whole, sync):
    before = f"""
import itertools, os
syncs = itertools.count(1)
os.fsync = lambda _: next(syncs) == {sync} and os.kill(os.getpid(), 9)
"""
    process = start(*command("-j", 1), before=before)
    process.communicate()
    assert process.returncode == -signal.SIGKILL and not is_whole()
    finished = {path: id for path, id in identities().items() if path.parent == Path("out", DONE)}
    assert rerun() == whole and finished.items() <= identities().items()


def test_sigkill_of_the_parent_ends_its_workers(whole):
    process, workers = midway()
    process.kill()
    wait_until(lambda: all(map(has_ended, workers)))
    process.communicate()
    assert not is_whole() and rerun() == whole


def test_a_killed_worker_is_replaced(whole):
    process, workers = midway()
    workers[0].kill()
    _, errors = process.communicate()
    assert process.returncode == 0 and "a worker process was killed" in errors
    assert contents() == whole and " rejected]" in errors


def test_work_that_kills_every_worker_is_reported(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setattr(pool, "ATTEMPTS", 2)
    with pytest.raises(pool.WorkerError, match="killed on each of 2 attempts"):
        list(pool.Pool().map(os._exit, [1], 1))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_no_worker(whole, number):
    # A shell that runs the tests in the background has SIGINT ignored.
    before = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    process, workers = midway(before=before)
    process.send_signal(number)
    assert process.wait() == 128 + number and all(map(has_ended, workers))
    assert process.communicate()[1].endswith(f"arrowtok: stopped by {number.name}\n")
    assert not is_whole() and rerun() == whole


def test_a_full_disk(whole):
    Path("small").mkdir()
    private = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    mount = "mount -t tmpfs -o size=400k none small"
    if shutil.which("unshare") and subprocess.run([*private, mount]).returncode == 0:
        arguments = sys.executable, "-m", "arrowtok", *command("-q", output="small/out")
        script = f"{mount}; {shlex.join(map(str, arguments))}; s=$?; cp -r small/out out; exit $s"
        environment = os.environ | {"PYTHONPATH": str(ROOT)}
        ended = subprocess.run([*private, script], env=environment, capture_output=True, text=True)
        status, errors, words = ended.returncode, ended.stderr, "No space left on device"
        assert shards_in()
    else:  # a limit on the size of files fails a write in the same way
        before = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000))"
        process = start(*command("-q"), before=before)
        errors, status, words = process.communicate()[1], process.returncode, "File too large"
    assert status == 2 and errors.count("\n") == 1 and words in errors
    assert not list(Path("out").rglob("*.tmp")) and not is_whole()
    assert rerun() == whole
