"""A finished output, as its manifest describes it: its files, its tokenizer and its origins."""

import functools
import hashlib
import os
from typing import Any, NamedTuple

import numpy as np

from arrowtok import formats, loading
from arrowtok.columns.layout import offsets_of
from arrowtok.columns.tables import IDS
from arrowtok.corpus import checking, kept_tokenizer
from arrowtok.corpus.folder import OURS, Folder, stem
from arrowtok.corpus.manifest import Manifest, Plan, Shard, Stretch
from arrowtok.corpus.origins import UNKNOWN, Origins
from arrowtok.corpus.record import Record, record_in
from arrowtok.encoder import Encoder
from arrowtok.errors import ArrowtokError, InputError, InputTypeError, StorageError
from arrowtok.formats import ids
from arrowtok.kernels.arrays import Int64s
from arrowtok.mixing.blocks import IdFile
from arrowtok.options import SourceOptions
from arrowtok.sources import Source
from arrowtok.storage.failures import quoted, storage_errors
from arrowtok.storage.location import Location, is_url


class Part(NamedTuple):
    """A shard that has rows."""

    file: IdFile
    rows: int
    tokens: int
    shard: Shard | None = None
    first_origin: int = 0  # what its record of origins counts from


class Stored:
    def __init__(self, name: Any) -> None:
        if not isinstance(name, str | os.PathLike):
            raise InputTypeError(f"expected the path or URL of an output, not {name!r:.60}")
        self.location = Location.of(name)
        self.name = str(self.location) if is_url(name) else os.fspath(name)
        self.folder, self.manifest = Folder(self.location), None
        with storage_errors(f"read {self}"):
            if self.location.info().kind == "folder":
                self.manifest = self._manifest()
                self._plan: Plan | None = self.manifest
                self.record: Record | None = self.manifest.record()
                self.parts = self._parts(self.manifest)
            else:
                file = self._single_file()
                self._plan = _plan_beside(file.location)
                own = record_in(file.schema.metadata or {}, self.name)
                self.record = own or (self._plan.record() if self._plan else None)
                self.parts = [Part(file, int(file.first_rows[-1]), int(file.first_tokens[-1]))]
        self.first_rows = offsets_of(np.array([part.rows for part in self.parts], np.int64))
        self.first_tokens = offsets_of(np.array([part.tokens for part in self.parts], np.int64))

    def __str__(self) -> str:
        return quoted(self.name)

    @property
    def options(self) -> dict[str, Any]:
        return self.record.options if self.record else {}

    @property
    def has_eos_first(self) -> bool:
        return bool(self._plan and self._plan.format_settings.get("eos_first"))

    @property
    def tokenizer_hash(self) -> str:
        return self.record.tokenizer_hash if self.record else ""

    def source(self) -> Source | None:
        """Its tokenizer: the folder's copy, or else the one that it names, if that is the same."""
        if self.record is None or not (digest := self.record.tokenizer_hash):
            return None
        choice = self.record.tokenizer
        if self.manifest and (kept := kept_tokenizer.kept(self.folder, digest, choice.name)):
            return kept
        try:
            settings = {name: getattr(choice, name) for name in SourceOptions.__annotations__}
            source = loading.encoder_for(choice.name, **settings).source
        except ArrowtokError:
            return None
        return next((own for own in (source, source.unamended()) if own.digest == digest), None)

    def encoder(self, named: Any = None) -> Encoder:
        if named is not None:
            encoder = loading.remembered(named)
            digests = "", encoder.source.digest, encoder.source.unamended().digest
            if self.record and self.record.tokenizer_hash not in digests:
                raise InputError(
                    f"{self} was encoded with another tokenizer, {self.record.tokenizer.name!r}; "
                    "name that one, or leave out tokenizer=..."
                )
            return encoder
        if (source := self.source()) is None:
            raise InputError(f"the tokenizer of {self} is not at hand; name it with tokenizer=...")
        return Encoder(source)

    def require_whole(self) -> None:
        """Reads every byte."""
        for problem in checking.damage(self.folder, self.manifest) if self.manifest else ():
            raise self._damaged(problem.file, problem.problem)

    def checksum(self) -> str:
        if self.manifest:
            sums = [file.sha256 for shard in self.manifest.shards for file in shard.files]
            return hashlib.sha256("".join(sums).encode()).hexdigest()
        with storage_errors(f"read {self}"):
            return checking.checksum_of(self.parts[0].file.location, hashlib.sha256())

    @functools.cached_property
    def stretches(self) -> list[Stretch]:
        """The rows of the inputs, in the order in which origins count them."""
        manifest = self.manifest
        if manifest is None or manifest.sources:
            return list(manifest.origin_files) if manifest else []
        stretches: list[Stretch] = []
        seen: dict[int, int | None] = {}  # by file: its rows so far, if that is known
        rows = 0
        for shard in manifest.shards:
            rows += shard.rows_in
            if not shard.is_last:
                continue
            parts = manifest.tasks[shard.task].parts
            counted = shard.file_rows or [(parts[0].file, rows)] * (len(parts) == 1)
            if not counted:  # 0.1.0 did not record how a task's rows divide among its files
                stretches.append(Stretch(None, None, rows))
                seen |= dict.fromkeys(part.file for part in parts)
            for file, count in counted:
                stretches.append(
                    Stretch(manifest.inputs[file].name, first := seen.get(file, 0), count)
                )
                seen[file] = None if first is None else first + count
            rows = 0
        return stretches

    def origins(self, part: Part) -> Origins:
        shard = part.shard
        if shard and shard.origins:
            content = self.folder.content_of(shard.origins)
            return Origins.from_bytes(content).shifted(part.first_origin)
        is_reordered = "pack" in self.options or self.options.get("return_overflowing_tokens")
        if shard and shard.rows == shard.rows_in and not is_reordered:
            return Origins(part.first_origin + np.arange(part.rows))
        return Origins(np.full(part.rows, UNKNOWN))

    def documents(self) -> Int64s | None:
        """The origin of each row, if some rows may share one."""
        is_mixed = self.manifest and self.manifest.sources
        if not is_mixed and not self.options.get("return_overflowing_tokens"):
            return None
        parts = list(map(self.origins, self.parts))
        if any(part.lengths is not None for part in parts):
            return None
        numbers = Origins.joined(parts).numbers
        return np.where(numbers == UNKNOWN, -1 - np.arange(len(numbers)), numbers)

    def _manifest(self) -> Manifest:
        if manifest := self.folder.manifest():
            return manifest
        if self.folder.plan():
            raise InputError(f"{self} is unfinished; run the command that began it again")
        raise InputError(f"{self} is not a folder that arrowtok wrote; name one, or a file in it")

    def _parts(self, manifest: Manifest) -> list[Part]:
        for problem in checking.faults_of_manifest(manifest):
            raise self._damaged(problem.file, problem.problem)
        parts, before, sizes = [], 0, self.folder.sizes()
        column = manifest.options.get("output_column") or IDS
        for shard in manifest.shards:
            for file in (file for file in shard.files if sizes.get(file.name) != file.size):
                raise self._damaged(file.name, "is missing or has the wrong size")
            if shard.files:
                name = (
                    stem(manifest, shard.task, shard.part)
                    + formats.FORMATS[manifest.format].writes[0]
                )
                file_of_ids = IdFile(self.location / name, manifest.format, column)
                parts.append(Part(file_of_ids, shard.rows, shard.tokens, shard, before))
            before += 0 if manifest.sources else shard.rows_in
        return parts

    def _single_file(self) -> IdFile:
        if bins := ids.bin_files(self.location):
            return IdFile(bins[0], ids.format_of(bins[0]), IDS)
        with self.location.open() as content:
            format = "arrow" if content.read(6) == b"ARROW1" else "parquet"
        file = IdFile(self.location, format, IDS)
        record = record_in(file.stored_schema.metadata or {}, self.name)
        file.column = (record and record.options.get("output_column")) or IDS
        return file

    def _damaged(self, file: str, problem: str) -> StorageError:
        return StorageError(f"{self} is damaged: {file!r} {problem}; see arrowtok check")


def _plan_beside(file: Location) -> Plan | None:
    """For a shard that is named alone. A flat one says nothing of its tokenizer."""
    name = OURS.fullmatch(file.name)
    plan = Folder(file.ancestor(1)).plan() if name else None
    return plan if name and plan and name["id"] in plan.ids else None
