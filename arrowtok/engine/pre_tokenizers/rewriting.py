"""The pre-tokenizers' steps that change the text of pieces."""

import numpy as np

from arrowtok import spec
from arrowtok.engine import normalizers
from arrowtok.engine.pre_tokenizers.divided import Divided
from arrowtok.engine.window import UNTRACED, Seam, Window
from arrowtok.kernels import markers
from arrowtok.kernels.arrays import frozen
from arrowtok.kernels.bitmaps import new_bitmap
from arrowtok.kernels.markers import Marker, Rewritten, mark_words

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

    def __call__(self, divided: Divided) -> Divided:
        window, (pieces, layout) = divided.window, divided.pieces()
        spaces = int(np.count_nonzero(window.text == self._marker.replaces))
        room = len(window.text) + (spaces + len(pieces.begins)) * self._marker.length
        out = Rewritten(
            text=np.empty(room + markers.OVERHANG, np.uint8),
            origins=np.empty(room, np.int32) if len(window.origins) else UNTRACED,
            starts=new_bitmap(room),
            bounds=np.empty(len(window.bounds), np.int64),
        )
        size = mark_words(self._marker, pieces, layout, window.bounds, window.origins, out)
        text, origins = frozen(out.text[:size]), out.origins[:size]
        marked = Window(text, out.bounds, window.tokens, window.rows, origins)
        return Divided(marked, out.starts[: (size >> 6) + 2])

    def carry(self, seam: Seam) -> Seam:
        return Seam(*(side.replace(" ", self._character) for side in seam))


class ByteCharacters:
    """Writes each byte as ByteLevel's character for it, for what cannot read the bytes directly."""

    name, path = "ByteLevel", "kernel"

    def __init__(self) -> None:
        self._close_gaps = WordMarker(self.name, " ", "never")
        (self._normalizer,) = normalizers.build(spec.ByteLevel())

    def __call__(self, divided: Divided) -> Divided:
        divided = self._close_gaps(divided)
        window, (pieces, layout) = divided.window, divided.pieces()
        # The normalizer works by segment, so each piece is made one for the moment.
        bounds = np.append(pieces.begins, len(window.text)).astype(np.int64)
        tokens = np.repeat(window.tokens, np.diff(layout.firsts))
        written = self._normalizer(window._replace(bounds=bounds, tokens=tokens))
        restored = written._replace(bounds=written.bounds[layout.firsts], tokens=window.tokens)
        return Divided(restored, Divided.by_segment(written).starts)

    def carry(self, seam: Seam) -> Seam | None:
        return self._normalizer.carry(seam)
