"""Training samples: equal runs of tokens, with positions and labels that follow the documents."""

import functools
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from arrowtok.core.columns import layout
from arrowtok.core.columns.tables import IDS, LABELS
from arrowtok.errors import InputError
from arrowtok.io.filesystem.errors import quoted
from arrowtok.kernels.arrays import Int64s, Text, frozen
from arrowtok.kernels.tokens.labels import IGNORE_INDEX
from arrowtok.kernels.tokens.samples import gather_samples, mark_documents
from arrowtok.shards.id_file import Block, IdFile
from arrowtok.shards.indexes import resolve_index
from arrowtok.transforms.packing.tables import LOSS_MASKS, MASK
from arrowtok.util.messages import option

if TYPE_CHECKING:
    from arrowtok.shards.token_data import TokenData

Sample = dict[str, Int64s]
POSITIONS = "position_ids"


class _Integers(NamedTuple):
    """An array of any integer type, as `gather_samples` takes it."""

    values: Text
    width: int
    sign: int

    @classmethod
    def of(cls, array: NDArray[Any]) -> "_Integers":
        is_extended = array.dtype.kind == "i" and array.itemsize < 8
        sign = 1 << (8 * array.itemsize - 1) if is_extended else 0
        return cls(frozen(array.view(np.uint8)), array.itemsize, sign)


class _Tokens(NamedTuple):
    """One block of a shard, as a flat sequence of tokens with their labels and masks."""

    size: int
    ids: _Integers
    labels: _Integers
    masks: dict[str, _Integers]  # a zero in any of them takes a token out of the loss
    starts: Int64s  # of its documents


class Samples:
    """Training samples, each a dict of int64 arrays. It is picklable, and a PyTorch dataset."""

    def __init__(self, data: "TokenData", length: int) -> None:
        stored = data._stored
        stored.require_boundaries()
        self._data, self._length, self._count = data, length, data.tokens // length
        self._tokens = data._cached(self._load)
        self._document_starts = functools.cache(lambda n: stored.document_starts(stored.parts[n]))

    def __reduce__(self) -> tuple[Any, ...]:
        return Samples, (self._data, self._length)

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: int | list[int] | NDArray[Any]) -> Sample:
        """Returns one sample or, for a list of indexes, a batch of two-dimensional arrays."""
        if isinstance(index, list) or getattr(index, "ndim", 0) == 1:
            return self._batch(index)  # type: ignore[arg-type]
        return self.__getitems__([index])[0]

    def __getitems__(self, indexes: Iterable[Any]) -> list[Sample]:
        """Returns a list of samples. PyTorch's DataLoader calls it for a batch."""
        return [
            {IDS: ids, LABELS: labels, POSITIONS: positions}
            for ids, labels, positions in zip(*self._batch(indexes).values(), strict=True)
        ]

    def _batch(self, indexes: Iterable[Any]) -> Sample:
        length, count = self._length, self._count
        firsts = [resolve_index(index, count, "sample") * length for index in indexes]
        first_tokens, batch = (
            np.array(firsts, np.int64),
            np.empty((3, len(firsts), length), np.int64),
        )
        (ids, labels, positions), masks = batch.reshape(3, -1), {}
        for shard, number, offset in self._data._blocks_touched(firsts, length):
            tokens, where = self._tokens(shard, number), (offset, first_tokens, length)
            gather_samples(*tokens.ids, *where, ids)
            gather_samples(*tokens.labels, *where, labels)
            mark_documents(tokens.starts, tokens.size, *where, positions, labels)
            for name, mask in tokens.masks.items():
                if name not in masks:
                    masks[name] = np.ones_like(ids)
                gather_samples(*mask, *where, masks[name])
        for values in masks.values():
            labels[values == 0] = IGNORE_INDEX
        return dict(zip((IDS, LABELS, POSITIONS), batch, strict=True))

    def _load(self, shard: int, number: int) -> _Tokens:
        file = self._data._stored.parts[shard].file
        names = [f.name for f in file.schema if f.name in {MASK, *LOSS_MASKS} and _is_per_token(f)]
        if LABELS in names:  # as in TRL, labels make the other loss masks needless
            names = [name for name in names if name in (LABELS, MASK)]
        block = file.block(number, names)
        columns = {name: _per_token_values(file, block, name) for name in names}
        if (starts := self._document_starts(shard)) is None:
            starts = block.offsets
        else:
            first, last = file.first_tokens[number : number + 2]
            starts = starts[starts.searchsorted(first) : starts.searchsorted(last)] - first
        if MASK in columns:  # after padding on the left, a document begins at its first real token
            is_real = columns[MASK] != 0
            starts = np.union1d(starts, np.flatnonzero(is_real[1:] > is_real[:-1]) + 1)
        ids, masks = _Integers.of(block.ids), {n: _Integers.of(v) for n, v in columns.items()}
        return _Tokens(len(block.ids), ids, masks.pop(LABELS, ids), masks, starts)


def _is_per_token(field: pa.Field) -> bool:
    """Whether a column can hold a value for each token, unlike a class label or a list of tags."""
    item = field.type.value_type if layout.is_list(field.type) else pa.null()
    return pa.types.is_integer(item) or pa.types.is_boolean(item)


def _per_token_values(file: IdFile, block: Block, name: str) -> NDArray[Any]:
    """Flattens a column of a block, and raises unless it has one value for each id."""
    assert block.table is not None
    values = pc.list_flatten(column := block.table[name])
    if values.null_count or (layout.list_lengths(column) != np.diff(block.offsets)).any():
        raise InputError(
            f"{quoted(file.location)} has a column {name!r} without one value for each id; "
            f"make a copy without it, by mix with {option('remove_columns', name)}"
        )
    return values.to_numpy(zero_copy_only=False)
