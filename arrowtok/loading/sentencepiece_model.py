"""A SentencePiece .model as a Spec that gives the ids of `SentencePieceProcessor.encode`.

As there, no BOS or EOS is added, and "<s>" in the text is ordinary text.
"""

from collections.abc import Iterable
from itertools import groupby

from arrowtok.errors import TokenizerError
from arrowtok.loading import spec
from arrowtok.loading.merges import cuts, merges_for
from arrowtok.loading.sentencepiece_proto import Kind, Proto, parse
from arrowtok.loading.sentencepiece_rules import rules_for

SPACE = "▁"
_MOST_NESTED_SYMBOLS = 64  # of those that match at one place, SentencePiece sees only so many
_LONGEST_TIED_RUN = 64


def read(content: bytes) -> spec.Spec:
    proto = parse(content)
    _refuse(proto.model_type not in ("unigram", "bpe", "char"), f"model_type={proto.model_type}")
    _refuse(proto.treat_whitespace_as_suffix, "treat_whitespace_as_suffix")
    _refuse(not proto.escape_whitespaces, "escape_whitespaces=false")
    controls = proto.ids(Kind.CONTROL)
    bos, eos, pad = (
        piece if piece in controls else None
        for piece in (proto.bos_piece, proto.eos_piece, proto.pad_piece)
    )
    return spec.Spec(
        model=_unigram(proto) if proto.model_type == "unigram" else _bpe(proto),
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


def _normalizer(proto: Proto) -> spec.SentencePieceNormalizer:
    symbols = proto.ids(Kind.USER_DEFINED)
    _refuse(_deepest_nesting(symbols) > _MOST_NESTED_SYMBOLS, "deeply nested user-defined symbols")
    return spec.SentencePieceNormalizer(
        rules=rules_for(proto.precompiled_charsmap, symbols),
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


def _decoder(proto: Proto) -> spec.Decoder:
    if proto.has_denormalizer:
        return spec.UnreadableDecoder("SentencePiece's denormalization rules are not supported")
    spaces = spec.Replace(spec.Pattern(string=SPACE), " ")
    strip = spec.StripDecoder(" ", start=int(proto.add_dummy_prefix), stop=0)
    return spec.DecoderSequence([spaces, spec.ByteFallback(), spec.Fuse(), strip])


def _unigram(proto: Proto) -> spec.SentencePieceUnigram:
    normal_scores = [piece.score for piece in proto.pieces if piece.kind == Kind.NORMAL]
    _refuse(not normal_scores, "no normal pieces")
    unmatched = proto.ids(Kind.UNKNOWN, Kind.CONTROL, Kind.UNUSED, Kind.BYTE)
    return spec.SentencePieceUnigram(
        # A user-defined symbol competes like any piece, with a score that all but ensures it wins.
        vocab=[
            (text, 0.1 * (len(text.encode()) - 1) if kind == Kind.USER_DEFINED else score)
            for text, score, kind in proto.pieces
        ],
        unk_id=next(iter(proto.ids(Kind.UNKNOWN).values())),
        byte_fallback=proto.byte_fallback,
        lowest_score=min(normal_scores),
        unmatched_ids=frozenset(unmatched.values()),
    )


def _bpe(proto: Proto) -> spec.BPE:
    """A char model is BPE without merges."""
    _refuse(bool(proto.ids(Kind.UNUSED)), "unused pieces")
    reserved = proto.ids(Kind.CONTROL, Kind.UNKNOWN)
    _refuse(any(len(text) == 1 for text in reserved), "a control symbol of one character")
    return spec.BPE(
        vocab=proto.ids(*Kind),
        merges=merges_for(_best_first(proto)) if proto.model_type == "bpe" else [],
        unk_token=next(iter(proto.ids(Kind.UNKNOWN))),
        fuse_unk=True,
        byte_fallback=proto.byte_fallback,
    )


def _best_first(proto: Proto) -> list[str]:
    scores = {piece.text: piece.score for piece in proto.pieces if piece.kind == Kind.NORMAL}
    known = proto.ids(Kind.NORMAL, Kind.USER_DEFINED)
    _refuse(not {*"".join(scores)} <= known.keys(), "a piece whose characters are not all pieces")
    best_first = sorted(scores, key=lambda text: (-scores[text], -len(text)))
    for _, group in groupby(best_first, scores.__getitem__):
        if len(tied := [*group]) > 1:
            merged = [text for text in tied if cuts(text, scores)]
            _refuse(not _are_ordered_by_length(merged), f"tied scores ({merged[:2]!r:.80})")
    return best_first


def _are_ordered_by_length(tied: list[str]) -> bool:
    """Among tied merges SentencePiece takes the leftmost, which ranks cannot express in general.

    Llama 2 and Mistral tie their runs of up to 16 spaces. Those merge from the left in a cycle,
    so a run several times as long shows whether ranking the longer ones first takes the same steps.
    """
    if len(tied) < 2:
        return True
    lengths = set(map(len, tied))
    if len({*"".join(tied)}) > 1 or max(lengths) > _LONGEST_TIED_RUN:
        return False
    for size in range(4 * max(lengths)):
        run = [1] * size
        while places := [at for at in range(len(run) - 1) if run[at] + run[at + 1] in lengths]:
            if max(places, key=lambda at: run[at] + run[at + 1]) != (first := places[0]):
                return False
            run[first : first + 2] = [run[first] + run[first + 1]]
    return True
