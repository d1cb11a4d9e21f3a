"""Reads a pattern in Oniguruma's syntax, as the reference does, or refuses it by name."""

import functools
import re

from arrowtok.engine.regex import folding
from arrowtok.engine.regex.anchors import ANY, DOT, FIXED, may_skip_matches, word_boundary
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
    """Parses a pattern to a syntax tree. Raises TokenizerError for what cannot be run exactly."""
    parser = _Parser(source)
    if len(source) > MAX_SIZE:
        raise parser.syntax_error(f"more than {MAX_SIZE:,} characters")
    tree = parser.parse_alternatives(frozenset())
    if parser.position < len(source):
        raise parser.syntax_error("a ) that closes nothing")
    if unrolled_size(tree) > MAX_SIZE:
        raise parser.syntax_error(f"repeats that multiply to more than {MAX_SIZE:,} items")
    if may_skip_matches(tree):
        raise parser.syntax_error("an assertion before a leading .* or .+")
    return tree


class _Parser(Reader):
    """A recursive-descent parser. `flags` holds the letters in force: i, m and x."""

    def __init__(self, source: str) -> None:
        super().__init__(source)
        self.keeps_captures = bool(re.search(r"\\[1-9k]", source))
        self.names: list[str | None] = []  # of each capturing group opened so far
        self.closed: set[int] = set()
        self.behind = False
        self.last_folded = "", 0  # the latest (?i) literal, and where it ends

    def parse_alternatives(self, flags: frozenset[str]) -> Node:
        options = [self.parse_branch(flags)]
        while self.take(r"\|"):
            options.append(self.parse_branch(flags))
        return choice(options)

    def parse_branch(self, flags: frozenset[str]) -> Node:
        items: list[Node] = []
        text, begin = "", 0  # literal characters fold together, so they wait here
        while not self.skip_comments(flags).peek(r"[|)]|\Z"):
            if not text:
                begin = self.position
            if self.peek(r"[(\[.^$]") and text:
                items.append(self.make_literal(text, begin, self.position, flags))
                text = ""
                continue
            before = self.position
            item = self.parse_atom(flags)
            repeated = self.skip_comments(flags).peek(QUANTIFIER)
            if isinstance(item, str) and not repeated:
                text += item
                continue
            items.append(self.make_literal(text, begin, before, flags))
            text = ""
            if isinstance(item, str):
                item = self.make_literal(item, before, self.position, flags)
            items.append(self.parse_quantifiers(item, flags))
        return sequence([*items, self.make_literal(text, begin, self.position, flags)])

    def skip_comments(self, flags: frozenset[str]) -> "_Parser":
        self.take(rf"(?:{COMMENT}|[ \t\n\r\f]|#[^\n]*)*" if "x" in flags else f"(?:{COMMENT})*")
        return self

    def make_literal(self, text: str, begin: int, end: int, flags: frozenset[str]) -> Node:
        if "i" not in flags or not text:
            return literal(text)
        folds = folding.split_folds(text)
        if self.behind and any(len(fold) > 1 for fold in folds):
            raise self.syntax_error("a case fold of several characters in a lookbehind")
        earlier, earlier_end = self.last_folded
        if not TRANSPARENT.fullmatch(self.source, earlier_end, begin):
            earlier = ""
        if folding.split_folds(earlier + text) != folding.split_folds(earlier) + folds:
            raise self.syntax_error("a case fold of several characters across a group's edge")
        self.last_folded = (earlier + text)[-3:], end
        return folding.fold_literal(text)

    def parse_atom(self, flags: frozenset[str]) -> Node | str:
        for syntax, construct in UNSUPPORTED.items():
            if self.peek(syntax):
                raise self.syntax_error(construct)
        if self.take(r"\("):
            with self.nested():
                return self.parse_group(flags)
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
        return self.parse_backreference(flags) or read_character(self)

    def parse_group(self, flags: frozenset[str]) -> Node:
        if found := self.take(r"\?(?=[imx:-])([imx]*)(?:-([imx]*))?([:)])"):
            flags = flags.union(found[1]).difference(found[2] or "")
            # A bare (?i) governs the rest of the enclosing group, later alternatives too.
            return self.parse_alternatives(flags) if found[3] == ")" else self.parse_enclosed(flags)
        if self.take(r"\?>"):
            return self.make_atomic(self.parse_enclosed(flags))
        if found := self.take(r"\?(<?)([=!])"):
            outer, self.behind = self.behind, self.behind or bool(found[1])
            item, self.behind = self.parse_enclosed(flags), outer
            return Look(item, behind=bool(found[1]), negated=found[2] == "!")
        named = self.take(r"\?<(\w+)>|\?'(\w+)'")
        if found := self.peek(r"\?.?"):
            raise self.syntax_error(f"the unsupported group or flag {'(' + found[0]!r}")
        self.names.append(named[1] or named[2] if named else None)
        number = len(self.names)
        item = self.parse_enclosed(flags)
        self.closed.add(number)
        return Capture(item, number) if self.keeps_captures else item

    def parse_enclosed(self, flags: frozenset[str]) -> Node:
        item = self.parse_alternatives(flags)
        if not self.take(r"\)"):
            raise self.syntax_error("an unclosed (")
        return item

    def make_atomic(self, item: Node) -> Node:
        if self.behind:
            raise self.syntax_error("an atomic group or possessive repeat in a lookbehind")
        return Atomic(item)

    def parse_backreference(self, flags: frozenset[str]) -> Node | None:
        digits = self.peek(r"\\([1-9][0-9]{0,5})")
        if digits and int(digits[1]) <= max(9, len(self.names)):
            self.position, name = digits.end(), digits[1]
        elif found := self.take(r"\\k(?:<([^>]*)>|'([^']*)')"):
            name = found[1] or found[2] or ""
        else:
            return None
        if re.fullmatch("-?[0-9]{1,6}", name):
            number = int(name) + (len(self.names) + 1 if name.startswith("-") else 0)
        else:
            number = self.names.index(name) + 1 if self.names.count(name) == 1 else 0
        if number not in self.closed:
            raise self.syntax_error("a backreference that does not name one earlier, closed group")
        if "i" in flags or self.behind:
            raise self.syntax_error("a backreference under (?i) or in a lookbehind")
        return Backreference(number)

    def parse_quantifiers(self, item: Node, flags: frozenset[str]) -> Node:
        """Applies the quantifiers that come next to `item`.

        They stack: a{2}? is (?:a{2})?, and a{1,3}+ is (?:a{1,3})+, not possessive.
        """
        with self.nested():
            while found := self.skip_comments(flags).take(QUANTIFIER):
                self.descend()
                item = self.make_repeat(item, found)
        return item

    def make_repeat(self, item: Node, quantifier: re.Match[str]) -> Node:
        sign, modifier, low, comma, high, lazy = quantifier.groups()
        if sign:
            min_count, max_count = COUNTS[sign]
        else:
            if any(len(count) > 9 or int(count) > MAX_COUNT for count in (low, high) if count):
                raise self.syntax_error(f"a repeat count above {MAX_COUNT:,}")
            min_count, modifier = int(low or 0), lazy
            max_count = int(high) if high else None if comma else min_count
            if max_count is not None and max_count < min_count:  # {3,1} is the possessive {1,3}
                if lazy:
                    raise self.syntax_error("a ? after a reversed count")
                min_count, max_count, modifier = max_count, min_count, "+"
        if (min_count > 1 or (max_count or 0) > 1) and can_be_empty(item):
            # The reference ends such a loop early or not, by the size of its compiled body.
            raise self.syntax_error("a counted repeat of something that can be empty")
        if (min_count, max_count) != (1, 1):
            item = Repeat(
                item, min_count, max_count, lazy=modifier == "?" and min_count != max_count
            )
        return self.make_atomic(item) if modifier == "+" else item
