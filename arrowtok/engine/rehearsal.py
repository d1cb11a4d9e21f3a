"""Runs the engine's later stages on a few words, which leaves their machine code in the cache.

`startup.compile_ahead` starts this in helpers: `python -m arrowtok.engine.rehearsal I N` takes
every Nth stage, from I on.
"""

import sys

import numpy as np

from arrowtok import spec
from arrowtok.engine import pre_tokenizers
from arrowtok.engine.added_tokens import AddedTokens
from arrowtok.engine.cached_model import gather
from arrowtok.engine.compiled import as_stored
from arrowtok.engine.models.base import Vocabulary, room_for
from arrowtok.engine.piece_cache import PieceCache
from arrowtok.engine.pre_tokenizers.divided import Divided
from arrowtok.engine.window import TEXT, Window
from arrowtok.kernels.arrays import as_bytes
from arrowtok.kernels.unspaced import cut_unspaced
from arrowtok.tables.strings import pack_text
from arrowtok.tables.unspaced import build_gaps

WORDS = b"a b"
WINDOW = Window(
    as_bytes(WORDS), np.array([0, len(WORDS)]), np.full(1, TEXT, np.int32), np.arange(2)
)


def _split() -> None:
    steps, _ = pre_tokenizers.build(spec.ByteLevel(add_prefix_space=False), True)
    as_stored(steps[0])(Divided.by_segment(WINDOW)).pieces()


def _find_added_tokens() -> None:
    token = spec.AddedToken(0, "a", False, False, False, False, False)
    as_stored(AddedTokens({"a": token}))(WINDOW, False)


def _look_up() -> None:
    seeds = as_stored(Vocabulary.of({WORDS.decode(): 0}))
    pieces, layout = Divided.by_segment(WINDOW).pieces()
    found = PieceCache(lambda pieces: room_for(pieces, 0), seeds, 0, 0).find(pieces)
    gather(found, layout.firsts, layout.tokens)


def _cut() -> None:
    tokens = pack_text(["漢字"])
    starts = Divided.by_segment(WINDOW).starts
    cut_unspaced(as_stored(build_gaps(tokens, pack_text([]))), WINDOW.text, starts)


# What one helper does first, the run itself would reach last or take longest over.
STAGES = [_split, _look_up, _cut, _find_added_tokens]


if __name__ == "__main__":
    for stage in STAGES[int(sys.argv[1]) :: int(sys.argv[2])]:
        stage()
