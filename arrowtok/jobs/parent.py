"""Ties a worker process to its parent. Apart from the pools, so that it imports no Numba."""

import os
import signal
import threading
import time

PARENT_POLL_SECONDS = 0.5


def follow_parent(parent: int) -> None:
    """Leaves Ctrl-C to the parent, and ends this process when the parent is gone."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(PARENT_POLL_SECONDS)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if os.name == "posix":
        threading.Thread(target=watch, daemon=True).start()
