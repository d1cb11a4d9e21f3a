"""The encodings inside Parquet's pages: PLAIN strings, RLE/bit-packed runs, and dictionaries.

Runs hold the levels of rows, and indexes into a dictionary. Each begins with a header, seven bits
to a byte, whose lowest bit gives its kind:

    count << 1        then one number, in whole bytes, that stands `count` times
    count << 1 | 1    then 8 * `count` numbers of `width` bits each, lowest bit first
"""

from arrowtok.kernels.arrays import Bytes, Int32s, Int64s
from arrowtok.kernels.memory import copy, load, shift_right, store, store_word, word_at
from arrowtok.kernels.runtime.decorators import kernel


@kernel
def strip_length_prefixes(page: Bytes, offsets: Int32s) -> bool:
    """Removes the 4-byte length before each PLAIN string, in place. False for a bad page."""
    position = size = 0
    store(offsets, 0, 0)
    for index in range(1, len(offsets)):
        length = word_at(page, position) & 0xFFFFFFFF
        position += 4 + length
        if position > len(page):
            return False
        copy(page, size, page, position - length, length)
        size += length
        store(offsets, index, size)
    return position == len(page)


@kernel
def read_runs(page: Bytes, width: int, numbers: Int64s) -> bool:
    """Decodes RLE/bit-packed runs of `width`-bit numbers. False if the page is damaged."""
    position = done = 0
    mask, whole_bytes = (1 << width) - 1, (1 << ((width + 7) & -8)) - 1
    while done < len(numbers):
        header, shift, byte = 0, 0, 0x80
        while byte & 0x80 and shift < 35:
            byte = word_at(page, position) & 0xFF
            header, shift, position = header | ((byte & 0x7F) << shift), shift + 7, position + 1
        is_packed, count = header & 1, header >> 1
        wanted, step = min(count << (3 * is_packed), len(numbers) - done), width * is_packed
        if not count or 8 * position + width + step * (wanted - 1) > 8 * len(page):
            return False
        if not is_packed and (word_at(page, position) & whole_bytes) > mask:
            return False
        for index in range(wanted):
            bit = index * step
            word = shift_right(word_at(page, position + (bit >> 3)), bit & 7)
            store(numbers, done + index, word & mask)
        done += wanted
        position += count * width if is_packed else (width + 7) >> 3
    return True


@kernel
def write_runs(counts: Int64s, levels: Int64s, page: Bytes) -> int:
    """Encodes levels of up to 8 bits as RLE runs of at most 6 bytes each. Returns their size."""
    size = 0
    for run in range(len(counts)):
        header = load(counts, run) << 1
        if header:
            while header >= 0x80:
                store(page, size, header | 0x80)
                header, size = header >> 7, size + 1
            store(page, size, header)
            store(page, size + 1, load(levels, run))
            size += 2
    return size


@kernel
def encode_dictionary(
    values: Int32s, minimum: int, numbers: Int32s, dictionary: Int32s, width: int, indexes: Bytes
) -> int:
    """Dictionary-encodes values, as indexes of `width` bytes. Returns the dictionary's size.

    `numbers` starts as zeros, one for each value from `minimum` up. `indexes` has a word to spare.
    """
    size = 0
    for index in range(len(values)):
        value = load(values, index)
        number = load(numbers, value - minimum)
        if not number:
            store(dictionary, size, value)
            number = size = size + 1
            store(numbers, value - minimum, number)
        store_word(indexes, index * width, number - 1)
    return size
