"""Cuts texts into slices that each fit a limit of tokens when they are encoded on their bounds.

A kernel proposes cuts from the offsets of the whole text's tokens, and all proposals are counted
in one batch. A text's chunks are accepted up to the first that is too long; that one is proposed
again, shorter. A text gets only twice as many new proposals as were last accepted, so the work
stays linear.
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
from arrowtok.core.options.groups import Options, TruncateOptions
from arrowtok.core.postprocess import templates
from arrowtok.engine.interfaces import Texts
from arrowtok.engine.unicode.sets import CODE_POINTS, CharSet, property_set, rust_set
from arrowtok.errors import InputError, RowError
from arrowtok.kernels.arrays import Bytes, Int64s, frozen
from arrowtok.kernels.io.scanning import copy_records
from arrowtok.kernels.tokens import chunks
from arrowtok.util.messages import option, plural

BATCH_BYTES = 2 << 20  # of text that is worked on at once, unless one row is longer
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
    """Cuts each text into chunks within `max_tokens`. A null or blank text has none."""
    budget = _text_budget(encoder, options)
    if options["overlap"] >= budget:
        raise InputError(
            f"{option('overlap', options['overlap'])} must be less than the "
            f"{plural(budget, 'token')} of text that {option('max_tokens', options['max_tokens'])} "
            "has room for"
        )
    batches = _chunk_batches(encoder, texts.as_column(column), options, budget, first_only=False)
    tables = [table for _, table in batches]
    return pa.concat_tables(tables) if tables else SCHEMA.empty_table()


def truncate(encoder: Encoder, column: Any, options: Options) -> Column:
    """Cuts each text down to the start that fits in `max_tokens`."""
    source, arrays, done = texts.as_column(column), [], 0
    budget = _text_budget(encoder, options)
    for rows, table in _chunk_batches(encoder, source, options, budget, first_only=True):
        lengths = np.zeros(rows[-1] + 1 - done, np.int64)
        lengths[table["row"].to_numpy() - done] = pc.binary_length(table["text"]).to_numpy()
        valid = np.zeros(len(lengths), bool)
        valid[rows - done] = True
        data = np.frombuffer(table["text"].chunk(0).buffers()[2] or b"", np.uint8)
        arrays.append(results.string_column(Texts(data, layout.lengths_to_offsets(lengths)), valid))
        done += len(lengths)
    return results.concat_strings(source, [*arrays, pa.nulls(len(source) - done, pa.string())])


def _text_budget(encoder: Encoder, options: TruncateOptions) -> int:
    """The tokens that `max_tokens` leaves for text, beside the special tokens."""
    slots = templates.build_slots(
        encoder.engine.post_processor, False, options["add_special_tokens"]
    )
    added = sum(isinstance(slot, templates.Special) for slot in slots)
    if options["max_tokens"] is None:
        raise InputError(f"pass {option('max_tokens')}, the most tokens that a text may have")
    if options["max_tokens"] <= added:
        raise InputError(
            f"{option('max_tokens', options['max_tokens'])} leaves no room beside "
            f"{plural(added, 'special token')}; raise it"
        )
    return options["max_tokens"] - added


def _chunk_batches(
    encoder: Encoder, column: Column, options: Options, budget: int, first_only: bool
) -> Iterator[tuple[Int64s, pa.Table]]:
    """Yields the numbers of each batch's rows, which are not null, and their chunks."""
    first_row = 0
    for block in texts.read(column).blocks:
        data, offsets = block.load()
        numbers = np.arange(block.rows) if block.valid is None else np.flatnonzero(block.valid)
        for start, stop in layout.split_by_size(offsets, BATCH_BYTES) if len(numbers) else ():
            rows, bounds = first_row + numbers[start:stop], offsets[start : stop + 1]
            batch = Texts(data[bounds[0] : bounds[-1]], bounds - bounds[0])
            try:
                yield rows, _Chunker(encoder, batch, options).find_chunks(rows, budget, first_only)
            except RowError as error:
                raise RowError(int(rows[error.row]), error.problem) from None
        first_row += block.rows


