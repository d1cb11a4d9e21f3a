"""Reads a pattern in Oniguruma's syntax, as the reference does, or refuses it by name."""

import functools
import re

from arrowtok.engine.regex import folding
from arrowtok.engine.regex.anchors import ANY, DOT, FIXED, loses_matches, word_boundary
from arrowtok.engine.regex.characters import Reader, read_character, read_class, read_named_set
from arrowtok.engine.regex.tree import (
    Atomic,
    Backreference,
    Capture,
    Look,
    Node,
    Repeat,
    can_be_empty,
    choice,
    literal,
    sequence,
    unrolled_size,
)

MAX_COUNT = 100_000  # the reference's own limit
MAX_SIZE = 200_000
QUANTIFIER = r"([?*+])([?+]?)|\{(?=,?[0-9])([0-9]*)(?:(,)([0-9]*)\}(\??)|\})"
COUNTS = {"?": (0, 1), "*": (0, None), "+": (1, None)}
COMMENT = r"\(\?#(?:\\.|[^\\)])*\)"
# What may stand between two literals that the reference then joins into one.
TRANSPARENT = re.compile(r"(?:\)|\(\?[imx-]*[:)]|\(\?#[^)]*\)|\{1(?:,1)?\}\??)+")

UNSUPPORTED = {
    r"\\G": r"the search anchor \G",
    r"\\K": r"the match reset \K",
    r"\\[XyY]": r"a text segment escape (\X, \y or \Y)",
    r"\\g[<']": r"a subexpression call \g",
    r"\(\?\(": "a conditional group (?(...)...)",
    r"\(\?~": "an absent group (?~...)",
    r"\(\*|\(\?\{": "a callout",
    QUANTIFIER: "a quantifier with nothing to repeat",
}


@functools.lru_cache(maxsize=256)
def parse(source: str) -> Node:
    parser = _Parser(source)
    if len(source) > MAX_SIZE:
        raise parser.refuse(f"more than {MAX_SIZE:,} characters")
    tree = parser.alternatives(frozenset())
    if parser.position < len(source):
        raise parser.refuse("a ) that closes nothing")
    if unrolled_size(tree) > MAX_SIZE:
        raise parser.refuse(f"repeats that multiply to more than {MAX_SIZE:,} items")
    if loses_matches(tree):
        raise parser.refuse("an assertion before a leading .* or .+")
    return tree


