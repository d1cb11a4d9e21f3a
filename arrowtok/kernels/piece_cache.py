"""The piece cache: hash tables from a piece's bytes to its ids.

Pieces are sorted by length into tiers, whose slots are 2, 4, 8... words wide. A slot holds the
piece itself, so a hit is exact, and in its last four bytes an entry (see entries.py).

Keys are the inverted bytes, padded with zeros. UTF-8 never holds 0xFF, so the padding tells the
length, and only an empty slot starts with a zero word.

Every pass works on a group of pieces in two loops: the first hashes and prefetches, the second
reads. `look_up` settles nearly all pieces of ordinary text without a branch; `resolve` does the
rest. Look-ups wait on memory, so wider probes, vector compares and larger tables gain little.
"""

from typing import NamedTuple

import numpy as np

from arrowtok.kernels.arrays import Int32s, Int64s
from arrowtok.kernels.bitmaps import low_bits
from arrowtok.kernels.entries import (
    MOST_IDS,
    UNKNOWN,
    for_id,
    for_miss,
    for_stored,
    is_miss,
    miss_of,
)
from arrowtok.kernels.jit import inline, kernel
from arrowtok.kernels.memory import (
    BLOCK,
    below,
    block_at,
    choose,
    copy,
    load,
    load_word,
    lowest_bit,
    multiply,
    prefetch,
    shift_right,
    store,
    store_inverted,
    without_lowest_bit,
)
from arrowtok.kernels.pieces import OVERHANG, Encoded, Pieces, copy_ids

ENTRY_BYTES = 4
SHORT = 16 - ENTRY_BYTES  # the longest piece in the first tier
GROUP = 128
SCRATCH_WORDS = 3 * GROUP

_KEY_HALF = 0xFFFFFFFF  # the part of a slot's last word that is key
_FIRST_FACTOR, _FACTOR = 0x2545F4914F6CDD1D, 0x5851F42D4C957F2D
_LOW, _HIGH, _PLACE = 0, GROUP, 2 * GROUP  # the parts of `scratch`
_NO_TEXT = np.zeros(16, np.uint8)
# For each length up to SHORT, two words with that many bytes of ones.
_KEEP = np.frombuffer(b"".join((b"\xff" * n).ljust(16, b"\0") for n in range(SHORT + 1)), np.int64)


class Tier(NamedTuple):
    slots: Int64s
    width: int  # words in a slot
    shift: int  # hash >> shift is a slot's number


class Misses(NamedTuple):
    """The distinct pieces of a batch that the model has to encode."""

    begins: Int32s
    ends: Int32s
    places: Int32s  # where each one's slot is, in its tier


@inline
def _home(tier: Tier, keys: Int64s, at: int) -> int:
    """Where the search for the key at keys[at] begins."""
    hashed = multiply(load(keys, at), _FIRST_FACTOR)
    for word in range(1, tier.width - 1):
        hashed = multiply(hashed ^ shift_right(hashed, 32) ^ load(keys, at + word), _FACTOR)
    hashed ^= multiply(load(keys, at + tier.width - 1) & _KEY_HALF, _FACTOR)
    return shift_right(hashed, tier.shift) * tier.width


@kernel
def look_up(tier: Tier, pieces: Pieces, scratch: Int64s, entries: Int32s, left: Int32s) -> int:
    """Tries each piece's home slot in the first tier. Lists those `left`, and returns how many."""
    text, slots, count = pieces.text, tier.slots, 0
    last_begin = len(text) - 16
    if last_begin < 0:
        text = _NO_TEXT
    for first in range(0, len(pieces.begins), GROUP):
        size = min(GROUP, len(pieces.begins) - first)
        for index in range(size):  # a piece too long, or too near the end, gets the empty key
            begin = load(pieces.begins, first + index)
            length = load(pieces.ends, first + index) - begin
            fits = (length <= SHORT) & (begin <= last_begin)
            store(scratch, _LOW + index, begin if fits else 0)
            store(scratch, _HIGH + index, 2 * length if fits else 0)
        for index in range(size):
            begin, keep = load(scratch, _LOW + index), load(scratch, _HIGH + index)
            low = ~load_word(text, begin) & load(_KEEP, keep)
            high = ~load_word(text, begin + 8) & load(_KEEP, keep + 1)
            place = 2 * shift_right(
                multiply(low, _FIRST_FACTOR) ^ multiply(high, _FACTOR), tier.shift
            )
            prefetch(slots, place)
            store(scratch, _LOW + index, low)
            store(scratch, _HIGH + index, high)
            store(scratch, _PLACE + index, place)
        for index in range(size):
            place = load(scratch, _PLACE + index)
            low, last = load(slots, place), load(slots, place + 1)
            differs = low ^ load(scratch, _LOW + index) | last & _KEY_HALF ^ load(
                scratch, _HIGH + index
            )
            store(entries, first + index, choose(differs, UNKNOWN, last >> 32))
        for at in range(first, first + size, BLOCK):
            unknown = below(entries, at, UNKNOWN + 1) & ~below(entries, at, UNKNOWN)
            unknown &= low_bits(first + size - at)
            while unknown:
                store(left, count, at + lowest_bit(unknown))
                count, unknown = count + 1, without_lowest_bit(unknown)
    return count


