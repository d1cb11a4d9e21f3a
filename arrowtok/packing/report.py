"""What packing kept and lost."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from arrowtok.columns.id_lists import is_ids
from arrowtok.columns.layout import offsets_of
from arrowtok.columns.tables import LABELS
from arrowtok.kernels.arrays import Int64s
from arrowtok.kernels.labels import IGNORED
from arrowtok.notices import logger
from arrowtok.packing.tables import Packing, token_columns, token_counts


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


def labels_learned(table: pa.Table) -> int:
    if LABELS not in table.column_names or not is_ids(table[LABELS].type):
        return 0
    return pc.sum(pc.not_equal(pc.list_flatten(table[LABELS]), IGNORED)).as_py() or 0


def labels_lost(table: pa.Table, packing: Packing) -> tuple[int, int]:
    """How many labels packing cuts off, and how many rows that leaves with nothing to learn."""
    if packing.strategy != "bfd" or LABELS not in token_columns(table.schema):
        return 0, 0
    if not pa.types.is_signed_integer(table[LABELS].type.value_type):
        return 0, 0
    lengths = token_counts(table)
    is_long = lengths > packing.length
    labels = pc.list_flatten(table[LABELS].filter(is_long)).to_numpy()
    learned, offsets = np.flatnonzero(labels != IGNORED), offsets_of(lengths[is_long])
    starts, cuts, ends = map(
        learned.searchsorted, (offsets[:-1], offsets[:-1] + packing.length, offsets[1:])
    )
    return int(np.sum(ends - cuts)), int(np.sum((cuts == starts) & (ends > cuts)))


def warn_of_other_columns(schema: pa.Schema) -> None:
    kept = token_columns(schema)
    if others := [name for name in schema.names if name not in kept]:
        logger.warning(
            "arrowtok: packing leaves out the columns that are not lists: %s",
            ", ".join(map(repr, others)),
        )
