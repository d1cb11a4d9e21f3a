"""Runs a corpus's tasks on a Ray cluster. Ray places them, and repeats those of a lost node."""

import contextlib
import functools
import logging
import os
import socket
import sys
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import urlsplit

from arrowtok.errors import ArrowtokError, InputError, StorageError, WorkerError
from arrowtok.util.extras import require
from arrowtok.util.messages import call_with_flags, current_flags
from arrowtok.version import __version__

if TYPE_CHECKING:
    import ray
else:
    ray = require("ray", "ray")

Item = TypeVar("Item")
Result = TypeVar("Result")

CONNECT_SECONDS = 10
RETRIES = 5  # of one task, after its worker or node died
TASKS_PER_CORE = 2  # the waiting half keeps cores busy, and shows an autoscaler the demand
RESIZE_SECONDS = 5  # how often to look for nodes that have joined
STOP_SECONDS = 2  # for a cancelled task to remove its temp files, before its worker is killed


def run(
    work: Callable[[Item], Result], items: Sequence[Item], workers: int | None
) -> Generator[Result, None, None]:
    """Yields `work(item)` in any order. At most `workers` run at once; None fills the cluster."""
    if not items:
        return
    waiting = list(reversed(items))
    running: list[ray.ObjectRef] = []
    with _cluster(running):
        # In a list, so that Ray hands over the reference and does not unpickle it for each task.
        shared = [ray.put(functools.partial(call_with_flags, current_flags(), work))]
        task = ray.remote(num_cpus=1, max_retries=RETRIES)(_run_task)
        while waiting or running:
            for _ in range(min(len(waiting), _max_running(workers) - len(running))):
                running.append(task.remote(shared, waiting.pop(), __version__))
            finished, running[:] = ray.wait(running, timeout=RESIZE_SECONDS)
            yield from map(_get_result, finished)


@contextlib.contextmanager
def _cluster(running: list[ray.ObjectRef]) -> Iterator[None]:
    """Connects to Ray unless the caller has. On leaving, it stops the `running` tasks."""
    if ray.is_initialized():
        try:
            yield
        finally:
            _cancel(running)
        return
    # Ray announces a lost node on standard output, where a caller expects only results.
    with contextlib.redirect_stdout(sys.stderr):
        _connect()
        try:
            yield
        finally:
            # This ends our tasks too, and is safer: Ray 2.61 can abort the process that cancels
            # a task just as its result arrives.
            ray.shutdown()


def _connect() -> None:
    address = os.environ.get("RAY_ADDRESS") or "auto"
    try:
        _check_reachable(address)
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except (OSError, ValueError, ray.exceptions.RayError) as error:
        raise WorkerError(
            f"no Ray cluster could be joined ({error}); start one with `ray start --head`, name "
            "one with RAY_ADDRESS=HOST:6379, or leave out the backend to use this machine alone"
        ) from None


def _check_reachable(address: str) -> None:
    """Fails at once if nothing listens at the address. Ray would keep trying for many minutes."""
    if address == "auto":
        # Ray remembers the last cluster started here, even a dead one. This call is private.
        with contextlib.suppress(AttributeError):
            address = ray._private.utils.read_ray_address() or address
    head = urlsplit(address if "://" in address else f"//{address}")
    try:
        if head.port:
            socket.create_connection((head.hostname, head.port), CONNECT_SECONDS).close()
    except OSError as error:
        raise ConnectionError(f"{address} does not answer: {error.strerror or error}") from None


def _max_running(workers: int | None) -> int:
    if workers is not None and workers > 0:
        return workers
    cores = max(int(ray.cluster_resources().get("CPU", 0)), 1)
    # A negative number counts back from every core, as on one machine.
    return TASKS_PER_CORE * cores if workers in (None, -1) else max(cores + 1 + (workers or 0), 1)


def _get_result(task: ray.ObjectRef) -> Any:
    try:
        return ray.get(task)
    except ray.exceptions.RayTaskError as error:
        if isinstance(error.cause, ArrowtokError | OSError | MemoryError):
            raise error.cause from None
        raise WorkerError(
            f"a Ray task failed with {error.cause!r}; check that every node has arrowtok "
            f"{__version__} and the same packages as this machine"
        ) from error
    except ray.exceptions.RayError as error:
        raise WorkerError(
            f"Ray gave up on a task ({type(error).__name__}), perhaps for lack of memory; finished "
            "shards are kept, so run the same command again"
        ) from error


def _cancel(running: list[ray.ObjectRef]) -> None:
    """Interrupts the tasks, then kills the workers of those that have not stopped."""
    for force, timeout in (False, 0.2), (True, STOP_SECONDS):
        if running:
            _, running = ray.wait(running, num_returns=len(running), timeout=timeout)
        for task in running:
            ray.cancel(task, force=force)


def _run_task(shared: list[ray.ObjectRef], item: object, version: str) -> object:
    """Runs one task on a Ray worker, and names the node in errors about storage."""
    node = f"the Ray node {socket.gethostname()}"
    if version != __version__:
        raise InputError(f"{node} has arrowtok {__version__}; install {version} there")
    try:
        return _get_cached(shared[0])(item)
    except (StorageError, FileNotFoundError) as error:
        raise StorageError(
            f"{error} (on {node}; every node must reach the inputs and the output under the same "
            "names, through a shared file system or a URL such as s3://)"
        ) from None


@functools.lru_cache(1)
def _get_cached(work: ray.ObjectRef) -> Any:
    return ray.get(work)
