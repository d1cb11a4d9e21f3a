"""Parses a SentencePiece .model into a Spec that gives the ids of `SentencePieceProcessor.encode`.

As in that library, no BOS or EOS is added, and "<s>" in the text is ordinary text.
"""

from collections.abc import Iterable
from itertools import groupby

from arrowtok.errors import TokenizerError
from arrowtok.loading import spec
from arrowtok.loading.parsers.merges import derive_merges, find_splits
from arrowtok.loading.parsers.sentencepiece_proto import ModelProto, PieceType, parse_proto
from arrowtok.loading.parsers.sentencepiece_rules import parse_rules

SPACE = "▁"
_MAX_NESTED_SYMBOLS = 64  # of those that match at one place, SentencePiece sees only so many
_MAX_TIED_RUN = 64


def parse(content: bytes) -> spec.Spec:
    """Parses a .model file, and refuses the features that cannot be run exactly."""
    proto = parse_proto(content)
    _refuse_if(proto.model_type not in ("unigram", "bpe", "char"), f"model_type={proto.model_type}")
    _refuse_if(proto.treat_whitespace_as_suffix, "treat_whitespace_as_suffix")
    _refuse_if(not proto.escape_whitespaces, "escape_whitespaces=false")
    controls = proto.ids(PieceType.CONTROL)
    bos, eos, pad = (
        piece if piece in controls else None
        for piece in (proto.bos_piece, proto.eos_piece, proto.pad_piece)
    )
    return spec.Spec(
        model=_build_unigram(proto) if proto.model_type == "unigram" else _build_bpe(proto),
        normalizer=_build_normalizer(proto),
        decoder=_build_decoder(proto),
        settings=spec.Settings(bos, eos, pad),
        control_ids=[*proto.ids(PieceType.CONTROL, PieceType.UNKNOWN).values()],
    )


def _refuse_if(applies: bool, feature: str) -> None:
    if applies:
        raise TokenizerError(
            f"a SentencePiece model with {feature} cannot be run exactly; "
            "load the model's tokenizer.json instead"
        )


def _build_normalizer(proto: ModelProto) -> spec.SentencePieceNormalizer:
    symbols = proto.ids(PieceType.USER_DEFINED)
    _refuse_if(
        _deepest_nesting(symbols) > _MAX_NESTED_SYMBOLS, "deeply nested user-defined symbols"
    )
    return spec.SentencePieceNormalizer(
        rules=parse_rules(proto.precompiled_charsmap, symbols),
        add_dummy_prefix=proto.add_dummy_prefix,
        remove_extra_whitespaces=proto.remove_extra_whitespaces,
        whole_symbols={} if proto.model_type == "unigram" else symbols,
    )


def _deepest_nesting(symbols: Iterable[str]) -> int:
    """The most symbols that can match at one place."""
    prefixes: list[str] = []
    deepest = 0
    for symbol in sorted(symbols):
        while prefixes and not symbol.startswith(prefixes[-1]):
            prefixes.pop()
        prefixes.append(symbol)
        deepest = max(deepest, len(prefixes))
    return deepest


def _build_decoder(proto: ModelProto) -> spec.Decoder:
    if proto.has_denormalizer:
        return spec.UnreadableDecoder("SentencePiece's denormalization rules are not supported")
    spaces = spec.Replace(spec.Pattern(string=SPACE), " ")
    strip = spec.StripDecoder(" ", start=int(proto.add_dummy_prefix), stop=0)
    return spec.DecoderSequence([spaces, spec.ByteFallback(), spec.Fuse(), strip])


def _build_unigram(proto: ModelProto) -> spec.SentencePieceUnigram:
    normal_scores = [piece.score for piece in proto.pieces if piece.type == PieceType.NORMAL]
    _refuse_if(not normal_scores, "no normal pieces")
    unmatched = proto.ids(PieceType.UNKNOWN, PieceType.CONTROL, PieceType.UNUSED, PieceType.BYTE)
    return spec.SentencePieceUnigram(
        # A user-defined symbol competes like any piece, with a score that all but ensures it wins.
        vocab=[
            (text, 0.1 * (len(text.encode()) - 1) if type == PieceType.USER_DEFINED else score)
            for text, score, type in proto.pieces
        ],
        unk_id=next(iter(proto.ids(PieceType.UNKNOWN).values())),
        byte_fallback=proto.byte_fallback,
        lowest_score=min(normal_scores),
        unmatched_ids=frozenset(unmatched.values()),
    )


def _build_bpe(proto: ModelProto) -> spec.BPE:
    """Builds a BPE model, or a char model, which is BPE without merges."""
    _refuse_if(bool(proto.ids(PieceType.UNUSED)), "unused pieces")
    reserved = proto.ids(PieceType.CONTROL, PieceType.UNKNOWN)
    _refuse_if(any(len(text) == 1 for text in reserved), "a control symbol of one character")
    return spec.BPE(
        vocab=proto.ids(*PieceType),
        merges=derive_merges(_sort_by_priority(proto)) if proto.model_type == "bpe" else [],
        unk_token=next(iter(proto.ids(PieceType.UNKNOWN))),
        fuse_unk=True,
        byte_fallback=proto.byte_fallback,
    )


def _sort_by_priority(proto: ModelProto) -> list[str]:
    scores = {piece.text: piece.score for piece in proto.pieces if piece.type == PieceType.NORMAL}
    known = proto.ids(PieceType.NORMAL, PieceType.USER_DEFINED)
    _refuse_if(
        not {*"".join(scores)} <= known.keys(), "a piece whose characters are not all pieces"
    )
    best_first = sorted(scores, key=lambda text: (-scores[text], -len(text)))
    for _, group in groupby(best_first, scores.__getitem__):
        if len(tied := [*group]) > 1:
            merged = [text for text in tied if find_splits(text, scores)]
            _refuse_if(not _are_ordered_by_length(merged), f"tied scores ({merged[:2]!r:.80})")
    return best_first


def _are_ordered_by_length(tied: list[str]) -> bool:
    """Whether ranking tied tokens by length gives the merges that SentencePiece makes.

    Among tied merges SentencePiece takes the leftmost, which ranks cannot express in general.
    Llama 2 and Mistral tie their runs of up to 16 spaces. Those merge from the left in a cycle,
    so a run several times as long shows whether ranking the longer ones first takes the same steps.
    """
    if len(tied) < 2:
        return True
    lengths = set(map(len, tied))
    if len({*"".join(tied)}) > 1 or max(lengths) > _MAX_TIED_RUN:
        return False
    for size in range(4 * max(lengths)):
        run = [1] * size
        while places := [at for at in range(len(run) - 1) if run[at] + run[at + 1] in lengths]:
            if max(places, key=lambda at: run[at] + run[at + 1]) != (first := places[0]):
                return False
            run[first : first + 2] = [run[first] + run[first + 1]]
    return True
