"""A SentencePiece .model as a Spec that gives the ids of `SentencePieceProcessor.encode`.

As there, no BOS or EOS is added, and "<s>" in the text is ordinary text.
"""

from itertools import groupby

from arrowtok import spec
from arrowtok.errors import TokenizerError
from arrowtok.sources.merges import cuts, merges_for
from arrowtok.sources.sentencepiece_proto import Kind, Proto, parse

SPACE = "▁"


def read(content: bytes) -> spec.Spec:
    proto = parse(content)
    _refuse(proto.model_type != "bpe", f"model_type={proto.model_type}")
    _refuse(proto.treat_whitespace_as_suffix, "treat_whitespace_as_suffix")
    _refuse(not proto.escape_whitespaces, "escape_whitespaces=false")
    _refuse(bool(proto.precompiled_charsmap), "normalization rules")
    _refuse(bool(proto.ids(Kind.USER_DEFINED)), "user-defined symbols")
    controls = proto.ids(Kind.CONTROL)
    bos, eos, pad = (
        piece if piece in controls else None
        for piece in (proto.bos_piece, proto.eos_piece, proto.pad_piece)
    )
    return spec.Spec(
        model=_bpe(proto),
        normalizer=_normalizer(proto),
        decoder=_decoder(proto),
        settings=spec.Settings(bos, eos, pad),
        control_ids=[*proto.ids(Kind.CONTROL, Kind.UNKNOWN).values()],
    )


def _refuse(applies: bool, feature: str) -> None:
    if applies:
        raise TokenizerError(
            f"a SentencePiece model with {feature} cannot be run exactly; "
            "load the model's tokenizer.json instead"
        )


def _replace(old: str, new: str) -> spec.Replace:
    return spec.Replace(spec.Pattern(string=old), new)


def _normalizer(proto: Proto) -> spec.Normalizer:
    steps: list[spec.Normalizer] = []
    if proto.remove_extra_whitespaces:
        steps.append(spec.Replace(spec.Pattern(regex=rf"\A +|[ {SPACE}]+\z"), ""))
        steps.append(spec.Replace(spec.Pattern(regex=" {2,}"), " "))
    if proto.add_dummy_prefix:
        steps.append(spec.Prepend(SPACE))
    return spec.NormalizerSequence([*steps, _replace(" ", SPACE)])


def _decoder(proto: Proto) -> spec.Decoder:
    strip = spec.StripDecoder(" ", start=int(proto.add_dummy_prefix), stop=0)
    return spec.DecoderSequence([_replace(SPACE, " "), spec.ByteFallback(), spec.Fuse(), strip])


def _bpe(proto: Proto) -> spec.BPE:
    _refuse(bool(proto.ids(Kind.UNUSED)), "unused pieces")
    scores = {piece.text: piece.score for piece in proto.pieces if piece.kind == Kind.NORMAL}
    reserved = proto.ids(Kind.CONTROL, Kind.UNKNOWN)
    _refuse(any(len(text) == 1 for text in reserved), "a control symbol of one character")
    known = proto.ids(Kind.NORMAL, Kind.USER_DEFINED)
    _refuse(not {*"".join(scores)} <= known.keys(), "a piece whose characters are not all pieces")
    best_first = sorted(scores, key=lambda text: (-scores[text], -len(text)))
    for _, group in groupby(best_first, scores.__getitem__):
        if len(tied := [*group]) > 1:
            merged = [text for text in tied if cuts(text, scores)]
            _refuse(not _are_ordered_by_length(merged), f"tied scores ({merged[:2]!r:.80})")
    return spec.BPE(
        vocab=proto.ids(*Kind),
        merges=merges_for(best_first),
        unk_token=next(iter(proto.ids(Kind.UNKNOWN))),
        fuse_unk=True,
        byte_fallback=proto.byte_fallback,
    )


def _are_ordered_by_length(tied: list[str]) -> bool:
    """Among tied merges SentencePiece takes the leftmost, which ranks cannot express in general.

    Llama 2 and Mistral tie their runs of 2 to 16 spaces. The leftmost run then grows by one
    character at a time, just as it does when the longer runs rank first.
    """
    return len(tied) < 2 or tied == [tied[0][0] * size for size in range(len(tied) + 1, 1, -1)]
