"""Packs the rows of one table."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from numbers import Integral
from typing import get_args

import numpy as np
import pyarrow as pa

from arrowtok.core.columns import compute as pc
from arrowtok.core.columns import layout, results
from arrowtok.core.columns.tables import IDS, LABELS, SEQ_LENGTHS
from arrowtok.core.options.declaration import check_choice
from arrowtok.core.options.groups import Strategy
from arrowtok.errors import InputError, InputTypeError, RowError
from arrowtok.kernels.arrays import Int64s
from arrowtok.transforms.packing import items
from arrowtok.transforms.packing.best_fit import Placement, place_segments
from arrowtok.util.messages import option

MASK = "attention_mask"
LOSS_MASKS = frozenset({LABELS, "assistant_masks", "completion_mask"})  # as TRL names them
_CHAT_COLUMNS = "messages", "conversations", "prompt", "completion", "tools", "documents"
_STALE_METADATA = b"huggingface", b"pandas"  # keys of metadata that packing makes untrue


@dataclass(frozen=True)
class Packing:
    """How to pack. With no strategy, it acts as bfd_split, and callers refuse unpackable rows."""

    length: int
    strategy: Strategy | None = None
    seed: int | None = None  # shuffles the packed rows

    def __post_init__(self) -> None:
        object.__setattr__(self, "length", check_count("length", self.length))
        if self.strategy is not None:
            check_choice("strategy", self.strategy, get_args(Strategy))

    def find_unpackable(
        self, table: pa.Table, names: Collection[str], keyword: str
    ) -> dict[int, str]:
        """Finds the rows that only an explicit strategy may pack, each with its problem, in order.

        `names` are the columns of tokens, and `keyword` is the caller's name for the strategy.
        """
        if self.strategy is not None:
            return {}
        problems = {}
        if not LOSS_MASKS.isdisjoint(names):
            lengths = layout.list_lengths(table[IDS if IDS in names else next(iter(names))])
            for row in np.flatnonzero(lengths > self.length).tolist():
                problems[row] = (
                    f"this row has labels, and its {lengths[row]:,} tokens do not fit in "
                    f"{self.length:,}; pack to a greater length, encode with "
                    f"{option('max_length', self.length)} to truncate, or pass "
                    f"{option(keyword, 'bfd')} to cut such rows or "
                    f"{option(keyword, 'bfd_split')} to divide them"
                )
        if MASK in names and MASK in table.column_names:
            for row in _rows_with_zeros(table[MASK]):
                problems[row] = (
                    f"this row is padded ({MASK} has zeros); encode without padding, or pass "
                    f"{option(keyword, 'bfd_split')} to pack the padding too"
                )
        return dict(sorted(problems.items()))

    def schema(self, before: pa.Schema) -> pa.Schema:
        """The schema after packing: the list columns, then seq_lengths unless it is wrapped."""
        if SEQ_LENGTHS in before.names:
            raise InputError(
                f"the rows have {SEQ_LENGTHS}, so they are packed already; pack the original "
                "rows, or drop that column to take each packed row as one document"
            )
        names = token_columns(before)
        fields = [(name, items.packed_type(before.field(name).type)) for name in names]
        if self.strategy != "wrapped":
            fields.append((SEQ_LENGTHS, pa.list_(pa.int32())))
        metadata = (before.metadata or {}).items()
        kept = {key: value for key, value in metadata if key not in _STALE_METADATA}
        return pa.schema(fields, kept or None)

    def apply(
        self, table: pa.Table, observe: Callable[[Placement], None] | None = None
    ) -> pa.Table:
        """Packs a table. `observe` gets the placement, if the strategy reorders segments."""
        schema, names = self.schema(table.schema), token_columns(table.schema)
        lengths, inputs = _check_lengths(table, names), [table[name] for name in names]
        try:
            if self.strategy == "wrapped":
                columns = [items.wrap_rows(column, self.length) for column in inputs]
            else:
                placement = place_segments(lengths, self.length, self.strategy != "bfd", self.seed)
                if observe:
                    observe(placement)
                columns = [items.gather_rows(column, placement) for column in inputs]
                segment_lengths = pa.array(placement.lengths[placement.order], pa.int32())
                columns.append(results.list_column(segment_lengths, placement.row_segments, None))
        except (pa.ArrowInvalid, pa.ArrowCapacityError) as error:
            raise InputError(
                f"Arrow cannot hold the packed rows ({error}); pass a smaller batch_size"
            ) from None
        return pa.Table.from_arrays(columns, schema=schema)


def pack_batches(rows: pa.Table, packing: Packing, batch_rows: int) -> pa.Table:
    """Packs each `batch_rows` rows on their own. `rows` is anything whose slices are tables."""
    return pa.concat_tables(
        pack_batch(rows[first : first + batch_rows], packing, first)
        for first in range(0, max(len(rows), 1), batch_rows)
    )


def pack_batch(batch: pa.Table, packing: Packing, first_row: int) -> pa.Table:
    """Packs a batch, or raises for its first bad row, which is counted from `first_row`."""
    try:
        result = packing.apply(batch)
    except RowError as error:
        raise error.moved(first_row) from None
    if problems := packing.find_unpackable(batch, token_columns(batch.schema), "strategy"):
        raise RowError(*min(problems.items())).moved(first_row)
    return result


def check_count(name: str, value: object) -> int:
    """Validates an argument that counts tokens or rows, and returns it as an int."""
    if not isinstance(value, Integral) or isinstance(value, bool):
        raise InputTypeError(f"{option(name, value)} is not allowed; it takes an integer")
    if not 1 <= int(value) <= results.MAX_ITEMS:
        raise InputError(f"{option(name, int(value))} is not between 1 and {results.MAX_ITEMS}")
    return int(value)


def token_columns(schema: pa.Schema) -> list[str]:
    """The columns that hold one item for each token: all list columns but a conversation's."""
    names = [f.name for f in schema if layout.is_list(f.type) and not _is_chat_column(f)]
    if not names:
        raise InputError(
            f"there is no column of lists to pack among {schema.names!r:.300}; "
            "tokenize first, with tok.encode_batch or arrowtok.tokenize"
        )
    if repeated := [name for name in names if schema.names.count(name) > 1]:
        raise InputError(f"there is more than one column {repeated[0]!r}; rename or drop one")
    return names


