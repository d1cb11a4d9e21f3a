"""Cuts texts into slices that each fit a limit of tokens when they are encoded on their own.

A kernel proposes cuts from the offsets of the whole text's tokens, and all proposals are counted
in one batch. A text's chunks stand up to the first that is too long; that one is proposed again,
shorter. A text gets only twice as many new proposals as last stood, so the work stays linear.
"""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from arrowtok.core.columns import compute as pc
from arrowtok.core.columns import layout, results, texts
from arrowtok.core.columns.layout import Column
from arrowtok.core.encoder import Encoder
from arrowtok.core.options.groups import Options
from arrowtok.core.postprocess import templates
from arrowtok.engine.unicode.sets import CODE_POINTS, CharSet, property_set, rust_set
from arrowtok.engine.window import Texts
from arrowtok.errors import InputError, RowError
from arrowtok.kernels.arrays import Bytes, Int64s, frozen
from arrowtok.kernels.io.scanning import copy_records
from arrowtok.kernels.tokens import chunks

SLAB_BYTES = 2 << 20  # of text that is worked on at once, unless one row is longer
SCHEMA = pa.schema(
    {
        "row": pa.int64(),
        "start": pa.int64(),
        "end": pa.int64(),
        "text": pa.string(),
        "tokens": pa.int64(),
    }
)


def chunk(encoder: Encoder, column: Any, options: Options) -> pa.Table:
    """A text that is null, or all white space, has no chunks."""
    room = _room(encoder, options)
    if options["overlap"] >= room:
        raise InputError(
            f"overlap={options['overlap']} must be less than the {room} tokens of text that "
            f"max_tokens={options['max_tokens']} has room for"
        )
    tables = [table for _, table in _tables(encoder, texts.as_column(column), options, room, False)]
    return pa.concat_tables(tables) if tables else SCHEMA.empty_table()


def truncate(encoder: Encoder, column: Any, options: Options) -> Column:
    given, pieces, done = texts.as_column(column), [], 0
    for rows, table in _tables(encoder, given, options, _room(encoder, options), True):
        lengths = np.zeros(rows[-1] + 1 - done, np.int64)
        lengths[table["row"].to_numpy() - done] = pc.binary_length(table["text"]).to_numpy()
        valid = np.zeros(len(lengths), bool)
        valid[rows - done] = True
        data = np.frombuffer(table["text"].chunk(0).buffers()[2] or b"", np.uint8)
        pieces.append(results.strings(Texts(data, layout.offsets_of(lengths)), valid))
        done += len(lengths)
    return results.joined_strings(given, [*pieces, pa.nulls(len(given) - done, pa.string())])


def _room(encoder: Encoder, options: Options) -> int:
    """For the text, beside the special tokens."""
    slots = templates.slots_of(
        encoder.pipeline.post_processor, False, options["add_special_tokens"]
    )
    added = sum(isinstance(slot, templates.Special) for slot in slots)
    if options["max_tokens"] is None:
        raise InputError("pass max_tokens=..., the limit of each piece of text")
    if options["max_tokens"] <= added:
        raise InputError(
            f"max_tokens={options['max_tokens']} leaves no room beside {added} special tokens; "
            "raise it"
        )
    return options["max_tokens"] - added


def _tables(
    encoder: Encoder, column: Column, options: Options, room: int, is_prefix: bool
) -> Iterator[tuple[Int64s, pa.Table]]:
    """For each slab: the rows that it has, which are not null, and their chunks."""
    first_row = 0
    for block in texts.read(column).blocks:
        data, offsets = block.load()
        numbers = np.arange(block.rows) if block.valid is None else np.flatnonzero(block.valid)
        for start, stop in layout.spans_within(offsets, SLAB_BYTES) if len(numbers) else ():
            rows, own = first_row + numbers[start:stop], offsets[start : stop + 1]
            try:
                slab = _Slab(encoder, Texts(data[own[0] : own[-1]], own - own[0]), options)
                yield rows, slab.table(rows, room, is_prefix)
            except RowError as error:
                raise RowError(int(rows[error.row]), error.problem) from None
        first_row += block.rows


