"""What trainers' formats share: ids back to back in one file, and an index in another.

A file is read as rows of input_ids whoever wrote it. docs/training.md gives the layouts.
"""

import functools
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, BinaryIO, NamedTuple, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from arrowtok.core.columns import compute as pc
from arrowtok.core.columns import layout, results
from arrowtok.core.columns.tables import IDS, SEQ_LENGTHS
from arrowtok.core.options.groups import Options
from arrowtok.core.options.values import DEFAULTS
from arrowtok.core.postprocess.special_tokens import role_of
from arrowtok.errors import InputError, StorageError
from arrowtok.io.filesystem.errors import quoted, storage_errors
from arrowtok.io.filesystem.listing import natural_order
from arrowtok.io.filesystem.location import Location
from arrowtok.io.formats import FORMATS, by_name
from arrowtok.io.formats.base import BaseReader, BaseWriter, Batch, Chunk, Made, Place, Survey
from arrowtok.kernels.arrays import Int64s

FLAT_FORMATS = {name: format for name, format in FORMATS.items() if format.is_flat}
TABLE_IDS = 1 << 20
LONGEST_ROW = 16 << 20  # ids, in a file that does not say where its documents end


class LayoutError(InputError):
    """A file is not as its format demands. Whoever knows the file's name adds it."""


class Delimiters(NamedTuple):
    """The tokens that divide a file with no index into documents."""

    vocab_size: int
    bos: int | None = None
    eos: int | None = None
    is_eos_first: bool = False


class Layout(NamedTuple):
    """What a file's header and the files beside it say."""

    dtype: str | None
    offsets: Int64s | None  # of the rows, in ids
    start: int = 0  # of the ids, in bytes
    documents: Int64s | None = None  # their offsets, if they are stored apart from the rows'
    delimiters: Delimiters | None = None  # those that the header implies


@dataclass(frozen=True)
class IdWriter(BaseWriter):
    dtype: str

    @classmethod
    def of(cls, options: Options, vocab_size: int) -> Self:
        narrow, *_, wide = cls.id_types
        largest = vocab_size - 1
        dtype = options["dtype"] or (narrow if largest <= np.iinfo(narrow).max else wide)
        if largest > np.iinfo(dtype).max:
            raise InputError(
                f"the tokenizer has ids up to {largest:,}, which do not fit in {dtype}; "
                f"pass dtype={wide}"
            )
        return super().of((options | {"dtype": dtype}), vocab_size)

    def stored(self, table: pa.Table) -> tuple[NDArray[Any], Int64s]:
        """All ids in the width to write, and the length of each row. A null row is empty."""
        items, lengths = pc.list_flatten(table[IDS]), layout.lengths_of(table[IDS])
        if items.null_count:
            raise InputError(f"{IDS} has a null among its ids, which no trainer's file can hold")
        ids = items.to_numpy()
        unsigned = ids.view(f"u{ids.itemsize}")  # so that one pass finds a negative id too
        if unsigned.max(initial=0) > min(np.iinfo(self.dtype).max, np.iinfo(ids.dtype).max):
            extreme = ids[unsigned.argmax()]
            raise InputError(f"id {extreme} does not fit in {self.dtype}; pass a wider dtype=...")
        return unsigned.astype(f"<u{np.dtype(self.dtype).itemsize}", copy=False), lengths


class DocumentWriter(IdWriter):
    """For trainers that take boundaries from an index of the documents that have ids.

    Empty and packed rows differ from those, so a third file lists the end of each row.
    """

    id_types = ("uint16", "uint32")
    indexes_documents = True

    @classmethod
    def of(cls, options: Options, vocab_size: int) -> Self:
        if options["pack_strategy"] == "wrapped":
            raise InputError(
                f"format={options['format']} stores where documents end, which "
                "pack_strategy='wrapped' loses; leave out pack=..., as trainers cut their samples"
            )
        return super().of(options, vocab_size)

    @abstractmethod
    def write_index(self, documents: Int64s, sinks: Sequence[BinaryIO], schema: pa.Schema) -> None:
        """Fill the format's own files, given the offsets of the documents."""

    def write(
        self, tables: Iterable[pa.Table], sinks: Sequence[BinaryIO], schema: pa.Schema, made: Made
    ) -> None:
        sink, index, ends, *others = sinks
        rows, documents = [np.empty(0, np.int64)], [np.empty(0, np.int64)]
        for table in tables:
            ids, lengths = self.stored(table)
            sink.write(ids.data)
            rows.append(lengths)
            if SEQ_LENGTHS in table.column_names:
                lengths = pc.list_flatten(table[SEQ_LENGTHS]).to_numpy()
            documents.append(lengths[lengths > 0])
        ends.write(np.concatenate(rows).cumsum().astype("<u8").data)
        self.write_index(layout.offsets_of(np.concatenate(documents)), [index, *others], schema)


