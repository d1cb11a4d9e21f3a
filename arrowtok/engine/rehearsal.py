"""Compiles the steps that a run reaches last, which leaves their machine code in the cache.

`startup.compile_ahead` starts this in helpers: `python -m arrowtok.engine.rehearsal I N` takes
every Nth step, from I on. Only the types of these steps' tables matter.
"""

import sys

import numpy as np

from arrowtok import spec
from arrowtok.engine import pre_tokenizers
from arrowtok.kernels.cuts import Joins, encode_in_parts
from arrowtok.kernels.emit import gathered
from arrowtok.kernels.piece_cache import find_cached
from arrowtok.kernels.piece_log import Log
from arrowtok.kernels.rows import encode_window
from arrowtok.kernels.steps import Step
from arrowtok.kernels.unspaced import Gaps, cut_unspaced
from arrowtok.kernels.window import in_stages

ANY_STEP = 0
BYTES, INT32S, INT64S = (np.empty(0, kind) for kind in (np.uint8, np.int32, np.int64))


def steps() -> list[Step]:
    """The run itself starts at the other end."""
    (splitter,), _ = pre_tokenizers.build(spec.ByteLevel(add_prefix_space=False), True)
    return [
        find_cached(INT32S, Log(INT32S, INT32S.view(np.uint32), INT64S), ANY_STEP, ANY_STEP),
        encode_in_parts(Joins(INT64S, 0, BYTES), INT64S, gathered(ANY_STEP), ANY_STEP),
        cut_unspaced(Gaps(INT64S, INT64S, BYTES)),
        *reversed([*splitter.step().reached()]),
        in_stages([], []),
        encode_window(ANY_STEP, ANY_STEP, INT32S, INT32S, False),
    ]


if __name__ == "__main__":
    for step in steps()[int(sys.argv[1]) :: int(sys.argv[2])]:
        step.link()
