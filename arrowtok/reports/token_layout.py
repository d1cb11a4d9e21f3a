"""Lays tokens out over the text that they came from, as lines of cells.

A highlight is text of one colour: that of one token, of tokens that share a grapheme, or of none.
A cell is drawn as a unit above its ids: one highlight, or all those of a right-to-left word.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

import regex

MAX_CHARACTERS = 200  # of one highlight; an unknown token or dropped text can be of any length

Direction = Literal["ltr", "rtl"]

_RIGHT_TO_LEFT = regex.compile(r"(?=\p{L})[\p{Bidi_Class=R}\p{Bidi_Class=AL}]")
_LEFT_TO_RIGHT = regex.compile(r"(?=\p{L})\p{Bidi_Class=L}")
_LETTER = regex.compile(r"(?=\p{L})[\p{Bidi_Class=L}\p{Bidi_Class=R}\p{Bidi_Class=AL}]")
_GRAPHEME = regex.compile(r"\X")


class Token(NamedTuple):
    position: int  # in the row
    id: int
    token: str
    kind: str
    spelling: bytes
    start: int | None  # None if the template or padding added it
    end: int | None
    is_trained_on: bool | None = None  # known only in a conversation

    @property
    def caption(self) -> str:
        return f"{self.id}*" if self.is_trained_on else str(self.id)


class Highlight(NamedTuple):
    text: str
    tokens: list[Token]  # none if the tokenizer drops this text
    note: str = ""  # what the tokens spell, where that is not the text
    is_continued: bool = False  # its tokens began on an earlier line

    @property
    def is_special(self) -> bool:
        return any(token.kind == "special" or token.start is None for token in self.tokens)

    @property
    def is_masked(self) -> bool:
        return all(token.is_trained_on is False for token in self.tokens)

    @property
    def is_unknown(self) -> bool:
        return any(token.kind == "unknown" for token in self.tokens) and not self.is_special


class Cell(NamedTuple):
    highlights: list[Highlight]
    direction: Direction | None = None  # None follows its neighbours

    @property
    def tokens(self) -> list[Token]:
        return [
            token
            for highlight in self.highlights
            if not highlight.is_continued
            for token in highlight.tokens
        ]

    @property
    def note(self) -> str:
        return "".join(highlight.note for highlight in self.highlights)


class Line(NamedTuple):
    cells: list[Cell]
    direction: Direction | None = None  # None if nothing in it runs from right to left


@dataclass
class _Range:
    start: int
    end: int
    tokens: list[Token]


def lay_out(text: str, tokens: list[Token]) -> list[Line]:
    """Arranges a text and its tokens in lines, with each token and each character once."""
    lines: list[list[Highlight]] = [[]]
    for highlight in _find_highlights(text, tokens):
        for index, part in enumerate(regex.findall(r"[^\n]*\n|[^\n]+", highlight.text) or [""]):
            if index:
                lines[-1].append(Highlight(part, highlight.tokens, is_continued=True))
            else:
                lines[-1].append(highlight._replace(text=part))
            if part.endswith("\n"):
                lines.append([])
    return [_build_line(highlights) for highlights in lines if highlights]


def _find_highlights(text: str, tokens: list[Token]) -> Iterator[Highlight]:
    position = 0
    for group in _find_ranges(text, tokens):
        if group.start > position:
            yield Highlight(_clip(text[position : group.start]), [])
        covered = text[group.start : group.end]
        spelled = b"".join(token.spelling for token in group.tokens).decode(errors="replace")
        note = spelled.strip() if covered and spelled.split() != covered.split() else ""
        yield Highlight(_clip(covered or spelled), group.tokens, note)
        position = group.end
    if position < len(text):
        yield Highlight(_clip(text[position:]), [])


def _find_ranges(text: str, tokens: list[Token]) -> list[_Range]:
    """Groups tokens by the text that they cover, into ordered ranges that do not overlap.

    A range is empty if its token stands for nothing in the text.
    """
    ranges: list[_Range] = []
    for token in tokens:
        position = ranges[-1].end if ranges else 0
        if token.start is None or token.end is None:
            ranges.append(_Range(position, position, [token]))
            continue
        start, end = token.start, token.end
        # A space that the tokenizer puts before a word has the offsets of the word's first letter.
        is_stripped = text[start:end].strip() == text[start:end]
        if token.spelling == b" " and start >= position and is_stripped:
            end = start
        # A token that begins with a space takes the one before its offsets, if they leave it out.
        lacks_space = token.spelling.startswith(b" ") and not text[start:end].startswith(" ")
        if lacks_space and text[position:start][-1:].isspace() and text[start - 1] != "\n":
            start -= 1
        if start < position and ranges[-1].start < position:
            ranges[-1].tokens.append(token)
        else:
            ranges.append(_Range(max(start, position), position, [token]))
        last = ranges[-1]
        last.end = max(last.start, last.end, _grapheme_end(text, last.start, end, token))
    return ranges


def _grapheme_end(text: str, start: int, end: int, token: Token) -> int:
    """Moves `end` forward to the end of a grapheme, given that one begins at `start`."""
    if end <= start or token.kind == "special" or text[end - 1].isspace():
        return end
    graphemes = _GRAPHEME.finditer(text, start, end + MAX_CHARACTERS)
    return next(match.end() for match in graphemes if match.end() >= end)


def _clip(text: str) -> str:
    if len(text) <= MAX_CHARACTERS:
        return text
    return f"{text[: MAX_CHARACTERS // 2]}…{text[-MAX_CHARACTERS // 2 :]}"


def _build_line(highlights: list[Highlight]) -> Line:
    """Groups a line's highlights into cells, and gives each its direction of writing."""
    text = "".join(highlight.text for highlight in highlights if not highlight.is_special)
    if not _RIGHT_TO_LEFT.search(text):
        return Line([Cell([highlight]) for highlight in highlights])
    words = [[highlights[0]]]
    for before, after in itertools.pairwise(highlights):
        if _are_one_word(before, after):
            words[-1].append(after)
        else:
            words.append([after])
    cells = []
    base = latest = _detect_direction(text)
    for word in words:
        word_text = "".join(highlight.text for highlight in word)
        direction = base if word[0].is_special else _detect_direction(word_text)
        if direction is None and any(map(str.isdigit, word_text)):
            direction = latest  # a number goes with the letters before it
        latest = direction or latest
        cells.append(Cell(word, direction))
    return Line(cells, base)


def _are_one_word(before: Highlight, after: Highlight) -> bool:
    """Whether two highlights must share a cell, so that letters join and digits keep order."""
    if before.is_special or after.is_special or _LEFT_TO_RIGHT.search(before.text + after.text):
        return False
    return not (before.text[-1:].isspace() or after.text[:1].isspace())


def _detect_direction(text: str) -> Direction | None:
    if (letter := _LETTER.search(text)) is None:
        return None
    return "rtl" if _RIGHT_TO_LEFT.match(letter[0]) else "ltr"
