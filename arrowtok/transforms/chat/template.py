"""A compiled chat template that tells, in one rendering, which message wrote which text.

Nothing is put into the text or the messages, so no content can be mistaken for a mark. Instead the
template's syntax tree gains statements that note how much has been written whenever a loop takes
up a message, and whenever a `{% generation %}` block ends.
"""

import collections
import itertools
from typing import Any

import msgspec
from jinja2 import TemplateSyntaxError, nodes, pass_context
from jinja2.exceptions import SecurityError
from jinja2.runtime import Context

from arrowtok.errors import TokenizerError
from arrowtok.loading.components import printable
from arrowtok.transforms.chat import limits
from arrowtok.transforms.chat.sandbox import GENERATION, Sandbox

Message = dict[str, Any]
Span = tuple[int, int]  # in characters

_BINDING = "note binding"
_RECORD = "the record"
_LOOP, _ASSIGNMENT = True, False


class UnusableError(Exception):
    """One conversation cannot be rendered or masked. The caller knows its row."""


class RejectionError(UnusableError):
    def __init__(self, reason: str) -> None:
        super().__init__(
            f"the chat template rejects this conversation ({reason}); "
            "correct the row or leave it out"
        )
        self.reason = reason


class StoppedError(TokenizerError):
    """The template has passed a limit, or has done what the sandbox forbids."""


FAILURES = UnusableError, StoppedError  # in a probe, either shows only that it is of no use


class Passage(msgspec.Struct, gc=False):
    """Text that was written while the template had one message in hand."""

    message: Message
    start: int
    end: int
    is_cut: bool = False  # by an inner loop, such as one that writes the results of its tool calls


Turn = list[Passage]  # of one message of the assistant's; one, unless it is cut


class Rendering:
    __slots__ = ("bindings", "blocks", "pieces", "text")

    def __init__(self) -> None:
        self.text = ""
        self.pieces: list[str] = []
        # Each entry starts with the number of pieces that had been written.
        self.bindings: list[tuple[int, int, Any]] = []
        self.blocks: list[tuple[int, str]] = []

    def _positions(self) -> list[int]:
        return [0, *itertools.accumulate(map(len, self.pieces))]

    def turns(self) -> list[Turn]:
        """In order. An inner loop interrupts a passage only if it writes for another message."""
        positions = self._positions()
        turns: list[Turn] = []
        held: dict[int, Message | None] = {}  # by the depth of the loop
        owner, outer, last, start = None, None, None, 0
        for written, depth, message in self.bindings:
            end = positions[written]
            if owner is not None and end > start:
                if owner["role"] != "assistant":
                    if last and last.message is outer and last.end == start:
                        last.is_cut = True
                elif not last or last.message is not owner:
                    turns.append([last := Passage(owner, start, end)])
                elif last.end == start:
                    last.end = end
                else:
                    turns[-1].append(last := Passage(owner, start, end))
            outer = held.get(depth - 1)
            owner = held[depth] = message or outer
            start = end
        return turns

    def generations(self) -> list[Span]:
        positions, spans, end = self._positions(), [], 0
        for written, block in self.blocks:
            # A block inside a macro is written later than it is made.
            start = self.text.find(block, max(positions[written], end))
            if start < 0:
                raise UnusableError(
                    "the chat template changes the text of a {% generation %} block after it "
                    "ends, so the assistant's turns cannot be found; move the tags outwards"
                )
            end = start + len(block)
            spans.append((start, end))
        return spans


@pass_context
def _note_binding(context: Context, value: Any, depth: int, is_loop: bool) -> None:
    is_message = type(value) is dict and "role" in value
    if is_message or is_loop:
        record = context.parent[_RECORD]
        record.bindings.append((len(record.pieces), depth, value if is_message else None))


@pass_context
def _note_generation(context: Context, block: str) -> str:
    record = context.parent[_RECORD]
    record.blocks.append((len(record.pieces), block))
    return block


_SANDBOX = Sandbox()
_SANDBOX.filters |= {_BINDING: _note_binding, GENERATION: _note_generation}


