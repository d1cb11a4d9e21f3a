"""WordPiece: the longest token that fits, again and again; or one unknown for the whole word."""

from typing import NamedTuple

from arrowtok.kernels.arrays import Bytes, Int32s
from arrowtok.kernels.models.pieces import (
    Encoded,
    Pieces,
    allocate_encoded,
    encode,
    set_span,
    total_bytes,
)
from arrowtok.kernels.models.trie import ABSENT, ROOT, child, longest_key
from arrowtok.kernels.runtime.scratch import Scratch
from arrowtok.kernels.runtime.steps import implements
from arrowtok.kernels.utf8 import is_continuation


class WordPieceTables(NamedTuple):
    trie: Int32s
    prefix: Bytes  # "##"
    unknown: int
    max_characters: int


@implements(encode)
def encode_wordpiece(
    model: WordPieceTables, scratch: Scratch, pieces: Pieces, with_offsets: bool
) -> Encoded:
    """Encodes each piece by greedy longest match, or as one unknown token if that fails."""
    encoded = allocate_encoded(scratch, len(pieces.begins), total_bytes(pieces), with_offsets)
    continuing = ROOT
    for byte in model.prefix:
        if continuing != ABSENT:
            continuing = child(model.trie, continuing, byte)
    count = 0
    for piece in range(len(pieces.begins)):
        begin, end = pieces.begins[piece], pieces.ends[piece]
        characters = end - begin
        if characters > model.max_characters:
            for position in range(begin, end):
                characters -= is_continuation(pieces.text[position])
        first, position = count, begin
        node = ROOT if characters <= model.max_characters else ABSENT
        while position < end and node != ABSENT:
            token, stop = longest_key(model.trie, node, pieces.text, position, end)
            encoded.ids[count] = token
            if with_offsets:
                set_span(encoded.spans, count, position, stop)
            count, position = count + 1, stop
            node = ABSENT if token == ABSENT else continuing
        if position < end:
            encoded.ids[first], count = model.unknown, first + 1
            if with_offsets:
                set_span(encoded.spans, first, begin, end)
        encoded.offsets[piece + 1] = count
    return encoded


@implements(encode)
def encode_as_unknown(
    unknown: int, scratch: Scratch, pieces: Pieces, with_offsets: bool
) -> Encoded:
    """Encodes every piece as the unknown token, for the words that WordLevel lacks."""
    encoded = allocate_encoded(scratch, len(pieces.begins), len(pieces.begins), True)
    for piece in range(len(pieces.begins)):
        encoded.ids[piece], encoded.offsets[piece + 1] = unknown, piece + 1
        set_span(encoded.spans, piece, pieces.begins[piece], pieces.ends[piece])
    return encoded
