"""Cuts text that no pre-tokenizer has split, beside spaces and punctuation.

This is the test of cuts.py with a coarser table, which answers in one read: whether any token
joins a character that ends in one byte to a character that starts with another.
"""

from arrowtok.kernels.arrays import Bytes
from arrowtok.kernels.bitmaps import copy_bitmap, low_bits, shift_in
from arrowtok.kernels.encode.stages import PreTokenized, pre_tokenize
from arrowtok.kernels.memory import (
    between,
    block_at,
    clear_lowest_bit,
    load,
    lowest_bit,
    store,
    word_at,
)
from arrowtok.kernels.runtime.scratch import Scratch
from arrowtok.kernels.runtime.steps import implements


@implements(pre_tokenize)
def cut_around_words(can_cut: Bytes, scratch: Scratch, current: PreTokenized) -> PreTokenized:
    """Starts a new piece beside each space or punctuation mark that no token joins across.

    can_cut[last byte | first byte << 8] is 1 if a cut between those two bytes is safe.

    0xE2 is the first byte of "▁", and of most punctuation beyond ASCII.
    """
    text, starts, earlier = current.window.text, copy_bitmap(scratch, current.starts), 0
    for index in range((len(text) + 63) >> 6):
        block = block_at(text, index << 6)
        letters = between(block, 0x41, 0x5A) | between(block, 0x61, 0x7A)
        non_letters, cuts = between(block, 0, 0x7F) & ~letters, load(starts, index)
        gaps = (non_letters | shift_in(non_letters, earlier) | between(block, 0xE2, 0xE2)) & ~cuts
        gaps, earlier = gaps & low_bits(len(text) - (index << 6)), non_letters
        while gaps:
            offset, gaps = lowest_bit(gaps), clear_lowest_bit(gaps)
            cuts |= load(can_cut, word_at(text, (index << 6) + offset - 1) & 0xFFFF) << offset
        store(starts, index, cuts)
    return PreTokenized(current.window, starts, current.removed)
