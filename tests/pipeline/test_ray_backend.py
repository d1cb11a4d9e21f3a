"""On a real cluster of two nodes. Work is defined inside each test, so Ray sends it by value."""

import json
import os
import signal
import socket
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

import arrowtok
from arrowtok.errors import InputError, RowError, StorageError, WorkerError
from tests.cli.running import start
from tests.pipeline.folders import ROWS, contents, encode, is_whole, jsonl, shards_in
from tests.support import tokenizer_file

pytestmark = pytest.mark.isolated

# A stopped node is noticed within seconds, and not after half a minute.
QUICK_HEALTH_CHECKS = {"health_check_period_ms": 500, "health_check_initial_delay_ms": 0}


@pytest.fixture
def backend():
    pytest.importorskip("ray")
    from arrowtok.pipeline import ray_backend

    return ray_backend


def test_no_cluster(backend, monkeypatch, tmp_path):
    monkeypatch.setenv("RAY_TMPDIR", str(tmp_path))
    with pytest.raises(WorkerError, match=r"no Ray cluster.*ray start --head.*RAY_ADDRESS"):
        list(backend.run(abs, [1], None))


@pytest.mark.parametrize("is_named", [True, False])
def test_a_cluster_that_has_gone(backend, monkeypatch, tmp_path, is_named):
    monkeypatch.setenv("RAY_TMPDIR", str(tmp_path))
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unheard.getsockname()[1]}"
        if is_named:
            monkeypatch.setenv("RAY_ADDRESS", address)
        else:
            (tmp_path / "ray").mkdir()
            (tmp_path / "ray/ray_current_cluster").write_text(address)
        with pytest.raises(WorkerError, match=f"{address} does not answer.*ray start --head"):
            list(backend.run(abs, [1], None))


@pytest.fixture(scope="module")
def cluster():
    cluster = pytest.importorskip("ray.cluster_utils").Cluster(enable_token_auth=False)
    cluster.add_node(include_dashboard=False, _system_config=QUICK_HEALTH_CHECKS)
    cluster.add_node()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_ADDRESS", cluster.address)
        yield cluster
    cluster.shutdown()


@pytest.fixture(scope="class")
def connected(cluster):
    with pytest.importorskip("ray").init():
        yield


@pytest.mark.usefixtures("connected")
class TestOnTheCallersConnection:
    def test_work_is_unpickled_once_by_each_worker(self, backend):
        class Work:
            calls = 0

            def __call__(self, item):
                self.calls += 1
                return item, os.getpid(), self.calls

        items, workers, calls = zip(*backend.run(Work(), range(30), None), strict=True)
        assert sorted(items) == list(range(30))
        assert calls.count(1) == len(set(workers)) < 30

    def test_the_number_of_workers_is_kept(self, backend, tmp_path):
        def alone(item):
            (tmp_path / "busy").mkdir()
            time.sleep(0.05)
            (tmp_path / "busy").rmdir()
            return item

        assert list(backend.run(alone, range(8), 1)) == list(range(8))

    def test_a_killed_worker_is_replaced(self, backend, tmp_path):
        def dies_once(item):
            if not (tmp_path / "died").exists():
                (tmp_path / "died").touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return item

        assert sorted(backend.run(dies_once, range(4), None)) == [0, 1, 2, 3]

    def test_a_task_that_always_kills_its_worker(self, backend, monkeypatch):
        monkeypatch.setattr(backend, "RETRIES", 0)
        with pytest.raises(WorkerError, match="run the same command again"):
            list(backend.run(lambda _: os._exit(1), [0], None))

    def test_errors(self, backend, tmp_path, monkeypatch):
        def bad_row(item):
            raise RowError(item, "it is bad", "a.jsonl")

        with pytest.raises(RowError, match=r"^a\.jsonl, row 7: it is bad$") as raised:
            list(backend.run(bad_row, [7], None))
        assert type(raised.value) is RowError
        with pytest.raises(StorageError, match=r"unshared.*Ray node.*shared file system"):
            list(backend.run(open, [tmp_path / "unshared"], None))
        with pytest.raises(WorkerError, match=r"No module named 'absent'.*every node"):
            list(backend.run(__import__, ["absent"], None))
        monkeypatch.setattr(backend, "__version__", "99")
        with pytest.raises(InputError, match="install 99 there"):
            list(backend.run(abs, [1], None))

    @pytest.mark.parametrize("ending", ["close", "ctrl-c"])
    def test_running_tasks_are_stopped(self, backend, tmp_path, ending):
        draft, driver = tmp_path / "draft", os.getpid()

        def work(item):
            if item == "quick":
                while not draft.exists():
                    time.sleep(0.01)
                return os.kill(driver, signal.SIGINT) if ending == "ctrl-c" else None
            try:
                draft.touch()
                for _ in range(6000):
                    time.sleep(0.01)
            finally:
                draft.unlink()

        results = backend.run(work, ["endless", "quick"], None)
        if ending == "close":
            next(results)
            results.close()
        else:
            with pytest.raises(KeyboardInterrupt):
                list(results)
        assert not draft.exists()


