"""Users' text in a form that can be seen, and that cannot steer a terminal or reorder a page."""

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


def runs(text: str) -> Iterator[Run]:
    for index, part in enumerate(_HIDDEN.split(text)):
        if index % 2:
            yield Run(WHITESPACE_MARKS.get(part) or f"‹U+{ord(part):04X}›", True)
        elif part:
            # With no letter of its own, a combining mark would sit on whatever is drawn before.
            yield Run(f"◌{part}" if _COMBINING.match(part) else part, False)


def marked(text: str) -> str:
    return "".join(run.text for run in runs(text))


def label(text: str, most: int = 60) -> str:
    """A name on one line. Spaces between its words stay as they are."""
    if len(text) > most:
        text = f"{text[: most // 2]}…{text[-(most // 2) :]}"
    shown = " ".join(map(marked, regex.split(r"(?<=\S) (?=\S)", text)))
    return shown or "(empty)"


def columns(text: str) -> int:
    """How wide a terminal draws text that `marked` or `label` gave."""
    return len(text) if text.isascii() else sum(map(_columns, _GRAPHEME.findall(text)))


def _columns(grapheme: str) -> int:
    if unicodedata.east_asian_width(grapheme[0]) in "WF" or "\ufe0f" in grapheme:
        return 2
    return sum(unicodedata.category(character) not in ("Mn", "Me") for character in grapheme)
