"""Refuses a conversation if the template drops part of it, or if its loss mask would be wrong.

Searching the output for its texts would not do: templates trim and escape, and texts repeat. So
each text is replaced by a unique sentinel word, and that conversation is rendered too. The verdict
depends only on the conversation's outline (its roles, the types of its parts and which fields are
filled), so it is worked out once for each outline.
"""

import bisect
import contextlib
import json
import re
from collections import Counter
from collections.abc import Hashable
from typing import Any, NamedTuple

from arrowtok.transforms.chat.messages import (
    CALL_KEYS,
    REASONING_KEYS,
    is_filled,
    is_text_part,
    unknown_text_keys,
)
from arrowtok.transforms.chat.template import (
    ConversationError,
    Message,
    Rendering,
    Span,
    Template,
    missing_tags_advice,
    other_template_advice,
)
from arrowtok.util.messages import option

_THINK_END = "</think>"
_THINK_TAG = re.compile("(</?think>)")
_RESULT_TAGS = "<tool_response>", "</tool_response>"  # Qwen takes such a user's text for a tool's
_DIGITS = "90817263"  # in place of "Mark", where a number has to stay a number
_SENTINEL = re.compile(rf"(?:Mark(?=\d+x)|{_DIGITS})(\d+)x?")
_DROP_ROW = "leave the row out"


class Field(NamedTuple):
    """A text of the conversation, which one sentinel stands for."""

    description: str
    role: str
    remedy: str  # a format string for `Verdict.check`; empty for reasoning, which may be stripped


class Verdict(NamedTuple):
    """The outcome of an audit. It is cached, so it holds no finished message."""

    counts: Counter[str]  # of stripped reasoning
    dropped: Field | None = None
    wrongly_masked: Field | None = None

    @staticmethod
    def from_dropped(fields: list[Field]) -> "Verdict":
        """Counts dropped reasoning, and refuses any other dropped field."""
        for field in fields:
            if field.remedy:
                return Verdict(Counter(), dropped=field)
        return Verdict(Counter(f"reasoning_dropped.{field.role:.40}" for field in fields))

    def check(self) -> None:
        """Raises if the conversation is refused."""
        if field := self.wrongly_masked:
            raise ConversationError(
                f"the chat template mixes {field.description} with another's turn, so it cannot "
                f"be masked; {missing_tags_advice()}"
            )
        if field := self.dropped:
            remedy = field.remedy.format(roles=option("roles"), ignore=option("tools_column", ""))
            raise ConversationError(
                f"the chat template drops {field.description}; {remedy}, "
                f"or {other_template_advice()}"
            )


def outline(messages: list[Message]) -> Hashable:
    """The structure of a conversation without its texts, as the key of its verdict."""
    call_ids: dict[str, int] = {}  # a template may look a result up by the id of its call
    outlines: list[Hashable] = []
    for message in messages:
        if len(message) == 2 and "content" in message:
            outlines += message["role"], _value_outline(message["content"])
        else:
            outlines.append(_message_outline(message, call_ids))
    return tuple(outlines)


def variables_outline(variables: dict[str, Any]) -> Hashable:
    """The structure of a row's tools and documents, without their texts."""
    tools, documents = variables.get("tools", ()), variables.get("documents", ())
    return (
        tuple(variables),
        tuple((*tool, str(tool.get("type")), *_function(tool)) for tool in tools),
        tuple((*document, _text_key(document)) for document in documents),
    )


def _message_outline(message: Message, call_ids: dict[str, int]) -> Hashable:
    fields = [
        (key, tuple(map(_call_outline, value)) if key == "tool_calls" else _value_outline(value))
        for key, value in message.items()
    ]
    reasoning = [message[key] for key in REASONING_KEYS if key in message]
    ids = message.get("tool_call_id"), *(call.get("id") for call in message.get("tool_calls", ()))
    numbers = tuple(call_ids.setdefault(str(id), len(call_ids)) for id in ids)
    return message["role"], numbers, *fields, *map(reasoning.index, reasoning)


def _call_outline(call: dict[str, Any]) -> Hashable:
    if type(function := call.get("function")) is dict:
        return *call, str(call.get("type")), _call_outline(function)
    return tuple(call) if _has_arguments(call) else _value_outline(call)


def _value_outline(value: Any) -> Hashable:
    if type(value) is str:
        if "<" in value:  # one character is found much faster than a tag
            if _THINK_END in value:
                sections = _THINK_TAG.split(value)
                return *sections[1::2], *map(is_filled, sections[::2])
            if value.startswith(_RESULT_TAGS[0]):
                return _RESULT_TAGS
        return not value.isspace() if value else False
    if type(value) is list:
        return list, *map(_value_outline, value)
    if type(value) is dict:
        return dict, *[(k, str(v) if k == "type" else _value_outline(v)) for k, v in value.items()]
    return type(value).__name__


def _has_arguments(function: dict[str, Any]) -> bool:
    return function.get("arguments", "{}") not in ("{}", {})


