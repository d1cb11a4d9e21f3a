"""Reads tokenizer.json to the same effect as the reference's reader, quirks included."""

import math
from collections.abc import Sequence
from typing import Any, TypeVar

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from arrowtok.errors import TokenizerError
from arrowtok.loading import components, spec

Decoded = TypeVar("Decoded")

_POWERS_OF_TEN = [float(f"1e{exponent}") for exponent in range(309)]
_MODELS: dict[str, Any] = {
    model.__name__: model for model in (spec.BPE, spec.WordPiece, spec.WordLevel, spec.Unigram)
}


class _Padding(Struct):
    pad_token: str | None = None


class _File(Struct):
    model: Raw
    version: str = "1.0"
    added_tokens: list[spec.AddedToken] = []
    normalizer: Any = None
    pre_tokenizer: Any = None
    post_processor: Any = None
    decoder: Any = None
    padding: _Padding | None = None


def read(content: bytes, *, live: bool = False, more: Sequence[spec.AddedToken] = ()) -> spec.Spec:
    """With `live`, the content is an object's account of itself: its ids and scores are final."""
    file = _decode(content, _File, "not a tokenizer.json, or a damaged one")
    if file.version != "1.0":
        raise TokenizerError(f"format version {file.version!r} is not supported, only '1.0'")
    model = _model(file.model, live)
    return spec.Spec(
        model=model,
        added_tokens=file.added_tokens if live else _numbered([*file.added_tokens, *more], model),
        normalizer=components.NORMALIZER.read(file.normalizer),
        pre_tokenizer=components.PRE_TOKENIZER.read(file.pre_tokenizer),
        post_processor=components.POST_PROCESSOR.read(file.post_processor),
        decoder=_decoder(file.decoder),
        settings=spec.Settings(pad_token=file.padding.pad_token if file.padding else None),
    )


def _decode(content: bytes | Raw, kind: type[Decoded], complaint: str, **options: Any) -> Decoded:
    try:
        return msgspec.json.Decoder(kind, **options).decode(content)
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise TokenizerError(f"{complaint}: {components.printable(error)}") from None


def _decoder(value: Any) -> spec.Decoder | None:
    try:
        return components.DECODER.read(value)
    except TokenizerError as error:
        return spec.UnreadableDecoder(str(error))


def _model(content: Raw, live: bool) -> spec.Model:
    fields = _decode(content, dict[str, Raw], "malformed model")
    name = _decode(fields["type"], str, "malformed model") if "type" in fields else _kind(fields)
    if name not in _MODELS:
        raise TokenizerError(f"model {name!r} is not supported, only {', '.join(_MODELS)}")
    complaint = f"malformed {name} model"
    model = _decode(content, _MODELS[name], complaint)
    if isinstance(model, spec.BPE):
        if model.dropout:
            raise TokenizerError(
                f"BPE dropout ({model.dropout}) makes ids random and is not supported; "
                "set the model's `dropout` to null"
            )
        return replace(model, merges=_pairs(model.merges))
    if isinstance(model, spec.Unigram):
        if model.unk_id is not None and model.unk_id >= len(model.vocab):
            raise TokenizerError(f"{complaint}: unk_id {model.unk_id} is outside the vocabulary")
        if len(model.vocab) > spec.MAX_ID + 1:
            raise TokenizerError(f"the vocabulary has over {spec.MAX_ID + 1:,} tokens, the limit")
        if not live:
            scored = _decode(fields["vocab"], list[tuple[str, Any]], complaint, float_hook=_score)
            return replace(model, vocab=[(piece, float(score)) for piece, score in scored])
    return model


def _kind(fields: dict[str, Raw]) -> str:
    """Older files do not say which model they hold."""
    if "merges" in fields:
        return "BPE"
    if "max_input_chars_per_word" in fields and "continuing_subword_prefix" in fields:
        return "WordPiece"
    return "WordLevel" if "unk_token" in fields else "Unigram"


def _pairs(merges: list[Any]) -> list[Any]:
    pairs = [
        tuple(merge.split(" ")) if isinstance(merge, str) else merge
        for merge in merges
        if not (isinstance(merge, str) and merge.startswith("#version"))
    ]
    if set(map(len, pairs)) - {2}:
        line = next(" ".join(pair) for pair in pairs if len(pair) != 2)
        raise TokenizerError(f"malformed BPE model: merge {line[:80]!r} is not two tokens")
    if len(pairs) > spec.MAX_MERGES:
        raise TokenizerError(f"the model has over {spec.MAX_MERGES:,} merges, the limit")
    return pairs


def _score(literal: str) -> float:
    """The float that the reference reads, which is not always the nearest, and decides ties.

    It gathers as many digits as fit in 64 bits, rounds them to a float, and then scales that.
    """
    mantissa, _, written = literal.lstrip("-").lower().partition("e")
    whole, _, fraction = mantissa.partition(".")
    digits, exponent = int(whole + fraction), int(written or 0) - len(fraction)
    while digits >> 64:
        digits, exponent = digits // 10, exponent + 1
    value = float(digits)
    while value and exponent < -308:
        value, exponent = value / 1e308, exponent + 308
    if value:
        scale = _POWERS_OF_TEN[abs(exponent)] if exponent <= 308 else math.inf
        value = value * scale if exponent >= 0 else value / scale
    if value == math.inf:
        raise ValueError("a score is out of range")
    return -value if literal[0] == "-" else value


def _numbered(tokens: list[spec.AddedToken], model: spec.Model) -> list[spec.AddedToken]:
    """The reference ignores the ids in the file: a token has the model's id, or the next free one.

    A repeated token keeps its id and takes the later flags, but never stops being special.
    """
    known = spec.ids_by_token(model)
    fresh: dict[str, int] = {}
    special = {token.content for token in tokens if token.special}
    by_id = {}
    for token in tokens:
        if not token.content:
            continue
        id = known.get(token.content)
        if id is None:
            id = fresh.setdefault(token.content, len(model.vocab) + len(fresh))
        if id > spec.MAX_ID:
            raise TokenizerError(f"the vocabulary has over {spec.MAX_ID + 1:,} tokens, the limit")
        by_id[id] = replace(token, id=id, special=token.content in special)
    return list(by_id.values())
