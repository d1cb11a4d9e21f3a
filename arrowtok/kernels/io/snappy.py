"""Snappy's decompression, with no branch on the kind of an element.

An element is a literal, or a copy of earlier output. In text they are a few bytes each and come in
no order, so a branch between them is mostly mispredicted. Here input and output share one array,
which makes both kinds the same fixed-width copy from a chosen place.

    | output | SPARE | input, without its leading length | SPARE |
"""

import numpy as np

from arrowtok.kernels.arrays import Bytes
from arrowtok.kernels.memory import choose, copy, copy_16, load, load_word, store
from arrowtok.kernels.runtime.decorators import kernel

SPARE = 64
_MAX_FIXED_COPY = 32  # the longest element that is copied at a fixed width
_LITERAL, _COPY_1, _COPY_2, _COPY_4 = range(4)  # the low bits of an element's first byte, its tag
_LONG_LITERAL = 60  # from here on, the tag counts the bytes that hold the length


def _decode_tag(tag: int) -> tuple[int, int, int]:
    """Returns an element's length, the mask of its distance, and that distance's high bits."""
    element_type, size = tag & 3, tag >> 2
    if element_type == _COPY_1:
        return 4 + (size & 7), 0xFF, (size >> 3) << 8
    if element_type == _LITERAL:
        return size + 1, 0, _MAX_FIXED_COPY  # as if it were too far back to overlap
    return size + 1, 0xFFFF if element_type == _COPY_2 else 0, 0


_LENGTHS, _MASKS, _HIGH_BITS = np.array([_decode_tag(tag) for tag in range(256)], np.int32).T.copy()


@kernel
def decompress(memory: Bytes, size: int) -> bool:
    """Decompresses in place. Returns whether the input is valid and gives exactly `size` bytes."""
    done, position, end = 0, size + SPARE, len(memory) - SPARE
    while position < end and done < size:
        word = load_word(memory, position)
        tag = load(memory, position)
        element_type, length = tag & 3, load(_LENGTHS, tag)
        distance = ((word >> 8) & load(_MASKS, tag)) | load(_HIGH_BITS, tag)
        source = choose(element_type, done - distance, position + 1)
        if ((_MAX_FIXED_COPY - length) | (distance - length) | source) >= 0:
            copy_16(memory, done, memory, source)
            copy_16(memory, done + 16, memory, source + 16)
            position += choose(element_type, element_type, (tag >> 2) + 1) + 1
        elif element_type == _LITERAL:
            extra = max(length - _LONG_LITERAL, 0)
            length = ((word >> 8) & ((1 << (8 * extra)) - 1)) + 1 if extra else length
            position += 1 + extra + length
            if position > end or done + length > size:
                return False
            copy(memory, done, memory, position - length, length)
        else:
            distance = (word >> 8) & 0xFFFFFFFF if element_type == _COPY_4 else distance
            position += 5 if element_type == _COPY_4 else element_type + 1
            if not 0 < distance <= done:
                return False
            for at in range(done, done + length):  # it may repeat what it has just written
                store(memory, at, load(memory, at - distance))
        done += length
    return done == size and position == end
