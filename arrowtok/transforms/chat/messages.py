"""Validates a row's messages and tools, and adapts them to the forms that the template takes."""

import contextlib
import operator
from collections.abc import Container, Mapping
from typing import Any

from arrowtok.loading.errors import describe_error
from arrowtok.transforms.chat.probes import InputForms
from arrowtok.transforms.chat.sandbox import dump_json
from arrowtok.transforms.chat.template import ConversationError, Message, other_template_advice
from arrowtok.transforms.chat.values import from_json

STANDARD_ROLES = {"user", "assistant", "system", "tool"}
ROLE_ALIASES = {"human": "user", "gpt": "assistant"}
# Some templates have roles of these names, so they are renamed only in ShareGPT's own form.
_SHAREGPT_ROLES = {
    "observation": "tool",
    "function_call": "assistant",
    "chatgpt": "assistant",
    "bing": "assistant",
    "bard": "assistant",
    "function_response": "tool",
}
REASONING_KEYS = "reasoning_content", "thinking", "reasoning"  # templates differ in which they read
CALL_KEYS = {"name", "arguments", "id", "type", "index"}
NULLABLE_KEYS = "default", "const"  # in a JSON schema, their nulls mean something
_TRAIN_KEYS, _OFF = ("weight", "loss", "train"), (0, "0", "false", "False")
_KNOWN_KEYS = {
    "role", "name", "id", "type", "tool_call_id", "tool_calls", *_TRAIN_KEYS, *REASONING_KEYS,
}  # fmt: skip
_TEXT_KEYS = {
    "content", "text", "value", "message", "msg", "body", "parts", "utterance", "response",
    "answer", "output", "refusal", "prompt", "completion",
}  # fmt: skip
_ROLE = operator.itemgetter("role")
_EXAMPLE = '[{"role": "user", "content": "Hi"}, ...]'


def parse_json(value: Any, what: str) -> Any:
    """Parses a value if it was stored as JSON text. `what` names it in an error."""
    try:
        return from_json(value) if type(value) is str else value
    except ValueError as error:
        raise ConversationError(
            f"{what} must be a list or its JSON, not {value!r:.60} ({describe_error(error)})"
        ) from None


def _parse_objects(value: Any, what: str) -> list[dict[str, Any]]:
    """Parses a list of objects, where the list or each object may be JSON text."""
    items = parse_json(value, what)
    if type(items) is list:
        items = [item if type(item) is dict else parse_json(item, what) for item in items]
        if all(type(item) is dict for item in items):
            return items
    raise ConversationError(f"{what} must be a list of objects, not {value!r:.60}")


def parse_conversation(value: Any, roles: Mapping[str, str]) -> list[Message]:
    """Parses a list of messages or its JSON, and renames the roles that are in `roles`."""
    if type(value) is not list or not value or type(value[0]) is not dict:
        value = parse_json(value, "a conversation")
        if type(value) is dict and ("role" in value or "from" in value):
            raise ConversationError(
                "a row is one message; pass a list of conversations, [messages]"
            )
        if not (value := _parse_objects(value, "a conversation")):
            raise ConversationError("the conversation has no messages; leave the row out")
    try:  # most conversations have nothing to rename
        if (found := {*map(_ROLE, value)}) <= STANDARD_ROLES and found.isdisjoint(roles):
            return value
    except (KeyError, TypeError):
        pass
    value = [_standardize(m, roles) if type(m) is dict else m for m in value]
    for message in value:
        if type(message) is not dict or type(message.get("role")) is not str:
            raise ConversationError(
                f"a message has no role: {message!r:.80}; a conversation is like {_EXAMPLE}"
            )
    return value


def parse_text_or_conversation(value: Any, role: str, roles: Mapping[str, str]) -> list[Message]:
    """Parses a prompt or a completion: messages, their JSON, or the text of a message of `role`."""
    if type(value) is not str:
        return parse_conversation(value, roles)
    if value.lstrip().startswith("["):
        with contextlib.suppress(ConversationError):
            return parse_conversation(value, roles)
    return [{"role": role, "content": value}]


def parse_tools_or_documents(
    value: Any, what: str, was_structs: bool
) -> list[dict[str, Any]] | None:
    """Parses a row's tools or documents, without the nulls that mean nothing."""
    if value is None or value == "" or (value := parse_json(value, what)) is None:
        return None
    return drop_nulls(_parse_objects(value, what), () if was_structs else NULLABLE_KEYS)


def _standardize(message: Message, roles: Mapping[str, str]) -> Message:
    """Renames a message's role, and converts ShareGPT's `from` and `value`."""
    if type(role := message.get("role")) is str:
        return message | {"role": roles[role]} if role in roles else message
    if type(speaker := message.get("from")) is not str:
        return message
    converted = {k: v for k, v in message.items() if k not in ("from", "value", "role")}
    converted["role"] = roles.get(speaker, _SHAREGPT_ROLES.get(speaker, speaker))
    text = message.get("value")
    if speaker == "function_call" and speaker not in roles:
        parsed = parse_json(text, "a function_call")
        functions = parsed if type(parsed) is list else [parsed]
        calls = [{"type": "function", "function": function} for function in functions]
        return converted | {"content": "", "tool_calls": calls}
    return converted if text is None else converted | {"content": text}


def came_through_arrow(messages: list[Message]) -> bool:
    """Whether Python objects or JSON were once Arrow structs, so that their nulls mean nothing."""
    first = messages[0]  # as a struct it has every key
    return first.get("tool_calls", ()) is None and first["role"] != "assistant"


