"""Commits shards to a folder, and then its manifest.

Each file is written as a temp file and renamed. A shard is committed when its record is written,
which comes last, so a run that is killed at any moment leaves only shards that can be trusted.
"""

import hashlib
import io
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from typing import Any, BinaryIO, NamedTuple

import xxhash

from arrowtok.errors import InputError
from arrowtok.io.formats import FORMATS
from arrowtok.loading import Source
from arrowtok.shards.folder import HASHES, MANIFEST, ORIGINS, REJECTED, Folder, record_path
from arrowtok.shards.manifest import BLOCK_BYTES, FORMAT_VERSION, Manifest, Plan, Shard, StoredFile
from arrowtok.shards.summary import Totals
from arrowtok.shards.tokenizer_copy import save_tokenizer


class ShardContents(NamedTuple):
    """What went into a shard, for its record."""

    totals: Totals
    first_row: int  # in the task
    is_last: bool  # of the task
    file_rows: list[tuple[int, int]]
    origins: bytes | None
    row_hashes: bytes | None


Sinks = Sequence[BinaryIO]  # an empty file for each suffix of the format
OpenRejected = Callable[[], BinaryIO]  # opens the list of rejected rows. Call it at most once.


class _NoRows(Exception):
    """Drops the temp files of a shard: `datasets` and trainers trip over empty files."""


class ShardWriter:
    """Writes the shards of one plan. Any number of workers and machines may do so at once."""

    def __init__(self, folder: Folder, plan: Plan) -> None:
        self._folder, self._plan = folder, plan

    def find_committed(self, task: int, part: int) -> Shard | None:
        """The record of a shard that an earlier run committed, if its files are intact."""
        shard = self._folder.read_record(self._plan.shard_stem(task, part))
        for file in shard.all_files if shard else ():
            if (self._folder.location / file.name).info()[:2] != ("file", file.size):
                return None
        return shard

    def commit_shard(
        self, task: int, part: int, fill: Callable[[Sinks, OpenRejected], ShardContents]
    ) -> Shard:
        """Has `fill` write a shard's temp files, renames them, and writes the shard's record."""
        folder, stem = self._folder, self._plan.shard_stem(task, part)
        files: list[StoredFile] = []
        rejected: list[Any] = []

        def open_rejected() -> BinaryIO:
            rejected.append(self._create(outer, f"{REJECTED}/{stem}.jsonl"))
            return rejected[0]

        with ExitStack() as outer:
            with suppress(_NoRows), ExitStack() as inner:
                sinks = self._create_sinks(inner, stem)
                contents = fill(sinks, open_rejected)
                folder.require_plan(self._plan)
                if not contents.totals.rows_written:
                    raise _NoRows
                files = [sink.describe() for sink in sinks]
            rejected_file = rejected[0].describe() if rejected else None
        totals = contents.totals
        shard = Shard(
            task=task,
            part=part,
            first_row=contents.first_row,
            is_last=contents.is_last,
            files=files,
            rows=totals.rows_written,
            tokens=totals.ids,
            rejected=rejected_file,
            rows_in=totals.rows,
            rows_rejected=totals.rows_rejected,
            text_bytes=totals.text_bytes,
            tokens_in=totals.tokens,
            counts={name: int(count) for name, count in sorted(totals.counts.items())},
            origins=self._write_sidecar(ORIGINS, f"{stem}.runs", contents.origins),
            hashes=self._write_sidecar(HASHES, f"{stem}.hashes", contents.row_hashes),
            file_rows=contents.file_rows,
        )
        folder.write_json(record_path(stem), shard)  # the commit
        folder.require_plan(self._plan, [record_path(stem), *(f.name for f in shard.all_files)])
        return shard

    def write_empty_shard(self, fill: Callable[[Sinks], object]) -> list[StoredFile]:
        """Writes the first shard's files with no rows, so that an empty output has a schema."""
        with ExitStack() as stack:
            sinks = self._create_sinks(stack, self._plan.shard_stem(0, 0))
            fill(sinks)
            return [sink.describe() for sink in sinks]

    def commit_manifest(self, shards: list[Shard], tokenizer: Source | None) -> None:
        """Marks the folder as finished. Any number of runs may do so, with the same result."""
        folder, plan = self._folder, self._plan
        manifest = Manifest.of(plan, shards)
        listed = {file.name for shard in shards for file in shard.all_files}
        listed |= {record_path(plan.shard_stem(shard.task, shard.part)) for shard in shards}
        folder.remove_shards(plan, lambda name: name["id"] in plan.ids and name[0] not in listed)
        with suppress(InputError):  # a damaged manifest is written again
            if folder.manifest() == manifest:
                return
        save_tokenizer(folder, tokenizer)  # an earlier run may have failed to
        folder.write_json(MANIFEST, manifest)
        folder.require_plan(plan, [MANIFEST])

    def _create(self, stack: ExitStack, name: str) -> "_ChecksumFile":
        file = stack.enter_context(self._folder.create(name))
        return _ChecksumFile(name, file, self._plan.format_version < FORMAT_VERSION)

    def _create_sinks(self, stack: ExitStack, stem: str) -> list[Any]:
        return [self._create(stack, stem + suffix) for suffix in FORMATS[self._plan.format].writes]

    def _write_sidecar(self, directory: str, name: str, content: bytes | None) -> StoredFile | None:
        if content is None:
            return None
        (self._folder.location / directory).make_folder()
        with ExitStack() as stack:
            file = self._create(stack, f"{directory}/{name}")
            file.write(content)
            return file.describe()


class _ChecksumFile(io.RawIOBase):
    """A temp file whose checksums are computed as it is written, while the bytes are in cache."""

    def __init__(self, name: str, file: BinaryIO, has_sha256: bool) -> None:
        self._name, self._file, self._is_sequential = name, file, True
        self._algorithms = {"xxh3": xxhash.xxh3_64} | (
            {"sha256": hashlib.sha256} if has_sha256 else {}
        )
        self._restart()

    def _restart(self) -> None:
        self._checksums: dict[str, Any] = {name: new() for name, new in self._algorithms.items()}

    def _update(self, data: Any) -> None:
        for checksum in self._checksums.values():
            checksum.update(data)

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._update(data)
        return self._file.write(data)

    def seek(self, position: int, whence: int = io.SEEK_SET) -> int:
        self._is_sequential &= self._file.tell() == self._file.seek(position, whence)
        return self._file.tell()

    def describe(self) -> StoredFile:
        """The finished file's entry for a record. One that was written out of order is reread."""
        if not self._is_sequential:
            self._file.seek(0)
            self._restart()
            while block := self._file.read(BLOCK_BYTES):
                self._update(block)
        digests = {name: checksum.hexdigest() for name, checksum in self._checksums.items()}
        return StoredFile(self._name, self._file.tell(), **digests)
