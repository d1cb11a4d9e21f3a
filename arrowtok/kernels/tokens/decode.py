"""Decodes ids to text: for each id, one table lookup and one 16-byte copy.

Every token has a slot of 16 bytes: its text, then its length and flags in the last byte. The
whole slot is copied, and the next token overwrites the excess. A row is validated only if one of
its tokens is part of a character, and repaired only if that fails.
"""

from typing import NamedTuple

from arrowtok.kernels.arrays import Bytes, Int32s, Int64s
from arrowtok.kernels.memory import choose, copy, copy_16, load, store
from arrowtok.kernels.runtime.decorators import inline, kernel, routine
from arrowtok.kernels.utf8 import VALID, character_length, find_invalid, is_continuation

SLOT = 16
# The last byte of a slot
LENGTH = 0x0F
LONG = 0x10  # the text does not fit in the slot
SPECIAL = 0x20
MISSING = 0x40  # no token has this id
PARTIAL = 0x80  # the text is not UTF-8 by itself

# Where a token stands in its row, as bits. Decoders treat the first and last tokens differently.
MIDDLE, FIRST, LAST = 0, 1, 2

FULL, UNKNOWN_ID = -1, -2  # why a row could not be written
REPLACEMENT_BYTES = 3  # of U+FFFD


class DecodeTable(NamedTuple):
    slots: Bytes  # for the middle of a row; the final slot stands for every id out of range
    places: Int64s  # a token's entry in the next two arrays is places[where it stands] + id
    starts: Int64s  # entry i is texts[starts[i] : starts[i + 1]]
    is_byte: Bytes  # the entry is a fallback byte, such as <0x0A>
    texts: Bytes
    repairs_runs: bool  # repair as ByteFallback does, not as ByteLevel
    strip_byte: int  # is taken off each row, at most so many times at each end:
    strip_start: int
    strip_stop: int


@inline
def _slot(table: DecodeTable, id: int) -> int:
    final = len(table.slots) // SLOT - 1
    return choose((id >= 0) & (id < final), id, final) * SLOT


@inline
def _flags(table: DecodeTable, id: int) -> int:
    return load(table.slots, _slot(table, id) + SLOT - 1)


@inline
def _entry(table: DecodeTable, ids: Int32s, index: int, begin: int, end: int) -> int:
    return table.places[FIRST * (index == begin) + LAST * (index == end - 1)] + load(ids, index)


@routine
def _write_entry(table: DecodeTable, entry: int, out: Bytes, at: int) -> int:
    start = table.starts[entry]
    length = table.starts[entry + 1] - start
    if at + length > len(out):
        return FULL
    copy(out, at, table.texts, start, length)
    return at + length


