"""Writes a run to a folder of shards, or finishes one that was begun.

Each shard is a checkpoint: one that is finished is read past, not converted.
"""

import dataclasses
import hashlib
import io
import itertools
import math
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import PurePath
from typing import Any, BinaryIO

import numpy as np
import xxhash
from msgspec.structs import replace

from arrowtok.core.options.groups import Options
from arrowtok.core.options.values import ids_column
from arrowtok.errors import InputError, StorageError
from arrowtok.io.filesystem.atomic import remove_stale_drafts
from arrowtok.io.filesystem.errors import quoted, storage_errors
from arrowtok.io.filesystem.listing import Entry
from arrowtok.io.filesystem.location import Location
from arrowtok.io.formats import FORMATS
from arrowtok.io.inputs.corpus import Inputs
from arrowtok.io.tasks import Task
from arrowtok.kernels.arrays import Int64s
from arrowtok.pipeline import append as appending
from arrowtok.pipeline import row_hashes
from arrowtok.pipeline.conversions import Encoding, Labelling
from arrowtok.pipeline.outputs import Output
from arrowtok.pipeline.rows import RowRange, Rows
from arrowtok.pipeline.run import Run
from arrowtok.shards import saved_tokenizer
from arrowtok.shards.folder import (
    BOOKS,
    DONE,
    HASHES,
    MANIFEST,
    ORIGINS,
    REJECTED,
    Folder,
    stem,
    whole_task,
)
from arrowtok.shards.manifest import (
    BLOCK_BYTES,
    RULES,
    Manifest,
    Plan,
    Shard,
    StoredFile,
    as_recorded,
    totals_of,
)
from arrowtok.shards.origins import Trail
from arrowtok.shards.summary import Report, Summary, Totals, ignore
from arrowtok.util.executor import Executor

# Text grows as it is decompressed. Only a task that could not be split should reach this limit.
SHARD_TO_TASK_BYTES = 2
# Whoever ends the output's name in one of these expects a file of that kind.
OTHER_SUFFIXES = ".arrow", ".bin", ".csv", ".gz", ".json", ".jsonl", ".npy", ".tsv", ".txt", ".zst"


class _NoRows(Exception):
    """Drops the drafts of a shard: `datasets` and trainers trip over empty files."""


