"""The 256 visible characters in which a byte-level vocabulary spells bytes: "Ġ" is a space."""

import codecs

_VISIBLE = {*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)}
_HIDDEN = [byte for byte in range(256) if byte not in _VISIBLE]

ALPHABET = "".join(chr(b if b in _VISIBLE else 256 + _HIDDEN.index(b)) for b in range(256))
_ENCODING = codecs.charmap_build(ALPHABET)


def bytes_to_token(data: bytes) -> str:
    """Writes bytes as a token of a byte-level vocabulary."""
    return codecs.charmap_decode(data, "strict", ALPHABET)[0]


def token_to_bytes(token: str) -> bytes | None:
    """Reads a byte-level token as bytes. None if it has a character outside the alphabet."""
    try:
        return codecs.charmap_encode(token, "strict", _ENCODING)[0]
    except UnicodeEncodeError:
        return None
