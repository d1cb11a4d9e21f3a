"""What literals and bracketed classes match under (?i)."""

import functools

from arrowtok.engine.regex.tree import Node, choice, sequence
from arrowtok.engine.unicode.sets import CharSet, case_folds


@functools.cache
def _spellings() -> dict[str, str]:
    """The characters that have each fold: "kKK" for "k", and "ßẞ" for "ss"."""
    spellings: dict[str, str] = {}
    for character, fold in case_folds().items():
        spellings[fold] = spellings.get(fold, "") + character
    return spellings


def _any_case(fold: str) -> Node:
    return sequence(CharSet.of(_spellings().get(letter, letter)) for letter in fold)


def folds_of(text: str) -> list[str]:
    """The text's folds, longest first from the left: "Fist" has "fi" and "st", the ligatures."""
    singles = [case_folds().get(character, character) for character in text]
    folds, position = [], 0
    while position < len(singles):
        fold, length = singles[position], 1
        for count in (2, 3):
            joined = "".join(singles[position : position + count])
            if len(joined) == count <= len(singles) - position and joined in _spellings():
                fold, length = joined, count
        folds.append(fold)
        position += length
    return folds


def fold_literal(text: str) -> Node:
    return sequence(
        choice([_any_case(fold), CharSet.of(_spellings().get(fold, fold))])
        for fold in folds_of(text)
    )


@functools.lru_cache(maxsize=64)
def fold_class(members: CharSet, negated: bool) -> Node:
    """Cases are added before negating. Only a class that is not negated matches "ss" for "ß"."""
    held = {fold for character, fold in case_folds().items() if ord(character) in members}
    members |= CharSet.of("".join(_spellings()[fold] for fold in held))
    if negated:
        return ~members
    longer = sorted((len(fold), fold) for fold in held if len(fold) > 1)
    return choice([members, *(_any_case(fold) for _, fold in longer)])
