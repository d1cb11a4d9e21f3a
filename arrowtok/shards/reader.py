"""Opens stored token ids: a finished folder, one file, or other programs' files."""

import dataclasses
import functools
import hashlib
import os
from typing import Any, NamedTuple

import numpy as np

from arrowtok.core import load
from arrowtok.core.columns.layout import lengths_to_offsets
from arrowtok.core.columns.tables import IDS, SEQ_LENGTHS
from arrowtok.core.encoder import Encoder
from arrowtok.errors import InputError, InputTypeError, StorageError
from arrowtok.io import formats
from arrowtok.io.filesystem import listing
from arrowtok.io.filesystem.errors import quoted, storage_errors
from arrowtok.io.filesystem.location import Location, is_url
from arrowtok.io.formats import flat_files
from arrowtok.io.inputs import splits
from arrowtok.kernels.arrays import Int64s
from arrowtok.shards import check
from arrowtok.shards.folder import Folder, plan_of_shard
from arrowtok.shards.id_file import IdFile
from arrowtok.shards.manifest import Manifest, OriginRange, Plan, Shard
from arrowtok.shards.metadata import Record, TokenizerChoice, read_record
from arrowtok.shards.origins import UNKNOWN, Origins
from arrowtok.shards.pinned import PinnedFile, changed_error, compute_checksum
from arrowtok.shards.tokenizer_match import RecordedTokenizer
from arrowtok.transforms.packing.tables import MASK
from arrowtok.util.messages import option


class ShardFile(NamedTuple):
    """The ids of one shard that has rows, with its record if it is in a folder of ours."""

    file: IdFile
    shard: Shard | None = None
    first_origin: int = 0  # what its record of origins counts from

    @property
    def rows(self) -> int:
        return self.shard.rows if self.shard else int(self.file.first_rows[-1])

    @property
    def tokens(self) -> int:
        return self.shard.tokens if self.shard else int(self.file.first_tokens[-1])


