import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import joblib
import pyarrow as pa
import pytest

import arrowtok
from arrowtok.core.jobs import cores, planner, pool, processes, shared_files
from arrowtok.errors import RowError, StorageError, WorkerError
from tests.loaded import ours, prose, small
from tests.support import reference_ids, tokenizer_file

ROWS = [prose(300, 1), None, prose(25_000), "", *(prose(200, seed) for seed in range(30))]
ON_PROCESSES = {"backend": "processes", "n_jobs": 2}

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="uses fork or /proc")


@pytest.fixture(scope="module")
def expected():
    return reference_ids("gpt2", ROWS)


def worker_pids():
    return set(pool.get_global_pool()._executor._processes)


@pytest.mark.parametrize(
    ("backend", "n_jobs"), [("auto", None), ("threads", 5), ("threads", -1), ("processes", 2)]
)
def test_every_backend_gives_the_same(backend, n_jobs, expected):
    tok, table = ours("gpt2"), pa.table({"text": ROWS})
    assert tok.encode(ROWS, backend=backend, n_jobs=n_jobs).to_pylist() == expected
    assert tok.count(ROWS, backend=backend, n_jobs=n_jobs) == tok.count(ROWS, n_jobs=1)
    for options in ({"return_offsets_mapping": True}, {"padding": True, "pad_token": 0}):
        result = tok.encode_batch(table, backend=backend, n_jobs=n_jobs, **options)
        assert result == tok.encode_batch(table, n_jobs=1, **options)


@pytest.mark.parametrize("backend", ["threads", "processes"])
def test_many_jobs_for_each_worker(backend, expected, monkeypatch):
    tok, table = ours("gpt2"), pa.table({"text": ROWS})
    with_offsets = tok.encode_batch(table, n_jobs=1, return_offsets_mapping=True)
    monkeypatch.setattr(planner, "MAX_JOB_BYTES", 3000)
    monkeypatch.setattr(planner, "LAST_JOB_BYTES", 500)
    workers = {"backend": backend, "n_jobs": 3}
    assert tok.encode(ROWS, **workers).to_pylist() == expected
    assert tok.encode_batch(table, return_offsets_mapping=True, **workers) == with_offsets
    for first in (0, 3, 40, 150):
        rows = [prose(200)] * first + [b"\xff" * 900] * (200 - first)
        with pytest.raises(RowError, match=f"row {first}: .*UTF-8"):
            tok.encode(rows, **workers)


def test_ids_that_outgrow_the_shared_file(monkeypatch):
    tok, rows = ours("gpt2"), ["\x01🙂" * 500] * 200
    monkeypatch.setattr(processes, "_idle_files", {os.getpid(): []})
    tok.encode(ROWS, **ON_PROCESSES)
    assert tok.encode(rows, **ON_PROCESSES) == tok.encode(rows, n_jobs=1)


def test_workers_stay_and_only_small_requests_are_pickled(monkeypatch):
    ours("gpt2").encode(ROWS, **ON_PROCESSES)
    pids, executor, sizes = worker_pids(), pool.get_global_pool()._executor, []
    submit = executor.submit

    def measured(function, *request):
        sizes.append(len(pickle.dumps(request)))
        return submit(function, *request)

    monkeypatch.setattr(executor, "submit", measured)
    ours("gpt2").encode(ROWS, **ON_PROCESSES)
    assert worker_pids() == pids and len(sizes) == 1 and max(sizes) < 2000


@linux_only
def test_no_descriptor_or_file_is_left(tmp_path, monkeypatch, expected):
    ours("gpt2").encode(ROWS, **ON_PROCESSES)
    descriptors = len(list(Path("/proc/self/fd").iterdir()))
    kept = ours("gpt2").encode(ROWS, **ON_PROCESSES)
    monkeypatch.delattr(os, "memfd_create", raising=False)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    assert ours("gpt2").encode(ROWS, **ON_PROCESSES).to_pylist() == kept.to_pylist() == expected
    assert len(list(Path("/proc/self/fd").iterdir())) <= descriptors
    assert not list(tmp_path.iterdir())


