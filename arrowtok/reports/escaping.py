"""Escapes users' text, so that it all shows and cannot steer a terminal or reorder a page."""

import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

import regex

WHITESPACE_MARKS = {" ": "·", "\t": "⇥", "\n": "↵", "\r": "␍"}

# A joiner or a variation selector is left alone where it is a part of an emoji.
_HIDDEN = regex.compile(
    r"(?!(?<=\p{Emoji})[\uFE0E\uFE0F]"
    r"|(?<=[\p{Extended_Pictographic}\p{Emoji_Modifier}]\uFE0F?)\u200D\p{Extended_Pictographic})"
    r"([\p{C}\p{Z}\p{Default_Ignorable_Code_Point}])"
)
_COMBINING = regex.compile(r"\p{M}")
_GRAPHEME = regex.compile(r"\X")


class Run(NamedTuple):
    text: str
    is_mark: bool  # it stands for a character that would not show


def escape_runs(text: str) -> Iterator[Run]:
    """Splits text into ordinary runs, and marks that replace its invisible characters."""
    for index, part in enumerate(_HIDDEN.split(text)):
        if index % 2:
            yield Run(WHITESPACE_MARKS.get(part) or f"‹U+{ord(part):04X}›", True)
        elif part:
            # With no letter of its own, a combining mark would sit on whatever is drawn before.
            yield Run(f"◌{part}" if _COMBINING.match(part) else part, False)


def escape(text: str) -> str:
    """Replaces each space, control or other invisible character with a visible mark."""
    return "".join(run.text for run in escape_runs(text))


def escape_label(text: str, max_length: int = 60) -> str:
    """Escapes and shortens a name for one line, keeping single spaces between its words."""
    if len(text) > max_length:
        text = f"{text[: max_length // 2]}…{text[-(max_length // 2) :]}"
    shown = " ".join(map(escape, regex.split(r"(?<=\S) (?=\S)", text)))
    return shown or "(empty)"


def display_width(text: str) -> int:
    """The number of terminal columns that escaped text takes."""
    return len(text) if text.isascii() else sum(map(_grapheme_width, _GRAPHEME.findall(text)))


def _grapheme_width(grapheme: str) -> int:
    if unicodedata.east_asian_width(grapheme[0]) in "WF" or "\ufe0f" in grapheme:
        return 2
    return sum(unicodedata.category(character) not in ("Mn", "Me") for character in grapheme)
