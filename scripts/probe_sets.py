"""Writes arrowtok/engine/unicode/sets.npz by asking the reference about every code point.

    python scripts/probe_sets.py

Python's own tables only suggest what to ask: property names, and which characters may fold.
"""

import itertools

import numpy as np
from regex import _regex_core
from tokenizers import Regex, normalizers, pre_tokenizers

from arrowtok.engine.unicode.sets import CODE_POINTS, DATA, CharSet, normalize_property_name

EVERYTHING = "".join(map(chr, itertools.chain(range(0xD800), range(0xE000, CODE_POINTS))))
POSIX = "alnum alpha ascii blank cntrl digit graph lower print punct space upper xdigit word"
# The reference reads \w differently inside brackets and outside.
ESCAPES = [r"\w", r"\s", r"\d", r"\h", r"[\w]", r"[\s]", r"[\d]", r"[\h]"]


def remove_matches(pattern: str, text: str = EVERYTHING) -> str:
    return normalizers.Replace(Regex(pattern), "").normalize_str(text)


def set_of(characters: str) -> CharSet:
    held = np.zeros(CODE_POINTS, bool)
    held[np.frombuffer(characters.encode("utf-32-le"), np.uint32)] = True
    held[0xD800:0xE000] = held[0xD7FF]
    return CharSet(tuple(np.flatnonzero(np.diff(held, prepend=False, append=False)).tolist()))


def probe_class(pattern: str) -> CharSet:
    if pattern.startswith(r"\p"):  # quicker, as little text is left
        return set_of(remove_matches(rf"\P{pattern[2:]}+"))
    return ~set_of(remove_matches(f"{pattern}+"))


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
    return {normalize_property_name(name) for name in names}


def pre_tokenize(step: pre_tokenizers.PreTokenizer, text: str = EVERYTHING) -> list[str]:
    return [piece for piece, _ in step.pre_tokenize_str(text)]


def probe_rust_sets() -> dict[str, CharSet]:
    def dropped_by(step: pre_tokenizers.PreTokenizer) -> CharSet:
        return ~set_of("".join(pre_tokenize(step)))

    def run_of(step: pre_tokenizers.PreTokenizer, member: str) -> CharSet:
        """Finds the characters that `step` keeps in one piece with `member`."""
        pieces = pre_tokenize(step, member + member.join(EVERYTHING) + member)
        return set_of("".join(piece for piece in pieces if piece[0] == member))

    return {
        "whitespace": dropped_by(pre_tokenizers.WhitespaceSplit()),
        "numeric": run_of(pre_tokenizers.Digits(individual_digits=False), "0"),
        "punctuation": dropped_by(pre_tokenizers.Punctuation("removed")),
        "regex_word": run_of(pre_tokenizers.Whitespace(), "a"),
        "regex_space": dropped_by(pre_tokenizers.Whitespace()),
    }


def probe_folds() -> dict[str, str]:
    """Maps each character that has other cases to one fold that all of those share."""
    cased = remove_matches(r"[^\p{Cased}\p{CWCF}\p{CWCM}]+")
    folds = {}
    for character in cased:
        expansion = character.casefold()
        if len(expansion) > 1 and not remove_matches(rf"(?i)\A{character}\z", expansion):
            folds[character] = expansion
            continue
        variants = set(cased) - set(remove_matches(f"(?i){character}", "\0".join(cased)))
        if len(variants) > 1:
            stable = [variant for variant in variants if variant == variant.casefold()]
            folds[character] = min(stable or variants)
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