def _function(tool: dict[str, Any]) -> dict[str, Any]:
    """The function of a tool or a tool call, whether it is nested under "function" or not."""
    return tool["function"] if type(tool.get("function")) is dict else tool


def _text_key(document: dict[str, Any]) -> str:
    """The key of a document's text. A template may leave out a title or an id."""
    if "text" in document:
        return "text"
    return max(document, key=lambda key: len(str(document[key])), default="text")


def locate_message(template: Template, rendering: Rendering, index: int) -> Span | None:
    """Finds one message's content in a rendering, by rendering again with sentinels."""
    messages, text = rendering.messages.copy(), rendering.text
    [messages[index]] = Sentinels([messages[index]], {}).messages
    before, *rest = _SENTINEL.split(template.render(messages, rendering.variables).text)
    if not rest:
        return None
    start = _common_prefix_length(text, before)
    return start, len(text) - _common_prefix_length(text[start:][::-1], rest[-1][::-1])


def _common_prefix_length(a: str, b: str) -> int:
    lengths = range(1, min(len(a), len(b)) + 1)
    return bisect.bisect(lengths, False, key=lambda length: a[:length] != b[:length])


def find_dropped_one_by_one(
    template: Template, messages: list[Message], variables: dict[str, Any]
) -> list[Field]:
    """Finds the dropped fields with one sentinel at a time, for a template that checks its input.

    If the template rejects a sentinel, it has read that field.
    """
    dropped = []
    for number in range(len(Sentinels(messages, variables).fields)):
        sentinels = Sentinels(messages, variables, only=number)
        with contextlib.suppress(ConversationError):
            text = template.render(sentinels.messages, sentinels.variables).text
            dropped += sentinels.find_dropped(template, text)
    return dropped


