"""Small made-up conversations, which show how a template writes things."""

import contextlib
import json
import re
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from arrowtok.errors import TokenizerError
from arrowtok.transforms.chat.template import FAILURES, Message, RejectionError, Rendering, Template

# Each text of a probe is a word that names its role, such as "Probeassistant2x".
WORD = re.compile(r"Probe([a-z]+)\dx")
_PRINTED_PART = re.compile(r"""text['"]: ?['"]Probe""")  # as Python or as JSON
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
    text_roles: tuple[str, ...] = ()  # those for which it takes no parts after all
    object_arguments: bool = True  # or else their JSON
    calls: Literal["always", "without content"] = "always"  # when it writes them


class Probe(NamedTuple):
    messages: list[Message]
    variables: dict[str, Any]
    rendering: Rendering


def completed(template: Template, variables: dict[str, Any]) -> dict[str, Any]:
    """With an empty list of tools, for a template that cannot do without a list."""
    for given in variables, variables | {"tools": variables["tools"] or []}:
        # One that never ends is stopped here, and only once.
        with contextlib.suppress(RejectionError):
            template.render(_messages(_PLOTS[0], Forms()), given, is_probe=True)
            return given
    return variables


def forms_of(template: Template, variables: dict[str, Any]) -> Forms:
    forms = _basic_forms(template, variables)
    if not (forms.text_content and forms.parts_content):
        return forms
    roles = []
    for role, plot in ("system", _PLOTS[0]), ("tool", _PLOTS[3]):
        for messages, given, _ in [*_staged(template, variables, plot, forms)][-1:]:
            own = _message(role, 7, forms._replace(text_content=False))
            parted, text = [own if m["role"] == role else m for m in messages], ""
            with contextlib.suppress(*FAILURES):
                text = template.render(parted, given, is_probe=True).text
            if f"Probe{role}7x" not in text or _PRINTED_PART.search(text):
                roles.append(role)
    return forms._replace(text_roles=tuple(roles))


def _basic_forms(template: Template, variables: dict[str, Any]) -> Forms:
    def written(plot: str, forms: Forms) -> str:
        return "".join(probe.rendering.text for probe in _staged(template, variables, plot, forms))

    # A template that knows no parts may drop them, or print the list.
    text, parts = (
        "Probeassistant1x" in sample and not _PRINTED_PART.search(sample)
        for sample in (written(_PLOTS[0], Forms(text_content=flag)) for flag in (True, False))
    )
    plain = Forms(text or not parts, parts)
    for forms in plain, plain._replace(calls="without content"):
        as_text = written(_PLOTS[3], forms._replace(object_arguments=False))
        as_object = written(_PLOTS[3], forms)
        takes_text, takes_object = (_ARGUMENTS["place"] in s for s in (as_text, as_object))
        if takes_text or takes_object:
            # A template that is written for text may take an object too, and print it as Python.
            is_quoted = '\\"place' in as_text or "'{\"place" in as_text
            wants_text = takes_text and not is_quoted and "{'place'" in as_object
            return forms._replace(object_arguments=takes_object and not wants_text)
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
