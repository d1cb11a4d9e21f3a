"""A compiled chat template that tells, in one rendering, which message wrote which text.

Nothing is put into the text or the messages, so no content can be mistaken for a mark. Instead the
template's syntax tree gains statements that record how much has been written whenever a loop
binds a message, and whenever a `{% generation %}` block ends.
"""

import collections
import functools
import itertools
from typing import Any

import msgspec
from jinja2 import TemplateSyntaxError, nodes, pass_context
from jinja2.exceptions import SecurityError
from jinja2.runtime import Context

from arrowtok.errors import TokenizerError
from arrowtok.loading.errors import describe_error
from arrowtok.transforms.chat import limits
from arrowtok.transforms.chat.sandbox import GENERATION, Sandbox
from arrowtok.util.messages import option

Message = dict[str, Any]
Span = tuple[int, int]  # in characters

_BINDING = "note binding"
_RECORD = "the record"
_LOOP, _ASSIGNMENT = True, False


class ConversationError(Exception):
    """One conversation cannot be rendered or masked. The caller knows its row."""


class RejectedError(ConversationError):
    """The template raised an error on one conversation."""

    def __init__(self, reason: str) -> None:
        super().__init__(
            f"the chat template rejects this conversation ({reason}); "
            "correct the row or leave it out"
        )
        self.reason = reason


class UnsafeTemplateError(TokenizerError):
    """The template has exceeded a limit, or has done what the sandbox forbids."""


RENDER_ERRORS = ConversationError, UnsafeTemplateError  # either makes a probe unusable


class Passage(msgspec.Struct, gc=False):
    """A span of text that the template wrote for one message."""

    message: Message
    start: int
    end: int
    is_cut: bool = False  # by an inner loop, such as one that writes the results of its tool calls


Turn = list[Passage]  # of one assistant message; a single passage, unless it is cut


class Rendering:
    """The text of one conversation, with a record of what the template wrote when."""

    __slots__ = ("bindings", "blocks", "fragments", "messages", "text", "variables")

    def __init__(self, messages: list[Message], variables: dict[str, Any]) -> None:
        self.messages, self.variables, self.text = messages, variables, ""
        self.fragments: list[str] = []
        # Each entry starts with the number of fragments that had been written.
        self.bindings: list[tuple[int, int, Any]] = []
        self.blocks: list[tuple[int, str]] = []

    def _positions(self) -> list[int]:
        return [0, *itertools.accumulate(map(len, self.fragments))]

    def turns(self) -> list[Turn]:
        """Finds the assistant's turns, in order, from the messages that the loops bound.

        An inner loop interrupts a passage only if it writes for another message.
        """
        positions = self._positions()
        turns: list[Turn] = []
        current: dict[int, Message | None] = {}  # by the depth of the loop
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
            outer = current.get(depth - 1)
            owner = current[depth] = message or outer
            start = end
        return turns

    def generation_spans(self) -> list[Span]:
        """Finds the text of each `{% generation %}` block."""
        positions, spans, end = self._positions(), [], 0
        for written, block in self.blocks:
            # A block inside a macro is written later than it is made.
            start = self.text.find(block, max(positions[written], end))
            if start < 0:
                raise ConversationError(
                    "the chat template changes the text of a {% generation %} block after it "
                    "ends, so the assistant's turns cannot be found; move the tags outwards"
                )
            end = start + len(block)
            spans.append((start, end))
        return spans


@pass_context
def _record_binding(context: Context, value: Any, depth: int, is_loop: bool) -> None:
    is_message = type(value) is dict and "role" in value
    if is_message or is_loop:
        record = context.parent[_RECORD]
        record.bindings.append((len(record.fragments), depth, value if is_message else None))


@pass_context
def _record_generation(context: Context, block: str) -> str:
    record = context.parent[_RECORD]
    record.blocks.append((len(record.fragments), block))
    return block


_SANDBOX = Sandbox()
_SANDBOX.filters |= {_BINDING: _record_binding, GENERATION: _record_generation}