def test_leaving_our_own_connection_ends_its_workers(backend, cluster, tmp_path):
    def work(item):
        if item == "endless":
            (tmp_path / str(os.getpid())).touch()
            time.sleep(60)
        while not any(tmp_path.iterdir()):
            time.sleep(0.01)

    results = backend.run(work, ["endless", "quick"], None)
    next(results)
    (worker,) = (Path("/proc", file.name) for file in tmp_path.iterdir())
    results.close()
    assert not backend.ray.is_initialized()
    wait_until(lambda: not worker.exists())


def test_training(cluster):
    files = [jsonl(), jsonl("b.jsonl", ROWS[:50])]
    assert arrowtok.train(files, 400, backend="ray") == arrowtok.train(files, 400)


def test_mixing(cluster):
    encode(jsonl(), "a"), encode(jsonl("b.jsonl", ROWS[:50]), "b", format="bin")
    for backend in "threads", "ray":
        arrowtok.mix(["a", "b"], backend, [1, 1], 50_000, shard_tokens=8000, backend=backend)
    assert contents("ray") == contents("threads")


@contextmanager
def busy_head(cluster):
    """Or it might finish the run before the other node has begun. Gives what frees its core."""
    ray = pytest.importorskip("ray")
    place = ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy
    with ray.init():

        @ray.remote(num_cpus=1, scheduling_strategy=place(cluster.head_node.node_id, soft=False))
        class Occupant:
            def arrive(self):
                pass

        occupant = Occupant.remote()
        ray.get(occupant.arrive.remote())
        yield lambda: ray.kill(occupant)


def test_a_node_stops_midway(cluster):
    psutil = pytest.importorskip("psutil")
    jsonl(rows=ROWS * 100)
    encode(output="single", shard_bytes=20_000, n_jobs=1)
    (node,) = cluster.worker_nodes
    raylet = psutil.Process(node.all_processes["raylet"][0].process.pid)

    def is_working():
        return any("_run_task" in " ".join(child.cmdline()) for child in raylet.children())

    flags = "-t", tokenizer_file("gpt2"), "--shard-size", 20_000, "--backend", "ray", "--json"
    with (
        busy_head(cluster) as release,
        start("encode", "in.jsonl", "-o", "out", *flags) as process,
    ):
        wait_until(lambda: len(shards_in()) >= 10 and is_working(), 120)
        for each in [raylet, *raylet.children()]:  # as if its power were cut
            each.kill()
        finished_by_then = len(shards_in())
        release()
        output, errors = process.communicate(timeout=120)
    assert process.returncode == 0, errors
    assert finished_by_then < len(shards_in())
    assert json.loads(output)["rows_out"] == len(ROWS) * 100
    assert contents("out") == contents("single")
    assert is_whole()


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)
