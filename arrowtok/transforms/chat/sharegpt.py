"""Other names for roles, and the form in which ShareGPT stores messages."""

from collections.abc import Mapping

from arrowtok.transforms.chat.messages import parsed
from arrowtok.transforms.chat.template import Message

ROLES = {"human": "user", "gpt": "assistant"}
# Some templates have roles of these names, so they are renamed only in ShareGPT's own form.
_OWN_ROLES = {
    "observation": "tool",
    "function_call": "assistant",
    "chatgpt": "assistant",
    "bing": "assistant",
    "bard": "assistant",
    "function_response": "tool",
}


def standard(message: Message, roles: Mapping[str, str]) -> Message:
    """`roles` has the user's own names, and ROLES."""
    if type(role := message.get("role")) is str:
        return message | {"role": roles[role]} if role in roles else message
    if type(speaker := message.get("from")) is not str:
        return message
    rest = {key: value for key, value in message.items() if key not in ("from", "value", "role")}
    role, text = roles.get(speaker, _OWN_ROLES.get(speaker, speaker)), message.get("value")
    if speaker == "function_call" and speaker not in roles:
        calls = parsed(text, "a function_call")
        calls = [
            {"type": "function", "function": call}
            for call in (calls if type(calls) is list else [calls])
        ]
        return {**rest, "role": role, "content": "", "tool_calls": calls}
    return {**rest, "role": role} | ({} if text is None else {"content": text})
