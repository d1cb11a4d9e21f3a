"""UTF-8. Text is validated once, on the way in; every other function here relies on that."""

from arrowtok.kernels.arrays import Bools, Bytes, Int32s, Int64s
from arrowtok.kernels.memory import (
    BLOCK,
    between,
    block_at,
    choose,
    load,
    lowest_bit,
    shift_right,
    word_at,
)
from arrowtok.kernels.runtime.decorators import inline, kernel, routine

VALID = -1


@inline
def is_continuation(byte: int) -> bool:
    return byte & 0xC0 == 0x80


@inline
def character_length(lead: int) -> int:
    return 1 + (lead >= 0xC0) + (lead >= 0xE0) + (lead >= 0xF0)


@inline
def character_start(text: Bytes, position: int) -> int:
    """Returns where the character that holds byte `position` begins."""
    while is_continuation(load(text, position)):
        position -= 1
    return position


@inline
def read_character(text: Bytes, position: int) -> tuple[int, int]:
    """Decodes one character without a branch. Returns its code point and its length in bytes."""
    word = word_at(text, position)
    lead = word & 0xFF
    length = character_length(lead)
    payload = lead & choose(lead < 0x80, 0x7F, 0x7F >> length)
    bits = payload << 18 | (word & 0x3F00) << 4 | word >> 10 & 0xFC0 | word >> 24 & 0x3F
    return bits >> (24 - 6 * length), length


@inline
def two_byte_code(text: Bytes, position: int) -> int:
    """Decodes a character that is known to have two bytes."""
    return (load(text, position) << 6) + load(text, position + 1) - 0x3080


@inline
def three_byte_code(text: Bytes, position: int) -> int:
    """Decodes a character that is known to have three bytes."""
    return (two_byte_code(text, position) << 6) + load(text, position + 2) - 0x20080


@inline
def write_character(text: Bytes, position: int, code: int) -> int:
    """Encodes a code point at `position`, and returns the position after it."""
    if code < 0x80:
        text[position] = code
        return position + 1
    length = 2 + (code >= 0x800) + (code >= 0x10000)
    for index in range(length - 1, 0, -1):
        text[position + index] = 0x80 | code & 0x3F
        code >>= 6
    text[position] = 0xF00 >> length & 0xFF | code
    return position + length


@routine
def find_invalid(text: Bytes, bounds: Int64s) -> int:
    """Returns the position of a byte in the first row that is not UTF-8, or VALID.

    Row i is text[bounds[i] : bounds[i + 1]].
    """
    size, carry = len(text), 0
    invalid = size + 1
    for position in range(0, size + 1, BLOCK):
        block = block_at(text, position)
        if not between(block, 0x80, 0xFF) | carry:
            continue
        two, three = between(block, 0xC2, 0xF4), between(block, 0xE0, 0xF4)
        four = between(block, 0xF0, 0xF4)
        expected = carry | two << 1 | three << 2 | four << 3
        carry = shift_right(two, 63) | shift_right(three, 62) | shift_right(four, 61)
        # Four lead bytes restrict the next byte: overlong forms, surrogates, beyond U+10FFFF.
        following = block_at(text, position + 1)
        below_a0, below_90 = between(following, 0, 0x9F), between(following, 0, 0x8F)
        wrong = between(block, 0xC0, 0xFF) & ~two
        wrong |= between(block, 0xE0, 0xE0) & below_a0 | between(block, 0xED, 0xED) & ~below_a0
        wrong |= between(block, 0xF0, 0xF0) & below_90 | between(block, 0xF4, 0xF4) & ~below_90
        continuations = between(block, 0x80, 0xBF)
        unfinished = expected & ~continuations
        found = wrong | continuations & ~expected | unfinished
        if found:
            first = lowest_bit(found)
            invalid = position + first - (unfinished >> first & 1)
            break
    for bound in bounds:
        if 0 < bound <= invalid and bound < size and is_continuation(text[bound]):
            # A row begins inside a character: the row before is unfinished, if it was its start.
            lead = bound - 1
            while lead > 0 and is_continuation(text[lead]):
                lead -= 1
            return bound - (lead + character_length(text[lead]) > bound)
    return invalid if invalid <= size else VALID


@kernel
def first_invalid_byte(text: Bytes, bounds: Int64s) -> int:
    """Returns a byte position in the first row that is not UTF-8, or VALID. Python can call it."""
    return find_invalid(text, bounds)


@kernel
def find_valid(text: Bytes, begins: Int32s, ends: Int32s, no_bounds: Int64s, valid: Bools) -> None:
    """Sets valid[i] to whether text[begins[i] : ends[i]] is UTF-8. `no_bounds` must be empty."""
    for index in range(len(begins)):
        valid[index] = find_invalid(text[begins[index] : ends[index]], no_bounds) == VALID
