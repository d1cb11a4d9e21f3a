"""Narrows ids for the flat formats."""

import numpy as np

from arrowtok.kernels.arrays import Int32s, UInt16s
from arrowtok.kernels.memory import load, store
from arrowtok.kernels.runtime.decorators import kernel


@kernel
def narrow_ids(ids: Int32s, narrow: UInt16s) -> bool:
    """Copies the ids to 16 bits each, and returns whether all of them fit."""
    bits = np.int32(0)
    for index in range(len(ids)):
        value = load(ids, index)
        store(narrow, index, value)
        bits = np.int32(bits | value)
    return bits >> 16 == 0
