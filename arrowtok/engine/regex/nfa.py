"""Compiles a pattern to an NFA, in which the order of a fork's branches is their priority."""

from typing import NamedTuple

from arrowtok.engine.regex.alphabet import Alphabet, TooComplexError
from arrowtok.engine.regex.tree import Atomic, Capture, Choice, Look, Node, Repeat, Sequence
from arrowtok.engine.unicode.sets import CharSet

MAX_INSTRUCTIONS = 5_000
MAX_WORK = 400_000  # instructions visited in all, which bounds the time spent on a hopeless pattern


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
    """Begins a round of an unbounded loop."""

    then: int


class Leave(NamedTuple):
    """Ends a round of an unbounded loop, and the loop too if the round consumed nothing."""

    again: int
    done: int


ACCEPT = 0


class Nfa:
    def __init__(self, tree: Node, alphabet: Alphabet) -> None:
        self.alphabet, self.work = alphabet, 0
        self.instructions: list[Consume | Check | Fork | Enter | Leave | None] = [None]
        self.start = self._compile(tree, ACCEPT)

    def merge_classes(self, behind: bool) -> list[int]:
        """Maps each class to the first class that no lookaround in that direction tells from it."""
        checks = {
            s.classes for s in self.instructions if isinstance(s, Check) and s.behind == behind
        }
        firsts: dict[tuple[bool, ...], int] = {}
        return [
            firsts.setdefault(tuple(char_class in classes for classes in checks), char_class)
            for char_class in range(self.alphabet.size)
        ]

    def closure(
        self, threads: tuple[int, ...], behind: int, ahead: int
    ) -> tuple[list[Consume], bool]:
        """Follows the threads through every instruction that consumes nothing.

        Returns the Consume instructions that a backtracking matcher would try here, in order, and
        whether it would accept once they have all failed. It never gets to anything after that.
        """
        waiting = [(thread, 0) for thread in reversed(threads)]
        seen, consumers = set(), []
        while waiting:
            self.spend(1)
            index, empty_rounds = visit = waiting.pop()
            if visit in seen:
                continue
            seen.add(visit)
            match self.instructions[index]:
                case Consume() as instruction:
                    consumers.append(instruction)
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

    def _add(self, instruction: Consume | Check | Fork | Enter | Leave) -> int:
        if len(self.instructions) == MAX_INSTRUCTIONS:
            raise TooComplexError
        self.instructions.append(instruction)
        return len(self.instructions) - 1

    def _compile(self, node: Node, then: int) -> int:
        """Adds the instructions that match `node` and go on to `then`. Returns the first."""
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

        if node.max_count is None:
            fork = Fork([])
            first = self._add(fork)
            body = self._compile(node.item, self._add(Leave(first, then)))
            fork.branches.extend(either(self._add(Enter(body))))
        else:
            first = then
            for _ in range(node.max_count - node.min_count):
                first = self._add(Fork(either(self._compile(node.item, first))))
        for _ in range(node.min_count):
            first = self._compile(node.item, first)
        return first
