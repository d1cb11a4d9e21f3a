"""What the stages of the engine hand to one another."""

from typing import NamedTuple, Protocol

import numpy as np

from arrowtok.kernels.arrays import Bytes, Int32s, Int64s

TEXT = -1  # in Window.tokens: the segment is ordinary text. Kernels test for a negative id.
UNTRACED: Int32s = np.empty(0, np.int32)


class Texts(NamedTuple):
    """Rows without nulls. Row i is data[offsets[i] : offsets[i + 1]], not yet known to be UTF-8."""

    data: Bytes  # read-only
    offsets: Int64s  # rising and within the data; the first need not be 0


class Window(NamedTuple):
    """Consecutive rows of valid UTF-8, divided into segments by the added tokens found so far.

    Rows "a<s>b" and "c" are text b"a<s>bc", bounds [0, 1, 4, 5, 6], tokens [TEXT, 1, TEXT, TEXT]
    and rows [0, 3, 4]. Segments may be empty. Every stage treats each segment on its own.
    """

    text: Bytes  # read-only
    bounds: Int64s  # segment i is text[bounds[i] : bounds[i + 1]]; they cover the text
    tokens: Int32s  # for each segment, the id of the added token that it is, or TEXT
    rows: Int64s  # row r is segments rows[r] .. rows[r + 1] - 1
    # For each byte, the index, in its original row, of the character that it stands for,
    # or ~index for the empty span before that character. Empty unless offsets are wanted.
    origins: Int32s = UNTRACED


class Seam(NamedTuple):
    """Two neighbouring characters, between which a long row might be divided."""

    left: str
    right: str


class Normalizer(Protocol):
    name: str  # as in tokenizer.json
    path: str  # how it runs, for `explain`: "kernel", "automaton" or "regex"

    def __call__(self, window: Window) -> Window:
        """Rewrites each TEXT segment, and copies the others."""

    def carry(self, seam: Seam) -> Seam | None:
        """The characters that meet at this seam afterwards; None unless proved independent.

        Independent means: for any `a` that ends in seam.left and any `b` that begins with
        seam.right, normalize(a + b) is normalize(a) followed by something that depends on b alone.
        """
