"""Case folding: what literals and bracketed classes match under (?i)."""

import functools

from arrowtok.engine.regex.tree import Node, choice, sequence
from arrowtok.engine.unicode.sets import CharSet, case_folds


@functools.cache
def _characters_by_fold() -> dict[str, str]:
    """Maps each fold to the characters that have it: "k" to "kKK", and "ss" to "ßẞ"."""
    by_fold: dict[str, str] = {}
    for character, fold in case_folds().items():
        by_fold[fold] = by_fold.get(fold, "") + character
    return by_fold


def _any_case(fold: str) -> Node:
    return sequence(CharSet.of(_characters_by_fold().get(letter, letter)) for letter in fold)


def split_folds(text: str) -> list[str]:
    """Splits text into folds, longest first from the left: "Fist" has the ligatures "fi", "st"."""
    singles = [case_folds().get(character, character) for character in text]
    folds, position = [], 0
    while position < len(singles):
        fold, length = singles[position], 1
        for count in (2, 3):
            joined = "".join(singles[position : position + count])
            if len(joined) == count <= len(singles) - position and joined in _characters_by_fold():
                fold, length = joined, count
        folds.append(fold)
        position += length
    return folds


def fold_literal(text: str) -> Node:
    """Returns the tree that matches a literal in any case."""
    return sequence(
        choice([_any_case(fold), CharSet.of(_characters_by_fold().get(fold, fold))])
        for fold in split_folds(text)
    )


@functools.lru_cache(maxsize=64)
def fold_class(members: CharSet, negated: bool) -> Node:
    """Returns the tree that matches a bracketed class in any case.

    Cases are added before negating. Only a class that is not negated matches "ss" for "ß".
    """
    folds = {fold for character, fold in case_folds().items() if ord(character) in members}
    members |= CharSet.of("".join(_characters_by_fold()[fold] for fold in folds))
    if negated:
        return ~members
    longer = sorted((len(fold), fold) for fold in folds if len(fold) > 1)
    return choice([members, *(_any_case(fold) for _, fold in longer)])
