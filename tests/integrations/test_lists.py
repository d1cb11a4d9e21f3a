import numpy as np
import pyarrow as pa
import pytest

from arrowtok.integrations.lists import to_lists


@pytest.mark.parametrize("dtype", ["int8", "int16", "int32", "int64", "uint32", "float32"])
@pytest.mark.parametrize("high", [2, 1000, 1 << 30])
@pytest.mark.parametrize("rows", [0, 3, 1000])
def test_lists_are_those_of_arrow(dtype, high, rows):
    random = np.random.default_rng(0)
    offsets = np.cumsum([0, *random.integers(0, 60, rows)], dtype=np.int32)
    values = random.integers(-100, high, offsets[-1]).astype(dtype)
    whole = pa.ListArray.from_arrays(offsets, values)
    nulls = [pa.array([row, [1]], whole.type) for row in (None, [None])]
    for column in whole, whole[1:-1], pa.chunked_array([whole[2:], *nulls]), whole.values:
        assert repr(to_lists(column)) == repr(column.to_pylist())
