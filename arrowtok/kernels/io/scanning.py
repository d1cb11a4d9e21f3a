"""Finds the records of a text file, and copies them out."""

from arrowtok.kernels.arrays import Bytes, Int64s
from arrowtok.kernels.bitmaps import low_bits
from arrowtok.kernels.memory import (
    BLOCK,
    between,
    block_at,
    clear_lowest_bit,
    copy,
    count_bits,
    load,
    lowest_bit,
    prefetch,
    store,
    word_at,
)
from arrowtok.kernels.runtime.decorators import inline, kernel

LINE_FEED, RETURN, SPACE, QUOTE = b'\n\r "'
PREFETCH_BYTES = 2048  # the processor's own prefetching stops at the end of each page


@kernel
def find_separators(text: Bytes, separator: Bytes, places: Int64s) -> int:
    """Counts the occurrences of `separator`, none overlapping, and lists as many as fit."""
    first, last, reach = load(separator, 0), load(separator, len(separator) - 1), len(separator) - 1
    count = free = 0
    for position in range(0, len(text) - reach, BLOCK):
        prefetch(text, position + PREFETCH_BYTES)
        found = between(block_at(text, position), first, first)
        found &= between(block_at(text, position + reach), last, last)
        if not reach and count >= len(places):  # there is only counting left to do
            count, found = count + count_bits(found & low_bits(len(text) - position)), 0
        while found:
            place, found, same = position + lowest_bit(found), clear_lowest_bit(found), 1
            if place < free or place + reach >= len(text):
                continue
            while same < reach and load(text, place + same) == load(separator, same):
                same += 1
            if same >= reach:
                if count < len(places):
                    store(places, count, place)
                count, free = count + 1, place + len(separator)
    return count


@kernel
def find_line_ends(text: Bytes, opening: int, ends: Int64s) -> tuple[int, int]:
    """Lists where lines end, as many as fit. Returns the number of lines, and of line feeds.

    A carriage return alone ends a line too, if the byte `opening` follows it or `opening` is 0.
    """
    count = feeds = 0
    for position in range(0, len(text), BLOCK):
        prefetch(text, position + PREFETCH_BYTES)
        block = block_at(text, position)
        found = between(block, LINE_FEED, LINE_FEED)
        feeds += count_bits(found)
        found |= between(block, RETURN, RETURN)
        while found:
            end, found = position + lowest_bit(found) + 1, clear_lowest_bit(found)
            if load(text, end - 1) == RETURN:
                after = load(text, end) if end < len(text) else LINE_FEED  # which may yet come
                if after in (LINE_FEED, RETURN) or (opening != 0 and after != opening):
                    continue
            if count < len(ends):
                store(ends, count, end)
            count += 1
    return count, feeds


@inline
def _ends_line(byte: int) -> bool:
    return (byte == LINE_FEED) | (byte == RETURN)


@kernel
def copy_records(
    text: Bytes, starts: Int64s, stops: Int64s, trims: bool, records: Bytes, offsets: Int64s
) -> None:
    """Copies each text[start:stop] end to end. `trims` drops the line breaks at both ends."""
    size = 0
    store(offsets, 0, 0)
    for record in range(len(starts)):
        start, stop = load(starts, record), load(stops, record)
        while trims and start < stop and _ends_line(load(text, start)):
            start += 1
        while trims and start < stop and _ends_line(load(text, stop - 1)):
            stop -= 1
        copy(records, size, text, start, stop - start)
        size += stop - start
        store(offsets, record + 1, size)


@inline
def find_any(text: Bytes, position: int, first: int, second: int, third: int) -> int:
    """Returns the position of the next of three bytes, or at least len(text) if there is none."""
    while position < len(text):
        block = block_at(text, position)
        found = between(block, first, first) | between(block, second, second)
        if found | between(block, third, third):
            return position + lowest_bit(found | between(block, third, third))
        position += BLOCK
    return position


@inline
def byte_at(text: Bytes, position: int) -> int:
    """Returns text[position], or 0 beyond the end."""
    return word_at(text, position) & 0xFF


@kernel
def find_plain_rows(
    text: Bytes, position: int, delimiter: int, quoting: bool, width: int, stops: Int64s
) -> int:
    """Lists where CSV rows end, up to the first that is not plainly valid. Returns how many.

    A plainly valid row has `width` fields, at least one of which starts with a visible character,
    no stray quote, and a line feed.
    """
    for row in range(len(stops)):
        is_filled = False
        for field in range(width):
            is_quoted = quoting and byte_at(text, position) == QUOTE
            first = byte_at(text, position + is_quoted)
            is_filled |= (first > SPACE) & (first != QUOTE) & (first != delimiter)
            if not is_quoted:
                position = find_any(text, position, delimiter, LINE_FEED, RETURN)
            while is_quoted:  # a doubled quote reads like the end of one field and another's start
                position = find_any(text, position + 1, QUOTE, QUOTE, QUOTE) + 1
                is_quoted = byte_at(text, position) == QUOTE
            is_last = field == width - 1
            position += is_last and byte_at(text, position) == RETURN
            if byte_at(text, position) != (LINE_FEED if is_last else delimiter):
                return row
            position += 1
        if not is_filled:
            return row
        store(stops, row, position)
    return len(stops)
