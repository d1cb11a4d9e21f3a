"""Identifies each document of a mixture's sources by a hash of its ids.

The hash does not depend on the format, on padding, or on how a document overflowed into rows.
"""

from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from arrowtok.core.columns import layout
from arrowtok.core.columns.tables import IDS, SOURCE_ROW
from arrowtok.core.encoder import Encoder
from arrowtok.core.jobs.cores import worker_count
from arrowtok.core.options.groups import JobOptions
from arrowtok.core.options.values import DEFAULTS, updated
from arrowtok.core.postprocess.templates import Content
from arrowtok.errors import InputError
from arrowtok.kernels.arrays import Int64s
from arrowtok.kernels.tokens.documents import add_hashes, find_equal
from arrowtok.pipeline import row_hashes
from arrowtok.pipeline.mix.mapped import Block, MappedRows
from arrowtok.shards.origins import UNKNOWN, Origins
from arrowtok.shards.reader import StoredIds
from arrowtok.transforms.packing.tables import MASK
from arrowtok.util.executor import Executor
from arrowtok.util.messages import option

SPAN_TOKENS, SPAN_ROWS = 1 << 24, 1 << 20  # hashed in one call


class Spans(NamedTuple):
    """For each row, the ids that count, and their position in the document."""

    skips: Int64s
    lengths: Int64s
    positions: Int64s

    def of_rows(self, rows: slice) -> "Spans":
        return Spans(self.skips[rows], self.lengths[rows], self.positions[rows])


