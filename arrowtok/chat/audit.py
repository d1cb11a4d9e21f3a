"""Finds the texts of a conversation that a template leaves out, or that the mask gets wrong.

Searching the output for them would not do: templates trim and escape, and texts repeat. So each
text gives way to a word of its own, and that conversation is rendered too. The outcome depends on
the roles and on which fields are filled, so it is worked out once for each such outline.
"""

import json
import re
from collections import Counter
from collections.abc import Hashable
from typing import Any, NamedTuple

from arrowtok.chat.messages import REASONING
from arrowtok.chat.template import Message, Span, UnusableError

THOUGHT_END = "</think>"
RESULT_TAGS = "<tool_response>", "</tool_response>"  # Qwen takes such a user's text for a tool's
SHOWN_ROLE = 40
_WORD = re.compile(r"Mark(\d+)x")


class Mark(NamedTuple):
    message: int
    role: str
    loss: str  # what it counts as if it is left out


def outline(messages: list[Message]) -> Hashable:
    return tuple(
        (message["role"], _outline(message["content"]))
        if len(message) == 2 and "content" in message
        else (message["role"], *((key, _outline(value)) for key, value in message.items()))
        for message in messages
    )


def _outline(value: Any) -> Hashable:
    if type(value) is str:
        if THOUGHT_END in value:
            return tuple(map(bool, _thought_and_answer(value)))
        return (
            RESULT_TAGS if value.startswith(RESULT_TAGS[0]) else bool(value) and not value.isspace()
        )
    if type(value) is list:
        return tuple(_outline(item.get("text")) if type(item) is dict else None for item in value)
    return None


def _thought_and_answer(text: str) -> tuple[str, str]:
    thought, _, answer = text.rpartition(THOUGHT_END)
    return thought.replace("<think>", "").strip(), answer.strip()


class Marked:
    """A conversation whose texts are all different words."""

    def __init__(self, messages: list[Message]) -> None:
        self._marks: list[Mark] = []
        self.messages = [self._marked(index, message) for index, message in enumerate(messages)]

    def losses(self, text: str) -> Counter[str]:
        written = {int(word[1]) for word in _WORD.finditer(text)}
        lost = {mark for number, mark in enumerate(self._marks) if number not in written}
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

        def word(loss: str) -> str:
            self._marks.append(Mark(index, role, loss))
            return f"Mark{len(self._marks) - 1}x"

        def text(own: Any, loss: str = "messages_dropped") -> Any:
            if type(own) is not str or not own.strip():
                return own
            if role == "assistant" and THOUGHT_END in own and loss == "messages_dropped":
                thought, answer = _thought_and_answer(own)
                return f"<think>\n{text(thought, 'reasoning_dropped')}\n</think>\n\n{text(answer)}"
            said = word(f"{loss}.{role[:SHOWN_ROLE]}")
            return said.join(RESULT_TAGS) if own.startswith(RESULT_TAGS[0]) else said

        if type(content := message.get("content")) is list:
            marked["content"] = [
                part | {"text": text(part["text"])}
                if type(part) is dict and "text" in part
                else part
                for part in content
            ]
        elif content:
            marked["content"] = text(content)
        if names := [name for name in REASONING if name in message]:
            marked |= dict.fromkeys(names, text(message[names[0]], "reasoning_dropped"))
        if calls := message.get("tool_calls"):
            marked["tool_calls"] = [_call(call, word("tool_calls_dropped")) for call in calls]
        return marked


def _call(call: dict[str, Any], word: str) -> dict[str, Any]:
    if type(call.get("function")) is dict:
        return call | {"function": _call(call["function"], word)}
    arguments: Any = {"text": word}
    is_text = type(call.get("arguments")) is str
    return call | {"name": word, "arguments": json.dumps(arguments) if is_text else arguments}
