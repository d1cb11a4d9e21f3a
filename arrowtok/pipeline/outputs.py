"""Where a run's rows go: nowhere, or into one Parquet file. shards.py has folders."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import pyarrow.parquet as pq

from arrowtok.core.jobs.threads import turn
from arrowtok.core.options.groups import Options
from arrowtok.errors import InputError, StorageError
from arrowtok.io.filesystem.atomic import already_exists, atomic_file, remove_stale_drafts
from arrowtok.io.filesystem.errors import quoted, storage_errors
from arrowtok.io.filesystem.listing import Entry
from arrowtok.io.filesystem.location import Location
from arrowtok.io.tasks import Task
from arrowtok.pipeline.rows import Rows
from arrowtok.pipeline.run import Run
from arrowtok.shards.metadata import KEY
from arrowtok.shards.summary import Report, Summary, Totals

LONGEST_NAME_BYTES = 255 - len("_.rejected.jsonl")  # most file systems allow 255


class Output:
    """The steps that every output has. This one keeps nothing, and so only counts."""

    @contextmanager
    def claimed(self, run: Run) -> Iterator[dict[int, Task]]:
        """Gives the tasks that are left to do, by their numbers."""
        yield dict(enumerate(run.inputs.plan(run.task_bytes)))

    def write(self, run: Run, number: int, rows: Rows, report: Report) -> Totals:
        """Takes all the rows of one task. It runs on a worker."""
        totals = Totals()
        with turn():
            for _, done, *_ in map(run.convert, rows.take()):
                done.rows_written = 0
                totals.add(done)
                report(done)
        totals.counts.update(rows.settled())
        return totals

    def finish(self, run: Run, totals: Totals) -> Summary:
        return Summary.of(totals, {})


class SingleFile(Output):
    """One stream, and so one task."""

    def __init__(self, name: str, location: Location, options: Options) -> None:
        self.name, self.location, self._overwrite = name, location, options["overwrite"]
        for_folders = {
            f"format={options['format']}": options["format"] != "parquet",
            "backend=ray": options["backend"] == "ray",
            "shard=...": options["shard"],
            "shard_bytes=...": options["shard_bytes"],
            "shard_tokens=...": options["shard_tokens"],
            "append=True": options["append"],
        }
        for keyword in filter(for_folders.get, for_folders):
            raise InputError(
                f"{keyword} needs a folder, but {quoted(name)} is one Parquet file; "
                "choose a name that does not end in .parquet"
            )
        own = location.name
        if len(spelled := os.fsencode(own)) > LONGEST_NAME_BYTES:
            own = hashlib.sha256(spelled).hexdigest()
        # Its underscore keeps it from being read as data.
        self._rejected = location.ancestor(1) / f"_{own}.rejected.jsonl"

    def is_ours(self) -> bool:
        """So that it must not be read as input. A file that we did not write may be a true one."""
        with suppress(OSError), storage_errors("read it"):
            if self.location.info().kind == "file":
                with self.location.open() as file:
                    return KEY in (pq.read_metadata(file).metadata or {})
        return False

    def check(self, entries: list[Entry]) -> None:
        """Raises now what writing would raise later, and protects the inputs."""
        location, name = self.location, quoted(self.name)
        with storage_errors(f"write {name}"):
            if (kind := location.info().kind) != "missing":
                if any(_is_same(location, entry.location) for entry in entries):
                    raise StorageError(f"{name} is also an input; choose another output")
                if kind != "file":
                    raise StorageError(f"{name} is not a regular file; choose another output")
                if not self._overwrite:
                    raise already_exists(self.name)
            elif not self._overwrite and self._rejected.exists():
                raise already_exists(self._rejected)
            if location.is_local and not Path(location.path).parent.is_dir():
                folder = quoted(Path(self.name).parent)
                raise StorageError(f"there is no folder {folder}; create it first")

    def planned(self, run: Run) -> tuple[int, int]:
        """How many tasks there are, and how many of them are finished. Writes nothing."""
        return 1, 0

    @contextmanager
    def claimed(self, run: Run) -> Iterator[dict[int, Task]]:
        with storage_errors(f"write {quoted(self.name)}", "Parquet cannot store this data"):
            if self.location.is_local:
                remove_stale_drafts(self.location.ancestor(1))
            yield {0: run.inputs.whole()}

    def write(self, run: Run, number: int, rows: Rows, report: Report) -> Totals:
        with ExitStack() as later, atomic_file(self.location, overwrite=self._overwrite) as sink:

            def open_rejected() -> BinaryIO:
                return later.enter_context(atomic_file(self._rejected))

            totals = run.write(rows.take(), [sink], open_rejected, report, overlaps=True)
            totals.counts.update(rows.settled())
        if self._overwrite and not totals.rows_rejected:
            self._rejected.remove()  # it told of the file that is now replaced
        return totals

    def finish(self, run: Run, totals: Totals) -> Summary:
        beside = self.name.removesuffix(self.location.name)
        rejected = beside + self._rejected.name if totals.rows_rejected else None
        return Summary.of(totals, run.record.options, output=self.name, rejected=rejected)


def _is_same(one: Location, other: Location) -> bool:
    if one.is_local and other.is_local:
        return Path(one.path).samefile(other.path)
    return str(one) == str(other)