@inline
def _find(tier: Tier, keys: Int64s, at: int, place: int) -> int:
    """The slot that holds this key, or else the empty one where it belongs."""
    while load(tier.slots, place):
        last = tier.width - 1
        differs = (load(tier.slots, place + last) ^ load(keys, at + last)) & _KEY_HALF
        for word in range(last):
            differs |= load(tier.slots, place + word) ^ load(keys, at + word)
        if not differs:
            break
        place = (place + tier.width) & (len(tier.slots) - 1)
    return place


@inline
def _set_entry(tier: Tier, place: int, entry: int) -> None:
    last = place + tier.width - 1
    store(tier.slots, last, load(tier.slots, last) & _KEY_HALF | entry << 32)


@kernel
def resolve(
    tier: Tier,
    room: int,
    pieces: Pieces,
    left: Int32s,
    scratch: Int64s,
    keys: Int64s,
    entries: Int32s,
    misses: Misses,
    missed: int,
) -> tuple[int, int]:
    """Finds the pieces `left` that belong to this tier, and adds up to `room` of them as misses.

    Returns how many pieces are still left, moved to the front, and the new number of misses.
    """
    longest = 8 * tier.width - ENTRY_BYTES
    shortest = 1 if longest == SHORT else 4 * tier.width - ENTRY_BYTES + 1
    group, limit = min(GROUP, (len(keys) - 8) // tier.width), missed + room
    kept = seen = 0
    while seen < len(left):
        size = 0
        while size < group and seen < len(left):
            piece = load(left, seen)
            length = load(pieces.ends, piece) - load(pieces.begins, piece)
            belongs = (shortest <= length) & (length <= longest)
            store(scratch, size, piece)
            store(left, kept, piece)
            size, kept, seen = size + belongs, kept + 1 - belongs, seen + 1
        for index in range(size):
            piece = load(scratch, index)
            begin, end = load(pieces.begins, piece), load(pieces.ends, piece)
            for word in range(0, tier.width, 8):
                block, count = block_at(pieces.text, begin), min(max(end - begin, 0), BLOCK)
                store_inverted(keys, index * tier.width + word, block, count)
                begin += BLOCK
        for index in range(size):
            place = _home(tier, keys, index * tier.width)
            prefetch(tier.slots, place)
            store(scratch, _PLACE + index, place)
        for index in range(size):
            piece = load(scratch, index)
            place = _find(tier, keys, index * tier.width, load(scratch, _PLACE + index))
            entry = load(tier.slots, place + tier.width - 1) >> 32
            if entry == UNKNOWN and missed < limit:
                for word in range(tier.width):
                    store(tier.slots, place + word, load(keys, index * tier.width + word))
                entry = for_miss(missed)
                _set_entry(tier, place, entry)
                store(misses.begins, missed, load(pieces.begins, piece))
                store(misses.ends, missed, load(pieces.ends, piece))
                store(misses.places, missed, place)
                missed += 1
            elif entry == UNKNOWN:
                store(left, kept, piece)
                kept += 1
            store(entries, piece, entry)
    return kept, missed


@kernel
def remember(
    tier: Tier, misses: Misses, first: int, last: int, fresh: Encoded, arena: Int32s, used: int
) -> int:
    """Fills in the entries of misses first..last - 1. Returns how much of the arena is used."""
    for miss in range(first, last):
        begin = load(fresh.offsets, miss)
        count, entry = load(fresh.offsets, miss + 1) - begin, UNKNOWN
        if count == 1 and load(fresh.ids, begin) >= 0:
            entry = for_id(load(fresh.ids, begin))
        elif count <= MOST_IDS and used + count + OVERHANG <= len(arena):
            copy_ids(arena, used, fresh.ids, begin, count, 0)
            entry, used = for_stored(used, count), used + count
        _set_entry(tier, load(misses.places, miss), entry)
    return used


@kernel
def rehash(old: Tier, new: Tier, misses: Misses) -> None:
    for at in range(0, len(old.slots), old.width):
        if load(old.slots, at):
            place = _find(new, old.slots, at, _home(new, old.slots, at))
            copy(new.slots, place, old.slots, at, old.width)
            entry = load(old.slots, at + old.width - 1) >> 32
            if is_miss(entry):
                misses.places[miss_of(entry)] = place
