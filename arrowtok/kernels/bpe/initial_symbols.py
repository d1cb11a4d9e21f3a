"""The initial symbols that BPE merges: one for each byte, or one for each character."""

from typing import NamedTuple

import numpy as np

from arrowtok.kernels.arrays import Bitmap, Bytes, Int32s
from arrowtok.kernels.bitmaps import get_bit
from arrowtok.kernels.bpe.pair_table import NO_VALUE, PairTable, look_up_pair
from arrowtok.kernels.memory import choose, load, store, word_at
from arrowtok.kernels.models.pieces import (
    Encoded,
    Pieces,
    allocate_encoded,
    encode,
    set_span,
    total_bytes,
)
from arrowtok.kernels.runtime.decorators import inline
from arrowtok.kernels.runtime.scratch import Scratch, empty
from arrowtok.kernels.runtime.steps import implements
from arrowtok.kernels.utf8 import read_character, three_byte_code, two_byte_code

MISSING = -1
_NO_NEIGHBOUR = 0xFF  # never in UTF-8
PREFIXED, SUFFIXED = 1, 2  # the forms of a character: not first in its piece; last in it


class Alphabet(NamedTuple):
    """The tables that map characters to the initial symbols of character-level BPE."""

    characters: PairTable  # (code point, form) -> id
    prefix: Bytes
    suffix: Bytes
    byte_ids: Int32s  # of <0x00>..<0xFF>; all MISSING without byte_fallback
    unknown: int  # MISSING: unknown characters are left out
    fuse_unknown: bool


class WholeCharacters(NamedTuple):
    """The characters that byte-level BPE may start from. Number 0 stands for all the others."""

    numbers: Int32s  # by code point, up to U+FFFF
    ids: Int32s  # by number
    conflicts: Bitmap  # 512 bits each: the bytes before, then after, that rule the shortcut out


@implements(encode)
def bytes_to_symbols(
    byte_ids: Int32s, whole: WholeCharacters, scratch: Scratch, pieces: Pieces, with_offsets: bool
) -> Encoded:
    """Maps pieces to the initial symbols of byte-level BPE, without spans.

    A character starts as one symbol where `whole` allows it. Bytes that the vocabulary lacks are
    left out.
    """
    initial = allocate_encoded(scratch, len(pieces.begins), total_bytes(pieces), False)
    text, ids, count = pieces.text, initial.ids, 0
    for piece in range(len(pieces.begins)):
        position, end = load(pieces.begins, piece), load(pieces.ends, piece)
        before = _NO_NEIGHBOUR
        while position < end:
            byte = load(text, position)
            symbol = load(byte_ids, byte)
            if not 0xC0 <= byte < 0xF0 or len(whole.ids) == 1:
                store(ids, count, symbol)
                count, position, before = count + (symbol != MISSING), position + 1, byte
                continue
            word = word_at(text, position)
            if byte < 0xE0:  # a branch, so that the next position need not wait for this byte
                number, length = load(whole.numbers, two_byte_code(text, position)), 2
            else:
                number, length = load(whole.numbers, three_byte_code(text, position)), 3
            position += length
            after = choose(position < end, word >> 8 * length & 0xFF, _NO_NEIGHBOUR)
            unsafe = get_bit(whole.conflicts, 512 * number + before)
            unsafe |= get_bit(whole.conflicts, 512 * number + 256 + after)
            store(ids, count, choose(unsafe, symbol, load(whole.ids, number)))
            store(ids, count + 1, load(byte_ids, word >> 8 & 0xFF))
            store(ids, count + 2, load(byte_ids, word >> 16 & 0xFF))
            count, before = count + choose(unsafe, length, 1), load(text, position - 1)
        store(initial.offsets, piece + 1, count)
    return initial