def _is_chat_column(field: pa.Field) -> bool:
    item = field.type.value_type
    if pa.types.is_struct(item) and {"role", "from"} & {child.name for child in item}:
        return True
    return field.name in _CHAT_COLUMNS and not pa.types.is_integer(item)


def _leading_column(schema: pa.Schema) -> str:
    """The column whose items are counted as tokens."""
    names = token_columns(schema)
    return IDS if IDS in names else names[0]


def token_counts(table: pa.Table) -> Int64s:
    """The number of tokens in each row."""
    return layout.list_lengths(table[_leading_column(table.schema)])


def _check_lengths(table: pa.Table, names: list[str]) -> Int64s:
    """Returns the rows' lengths, which must be the same in each of the columns `names`."""
    leading, lengths = _leading_column(table.schema), token_counts(table)
    for name in names:
        found = lengths if name == leading else layout.list_lengths(table[name])
        if layout.find_corruption(table[name]) or (found < 0).any():
            raise InputError(f"column {name!r} is corrupt; read it again from its source")
        if (differs := found != lengths).any():
            row = int(differs.argmax())
            raise RowError(
                row,
                f"its length is {found[row]}, but that of {leading!r} is {lengths[row]}; every "
                "list column is packed, so drop those that do not hold one item for each token",
                f"column {name!r}",
            )
    return lengths


def _rows_with_zeros(mask: pa.ChunkedArray) -> list[int]:
    dtype, values = mask.type.value_type, pc.list_flatten(mask)
    if (
        not (pa.types.is_integer(dtype) or pa.types.is_boolean(dtype))
        or pc.min(values).as_py() != 0
    ):
        return []
    zeros = np.flatnonzero(values.to_numpy() == 0)
    edges = zeros.searchsorted(layout.lengths_to_offsets(layout.list_lengths(mask)))
    return np.flatnonzero(np.diff(edges)).tolist()