class StoredIds:
    """Stored token ids, as a list of shards, with their recorded tokenizer and origins."""

    def __init__(self, name: Any, tokenizer: Any = None, dtype: str | None = None) -> None:
        """Opens a path or a URL. `tokenizer` and `dtype` are for flat files with no index."""
        if not isinstance(name, str | os.PathLike):
            raise InputTypeError(f"expected the path or URL of an output, not {name!r:.60}")
        self.location = Location.of(name)
        self.name = str(self.location) if is_url(name) else os.fspath(name)
        self.folder, self._tokenizer, self._dtype = Folder(self.location), tokenizer, dtype
        with storage_errors(f"read {self}"):
            kind = self.location.info().kind
            self.manifest = self._read_manifest() if kind == "folder" else None
            if self.manifest:
                self._plan: Plan | None = self.manifest
                self.record: Record | None = self.manifest.record()
                self.parts = self._open_shards(self.manifest)
            else:
                self.parts = list(map(ShardFile, self._open_files(kind)))
                file = self.parts[0].file
                self._plan = plan_of_shard(file.location)
                record = read_record(file.schema.metadata or {}, self.name)
                self.record = record or (self._plan.record() if self._plan else None)
        self.first_tokens = lengths_to_offsets(
            np.array([part.tokens for part in self.parts], np.int64)
        )

    def reference(self) -> tuple[Any, ...]:
        """The arguments with which another process can reopen the same ids."""
        tokenizer = next(filter(None, (part.file.encoder for part in self.parts)), None)
        return self.location.url, tokenizer, self._dtype, *self._digests()

    @classmethod
    def reopen(
        cls, url: str, tokenizer: Any, dtype: str | None, content: str, files: str
    ) -> "StoredIds":
        """Opens what `reference` describes, and raises if it has changed since."""
        stored = cls(url, tokenizer, dtype)
        content_now, files_now = stored._digests()
        if content_now != content:
            raise changed_error(stored)
        if files_now != files:  # perhaps only a copy, which the manifest's checksums will tell
            for file in stored._pinned_files():
                file.discard_fingerprint()
        return stored

    def __str__(self) -> str:
        return quoted(self.name)

    @functools.cached_property
    def first_rows(self) -> Int64s:
        """Cumulative row offset of each shard. Files with no index are scanned for it."""
        scanned = [part.file for part in self.parts if not part.file.has_index and part.tokens]
        if scanned and not any(file.has_delimiter() for file in scanned):
            raise InputError(
                f"{self} has no index and no end-of-text token, so its rows are unknown; pass the "
                f"{option('tokenizer')} that wrote it"
            )
        return lengths_to_offsets(np.array([part.rows for part in self.parts], np.int64))

    @property
    def has_index(self) -> bool:
        return all(part.file.has_index for part in self.parts)

    @property
    def options(self) -> dict[str, Any]:
        """The options that the output records. Empty for another program's files."""
        return self.record.options if self.record else {}

    @property
    def has_eos_first(self) -> bool:
        """Whether the end token comes before each document, as in llm.c's files."""
        is_recorded = bool(self._plan and self._plan.format_settings.get("eos_first"))
        return is_recorded or self.leading_eos is not None

    @functools.cached_property
    def leading_eos(self) -> int | None:
        """The token before each document, if scanning found one. A cut document's rest lacks it."""
        found = (part.file.leading_eos for part in self.parts)
        return next((eos for eos in found if eos is not None), None)

    @functools.cached_property
    def is_packed(self) -> bool:
        """Whether a row may hold several documents."""
        if self._records_packing or SEQ_LENGTHS in self.parts[0].file.schema.names:
            return True
        return self.document_starts(self.parts[0]) is not None

    @property
    def _records_packing(self) -> bool:
        return bool(self.options.get("pack") or self.options.get("is_packed"))

    @property
    def has_lost_boundaries(self) -> bool:
        """Whether some rows are packed, and nothing stores where their documents begin."""
        if self.options.get("has_lost_boundaries"):  # a mixture of such rows
            return True
        return self._records_packing and not all(map(_has_segments, self.parts))

    @property
    def tokenizer_hash(self) -> str:
        return self.record.tokenizer_hash if self.record else ""

    @property
    def recorded(self) -> RecordedTokenizer:
        """The tokenizer that the output records."""
        record = self.record or Record(tokenizer=TokenizerChoice(""), tokenizer_hash="", options={})
        return RecordedTokenizer(self.name, record, self.folder if self.manifest else None)

    def encoder(self, tokenizer: Any = None) -> Encoder:
        """Loads the recorded tokenizer, or checks the one that the caller named against it."""
        if tokenizer is not None:
            return Encoder(self.recorded.require_match(load.load_cached(tokenizer).source))
        if (source := self.recorded.load()) is None:
            raise InputError(
                f"cannot load the tokenizer of {self}; name it with {option('tokenizer')}"
            )
        return Encoder(source)

    def verify_checksums(self) -> None:
        """Reads every byte of a folder's shards, and raises if one is damaged."""
        if self.manifest and (problems := check.find_damaged_files(self.folder, self.manifest)):
            raise self._damaged_error(problems[0].file, problems[0].problem)

    def checksum(self) -> str:
        """A SHA-256 of the content: from the manifest, or else by reading every file."""
        if self.manifest:
            files = (file for shard in self.manifest.shards for file in shard.files)
            sums = (file.sha256 or file.xxh3 or "" for file in files)
            return hashlib.sha256("".join(sums).encode()).hexdigest()
        checksum = hashlib.sha256()
        with storage_errors(f"read {self}"):
            for part in self.parts:
                compute_checksum(part.file.location, checksum)
        return checksum.hexdigest()

    def require_boundaries(self) -> None:
        """Raises unless the output stores where documents begin, and which tokens are padding."""
        options = self.options
        if not self.has_index:
            raise InputError(
                f"{self} has no index, so it does not store where documents begin; use windows(), "
                "or mix it into a new folder, which divides it at its special tokens"
            )
        if self.has_lost_boundaries:
            raise InputError(
                f"{self} has packed rows, and does not store where their documents begin; read "
                "the whole folder if this is a shard, encode it again into one, or use windows()"
            )
        is_padded = options.get("padding") not in (None, False, "do_not_pad")
        if is_padded and any(MASK not in part.file.schema.names for part in self.parts):
            raise InputError(
                f"{self} has padded rows but no {MASK}, so the padding would be trained on; "
                "encode it without padding, or use windows()"
            )
        if options.get("target_column"):
            raise InputError(
                f"the labels of {self} are those of {option('target_column')}, and not one for "
                "each id; read its rows with datasets"
            )

    def document_starts(self, part: ShardFile) -> Int64s | None:
        """The token at which each document of a shard begins. None if rows are documents."""
        found = [part.file.segment_lengths()]
        if part.shard and part.shard.origins:
            found.append(self.origins(part).lengths)
        starts = [lengths_to_offsets(lengths) for lengths in found if lengths is not None]
        return np.unique(np.concatenate(starts)) if starts else None

    @functools.cached_property
    def origin_ranges(self) -> list[OriginRange]:
        """The ranges of rows of the input files, in the order in which origins count them."""
        manifest = self.manifest
        if manifest is None or manifest.sources:
            return list(manifest.origin_files) if manifest else []
        origin_ranges: list[OriginRange] = []
        seen: dict[int, int | None] = {}  # by file: its rows so far, if that is known
        rows = 0
        for shard in manifest.shards:
            rows += shard.rows_in
            if not shard.is_last:
                continue
            parts = manifest.tasks[shard.task].parts
            file_rows = shard.file_rows or [(parts[0].file, rows)] * (len(parts) == 1)
            if not file_rows:  # 0.1.0 did not record how a task's rows divide among its files
                origin_ranges.append(OriginRange(None, None, rows))
                seen |= dict.fromkeys(part.file for part in parts)
            for file, count in file_rows:
                origin_ranges.append(
                    OriginRange(manifest.inputs[file].name, first := seen.get(file, 0), count)
                )
                seen[file] = None if first is None else first + count
            rows = 0
        return origin_ranges

    def origins(self, part: ShardFile) -> Origins:
        """The origins of a shard's rows or tokens, as numbers through all inputs."""
        shard = part.shard
        if shard and shard.origins:
            content = self.folder.read_verified(shard.origins)
            return Origins.from_bytes(content).shifted(part.first_origin)
        # A mixture keeps these runs, and with them the boundaries, in any format.
        if (lengths := part.file.segment_lengths()) is not None:
            return Origins(np.full(len(lengths), UNKNOWN), lengths)
        is_reordered = "pack" in self.options or self.options.get("return_overflowing_tokens")
        if shard and shard.rows == shard.rows_in and not is_reordered:
            return Origins(part.first_origin + np.arange(part.rows))
        return Origins(np.full(part.rows, UNKNOWN))

    def _read_manifest(self) -> Manifest | None:
        manifest = self.folder.manifest()
        if manifest is None and self.folder.plan():
            raise InputError(
                f"{self} is unfinished; to finish it, repeat the command that wrote it"
            )
        return manifest

    def _open_shards(self, manifest: Manifest) -> list[ShardFile]:
        if problem := next(check.check_manifest(manifest), None):
            raise self._damaged_error(problem.file, problem.problem)
        shards, before, sizes = [], 0, self.folder.sizes()
        for shard in manifest.shards:
            for file in shard.files:
                if sizes.get(file.name) != file.size:
                    raise self._damaged_error(file.name, "is missing or has the wrong size")
            if shard.files:
                shards.append((shard, before))
            before += 0 if manifest.sources else shard.rows_in
        column = manifest.options.get("output_column") or IDS
        endings = formats.FORMATS[manifest.format].writes

        def open_shard(shard: Shard, first_origin: int) -> ShardFile:
            pinned = [PinnedFile(self.location / file.name, file) for file in shard.files]
            files = dict(zip(endings, pinned, strict=True))
            ids = IdFile(pinned[0].location, manifest.format, column, files=files)
            return ShardFile(ids, shard, first_origin)

        return listing.map_concurrently(
            lambda pair: open_shard(*pair), shards, self.location.is_local
        )

    def _open_files(self, kind: str) -> list[IdFile]:
        """Opens a file, a glob, or a folder that has no manifest."""
        flat = flat_files.find_flat_files(self.location)
        if not flat and kind == "missing":
            name = self.name if self.location.is_local else self.location.url
            (found,) = listing.expand_paths([name], None)  # a glob, or else it raises
            matches = (
                file for entry in found.files for file in flat_files.find_flat_files(entry.location)
            )
            flat = list(dict.fromkeys(matches))
            if shard := next(filter(plan_of_shard, flat), None):
                raise InputError(f"{self} matches shards of {quoted(shard.ancestor(1))}; name that")
        elif kind == "folder" and len({splits.split_words(file.name) for file in flat}) > 1:
            raise InputError(
                f"by their names, the files in {self} are of several splits; choose one with a "
                f"glob, such as {quoted(self.name.rstrip('/') + '/*train*')}"
            )
        if not flat:
            if kind != "file":
                raise InputError(
                    f"{self} is not a folder that arrowtok wrote, and has no trainers' files; "
                    "name one, or a file of ids"
                )
            return [self._open_table_file()]
        files = listing.map_concurrently(self._open_flat_file, flat, self.location.is_local)
        if file := next((file for file in files if file.format != files[0].format), None):
            raise InputError(
                f"{self} has {files[0].location.name!r} in the format {files[0].format}, and "
                f"{file.location.name!r} in {file.format}; choose one with a glob"
            )
        if self._tokenizer is not None and not all(file.has_index for file in files):
            encoder = load.load_cached(self._tokenizer)
            return [dataclasses.replace(file, encoder=encoder) for file in files]
        return files

    def _open_flat_file(self, location: Location) -> IdFile:
        return IdFile(location, flat_files.detect_flat_format(location), IDS, dtype=self._dtype)

    def _open_table_file(self) -> IdFile:
        with self.location.open() as content:
            format = formats.detect_table_format(content, self.location.name)
        file = IdFile(self.location, format, IDS)
        record = read_record(file.stored_schema.metadata or {}, self.name)
        file.column = (record and record.options.get("output_column")) or IDS
        return file

    def _pinned_files(self) -> list[PinnedFile]:
        return [file for part in self.parts for file in part.file.files.values()]

    def _digests(self) -> tuple[str, str]:
        """Hashes the content, as far as that needs no reading, and the files' fingerprints."""
        states = [(file.location.name, file.fingerprint) for file in self._pinned_files()]
        files = hashlib.sha256(ascii(states).encode()).hexdigest()
        return self.manifest.id + self.checksum() if self.manifest else files, files

    def _damaged_error(self, file: str, problem: str) -> StorageError:
        return StorageError(f"{self} is damaged: {file!r} {problem}; see arrowtok check")


def _has_segments(part: ShardFile) -> bool:
    """Whether a shard of packed rows stores the boundaries within them."""
    if formats.writer_class(part.file.format).indexes_documents:
        return True
    return bool(part.shard and part.shard.origins) or SEQ_LENGTHS in part.file.schema.names
