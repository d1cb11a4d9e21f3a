"""Folds a chain of decoders into the kernel's table, if the chain has this form:

any TOKENWISE steps; ByteLevel or ByteFallback; Fuse; a Strip of the whole row

Each part is optional. Llama 2 has all four.
"""

from itertools import takewhile

from arrowtok.engine.decoders import steps, tables
from arrowtok.engine.decoders.tables import Text
from arrowtok.kernels.arrays import Bytes
from arrowtok.kernels.tokens.decode import FIRST, LAST, MISSING, DecodeTable
from arrowtok.loading import spec

_NO_STRIP = spec.StripDecoder(" ", 0, 0)


def table_for(chain: list[spec.Decoder], tokens: list[str], flags: Bytes) -> DecodeTable | None:
    tokenwise = list(takewhile(lambda step: isinstance(step, steps.TOKENWISE), chain))
    rest = chain[len(tokenwise) :]
    to_bytes = (
        rest.pop(0) if rest and type(rest[0]) in (spec.ByteLevel, spec.ByteFallback) else None
    )
    is_fused = isinstance(to_bytes, spec.ByteLevel) or rest[:1] == [spec.Fuse()]
    match [step for step in rest if step != spec.Fuse()]:
        case []:
            strip = _NO_STRIP
        case [spec.StripDecoder() as strip] if is_fused and strip.content.isascii():
            pass
        case _:
            return None

    kinds = {type(step) for step in tokenwise}
    matters = FIRST * bool(kinds & {spec.Metaspace, spec.WordPieceDecoder})
    matters |= LAST * (spec.BPEDecoder in kinds)
    places = [place & matters for place in range((FIRST | LAST) + 1)]
    distinct = sorted(set(places))
    texts = [_texts(tokenwise, to_bytes, tokens, place) for place in distinct]
    if isinstance(to_bytes, spec.ByteFallback) and any(_has_empty(t, flags) for t in texts):
        return None  # an empty token ends a run of bytes, and validating the row would miss that
    return tables.build(texts, [distinct.index(place) for place in places], flags, strip)


def _texts(
    tokenwise: list[spec.Decoder], to_bytes: spec.Decoder | None, tokens: list[str], place: int
) -> list[Text]:
    for step in tokenwise:
        tokens = steps.rewrite(step, tokens, bool(place & FIRST), bool(place & LAST))
    if isinstance(to_bytes, spec.ByteLevel):
        return [steps.byte_level_text(token) for token in tokens]
    if isinstance(to_bytes, spec.ByteFallback):
        return [t.encode() if (byte := steps.fallback_byte(t)) is None else byte for t in tokens]
    return [token.encode() for token in tokens]


def _has_empty(texts: list[Text], flags: Bytes) -> bool:
    return any(text == b"" and not flags[id] & MISSING for id, text in enumerate(texts))
