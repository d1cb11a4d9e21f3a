"""A worker's part in writing a folder: one task becomes one or more shards."""

import hashlib
import io
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from itertools import count
from typing import BinaryIO, cast

import pyarrow as pa

from arrowtok.corpus import stored
from arrowtok.corpus.conversion import Converter, Report, Totals, ignore
from arrowtok.corpus.failures import quoted, storage_errors
from arrowtok.corpus.folder import DONE, REJECTED, Folder, stem
from arrowtok.corpus.job import Job
from arrowtok.corpus.manifest import Plan, Shard, StoredFile
from arrowtok.corpus.running import Assignment
from arrowtok.corpus.shard_formats import ShardFormat
from arrowtok.corpus.spans import Cutter


class _NoRows(Exception):
    """Drops the drafts of a shard: `datasets` and trainers trip over empty files."""


@dataclass(frozen=True)
class ShardWriter:
    """A Work. Each shard is a checkpoint: one that is finished is read past, not converted."""

    job: Job
    folder: Folder
    plan: Plan
    format: ShardFormat
    schema: pa.Schema  # of the shards
    most_bytes: int  # of input in memory, for one shard

    def __call__(self, assignment: Assignment, report: Report = ignore) -> Totals:
        converter = self.job.make_converter(n_jobs=assignment.n_jobs, backend=assignment.backend)
        added, totals = converter.added_row_bytes, Totals()

        def advance(done: Totals) -> None:
            totals.add(done)
            report(done)

        with (
            storage_errors(f"write to {quoted(self.folder)}", "the format cannot store this data"),
            self.job.cutter([assignment.task], added, assignment.rows_before) as cutter,
        ):
            self.folder.confirm(self.plan)
            for part in count():
                shard = self.folder.record(stem(self.plan, assignment.number, part))
                if shard and shard.first_row == cutter.position and self._is_intact(shard):
                    for span in cutter.take(rows=0 if shard.is_last else shard.rows_in):
                        advance(Totals(span.rows, input_bytes=span.input_bytes))
                else:
                    shard = self._write(assignment, part, cutter, converter, advance)
                if shard.is_last:
                    break
        return totals

    def empty_shard(self) -> list[StoredFile]:
        """For an output with no rows at all, so that it still has a schema."""
        with ExitStack() as stack:
            drafts = self._drafts(stack, stem(self.plan, 0, 0))
            with self.format.writer(list(drafts.values()), self.schema):
                pass
            return _described(drafts)

    def _is_intact(self, shard: Shard) -> bool:
        return all(stored.size_of(self.folder.location / f.name) == f.size for f in shard.all_files)

    def _write(
        self,
        assignment: Assignment,
        part: int,
        cutter: Cutter,
        converter: Converter,
        report: Report,
    ) -> Shard:
        name, first_row = stem(self.plan, assignment.number, part), cutter.position
        spans = cutter.take(size=self.most_bytes, added_row_bytes=converter.added_row_bytes)
        files: list[StoredFile] = []
        rejected: dict[str, BinaryIO] = {}

        def open_rejected() -> BinaryIO:
            path = f"{REJECTED}/{name}.jsonl"
            return rejected.setdefault(path, rejected_stack.enter_context(self.folder.file(path)))

        with ExitStack() as rejected_stack:
            with suppress(_NoRows), ExitStack() as stack:
                drafts = self._drafts(stack, name)
                with self.format.writer(list(drafts.values()), self.schema) as writer:
                    totals, ids = self.job.write(
                        spans,
                        converter,
                        writer,
                        open_rejected=open_rejected,
                        report=report,
                        overlap=assignment.n_jobs > 1,
                    )
                self.folder.confirm(self.plan)
                if not totals.rows_written:
                    raise _NoRows
                files = _described(drafts)
            rejected_files = _described(rejected)
        shard = Shard(
            task=assignment.number,
            part=part,
            first_row=first_row,
            is_last=not cutter.has_more(),
            files=files,
            rows=totals.rows_written,
            tokens=ids,
            rejected=next(iter(rejected_files), None),
            rows_in=totals.rows,
            rows_rejected=totals.rows_rejected,
            text_bytes=totals.text_bytes,
            tokens_in=totals.tokens,
            counts={name: int(number) for name, number in sorted(totals.counts.items())},
        )
        record = f"{DONE}/{name}.json"
        self.folder.write(record, shard)
        self.folder.confirm(self.plan, [record, *(file.name for file in shard.all_files)])
        return shard

    def _drafts(self, stack: ExitStack, name: str) -> dict[str, BinaryIO]:
        names = (name + suffix for suffix in self.format.suffixes)
        return {name: stack.enter_context(self.folder.file(name)) for name in names}


def _described(drafts: dict[str, BinaryIO]) -> list[StoredFile]:
    files = []
    for name, draft in drafts.items():
        draft.seek(0)
        checksum = hashlib.file_digest(cast(io.BufferedRandom, draft), "sha256").hexdigest()
        files.append(StoredFile(name, draft.tell(), checksum))
    return files
