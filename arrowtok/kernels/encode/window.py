"""What the stages before the model hand to one another."""

from typing import NamedTuple

import numpy as np

from arrowtok.kernels.arrays import Bitmap, Int32s, Int64s, Text
from arrowtok.kernels.bitmaps import bitmap_of
from arrowtok.kernels.memory import load, store
from arrowtok.kernels.runtime.jit import routine
from arrowtok.kernels.runtime.scratch import Scratch, empty
from arrowtok.kernels.runtime.steps import implements, interface

TEXT = -1  # in Window.tokens: the segment is ordinary text. Kernels test for a negative id.


class Window(NamedTuple):
    """Consecutive rows of valid UTF-8, divided into segments by the added tokens found so far.

    Rows "a<s>b" and "c" are text b"a<s>bc", bounds [0, 1, 4, 5, 6], tokens [TEXT, 1, TEXT, TEXT]
    and rows [0, 3, 4]. Segments may be empty. Every stage treats each segment on its own.
    """

    text: Text
    bounds: Int64s  # segment i is text[bounds[i] : bounds[i + 1]]; they cover the text
    tokens: Int32s  # for each segment, the id of the added token that it is, or TEXT
    rows: Int64s  # row r is segments rows[r] .. rows[r + 1] - 1
    # For each byte, the index, in its original row, of the character that it stands for,
    # or ~index for the empty span before that character. Empty unless offsets are wanted.
    origins: Int32s


class Divided(NamedTuple):
    """Splitters also run over the segments that are added tokens; nothing reads their pieces."""

    window: Window
    starts: Bitmap  # where each piece starts, and the end of the text
    removed: Bitmap  # the bytes of the pieces that were thrown away; empty if none can be


@interface
def rewrite(step: int, scratch: Scratch, window: Window) -> Window:
    """Finds added tokens; or rewrites each TEXT segment, and copies the others."""
    raise NotImplementedError


@interface
def divide(step: int, scratch: Scratch, divided: Divided) -> Divided:
    raise NotImplementedError


@interface
def prepare(step: int, scratch: Scratch, text: Text, bounds: Int64s) -> Divided:
    """All that comes before the model, for the rows text[bounds[i] : bounds[i + 1]]."""
    raise NotImplementedError


@implements(prepare)
def in_stages(
    rewrites: Int64s, divisions: Int64s, scratch: Scratch, text: Text, bounds: Int64s
) -> Divided:
    tokens, rows = empty(scratch, len(bounds), np.int32), empty(scratch, len(bounds), np.int64)
    for row in range(len(bounds)):
        store(tokens, row, TEXT)
        store(rows, row, row)
    window = Window(text, bounds, tokens[:-1], rows, empty(scratch, 0, np.int32))
    for index in range(len(rewrites)):
        window = rewrite(load(rewrites, index), scratch, window)
    starts = bitmap_of(scratch, window.bounds)
    return divided_by(divisions, scratch, Divided(window, starts, empty(scratch, 0, np.int64)))


@routine
def divided_by(steps: Int64s, scratch: Scratch, divided: Divided) -> Divided:
    for index in range(len(steps)):
        divided = divide(load(steps, index), scratch, divided)
    return divided