class Template:
    def __init__(self, text: str, follows_assignments: bool = False) -> None:
        """`follows_assignments` is for loops over numbers, with `set message = messages[i]`."""
        self._follows_assignments = follows_assignments
        try:
            tree = _SANDBOX.checked(text)
            self.names = {node.name for node in tree.find_all(nodes.Name) if node.ctx == "load"}
            self.keys = {node.attr for node in tree.find_all(nodes.Getattr)}
            self.keys |= {n.value for n in tree.find_all(nodes.Const) if type(n.value) is str}
            self.is_tagged = any(node.name == GENERATION for node in tree.find_all(nodes.Filter))
            if not self.is_tagged:
                tree.body = self._noting(tree.body, 0)
            tree.set_environment(_SANDBOX)
            self._compiled = _SANDBOX.from_string(tree)
        except SecurityError as error:
            raise _refusal(error) from None
        except (TemplateSyntaxError, SyntaxError, RecursionError) as error:
            line = f" at line {error.lineno}" if isinstance(error, TemplateSyntaxError) else ""
            raise TokenizerError(
                f"the chat template is malformed{line} ({printable(error)}); "
                "pass another as chat_template=..."
            ) from None

    def render(
        self, messages: list[Message], variables: dict[str, Any], is_probe: bool = False
    ) -> Rendering:
        rendering = Rendering()
        names = {**_SANDBOX.globals, **variables, "messages": messages, _RECORD: rendering}
        seconds = limits.PROBE_SECONDS if is_probe else limits.seconds_for(len(messages))
        budget = limits.Budget(seconds, (messages, variables), rendering.pieces)
        try:
            context = Context(_SANDBOX, names, None, self._compiled.blocks)
            pieces = self._compiled.root_render_func(context)
            collections.deque(map(rendering.pieces.append, pieces), maxlen=0)
            budget.count_output()
        except SecurityError as error:
            raise _refusal(error) from None
        except limits.LimitError as error:
            raise _beyond(str(error)) from None
        except MemoryError:
            bytes(4 * limits.CHARACTERS)  # raises again if it is the machine that has run short
            raise _beyond("asks for more memory than there is") from None
        except Exception as error:  # a template is a program, and can fail in any way
            raise RejectionError(printable(error)) from None
        rendering.text = "".join(rendering.pieces)
        return rendering

    def _noting(self, body: list[nodes.Node], depth: int) -> list[nodes.Node]:
        """Macros and captured blocks are left alone: their text is the calling statement's."""
        noted = []
        for node in body:
            noted.append(node)
            match node:
                case nodes.For(target=nodes.Name(name=name), recursive=False) if _writes(node):
                    first = _note(nodes.Name(name, "load"), depth + 1, _LOOP)
                    node.body = [first, *self._noting(node.body, depth + 1)]
                    noted.append(_note(nodes.Const(None), depth + 1, _LOOP))
                case nodes.Assign(target=nodes.Name(name=name)):
                    if self._follows_assignments and depth:
                        noted.append(_note(nodes.Name(name, "load"), depth, _ASSIGNMENT))
                case nodes.If():
                    for branch in node, *node.elif_:
                        branch.body = self._noting(branch.body, depth)
                    node.else_ = self._noting(node.else_, depth)
        return noted


def _writes(loop: nodes.For) -> bool:
    return bool(loop.find(nodes.Output) or loop.find(nodes.CallBlock))


def _note(value: nodes.Expr, depth: int, is_loop: bool) -> nodes.Node:
    arguments = [nodes.Const(depth), nodes.Const(is_loop)]
    return nodes.ExprStmt(nodes.Filter(value, _BINDING, arguments, [], None, None)).set_lineno(1)


def _beyond(deed: str) -> TokenizerError:
    return StoppedError(
        f"the chat template {deed}, which is the limit; pass another as chat_template=..."
    )


def _refusal(error: SecurityError) -> TokenizerError:
    return StoppedError(
        f"the chat template is refused as unsafe: {printable(error)}; "
        "pass another as chat_template=..."
    )
