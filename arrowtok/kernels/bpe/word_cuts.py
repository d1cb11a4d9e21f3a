"""Cuts text that no pre-tokenizer has split, beside spaces and punctuation.

This is the test of cuts.py with a coarser table, which answers in one read: whether any token
joins a character that ends in one byte to a character that starts with another.
"""

from arrowtok.kernels.arrays import Bytes
from arrowtok.kernels.bitmaps import copy_of, low_bits, shifted_in
from arrowtok.kernels.encode.window import Divided, divide
from arrowtok.kernels.memory import (
    between,
    block_at,
    load,
    lowest_bit,
    store,
    without_lowest_bit,
    word_at,
)
from arrowtok.kernels.runtime.scratch import Scratch
from arrowtok.kernels.runtime.steps import implements


@implements(divide)
def cut_around_words(apart: Bytes, scratch: Scratch, divided: Divided) -> Divided:
    """apart[last byte | first byte << 8] is 1 if they may be cut apart.

    0xE2 is the first byte of "▁", and of most punctuation beyond ASCII.
    """
    text, starts, earlier = divided.window.text, copy_of(scratch, divided.starts), 0
    for index in range((len(text) + 63) >> 6):
        block = block_at(text, index << 6)
        letters = between(block, 0x41, 0x5A) | between(block, 0x61, 0x7A)
        signs, cuts = between(block, 0, 0x7F) & ~letters, load(starts, index)
        gaps = (signs | shifted_in(signs, earlier) | between(block, 0xE2, 0xE2)) & ~cuts
        gaps, earlier = gaps & low_bits(len(text) - (index << 6)), signs
        while gaps:
            offset, gaps = lowest_bit(gaps), without_lowest_bit(gaps)
            cuts |= load(apart, word_at(text, (index << 6) + offset - 1) & 0xFFFF) << offset
        store(starts, index, cuts)
    return Divided(divided.window, starts, divided.removed)
