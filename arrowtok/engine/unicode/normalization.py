"""The tables that scripts/probe_normalizers.py reads off the reference's normalizers."""

from pathlib import Path

import numpy as np

from arrowtok.kernels.arrays import Bytes, Int64s

DATA = Path(__file__).with_name("normalization.npz")

Mapping = dict[int, str]  # as for str.translate: what each character that changes becomes


def load_mapping(name: str) -> Mapping:
    """Loads a mapping from characters to their replacements.

    `name` is "canonical" or "compatible" for the full decompositions, or else what a normalizer
    does to single characters: "lowercase", "strip_accents", "nmt", "bert_clean", "bert_chinese" or
    "bert_marks".
    """
    codes = _load_array(f"{name}_old").cumsum().tolist()
    ends = _load_array(f"{name}_lengths").cumsum().tolist()
    text = _load_array(f"{name}_new").tobytes().decode()
    return {
        code: text[begin:end].replace("\0", chr(code))
        for code, begin, end in zip(codes, [0, *ends], ends, strict=False)
    }


def combining_ranks() -> Bytes:
    """Loads each code point's combining class, renumbered without gaps. Starters have 0."""
    return _load_array("ranks")


def compositions() -> Int64s:
    """Loads three rows: first characters (rising), second characters, and their composites."""
    return _load_array("compositions").cumsum(axis=1)


def grapheme_classes() -> np.ndarray:
    """Loads each code point's class bits, which kernels/normalize/graphemes.py names."""
    return _load_array("graphemes")


def _load_array(name: str) -> np.ndarray:
    with np.load(DATA) as data:
        return data[name]
