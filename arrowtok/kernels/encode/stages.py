"""The types and interfaces of the stages before the model, and the step that chains them."""

from typing import NamedTuple

import numpy as np

from arrowtok.kernels.arrays import Bitmap, Int32s, Int64s, Text
from arrowtok.kernels.bitmaps import make_bitmap
from arrowtok.kernels.memory import load, store
from arrowtok.kernels.runtime.decorators import routine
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


class PreTokenized(NamedTuple):
    """A window, and where its pieces start.

    Splitters also run over the segments that are added tokens, but nothing reads their pieces.
    """

    window: Window
    starts: Bitmap  # where each piece starts, and the end of the text
    removed: Bitmap  # the bytes of the pieces that were thrown away; empty if none can be


@interface
def rewrite(step: int, scratch: Scratch, window: Window) -> Window:
    """Interface: finds added tokens, or rewrites each TEXT segment and copies the others."""
    raise NotImplementedError


@interface
def pre_tokenize(step: int, scratch: Scratch, current: PreTokenized) -> PreTokenized:
    """Interface: splits a window's pieces further, or rewrites them."""
    raise NotImplementedError


@interface
def prepare(step: int, scratch: Scratch, text: Text, bounds: Int64s) -> PreTokenized:
    """Interface: runs every stage before the model on the rows text[bounds[i] : bounds[i + 1]]."""
    raise NotImplementedError


@implements(prepare)
def run_stages(
    rewrites: Int64s, pre_tokenizers: Int64s, scratch: Scratch, text: Text, bounds: Int64s
) -> PreTokenized:
    """Makes a window of the rows, and runs the `rewrites` and then the `pre_tokenizers` on it."""
    tokens, rows = empty(scratch, len(bounds), np.int32), empty(scratch, len(bounds), np.int64)
    for row in range(len(bounds)):
        store(tokens, row, TEXT)
        store(rows, row, row)
    window = Window(text, bounds, tokens[:-1], rows, empty(scratch, 0, np.int32))
    for index in range(len(rewrites)):
        window = rewrite(load(rewrites, index), scratch, window)
    starts = make_bitmap(scratch, window.bounds)
    return run_pre_tokenizers(
        pre_tokenizers, scratch, PreTokenized(window, starts, empty(scratch, 0, np.int64))
    )


@routine
def run_pre_tokenizers(steps: Int64s, scratch: Scratch, current: PreTokenized) -> PreTokenized:
    for index in range(len(steps)):
        current = pre_tokenize(load(steps, index), scratch, current)
    return current
