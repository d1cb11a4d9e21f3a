"""Lets SentencePiece's BPE read spaces as they are, without rewriting each as "▁".

A model cannot tell if two characters swap places in both its vocabulary and its text. So a step
that turns spaces into markers becomes one that turns markers, which are rare, into spaces. Nothing
between that step and the model may care which is which, and the marker must be a token, or its
bytes would show.
"""

from typing import Any

from msgspec.structs import replace

from arrowtok.engine.offsets import trims_offsets
from arrowtok.loading import spec

MARKER = "▁"
_SWAP = str.maketrans({" ": MARKER, MARKER: " "})
_TO_MARKERS = spec.Replace(spec.Pattern(string=" "), MARKER)
_TO_SPACES = spec.Replace(spec.Pattern(string=MARKER), " ")


def use_plain_spaces(tokenizer: spec.Spec) -> spec.Spec:
    """Returns an equivalent tokenizer that reads spaces, or the given one if that is not proved."""
    model, pre_tokenizer = tokenizer.model, tokenizer.pre_tokenizer
    if not isinstance(model, spec.BPE) or MARKER not in model.vocab:
        return tokenizer
    # Where text is lost, the reference's offsets depend on how many bytes the marker has.
    if model.continuing_subword_prefix or model.end_of_word_suffix or model.unk_token is None:
        return tokenizer
    found_later = [token for token in tokenizer.added_tokens if token.normalized]
    if any(t.lstrip or t.rstrip or trims_offsets(tokenizer.post_processor) for t in found_later):
        return tokenizer
    match _flatten(tokenizer.normalizer), pre_tokenizer:
        case [*earlier, last], None | spec.Split(spec.Pattern(string=" "), invert=False) if (
            last == _TO_MARKERS
        ):
            pre_tokenizer = None  # it had no space left to find
        case earlier, spec.Metaspace("▁", scheme, False) if not found_later:
            pre_tokenizer = spec.Metaspace(" ", scheme, False)
        case _:
            return tokenizer
    swapped = replace(
        model,
        vocab={token.translate(_SWAP): id for token, id in model.vocab.items()},
        merges=[
            tuple(side.translate(_SWAP) for side in (m.split(" ") if isinstance(m, str) else m))
            for m in model.merges
        ],
        unk_token=model.unk_token.translate(_SWAP),
    )
    normalizer = spec.NormalizerSequence([*earlier, _TO_SPACES])
    return replace(tokenizer, normalizer=normalizer, pre_tokenizer=pre_tokenizer, model=swapped)


def _flatten(normalizer: spec.Normalizer | spec.SentencePieceNormalizer | None) -> list[Any]:
    if isinstance(normalizer, spec.NormalizerSequence):
        return [step for member in normalizer.normalizers for step in _flatten(member)]
    return [] if normalizer is None else [normalizer]
