"""The pre-tokenizers' steps that change the text of pieces."""

import functools

from arrowtok.engine import normalizers
from arrowtok.engine.interfaces import Boundary, Normalizer
from arrowtok.kernels.runtime.steps import Step
from arrowtok.kernels.split import markers
from arrowtok.kernels.split.markers import Marker, rewrite_pieces, write_word_markers
from arrowtok.loading import spec

_SCHEMES = {"never": markers.NEVER, "first": markers.FIRST, "always": markers.ALWAYS}
_SPACE = 0x20


class WordMarker:
    """Writes `character` for each space, and in front of the pieces that `scheme` names."""

    path = "kernel"

    def __init__(self, name: str, character: str, scheme: str) -> None:
        self.name, self._character, self.needs_origins = name, character, scheme == "first"
        encoded, replaces = character.encode(), markers.NO_BYTE if character == " " else _SPACE
        self._marker = Marker(
            int.from_bytes(encoded, "little"), len(encoded), _SCHEMES[scheme], replaces
        )

    def step(self) -> Step:
        return write_word_markers(self._marker)

    def map_boundary(self, boundary: Boundary) -> Boundary:
        return Boundary(*(side.replace(" ", self._character) for side in boundary))


class ByteCharacters:
    """Writes each byte as ByteLevel's character for it, for what cannot read the bytes directly."""

    name, path = "ByteLevel", "kernel"

    @functools.cached_property
    def _normalizer(self) -> Normalizer:
        return normalizers.build(spec.ByteLevel())[0]

    def step(self) -> Step:
        return rewrite_pieces(self._normalizer.step())

    def map_boundary(self, boundary: Boundary) -> Boundary | None:
        return self._normalizer.map_boundary(boundary)