class IdReader(BaseReader):
    """The reader of every flat format. Without an index, special tokens divide the rows."""

    @abstractmethod
    def inspect(self) -> Layout: ...

    @functools.cached_property
    def layout_of_file(self) -> Layout:
        try:
            return self.inspect()
        except LayoutError as error:
            raise self._damaged(error) from None

    @functools.cached_property
    def dtype(self) -> str:
        given, found = self.options["dtype"], self.layout_of_file
        if given and found.dtype and np.dtype(given).itemsize != np.dtype(found.dtype).itemsize:
            raise InputError(f"{self.entry} holds {found.dtype}; drop dtype={given}")
        return found.dtype or given or self._likely_type()

    @functools.cached_property
    def id_count(self) -> int:
        size = self.file.size()
        count, rest = divmod(size - self.layout_of_file.start, np.dtype(self.dtype).itemsize)
        if rest:
            raise self._damaged(f"its {size:,} bytes are not a whole number of {self.dtype} ids")
        return count

    @functools.cached_property
    def delimiters(self) -> Delimiters:
        """Those of the tokenizer, or else those that the header implies."""
        encoder, implied = self.selection.encoder, self.layout_of_file.delimiters
        if implied and (encoder is None or encoder.pipeline.vocab_size == implied.vocab_size):
            found = implied
        elif encoder is None:
            raise self.without_boundaries("no index")
        else:
            eos = role.id if (role := role_of(encoder.source, "eos")) else None
            bos = next((id for id in encoder.encode([""], DEFAULTS)[0].as_py() if id != eos), None)
            found = Delimiters(encoder.pipeline.vocab_size, bos, eos)
        if found.eos is None or not (count := self.id_count):
            return found
        # llm.c's documents run across shards, so a shard need not start with the token.
        is_llmc = implied is not None and self._read(count - 1, count)[0] != found.eos
        return found._replace(is_eos_first=bool(is_llmc or self._read(0, 1)[0] == found.eos))

    def survey(self, budget: int) -> Survey:
        _ = self.layout_of_file  # a damaged file is refused before any work
        return Survey(pa.schema([(IDS, pa.list_(pa.int64()))]), ((IDS, "ids"),))

    def chunks(self, origin: int) -> Iterator[Chunk]:
        row = 0
        for ids, offsets in self.rows():
            column = results.lists(pa.array(ids.astype(np.int64)), np.diff(offsets), None)
            load = functools.partial(self._batch, pa.table({IDS: column}), row)
            yield Chunk(np.arange(row, row := row + len(column)), row, ids.nbytes, load)

    def rows(self) -> Iterator[tuple[NDArray[Any], Int64s]]:
        """Yield the ids of a few rows at a time, with the rows' offsets."""
        if (offsets := self.layout_of_file.offsets) is None:
            yield from self._delimited()
            return
        for first, last in layout.spans_within(offsets, TABLE_IDS):
            yield self._read(offsets[first], offsets[last]), offsets[first : last + 1]

    def without_boundaries(self, reason: str) -> InputError:
        index = beside(self.entry.location, FORMATS[self.format or "bin"].writes[1])
        return InputError(
            f"{self.entry} has {reason}, so its rows are unknown; pass the tokenizer=... that "
            f"wrote it, or put {index.name!r} beside it"
        )

    def _indexed(self, documents: Int64s, dtypes: Iterable[str], start: int = 0) -> Layout:
        """The layout of what a DocumentWriter writes. Other programs list no rows."""
        index, ends = FORMATS[self.format or ""].writes[1:3]
        dtype = type_of_ids(self.file.size() - start, int(documents[-1]), dtypes, index)
        if (rows := self._ends(ends)) is None:
            return Layout(dtype, documents, start)
        if rows[-1] != documents[-1]:
            raise LayoutError(f"its {index} and {ends} files disagree")
        return Layout(dtype, rows, start, documents)

    def _ends(self, ending: str) -> Int64s | None:
        """Offsets from 0, from a file of cumulative lengths. None if that file is not there."""
        if not (location := beside(self.entry.location, ending)).exists():
            return None
        with location.open() as file:
            size = file.size()
            offsets = np.concatenate([[0], read_array(file, 0, size // 8, "int64")])
        if size % 8 or (offsets[1:] < offsets[:-1]).any():
            raise LayoutError(f"its {ending} file is not a series of rising 8-byte numbers")
        return offsets

    def _batch(self, table: pa.Table, first_row: int, start: int, stop: int) -> Batch:
        return Batch(table[start:stop], lambda row: Place(self.entry.name, first_row + start + row))

    def _damaged(self, fault: object) -> StorageError:
        return StorageError(f"{self.entry} is damaged: {fault}; copy or encode it again")

    def _read(self, start: int, stop: int) -> NDArray[Any]:
        position = self.layout_of_file.start + start * np.dtype(self.dtype).itemsize
        return read_array(self.file, position, stop - start, self.dtype)

    def _likely_type(self) -> str:
        if not (size := self.file.size()):
            return "uint16"
        if (encoder := self.selection.encoder) is None:
            raise self.without_boundaries("no index and no header")
        if encoder.pipeline.vocab_size > 1 << 16:
            return "uint32"
        sample = read_array(self.file, 0, min(size // 2, TABLE_IDS), "uint16")
        if len(sample) > 1 and not sample[1::2].any():
            raise InputError(
                f"{self.entry} does not say how wide its ids are, and every second "
                "uint16 in it is zero; pass dtype=uint32, or dtype=uint16 if that is right"
            )
        return "uint16"

    def _delimited(self) -> Iterator[tuple[NDArray[Any], Int64s]]:
        count, (vocab_size, bos, eos, is_eos_first) = self.id_count, self.delimiters
        opening, closing = (eos, None) if is_eos_first else (bos, eos)
        start, wanted = 0, TABLE_IDS
        while start < count:
            ids = self._read(start, min(start + wanted, count))
            if self.selection.encoder is None and ids.max() >= vocab_size:
                raise self.without_boundaries("no index, and ids that its header does not imply")
            is_end = np.zeros(len(ids), np.bool_) if closing is None else ids == closing
            if opening is not None:
                is_end[:-1] |= ids[1:] == opening
            is_end[-1] |= start + len(ids) == count
            if not is_end.any():
                if wanted < LONGEST_ROW:
                    wanted *= 2
                    continue
                raise self.without_boundaries(
                    f"no index, and no end-of-text token in {wanted:,} ids"
                )
            offsets = np.concatenate([[0], np.flatnonzero(is_end) + 1])
            yield ids[: offsets[-1]], offsets
            start, wanted = start + int(offsets[-1]), TABLE_IDS


def type_of_ids(size: int, count: int, dtypes: Iterable[str], index: str) -> str | None:
    """The type in which `count` ids take `size` bytes. None if there are no ids."""
    for dtype in dtypes:
        if size == count * np.dtype(dtype).itemsize:
            return dtype if count else None
    raise LayoutError(f"its {size:,} bytes cannot be the {count:,} ids of its {index} file")


def flat_files(named: Location) -> list[Location]:
    """The files of ids that a file, a prefix or a folder stands for. Empty if it is none."""
    with storage_errors(f"read {quoted(named)}"):
        if (kind := named.info().kind) == "folder":
            names = [name for name, info in named.children().items() if info.kind == "file"]
            if any(name.endswith((".parquet", ".arrow")) for name in names):
                return []  # a .bin file among tables is more likely a model's than one of ids
            files = (_ids_of(named / name) for name in names if name[0] not in "._")
            return sorted(set(filter(None, files)), key=lambda file: natural_order(file.name))
        if kind == "file":
            file = _ids_of(named)
            return [file] if file and not _is_parquet(named) else []
        endings = dict.fromkeys(format.writes[0] for format in FLAT_FORMATS.values())
        prefixed = (replace(named, address=named.address + ending) for ending in endings)
        return [file for file in prefixed if file.info().kind == "file"][:1]


def format_of(file: Location) -> str:
    """The format of a file of ids, by its ending. Where formats share that, by its index."""
    names = [name for name, each in FLAT_FORMATS.items() if file.name.endswith(each.writes[0])]
    indexed = (name for name in names[:-1] if beside(file, FORMATS[name].writes[1]).exists())
    return next(indexed, names[-1])


def read_array(file: pa.NativeFile, offset: int, count: int, dtype: str) -> NDArray[Any]:
    kind = np.dtype(dtype).newbyteorder("<")
    size = int(count) * kind.itemsize
    data = file.read_at(size, int(offset)) if size else b""
    if len(data) != size:
        raise OSError(f"{len(data):,} bytes came of the {size:,} at byte {offset:,}")
    return np.frombuffer(data, kind)


def beside(file: Location, ending: str) -> Location:
    """The file with this ending that belongs to a file of ids."""
    return replace(file, address=file.address.rpartition(".")[0] + ending)


def _ids_of(file: Location) -> Location | None:
    """The file of ids that this file is, or belongs to. An index stands even for a missing one."""
    pairs = ((end, each) for each in FLAT_FORMATS.values() for end in each.writes)
    for ending, format in sorted(pairs, key=lambda pair: -len(pair[0])):
        if file.name.endswith(ending):
            ids = replace(file, address=file.address.removesuffix(ending) + format.writes[0])
            is_certain = ending in format.writes[:2] and not by_name(file.name)
            return ids if is_certain or ids.exists() else None
    return None


def _is_parquet(location: Location) -> bool:
    with location.open() as file:
        return file.size() > 8 and file.read_at(4, 0) == file.read_at(4, file.size() - 4) == b"PAR1"
