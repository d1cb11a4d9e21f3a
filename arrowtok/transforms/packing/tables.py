"""Packs the rows of one table."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from numbers import Integral
from typing import get_args

import numpy as np
import pyarrow as pa

from arrowtok.core.columns import compute as pc
from arrowtok.core.columns import layout, results
from arrowtok.core.columns.layout import Column
from arrowtok.core.columns.tables import IDS, LABELS, SEQ_LENGTHS
from arrowtok.core.options.declaration import one_of
from arrowtok.core.options.groups import Strategy
from arrowtok.errors import InputError, InputTypeError, RowError
from arrowtok.kernels.arrays import Int64s
from arrowtok.transforms.packing import items
from arrowtok.transforms.packing.plan import Plan, best_fit

MASK = "attention_mask"
LOSS_MASKS = frozenset({LABELS, "assistant_masks", "completion_mask"})  # as TRL names them
_CHAT_COLUMNS = "messages", "conversations", "prompt", "completion", "tools", "documents"
_DESCRIBING_COLUMNS = b"huggingface", b"pandas"  # keys of metadata that packing makes untrue


@dataclass(frozen=True)
class Packing:
    """With no strategy, it packs as bfd_split does, and its callers refuse the `misfits`."""

    length: int
    strategy: Strategy | None = None
    seed: int | None = None  # shuffles the packed rows

    def __post_init__(self) -> None:
        object.__setattr__(self, "length", checked_count("length", self.length))
        if self.strategy is not None:
            one_of("strategy", self.strategy, get_args(Strategy))

    def misfits(self, table: pa.Table, names: Collection[str], option: str) -> dict[int, str]:
        """What is wrong with each row that only a named strategy packs, in the order of the rows.

        `names` are the columns of tokens, and `option` is the caller's name for the strategy.
        """
        if self.strategy is not None:
            return {}
        problems = {}
        if not LOSS_MASKS.isdisjoint(names):
            lengths = layout.lengths_of(table[IDS if IDS in names else next(iter(names))])
            for row in np.flatnonzero(lengths > self.length).tolist():
                problems[row] = (
                    f"this row has labels, and its {lengths[row]:,} tokens do not fit in "
                    f"{self.length:,}; pack to a greater length, encode with "
                    f"max_length={self.length} to truncate, or pass {option}='bfd' to cut such "
                    f"rows or {option}='bfd_split' to divide them"
                )
        if MASK in names and MASK in table.column_names:
            for row in _rows_with_zeros(table[MASK]):
                problems[row] = (
                    f"this row is padded ({MASK} has zeros); encode without padding, or pass "
                    f"{option}='bfd_split' to pack the padding too"
                )
        return dict(sorted(problems.items()))

    def schema(self, before: pa.Schema) -> pa.Schema:
        """The list columns, then seq_lengths if the strategy gives it."""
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
        kept = {key: value for key, value in metadata if key not in _DESCRIBING_COLUMNS}
        return pa.schema(fields, kept or None)

    def apply(self, table: pa.Table, note: Callable[[Plan], None] | None = None) -> pa.Table:
        """`note` is shown the plan, if the strategy moves pieces about."""
        schema, names = self.schema(table.schema), token_columns(table.schema)
        lengths = _agreed_lengths(table, names)
        try:
            columns = self._columns([table[name] for name in names], lengths, note)
        except (pa.ArrowInvalid, pa.ArrowCapacityError) as error:
            raise InputError(
                f"Arrow cannot hold the packed rows ({error}); pass a smaller batch_size"
            ) from None
        return pa.Table.from_arrays(columns, schema=schema)

    def _columns(
        self, columns: list[pa.ChunkedArray], lengths: Int64s, note: Callable[[Plan], None] | None
    ) -> list[Column]:
        if self.strategy == "wrapped":
            return [items.wrapped(items.flattened(c), self.length, c.type) for c in columns]
        plan = best_fit(lengths, self.length, splits=self.strategy != "bfd", seed=self.seed)
        if note:
            note(plan)
        packed = [
            items.rows_of(items.arranged(items.flattened(c), plan), plan.row_lengths, c.type)
            for c in columns
        ]
        piece_lengths = pa.array(plan.lengths[plan.order], pa.int32())
        return [*packed, results.lists(piece_lengths, plan.row_pieces, None)]


def checked_count(name: str, value: object) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool):
        raise InputTypeError(f"{name}={value!r:.60} is not allowed; it takes an integer")
    if not 1 <= int(value) <= results.MAX_ITEMS:
        raise InputError(f"{name}={value} is not between 1 and {results.MAX_ITEMS}")
    return int(value)


def token_columns(schema: pa.Schema) -> list[str]:
    """Every list column is taken to hold one item for each token, but for those of a chat."""
    names = [f.name for f in schema if layout.is_list(f.type) and not _is_of_a_chat(f)]
    if not names:
        raise InputError(
            f"there is no column of lists to pack among {schema.names!r:.300}; "
            "tokenize first, with tok.encode_batch or arrowtok.tokenize"
        )
    if twice := [name for name in names if schema.names.count(name) > 1]:
        raise InputError(f"there is more than one column {twice[0]!r}; rename or drop one")
    return names


def _is_of_a_chat(field: pa.Field) -> bool:
    item = field.type.value_type
    if pa.types.is_struct(item) and {"role", "from"} & {child.name for child in item}:
        return True
    return field.name in _CHAT_COLUMNS and not pa.types.is_integer(item)


def leading_column(schema: pa.Schema) -> str:
    """The column whose items are counted as tokens."""
    names = token_columns(schema)
    return IDS if IDS in names else names[0]


def token_counts(table: pa.Table) -> Int64s:
    return layout.lengths_of(table[leading_column(table.schema)])


def _agreed_lengths(table: pa.Table, names: list[str]) -> Int64s:
    leading, lengths = leading_column(table.schema), token_counts(table)
    for name in names:
        own = lengths if name == leading else layout.lengths_of(table[name])
        if layout.problem_of(table[name]) or (own < 0).any():
            raise InputError(f"column {name!r} is corrupt; read it again from its source")
        if (differs := own != lengths).any():
            row = int(differs.argmax())
            raise RowError(
                row,
                f"its length is {own[row]}, but that of {leading!r} is {lengths[row]}; every list "
                "column is packed, so drop those that do not hold one item for each token",
                f"column {name!r}",
            )
    return lengths


def _rows_with_zeros(mask: pa.ChunkedArray) -> list[int]:
    kind, values = mask.type.value_type, pc.list_flatten(mask)
    if not (pa.types.is_integer(kind) or pa.types.is_boolean(kind)) or pc.min(values).as_py() != 0:
        return []
    zeros = np.flatnonzero(values.to_numpy() == 0)
    edges = zeros.searchsorted(layout.offsets_of(layout.lengths_of(mask)))
    return np.flatnonzero(np.diff(edges)).tolist()
