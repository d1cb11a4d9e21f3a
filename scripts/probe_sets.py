"""Writes arrowtok/unicode/sets.npz by asking the reference about every code point.

    python scripts/probe_sets.py

Python's own tables only suggest what to ask: property names, and which characters may fold.
"""

import functools
import itertools

import numpy as np
from regex import _regex_core
from tokenizers import Regex, normalizers, pre_tokenizers

from arrowtok.unicode.sets import CODE_POINTS, DATA, CharSet, plain_name

EVERYTHING = "".join(map(chr, itertools.chain(range(0xD800), range(0xE000, CODE_POINTS))))
POSIX = "alnum alpha ascii blank cntrl digit graph lower print punct space upper xdigit word"
# The reference reads \w differently inside brackets and outside.
ESCAPES = [r"\w", r"\s", r"\d", r"\h", r"[\w]", r"[\s]", r"[\d]", r"[\h]"]


def matching(pattern: str, text: str = EVERYTHING) -> str:
    """The characters of `text` that a pattern of one character matches."""
    return normalizers.Replace(Regex(f"(?:(?!{pattern})(?m:.))+"), "").normalize_str(text)


def probe_class(pattern: str) -> CharSet:
    runs = pre_tokenizers.Split(Regex(f"{pattern}+"), "removed", invert=True)
    pieces = runs.pre_tokenize_str(EVERYTHING)
    return CharSet.from_ranges(
        (ord(piece[0]), 0xDFFF if piece[-1] == "\ud7ff" else ord(piece[-1])) for piece, _ in pieces
    )


def is_known(pattern: str) -> bool:
    try:
        Regex(pattern)
    except Exception:
        return False
    return True


def property_names() -> set[str]:
    properties = _regex_core.PROPERTIES
    names = {*properties, *POSIX.split(), "Any", "Assigned", "Newline", "PosixPunct"}
    names |= {*properties["GENERALCATEGORY"][1], *properties["SCRIPT"][1]}
    names |= {f"In{block}" for block in properties["BLOCK"][1]}
    return {plain_name(name) for name in names}


def pieces_of(step: pre_tokenizers.PreTokenizer, text: str = EVERYTHING) -> list[str]:
    return [piece for piece, _ in step.pre_tokenize_str(text)]


@functools.cache
def probe_rust_sets() -> dict[str, CharSet]:
    def dropped_by(step: pre_tokenizers.PreTokenizer) -> CharSet:
        return CharSet.of(set(EVERYTHING).difference(*pieces_of(step)))

    def run_of(step: pre_tokenizers.PreTokenizer, member: str) -> CharSet:
        """Characters that `step` keeps in one piece with `member`."""
        pieces = pieces_of(step, member + member.join(EVERYTHING) + member)
        return CharSet.of("".join(piece for piece in pieces if piece[0] == member))

    return {
        "whitespace": dropped_by(pre_tokenizers.WhitespaceSplit()),
        "numeric": run_of(pre_tokenizers.Digits(individual_digits=False), "0"),
        "punctuation": dropped_by(pre_tokenizers.Punctuation("removed")),
        "regex_word": run_of(pre_tokenizers.Whitespace(), "a"),
        "regex_space": dropped_by(pre_tokenizers.Whitespace()),
    }


def probe_folds() -> dict[str, str]:
    """Each character's fold: the first, in code point order, of its spellings in other cases."""
    cased = matching(r"[\p{Cased}\p{CWCF}\p{CWCM}]")
    folds = {}
    for character in cased:
        expansion = character.casefold()
        whole = normalizers.Replace(Regex(f"(?i)\\A{character}\\z"), "")
        if len(expansion) > 1 and not whole.normalize_str(expansion):
            folds[character] = expansion
            continue
        others = normalizers.Replace(Regex(f"(?i){character}"), "").normalize_str
        variants = set(cased) - set(others("\0".join(cased)))
        if len(variants) > 1:
            usual = [variant for variant in variants if variant == expansion != character]
            stable = [variant for variant in variants if variant == variant.casefold()]
            folds[character] = min(usual or stable or variants)
    return folds


def as_array(lines: list[str]) -> np.ndarray:
    return np.frombuffer("\n".join(lines).encode(), np.uint8)


def main() -> None:
    patterns = [rf"\p{{{name}}}" for name in sorted(property_names())]
    patterns += [f"[[:{name}:]]" for name in POSIX.split()] + ESCAPES
    sets = {pattern: probe_class(pattern) for pattern in patterns if is_known(pattern)}
    sets |= probe_rust_sets()
    edges: list[int] = []
    places = {}
    for members in dict.fromkeys(sets.values()):
        places[members] = len(edges), len(edges) + len(members.edges)
        edges += members.edges
    np.savez_compressed(
        DATA,
        keys=as_array(list(sets)),
        places=np.array([places[members] for members in sets.values()], np.int32),
        edges=np.array(edges, np.int32),
        folds=as_array([character + fold for character, fold in probe_folds().items()]),
    )
    print(f"{len(sets)} sets in {DATA}")


if __name__ == "__main__":
    main()
