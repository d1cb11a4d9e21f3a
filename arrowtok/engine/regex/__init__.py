"""The regular expressions of Split and Replace, read and run as the reference does.

parser -> tree -> alphabet, nfa, dfa, walk -> tables, for the kernels; or tree -> fallback.
"""

import functools

from arrowtok.engine.regex.parser import parse
from arrowtok.engine.regex.pattern import Pattern
from arrowtok.engine.regex.tree import literal
from arrowtok.loading import spec

__all__ = ["Pattern", "from_regex", "from_spec", "parse"]


@functools.lru_cache(maxsize=256)
def from_spec(pattern: spec.Pattern) -> Pattern:
    """Compiles a pattern of tokenizer.json, which is a regular expression or a literal string."""
    if pattern.regex is not None:
        return from_regex(pattern.regex)
    text = pattern.string or ""
    return Pattern(literal(text), text)


@functools.lru_cache(maxsize=256)
def from_regex(source: str) -> Pattern:
    """Compiles a regular expression in Oniguruma's syntax."""
    return Pattern(parse(source), source)
