"""The tables that scripts/probe_normalizers.py reads off the reference's normalizers."""

from pathlib import Path

import numpy as np

from arrowtok.engine.unicode.sets import CODE_POINTS as CODE_POINTS
from arrowtok.kernels.arrays import Bytes, Int64s

DATA = Path(__file__).with_name("normalization.npz")

Mapping = dict[int, str]  # as for str.translate: what each character that changes becomes


def mapping(name: str) -> Mapping:
    """The full "canonical" or "compatible" decompositions, or what a normalizer does to single
    characters: "lowercase", "strip_accents", "nmt", "bert_clean", "bert_chinese", "bert_marks"."""
    codes = _stored(f"{name}_old").cumsum().tolist()
    ends = _stored(f"{name}_lengths").cumsum().tolist()
    text = _stored(f"{name}_new").tobytes().decode()
    return {
        code: text[begin:end].replace("\0", chr(code))
        for code, begin, end in zip(codes, [0, *ends], ends, strict=False)
    }


def combining_ranks() -> Bytes:
    """For each code point, its combining class, renumbered without gaps. Starters have 0."""
    return _stored("ranks")


def compositions() -> Int64s:
    """Three rows: first characters (rising), second characters, and their composites."""
    return _stored("compositions").cumsum(axis=1)


def grapheme_classes() -> np.ndarray:
    """For each code point, the bits that kernels.normalizing.graphemes names."""
    return _stored("graphemes")


def _stored(name: str) -> np.ndarray:
    with np.load(DATA) as data:
        return data[name]
