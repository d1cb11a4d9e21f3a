"""What a run reports. Each of these is also what --json prints."""

from collections.abc import Mapping
from typing import Any, Self

import msgspec

from arrowtok.corpus.conversion import Totals
from arrowtok.corpus.manifest import figures_of


class Summary(msgspec.Struct, frozen=True, kw_only=True):
    """rows_in = rows_out + rows_rejected. The figures include shards that a rerun kept."""

    rows_in: int
    rows_out: int  # rows of the input that were converted
    rows_rejected: int
    rows_written: int  # which windows, packing and nulls for rejected rows make another number
    text_bytes: int
    tokens: int  # before padding and packing
    counts: dict[str, int | float]  # the figures of chat and packing
    seconds: float
    output: str | None = None
    rejected: str | None = None  # where the rejected rows are listed
    shards: int | None = None
    shards_kept: int = 0  # those among them that were finished before
    tasks_left: int = 0  # for other runs with shard=(I, N)

    @classmethod
    def of(cls, totals: Totals, seconds: float, options: Mapping[str, Any]) -> Self:
        return cls(
            rows_in=totals.rows,
            rows_out=totals.rows - totals.rows_rejected,
            rows_rejected=totals.rows_rejected,
            rows_written=totals.rows_written,
            text_bytes=totals.text_bytes,
            tokens=totals.tokens,
            counts=figures_of(totals, options),
            seconds=seconds,
        )


class Preview(msgspec.Struct, frozen=True, kw_only=True):
    """What a dry run finds. Estimates are scaled up from the first rows."""

    output: str
    inputs: int
    input_bytes: int
    rows_in: int | None  # if the inputs say
    tasks: int
    tasks_done: int
    columns: dict[str, str]
    first_ids: list[int]
    first_tokens: list[str]
    estimated_tokens: int
    estimated_bytes: int
