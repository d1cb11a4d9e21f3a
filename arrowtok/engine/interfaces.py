"""The engine's input, and the protocols of the stages before the model."""

from typing import Literal, NamedTuple, Protocol

from arrowtok.kernels.arrays import Bytes, Int64s
from arrowtok.kernels.runtime.steps import Step

ALWAYS_SPLIT: Literal["split"] = "split"


class Texts(NamedTuple):
    """Rows without nulls. Row i is data[offsets[i] : offsets[i + 1]], not yet known to be UTF-8."""

    data: Bytes  # read-only
    offsets: Int64s  # rising and within the data; the first need not be 0


class Boundary(NamedTuple):
    """Two adjacent characters, between which a long row might be split."""

    left: str
    right: str


class Normalizer(Protocol):
    name: str  # as in tokenizer.json
    path: str  # how it runs, for `explain`: "kernel", "automaton" or "regex"

    def step(self) -> Step:
        """Returns a step that implements `rewrite`."""

    def map_boundary(self, boundary: Boundary) -> Boundary | None:
        """Returns the characters that meet at a boundary after normalizing.

        Returns None unless the two sides are proved independent.

        Independent means: for any `a` that ends in boundary.left and any `b` that begins with
        boundary.right, normalize(a + b) is normalize(a) followed by something that depends on b
        alone.
        """


class PreTokenizer(Protocol):
    name: str
    path: str

    def step(self) -> Step:
        """Returns a step that implements `pre_tokenize`."""

    def map_boundary(self, boundary: Boundary) -> Boundary | Literal["split"] | None:
        """Returns what becomes of a boundary inside a piece, whatever text surrounds it.

        That is ALWAYS_SPLIT if a piece always ends there, or the new boundary if none ever does; in
        both cases only when neither side can change how the other is split. Otherwise it is None.
        """
