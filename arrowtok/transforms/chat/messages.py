"""Checks a row's messages and tools, and puts them in the form that the template can write."""

import contextlib
from collections.abc import Callable, Container
from typing import Any

from arrowtok.loading.components import printable
from arrowtok.transforms.chat.probes import Forms
from arrowtok.transforms.chat.sandbox import as_json
from arrowtok.transforms.chat.template import Message, UnusableError
from arrowtok.transforms.chat.values import from_json

_EXAMPLE = '[{"role": "user", "content": "Hi"}, ...]'
REASONING = "reasoning_content", "thinking", "reasoning"  # templates know it under different names
OF_A_CALL = {"name", "arguments", "id", "type", "index"}
MEANT_NULLS = "default", "const"  # in a JSON schema
_SWITCHES, _OFF = ("weight", "loss", "train"), (0, "0", "false", "False")
_WITHOUT_TEXT = {"role", "name", "id", "type", "tool_call_id", "tool_calls", *_SWITCHES, *REASONING}
_WITH_TEXT = {
    "content", "text", "value", "message", "msg", "body", "parts", "utterance", "response",
    "answer", "output", "refusal", "prompt", "completion",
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


def is_filled(value: Any) -> bool:
    return bool(value.strip() if type(value) is str else type(value) in (list, dict) and value)


def is_text_part(part: Any) -> bool:
    """An image may have a `text` too: a caption, or the empty field of a struct."""
    if type(part) is not dict or type(part.get("text")) is not str:
        return False
    return str(part["type"]).endswith("text") if "type" in part else len(part) == 1


def strange_keys(message: Message) -> list[str]:
    """Those that may hold the text of a message which says nothing in the usual places."""
    if any(is_filled(message.get(key)) for key in ("content", "tool_calls", *REASONING)):
        return []
    return [key for key in message if key not in _WITHOUT_TEXT and is_filled(message[key])]


def _misplaced(key: str, own: str) -> UnusableError:
    return UnusableError(
        f"a message has its text under {key!r:.40}, where the chat template does not look; "
        f"move it to {own!r}"
    )


def require_text_in_content(message: Message, known_keys: Container[str]) -> None:
    """`known_keys` are those that the template reads, of a message or of anything else."""
    if type(content := message.get("content")) is list and message["role"] != "tool":
        for part in content:
            if type(part) is dict and part.get("type") == "text" and part.get("text") is None:
                raise UnusableError(
                    f"a part of a message has no key 'text': {part!r:.80}; rename it"
                )
    if message.get("function_call") and not (
        message.get("tool_calls") or "function_call" in known_keys
    ):
        raise _misplaced("function_call", "tool_calls")
    if is_filled(content):
        return
    strange = strange_keys(message)
    for key, value in message.items():
        is_strange = key in strange and key not in known_keys
        if is_filled(value) and (is_strange or key.strip().lower() in _WITH_TEXT):
            raise _misplaced(key, "content")


def adapted(message: Message, forms: Forms) -> Message:
    """The message as `transformers` would pass it on, unless the template cannot take that."""
    if len(message) == 2 and type(message.get("content")) is str and forms.text_content:
        return message
    message = _present(message)
    if "content" in message:
        message["content"] = _content(message["content"], message["role"], forms)
    if calls := objects(message.get("tool_calls") or [], "tool_calls"):
        message["tool_calls"] = [_call(call, forms) for call in calls]
        if forms.calls == "without content" and not is_filled(message.get("content")):
            message["content"] = None
    else:  # some templates take any message with this key for a call
        message.pop("tool_calls", None)
    if thoughts := [message[name] for name in REASONING if name in message]:
        thought = next(filter(is_filled, thoughts), thoughts[0])
        message = {"thinking": thought, **message}
        message.setdefault("reasoning_content", thought)
        if is_filled(thought) and not all(map(is_filled, thoughts)):
            message |= {n: thought for n in REASONING if not is_filled(message.get(n, thought))}
    return message


def filled(message: Message, forms: Forms) -> Message:
    """An adapted message, for a template that fails on one without content."""
    if "content" in message:
        return message
    return message | {"content": _content("", message["role"], forms)}


def _present(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def _content(content: Any, role: str, forms: Forms) -> Any:
    if type(content) is str:
        return content if forms.text_content else [{"type": "text", "text": content}]
    if type(content) is not list:
        return content
    parts = [_present(part) if type(part) is dict else part for part in content]
    is_text = all(map(is_text_part, parts))
    if role == "tool" and not (parts and is_text):  # a result may be any data
        return content
    if forms.parts_content and not (is_text and role in forms.text_roles):
        return parts
    if not is_text:
        raise UnusableError(
            f"the chat template takes only text as content, not {content!r:.80}; "
            "leave the row out, or pass another chat_template=..."
        )
    return "".join(part["text"] for part in parts)


def _call(call: dict[str, Any], forms: Forms) -> dict[str, Any]:
    call = function = _present(call)
    if type(call.get("function")) is dict:
        function = call["function"] = _present(call["function"])
    if "arguments" in function or function.keys() <= OF_A_CALL:
        arguments = _arguments(function.get("arguments"))
        function["arguments"] = arguments if forms.object_arguments else as_json(arguments)
    return call


def _arguments(stored: Any) -> dict[str, Any]:
    """The object, however often it was encoded. A call without arguments may have "" or null."""
    value = stored
    with contextlib.suppress(ValueError):
        while type(value) is str:
            value = from_json(value) if value.strip() else None
    if value is not None and type(value) is not dict:
        raise UnusableError(
            f"the arguments of a tool call are not a JSON object: {stored!r:.80}; correct the row"
        )
    return value or {}
