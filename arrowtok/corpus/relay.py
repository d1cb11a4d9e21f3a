"""Brings progress from worker processes as it is made: one large .gz can take an hour."""

import struct
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from arrowtok.corpus.conversion import Report, Totals
from arrowtok.jobs.shared_files import SharedFile

POLL_SECONDS = 0.2
_FIELDS = "rows", "tokens", "rows_rejected", "input_bytes"
_ENTRY = struct.Struct(f"<{len(_FIELDS)}q")


@dataclass(frozen=True)
class _Reporting:
    work: Callable[[Any, Report], Totals]
    log: Path

    def __call__(self, item: Any) -> Totals:
        return self.work(item, self._append)

    def _append(self, done: Totals) -> None:
        with suppress(OSError), self.log.open("ab") as log:
            log.write(_ENTRY.pack(*(getattr(done, name) for name in _FIELDS)))


@contextmanager
def relayed(work: Callable[[Any, Report], Totals], report: Report) -> Iterator[_Reporting]:
    """Gives work for other processes on this machine, whose reports reach `report` here."""
    shared, ended = SharedFile(), threading.Event()

    def follow() -> None:
        with shared.path.open("rb") as log:
            is_last = False
            while not is_last:
                is_last = ended.wait(POLL_SECONDS)
                unread = shared.path.stat().st_size - log.tell()
                for values in _ENTRY.iter_unpack(log.read(unread - unread % _ENTRY.size)):
                    report(Totals(**dict(zip(_FIELDS, values, strict=True))))

    follower = threading.Thread(target=follow, name="arrowtok-progress")
    follower.start()
    try:
        yield _Reporting(work, shared.path)
    finally:
        ended.set()
        follower.join()
