"""Writes a run to one Parquet file."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from arrowtok.core.options.groups import Options
from arrowtok.errors import InputError, StorageError
from arrowtok.io.filesystem.atomic import already_exists_error, atomic_file, remove_stale_temp_files
from arrowtok.io.filesystem.errors import quoted, storage_errors
from arrowtok.io.filesystem.listing import FileEntry
from arrowtok.io.filesystem.location import Location
from arrowtok.io.tasks import Task
from arrowtok.pipeline.outputs.base import StoredOutput
from arrowtok.pipeline.rows import TaskRows
from arrowtok.pipeline.run import Run
from arrowtok.shards.metadata import RECORD_KEY
from arrowtok.shards.summary import ProgressCallback, Summary, Totals
from arrowtok.util.messages import option

MAX_NAME_BYTES = 255 - len("_.rejected.jsonl")  # most file systems allow 255


class FileOutput(StoredOutput):
    """One Parquet file. It is one stream, and so one task."""

    is_folder = False

    def __init__(self, name: str, location: Location, options: Options) -> None:
        self.name, self.location, self._overwrite = name, location, options["overwrite"]
        if folder_option := _find_folder_option(options):
            raise InputError(
                f"{folder_option} needs a folder, but {quoted(name)} is one Parquet file; "
                "choose a name that does not end in .parquet"
            )
        stem = location.name
        if len(encoded := os.fsencode(stem)) > MAX_NAME_BYTES:
            stem = hashlib.sha256(encoded).hexdigest()
        # Its underscore keeps it from being read as data.
        self._rejected = location.ancestor(1) / f"_{stem}.rejected.jsonl"

    def excluded_from_inputs(self) -> Location | None:
        """The file, if arrowtok wrote it. Any other file in its place may be a real input."""
        import pyarrow.parquet as pq  # slow to import, and not every run needs it

        with suppress(OSError), storage_errors("read it"):
            if self.location.info().kind == "file":
                with self.location.open() as file:
                    if RECORD_KEY in (pq.read_metadata(file).metadata or {}):
                        return self.location
        return None

    def check_writable(self, inputs: list[FileEntry]) -> None:
        location, name = self.location, quoted(self.name)
        with storage_errors(f"write {name}"):
            if (kind := location.info().kind) != "missing":
                if any(_is_same_file(location, entry.location) for entry in inputs):
                    raise StorageError(f"{name} is also an input; choose another output")
                if kind != "file":
                    raise StorageError(f"{name} is not a regular file; choose another output")
                if not self._overwrite:
                    raise already_exists_error(self.name)
            elif not self._overwrite and self._rejected.exists():
                raise already_exists_error(self._rejected)
            if location.is_local and not Path(location.path).parent.is_dir():
                folder = quoted(Path(self.name).parent)
                raise StorageError(f"there is no folder {folder}; create it first")

    @contextmanager
    def claim_tasks(self, run: Run) -> Iterator[dict[int, Task]]:
        with storage_errors(f"write {quoted(self.name)}", "Parquet cannot store this data"):
            if self.location.is_local:
                remove_stale_temp_files(self.location.ancestor(1))
            yield {0: run.inputs.single_task()}

    def write_task(self, run: Run, number: int, rows: TaskRows, report: ProgressCallback) -> Totals:
        with ExitStack() as outer, atomic_file(self.location, overwrite=self._overwrite) as sink:

            def open_rejected() -> BinaryIO:
                return outer.enter_context(atomic_file(self._rejected))

            totals = run.write(rows.take(), [sink], open_rejected, report, is_threaded=True)
            totals.counts.update(rows.checkpoint())
        if self._overwrite and not totals.rows_rejected:
            self._rejected.remove()  # it belonged to the file that is now replaced
        return totals

    def finish(self, run: Run, totals: Totals) -> Summary:
        folder = self.name.removesuffix(self.location.name)
        rejected = folder + self._rejected.name if totals.rows_rejected else None
        return Summary.of(totals, run.record.options, output=self.name, rejected=rejected)


def _find_folder_option(options: Options) -> str | None:
    """An option that was passed and needs a folder, as the caller wrote it."""
    if options["format"] != "parquet":
        return option("format", options["format"])
    if options["backend"] == "ray":
        return option("backend", "ray")
    for name in "shard", "shard_bytes", "shard_tokens":
        if options[name]:
            return option(name)
    return option("append", True) if options["append"] else None


def _is_same_file(one: Location, other: Location) -> bool:
    if one.is_local and other.is_local:
        return Path(one.path).samefile(other.path)
    return str(one) == str(other)
