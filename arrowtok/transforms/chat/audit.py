"""Refuses a conversation of which a template drops something, or whose mask is wrong.

Searching the output for its texts would not do: templates trim and escape, and texts repeat. So
each text gives way to a word of its own, and that conversation is rendered too. The outcome depends
on the roles, the types of parts and which fields are filled, so it is worked out once for each such
outline.
"""

import bisect
import contextlib
import json
import re
from collections import Counter
from collections.abc import Hashable
from typing import Any, NamedTuple

from arrowtok.transforms.chat.messages import (
    OF_A_CALL,
    REASONING,
    is_filled,
    is_text_part,
    strange_keys,
)
from arrowtok.transforms.chat.template import Message, Span, Template, UnusableError

THOUGHT_END = "</think>"
RESULT_TAGS = "<tool_response>", "</tool_response>"  # Qwen takes such a user's text for a tool's
_THOUGHT_TAG = re.compile("(</?think>)")
_DIGITS = "90817263"  # in place of "Mark", where a number has to stay one
_WORD = re.compile(rf"(?:Mark(?=\d+x)|{_DIGITS})(\d+)x?")
_LEAVE_OUT, _TO_ARGUMENTS = "leave the row out", "move it to 'arguments'"


class Mark(NamedTuple):
    what: str  # for an error
    role: str
    remedy: str  # empty for reasoning, which a template may strip


def outline(messages: list[Message]) -> Hashable:
    ids: dict[str, int] = {}  # a template may look a result up by the id of its call
    return tuple(
        (message["role"], _outline(message["content"]))
        if len(message) == 2 and "content" in message
        else _long_outline(message, ids)
        for message in messages
    )


def variables_outline(variables: dict[str, Any]) -> Hashable:
    tools, documents = variables.get("tools", ()), variables.get("documents", ())
    return (
        tuple(variables),
        tuple((*tool, str(tool.get("type")), *_function(tool)) for tool in tools),
        tuple((*document, _body(document)) for document in documents),
    )


def _long_outline(message: Message, ids: dict[str, int]) -> Hashable:
    fields = [
        (key, tuple(map(_call_outline, value)) if key == "tool_calls" else _outline(value))
        for key, value in message.items()
    ]
    thoughts = [message[name] for name in REASONING if name in message]
    own = message.get("tool_call_id"), *(call.get("id") for call in message.get("tool_calls", ()))
    numbers = tuple(ids.setdefault(str(id), len(ids)) for id in own)
    return message["role"], numbers, *fields, *map(thoughts.index, thoughts)


def _call_outline(call: dict[str, Any]) -> Hashable:
    if type(function := call.get("function")) is dict:
        return *call, str(call.get("type")), _call_outline(function)
    return tuple(call) if _has_arguments(call) else _outline(call)


def _outline(value: Any) -> Hashable:
    if type(value) is str:
        if THOUGHT_END in value:
            pieces = _THOUGHT_TAG.split(value)
            return *pieces[1::2], *map(is_filled, pieces[::2])
        return (
            RESULT_TAGS if value.startswith(RESULT_TAGS[0]) else bool(value) and not value.isspace()
        )
    if type(value) is list:
        return list, *map(_outline, value)
    if type(value) is dict:
        return dict, *[(k, str(v) if k == "type" else _outline(v)) for k, v in value.items()]
    return type(value).__name__


def _has_arguments(function: dict[str, Any]) -> bool:
    return function.get("arguments", "{}") not in ("{}", {})


def _function(tool: dict[str, Any]) -> dict[str, Any]:
    """Of a tool or a call, in either of the two usual shapes."""
    return tool["function"] if type(tool.get("function")) is dict else tool


def _body(document: dict[str, Any]) -> str:
    """The key of its text. A template may leave out a title or an id."""
    if "text" in document:
        return "text"
    return max(document, key=lambda key: len(str(document[key])), default="text")


def place(marked: str, text: str) -> Span | None:
    """Where one message is in `text`, given a rendering in which only that one is marked."""
    before, *rest = _WORD.split(marked)
    if not rest:
        return None
    start = _shared(text, before)
    return start, len(text) - _shared(text[start:][::-1], rest[-1][::-1])