class _Slab:
    def __init__(self, encoder: Encoder, slab: Texts, options: Options) -> None:
        self._encoder, self._data, self._options = encoder, frozen(slab.data), options
        operation = encoder.shape(options, False).operation._replace(kind="trace")
        column = texts.read(_strings(slab))
        tokens = encoder.runner.run(column, operation, options["n_jobs"], options["backend"])
        kinds, places = np.empty(len(slab.data), np.uint8), np.empty(len(slab.data) + 1, np.int64)
        self._places = places[: chunks.classify(self._data, _kinds(), kinds, places) + 1]
        rows = self._places.searchsorted(slab.offsets)
        firsts, spans = layout.offsets_of(tokens.counts), frozen(tokens.spans.ravel())
        self._traced = chunks.Traced(kinds, rows, firsts, spans)

    def table(self, numbers: Int64s, room: int, is_prefix: bool) -> pa.Table:
        found = np.concatenate([np.empty((0, 4), np.int64), *self._rounds(room, is_prefix)])
        row, start, stop, tokens = found[np.argsort(found[:, 0], kind="stable")].T
        first, text = self._traced.rows[row], results.strings(self._slices(start, stop), None)
        return pa.table([numbers[row], start - first, stop - first, text, tokens], schema=SCHEMA)

    def _rounds(self, room: int, is_prefix: bool) -> Iterator[Int64s]:
        """(row, start, stop, tokens) of the chunks that stand."""
        traced, limit, overlap = self._traced, self._options["max_tokens"], self._options["overlap"]
        starts, ends = traced.rows[:-1], traced.rows[1:]
        expected = 2 * np.diff(traced.firsts) // (room - overlap) + 1
        quota = np.ones_like(expected) if is_prefix else expected
        progress = chunks.Progress(starts.copy(), starts.copy(), ends.copy(), quota)
        rows = np.arange(len(starts))
        while len(rows):
            found = np.empty((quota[rows].sum(), chunks.FIELDS), np.int64)
            count = chunks.propose(traced, progress, rows, room, overlap, is_prefix, found.ravel())
            row, start, news, stop, following = found[:count].T
            tokens = self._encoder.count(
                _strings(self._slices(start, stop)), self._options
            ).to_numpy()
            rows, firsts, proposed = np.unique(row, return_index=True, return_counts=True)
            if not count:
                return
            failures = np.where(tokens > limit, np.arange(count), count)
            kept = np.minimum(np.minimum.reduceat(failures, firsts) - firsts, proposed)
            stands = np.arange(count) < np.repeat(firsts + kept, proposed)
            yield np.stack([row, start, stop, tokens], 1)[stands]

            last, failed = (firsts + kept - 1)[kept > 0], (firsts + kept)[kept < proposed]
            progress.start[row[last]], progress.covered[row[last]] = following[last], stop[last]
            progress.cap[rows] = ends[rows]
            progress.start[row[failed]] = start[failed]  # what was given up of its start stays so
            length = (stop - start)[failed]
            for index in failed[length == 1][:1]:
                raise self._too_small(row[index], start[index], tokens[index])
            fitting = length * room // (tokens[failed] - limit + room)
            cap = start[failed] + np.clip(fitting, 1, length - 1)
            # The overlap and the indent yield only once the new text is down to one character.
            progress.cap[row[failed]] = np.where(
                cap > news[failed], cap, (news + stop)[failed] // 2
            )
            goes_on = (kept < proposed) | ((proposed == quota[rows]) & (not is_prefix))
            quota[rows] = 1 if is_prefix else 2 * kept + 1
            rows = rows[goes_on]

    def _slices(self, starts: Int64s, stops: Int64s) -> Texts:
        starts, stops = self._places[starts], self._places[stops]
        data, offsets = (
            np.empty((stops - starts).sum(), np.uint8),
            np.empty(len(starts) + 1, np.int64),
        )
        copy_records(self._data, starts, stops, False, data, offsets)
        return Texts(data, offsets)

    def _too_small(self, row: int, position: int, tokens: int) -> RowError:
        character = self._data[self._places[position] : self._places[position + 1]].tobytes()
        return RowError(
            int(row),
            f"the character {character.decode()!r} alone takes {tokens} tokens, over "
            f"max_tokens={self._options['max_tokens']}; raise that",
        )


def _strings(slab: Texts) -> pa.Array:
    buffers = [None, pa.py_buffer(slab.offsets), pa.py_buffer(slab.data)]
    return pa.Array.from_buffers(pa.large_binary(), len(slab.offsets) - 1, buffers)


@functools.cache
def _kinds() -> Bytes:
    """By code point."""
    members = {
        chunks.MARK: property_set("M") | property_set("Emoji_Modifier"),
        chunks.CLOSER: property_set("Pe") | property_set("Pf") | CharSet.of("\"'"),
        chunks.WIDE_STOP: property_set("Sentence_Terminal"),
        chunks.STOP: CharSet.of(".!?…"),
        chunks.WIDE_COMMA: CharSet.of("，、；：\u200b་"),
        chunks.JOINER: CharSet.of("\u200d"),
        chunks.SPACE: rust_set("whitespace"),
        chunks.LINE_BREAK: CharSet.of("\n\x85\u2028"),
        chunks.PARAGRAPH_BREAK: CharSet.of("\f\u2029"),
    }
    table = np.zeros(CODE_POINTS, np.uint8)
    for kind, characters in members.items():
        for first, last in characters.ranges:
            table[first : last + 1] = kind
    return frozen(table)
