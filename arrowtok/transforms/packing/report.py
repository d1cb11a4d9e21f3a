"""Counts what packing kept and dropped."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from arrowtok.core.columns import compute as pc
from arrowtok.core.columns.id_lists import is_ids
from arrowtok.core.columns.tables import LABELS
from arrowtok.kernels.arrays import Int64s
from arrowtok.kernels.tokens.labels import IGNORE_INDEX


@dataclass(frozen=True)
class PackReport:
    """The rows and tokens that `arrowtok.pack` took in, put out and dropped."""

    length: int
    rows: int  # before packing
    empty_rows: int  # null ones too; they leave no trace
    long_rows: int  # of more than `length` tokens
    packed_rows: int
    tokens: int  # in the packed rows
    tokens_dropped: int

    @classmethod
    def of(cls, length: int, before: Int64s, after: Int64s) -> "PackReport":
        """Builds the report from the lengths of the rows before and after packing."""
        empty, long = int(np.sum(before == 0)), int(np.sum(before > length))
        kept = int(after.sum())
        return cls(length, len(before), empty, long, len(after), kept, int(before.sum()) - kept)

    @property
    def fill_rate(self) -> float:
        return fill_rate(self.tokens, self.packed_rows, self.length)

    def __str__(self) -> str:
        return (
            f"{self.rows:,} rows packed into {self.packed_rows:,} of up to {self.length:,} tokens, "
            f"{self.fill_rate:.2%} full; {self.tokens_dropped:,} tokens dropped"
        )


def fill_rate(tokens: int, rows: int, length: int) -> float:
    """The share of the packed rows' room that holds tokens."""
    return tokens / (rows * length) if rows else 0.0


def count_trained_tokens(table: pa.Table) -> int:
    """Counts the tokens in the loss mask, or gives 0 for a table without labels."""
    if LABELS not in table.column_names or not is_ids(table[LABELS].type):
        return 0
    return pc.sum(pc.not_equal(pc.list_flatten(table[LABELS]), IGNORE_INDEX)).as_py() or 0