class Template:
    """A chat template, compiled in the sandbox."""

    def __init__(self, text: str, follows_assignments: bool = False) -> None:
        """`follows_assignments` is for loops over numbers, with `set message = messages[i]`."""
        self._follows_assignments = follows_assignments
        try:
            tree = _SANDBOX.parse_checked(text)
            self.names = {node.name for node in tree.find_all(nodes.Name) if node.ctx == "load"}
            self.keys = {node.attr for node in tree.find_all(nodes.Getattr)}
            self.keys |= {n.value for n in tree.find_all(nodes.Const) if type(n.value) is str}
            self.is_tagged = any(node.name == GENERATION for node in tree.find_all(nodes.Filter))
            if not self.is_tagged:
                tree.body = self._instrument(tree.body, 0)
            tree.set_environment(_SANDBOX)
            self._compiled = _SANDBOX.from_string(tree)
        except SecurityError as error:
            raise _security_error(error) from None
        except (TemplateSyntaxError, SyntaxError, RecursionError) as error:
            line = f" at line {error.lineno}" if isinstance(error, TemplateSyntaxError) else ""
            raise TokenizerError(
                f"the chat template is malformed{line} ({describe_error(error)}); "
                f"{other_template_advice()}"
            ) from None

    def render(
        self, messages: list[Message], variables: dict[str, Any], is_probe: bool = False
    ) -> Rendering:
        """Renders a conversation within the limits of time and size."""
        rendering = Rendering(messages, variables)
        names = {**_SANDBOX.globals, **variables, "messages": messages, _RECORD: rendering}
        seconds = limits.PROBE_SECONDS if is_probe else limits.seconds_for(len(messages))
        budget = limits.Budget(seconds, (messages, variables), rendering.fragments)
        try:
            context = Context(_SANDBOX, names, None, self._compiled.blocks)
            fragments = self._compiled.root_render_func(context)
            collections.deque(map(rendering.fragments.append, fragments), maxlen=0)
            budget.count_output()
        except SecurityError as error:
            raise _security_error(error) from None
        except limits.LimitError as error:
            raise _limit_error(str(error)) from None
        except MemoryError:
            bytes(4 * limits.CHARACTERS)  # raises again if it is the machine that has run short
            raise _limit_error("asks for more memory than there is") from None
        except Exception as error:  # a template is a program, and can fail in any way
            raise RejectedError(describe_error(error)) from None
        rendering.text = "".join(rendering.fragments)
        return rendering

    def _instrument(self, body: list[nodes.Node], depth: int) -> list[nodes.Node]:
        """Adds the statements that record bindings.

        Macros and captured blocks are left alone: their text is the calling statement's.
        """
        instrumented = []
        for node in body:
            instrumented.append(node)
            match node:
                case nodes.For(target=nodes.Name(name=name), recursive=False) if _writes(node):
                    first = _binding_statement(nodes.Name(name, "load"), depth + 1, _LOOP)
                    node.body = [first, *self._instrument(node.body, depth + 1)]
                    instrumented.append(_binding_statement(nodes.Const(None), depth + 1, _LOOP))
                case nodes.Assign(target=nodes.Name(name=name)):
                    if self._follows_assignments and depth:
                        instrumented.append(
                            _binding_statement(nodes.Name(name, "load"), depth, _ASSIGNMENT)
                        )
                case nodes.If():
                    for branch in node, *node.elif_:
                        branch.body = self._instrument(branch.body, depth)
                    node.else_ = self._instrument(node.else_, depth)
        return instrumented


compile_template = functools.lru_cache(32)(Template)


def _writes(loop: nodes.For) -> bool:
    return bool(loop.find(nodes.Output) or loop.find(nodes.CallBlock))


def _binding_statement(value: nodes.Expr, depth: int, is_loop: bool) -> nodes.Node:
    arguments = [nodes.Const(depth), nodes.Const(is_loop)]
    return nodes.ExprStmt(nodes.Filter(value, _BINDING, arguments, [], None, None)).set_lineno(1)


def other_template_advice() -> str:
    """The way out of an error that is the template's fault."""
    return f"pass another template with {option('chat_template')}"


def missing_tags_advice() -> str:
    """The way out when the assistant's turns cannot be found."""
    return f"pass a template that has {{% generation %}} tags with {option('chat_template')}"


def _limit_error(excess: str) -> TokenizerError:
    return UnsafeTemplateError(
        f"the chat template {excess}, which is the limit; {other_template_advice()}"
    )


def _security_error(error: SecurityError) -> TokenizerError:
    return UnsafeTemplateError(
        f"the chat template is refused as unsafe: {describe_error(error)}; "
        f"{other_template_advice()}"
    )