class KeyIndex:
    """A hash table of 64-bit keys."""

    def __init__(self, keys: Int64s) -> None:
        self._keys, self._slots = keys, np.zeros(len(keys) * 3 // 2 + 1, np.int64)
        self.firsts = np.empty(len(keys), np.int64)  # for each key, the index of its first copy
        find_equal(keys, self._slots, keys, self.firsts, True)

    def find(self, wanted: Int64s) -> Int64s:
        """The index of the first copy of each wanted key, or a negative number if it is absent."""
        found = np.empty(len(wanted), np.int64)
        find_equal(self._keys, self._slots, wanted, found, False)
        return found


def find_unpadded_spans(rows: MappedRows) -> Spans:
    """The span of each row that is not padding."""
    lengths = np.diff(rows.starts)
    # Zeros that are never written take no memory.
    skips, positions = np.zeros(len(lengths), np.int64), np.zeros(len(lengths), np.int64)
    for source in range(len(rows.sources)):
        for selected, masks in rows.columns(source, MASK):
            offsets = layout.lengths_to_offsets(layout.list_lengths(masks))
            ones = np.flatnonzero(pc.list_flatten(masks).to_numpy(zero_copy_only=False))
            before = ones.searchsorted(offsets)
            lengths[selected] = np.minimum(np.diff(before), lengths[selected])
            first_ones = np.append(ones, 0)[before[:-1]]
            skips[selected] = (first_ones - offsets[:-1]) * (lengths[selected] > 0)
    return Spans(skips, lengths, positions)


def hash_spans(rows: MappedRows, spans: Spans, options: JobOptions) -> Int64s:
    """Hashes each row's span. The hashes of a document's spans add up to the document's."""
    sums, starts = np.zeros(len(spans.lengths), np.int64), rows.starts

    def add(block: Block, selected: slice) -> None:
        offsets = starts[selected.start : selected.stop + 1] - starts[block.rows.start]
        add_span_hashes(
            block.ids, offsets, spans.of_rows(selected), block.has_eos_first, sums[selected]
        )

    ranges = [
        (block, slice(first, min(first + SPAN_ROWS, block.rows.start + stop)))
        for block in rows.blocks
        for start, stop in layout.split_by_size(
            starts[block.rows.start : block.rows.stop + 1], SPAN_TOKENS
        )
        for first in range(block.rows.start + start, block.rows.start + stop, SPAN_ROWS)
    ]
    with Executor(worker_count(options["n_jobs"]), "arrowtok-hashes") as threads:
        list(threads.map(lambda pair: add(*pair), ranges))
    return sums


def add_span_hashes(
    ids: np.ndarray, offsets: Int64s, spans: Spans, has_eos_first: bool, sums: Int64s
) -> None:
    """Adds the hash of each row's span to `sums`, for the rows of one array of ids."""
    skips, lengths, positions = spans
    if has_eos_first:  # it counts as the last of its row
        is_last = ((skips + lengths == np.diff(offsets)) & (lengths > 0)).astype(np.int64)
        skips, lengths = skips + 1, lengths - is_last
        add_hashes(ids, offsets[:-1].copy(), is_last, positions + lengths, sums)
    add_hashes(ids, offsets[:-1] + skips, lengths, positions, sums)


class Documents(NamedTuple):
    keys: Int64s  # for each row, the hash of its document
    continues: dict[int, np.ndarray]  # by source: whether each row is a later overflow row


def identify_documents(
    rows: MappedRows, spans: Spans, encoder: Encoder | None, options: JobOptions
) -> Documents:
    """Hashes the document of each row. Raises where documents cannot be told apart."""
    continues = {
        number: later
        for number in range(len(rows.sources))
        if (later := _find_continuations(rows, number)) is not None
    }
    if continues:
        spans = Spans(*map(np.copy, spans))
    for number, later in continues.items():
        _trim_overflow(spans.of_rows(rows.rows_of(number)), later, rows.sources[number], encoder)
    keys = hash_spans(rows, spans, options)
    for number, later in continues.items():
        source_keys = keys[rows.rows_of(number)]
        source_keys[:] = np.add.reduceat(source_keys, np.flatnonzero(~later))[np.cumsum(~later) - 1]
    for number, source in enumerate(rows.sources):
        if source.manifest and source.manifest.sources:
            _require_whole_documents(source, keys[rows.rows_of(number)])
    return Documents(keys, continues)


def hash_column(rows: MappedRows, column: str) -> Int64s:
    """The hash of each row's value in a column. A null gives 0."""
    keys = np.zeros(rows.first_rows[-1], np.int64)
    for number, source in enumerate(rows.sources):
        if column not in (names := source.parts[-1].file.schema.names):
            raise InputError(
                f"{source} has no column {column!r} to hold out by, only "
                f"{', '.join(map(repr, names))}; encode it to Parquet or Arrow, without "
                f"{option('pack')}"
            )
        for selected, values in rows.columns(number, column):
            keys[selected] = row_hashes.hash_keys(values, column)
    return keys


def has_overflow_rows(source: StoredIds) -> bool:
    is_recorded = source.options.get("return_overflowing_tokens")
    return bool(is_recorded) or SOURCE_ROW in source.parts[0].file.schema.names


def _find_continuations(rows: MappedRows, number: int) -> np.ndarray | None:
    """Whether each row of a source continues the last one's document. None if no row can."""
    source = rows.sources[number]
    if source.is_packed:
        way = f"encode them without {option('pack')}, and pack in mix"
        raise _unknown_documents_error(source, "are packed", way)
    if not has_overflow_rows(source) or not source.first_rows[-1]:
        return None
    columns = [values.to_numpy() for _, values in rows.columns(number, SOURCE_ROW)]
    numbers = np.concatenate(columns) if columns else _all_origins(source).numbers
    steps = np.diff(numbers, prepend=UNKNOWN)
    if "seed" in source.options or numbers[0] == UNKNOWN or (steps < 0).any():
        raise _unknown_documents_error(
            source, "are overflow rows, out of their order or of no known origin"
        )
    return steps == 0


def _trim_overflow(
    spans: Spans, later: np.ndarray, source: StoredIds, encoder: Encoder | None
) -> None:
    """Trims from spans what overflow rows repeat, so they hash as the whole document does."""
    skips, lengths, positions = spans
    recorded, is_last = source.options, np.append(~later[1:], True)
    if encoder and "stride" in recorded and not recorded.get("pair_column"):
        names = "add_special_tokens", "append_eos", "eos_token"
        options = updated(DEFAULTS, {name: recorded[name] for name in names})
        slots = encoder.shape(options, False).slots
        opening = next(index for index, slot in enumerate(slots) if isinstance(slot, Content))
        repeated = (opening + recorded["stride"]) * later
        skips += repeated
        lengths[:] = np.maximum(lengths - repeated - (len(slots) - opening - 1) * ~is_last, 0)
    before = layout.lengths_to_offsets(lengths)[:-1]
    positions[:] = before - np.maximum.accumulate(before * ~later)


def _require_whole_documents(mixture: StoredIds, keys: Int64s) -> None:
    """Refuses packed or overflow rows in a mixture from before 0.2.0, as its origins show them."""
    origins = _all_origins(mixture)
    is_known = origins.numbers != UNKNOWN
    if (
        origins.lengths is not None
        or (keys[is_known] != keys[is_known][KeyIndex(origins.numbers[is_known]).firsts]).any()
    ):
        raise _unknown_documents_error(mixture, "are parts of documents, or hold several")


def _all_origins(source: StoredIds) -> Origins:
    return Origins.concat(list(map(source.origins, source.parts)))


def _unknown_documents_error(
    source: StoredIds, why: str, way: str = "mix the folders that encode wrote"
) -> InputError:
    return InputError(
        f"the rows of {source} {why}, so their documents cannot be told apart for "
        f"{option('holdout')} or {option('dedup', True)}; {way}"
    )


def columns_to_read(keys: list[str]) -> list[str]:
    """The columns that identify documents besides the ids, given those to hold out by."""
    return [MASK, SOURCE_ROW, *(key for key in keys if key != IDS)]
