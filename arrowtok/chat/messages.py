"""Checks a row's messages and tools, and puts them in the form that the template can write."""

import json
from collections import Counter
from collections.abc import Callable, Container
from typing import Any

from arrowtok.chat.probes import Forms
from arrowtok.chat.template import Message, UnusableError
from arrowtok.chat.values import from_json
from arrowtok.sources.components import printable

_EXAMPLE = '[{"role": "user", "content": "Hi"}, ...]'
REASONING = "reasoning_content", "thinking", "reasoning"  # templates know it under different names
MEANT_NULLS = "default", "const"  # in a JSON schema
_SWITCHES, _OFF = ("weight", "loss", "train"), (0, "0", "false", "False")
_WITHOUT_TEXT = {"role", "name", "id", "type", "tool_call_id", "tool_calls", *_SWITCHES, *REASONING}
_WITH_TEXT = {
    "content", "text", "value", "message", "msg", "body", "parts", "utterance", "response",
    "answer", "output", "refusal", "function_call",
}  # fmt: skip


def parsed(value: Any, what: str) -> Any:
    """A value that may have been stored as JSON text."""
    try:
        return from_json(value) if type(value) is str else value
    except ValueError as error:
        raise UnusableError(
            f"{what} must be a list or its JSON, not {value!r:.60} ({printable(error)})"
        ) from None


def objects(value: Any, what: str) -> list[dict[str, Any]]:
    items = parsed(value, what)
    if type(items) is list:
        items = [item if type(item) is dict else parsed(item, what) for item in items]
        if all(type(item) is dict for item in items):
            return items
    raise UnusableError(f"{what} must be a list of objects, not {value!r:.60}")


def conversation(value: Any, standard: Callable[[Message], Message]) -> list[Message]:
    if type(value) is not list or not value or type(value[0]) is not dict:
        value = parsed(value, "a conversation")
        if type(value) is dict and ("role" in value or "from" in value):
            raise UnusableError("a row is one message; pass a list of conversations, [messages]")
        if not (value := objects(value, "a conversation")):
            raise UnusableError("the conversation has no messages; leave the row out")
    value = [standard(message) if type(message) is dict else message for message in value]
    for message in value:
        if type(message) is not dict or type(message.get("role")) is not str:
            raise UnusableError(
                f"a message has no role: {message!r:.80}; a conversation is like {_EXAMPLE}"
            )
    return value


def side(value: Any, role: str, standard: Callable[[Message], Message]) -> list[Message]:
    """A prompt or a completion: messages, their JSON, or the text of one message."""
    if type(value) is str:
        try:
            return conversation(value if value.lstrip().startswith("[") else None, standard)
        except UnusableError:
            return [{"role": role, "content": value}]
    return conversation(value, standard)


def came_through_arrow(messages: list[Message]) -> bool:
    """Whether Python objects or JSON were once structs, so that their nulls mean nothing."""
    first = messages[0]  # as a struct it has every key
    return first.get("tool_calls", ()) is None and first["role"] != "assistant"


def without_nulls(value: Any, kept: tuple[str, ...] = ()) -> Any:
    if type(value) is dict:
        return {k: without_nulls(v, kept) for k, v in value.items() if v is not None or k in kept}
    return [without_nulls(item, kept) for item in value] if type(value) is list else value


def schemas(value: Any, what: str, all_nulls: bool) -> list[dict[str, Any]] | None:
    """Tools or documents."""
    if value is None or value == "" or (value := parsed(value, what)) is None:
        return None
    return without_nulls(objects(value, what), () if all_nulls else MEANT_NULLS)


def is_learned(message: Message) -> bool:
    return len(message) == 2 or not any(message.get(name) in _OFF for name in _SWITCHES)


def require_text_in_content(message: Message, known_keys: Container[str]) -> None:
    """`known_keys` are those that the template reads, of a message or of anything else."""
    if type(content := message.get("content")) is list and message["role"] != "tool":
        for part in content:
            if type(part) is dict and part.get("type") == "text" and part.get("text") is None:
                raise UnusableError(
                    f"a part of a message has no key 'text': {part!r:.80}; rename it"
                )
    if content:
        return
    is_bare = content is None and not any(map(message.get, ("tool_calls", *REASONING)))
    for key, value in message.items():
        is_filled = value.strip() if type(value) is str else type(value) in (list, dict) and value
        is_strange = is_bare and key not in _WITHOUT_TEXT and key not in known_keys
        if is_filled and (key.strip().lower() in _WITH_TEXT or is_strange):
            own = "tool_calls" if key == "function_call" else "content"
            raise UnusableError(
                f"a message has its text under {key!r:.40}, where the chat template does not "
                f"look; move it to {own!r}"
            )


def adapted(message: Message, forms: Forms, counts: Counter[str]) -> Message:
    """The message as `transformers` would pass it on, unless the template cannot take that."""
    if len(message) == 2 and type(message.get("content")) is str and forms.text_content:
        return message
    message = _present(message)
    if "content" in message:
        message["content"] = _content(message["content"], message["role"], forms)
    if "tool_calls" in message:
        calls = objects(message["tool_calls"] or [], "tool_calls")
        message["tool_calls"] = [_call(call, forms, counts) for call in calls]
    for name in REASONING:
        if name in message:
            return {"thinking": message[name], **message, "reasoning_content": message[name]}
    return message


def filled(message: Message, forms: Forms) -> Message:
    """An adapted message, for a template that fails on one without content."""
    if "content" in message:
        return message
    is_null = forms.calls == "without content" and message.get("tool_calls")
    return message | {"content": None if is_null else _content("", message["role"], forms)}


def _present(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def _content(content: Any, role: str, forms: Forms) -> Any:
    if type(content) is str:
        return content if forms.text_content else [{"type": "text", "text": content}]
    if type(content) is not list:
        return content
    parts = [_present(part) if type(part) is dict else part for part in content]
    is_text = all(type(part) is dict and type(part.get("text")) is str for part in parts)
    if role == "tool" and not (parts and is_text):  # a result may be any data
        return content
    if forms.parts_content:
        return parts
    if not is_text:
        raise UnusableError(
            f"the chat template takes only text as content, not {content!r:.80}; leave the row out"
        )
    return "".join(part["text"] for part in parts)


def _call(call: dict[str, Any], forms: Forms, counts: Counter[str]) -> dict[str, Any]:
    call = function = _present(call)
    if type(call.get("function")) is dict:
        function = call["function"] = _present(call["function"])
    arguments = function.get("arguments")
    if type(arguments) is str and not forms.text_arguments:
        try:
            function["arguments"] = from_json(arguments or "{}")
        except ValueError:
            raise UnusableError(
                f"the arguments of a tool call are not JSON: {arguments!r:.80}; correct the row"
            ) from None
    elif type(arguments) is dict and not forms.object_arguments:
        function["arguments"] = json.dumps(arguments, ensure_ascii=False)
    elif type(arguments) is forms.garbled_arguments:
        counts[f"garbled_{'text' if type(arguments) is str else 'object'}_arguments"] += 1
    return call
