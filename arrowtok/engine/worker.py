"""What a thread needs to run a tokenizer: its scratch, its table of pieces, and its programs."""

from collections.abc import Callable
from typing import Literal, NamedTuple, Protocol

import numpy as np

from arrowtok.engine.interfaces import Texts
from arrowtok.engine.piece_cache import Logs, PieceCache
from arrowtok.engine.scratch import Scratch
from arrowtok.errors import RowError
from arrowtok.kernels.arrays import Int32s, Int64s
from arrowtok.kernels.encode import rows
from arrowtok.kernels.runtime.scratch import DETAIL, MAX_TEXT, ROW, USED, WINDOW_END, TooLongError
from arrowtok.kernels.runtime.steps import Step

WINDOW_BYTES = 64 << 10  # what the stages make of it stays in the core's own cache
KEPT_PROGRAMS = 16
EMPTY_ARRAY: Int32s = np.empty(0, np.int32)
NO_OFFSET_ARRAYS = EMPTY_ARRAY, EMPTY_ARRAY, EMPTY_ARRAY


class Operation(NamedTuple):
    """What to compute for each row: ids, a count of ids, or ids with offsets."""

    kind: Literal["encode", "count", "offsets"]
    split_special_tokens: bool = False
    before: tuple[int, ...] = ()  # ids around each row; only "encode" adds them
    after: tuple[int, ...] = ()


class IdBuffer(Protocol):
    """A growing array that receives ids."""

    array: Int32s
    used: int

    def grow(self, at_least: int, bytes_left: int) -> None:
        """Makes `array` at least that long, keeping array[:used]."""


class Worker:
    """Runs an engine's programs, for one thread at a time. It is still valid after an interrupt."""

    def __init__(self, cache: PieceCache) -> None:
        self._scratch, self._cache = Scratch(), cache
        self._logs: Logs | None = None
        self._programs: dict[Operation, Step] = {}

    def run(
        self,
        build: Callable[[Operation, Logs, Int32s], Step],
        operation: Operation,
        texts: Texts,
        out: IdBuffer,
    ) -> Int64s:
        """Runs an operation on the rows, appends their ids to `out`, and returns their lengths.

        For offsets, `out` also has `offset_arrays`, which grow with it.
        """
        (data, offsets), scratch = texts, self._scratch
        counts = np.empty(len(offsets) - 1, np.int64)
        first_row = 0
        try:
            while True:
                logs, program = self._logs, self._programs.get(operation)
                if logs is not self._cache.logs or program is None:
                    logs, program = self._build_program(build, operation)
                scratch.words[ROW], scratch.words[USED] = first_row, out.used
                status, out.used = scratch.run(
                    rows.run_rows, program.address, logs.current.room, data, offsets, WINDOW_BYTES,
                    counts, out.array, *getattr(out, "offset_arrays", NO_OFFSET_ARRAYS),
                )  # fmt: skip
                if status == rows.DONE:
                    return counts
                first_row = scratch.words.item(ROW)
                if status == rows.CACHE_FULL:
                    self._cache.rotate()
                elif status == rows.IDS_FULL:
                    bytes_left = offsets.item(-1) - offsets.item(scratch.words.item(WINDOW_END))
                    out.grow(out.used + scratch.words.item(DETAIL), bytes_left)
                else:
                    raise row_error(status, texts, scratch.words)
        except TooLongError:
            raise too_long_error(texts, scratch.words) from None
        finally:
            scratch.shrink()

    def _build_program(
        self, build: Callable[[Operation, Logs, Int32s], Step], operation: Operation
    ) -> tuple[Logs, Step]:
        logs = self._cache.logs
        if logs is not self._logs or len(self._programs) == KEPT_PROGRAMS:
            self._programs.clear()
            self._table, self._logs = self._cache.new_table(), logs
        program = self._programs[operation] = build(operation, logs, self._table)
        return logs, program


def too_long_error(texts: Texts, header: Int64s) -> RowError:
    """Builds the error for a window that a normalizer made too long. It names the longest row."""
    first, last = header.item(ROW), header.item(WINDOW_END)
    return RowError(
        first + int(np.diff(texts.offsets[first : last + 1]).argmax()),
        "the text grows past 2 GiB when normalized; split it into several rows",
    )


def row_error(status: int, texts: Texts, header: Int64s) -> RowError:
    """Builds the error for a status with which `run_rows` refused a row."""
    data, offsets = texts
    if status == rows.ROW_TOO_LONG:
        row, limit = header.item(ROW), header.item(MAX_TEXT) // 2
        return RowError(
            row,
            f"{offsets[row + 1] - offsets[row]:,} bytes of text have no place where this tokenizer "
            f"can be cut; the limit is {limit:,}, so split the text into several rows",
        )
    invalid = header.item(DETAIL)
    row = int(np.searchsorted(offsets, invalid, "right")) - 1
    nearby = data[max(invalid - 8, offsets[row]) : min(invalid + 8, offsets[row + 1])].tobytes()
    return RowError(
        row,
        f"the text is not valid UTF-8, near {nearby!r}; "
        "decode it from its real encoding, or leave the row out",
    )
