"""What the engine takes, and what it asks of each stage before the model."""

from typing import Literal, NamedTuple, Protocol

from arrowtok.kernels.arrays import Bytes, Int64s
from arrowtok.kernels.runtime.steps import Step

PARTED: Literal["parted"] = "parted"


class Texts(NamedTuple):
    """Rows without nulls. Row i is data[offsets[i] : offsets[i + 1]], not yet known to be UTF-8."""

    data: Bytes  # read-only
    offsets: Int64s  # rising and within the data; the first need not be 0


class Seam(NamedTuple):
    """Two neighbouring characters, between which a long row might be divided."""

    left: str
    right: str


class Normalizer(Protocol):
    name: str  # as in tokenizer.json
    path: str  # how it runs, for `explain`: "kernel", "automaton" or "regex"

    def step(self) -> Step:
        """It implements `kernels.window.rewrite`."""

    def carry(self, seam: Seam) -> Seam | None:
        """The characters that meet at this seam afterwards; None unless proved independent.

        Independent means: for any `a` that ends in seam.left and any `b` that begins with
        seam.right, normalize(a + b) is normalize(a) followed by something that depends on b alone.
        """


class PreTokenizer(Protocol):
    name: str
    path: str

    def step(self) -> Step:
        """It implements `kernels.window.divide`."""

    def carry(self, seam: Seam) -> Seam | Literal["parted"] | None:
        """What becomes of a seam inside a piece, whatever text surrounds it.

        PARTED if a piece always ends there; the seam if none ever does; in both cases only when
        neither side can change how the other is split. Otherwise None.
        """
