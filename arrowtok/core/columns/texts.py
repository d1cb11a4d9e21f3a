"""Reads any column of text as the blocks of bytes and offsets that the engine takes.

Plain strings are read in place. Other layouts are converted a bounded slice at a time, after a
check, because Arrow's own kernels trust offsets and indices.
"""

import functools
import itertools
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from arrowtok.core.columns import layout
from arrowtok.core.columns.layout import Column, Mask
from arrowtok.engine.interfaces import Texts
from arrowtok.errors import InputTypeError, RowError
from arrowtok.kernels.arrays import Int64s, as_bytes

COPY_BYTES = 64 << 20  # the most that is converted or joined at once
SMALL_CHUNK_BYTES = 64 << 10  # smaller chunks cost more to visit than to join
SMALL_CHUNK_ROWS = 64
SHORT_ROWS, SHORT_CHARACTERS = 1 << 12, 1 << 22
FEW_ROWS, FEW_CHARACTERS = 64, 16 << 10

_OFFSET_TYPES: dict[int, np.dtype[Any]] = {
    pa.string().id: np.dtype(np.int32),
    pa.binary().id: np.dtype(np.int32),
    pa.large_string().id: np.dtype(np.int64),
    pa.large_binary().id: np.dtype(np.int64),
}
_STRING_ARRAYS = pa.StringArray, pa.LargeStringArray
_VIEWS = {pa.string_view().id, pa.binary_view().id}
_NO_TEXTS = Texts(as_bytes(b""), np.zeros(1, np.int64))


class Block(NamedTuple):
    """Consecutive rows of a text column, whose bytes are converted only when they are loaded."""

    rows: int
    valid: Mask | None
    size: int  # bytes of text
    load: Callable[[], Texts]  # the valid rows alone

    @staticmethod
    def of(texts: Texts, valid: Mask | None = None) -> "Block":
        """Wraps valid rows that are loaded already."""
        rows = len(texts.offsets) - 1 if valid is None else len(valid)
        return Block(rows, valid, texts.offsets.item(-1) - texts.offsets.item(0), lambda: texts)


class TextColumn(NamedTuple):
    blocks: list[Block]
    rows: int
    valid: Mask | None  # which rows are not null; None if all
    size: int


def as_column(texts: Any) -> Column:
    """Converts whatever a user may pass as texts to an Arrow column."""
    if (column := layout.import_column(texts)) is not None:
        return column
    if isinstance(texts, np.ndarray):
        texts = texts.tolist()
    if isinstance(texts, str | bytes):
        raise InputTypeError("expected a column of texts, not one text: put it in a list, [text]")
    if not isinstance(texts, Iterable) or isinstance(texts, Mapping | Set):
        raise InputTypeError(
            f"expected an Arrow string column or a list of str, not {type(texts).__name__}"
        )
    rows = texts if isinstance(texts, list) else list(texts)
    try:
        if "pandas" not in sys.modules and _is_short(rows):
            return _to_binary_array(rows)
        return pa.array(rows, pa.large_binary())
    except (pa.ArrowException, UnicodeError):
        for row, text in enumerate(rows):
            _check_python_text(row, text)
        raise


def _is_short(rows: list[Any]) -> bool:
    return (
        len(rows) <= SHORT_ROWS
        and {*map(type, rows)} <= {str, type(None)}
        and sum(map(len, filter(None, rows))) <= SHORT_CHARACTERS
    )


def _to_binary_array(rows: list[str | None]) -> pa.Array:
    """Does what `pa.array` does, without its import of pandas, which takes longer than encoding."""
    encoded = [row.encode() if row else b"" for row in rows]
    offsets = layout.lengths_to_offsets(np.fromiter(map(len, encoded), np.int64, len(rows)))
    valid = np.packbits(np.array([row is not None for row in rows], bool), bitorder="little")
    buffers = map(pa.py_buffer, (valid, offsets, b"".join(encoded)))
    return pa.Array.from_buffers(pa.large_binary(), len(rows), [*buffers])


