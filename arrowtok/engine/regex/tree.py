"""The syntax tree of a pattern. Flags, anchors and case folding are already expanded in it."""

from collections.abc import Iterable, Iterator

from msgspec import Struct

from arrowtok.engine.unicode.sets import CharSet


class Sequence(Struct, frozen=True):
    items: tuple["Node", ...]


class Choice(Struct, frozen=True):
    items: tuple["Node", ...]  # tried in this order


class Repeat(Struct, frozen=True):
    item: "Node"
    min_count: int
    max_count: int | None
    lazy: bool = False


class Atomic(Struct, frozen=True):
    item: "Node"


class Look(Struct, frozen=True):
    item: "Node"
    behind: bool = False
    negated: bool = False


class Capture(Struct, frozen=True):
    item: "Node"
    number: int


class Backreference(Struct, frozen=True):
    number: int


Node = CharSet | Sequence | Choice | Repeat | Atomic | Look | Capture | Backreference


def sequence(nodes: Iterable[Node]) -> Node:
    items: list[Node] = []
    for node in nodes:
        items += node.items if isinstance(node, Sequence) else [node]
    return items[0] if len(items) == 1 else Sequence(tuple(items))


def choice(nodes: Iterable[Node]) -> Node:
    items: list[Node] = []
    for node in nodes:
        items += node.items if isinstance(node, Choice) else [node]
    if len(items) == 1:
        return items[0]
    sets = [item for item in items if isinstance(item, CharSet)]
    return CharSet.union(sets) if len(sets) == len(items) else Choice(tuple(items))


def literal(text: str) -> Node:
    return sequence(map(CharSet.of, text))


def children(node: Node) -> tuple[Node, ...]:
    if isinstance(node, Sequence | Choice):
        return node.items
    return () if isinstance(node, CharSet | Backreference) else (node.item,)


def descendants(node: Node) -> Iterator[Node]:
    """Yields the node and every node below it."""
    yield node
    for child in children(node):
        yield from descendants(child)


def can_be_empty(node: Node) -> bool:
    if isinstance(node, CharSet):
        return False
    if isinstance(node, Look) or (isinstance(node, Repeat) and node.min_count == 0):
        return True
    return (any if isinstance(node, Choice) else all)(map(can_be_empty, children(node)))


def unrolled_size(node: Node) -> int:
    """Counts the nodes once a{2,} is written out as aaa*, as matchers do."""
    copies = node.min_count + (node.max_count != node.min_count) if isinstance(node, Repeat) else 1
    return 1 + copies * sum(map(unrolled_size, children(node)))