class Sentinels:
    """A copy of a conversation with a sentinel for each field, or for `only` one of them."""

    def __init__(
        self, messages: list[Message], variables: dict[str, Any], only: int | None = None
    ) -> None:
        self.fields: list[Field] = []
        self._only = only
        # The list and index of each field that a template may write a placeholder for, as an image.
        self._opaque: dict[int, tuple[list[Any], int]] = {}
        self.messages = [self._message(index, message) for index, message in enumerate(messages)]
        self.variables = variables.copy()
        for name, replace in ("tools", self._tools), ("documents", self._documents):
            if type(items := variables.get(name)) is list and all(type(i) is dict for i in items):
                self.variables[name] = replace(items)

    def find_dropped(self, template: Template, text: str) -> list[Field]:
        """The fields of which the rendered `text` has neither the sentinel nor a placeholder."""
        written = {int(word[1]) for word in _SENTINEL.finditer(text)}
        return [
            field
            for number, field in enumerate(self.fields)
            if self._only in (None, number)
            and number not in written
            and not (number in self._opaque and self._has_placeholder(template, text, number))
        ]

    def find_wrongly_masked(self, text: str, spans: list[Span]) -> Field | None:
        """The first field that is the assistant's and outside `spans`, or another's and inside."""
        in_mask: dict[int, bool] = {}
        for word in _SENTINEL.finditer(text):
            is_inside = any(start <= word.start() < end for start, end in spans)
            in_mask[int(word[1])] = in_mask.get(int(word[1]), False) or is_inside
        for number, field in enumerate(self.fields):
            if in_mask.get(number) == (field.role != "assistant"):
                return field
        return None

    def _has_placeholder(self, template: Template, text: str, number: int) -> bool:
        """Whether removing a field, and blanking it, both change more than white space."""
        items, index = self._opaque[number]
        original, others = items.copy(), []
        for replacement in [], [{"type": "text", "text": ""}]:
            items[index : index + 1] = replacement
            with contextlib.suppress(ConversationError):
                others.append("".join(template.render(self.messages, self.variables).text.split()))
            items[:] = original
        return "".join(text.split()) not in others

    def _replace(self, value: Any, field: Field, shape: Any = None) -> Any:
        """Records a field, and puts its sentinel in each text of `shape`, or else of `value`.

        All of those texts share one sentinel, since a template may leave out a label.
        """
        number = len(self.fields)
        self.fields.append(field)
        return _with_sentinel(shape or value, number) if self._only in (None, number) else value

    def _replace_if_filled(self, value: Any, field: Field) -> Any:
        is_blank = _with_sentinel(value, 0) == value == _with_sentinel(value, 1)
        return value if is_blank else self._replace(value, field)

    def _tools(self, tools: list[dict[str, Any]]) -> list[dict[str, Any]]:
        replaced: list[dict[str, Any]] = []
        for index, tool in enumerate(tools):
            field = Field(f"tool {index}", "", "leave the tools out ({ignore} ignores them)")
            if "name" in (function := _function(tool)):
                named = function | {"name": self._replace(function["name"], field, "name")}
                replaced.append(named if function is tool else tool | {"function": named})
            else:  # a built-in tool, such as {"type": "code_interpreter"}
                self._opaque[len(self.fields)] = replaced, index
                replaced.append(self._replace(tool, field))
        return replaced

    def _documents(self, documents: list[dict[str, Any]]) -> list[dict[str, Any]]:
        replaced = [document.copy() for document in documents]
        for index, document in enumerate(replaced):
            if (key := _text_key(document)) in document:
                field = Field(f"the {key!r:.40} of document {index}", "", "put it in a message")
                document[key] = self._replace_if_filled(document[key], field)
        return replaced

    def _message(self, index: int, message: Message) -> Message:
        role, replaced = message["role"], dict(message)
        name = f"message {index} (role {role!r:.40})"
        remedy = "move the message, give it a role that the template knows with {roles}"
        if message.get("tool_calls"):
            remedy = "move the text beside its tool calls to another message or to its reasoning"
        reasoning = Field(name, role, "")
        if "content" in message:
            text = Field(f"text of {name}", role, remedy)
            replaced["content"] = self._content(message["content"], text, reasoning)
        for key in unknown_text_keys(message):
            field = Field(f"the {key!r:.40} of {name}", role, "move it to 'content'")
            replaced[key] = self._replace_if_filled(message[key], field)
        seen: dict[str, Any] = {}  # reasoning that stands under several keys need be written once
        for key in REASONING_KEYS:
            if is_filled(value := message.get(key)):
                if str(value) not in seen:
                    seen[str(value)] = self._content(value, reasoning, reasoning)
                replaced[key] = seen[str(value)]
        if calls := message.get("tool_calls"):
            replaced["tool_calls"] = [
                self._call(call, Field(f"tool call {number} of {name}", role, _DROP_ROW))
                for number, call in enumerate(calls)
            ]
        return replaced

    def _content(self, content: Any, field: Field, reasoning: Field) -> Any:
        """Replaces a message's content. Any reasoning within it counts as the field `reasoning`."""
        if type(content) is list:
            parts: list[Any] = []
            for part in content:
                parts.append(self._part(part, field, reasoning, parts))
            return parts
        if type(content) is not str:
            return self._replace_if_filled(content, field)
        if _THINK_END in content and field is not reasoning:
            sections = _THINK_TAG.split(content)
            for at in range(0, len(sections), 2):
                is_reasoning = field.role == "assistant" and _THINK_END in sections[at + 1 : at + 2]
                owner = reasoning if is_reasoning else field
                sections[at] = self._replace_if_filled(sections[at], owner)
            return "".join(sections)
        replaced = self._replace_if_filled(content, field)
        is_result = replaced is not content and content.startswith(_RESULT_TAGS[0])
        return replaced.join(_RESULT_TAGS) if is_result else replaced

    def _part(self, part: Any, field: Field, reasoning: Field, parts: list[Any]) -> Any:
        """Replaces one part of a message's content, which the caller appends to `parts`."""
        if type(part) is not dict or not part:
            return self._content(part, field, reasoning)
        if is_text_part(part):
            return part | {"text": self._content(part["text"], field, reasoning)}
        part_type = str(part.get("type") or next(iter(part)))
        is_reasoning = field.role == "assistant" and any(key in part_type for key in REASONING_KEYS)
        if is_reasoning or field is reasoning:
            return self._replace_if_filled(part, reasoning)
        self._opaque[len(self.fields)] = parts, len(parts)
        description = f"the {part_type!r:.40} part of {reasoning.description}"
        captionless = part | {"text": ""} if "type" in part and "text" in part else part
        return self._replace(part, Field(description, field.role, _DROP_ROW), captionless)

    def _call(self, call: dict[str, Any], field: Field) -> dict[str, Any]:
        if (function := _function(call)) is not call:
            return call | {"function": self._call(function, field)}
        if _has_arguments(call):  # a call that is written without them is as good as dropped
            if not (arguments := self._replace(None, field, {"text": "word"})):
                return call
            is_json = type(call["arguments"]) is str
            arguments = json.dumps(arguments) if is_json else arguments
            return call | {"name": "name", "arguments": arguments}
        replaced = call.copy()
        for key, value in call.items():
            if key not in CALL_KEYS and is_filled(value):
                description = f"the {key!r:.40} of {field.description}"
                misplaced = Field(description, field.role, "move it to 'arguments'")
                replaced[key] = self._replace_if_filled(value, misplaced)
        return replaced | {"name": self._replace(call.get("name"), field, "name")}


def _with_sentinel(value: Any, number: int) -> Any:
    """Data of the same shape and types, in which each text and number is the sentinel `number`."""
    if type(value) is dict:
        return {k: v if k == "type" else _with_sentinel(v, number) for k, v in value.items()}
    if type(value) is list:
        return [_with_sentinel(item, number) for item in value]
    if type(value) is str:
        return f"Mark{number}x" if value.strip() else value
    return None if value is None else int(f"{_DIGITS}{number}")