def test_no_room_for_shared_files(monkeypatch):
    def full():
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(shared_files, "_anonymous_file", full)
    monkeypatch.setattr(processes, "_idle_files", {os.getpid(): []})
    with pytest.raises(StorageError, match=r"No space.*backend='threads'"):
        ours("gpt2").encode(ROWS, **ON_PROCESSES)


@linux_only
def test_a_killed_worker_is_replaced(expected):
    ours("gpt2").encode(ROWS, **ON_PROCESSES)
    os.kill(min(worker_pids()), signal.SIGKILL)
    assert ours("gpt2").encode(ROWS, **ON_PROCESSES).to_pylist() == expected


def test_workers_that_keep_dying_are_an_error(monkeypatch):
    monkeypatch.setattr(pool, "_pools", {})
    monkeypatch.setattr(pool, "_init_worker", os._exit)
    with pytest.raises(WorkerError, match="killed"):
        ours("gpt2").encode(ROWS, **ON_PROCESSES)


@linux_only
def test_workers_end_with_a_killed_parent():
    script = f"""
import arrowtok, os
from arrowtok.core.jobs import pool
arrowtok.load({str(tokenizer_file("gpt2"))!r}).encode(["a b " * 9999] * 4, **{ON_PROCESSES})
print(*pool.get_global_pool()._executor._processes, flush=True)
os.kill(os.getpid(), 9)
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as parent:
        pids = parent.stdout.readline().decode().split()

    def is_running(pid):
        try:
            return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
        except OSError:
            return False

    for _ in range(300):
        if any(map(is_running, pids)):
            time.sleep(0.1)
    assert len(pids) == 1 and not any(map(is_running, pids))


@linux_only
@pytest.mark.parametrize("daemon", [False, True])
def test_a_forked_child_works_and_a_pool_worker_stays_serial(daemon, expected):
    for backend in ("threads", "processes"):
        ours("gpt2").encode(ROWS, n_jobs=2, backend=backend)

    def child():
        assert cores.worker_count(4) == (1 if daemon else 4)
        assert ours("gpt2").encode(ROWS, n_jobs=2).to_pylist() == expected

    process = multiprocessing.get_context("fork").Process(target=child, daemon=daemon)
    process.start()
    process.join(120)
    assert process.exitcode == 0
    assert ours("gpt2").encode(ROWS, **ON_PROCESSES).to_pylist() == expected


def test_worker_counts():
    usable = joblib.cpu_count()
    assert [cores.worker_count(n) for n in (3, -1, -2, -999)] == [3, usable, max(usable - 1, 1), 1]
    nested = joblib.Parallel(2, backend="threading")([joblib.delayed(cores.worker_count)(4)] * 2)
    assert nested == [1, 1]


def test_one_tokenizer_on_many_threads(expected):
    def encode(backend):
        return ours("gpt2").encode(ROWS, n_jobs=2, backend=backend).to_pylist()

    with ThreadPoolExecutor(4) as callers:
        assert all(ids == expected for ids in callers.map(encode, ["threads", "processes"] * 4))


def test_auto_starts_processes_only_for_enough_work_that_holds_the_gil(tmp_path, monkeypatch):
    split = {
        "type": "Split",
        "pattern": {"Regex": r"(\w)\1"},
        "behavior": "Isolated",
        "invert": False,
    }
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False}
    steps = {"type": "Sequence", "pretokenizers": [split, byte_level]}
    tok = arrowtok.load(small(tmp_path, pre_tokenizer=steps))
    rows = [prose(200)] * 100
    monkeypatch.setattr(pool, "_pools", {})
    monkeypatch.setattr(pool, "START_SECONDS", float("inf"))
    on_threads = tok.encode(rows, n_jobs=2)
    monkeypatch.setattr(pool, "START_SECONDS", 0)
    ours("gpt2").encode(rows, n_jobs=2)
    assert not pool.get_global_pool().is_started
    assert tok.encode(rows, n_jobs=2) == on_threads
    assert pool.get_global_pool().is_started and "regex" in tok.explain()
