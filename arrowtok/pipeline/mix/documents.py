"""Knows each document of a mixture's sources by a hash of its ids.

The hash does not depend on the format, on padding, or on windows that the document was cut into.
"""

from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from arrowtok.core.columns import layout
from arrowtok.core.columns.tables import IDS, SOURCE_ROW
from arrowtok.core.encoder import Encoder
from arrowtok.core.jobs.cores import worker_count
from arrowtok.core.options.groups import Options
from arrowtok.core.options.values import DEFAULTS, updated
from arrowtok.core.postprocess.templates import Content
from arrowtok.errors import InputError
from arrowtok.kernels.arrays import Int64s
from arrowtok.kernels.tokens.documents import add_hashes, find_equal
from arrowtok.pipeline import row_hashes
from arrowtok.pipeline.mix.mapped import Block, Mapped
from arrowtok.shards.origins import UNKNOWN, Origins
from arrowtok.shards.reader import Stored
from arrowtok.transforms.packing.tables import MASK
from arrowtok.util.executor import Executor

SPAN_TOKENS, SPAN_ROWS = 1 << 24, 1 << 20  # hashed in one call


class Spans(NamedTuple):
    """For each row, the ids that count, and their position in the document."""

    skips: Int64s
    lengths: Int64s
    positions: Int64s


