"""Small kernels for character offsets."""

from arrowtok.kernels.arrays import Bytes, Int32s, Int64s
from arrowtok.kernels.jit import kernel
from arrowtok.kernels.memory import load, store
from arrowtok.kernels.pieces import Pieces
from arrowtok.kernels.sets import contains
from arrowtok.kernels.utf8 import is_continuation, read_character


@kernel
def number_characters(text: Bytes, bounds: Int64s, origins: Int32s) -> None:
    """Gives each byte the index of its character in its row."""
    for row in range(len(bounds) - 1):
        character = -1
        for position in range(bounds[row], bounds[row + 1]):
            character += not is_continuation(load(text, position))
            store(origins, position, character)


@kernel
def count_blanks(blank: Int64s, pieces: Pieces, counts: Int32s) -> None:
    """How many of each piece's first characters, and of its last, are in the set `blank`."""
    for piece in range(len(pieces.begins)):
        position, characters, leading, trailing = load(pieces.begins, piece), 0, 0, 0
        while position < pieces.ends[piece]:
            code, length = read_character(pieces.text, position)
            trailing = trailing + 1 if contains(blank, code) else 0
            position, characters = position + length, characters + 1
            leading += trailing == characters
        counts[piece, 0], counts[piece, 1] = leading, trailing
