"""Lays tokens out over the text that they came from, as lines of cells.

A piece is text of one colour: that of one token, of the tokens that share a grapheme, or of none.
A cell is what is drawn as one, above its ids: a piece, or the pieces of a right-to-left word.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

import regex

MOST_CHARACTERS = 200  # of one piece; an unknown token, or dropped text, can be of any length

Direction = Literal["ltr", "rtl"]

_RIGHT_TO_LEFT = regex.compile(r"(?=\p{L})[\p{Bidi_Class=R}\p{Bidi_Class=AL}]")
_LEFT_TO_RIGHT = regex.compile(r"(?=\p{L})\p{Bidi_Class=L}")
_LETTER = regex.compile(r"(?=\p{L})[\p{Bidi_Class=L}\p{Bidi_Class=R}\p{Bidi_Class=AL}]")
_GRAPHEME = regex.compile(r"\X")


class Token(NamedTuple):
    number: int  # its place in the row
    id: int
    token: str
    kind: str
    spelling: bytes
    start: int | None  # None if the template or padding added it
    end: int | None
    learned: bool | None = None  # known only in a conversation

    @property
    def caption(self) -> str:
        return f"{self.id}{'*' * bool(self.learned)}"


class Piece(NamedTuple):
    text: str
    tokens: list[Token]  # none if the tokenizer drops this text
    note: str = ""  # what the tokens spell, where that is not the text
    is_continued: bool = False  # its tokens began on an earlier line

    @property
    def is_special(self) -> bool:
        return any(token.kind == "special" or token.start is None for token in self.tokens)

    @property
    def is_masked(self) -> bool:
        return all(token.learned is False for token in self.tokens)

    @property
    def is_unknown(self) -> bool:
        return any(token.kind == "unknown" for token in self.tokens) and not self.is_special


class Cell(NamedTuple):
    pieces: list[Piece]
    direction: Direction | None = None  # None follows its neighbours

    @property
    def tokens(self) -> list[Token]:
        return [token for piece in self.pieces if not piece.is_continued for token in piece.tokens]

    @property
    def note(self) -> str:
        return "".join(piece.note for piece in self.pieces)


class Line(NamedTuple):
    cells: list[Cell]
    direction: Direction | None = None  # None if nothing in it runs from right to left


@dataclass
class _Span:
    start: int
    end: int
    tokens: list[Token]


def lay_out(text: str, tokens: list[Token]) -> list[Line]:
    lines: list[list[Piece]] = [[]]
    for piece in _pieces(text, tokens):
        for index, part in enumerate(regex.findall(r"[^\n]*\n|[^\n]+", piece.text) or [""]):
            own = piece._replace(note="", is_continued=True) if index else piece
            lines[-1].append(own._replace(text=part))
            if part.endswith("\n"):
                lines.append([])
    return [_line(pieces) for pieces in lines if pieces]


def _pieces(text: str, tokens: list[Token]) -> Iterator[Piece]:
    position = 0
    for span in _spans(text, tokens):
        if span.start > position:
            yield Piece(_clipped(text[position : span.start]), [])
        own = text[span.start : span.end]
        spelled = b"".join(token.spelling for token in span.tokens).decode(errors="replace")
        note = spelled.strip() if own and spelled.split() != own.split() else ""
        yield Piece(_clipped(own or spelled), span.tokens, note)
        position = span.end
    if position < len(text):
        yield Piece(_clipped(text[position:]), [])


def _spans(text: str, tokens: list[Token]) -> list[_Span]:
    """In order and apart. A span is empty if its token stands for nothing in the text."""
    spans: list[_Span] = []
    for token in tokens:
        position = spans[-1].end if spans else 0
        if token.start is None or token.end is None:
            spans.append(_Span(position, position, [token]))
            continue
        start, end = token.start, token.end
        # A space that the tokenizer puts before a word has the offsets of the word's first letter.
        if (
            token.spelling == b" "
            and start >= position
            and text[start:end].strip() == text[start:end]
        ):
            end = start
        if token.spelling.startswith(b" ") and text[position:start][-1:].isspace():
            start -= not text[start:end].startswith(" ") and text[start - 1] != "\n"
        if start < position and spans[-1].start < position:
            spans[-1].tokens.append(token)
        else:
            spans.append(_Span(max(start, position), position, [token]))
        last = spans[-1]
        last.end = max(last.start, last.end, _grapheme_end(text, last.start, end, token))
    return spans


def _grapheme_end(text: str, start: int, end: int, token: Token) -> int:
    """`end`, moved on to where a grapheme ends. One begins at `start`."""
    if end <= start or token.kind == "special" or text[end - 1].isspace():
        return end
    graphemes = _GRAPHEME.finditer(text, start, end + MOST_CHARACTERS)
    return next(match.end() for match in graphemes if match.end() >= end)


def _clipped(text: str) -> str:
    if len(text) <= MOST_CHARACTERS:
        return text
    return f"{text[: MOST_CHARACTERS // 2]}…{text[-MOST_CHARACTERS // 2 :]}"


def _line(pieces: list[Piece]) -> Line:
    text = "".join(piece.text for piece in pieces if not piece.is_special)
    if not _RIGHT_TO_LEFT.search(text):
        return Line([Cell([piece]) for piece in pieces])
    words = [[pieces[0]]]
    for before, after in itertools.pairwise(pieces):
        if _are_one_word(before, after):
            words[-1].append(after)
        else:
            words.append([after])
    cells = []
    base = latest = _direction(text)
    for word in words:
        own = "".join(piece.text for piece in word)
        direction = base if word[0].is_special else _direction(own)
        if direction is None and any(map(str.isdigit, own)):
            direction = latest  # a number goes with the letters before it
        latest = direction or latest
        cells.append(Cell(word, direction))
    return Line(cells, base)


def _are_one_word(before: Piece, after: Piece) -> bool:
    """Letters join, and digits keep their order, only within a cell."""
    if before.is_special or after.is_special or _LEFT_TO_RIGHT.search(before.text + after.text):
        return False
    return not (before.text[-1:].isspace() or after.text[:1].isspace())


def _direction(text: str) -> Direction | None:
    if (letter := _LETTER.search(text)) is None:
        return None
    return "rtl" if _RIGHT_TO_LEFT.match(letter[0]) else "ltr"
