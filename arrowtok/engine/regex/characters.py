"""Reads the parts of Oniguruma's syntax that stand for one character: escapes and classes."""

import contextlib
import re
from collections.abc import Iterator

from arrowtok.engine.unicode.sets import (
    CODE_POINTS,
    CharSet,
    load_set,
    normalize_property_name,
    property_set,
)
from arrowtok.errors import TokenizerError

MAX_DEPTH = 50
CONTROLS = dict(zip("tnvfraeb", "\t\n\v\f\r\a\x1b\b", strict=True))
BYTE = r"\\x([0-9a-fA-F]{1,2})|\\([0-7]{1,3})"


def quote_pattern(source: str) -> str:
    """Quotes a pattern for an error message, and shortens a long one."""
    return repr(source) if len(source) <= 200 else f"{source[:200]!r}..."


class Reader:
    """A position in a pattern's text."""

    def __init__(self, source: str) -> None:
        self.source, self.position, self.depth = source, 0, 0

    def peek(self, expected: str) -> re.Match[str] | None:
        return re.compile(expected, re.DOTALL).match(self.source, self.position)

    def take(self, expected: str) -> re.Match[str] | None:
        if found := self.peek(expected):
            self.position = found.end()
        return found

    def syntax_error(self, construct: str) -> TokenizerError:
        return TokenizerError(
            f"the pattern {quote_pattern(self.source)} cannot be run exactly: it has {construct}, "
            f"near character {self.position}; rewrite that part in the tokenizer's file"
        )

    def descend(self) -> None:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise self.syntax_error(f"more than {MAX_DEPTH} levels of nesting")

    @contextlib.contextmanager
    def nested(self) -> Iterator[None]:
        depth = self.depth
        self.descend()
        yield
        self.depth = depth


def read_character(reader: Reader) -> str:
    """Reads one literal character, escaped or not."""
    if reader.peek(BYTE):
        return _read_encoded(reader)
    if found := reader.take(r"\\(?:x\{([0-9a-fA-F]{1,8})\}|u([0-9a-fA-F]{4})|o\{([0-7]{1,11})\})"):
        code = int(found[3], 8) if found[3] else int(found[1] or found[2], 16)
        if code >= CODE_POINTS:
            raise reader.syntax_error(f"the escape {found[0]}, which is beyond Unicode")
        return chr(code)
    if found := reader.take(r"\\(?:c|C-)([@-\[\]-~])"):
        return chr(ord(found[1]) & 0x1F)
    if found := reader.peek(r"\\(?:[xucCM]|[opP]\{|\Z)"):
        raise reader.syntax_error(f"a malformed or unsupported escape {found[0]}")
    if found := reader.take(r"\\(.)|(.)"):
        return found[2] or CONTROLS.get(found[1], found[1])
    raise reader.syntax_error("an unclosed [")


def _read_encoded(reader: Reader) -> str:
    r"""Reads a character from \xHH or octal escapes, which are bytes of UTF-8: "é" is \xC3\xA9."""
    encoded: list[int] = []
    while len(encoded) < 4 and (found := reader.take(BYTE)):
        encoded.append(int(found[1], 16) if found[1] else int(found[2], 8))
        with contextlib.suppress(ValueError):
            return bytes(encoded).decode()
    raise reader.syntax_error(r"byte escapes that are not UTF-8 (a code point is written \x{E9})")


def read_named_set(reader: Reader, bracketed: bool) -> CharSet | None:
    r"""Reads a named set such as \w or \p{L}, if one comes next."""
    if found := reader.take(r"\\([wsdhWSDH])"):
        escape = "\\" + found[1].lower()
        members = load_set(f"[{escape}]" if bracketed else escape)
        return ~members if found[1].isupper() else members
    if found := reader.take(r"\\([pP])\{(\^?)([^}]*)\}"):
        try:
            is_word = bracketed and normalize_property_name(found[3]) == "word"
            members = load_set(r"[\w]") if is_word else property_set(found[3])
        except KeyError:
            raise reader.syntax_error(f"the unknown property {quote_pattern(found[3])}") from None
        return ~members if (found[1] == "P") != bool(found[2]) else members
    if bracketed and (found := reader.take(r"\[:(\^?)([^\]:]*):\]")):
        try:
            members = load_set(f"[[:{found[2]}:]]")
        except KeyError:
            raise reader.syntax_error(
                f"the unknown POSIX class {quote_pattern(found[2])}"
            ) from None
        return ~members if found[1] else members
    return None


def read_class(reader: Reader) -> tuple[CharSet, bool]:
    """Reads a class from after its "[". Returns its members, and whether it is negated."""
    with reader.nested():
        negated = bool(reader.take(r"\^"))
        members = _read_union(reader, opening=True)
        while reader.take("&&"):
            members &= _read_union(reader, opening=False)
        reader.take(r"\]")
        return members, negated


def _read_union(reader: Reader, opening: bool) -> CharSet:
    parts = []
    while (opening and reader.peek(r"\]")) or not reader.peek(r"\]|&&"):
        parts.append(_read_member(reader))
        opening = False
    return CharSet.union(parts)


def _read_member(reader: Reader) -> CharSet:
    dash = r"-(?!\]|&&)"
    if (named := read_named_set(reader, bracketed=True)) is not None:
        if reader.peek(dash):
            raise reader.syntax_error("a range that begins with a class")
        return named
    if reader.take(r"\["):
        members, negated = read_class(reader)
        if reader.peek(dash):
            raise reader.syntax_error(r"a - after a nested class (a hyphen is written \-)")
        return ~members if negated else members
    first = last = read_character(reader)
    if reader.take(dash):
        if reader.peek(r"\[|\\[wsdhWSDH]|\\[pP]\{"):
            raise reader.syntax_error("a range that ends with a class")
        last = read_character(reader)
        if last < first:
            raise reader.syntax_error("a range that runs backwards")
    return CharSet.from_ranges([(ord(first), ord(last))])