def to_small_batch(texts: Any) -> Texts | None:
    """Converts a short list of str for the engine, or returns None for any other input.

    For such a list, a trip through Arrow would take longer than encoding it.
    """
    if type(texts) is not list or len(texts) > FEW_ROWS:
        return None
    try:
        if sum(map(len, texts)) > FEW_CHARACTERS:
            return None
        rows = [*map(str.encode, texts)]
    except (TypeError, UnicodeError):
        return None
    offsets = np.array([0, *itertools.accumulate(map(len, rows))], np.int64)
    return Texts(as_bytes(b"".join(rows)), offsets)


def read_plain(texts: Any) -> Texts | None:
    """Returns the rows of a string array without nulls, or of a short list of str, or else None."""
    if type(texts) not in _STRING_ARRAYS:
        return to_small_batch(texts)
    layout.check(texts)
    return None if texts.null_count else _read_buffers(texts)


def _check_python_text(row: int, text: object) -> None:
    if not isinstance(text, str | bytes | None):
        raise InputTypeError(f"row {row}: expected a str or None, not {type(text).__name__}")
    try:
        if isinstance(text, str):
            text.encode()
    except UnicodeEncodeError as error:
        problem = (
            f"character {error.start} is a lone surrogate, which UTF-8 cannot hold; "
            'clean it with text.encode(errors="replace").decode()'
        )
        raise RowError(row, problem) from None


def is_text(data_type: pa.DataType) -> bool:
    """Whether `read` accepts a column of this type."""
    if data_type.id in _OFFSET_TYPES or data_type.id in _VIEWS or pa.types.is_null(data_type):
        return True
    if isinstance(data_type, pa.BaseExtensionType):
        return is_text(data_type.storage_type)
    return pa.types.is_dictionary(data_type) and is_text(data_type.value_type)


def read(column: Column) -> TextColumn:
    """Splits a text column into blocks, validating all but the UTF-8, which the engine checks."""
    if isinstance(column, pa.ChunkedArray) and column.num_chunks == 1:
        column = column.chunk(0)
    if isinstance(column, pa.Array) and column.type.id in _OFFSET_TYPES:
        block = _plain_block(column)
        return TextColumn([block], block.rows, block.valid, block.size)
    if not is_text(column.type):
        advice = "; pass one column of it" if pa.types.is_struct(column.type) else ""
        raise InputTypeError(f"expected text, but the type is {str(column.type)!r:.200}{advice}")
    blocks: list[Block] = []
    rows = 0
    for array in _join_small_chunks(column):
        try:
            blocks += _to_blocks(array)
        except RowError as error:
            raise error.moved(rows) from None
        rows += len(array)
    valid = None
    if any(block.valid is not None for block in blocks):
        masks = [np.ones(b.rows, bool) if b.valid is None else b.valid for b in blocks]
        valid = np.concatenate(masks)
    return TextColumn(blocks, rows, valid, sum(block.size for block in blocks))


def _join_small_chunks(column: Column) -> Iterator[pa.Array]:
    """Yields the chunks, with small ones joined: a shuffled dataset has one for each row."""
    if isinstance(column, pa.Array):
        yield column
    elif column.num_chunks < 2 or layout.find_corruption(column):
        yield from column.chunks
    elif pa.types.is_dictionary(column.type):
        for _, group in itertools.groupby(column.chunks, _dictionary_identity):
            chunks = list(group)
            indices = pa.concat_arrays([chunk.indices for chunk in chunks])
            yield pa.DictionaryArray.from_arrays(indices, chunks[0].dictionary, safe=False)
    elif column.type.id in _VIEWS:
        is_fragmented = len(column) < column.num_chunks * SMALL_CHUNK_ROWS
        should_join = is_fragmented and not layout.find_corruption(column, full=True)
        yield from [pa.concat_arrays(column.chunks)] if should_join else column.chunks
    elif column.type.id in _OFFSET_TYPES:
        yield from _join_string_chunks(column)
    else:
        yield from column.chunks


def _join_string_chunks(column: pa.ChunkedArray) -> Iterator[pa.Array]:
    size = column.nbytes
    if size >= column.num_chunks * SMALL_CHUNK_BYTES:
        yield from column.chunks
    elif size <= COPY_BYTES:
        yield column.combine_chunks()
    else:
        chunks, half = column.chunks, column.num_chunks // 2
        yield from _join_small_chunks(pa.chunked_array(chunks[:half]))
        yield from _join_small_chunks(pa.chunked_array(chunks[half:]))


