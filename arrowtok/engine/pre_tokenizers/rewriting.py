"""The pre-tokenizers' steps that change the text of pieces."""

import functools

from arrowtok.engine import normalizers
from arrowtok.engine.window import Normalizer, Seam
from arrowtok.kernels.runtime.steps import Step
from arrowtok.kernels.split import markers
from arrowtok.kernels.split.markers import Marker, mark_words, rewrite_pieces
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
        return mark_words(self._marker)

    def carry(self, seam: Seam) -> Seam:
        return Seam(*(side.replace(" ", self._character) for side in seam))


class ByteCharacters:
    """Writes each byte as ByteLevel's character for it, for what cannot read the bytes directly."""

    name, path = "ByteLevel", "kernel"

    @functools.cached_property
    def _normalizer(self) -> Normalizer:
        return normalizers.build(spec.ByteLevel())[0]

    def step(self) -> Step:
        return rewrite_pieces(self._normalizer.step())

    def carry(self, seam: Seam) -> Seam | None:
        return self._normalizer.carry(seam)
