import pyarrow as pa
import pytest

from arrowtok.core.columns import layout

ROWS = [None if row % 3 == 0 else "é" * (row % 5) for row in range(40)]


@pytest.mark.parametrize("chunks", [0, 1, 3, 20])
@pytest.mark.parametrize("start", [0, 5, 11, 40])
def test_lengths_and_nulls_of_slices(start, chunks):
    """The nulls hide values, as they may after a filter."""
    mask = pa.array([row is None for row in ROWS])
    texts = pa.array([row if row is not None else "hidden" for row in ROWS])
    _, offsets, data = texts.buffers()
    bitmap = pa.array([row is not None for row in ROWS]).buffers()[1]
    texts = pa.Array.from_buffers(pa.string(), len(ROWS), [bitmap, offsets, data])
    edges = pa.Array.from_buffers(pa.int32(), len(ROWS) + 1, [None, offsets])
    lists = pa.ListArray.from_arrays(edges, pa.array(data.to_pybytes()), mask=mask)
    expected = [len((row or "").encode()) for row in ROWS[start:]]
    for array, lengths_of in (texts, layout.string_lengths), (lists, layout.list_lengths):
        column = pa.chunked_array([array[start:]] * chunks) if chunks else array[start:]
        assert lengths_of(column).tolist() == expected * max(chunks, 1)
        valid = layout.valid_rows(array[start:])
        assert ([] if valid is None else valid.tolist()) == [r is not None for r in ROWS[start:]]
