import functools
import subprocess
import sys
import threading
import time

import pytest

from arrowtok.core.jobs import threads
from tests.loaded import ours, prose
from tests.support import reference_ids


@pytest.fixture(params=[0, 1, 2])
def scarce_threads(request, monkeypatch):
    """A new pool, in a system that refuses all but the first few threads."""
    pool, start, allowed = threads._ThreadPool(), threading.Thread.start, iter(range(request.param))

    def refusing(thread):
        if next(allowed, None) is None:
            raise RuntimeError("can't start new thread")
        start(thread)

    monkeypatch.setattr(threads, "_get_pool", lambda pid: pool)
    monkeypatch.setattr(threading.Thread, "start", refusing)
    return pool


def test_each_call_is_made_once_when_threads_are_refused(scarce_threads):
    made, all_submitted = [], threading.Event()

    def call(number):
        if number == 0:
            all_submitted.set()
        all_submitted.wait()  # so that no thread is idle, and the pool asks for another
        made.append(number)
        return number

    assert threads.run([functools.partial(call, number) for number in range(6)]) == [*range(6)]
    scarce_threads._wait_until_idle()  # by then all queued work has been taken
    assert sorted(made) == [*range(6)]


def test_the_ids_are_right_when_threads_are_refused(scarce_threads):
    rows = [prose(200, seed) for seed in range(600)]
    ids = ours("gpt2").encode(rows, n_jobs=8, backend="threads")
    assert ids.to_pylist() == reference_ids("gpt2", rows)


def test_no_more_threads_than_workers_take_calls():
    def call():
        time.sleep(0.001)
        return threading.get_ident()

    assert len(set(threads.run([call] * 20, workers=2))) <= 2


def test_the_error_of_the_earliest_call_is_raised_after_all_have_ended():
    ended = []

    def call(number):
        ended.append(number)
        if number:
            raise IndexError(number)

    with pytest.raises(IndexError, match="1"):
        threads.run([functools.partial(call, number) for number in range(4)])
    assert len(ended) == 4


def test_any_exception_on_another_thread_reaches_the_caller():
    taken = threading.Event()

    def leave():
        taken.set()
        raise SystemExit

    with pytest.raises(SystemExit):
        threads.run([taken.wait, leave])


def test_calls_are_made_while_the_interpreter_exits():
    program = """
from arrowtok.core.jobs import threads

class Late:
    def __del__(self, run=threads.run):
        print(run([int, float]))

late = Late()
"""
    done = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, timeout=30
    )
    assert done.stdout == "[0, 0.0]\n", done.stderr


def test_the_last_tasks_share_all_cores():
    def share(together):
        with threads.hold_core():
            together.wait()
            found = threads.cores_for_task()
            together.wait()
        return found

    with threads.core_limited_executor(4, 4) as executor:
        for tasks, expected in (4, 1), (2, 2), (1, 4):
            together = threading.Barrier(tasks, timeout=30)
            assert list(executor.map(share, [together] * tasks)) == [expected] * tasks


def test_prefetching_runs_only_a_little_ahead():
    numbers = iter(range(1000))
    with threads.prefetch_items(numbers) as ahead:
        assert [next(ahead) for _ in range(5)] == [0, 1, 2, 3, 4]
    assert next(numbers) <= 5 + threads.ITEMS_AHEAD