class Shards(Output):
    _plan: Plan  # once it is claimed
    _before: dict[int, list[Shard]]  # finished by earlier runs

    def __init__(self, name: str, location: Location, options: Options) -> None:
        self.name, self.location, self._folder = name, location, Folder(location)
        share: tuple[int, int] = options["shard"] or (0, 1)
        self._share, self._shares = share
        self._appends, self._overwrite = (
            options["append"],
            options["overwrite"] and not options["append"],
        )
        self._places: list[int | None] | None = None  # in an append: see appending.Appended
        self._columns: dict[str, str] = {}  # the folder's, if the run's are known to fit them
        self._adds_columns = False
        suffix = PurePath(location.name).suffix.lower()
        if suffix in OTHER_SUFFIXES and suffix != f".{options['format']}":
            raise InputError(
                f"{quoted(name)} would be a folder of {options['format']} shards, not a {suffix} "
                "file; name a folder without that ending, or one file that ends in .parquet"
            )

    def check(self, entries: list[Entry]) -> None:
        folder = self.location.resolved().rstrip("/") + "/"
        is_there = not self.location.is_local or os.path.isdir(folder)  # noqa: PTH112 (never raises)
        for entry in entries if is_there else ():
            if entry.location.resolved().startswith(folder):
                raise StorageError(
                    f"the input {quoted(entry.location)} is inside the output {quoted(self.name)}; "
                    "choose another output"
                )

    def _begun(self) -> Plan | None:
        with suppress(InputError):  # a damaged plan is refused or replaced later
            return self._folder.plan()
        return None

    def first_date(self) -> str | None:
        """A template that prints the date gets the same one in every shard, on any later day."""
        # Shares that overwrite must agree too, or each would remove the others' shards.
        plan = self._begun() if not self._overwrite or self._shares > 1 else None
        return plan.options.get("template_date") if plan else None

    def is_begun(self) -> bool:
        return not self._overwrite and self._begun() is not None

    def continuing(self, run: Run) -> Run:
        """Gives the run what other inputs or an earlier release decided for the folder."""
        plan = self._begun()
        if plan and (self._appends or not self._overwrite):
            run = appending.with_stored_tokenizer(run, self._folder, plan)
        if not plan or not (self._appends or plan.earlier or plan.rules != RULES):
            return run
        with storage_errors(f"read {quoted(self.name)}"):
            is_finished = (self.location / MANIFEST).exists()
            if is_finished or plan.earlier:
                run = appending.as_first_released(run, self._folder, plan)
            base = plan if is_finished or not plan.earlier else plan.before_last_append()
            run, is_fit, self._adds_columns = appending.with_stored_columns(run, self._folder, base)
        self._columns = (base if self._appends else plan).columns if is_fit else {}
        return run

    def planned(self, run: Run) -> tuple[int, int]:
        """How many tasks there are, and how many of them are finished. Writes nothing."""
        with storage_errors(f"read {quoted(self.name)}"):
            plan, _ = self._to_follow(run)
            return len(plan.tasks), 0 if self._overwrite else len(self._folder.whole_tasks(plan))

    def _to_follow(self, run: Run) -> tuple[Plan, appending.Appended | None]:
        wanted = run.plan()  # which is slow, so the folder is read after it
        if not self._overwrite and isinstance(run.inputs, Inputs) and (begun := self._begun()):
            inputs = as_recorded(run.inputs.entries, wanted.inputs, begun.inputs)
            wanted = replace(wanted, inputs=inputs, columns=self._columns or wanted.columns)
        if self._appends and (append := appending.appended(run, wanted, self._folder)):
            self._places = append.places
            return append.plan, append
        return self._folder.plan_to_follow(wanted, self._overwrite), None

    @contextmanager
    def claimed(self, run: Run) -> Iterator[dict[int, Task]]:
        folder, drafts = self._folder, self.location / BOOKS
        with storage_errors(f"write to {quoted(self.name)}"):
            # Under older rules, not even the shards of fellow shares may stay.
            begun = self._begun() if self._overwrite else None
            is_outdated = begun is not None and begun.rules != RULES
            (plan, append), drops = self._to_follow(run), run.options["overwrite"]
            if append and (drops or plan.id != append.stored.id):
                folder.replace_plan(append.stored, append.base, plan, drops)
            self._plan = plan = folder.claim(plan, self._overwrite, drops)
            if self._adds_columns and append and plan.id != append.base.id:
                appending.declare_columns(folder, run.schema)
            remove_stale_drafts(drafts, self._shares > 1)
            if self._overwrite:
                folder.sweep(plan, lambda name: is_outdated or int(name["task"]) in self._mine)
            self._before = before = folder.finished_shards(plan)
            if not (left := [n for n in self._mine if not whole_task(before.get(n, []))]):
                yield {}
                return
            if plan.is_outdated([*before.values()]):
                raise InputError(
                    f"{quoted(self.name)} was begun by an earlier release, which gave other rows "
                    "for such inputs; start again with overwrite=True"
                )
            tasks = self._in_own_terms(plan.tasks, left)
            (self.location / MANIFEST).remove()
            try:
                with Executor(1, "arrowtok-copy") as meanwhile:
                    copied = meanwhile.submit(saved_tokenizer.keep, folder, run.conversion.encoder)
                    tasks = tasks if plan.earlier else run.numbered(tasks)
                    yield {number: tasks[number] for number in left}
                    copied.result()
            except InputError:
                # Unless all tasks were left to us, other shares may be at work.
                is_released = left == [*plan.own_tasks] and folder.release_if_unused(plan)
                if is_released and not plan.earlier:
                    saved_tokenizer.discard(folder)
                raise
            finally:
                remove_stale_drafts(drafts, self._shares > 1)  # of workers that were killed

    def _in_own_terms(self, tasks: list[Task], left: list[int]) -> list[Task]:
        """An append is given only some of the plan's inputs, and numbers them in its own way."""
        if self._places is None:
            return tasks
        own, tasks = {place: index for index, place in enumerate(self._places)}, list(tasks)
        for number in left:
            for part in (part for part in tasks[number].parts if part.file not in own):
                raise InputError(
                    f"{quoted(self.name)} lacks shards of {self._plan.inputs[part.file].name!r}; "
                    "name that input too"
                )
            parts = tuple(replace(part, file=own[part.file]) for part in tasks[number].parts)
            tasks[number] = replace(tasks[number], parts=parts)
        return tasks

    def write(self, run: Run, number: int, rows: Rows, report: Report) -> Totals:
        folder, totals = self._folder, Totals()

        def advance(done: Totals) -> None:
            totals.add(done)
            report(done)

        with storage_errors(f"write to {quoted(folder)}", "the format cannot store this data"):
            folder.confirm(self._plan)
            for part in itertools.count():
                shard = folder.record(stem(self._plan, number, part))
                if shard and shard.first_row == rows.position and self._is_intact(shard):
                    for passed in rows.take(rows=0 if shard.is_last else shard.rows_in):
                        advance(Totals(passed.rows, input_bytes=passed.input_bytes))
                    if not shard.is_last:
                        rows.settled()  # its counts are in its record already
                else:
                    shard = self._write_shard(self._as_begun(run), number, part, rows, advance)
                if shard.is_last:
                    break
        return totals

    def finish(self, run: Run, totals: Totals) -> Summary:
        """The figures are those of the records, and so include the shards of earlier runs."""
        folder, plan = self._folder, self._plan
        with storage_errors(f"write to {quoted(self.name)}"):
            done = folder.whole_tasks(plan)
            folder.confirm(plan)
            if lost := [n for n in self._mine if n not in done]:
                raise StorageError(
                    f"{stem(plan, lost[0], 0)!r} was written but is not in {quoted(self.name)}; "
                    "check that all workers share that folder, and run the same command again"
                )
            if len(done) == len(plan.tasks):
                remove_stale_drafts(self.location / BOOKS)  # no share is writing a shard any more
                self._complete(run, [shard for n in sorted(done) for shard in done[n]])
        shards = [shard for n in self._mine for shard in done[n]]
        totals = totals_of(shards)
        return Summary.of(
            totals,
            plan.options,
            output=self.name,
            rejected=f"{self.name}/{REJECTED}" if totals.rows_rejected else None,
            shards=sum(bool(shard.files) for shard in shards),
            shards_kept=sum(bool(s.files) and s in self._before.get(s.task, []) for s in shards),
            tasks_left=len(plan.tasks) - len(done),
            sources=plan.sources,
        )

    @property
    def _mine(self) -> range:
        return range(len(self._plan.tasks))[self._share :: self._shares]

    def _as_begun(self, run: Run) -> Run:
        """Every shard says of itself what the first did, however a rerun came to the tokenizer."""
        plan, own = self._plan, run.record.options
        record = replace(
            run.record,
            tokenizer=plan.tokenizer,
            tokenizer_identity=plan.tokenizer_identity,
            arrowtok_version=plan.arrowtok_version,
            eos_token_id=plan.eos_token_id,
            options={name: own[name] for name in plan.options if name in own},
        )
        return dataclasses.replace(run, record=record)

    def _is_intact(self, shard: Shard) -> bool:
        return all((self.location / f.name).info()[:2] == ("file", f.size) for f in shard.all_files)

    def _write_shard(self, run: Run, number: int, part: int, rows: Rows, report: Report) -> Shard:
        folder, name, first_row = self._folder, stem(self._plan, number, part), rows.position
        size = math.inf if self._plan.sources else SHARD_TO_TASK_BYTES * self._plan.task_bytes
        trail, first, hashes = Trail(), rows.number, []
        keeps_hashes = isinstance(run.conversion, Encoding | Labelling) and _has_ids(run)

        def hashed(taken: RowRange) -> RowRange:
            hashes.append(row_hashes.of_rows(taken, run.conversion.columns))
            return taken

        taken = map(hashed, rows.take(size=size)) if keeps_hashes else rows.take(size=size)
        files: list[StoredFile] = []
        rejected: dict[str, Any] = {}

        def open_rejected() -> BinaryIO:
            path = f"{REJECTED}/{name}.jsonl"
            return rejected.setdefault(path, _Hashed(later.enter_context(folder.file(path))))

        with ExitStack() as later:
            with suppress(_NoRows), ExitStack() as stack:
                drafts, overlaps = self._drafts(stack, name), run.options["n_jobs"] > 1
                totals = run.write(
                    taken, list(drafts.values()), open_rejected, report, overlaps, trail
                )
                totals.counts.update(rows.settled())
                folder.confirm(self._plan)
                if not totals.rows_written:
                    raise _NoRows
                files = _described(drafts)
            rejected_files = _described(rejected)
        shard = Shard(
            task=number,
            part=part,
            first_row=first_row,
            is_last=not rows.has_more(),
            files=files,
            rows=totals.rows_written,
            tokens=totals.ids,
            rejected=next(iter(rejected_files), None),
            rows_in=totals.rows,
            rows_rejected=totals.rows_rejected,
            text_bytes=totals.text_bytes,
            tokens_in=totals.tokens,
            counts={name: int(count) for name, count in sorted(totals.counts.items())},
            origins=self._origins(run, name, trail, first, totals.rows) if files else None,
            hashes=self._hashes(name, hashes) if keeps_hashes else None,
            file_rows=[] if rows.has_more() else self._file_rows(rows),
        )
        folder.write(record := f"{DONE}/{name}.json", shard)
        folder.confirm(self._plan, [record, *(file.name for file in shard.all_files)])
        return shard

    def _file_rows(self, rows: Rows) -> list[tuple[int, int]]:
        places = self._places
        counted = rows.file_rows.items()
        return [((places[file] or 0) if places else file, count) for file, count in counted]

    def _hashes(self, name: str, hashes: list[Int64s]) -> StoredFile:
        content = row_hashes.joined(hashes).astype(row_hashes.STORED_TYPE).tobytes()
        return self._stored(HASHES, f"{name}.hashes", content)

    def _stored(self, folder: str, name: str, content: bytes) -> StoredFile:
        (self.location / folder).make_folder()
        with self._folder.file(path := f"{folder}/{name}") as file:
            (draft := _Hashed(file)).write(content)
            return draft.described(path)

    def _origins(
        self, run: Run, name: str, trail: Trail, first: int, rows_in: int
    ) -> StoredFile | None:
        if not _has_ids(run):
            return None
        numbers = np.concatenate(trail.numbers)
        is_plain = not (run.packing or self._plan.sources or run.conversion.numbers_rows)
        if is_plain and len(numbers) == rows_in:
            return None
        origins = run.inputs.origins(numbers, first)
        content = (trail.packed(origins) if run.packing else origins).to_bytes()
        return self._stored(ORIGINS, f"{name}.runs", content)

    def _drafts(self, stack: ExitStack, name: str) -> dict[str, Any]:
        names = (name + suffix for suffix in FORMATS[self._plan.format].writes)
        return {name: _Hashed(stack.enter_context(self._folder.file(name))) for name in names}

    def _complete(self, run: Run, shards: list[Shard]) -> None:
        """Any number of runs may do this, at any time: the result is the same."""
        folder, plan = self._folder, self._plan
        if not any(shard.files for shard in shards):  # an output with no rows still has a schema
            with ExitStack() as stack:
                drafts = self._drafts(stack, stem(plan, 0, 0))
                self._as_begun(run).write(iter(()), [*drafts.values()], io.BytesIO, ignore, False)
                shards = [replace(shards[0], files=_described(drafts)), *shards[1:]]
        manifest = Manifest.of(plan, shards)
        listed = {file.name for shard in shards for file in shard.all_files}
        listed |= {f"{DONE}/{stem(plan, shard.task, shard.part)}.json" for shard in shards}
        folder.sweep(plan, lambda name: name["id"] in plan.ids and name[0] not in listed)
        with suppress(InputError):  # a damaged one is written again
            if folder.manifest() == manifest:
                return
        saved_tokenizer.keep(folder, run.conversion.encoder)  # an earlier run may have failed to
        folder.write(MANIFEST, manifest)
        folder.confirm(plan, [MANIFEST])


class _Hashed(io.RawIOBase):
    """A draft whose checksums are made as it is written, while the bytes are in cache."""

    def __init__(self, draft: Any) -> None:
        self._draft, self._is_in_order = draft, True
        self._checksums = hashlib.sha256(), xxhash.xxh3_64()

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        for checksum in self._checksums:
            checksum.update(data)
        return self._draft.write(data)

    def seek(self, position: int, whence: int = io.SEEK_SET) -> int:
        self._is_in_order &= self._draft.tell() == self._draft.seek(position, whence)
        return self._draft.tell()

    def described(self, name: str) -> StoredFile:
        if not self._is_in_order:
            self._draft.seek(0)
            self._checksums = hashlib.sha256(), xxhash.xxh3_64()
            for block in iter(lambda: self._draft.read(BLOCK_BYTES), b""):
                for checksum in self._checksums:
                    checksum.update(block)
        sha256, xxh3 = (checksum.hexdigest() for checksum in self._checksums)
        return StoredFile(name, self._draft.tell(), sha256, xxh3)


def _has_ids(run: Run) -> bool:
    return ids_column(run.options) in run.converted.names


def _described(drafts: dict[str, Any]) -> list[StoredFile]:
    return [draft.described(name) for name, draft in drafts.items()]
