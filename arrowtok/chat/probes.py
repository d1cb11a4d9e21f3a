"""Small made-up conversations, which show how a template writes things."""

import contextlib
import json
import re
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from arrowtok.chat.template import FAILURES, Message, RejectionError, Rendering, Template
from arrowtok.errors import TokenizerError

# Each text of a probe is a word that names its role, such as "Probeassistant2x".
WORD = re.compile(r"Probe([a-z]+)\dx")
_ARGUMENTS = {"place": "Probeassistant9x"}
_CALL_ID = "call00001"  # Mistral's templates insist on nine characters
_PARAMETERS = {
    "type": "object",
    "properties": {"place": {"type": "string", "description": "Where."}},
    "required": ["place"],
}
_TOOL = {"name": "look", "description": "Looks.", "parameters": _PARAMETERS}
_EQUIPMENT = {
    "tools": [{"type": "function", "function": _TOOL}],
    "documents": [{"title": "Title", "text": "Text."}],
}
_PLOTS = (
    "user assistant",
    "user assistant user assistant",
    "user thought",
    "user call tool assistant",
    "user call tool thought",
    "user assistant assistant",
    "assistant user assistant",
)


class Forms(NamedTuple):
    """How a template can be given content, and the arguments of a tool call."""

    text_content: bool = True
    parts_content: bool = True
    text_arguments: bool = True
    object_arguments: bool = True
    garbled_arguments: type | None = None  # text that it writes wrongly, or a dict printed as one
    calls: Literal["always", "without content"] = "always"  # when it writes them


class Probe(NamedTuple):
    messages: list[Message]
    variables: dict[str, Any]
    rendering: Rendering


def forms_of(template: Template, variables: dict[str, Any]) -> Forms:
    def written(plot: str, forms: Forms) -> str:
        return "".join(probe.rendering.text for probe in _staged(template, variables, plot, forms))

    with contextlib.suppress(RejectionError):  # one that never ends is stopped here, and only once
        template.render(_messages(_PLOTS[0], Forms()), variables, is_probe=True)
    # A template that knows no parts may drop them, or print the list as Python would.
    text, parts = (
        "Probeassistant1x" in sample and "'type'" not in sample
        for sample in (written(_PLOTS[0], Forms(text_content=flag)) for flag in (True, False))
    )
    plain = Forms(text or not parts, parts)
    for forms in plain, plain._replace(calls="without content"):
        as_text = written(_PLOTS[3], forms._replace(object_arguments=False))
        as_object = written(_PLOTS[3], forms)
        takes_text, takes_object = (_ARGUMENTS["place"] in s for s in (as_text, as_object))
        if takes_text or takes_object:
            # Text that comes out unlike an object is quoted again, or is in a foreign syntax.
            differs = takes_object and "".join(as_text.split()) != "".join(as_object.split())
            is_quoted, is_printed = '\\"place' in as_text, "{'place'" in as_object
            garbled = str if is_quoted else dict if is_printed else str if differs else None
            return forms._replace(
                text_arguments=takes_text, object_arguments=takes_object, garbled_arguments=garbled
            )
    return plain


def probes_of(template: Template, variables: dict[str, Any], forms: Forms) -> list[Probe]:
    """Raises the template's own complaint if it accepts none."""
    probes = [probe for plot in _PLOTS for probe in _staged(template, variables, plot, forms)]
    if not probes:
        try:
            template.render(_messages(_PLOTS[0], forms), variables)
        except RejectionError as error:
            raise TokenizerError(
                f"the chat template rejects even the simplest conversation ({error.reason}); "
                "pass what it needs in chat_template_kwargs=..., or another as chat_template=..."
            ) from None
    return probes


def _staged(
    template: Template, variables: dict[str, Any], plot: str, forms: Forms
) -> Iterator[Probe]:
    """The plot with and without a system message, so far as the template accepts it."""
    equipped = variables | _EQUIPMENT  # some templates cannot do without
    messages = _messages(plot, forms)
    for staged in messages, [_message("system", 0, forms), *messages]:
        for given in [equipped] if "call" in plot else [variables, equipped]:
            try:
                yield Probe(staged, given, template.render(staged, given, is_probe=True))
                break
            except FAILURES:
                continue


def _messages(plot: str, forms: Forms) -> list[Message]:
    return [_message(part, index, forms) for index, part in enumerate(plot.split())]


def _message(part: str, index: int, forms: Forms) -> Message:
    role = "assistant" if part in ("thought", "call") else part
    word = "" if part == "call" else f"Probe{role}{index}x"
    content = word if forms.text_content else [{"type": "text", "text": word}]
    message: Message = {"role": role, "content": content}
    if part == "thought":
        message["thinking"] = message["reasoning_content"] = "Probeassistant8x"
    elif part == "call":
        arguments = _ARGUMENTS if forms.object_arguments else json.dumps(_ARGUMENTS)
        function = {"name": _TOOL["name"], "arguments": arguments}
        message["tool_calls"] = [{"id": _CALL_ID, "type": "function", "function": function}]
        if forms.calls == "without content":
            message["content"] = None
    elif part == "tool":
        message |= {"name": _TOOL["name"], "tool_call_id": _CALL_ID}
    return message
