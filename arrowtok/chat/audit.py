"""Finds the texts of a conversation that a template leaves out, or that the mask gets wrong.

Searching the output for them would not do: templates trim and escape, and texts repeat. So each
text gives way to a word of its own, and that conversation is rendered too. The outcome depends on
the roles, the types of parts and which fields are filled, so it is worked out once for each such
outline.
"""

import bisect
import json
import re
from collections import Counter
from collections.abc import Hashable
from typing import Any, NamedTuple

from arrowtok.chat.messages import REASONING, is_filled, misplaced, strange_keys
from arrowtok.chat.template import Message, Span, UnusableError

THOUGHT_END = "</think>"
RESULT_TAGS = "<tool_response>", "</tool_response>"  # Qwen takes such a user's text for a tool's
SHOWN_ROLE = 40
_DIGITS = "90817263"  # in place of "Mark", where a number has to stay one
_WORD = re.compile(rf"(?:Mark(?=\d+x)|{_DIGITS})(\d+)x?")
_MEDIA = re.compile("image|audio|video")  # templates write a placeholder for these
_CALLS = "tool_calls_dropped"
_OF_A_CALL = "name", "arguments", "id", "type", "index"


class Mark(NamedTuple):
    message: int
    role: str
    loss: str  # what it counts as if it is left out
    key: str = ""  # under which a call has what should be its arguments


def outline(messages: list[Message]) -> Hashable:
    return tuple(
        (message["role"], _outline(message["content"]))
        if len(message) == 2 and "content" in message
        else _long_outline(message)
        for message in messages
    )


def _long_outline(message: Message) -> Hashable:
    fields = [
        (key, tuple(map(_call_outline, value)) if key == "tool_calls" else _outline(value))
        for key, value in message.items()
    ]
    thoughts = [message[name] for name in REASONING if name in message]
    return message["role"], *fields, *map(thoughts.index, thoughts)


def _call_outline(call: dict[str, Any]) -> Hashable:
    if type(function := call.get("function")) is dict:
        return tuple(call), _call_outline(function)
    if arguments := call.get("arguments"):
        return tuple(call), type(arguments) is str
    return _outline(call)


def _outline(value: Any) -> Hashable:
    if type(value) is str:
        if THOUGHT_END in value:
            return tuple(map(bool, _thought_and_answer(value)))
        return (
            RESULT_TAGS if value.startswith(RESULT_TAGS[0]) else bool(value) and not value.isspace()
        )
    if type(value) is list:
        return list, *map(_outline, value)
    if type(value) is dict:
        return dict, *[(k, str(v) if k == "type" else _outline(v)) for k, v in value.items()]
    return type(value).__name__


def _thought_and_answer(text: str) -> tuple[str, str]:
    thought, _, answer = text.rpartition(THOUGHT_END)
    return thought.replace("<think>", "").strip(), answer.strip()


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


class Marked:
    """A conversation whose texts are all different words."""

    def __init__(self, messages: list[Message]) -> None:
        self._marks: list[Mark] = []
        self.messages = [self._marked(index, message) for index, message in enumerate(messages)]

    def losses(self, text: str) -> Counter[str]:
        written = {int(word[1]) for word in _WORD.finditer(text)}
        lost = {mark for number, mark in enumerate(self._marks) if number not in written}
        if keys := [mark.key for mark in lost if mark.key]:
            raise misplaced("a tool call has its arguments", min(keys), "arguments")
        return Counter(mark.loss for mark in lost)

    def require_sound_mask(self, text: str, spans: list[Span]) -> None:
        learned: dict[int, bool] = {}
        for word in _WORD.finditer(text):
            is_inside = any(start <= word.start() < end for start, end in spans)
            learned[int(word[1])] = learned.get(int(word[1]), False) or is_inside
        for number, mark in enumerate(self._marks):
            if learned.get(number) == (mark.role != "assistant"):
                raise UnusableError(
                    f"the chat template mixes message {mark.message} ({mark.role!r:.40}) with "
                    "another's turn, so it cannot be masked; pass a chat_template=... that has "
                    "{% generation %} tags"
                )

    def _marked(self, index: int, message: Message) -> Message:
        role, marked = message["role"], dict(message)

        def data(own: Any, loss: str, key: str = "") -> Any:
            """One word for all that it holds, since a template may leave out an id or a label."""
            said = _replaced(own, len(self._marks))
            if said != own or type(own) is str:
                name = loss if loss == _CALLS else f"{loss}.{role[:SHOWN_ROLE]}"
                self._marks.append(Mark(index, role, name, key))
            return said

        def content(own: Any, loss: str = "messages_dropped") -> Any:
            if type(own) is list:
                return [content(part, loss) for part in own]
            if type(own) is dict:
                kind = str(own.get("type") or list(own))
                loss = "reasoning_dropped" if kind in REASONING else loss
                if is_filled(own.get("text")):
                    return own | {"text": content(own["text"], loss)}
                return own if _MEDIA.search(kind) else data(own, loss)
            if type(own) is not str:
                return data(own, loss)
            if not own.strip():
                return own
            if role == "assistant" and THOUGHT_END in own and loss == "messages_dropped":
                thought, answer = _thought_and_answer(own)
                thought = content(thought, "reasoning_dropped")
                return f"<think>\n{thought}\n</think>\n\n{content(answer)}"
            said = data(own, loss)
            return said.join(RESULT_TAGS) if own.startswith(RESULT_TAGS[0]) else said

        def call(own: dict[str, Any]) -> dict[str, Any]:
            if type(own.get("function")) is dict:
                return own | {"function": call(own["function"])}
            word = data("call", _CALLS)
            if arguments := own.get("arguments"):  # a call without them is as good as lost
                said = json.dumps({"text": word}) if type(arguments) is str else {"text": word}
                return own | {"name": "name", "arguments": said}
            others = [key for key in own if key not in _OF_A_CALL and is_filled(own[key])]
            return own | {"name": word} | {key: data(own[key], _CALLS, key) for key in others}

        if "content" in message:
            marked["content"] = content(message["content"])
        for key in strange_keys(message):
            marked[key] = data(message[key], "messages_dropped")
        thoughts: dict[str, Any] = {}  # one that stands under several names need be written once
        for name in REASONING:
            if is_filled(thought := message.get(name)):
                if (key := str(thought)) not in thoughts:
                    thoughts[key] = content(thought, "reasoning_dropped")
                marked[name] = thoughts[key]
        if calls := message.get("tool_calls"):
            marked["tool_calls"] = [call(own) for own in calls]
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