def drop_nulls(value: Any, kept: tuple[str, ...] = ()) -> Any:
    """Removes the null fields at every depth, except those with a key in `kept`."""
    if type(value) is dict:
        return {k: drop_nulls(v, kept) for k, v in value.items() if v is not None or k in kept}
    return [drop_nulls(item, kept) for item in value] if type(value) is list else value


def is_trained_on(message: Message) -> bool:
    """False if a message is taken out of the loss mask by its `weight`, `loss` or `train`."""
    return len(message) == 2 or not any(message.get(key) in _OFF for key in _TRAIN_KEYS)


def is_filled(value: Any) -> bool:
    """Whether a value is text that is not blank, or a list or dict that is not empty."""
    return bool(value.strip() if type(value) is str else type(value) in (list, dict) and value)


def is_text_part(part: Any) -> bool:
    """Whether a part of the content is text. An image may have a `text` too, as its caption."""
    if type(part) is not dict or type(part.get("text")) is not str:
        return False
    return str(part["type"]).endswith("text") if "type" in part else len(part) == 1


def unknown_text_keys(message: Message) -> list[str]:
    """The keys that may hold the text of a message that has no content, calls or reasoning."""
    if any(is_filled(message.get(key)) for key in ("content", "tool_calls", *REASONING_KEYS)):
        return []
    return [key for key in message if key not in _KNOWN_KEYS and is_filled(message[key])]


def _check_text_keys(message: Message, template_keys: Container[str]) -> None:
    """Refuses a message whose text is under a key that the template does not read."""
    if type(content := message.get("content")) is list and message["role"] != "tool":
        for part in content:
            if type(part) is dict and part.get("type") == "text" and part.get("text") is None:
                raise ConversationError(
                    f"a part of a message has no key 'text': {part!r:.80}; rename it"
                )
    if message.get("function_call") and not (
        message.get("tool_calls") or "function_call" in template_keys
    ):
        raise _wrong_key_error("function_call", "tool_calls")
    if is_filled(content):
        return
    unknown = unknown_text_keys(message)
    for key, value in message.items():
        is_unread = key in unknown and key not in template_keys
        if is_filled(value) and (is_unread or key.strip().lower() in _TEXT_KEYS):
            raise _wrong_key_error(key, "content")


def _wrong_key_error(key: str, expected: str) -> ConversationError:
    return ConversationError(
        f"a message has its text under {key!r:.40}, where the chat template does not look; "
        f"move it to {expected!r}"
    )


def adapt(messages: list[Message], forms: InputForms, keys: Container[str]) -> list[Message]:
    """Checks messages against the `keys` that a template reads, and converts them to its forms."""
    is_adapted = forms.text_content
    for message in messages:
        if len(message) > 2 or type(message.get("content")) is not str:
            _check_text_keys(message, keys)
            is_adapted = False
    return messages if is_adapted else [_adapt_message(message, forms) for message in messages]


def _adapt_message(message: Message, forms: InputForms) -> Message:
    """Converts a message's content, calls and reasoning where the template needs another form."""
    if len(message) == 2 and type(message.get("content")) is str and forms.text_content:
        return message
    message = _non_null_fields(message)
    if "content" in message:
        message["content"] = _adapt_content(message["content"], message["role"], forms)
    if calls := _parse_objects(message.get("tool_calls") or [], "tool_calls"):
        message["tool_calls"] = [_adapt_call(call, forms) for call in calls]
        if forms.calls_need_null_content and not is_filled(message.get("content")):
            message["content"] = None
    else:  # some templates take any message with this key for a call
        message.pop("tool_calls", None)
    if versions := [message[key] for key in REASONING_KEYS if key in message]:
        reasoning = next(filter(is_filled, versions), versions[0])
        message = {"thinking": reasoning, **message}
        message.setdefault("reasoning_content", reasoning)
        for key in REASONING_KEYS:
            if key in message and is_filled(reasoning) and not is_filled(message[key]):
                message[key] = reasoning
    return message


def fill_content(message: Message, forms: InputForms) -> Message:
    """Gives empty content to an adapted message that has none."""
    if "content" in message:
        return message
    return message | {"content": _adapt_content("", message["role"], forms)}


def _non_null_fields(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def _adapt_content(content: Any, role: str, forms: InputForms) -> Any:
    if type(content) is str:
        return content if forms.text_content else [{"type": "text", "text": content}]
    if type(content) is not list:
        return content
    parts = [_non_null_fields(part) if type(part) is dict else part for part in content]
    is_text = all(map(is_text_part, parts))
    if role == "tool" and not (parts and is_text):  # a result may be any data
        return content
    if forms.parts_content and not (is_text and role in forms.text_only_roles):
        return parts
    if not is_text:
        raise ConversationError(
            f"the chat template takes only text as content, not {content!r:.80}; "
            f"leave the row out, or {other_template_advice()}"
        )
    return "".join(part["text"] for part in parts)


def _adapt_call(call: dict[str, Any], forms: InputForms) -> dict[str, Any]:
    call = function = _non_null_fields(call)
    if type(call.get("function")) is dict:
        function = call["function"] = _non_null_fields(call["function"])
    if "arguments" in function or function.keys() <= CALL_KEYS:
        arguments = _parse_arguments(function.get("arguments"))
        function["arguments"] = arguments if forms.object_arguments else dump_json(arguments)
    return call


def _parse_arguments(stored: Any) -> dict[str, Any]:
    """Parses a tool call's arguments, however often they were encoded. "" and null mean none."""
    value = stored
    with contextlib.suppress(ValueError):
        while type(value) is str:
            value = from_json(value) if value.strip() else None
    if value is not None and type(value) is not dict:
        raise ConversationError(
            f"the arguments of a tool call are not a JSON object: {stored!r:.80}; correct the row"
        )
    return value or {}