class _Parser(Reader):
    """Recursive descent. `flags` holds the letters in force: i, m and x."""

    def __init__(self, source: str) -> None:
        super().__init__(source)
        self.keeps_captures = bool(re.search(r"\\[1-9k]", source))
        self.names: list[str | None] = []  # of each capturing group opened so far
        self.closed: set[int] = set()
        self.behind = False
        self.last_folded = "", 0  # the latest (?i) literal, and where it ends

    def alternatives(self, flags: frozenset[str]) -> Node:
        options = [self.branch(flags)]
        while self.take(r"\|"):
            options.append(self.branch(flags))
        return choice(options)

    def branch(self, flags: frozenset[str]) -> Node:
        items: list[Node] = []
        text, begin = "", 0  # literal characters fold together, so they wait here
        while not self.skip(flags).peek(r"[|)]|\Z"):
            if not text:
                begin = self.position
            if self.peek(r"[(\[.^$]") and text:
                items.append(self.literal(text, begin, self.position, flags))
                text = ""
                continue
            before = self.position
            atom = self.atom(flags)
            repeated = self.skip(flags).peek(QUANTIFIER)
            if isinstance(atom, str) and not repeated:
                text += atom
                continue
            items.append(self.literal(text, begin, before, flags))
            text = ""
            if isinstance(atom, str):
                atom = self.literal(atom, before, self.position, flags)
            items.append(self.quantified(atom, flags))
        return sequence([*items, self.literal(text, begin, self.position, flags)])

    def skip(self, flags: frozenset[str]) -> "_Parser":
        self.take(rf"(?:{COMMENT}|[ \t\n\r\f]|#[^\n]*)*" if "x" in flags else f"(?:{COMMENT})*")
        return self

    def literal(self, text: str, begin: int, end: int, flags: frozenset[str]) -> Node:
        if "i" not in flags or not text:
            return literal(text)
        folds = folding.folds_of(text)
        if self.behind and any(len(fold) > 1 for fold in folds):
            raise self.refuse("a case fold of several characters in a lookbehind")
        earlier, earlier_end = self.last_folded
        if not TRANSPARENT.fullmatch(self.source, earlier_end, begin):
            earlier = ""
        if folding.folds_of(earlier + text) != folding.folds_of(earlier) + folds:
            raise self.refuse("a case fold of several characters across a group's edge")
        self.last_folded = (earlier + text)[-3:], end
        return folding.fold_literal(text)

    def atom(self, flags: frozenset[str]) -> Node | str:
        for syntax, construct in UNSUPPORTED.items():
            if self.peek(syntax):
                raise self.refuse(construct)
        if self.take(r"\("):
            with self.nested():
                return self.group(flags)
        if self.take(r"\["):
            members, negated = read_class(self)
            if "i" in flags:
                return folding.fold_class(members, negated)
            return ~members if negated else members
        if self.take(r"\."):
            return ANY if "m" in flags else DOT
        if found := self.take(r"[$^]|\\[AzZNOR]"):
            return FIXED[found[0]]
        if found := self.take(r"\\[bB]"):
            return word_boundary(found[0] == r"\b")
        if (named := read_named_set(self, bracketed=False)) is not None:
            return named
        return self.backreference(flags) or read_character(self)

    def group(self, flags: frozenset[str]) -> Node:
        if found := self.take(r"\?(?=[imx:-])([imx]*)(?:-([imx]*))?([:)])"):
            flags = flags.union(found[1]).difference(found[2] or "")
            # A bare (?i) governs the rest of the enclosing group, later alternatives too.
            return self.alternatives(flags) if found[3] == ")" else self.enclosed(flags)
        if self.take(r"\?>"):
            return self.atomic(self.enclosed(flags))
        if found := self.take(r"\?(<?)([=!])"):
            outer, self.behind = self.behind, self.behind or bool(found[1])
            item, self.behind = self.enclosed(flags), outer
            return Look(item, behind=bool(found[1]), negated=found[2] == "!")
        named = self.take(r"\?<(\w+)>|\?'(\w+)'")
        if found := self.peek(r"\?.?"):
            raise self.refuse(f"the unsupported group or flag {'(' + found[0]!r}")
        self.names.append(named[1] or named[2] if named else None)
        number = len(self.names)
        item = self.enclosed(flags)
        self.closed.add(number)
        return Capture(item, number) if self.keeps_captures else item

    def enclosed(self, flags: frozenset[str]) -> Node:
        item = self.alternatives(flags)
        if not self.take(r"\)"):
            raise self.refuse("an unclosed (")
        return item

    def atomic(self, item: Node) -> Node:
        if self.behind:
            raise self.refuse("an atomic group or possessive repeat in a lookbehind")
        return Atomic(item)

    def backreference(self, flags: frozenset[str]) -> Node | None:
        digits = self.peek(r"\\([1-9][0-9]{0,5})")
        if digits and int(digits[1]) <= max(9, len(self.names)):
            self.position, name = digits.end(), digits[1]
        elif found := self.take(r"\\k(?:<([^>]*)>|'([^']*)')"):
            name = found[1] or found[2] or ""
        else:
            return None
        if re.fullmatch("-?[0-9]{1,6}", name):
            number = int(name) + (len(self.names) + 1) * name.startswith("-")
        else:
            number = self.names.index(name) + 1 if self.names.count(name) == 1 else 0
        if number not in self.closed:
            raise self.refuse("a backreference that does not name one earlier, closed group")
        if "i" in flags or self.behind:
            raise self.refuse("a backreference under (?i) or in a lookbehind")
        return Backreference(number)

    def quantified(self, item: Node, flags: frozenset[str]) -> Node:
        """Quantifiers stack: a{2}? is (?:a{2})?, and a{1,3}+ is (?:a{1,3})+, not possessive."""
        with self.nested():
            while found := self.skip(flags).take(QUANTIFIER):
                self.descend()
                item = self.repeat(item, found)
        return item

    def repeat(self, item: Node, quantifier: re.Match[str]) -> Node:
        sign, manner, low, comma, high, lazy = quantifier.groups()
        if sign:
            least, most = COUNTS[sign]
        else:
            if any(len(count) > 9 or int(count) > MAX_COUNT for count in (low, high) if count):
                raise self.refuse(f"a repeat count above {MAX_COUNT:,}")
            least, manner = int(low or 0), lazy
            most = int(high) if high else None if comma else least
            if most is not None and most < least:  # {3,1} is the possessive {1,3}
                if lazy:
                    raise self.refuse("a ? after a reversed count")
                least, most, manner = most, least, "+"
        if (least > 1 or (most or 0) > 1) and can_be_empty(item):
            # The reference ends such a loop early or not, by the size of its compiled body.
            raise self.refuse("a counted repeat of something that can be empty")
        if (least, most) != (1, 1):
            item = Repeat(item, least, most, lazy=manner == "?" and least != most)
        return self.atomic(item) if manner == "+" else item