@implements(encode)
def bytes_to_symbols_with_spans(
    byte_ids: Int32s, widths: Bytes, scratch: Scratch, pieces: Pieces, with_offsets: bool
) -> Encoded:
    """Maps pieces to one symbol for each byte, with spans.

    The reference counts the `widths` of ByteLevel's characters, but not of those that the
    vocabulary lacks.
    """
    initial = allocate_encoded(scratch, len(pieces.begins), total_bytes(pieces), True)
    text, count = pieces.text, 0
    for piece in range(len(pieces.begins)):
        cursor, into = load(pieces.begins, piece), 0  # a byte, and how much of its width is used
        for position in range(load(pieces.begins, piece), load(pieces.ends, piece)):
            byte, first, last = load(text, position), cursor, cursor
            if load(byte_ids, byte) == MISSING:
                continue
            for _ in range(load(widths, byte)):
                last, into = cursor, into + 1
                if into == load(widths, load(text, cursor)):
                    cursor, into = cursor + 1, 0
            store(initial.ids, count, load(byte_ids, byte))
            set_span(initial.spans, count, first, last + 1)
            count += 1
        store(initial.offsets, piece + 1, count)
    return initial


@inline
def write_fallback(
    byte_ids: Int32s, text: Bytes, begin: int, end: int, ids: Int32s, at: int
) -> int:
    """Writes a <0xNN> token for each byte at ids[at:]. Returns the new `at`, or MISSING."""
    for position in range(begin, end):
        if at == MISSING or byte_ids[text[position]] == MISSING:
            return MISSING
        ids[at] = byte_ids[text[position]]
        at += 1
    return at


@implements(encode)
def characters_to_symbols(
    alphabet: Alphabet, scratch: Scratch, pieces: Pieces, with_offsets: bool
) -> Encoded:
    """Maps pieces to one symbol for each character, with byte fallback and unknown tokens.

    As in the reference, an unknown token waits for the next character that is in the vocabulary, so
    byte tokens overtake it; and spans run on from the piece's start, whatever text was lost.
    """
    byte_ids, prefix, suffix = alphabet.byte_ids, alphabet.prefix, alphabet.suffix
    room = total_bytes(pieces) * (1 + len(prefix) + len(suffix))
    initial, widths = (
        allocate_encoded(scratch, len(pieces.begins), room, with_offsets),
        empty(scratch, room, np.int32),
    )
    ids, forms = initial.ids, PREFIXED * (len(prefix) > 0) | SUFFIXED * (len(suffix) > 0)
    count = 0
    for piece in range(len(pieces.begins)):
        begin, end = load(pieces.begins, piece), load(pieces.ends, piece)
        position, waiting = begin, 0
        while position < end:
            code, length = read_character(pieces.text, position)
            position += length
            form = forms & (PREFIXED * (position - length > begin) | SUFFIXED * (position == end))
            symbol = look_up_pair(alphabet.characters, code, form)
            if symbol == NO_VALUE:
                at = write_fallback(byte_ids, prefix, 0, len(prefix) * (form & 1), ids, count)
                at = write_fallback(byte_ids, pieces.text, position - length, position, ids, at)
                at = write_fallback(byte_ids, suffix, 0, len(suffix) * (form >> 1), ids, at)
                if at != MISSING:
                    for index in range(count, at):
                        widths[index] = 1
                    count = at
                    continue
            if waiting and not (symbol == NO_VALUE and alphabet.fuse_unknown):
                ids[count], widths[count] = alphabet.unknown, waiting
                count, waiting = count + 1, 0
            if symbol != NO_VALUE:
                store(ids, count, symbol)
                store(widths, count, length)
                count += 1
            elif alphabet.unknown != MISSING:
                waiting += length
        if waiting:
            ids[count], widths[count] = alphabet.unknown, waiting
            count += 1
        for symbol in range(load(initial.offsets, piece) if with_offsets else count, count):
            set_span(initial.spans, symbol, begin, begin + load(widths, symbol))
            begin += load(widths, symbol)
        store(initial.offsets, piece + 1, count)
    return initial
