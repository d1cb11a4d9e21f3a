"""What packing kept and lost."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from arrowtok.kernels.arrays import Int64s
from arrowtok.notices import logger
from arrowtok.training.packing.tables import token_columns


@dataclass(frozen=True)
class PackReport:
    length: int
    rows: int  # before packing
    empty_rows: int  # null ones too; they leave no trace
    long_rows: int  # of more than `length` tokens
    packed_rows: int
    tokens: int  # in the packed rows
    tokens_dropped: int

    @classmethod
    def of(cls, length: int, before: Int64s, after: Int64s) -> "PackReport":
        """From the lengths of the rows before and after packing."""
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

    def warn_of_loss(self) -> None:
        if self.tokens_dropped:
            logger.warning('arrowtok: %s; strategy="bfd_split" keeps them', self)


def fill_rate(tokens: int, rows: int, length: int) -> float:
    """The share of the packed rows' room that holds tokens."""
    return tokens / (rows * length) if rows else 0.0


def warn_of_other_columns(schema: pa.Schema) -> None:
    kept = token_columns(schema)
    if others := [name for name in schema.names if name not in kept]:
        logger.warning(
            "arrowtok: packing leaves out the columns that are not lists: %s",
            ", ".join(map(repr, others)),
        )