class Index:
    """Finds keys among many."""

    def __init__(self, keys: Int64s) -> None:
        self._keys, self._slots = keys, np.zeros(len(keys) * 3 // 2 + 1, np.int64)
        self.firsts = np.empty(len(keys), np.int64)  # for each key, the index of its first copy
        find_equal(keys, self._slots, keys, self.firsts, True)

    def find(self, wanted: Int64s) -> Int64s:
        found = np.empty(len(wanted), np.int64)
        find_equal(self._keys, self._slots, wanted, found, False)
        return found


def unpadded(rows: Mapped) -> Spans:
    """Each row without its padding. Zeros that are never written take no memory."""
    lengths = np.diff(rows.starts)
    skips, positions = np.zeros(len(lengths), np.int64), np.zeros(len(lengths), np.int64)
    for source in range(len(rows.sources)):
        for own, masks in rows.columns(source, MASK):
            offsets = layout.offsets_of(layout.lengths_of(masks))
            ones = np.flatnonzero(pc.list_flatten(masks).to_numpy(zero_copy_only=False))
            before = ones.searchsorted(offsets)
            lengths[own] = np.minimum(np.diff(before), lengths[own])
            skips[own] = (np.append(ones, 0)[before[:-1]] - offsets[:-1]) * (lengths[own] > 0)
    return Spans(skips, lengths, positions)


def hashes(rows: Mapped, spans: Spans, options: Options) -> Int64s:
    sums, starts = np.zeros(len(spans.lengths), np.int64), rows.starts

    def add(block: Block, own: slice) -> None:
        offsets = starts[own.start : own.stop + 1] - starts[block.rows.start]
        add_rows(
            block.ids,
            offsets,
            Spans(*(each[own] for each in spans)),
            block.has_eos_first,
            sums[own],
        )

    pieces = [
        (block, slice(first, min(first + SPAN_ROWS, block.rows.start + stop)))
        for block in rows.blocks
        for start, stop in layout.spans_within(
            starts[block.rows.start : block.rows.stop + 1], SPAN_TOKENS
        )
        for first in range(block.rows.start + start, block.rows.start + stop, SPAN_ROWS)
    ]
    with Executor(worker_count(options["n_jobs"]), "arrowtok-hashes") as threads:
        list(threads.map(lambda piece: add(*piece), pieces))
    return sums


def add_rows(
    ids: np.ndarray, offsets: Int64s, spans: Spans, has_eos_first: bool, sums: Int64s
) -> None:
    skips, lengths, positions = spans
    if has_eos_first:  # it counts as the last of its row
        is_last = ((skips + lengths == np.diff(offsets)) & (lengths > 0)).astype(np.int64)
        skips, lengths = skips + 1, lengths - is_last
        add_hashes(ids, offsets[:-1].copy(), is_last, positions + lengths, sums)
    add_hashes(ids, offsets[:-1] + skips, lengths, positions, sums)


class Documents(NamedTuple):
    keys: Int64s  # for each row, the hash of its document
    continues: dict[int, np.ndarray]  # by source: whether each row is a later window


def documents(rows: Mapped, spans: Spans, encoder: Encoder | None, options: Options) -> Documents:
    """Raises where documents cannot be told apart."""
    continues = {
        number: later
        for number in range(len(rows.sources))
        if (later := _later_windows(rows, number, options)) is not None
    }
    if continues:
        spans = Spans(*map(np.copy, spans))
    for number, later in continues.items():
        own = Spans(*(each[rows.rows_of(number)] for each in spans))
        _join_windows(own, later, rows.sources[number], encoder)
    keys = hashes(rows, spans, options)
    for number, later in continues.items():
        own_keys = keys[rows.rows_of(number)]
        own_keys[:] = np.add.reduceat(own_keys, np.flatnonzero(~later))[np.cumsum(~later) - 1]
    for number, source in enumerate(rows.sources):
        if source.manifest and source.manifest.sources:
            _require_whole_documents(source, keys[rows.rows_of(number)])
    return Documents(keys, continues)


def keys_in(rows: Mapped, column: str) -> Int64s:
    """The hash of each row's value in a column. A null gives 0."""
    keys = np.zeros(rows.first_rows[-1], np.int64)
    for number, source in enumerate(rows.sources):
        if column not in (names := source.parts[-1].file.schema.names):
            raise InputError(
                f"{source} has no column {column!r} to hold out by, only "
                f"{', '.join(map(repr, names))}; encode it to Parquet or Arrow, without pack=..."
            )
        for own, values in rows.columns(number, column):
            keys[own] = row_hashes.of_keys(values, column)
    return keys


def has_windows(source: Stored) -> bool:
    is_recorded = source.options.get("return_overflowing_tokens")
    return bool(is_recorded) or SOURCE_ROW in source.parts[0].file.schema.names


def _later_windows(rows: Mapped, number: int, options: Options) -> np.ndarray | None:
    source = rows.sources[number]
    if source.is_packed:
        raise _unknown(source, "are packed", "encode them without pack=..., and pack in mix")
    if not has_windows(source) or not source.first_rows[-1]:
        return None
    columns = [values.to_numpy() for _, values in rows.columns(number, SOURCE_ROW)]
    numbers = np.concatenate(columns) if columns else _origins(source).numbers
    steps = np.diff(numbers, prepend=UNKNOWN)
    if "seed" in source.options or numbers[0] == UNKNOWN or (steps < 0).any():
        raise _unknown(source, "are windows, out of their order or of no known origin")
    return steps == 0


def _join_windows(spans: Spans, later: np.ndarray, source: Stored, encoder: Encoder | None) -> None:
    """Leaves out what windows repeat, so that they hash as the whole document does."""
    skips, lengths, positions = spans
    recorded, is_last = source.options, np.append(~later[1:], True)
    if encoder and "stride" in recorded and not recorded.get("pair_column"):
        names = "add_special_tokens", "append_eos", "eos_token"
        slots = encoder.shape(
            updated(DEFAULTS, {name: recorded[name] for name in names}), False
        ).slots
        opening = next(index for index, slot in enumerate(slots) if isinstance(slot, Content))
        repeated = (opening + recorded["stride"]) * later
        skips += repeated
        lengths[:] = np.maximum(lengths - repeated - (len(slots) - opening - 1) * ~is_last, 0)
    before = layout.offsets_of(lengths)[:-1]
    positions[:] = before - np.maximum.accumulate(before * ~later)


def _require_whole_documents(mixture: Stored, keys: Int64s) -> None:
    """A mixture from before 0.2.0 shows only by its origins that it has packed rows or windows."""
    origins = _origins(mixture)
    is_known = origins.numbers != UNKNOWN
    if (
        origins.lengths is not None
        or (keys[is_known] != keys[is_known][Index(origins.numbers[is_known]).firsts]).any()
    ):
        raise _unknown(mixture, "are parts of documents, or hold several")


def _origins(source: Stored) -> Origins:
    return Origins.joined(list(map(source.origins, source.parts)))


def _unknown(
    source: Stored, why: str, way: str = "mix the folders that encode wrote"
) -> InputError:
    return InputError(
        f"the rows of {source} {why}, so their documents cannot be told apart for holdout=... or "
        f"dedup=True; {way}"
    )


def wanted_columns(keys: list[str]) -> list[str]:
    """Those that this module reads besides the ids, given the columns to hold out by."""
    return [MASK, SOURCE_ROW, *(key for key in keys if key != IDS)]
