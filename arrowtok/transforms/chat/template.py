"""A compiled chat template that tells, in one rendering, which message wrote which text.

Nothing is put into the text or the messages, so no content can be mistaken for a mark. Instead the
template's syntax tree gains statements that record how much has been written whenever a loop
binds a message, and whenever a `{% generation %}` block ends.
"""

import functools
from typing import Any

import msgspec
from jinja2 import TemplateSyntaxError, nodes, pass_context
from jinja2.exceptions import SecurityError
from jinja2.runtime import Context

from arrowtok.errors import TokenizerError
from arrowtok.loading.errors import describe_error
from arrowtok.transforms.chat import limits
from arrowtok.transforms.chat.sandbox import (
    GENERATION,
    RECORD,
    RenderContext,
    Sandbox,
    python_statement,
)
from arrowtok.util.messages import option

Message = dict[str, Any]
Span = tuple[int, int]  # in characters

_IS_MESSAGE = "type(held := {}) is dict and 'role' in held"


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


class Rendering(limits.Budget):
    """The text of one conversation, with a record of what the template wrote when."""

    __slots__ = ("answers", "bindings", "blocks", "messages", "text", "variables")

    def __init__(self, messages: list[Message], variables: dict[str, Any], seconds: float) -> None:
        limits.Budget.__init__(self, seconds, (messages, variables))
        self.messages, self.variables, self.text = messages, variables, ""
        self.answers = [i for i, message in enumerate(messages) if message["role"] == "assistant"]
        # Each entry starts with the number of characters that had been written.
        self.bindings: list[tuple[int, int, Any]] = []
        self.blocks: list[tuple[int, str]] = []

    def turns(self) -> list[Turn]:
        """Finds the assistant's turns, in order, from the messages that the loops bound.

        An inner loop interrupts a passage only if it writes for another message.
        """
        turns: list[Turn] = []
        current: dict[int, Message | None] = {}  # by the depth of the loop
        owner, outer, last, start = None, None, None, 0
        for end, depth, message in self.bindings:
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
        spans, end = [], 0
        for written, block in self.blocks:
            # A block inside a macro is written later than it is made.
            start = self.text.find(block, max(written, end))
            if start < 0:
                raise ConversationError(
                    "the chat template changes the text of a {% generation %} block after it "
                    "ends, so the assistant's turns cannot be found; move the tags outwards"
                )
            end = start + len(block)
            spans.append((start, end))
        return spans


@pass_context
def _record_generation(context: Context, block: str) -> str:
    record = context.parent[RECORD]
    record.blocks.append((record.size, block))
    return block


_SANDBOX = Sandbox()
_SANDBOX.filters[GENERATION] = _record_generation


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
        seconds = limits.PROBE_SECONDS if is_probe else limits.seconds_for(len(messages))
        rendering = Rendering(messages, variables, seconds)
        names = {**_SANDBOX.globals, **variables, "messages": messages, RECORD: rendering}
        fragments: list[str] = []
        try:
            context = RenderContext(_SANDBOX, names, self._compiled.blocks)
            for fragment in self._compiled.root_render_func(context):
                fragments.append(fragment)
                rendering.size += len(fragment)
            limits.check_size(rendering.size)
        except SecurityError as error:
            raise _security_error(error) from None
        except limits.LimitError as error:
            raise _limit_error(str(error)) from None
        except MemoryError:
            bytes(4 * limits.CHARACTERS)  # raises again if it is the machine that has run short
            raise _limit_error("asks for more memory than there is") from None
        except Exception as error:  # a template is a program, and can fail in any way
            raise RejectedError(describe_error(error)) from None
        rendering.text = "".join(fragments)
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
                    record = _record_binding(depth + 1, f"held if {_IS_MESSAGE} else None")
                    first = python_statement(record, nodes.Name(name, "load"))
                    node.body = [first, *self._instrument(node.body, depth + 1)]
                    instrumented.append(python_statement(_record_binding(depth + 1, "None")))
                case nodes.Assign(target=nodes.Name(name=name)):
                    if self._follows_assignments and depth:
                        record = f"if {_IS_MESSAGE}: {_record_binding(depth, 'held')}"
                        instrumented.append(python_statement(record, nodes.Name(name, "load")))
                case nodes.If():
                    for branch in node, *node.elif_:
                        branch.body = self._instrument(branch.body, depth)
                    node.else_ = self._instrument(node.else_, depth)
        return instrumented


compile_template = functools.lru_cache(32)(Template)


def _writes(loop: nodes.For) -> bool:
    return bool(loop.find(nodes.Output) or loop.find(nodes.CallBlock))


def _record_binding(depth: int, message: str) -> str:
    """The Python that records a binding, given that for its message."""
    return f"record.bindings.append((record.size, {depth}, {message}))"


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
