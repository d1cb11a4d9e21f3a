"""A pattern as a graph of steps, in which the order of a fork's branches is their priority."""

from typing import NamedTuple

from arrowtok.engine.regex.alphabet import Alphabet, TooComplexError
from arrowtok.engine.regex.tree import Atomic, Capture, Choice, Look, Node, Repeat, Sequence
from arrowtok.engine.unicode.sets import CharSet

MAX_STEPS = 5_000
MAX_WORK = 400_000  # steps visited in all, which bounds the time spent on a hopeless pattern


class Consume(NamedTuple):
    classes: frozenset[int]
    then: int


class Check(NamedTuple):
    classes: frozenset[int]  # what the next character, or the one behind, has to be
    behind: bool
    then: int


class Fork(NamedTuple):
    branches: list[int]


class Enter(NamedTuple):
    """A round of an unbounded loop begins."""

    then: int


class Leave(NamedTuple):
    """The round ends. If it consumed nothing, so does the loop."""

    again: int
    done: int


ACCEPT = 0


class Nfa:
    def __init__(self, tree: Node, alphabet: Alphabet) -> None:
        self.alphabet, self.work = alphabet, 0
        self.steps: list[Consume | Check | Fork | Enter | Leave | None] = [None]
        self.start = self._compile(tree, ACCEPT)

    def views(self, behind: bool) -> list[int]:
        """For each class, the first class that no check in that direction tells from it."""
        checks = {s.classes for s in self.steps if isinstance(s, Check) and s.behind == behind}
        firsts: dict[tuple[bool, ...], int] = {}
        return [
            firsts.setdefault(tuple(kind in classes for classes in checks), kind)
            for kind in range(self.alphabet.size)
        ]

    def explore(
        self, threads: tuple[int, ...], behind: int, ahead: int
    ) -> tuple[list[Consume], bool]:
        """The steps that a backtracking matcher would try here, in order, and whether it would
        accept once they have all failed. It never gets to anything after that."""
        waiting = [(thread, 0) for thread in reversed(threads)]
        seen, consumers = set(), []
        while waiting:
            self.spend(1)
            index, empty_rounds = visit = waiting.pop()
            if visit in seen:
                continue
            seen.add(visit)
            match self.steps[index]:
                case Consume() as step:
                    consumers.append(step)
                case Fork(branches):
                    waiting += [(branch, empty_rounds) for branch in reversed(branches)]
                case Check(classes, looks_behind, then):
                    if (behind if looks_behind else ahead) in classes:
                        waiting.append((then, empty_rounds))
                case Enter(then):
                    waiting.append((then, empty_rounds + 1))
                case Leave(again, done):
                    waiting.append((done, empty_rounds - 1) if empty_rounds else (again, 0))
                case None:
                    return consumers, True
        return consumers, False

    def spend(self, work: int) -> None:
        self.work += work
        if self.work > MAX_WORK:
            raise TooComplexError

    def _add(self, step: Consume | Check | Fork | Enter | Leave) -> int:
        if len(self.steps) == MAX_STEPS:
            raise TooComplexError
        self.steps.append(step)
        return len(self.steps) - 1

    def _compile(self, node: Node, then: int) -> int:
        """Adds the steps that match `node` and go on to `then`. Returns the first."""
        match node:
            case CharSet():
                return self._add(Consume(self.alphabet.classes_in[node], then))
            case Sequence(items):
                for item in reversed(items):
                    then = self._compile(item, then)
                return then
            case Choice(items):
                return self._add(Fork([self._compile(item, then) for item in items]))
            case Repeat():
                return self._repeat(node, then, give_up=then)
            case Look(CharSet() as members, behind, negated):
                classes = self.alphabet.classes_in[members]
                if negated:
                    classes = frozenset(range(self.alphabet.size)) - classes
                return self._add(Check(classes, behind, then))
            case Atomic(Repeat(CharSet() as members, lazy=False) as repeat):
                # A possessive repeat stops short only where the class does.
                return self._repeat(repeat, then, self._compile(Look(members, negated=True), then))
            case Atomic(item) if then == ACCEPT or isinstance(item, CharSet):
                return self._compile(item, then)  # there is nothing to come back for
            case Capture(item):
                return self._compile(item, then)
        raise TooComplexError

    def _repeat(self, node: Repeat, then: int, give_up: int) -> int:
        def either(more: int) -> list[int]:
            return [give_up, more] if node.lazy else [more, give_up]

        if node.most is None:
            fork = Fork([])
            first = self._add(fork)
            body = self._compile(node.item, self._add(Leave(first, then)))
            fork.branches.extend(either(self._add(Enter(body))))
        else:
            first = then
            for _ in range(node.most - node.least):
                first = self._add(Fork(either(self._compile(node.item, first))))
        for _ in range(node.least):
            first = self._compile(node.item, first)
        return first
