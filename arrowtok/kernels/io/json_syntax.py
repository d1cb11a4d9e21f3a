"""Checks the syntax of JSON objects whose values are not needed, without building any."""

import numpy as np

from arrowtok.kernels.arrays import Bytes
from arrowtok.kernels.io.scanning import QUOTE, byte_at, find_any
from arrowtok.kernels.memory import load, word_at
from arrowtok.kernels.runtime.decorators import inline, kernel

_INVALID = -1
_MAX_DEPTH = 60  # the stack is one word, with a bit for each level: 1 for an object
_OPEN_OBJECT, _CLOSE_OBJECT, _OPEN_ARRAY, _CLOSE_ARRAY, _COMMA, _COLON = b"{}[],:"
_BACKSLASH, _MINUS, _PLUS, _POINT, _ZERO, _NINE, _E, _CAPITAL_E = b"\\-+.09eE"
_TRUE, _FALSE, _NULL = (int.from_bytes(word, "little") for word in (b"true", b"false", b"null"))
_IS_SPACE = np.array([byte in b" \t\r\n" for byte in range(256)], np.uint8)


@inline
def _skip_spaces(text: Bytes, position: int) -> int:
    while load(_IS_SPACE, byte_at(text, position)):
        position += 1
    return position


@inline
def _skip_digits(text: Bytes, start: int) -> int:
    position = start
    while _ZERO <= byte_at(text, position) <= _NINE:
        position += 1
    return position if position > start else _INVALID


@inline
def _skip_number(text: Bytes, position: int) -> int:
    position += byte_at(text, position) == _MINUS
    position = position + 1 if byte_at(text, position) == _ZERO else _skip_digits(text, position)
    if position >= 0 and byte_at(text, position) == _POINT:
        position = _skip_digits(text, position + 1)
    if position >= 0 and (byte_at(text, position) == _E or byte_at(text, position) == _CAPITAL_E):
        sign = byte_at(text, position + 1)
        position = _skip_digits(text, position + 1 + ((sign == _PLUS) | (sign == _MINUS)))
    return position


@inline
def _skip_scalar(text: Bytes, position: int) -> int:
    """Returns the end of the string, number, boolean or null that begins here, or _INVALID."""
    word = word_at(text, position)
    if word & 0xFF == QUOTE:
        position = find_any(text, position + 1, QUOTE, _BACKSLASH, _BACKSLASH)
        while byte_at(text, position) == _BACKSLASH:
            position = find_any(text, position + 2, QUOTE, _BACKSLASH, _BACKSLASH)
        return position + 1 if position < len(text) else _INVALID
    if word & 0xFFFFFFFF == _TRUE or word & 0xFFFFFFFF == _NULL:
        return position + 4
    return position + 5 if word & 0xFFFFFFFFFF == _FALSE else _skip_number(text, position)


@kernel
def count_objects(text: Bytes) -> int:
    """Counts the objects in a text that holds nothing else. Negative for any other text.

    What is within strings is not checked, as `extract_field` has done that.
    """
    count = stack = depth = 0
    position = _skip_spaces(text, 0)
    while depth or position < len(text):  # a value begins here, after its key if it needs one
        if stack & 1:
            if byte_at(text, position) != QUOTE:
                return _INVALID
            position = _skip_scalar(text, position)
            if position < 0 or byte_at(text, _skip_spaces(text, position)) != _COLON:
                return _INVALID
            position = _skip_spaces(text, _skip_spaces(text, position) + 1)
        byte = byte_at(text, position)
        if byte == _OPEN_OBJECT or (depth > 0 and byte == _OPEN_ARRAY):
            stack, depth = stack << 1 | (byte == _OPEN_OBJECT), depth + 1
            position = _skip_spaces(text, position + 1)
            if depth > _MAX_DEPTH:
                return _INVALID
            if byte_at(text, position) != (_CLOSE_OBJECT if stack & 1 else _CLOSE_ARRAY):
                continue
        else:
            position = _skip_scalar(text, position)
            if position < 0 or not depth:
                return _INVALID
            position = _skip_spaces(text, position)
        while depth and byte_at(text, position) == (_CLOSE_OBJECT if stack & 1 else _CLOSE_ARRAY):
            stack, depth, position = stack >> 1, depth - 1, _skip_spaces(text, position + 1)
        if not depth:
            count += 1
        elif byte_at(text, position) == _COMMA:
            position = _skip_spaces(text, position + 1)
        else:
            return _INVALID
    return count