def _shared(a: str, b: str) -> int:
    """The length of their common start."""
    lengths = range(1, min(len(a), len(b)) + 1)
    return bisect.bisect(lengths, False, key=lambda length: a[:length] != b[:length])


def stripped_reasoning(lost: list[Mark]) -> Counter[str]:
    """Raises if anything else is lost."""
    for mark in lost:
        if mark.remedy:
            raise UnusableError(
                f"the chat template drops {mark.what}; {mark.remedy}, "
                "or pass another chat_template=..."
            )
    return Counter(f"reasoning_dropped.{mark.role:.40}" for mark in lost)


def lost_one_by_one(
    template: Template, messages: list[Message], variables: dict[str, Any]
) -> list[Mark]:
    """For a template that wants the true texts. What it rejects a change of, it has read."""
    lost = []
    for number in range(len(Marked(messages, variables).marks)):
        marked = Marked(messages, variables, only=number)
        with contextlib.suppress(UnusableError):
            lost += marked.lost(template, template.render(marked.messages, marked.variables).text)
    return lost


class Marked:
    """A conversation whose texts are all different words, or `only` the text of this number."""

    def __init__(
        self, messages: list[Message], variables: dict[str, Any], only: int | None = None
    ) -> None:
        self.marks: list[Mark] = []
        self._only = only
        # Where those marks are for which a template may write a placeholder, as for an image.
        self._opaque: dict[int, tuple[list[Any], int]] = {}
        self.messages = [self._message(index, message) for index, message in enumerate(messages)]
        self.variables = variables.copy()
        for name, marked in ("tools", self._tools), ("documents", self._documents):
            if type(items := variables.get(name)) is list and all(type(i) is dict for i in items):
                self.variables[name] = marked(items)

    def lost(self, template: Template, text: str) -> list[Mark]:
        written = {int(word[1]) for word in _WORD.finditer(text)}
        return [
            mark
            for number, mark in enumerate(self.marks)
            if self._only in (None, number)
            and number not in written
            and not (number in self._opaque and self._leaves_a_trace(template, text, number))
        ]

    def _leaves_a_trace(self, template: Template, text: str, number: int) -> bool:
        """Whether more than white space changes, both without it and with an empty text for it."""
        items, index = self._opaque[number]
        original, others = items.copy(), []
        for stand_in in [], [{"type": "text", "text": ""}]:
            items[index : index + 1] = stand_in
            with contextlib.suppress(UnusableError):
                others.append("".join(template.render(self.messages, self.variables).text.split()))
            items[:] = original
        return "".join(text.split()) not in others

    def require_sound_mask(self, text: str, spans: list[Span]) -> None:
        learned: dict[int, bool] = {}
        for word in _WORD.finditer(text):
            is_inside = any(start <= word.start() < end for start, end in spans)
            learned[int(word[1])] = learned.get(int(word[1]), False) or is_inside
        for number, mark in enumerate(self.marks):
            if learned.get(number) == (mark.role != "assistant"):
                raise UnusableError(
                    f"the chat template mixes {mark.what} with another's turn, so it cannot be "
                    "masked; pass a chat_template=... that has {% generation %} tags"
                )

    def _mark(self, own: Any, mark: Mark, said: Any = None) -> Any:
        """By default one word for all that `own` holds, since a template may leave out a label."""
        number = len(self.marks)
        self.marks.append(mark)
        return _replaced(said or own, number) if self._only in (None, number) else own

    def _data(self, own: Any, mark: Mark) -> Any:
        """Marks it, unless it holds no text or figure."""
        return own if _replaced(own, 0) == own == _replaced(own, 1) else self._mark(own, mark)

    def _tools(self, tools: list[dict[str, Any]]) -> list[dict[str, Any]]:
        marked: list[dict[str, Any]] = []
        for index, tool in enumerate(tools):
            mark = Mark(f"tool {index}", "", 'leave the tools out (tools_column="" ignores them)')
            if "name" in (function := _function(tool)):
                named = function | {"name": self._mark(function["name"], mark, "name")}
                marked.append(named if function is tool else tool | {"function": named})
            else:  # a built-in one, such as {"type": "code_interpreter"}
                self._opaque[len(self.marks)] = marked, index
                marked.append(self._mark(tool, mark))
        return marked

    def _documents(self, documents: list[dict[str, Any]]) -> list[dict[str, Any]]:
        marked = []
        for index, document in enumerate(documents):
            key = _body(document)
            mark = Mark(f"the {key!r:.40} of document {index}", "", "put it in a message")
            marked.append({k: self._data(v, mark) if k == key else v for k, v in document.items()})
        return marked

    def _message(self, index: int, message: Message) -> Message:
        role, marked = message["role"], dict(message)
        name = f"message {index} (role {role!r:.40})"
        remedy = "move the message, give it a role that the template knows with roles=..."
        if message.get("tool_calls"):
            remedy = "move the text beside its tool calls to another message or to its reasoning"
        text, thought = Mark(f"text of {name}", role, remedy), Mark(name, role, "")

        def content(own: Any, mark: Mark) -> Any:
            if type(own) is list:
                parts: list[Any] = []
                for part in own:
                    parts.append(content_part(part, mark, parts))
                return parts
            if type(own) is not str:
                return self._data(own, mark)
            if THOUGHT_END in own and mark is text:
                pieces = _THOUGHT_TAG.split(own)
                for at in range(0, len(pieces), 2):
                    is_thought = role == "assistant" and pieces[at + 1 : at + 2] == [THOUGHT_END]
                    pieces[at] = self._data(pieces[at], thought if is_thought else text)
                return "".join(pieces)
            said = self._data(own, mark)
            is_result = said is not own and own.startswith(RESULT_TAGS[0])
            return said.join(RESULT_TAGS) if is_result else said

        def content_part(own: Any, mark: Mark, parts: list[Any]) -> Any:
            if type(own) is not dict or not own:
                return content(own, mark)
            if is_text_part(own):
                return own | {"text": content(own["text"], mark)}
            kind = str(own.get("type") or next(iter(own)))
            if mark is thought or (role == "assistant" and any(word in kind for word in REASONING)):
                return self._data(own, thought)
            self._opaque[len(self.marks)] = parts, len(parts)
            mark = Mark(f"the {kind!r:.40} part of {name}", role, _LEAVE_OUT)
            captionless = own | {"text": ""} if "type" in own and "text" in own else own
            return self._mark(own, mark, captionless)

        def call(own: dict[str, Any], what: str) -> dict[str, Any]:
            if (function := _function(own)) is not own:
                return own | {"function": call(function, what)}
            mark = Mark(what, role, _LEAVE_OUT)
            if _has_arguments(own):  # a call without them is as good as lost
                said = self._mark(None, mark, {"text": "word"})
                said = json.dumps(said) if said and type(own["arguments"]) is str else said
                return own | {"name": "name", "arguments": said} if said else own
            return (
                own
                | {
                    key: self._data(value, Mark(f"the {key!r:.40} of {what}", role, _TO_ARGUMENTS))
                    for key, value in own.items()
                    if key not in OF_A_CALL and is_filled(value)
                }
                | {"name": self._mark(own.get("name"), mark, "name")}
            )

        if "content" in message:
            marked["content"] = content(message["content"], text)
        for key in strange_keys(message):
            mark = Mark(f"the {key!r:.40} of {name}", role, "move it to 'content'")
            marked[key] = self._data(message[key], mark)
        thoughts: dict[str, Any] = {}  # one that stands under several names need be written once
        for key in REASONING:
            if is_filled(own := message.get(key)):
                if str(own) not in thoughts:
                    thoughts[str(own)] = content(own, thought)
                marked[key] = thoughts[str(own)]
        if calls := message.get("tool_calls"):
            marked["tool_calls"] = [
                call(own, f"tool call {number} of {name}") for number, own in enumerate(calls)
            ]
        return marked


def _replaced(value: Any, number: int) -> Any:
    """Data of the same shape and types, in which each text and figure is the word of `number`."""
    if type(value) is dict:
        return {k: v if k == "type" else _replaced(v, number) for k, v in value.items()}
    if type(value) is list:
        return [_replaced(item, number) for item in value]
    if type(value) is str:
        return f"Mark{number}x" if value.strip() else value
    return None if value is None else int(f"{_DIGITS}{number}")
