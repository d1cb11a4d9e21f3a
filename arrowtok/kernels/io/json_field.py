"""Takes one string out of each JSON object, so that a general parser has little left to read.

    {"id": 7, "text": "a\\nb", "tags": []}   ->   a<line feed>b   {"id": 7, "text": "", "tags": []}

Only that string is checked here. What is left is valid exactly if the whole was, and is then the
same but for that value. At anything unusual the kernel gives up.
"""

import numpy as np

from arrowtok.kernels.arrays import Bytes, Int64s
from arrowtok.kernels.io.scanning import PREFETCH_BYTES
from arrowtok.kernels.memory import (
    BLOCK,
    between,
    block_at,
    copy,
    load,
    lowest_bit,
    prefetch,
    store,
    store_block,
    word_at,
)
from arrowtok.kernels.runtime.decorators import inline, kernel
from arrowtok.kernels.utf8 import write_character

GAVE_UP = -1
_QUOTE, _BACKSLASH, _COLON, _SPACE, _U = b'"\\: u'
_ESCAPES = np.zeros(256, np.uint8)
_ESCAPES[list(b'"\\/bfnrt')] = list(b'"\\/\b\f\n\r\t')
_DIGITS = np.full(256, -1, np.int8)
_DIGITS[list(b"0123456789abcdefABCDEF")] = [*range(16), *range(10, 16)]
_DEPTH_CHANGE = np.zeros(256, np.int8)
_DEPTH_CHANGE[list(b"{[]}")] = 1, 1, -1, -1


@inline
def _code_unit(text: Bytes, position: int) -> int:
    """Parses the JSON escape of a UTF-16 code unit at `position`. Negative if there is none."""
    word = word_at(text, position)
    code = 0 if (word & 0xFFFF) == (_BACKSLASH | (_U << 8)) else -1
    for digit in range(2, 6):
        code = (code << 4) | load(_DIGITS, (word >> (8 * digit)) & 0xFF)
    return code


@inline
def _unescape(text: Bytes, position: int, values: Bytes, size: int) -> tuple[int, int]:
    """Appends the string that begins here. Returns where its closing quote is, and the new size."""
    while True:
        block = block_at(text, position)  # the zeros past the end stop it, as control characters
        prefetch(text, position + PREFETCH_BYTES)
        store_block(values, size, block)
        marks = between(block, _QUOTE, _QUOTE) | between(block, _BACKSLASH, _BACKSLASH)
        marks |= between(block, 0, 0x1F)
        if not marks:
            position, size = position + BLOCK, size + BLOCK
            continue
        position, size = position + lowest_bit(marks), size + lowest_bit(marks)
        word = word_at(text, position)
        if (word & 0xFF) != _BACKSLASH:
            return position if (word & 0xFF) == _QUOTE else GAVE_UP, size
        escaped = load(_ESCAPES, (word >> 8) & 0xFF)
        if escaped:
            store(values, size, escaped)
            position, size = position + 2, size + 1
            continue
        code, position = _code_unit(text, position), position + 6
        if (code >> 10) == (0xD800 >> 10):
            low, position = _code_unit(text, position) - 0xDC00, position + 6
            code = 0x10000 + ((code - 0xD800) << 10) + low if 0 <= low < 0x400 else GAVE_UP
        if code < 0 or 0xD800 <= code < 0xE000:
            return GAVE_UP, size
        size = write_character(values, size, code)


@inline
def _is_key(text: Bytes, start: int, stop: int, key: Bytes) -> bool:
    same = 0
    if stop - start != len(key):
        return False
    while same < len(key) and load(text, start + same) == load(key, same):
        same += 1
    return same == len(key)


@kernel
def extract_field(
    text: Bytes, bounds: Int64s, key: Bytes, values: Bytes, offsets: Int64s, rest: Bytes
) -> int:
    """Moves the string under `key` from each record to `values`, and copies the rest to `rest`.

    Each record must be one object that has `key` once. Returns the size of `rest`, or GAVE_UP.

    `values` has a BLOCK to spare. Other strings are unescaped into it too, and then overwritten.
    """
    size = rest_size = copied = 0
    store(offsets, 0, 0)
    for record in range(len(bounds) - 1):
        position, end = load(bounds, record), load(bounds, record + 1)
        depth = closings = keys = taken = 0
        follows_key = follows_colon = False
        while position < end:
            byte = load(text, position)
            position += 1
            if byte == _QUOTE:
                stop, filled = _unescape(text, position, values, size)
                if not 0 <= stop < end:
                    return GAVE_UP
                follows_key = depth == 1 and _is_key(values, size, filled, key)
                if follows_colon:
                    copy(rest, rest_size, text, copied, position - copied)
                    rest_size, copied = rest_size + position - copied, stop
                    size, taken = filled, taken + 1
                follows_colon, position = False, stop + 1
            elif byte > _SPACE:
                follows_key, follows_colon = False, follows_key and byte == _COLON
                depth += load(_DEPTH_CHANGE, byte)
                closings, keys = closings + (depth == 0), keys + follows_colon
        if depth or closings != 1 or keys != 1 or taken != 1:
            return GAVE_UP
        store(offsets, record + 1, size)
    copy(rest, rest_size, text, copied, len(text) - copied)
    return rest_size + len(text) - copied