def _dictionary_identity(chunk: pa.DictionaryArray) -> object:
    values = chunk.dictionary
    return values.offset, len(values), [buffer.address for buffer in values.buffers() if buffer]


def _to_blocks(array: pa.Array) -> Iterable[Block]:
    if isinstance(array, pa.ExtensionArray):
        return _to_blocks(array.storage)
    if array.type.id in _OFFSET_TYPES:
        return [_plain_block(array)]
    if pa.types.is_null(array.type) or len(array) == 0:
        return [Block(len(array), np.zeros(len(array), bool), 0, lambda: _NO_TEXTS)]
    layout.check(array)
    return _view_blocks(array) if array.type.id in _VIEWS else _dictionary_blocks(array)


def _plain_block(array: pa.Array) -> Block:
    layout.check(array)
    texts, valid = _read_buffers(array), layout.valid_rows(array)
    if valid is None:
        return Block.of(texts)
    data, offsets = texts
    size = offsets.item(-1) - offsets.item(0)
    if np.diff(offsets)[~valid].any():  # some null covers bytes, which may be anything
        return Block(len(array), valid, size, lambda: _read_buffers(array.drop_null()))
    return Block(len(array), valid, size, lambda: Texts(data, offsets[np.append(valid, True)]))


def _read_buffers(array: pa.Array) -> Texts:
    """Views an array's bytes and offsets. Its first and last offsets must be validated already."""
    if len(array) == 0:  # it need not have any buffer
        return _NO_TEXTS
    _, offset_buffer, data_buffer = array.buffers()
    dtype = _OFFSET_TYPES[array.type.id]
    stored = np.frombuffer(offset_buffer, dtype, len(array) + 1, array.offset * dtype.itemsize)
    offsets = stored.astype(np.int64)
    if len(array) > 1 and np.count_nonzero(offsets[1:] < offsets[:-1]):
        layout.check(array, full=True)
    data = np.frombuffer(data_buffer or b"", np.uint8)
    data.setflags(write=False)
    return Texts(data, offsets)


def _view_blocks(array: pa.Array) -> Iterator[Block]:
    array = array.view(pa.binary_view())
    layout.check(array, full=True)
    # A view is four int32, of which the first is its length.
    views = np.frombuffer(array.buffers()[1], np.int32, 4 * len(array), 16 * array.offset)
    valid = layout.valid_rows(array)
    lengths = views[::4] if valid is None else views[::4] * valid
    return _lazy_blocks(lengths, valid, lambda rows: array[rows].cast(pa.large_binary()))


def _dictionary_blocks(array: pa.DictionaryArray) -> Iterator[Block]:
    indices, values = array.indices, array.dictionary
    try:
        if values.type.id not in _OFFSET_TYPES:
            layout.check(values, full=True)
            values = values.cast(pa.large_binary())
        value_lengths = np.diff(_read_buffers(values).offsets)
    except RowError as error:
        raise RowError(0, f"in its dictionary, {error}") from None
    mask = values.is_null().to_numpy(zero_copy_only=False)
    sizes = pa.DictionaryArray.from_arrays(indices, pa.array(value_lengths, mask=mask), safe=False)
    layout.check(sizes, full=True)
    lengths = sizes.dictionary_decode()
    valid = layout.valid_rows(lengths)
    return _lazy_blocks(
        lengths.fill_null(0).to_numpy(), valid, lambda rows: values.take(indices[rows])
    )


def _lazy_blocks(
    lengths: Int64s, valid: Mask | None, convert: Callable[[slice], pa.Array]
) -> Iterator[Block]:
    def load(rows: slice) -> Texts:
        return _plain_block(convert(rows)).load()

    offsets = layout.lengths_to_offsets(lengths)
    for start, stop in layout.split_by_size(offsets, COPY_BYTES):
        rows, size = slice(start, stop), int(offsets[stop] - offsets[start])
        mask = None if valid is None else valid[rows]
        yield Block(stop - start, mask, size, functools.partial(load, rows))
