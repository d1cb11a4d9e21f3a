"""Replaces each character with a string of its own, from a table."""

from typing import NamedTuple

from arrowtok.kernels.arrays import Bytes, Int32s, Int64s
from arrowtok.kernels.encode.stages import Window, rewrite
from arrowtok.kernels.memory import (
    BLOCK,
    block_at,
    clear_lowest_bit,
    copy,
    copy_16,
    load,
    lowest_bit,
    store,
    store_block,
)
from arrowtok.kernels.normalize.output import NO_ROOM, finish_output, new_output
from arrowtok.kernels.normalize.quick_check import match_leads
from arrowtok.kernels.runtime.decorators import routine
from arrowtok.kernels.runtime.scratch import Scratch
from arrowtok.kernels.runtime.steps import implements
from arrowtok.kernels.utf8 import read_character

WIDE_COPY = 16


class CharacterMap(NamedTuple):
    """A replacement string for each code point.

    Every character up to the last of `leads` has an entry, if only itself, which saves a branch.
    """

    leads: Bytes  # (low, high) pairs that cover the first byte of each character that changes
    starts: Int32s  # code point c becomes strings[starts[c] : starts[c + 1]]
    strings: Bytes  # and WIDE_COPY bytes of padding


@routine
def _write_text(
    text: Bytes, bounds: Int64s, tokens: Int32s, out: Bytes, new_bounds: Int64s, table: CharacterMap
) -> int:
    # Copies are of fixed width, and the next one overwrites the excess.
    size, room = 0, len(out) - 2 * BLOCK
    for segment in range(len(tokens)):
        position, end = load(bounds, segment), load(bounds, segment + 1)
        for start in range(position, end, BLOCK):
            if size > room:
                return NO_ROOM
            found = match_leads(text, start, end, table.leads) if load(tokens, segment) < 0 else 0
            while found:
                at = start + lowest_bit(found)
                found = clear_lowest_bit(found)
                store_block(out, size, block_at(text, position))
                size += at - position
                code, length = load(text, at), 1
                if code >= 0x80:  # predictable: what a table changes in one text is mostly alike
                    code, length = read_character(text, at)
                position = at + length
                string = load(table.starts, code)
                new_length = load(table.starts, code + 1) - string
                if size + new_length > room:
                    return NO_ROOM
                copy_16(out, size, table.strings, string)
                if new_length > WIDE_COPY:
                    copy(out, size, table.strings, string, new_length)
                size += new_length
            store_block(out, size, block_at(text, position))
            rest = max(min(start + BLOCK, end) - position, 0)
            size, position = size + rest, position + rest
        store(new_bounds, segment + 1, size)
    return size


@routine
def _write_origins(
    text: Bytes, bounds: Int64s, tokens: Int32s, origins: Int32s, starts: Int32s, out: Int32s
) -> None:
    """Gives each byte that was written the origin of the character that it came from."""
    size = 0
    for segment in range(len(tokens)):
        position = load(bounds, segment)
        while position < load(bounds, segment + 1):
            origin = load(origins, position)
            code, length = read_character(text, position)
            position += length
            if load(tokens, segment) < 0 and code + 1 < len(starts):
                length = load(starts, code + 1) - load(starts, code)
            while length:
                store(out, size, origin)
                size, length = size + 1, length - 1


@implements(rewrite)
def replace_characters(table: CharacterMap, scratch: Scratch, window: Window) -> Window:
    text, old_bounds, tokens, _, old_origins = window
    out, bounds, origins = new_output(scratch, window)
    size = _write_text(text, old_bounds, tokens, out, bounds, table)
    if size > 0 and len(origins):
        _write_origins(text, old_bounds, tokens, old_origins, table.starts, origins)
    return finish_output(scratch, window, size, out, bounds, origins)
