"""Dots and anchors, expressed as sets and lookarounds."""

from collections.abc import Iterator

from arrowtok.engine.regex.tree import (
    Atomic,
    Capture,
    Choice,
    Look,
    Node,
    Repeat,
    Sequence,
    children,
    choice,
    literal,
    sequence,
)
from arrowtok.engine.unicode.sets import CharSet, load_set

NEWLINE = CharSet.of("\n")
ANY, DOT = ~CharSet(), ~NEWLINE
FIXED: dict[str, Node] = {
    "^": sequence([Look(DOT, behind=True, negated=True), Look(ANY)]),
    "$": Look(DOT, negated=True),
    r"\A": Look(ANY, behind=True, negated=True),
    r"\z": Look(ANY, negated=True),
    r"\Z": Look(choice([DOT, sequence([NEWLINE, ANY])]), negated=True),
    r"\N": DOT,
    r"\O": ANY,
    r"\R": choice(
        [
            literal("\r\n"),
            sequence([CharSet.of("\r"), Look(NEWLINE, negated=True)]),
            CharSet.of("\n\v\f\x85\u2028\u2029"),
        ]
    ),
}


def word_boundary(wanted: bool) -> Node:
    word = load_set(r"\w")
    return choice(
        sequence([Look(word, behind=True, negated=not after), Look(word, negated=after == wanted)])
        for after in (True, False)
    )


def may_skip_matches(tree: Node) -> bool:
    r"""Whether the reference's search may skip matches of this pattern.

    If every alternative opens with .* or .+, the reference takes one failure for a failure on the
    whole line. It does so even after an assertion, as in \B.+a, where that does not follow.
    """
    verdicts = set(_check_leading_dots(tree, ()))
    return True in verdicts and None not in verdicts


def _check_leading_dots(node: Node, assertions: tuple[Node, ...]) -> Iterator[bool | None]:
    """Yields, for each alternative, whether an assertion before its leading .* or .+ matters.

    Yields None for an alternative that opens with anything else.
    """
    match node:
        case Repeat(dot, max_count=None, lazy=False) if dot is DOT or dot is ANY:
            line_start = Look(ANY) if dot is DOT else None  # what ^ has besides a lookbehind
            yield any(
                not (isinstance(assertion, Look) and assertion.behind) and assertion != line_start
                for assertion in assertions
            )
        case Choice(items):
            for item in items:
                yield from _check_leading_dots(item, assertions)
        case Sequence(items) if not _is_assertion(node):
            count = next(index for index, item in enumerate(items) if not _is_assertion(item))
            yield from _check_leading_dots(items[count], assertions + items[:count])
        case Atomic(item) | Capture(item):
            yield from _check_leading_dots(item, assertions)
        case Repeat(item, min_count) if min_count:
            yield from _check_leading_dots(item, assertions)
        case _:
            yield None


def _is_assertion(node: Node) -> bool:
    if isinstance(node, CharSet | Look):
        return isinstance(node, Look)
    return all(map(_is_assertion, children(node)))