class _Chunker:
    """Chunks a batch of texts, by the offsets of its tokens and the classes of its characters."""

    def __init__(self, encoder: Encoder, batch: Texts, options: Options) -> None:
        self._encoder, self._data, self._options = encoder, frozen(batch.data), options
        operation = encoder.shape(options, False).operation._replace(kind="offsets")
        column = texts.read(_as_array(batch))
        tokens = encoder.runner.run(column, operation, options["n_jobs"], options["backend"])
        classes = np.empty(len(batch.data), np.uint8)
        rows, continued = np.empty_like(batch.offsets), np.empty(len(batch.data), np.int64)
        count = chunks.classify_characters(
            self._data, batch.offsets, _character_classes(), classes, rows, continued
        )
        self._continued = continued[:count]
        firsts, spans = layout.lengths_to_offsets(tokens.counts), frozen(tokens.spans.ravel())
        self._traced = chunks.TokenizedTexts(classes, rows, firsts, spans)

    def find_chunks(self, numbers: Int64s, budget: int, first_only: bool) -> pa.Table:
        """Returns the chunks as a table of SCHEMA, in which the rows have these `numbers`."""
        found = np.concatenate([np.empty((0, 4), np.int64), *self._search(budget, first_only)])
        row, start, stop, tokens = found[np.argsort(found[:, 0], kind="stable")].T
        first, text = self._traced.rows[row], results.string_column(self._slices(start, stop), None)
        return pa.table([numbers[row], start - first, stop - first, text, tokens], schema=SCHEMA)

    def _search(self, budget: int, first_only: bool) -> Iterator[Int64s]:
        """Yields (row, start, stop, tokens) of the chunks that each round accepts."""
        traced, limit, overlap = self._traced, self._options["max_tokens"], self._options["overlap"]
        starts, ends = traced.rows[:-1], traced.rows[1:]
        expected = 2 * np.diff(traced.firsts) // (budget - overlap) + 1
        quota = np.ones_like(expected) if first_only else expected
        progress = chunks.Progress(starts.copy(), starts.copy(), ends.copy(), quota)
        rows = np.arange(len(starts))
        while len(rows):
            found = np.empty((quota[rows].sum(), chunks.FIELDS), np.int64)
            count = chunks.propose_chunks(
                traced, progress, rows, budget, overlap, first_only, found.ravel()
            )
            row, start, fresh, stop, following = found[:count].T
            proposals = _as_array(self._slices(start, stop))
            tokens = self._encoder.count(proposals, self._options).to_numpy()
            rows, firsts, proposed = np.unique(row, return_index=True, return_counts=True)
            if not count:
                return
            failures = np.where(tokens > limit, np.arange(count), count)
            kept = np.minimum(np.minimum.reduceat(failures, firsts) - firsts, proposed)
            is_accepted = np.arange(count) < np.repeat(firsts + kept, proposed)
            yield np.stack([row, start, stop, tokens], 1)[is_accepted]

            last, failed = (firsts + kept - 1)[kept > 0], (firsts + kept)[kept < proposed]
            progress.start[row[last]], progress.covered[row[last]] = following[last], stop[last]
            progress.cap[rows] = ends[rows]
            progress.start[row[failed]] = start[failed]  # any overlap that it gave up stays out
            length = (stop - start)[failed]
            if (length == 1).any():
                index = failed[length == 1][0]
                raise self._limit_error(row[index], start[index], tokens[index])
            fitting = length * budget // (tokens[failed] - limit + budget)
            cap = start[failed] + np.clip(fitting, 1, length - 1)
            # The overlap and the indent yield only once the new text is down to one character.
            progress.cap[row[failed]] = np.where(
                cap > fresh[failed], cap, (fresh + stop)[failed] // 2
            )
            is_unfinished = (kept < proposed) | ((proposed == quota[rows]) & (not first_only))
            quota[rows] = 1 if first_only else 2 * kept + 1
            rows = rows[is_unfinished]

    def _to_bytes(self, positions: Int64s) -> Int64s:
        """Converts positions in characters to positions in bytes."""
        return positions + self._continued.searchsorted(positions)

    def _slices(self, starts: Int64s, stops: Int64s) -> Texts:
        starts, stops = self._to_bytes(starts), self._to_bytes(stops)
        data = np.empty((stops - starts).sum(), np.uint8)
        offsets = np.empty(len(starts) + 1, np.int64)
        copy_records(self._data, starts, stops, False, data, offsets)
        return Texts(data, offsets)

    def _limit_error(self, row: int, position: int, tokens: int) -> RowError:
        start, stop = self._to_bytes(np.array([position, position + 1]))
        character = self._data[start:stop].tobytes()
        return RowError(
            int(row),
            f"the character {character.decode()!r} alone takes {tokens} tokens, over "
            f"{option('max_tokens', self._options['max_tokens'])}; raise that",
        )


def _as_array(batch: Texts) -> pa.Array:
    buffers = [None, pa.py_buffer(batch.offsets), pa.py_buffer(batch.data)]
    return pa.Array.from_buffers(pa.large_binary(), len(batch.offsets) - 1, buffers)


@functools.cache
def _character_classes() -> Bytes:
    """The class of each code point, by which the kernel ranks the places to cut."""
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
    for character_class, characters in members.items():
        for first, last in characters.ranges:
            table[first : last + 1] = character_class
    return frozen(table)