@routine
def _write_row(
    table: DecodeTable, ids: Int32s, begin: int, end: int, skipped: int, out: Bytes, at: int
) -> tuple[int, int]:
    """Writes one row's text. Returns its end, FULL or UNKNOWN_ID, and its tokens' flags ORed."""
    slots, unusual, limit = table.slots, LONG | MISSING | skipped, len(out) - SLOT
    index, seen = begin, 0
    while index < end:
        # A token that needs care...
        flags = _flags(table, load(ids, index))
        if flags & MISSING:
            return UNKNOWN_ID, seen
        if not flags & skipped:
            at = _write_entry(table, _entry(table, ids, index, begin, end), out, at)
            if at == FULL:
                return FULL, seen
            seen |= flags
        index += 1
        # ...and then all that do not, for as long as they are sure to fit.
        stop = min(end - 1, index + (limit - at) // SLOT)
        while index < stop:
            slot = _slot(table, load(ids, index))
            flags = load(slots, slot + SLOT - 1)
            if flags & unusual:
                break
            copy_16(out, at, slots, slot)
            at += flags & LENGTH
            seen |= flags
            index += 1
    return at, seen


@routine
def _measure_character(text: Bytes, position: int, end: int) -> int:
    """Returns a character's length, or minus the number of bytes that one U+FFFD replaces."""
    lead = load(text, position)
    if lead < 0x80:
        return 1
    if not 0xC2 <= lead <= 0xF4:
        return -1
    low = 0xA0 if lead == 0xE0 else 0x90 if lead == 0xF0 else 0x80
    high = 0x9F if lead == 0xED else 0x8F if lead == 0xF4 else 0xBF
    length = character_length(lead)
    for taken in range(1, length):
        if position + taken == end or not low <= load(text, position + taken) <= high:
            return -taken
        low, high = 0x80, 0xBF
    return length


@inline
def _write_replacement(out: Bytes, at: int) -> int:
    store(out, at, 0xEF)
    store(out, at + 1, 0xBF)
    store(out, at + 2, 0xBD)
    return at + REPLACEMENT_BYTES


@routine
def _repair_characters(out: Bytes, at: int, end: int) -> int:
    """Writes one U+FFFD for each broken character of out[at:end], like Rust's from_utf8_lossy."""
    size = end - at
    source = at + (REPLACEMENT_BYTES - 1) * size  # so far ahead that writing never catches up
    copy(out, source, out, at, size)
    end = source + size
    while source < end:
        length = _measure_character(out, source, end)
        if length < 0:
            at = _write_replacement(out, at)
        for offset in range(length):
            store(out, at, load(out, source + offset))
            at += 1
        source += abs(length)
    return at


@routine
def _repair_run(out: Bytes, start: int, end: int) -> int:
    """Replaces every byte of a run of fallback bytes with U+FFFD, if the run is not UTF-8."""
    position = start
    while position < end:
        length = _measure_character(out, position, end)
        if length < 0:
            for _ in range(end - start):
                start = _write_replacement(out, start)
            return start
        position += length
    return end


@routine
def _rewrite_runs(
    table: DecodeTable, ids: Int32s, begin: int, end: int, skipped: int, out: Bytes, at: int
) -> int:
    run = at
    for index in range(begin, end):
        if _flags(table, load(ids, index)) & (skipped | MISSING):
            continue
        entry = _entry(table, ids, index, begin, end)
        if table.is_byte[entry]:
            at = _write_entry(table, entry, out, at)
        else:
            at = run = _write_entry(table, entry, out, _repair_run(out, run, at))
    return _repair_run(out, run, at)


@routine
def _strip(table: DecodeTable, out: Bytes, start: int, end: int) -> int:
    first, last = start, end
    while first < min(end, start + table.strip_start) and out[first] == table.strip_byte:
        first += 1
    while last > max(first, end - table.strip_stop) and out[last - 1] == table.strip_byte:
        last -= 1
    if first > start:
        copy(out, start, out, first, last - first)
    return start + last - first


@kernel
def decode_rows(
    slots: Bytes,
    places: Int64s,
    starts: Int64s,
    is_byte: Bytes,
    texts: Bytes,
    repairs_runs: bool,
    strip_byte: int,
    strip_start: int,
    strip_stop: int,
    ids: Int32s,
    offsets: Int64s,
    skipped: int,
    first_row: int,
    out: Bytes,
    bounds: Int64s,
) -> tuple[int, int]:
    """Writes row r to out[bounds[r] : bounds[r + 1]], leaving out tokens with a `skipped` flag.

    Returns (the row at which it stopped, and 0, FULL or UNKNOWN_ID). The DecodeTable comes field by
    field, because Python takes longer to check a tuple than this does to decode a row.
    """
    table = DecodeTable(
        slots, places, starts, is_byte, texts, repairs_runs, strip_byte, strip_start, strip_stop
    )
    for row in range(first_row, len(offsets) - 1):
        begin, end, start = offsets[row], offsets[row + 1], bounds[row]
        while begin < end and _flags(table, load(ids, begin)) & skipped:
            begin += 1
        while begin < end and _flags(table, load(ids, end - 1)) & skipped:
            end -= 1
        at, seen = _write_row(table, ids, begin, end, skipped, out, start)
        if at < 0:
            return row, at
        invalid = find_invalid(out[start:at], bounds[:0]) if seen & PARTIAL else VALID
        if invalid != VALID:
            if start + REPLACEMENT_BYTES * (at - start) > len(out):
                return row, FULL
            if table.repairs_runs:
                at = _rewrite_runs(table, ids, begin, end, skipped, out, start)
            else:
                resume = start + max(invalid - 1, 0)
                while resume > start and is_continuation(out[resume]):
                    resume -= 1
                at = _repair_characters(out, resume, at)
        bounds[row + 1] = _strip(table, out, start, at)
    return len(offsets) - 1, 0
