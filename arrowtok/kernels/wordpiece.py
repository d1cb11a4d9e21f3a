"""WordPiece: the longest token that fits, again and again; or one unknown for the whole word."""

from typing import NamedTuple

from arrowtok.kernels.arrays import Bytes, Int32s
from arrowtok.kernels.jit import kernel
from arrowtok.kernels.pieces import Encoded, Pieces
from arrowtok.kernels.trie import ABSENT, ROOT, child, longest_key
from arrowtok.kernels.utf8 import is_continuation


class WordPieces(NamedTuple):
    trie: Int32s
    prefix: Bytes  # "##"
    unknown: int
    most_characters: int


@kernel
def match_longest(model: WordPieces, pieces: Pieces, encoded: Encoded, spans: Int32s) -> None:
    continuing = ROOT
    for byte in model.prefix:
        if continuing != ABSENT:
            continuing = child(model.trie, continuing, byte)
    count = encoded.offsets[0] = 0
    for piece in range(len(pieces.begins)):
        begin, end = pieces.begins[piece], pieces.ends[piece]
        characters = end - begin
        if characters > model.most_characters:
            for position in range(begin, end):
                characters -= is_continuation(pieces.text[position])
        first, position = count, begin
        node = ROOT if characters <= model.most_characters else ABSENT
        while position < end and node != ABSENT:
            token, stop = longest_key(model.trie, node, pieces.text, position, end)
            encoded.ids[count], spans[count, 0], spans[count, 1] = token, position, stop
            count, position = count + 1, stop
            node = ABSENT if token == ABSENT else continuing
        if position < end:
            encoded.ids[first], spans[first, 0], spans[first, 1] = model.unknown, begin, end
            count = first + 1
        encoded.offsets[piece + 1] = count
