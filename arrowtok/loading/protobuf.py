"""Just enough of protobuf's wire format to read a SentencePiece model without its schema."""

from typing import Any

from arrowtok.errors import TokenizerError

_VARINT, _SIZED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}
_DAMAGED = "the SentencePiece model is cut off or damaged; download it again"


class Message:
    """Fields by number: integers for varints, bytes for the rest."""

    def __init__(self, data: bytes) -> None:
        self._fields: dict[int, list[int | bytes]] = {}
        position = 0
        while position < len(data):
            key, position = _varint(data, position)
            wire_type = key & 7
            value: int | bytes
            if wire_type == _VARINT:
                value, position = _varint(data, position)
            else:
                size = _FIXED_SIZES.get(wire_type)
                if wire_type == _SIZED:
                    size, position = _varint(data, position)
                if size is None or position + size > len(data):
                    raise TokenizerError(_DAMAGED)
                value, position = data[position : position + size], position + size
            self._fields.setdefault(key >> 3, []).append(value)

    def every(self, number: int, kind: type) -> list[Any]:
        values = self._fields.get(number, [])
        if not all(isinstance(value, kind) for value in values):
            raise TokenizerError(_DAMAGED)
        return values

    def integer(self, number: int, default: int = 0) -> int:
        return [default, *self.every(number, int)][-1]

    def data(self, number: int, default: bytes = b"") -> bytes:
        return [default, *self.every(number, bytes)][-1]

    def text(self, number: int, default: str = "") -> str:
        try:
            return self.data(number, default.encode()).decode()
        except UnicodeDecodeError:
            raise TokenizerError(_DAMAGED) from None

    def message(self, number: int) -> "Message":
        """A message that must be there. Later copies of it add to the first."""
        if not (parts := self.every(number, bytes)):
            raise TokenizerError(_DAMAGED)
        return Message(b"".join(parts))


def _varint(data: bytes, position: int) -> tuple[int, int]:
    value = 0
    for index, byte in enumerate(data[position : position + 10]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, position + index + 1
    raise TokenizerError(_DAMAGED)
