"""Sets of bytes and of characters, held as sorted ranges: [low, high, low, high, ...]."""

from typing import Any, NamedTuple

from arrowtok.kernels.arrays import Bitmap, Bytes, Int64s
from arrowtok.kernels.bitmaps import spread
from arrowtok.kernels.memory import (
    BLOCK,
    any_bits,
    between,
    block_at,
    clear_lowest_bit,
    load,
    load_word,
    lowest_bit,
    store,
    store_block,
    store_word,
    word_at,
)
from arrowtok.kernels.runtime.decorators import inline, routine
from arrowtok.kernels.utf8 import read_character, three_byte_code, two_byte_code

_COPY = 2 * BLOCK  # `scratch` holds a block of tags, then a copy of the block of text
SCRATCH_BYTES = 4 * BLOCK


class CharacterSet(NamedTuple):
    """A set laid out for scanning whole texts."""

    ascii: Int64s  # ranges of its one-byte members
    leads: Int64s  # ranges that cover the first bytes of its other members
    members: Bytes  # 1 or 0 for each code point


@inline
def match_ranges(block: Any, ranges: Int64s) -> int:
    """Returns a mask of the block's bytes that lie in any of the ranges."""
    mask = 0
    for index in range(0, len(ranges), 2):
        mask |= between(block, load(ranges, index), load(ranges, index + 1))
    return mask


@routine
def contains(ranges: Int64s, code: int) -> bool:
    low, high = 0, len(ranges) >> 1
    while low < high:
        middle = (low + high) >> 1
        if ranges[2 * middle + 1] < code:
            low = middle + 1
        else:
            high = middle
    return 2 * low < len(ranges) and ranges[2 * low] <= code


@inline
def tag_characters(text: Bytes, position: int, leads: int, tags: Bytes, scratch: Bytes) -> Any:
    """Returns a block with tags[code point] in each byte of each character marked in `leads`.

    Call it for consecutive blocks: the part of a character that overhangs waits in `scratch`.
    """
    block = block_at(text, position)
    store_block(scratch, _COPY, block)
    store_word(scratch, _COPY + BLOCK, word_at(text, position + BLOCK))
    store_word(scratch, 0, load_word(scratch, BLOCK))
    # One loop for each length, so that decoding has no cases. Three bytes are written as a word,
    # which spills over, so they go first.
    remaining = leads & between(block, 0xE0, 0xEF)
    while remaining:
        offset, remaining = lowest_bit(remaining), clear_lowest_bit(remaining)
        store_word(scratch, offset, load(tags, three_byte_code(scratch, _COPY + offset)) * 0x010101)
    remaining = leads & between(block, 0xC0, 0xDF)
    while remaining:
        offset, remaining = lowest_bit(remaining), clear_lowest_bit(remaining)
        tag = load(tags, two_byte_code(scratch, _COPY + offset))
        store(scratch, offset, tag)
        store(scratch, offset + 1, tag)
    remaining = leads & between(block, 0xF0, 0xFF)
    while remaining:
        offset, remaining = lowest_bit(remaining), clear_lowest_bit(remaining)
        tag = load(tags, read_character(text, position + offset)[0])
        for index in range(4):
            store(scratch, offset + index, tag)
    return block_at(scratch, 0)


@routine
def mark_members(characters: CharacterSet, text: Bytes, scratch: Bytes, inside: Bitmap) -> None:
    """Sets the bit of every byte of every character that is in the set."""
    candidates = 0
    for index in range((len(text) >> 6) + 1):
        block = block_at(text, index << 6)
        found, leads = match_ranges(block, characters.ascii), match_ranges(block, characters.leads)
        candidates = spread(leads, between(block, 0x80, 0xBF), candidates)
        if candidates:
            tagged = tag_characters(text, index << 6, leads, characters.members, scratch)
            found |= candidates & any_bits(tagged, 1)
        inside[index] = found
    inside[len(text) >> 6] &= ~(-1 << (len(text) & 63))
