"""Worker processes that stay alive between calls."""

import os
import threading

from joblib.externals.loky import ProcessPoolExecutor

from arrowtok.jobs.parent import follow_parent


class KeptWorkers:
    """joblib's shared executor is not used: resizing it breaks the user's next Parallel call."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._executor: ProcessPoolExecutor | None = None
        self._workers = 0

    @property
    def is_started(self) -> bool:
        return self._executor is not None

    def _executor_for(self, workers: int) -> ProcessPoolExecutor:
        """The caller holds the lock."""
        if self._executor is None or workers > self._workers:
            if self._executor:
                self._executor.shutdown(wait=False)
            self._workers = workers
            self._executor = ProcessPoolExecutor(
                workers, initializer=follow_parent, initargs=(os.getpid(),)
            )
        return self._executor

    def discard(self, executor: ProcessPoolExecutor | None) -> None:
        with self._lock:
            if self._executor is executor:
                self._executor = None
        if executor:
            executor.shutdown(kill_workers=True)
