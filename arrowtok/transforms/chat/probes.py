"""Probes: small made-up conversations that show what a template takes and how it writes."""

import contextlib
import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from arrowtok.errors import TokenizerError
from arrowtok.transforms.chat.template import (
    RENDER_ERRORS,
    Message,
    RejectedError,
    Rendering,
    Template,
    other_template_advice,
)
from arrowtok.util.messages import option

# Each text of a probe is a word that names its role, such as "Probeassistant2x".
PROBE_WORD = re.compile(r"Probe([a-z]+)\dx")
_PRINTED_PART = re.compile(r"""text['"]: ?['"]Probe""")  # as Python or as JSON
_ARGUMENTS = {"place": "Probeassistant9x"}
_CALL_ID = "call00001"  # Mistral's templates insist on nine characters
_PARAMETERS = {
    "type": "object",
    "properties": {"place": {"type": "string", "description": "Where."}},
    "required": ["place"],
}
_TOOL = {"name": "look", "description": "Looks.", "parameters": _PARAMETERS}
_TOOLS_AND_DOCUMENTS = {
    "tools": [{"type": "function", "function": _TOOL}],
    "documents": [{"title": "Title", "text": "Text."}],
}
_SIMPLEST, _WITH_CALL = "user assistant", "user call tool assistant"
_SCRIPTS = (
    _SIMPLEST,
    "user assistant user assistant",
    "user thought",
    _WITH_CALL,
    "user call tool thought",
    "user assistant assistant",
    "assistant user assistant",
)


class InputForms(NamedTuple):
    """The forms in which a template takes content and tool calls."""

    text_content: bool = True
    parts_content: bool = True
    text_only_roles: tuple[str, ...] = ()  # exceptions to `parts_content`
    object_arguments: bool = True  # or else their JSON
    calls_need_null_content: bool = False


def with_required_tools(template: Template, variables: dict[str, Any]) -> dict[str, Any]:
    """Adds an empty list of tools to the variables, if the template fails without a list."""
    for attempt in variables, variables | {"tools": variables["tools"] or []}:
        # A template that never ends is stopped here, and only once.
        with contextlib.suppress(RejectedError):
            template.render(_messages(_SIMPLEST, InputForms()), attempt, is_probe=True)
            return attempt
    return variables


def detect_forms(template: Template, variables: dict[str, Any]) -> InputForms:
    """Finds out which forms of content and tool calls a template writes properly."""
    forms = _detect_basic_forms(template, variables)
    if not (forms.text_content and forms.parts_content):
        return forms
    roles = []
    for role, script in ("system", _SIMPLEST), ("tool", _WITH_CALL):
        for probe in [*_render_script(template, variables, script, forms)][-1:]:
            with_parts = _message(role, 7, forms._replace(text_content=False))
            changed, text = [with_parts if m["role"] == role else m for m in probe.messages], ""
            with contextlib.suppress(*RENDER_ERRORS):
                text = template.render(changed, probe.variables, is_probe=True).text
            if f"Probe{role}7x" not in text or _PRINTED_PART.search(text):
                roles.append(role)
    return forms._replace(text_only_roles=tuple(roles))


def _detect_basic_forms(template: Template, variables: dict[str, Any]) -> InputForms:
    def written(script: str, forms: InputForms) -> str:
        return "".join(probe.text for probe in _render_script(template, variables, script, forms))

    # A template that knows no parts may drop them, or print the list.
    text, parts = (
        "Probeassistant1x" in sample and not _PRINTED_PART.search(sample)
        for sample in (written(_SIMPLEST, InputForms(text_content=flag)) for flag in (True, False))
    )
    plain = InputForms(text or not parts, parts)
    for forms in plain, plain._replace(calls_need_null_content=True):
        as_text = written(_WITH_CALL, forms._replace(object_arguments=False))
        as_object = written(_WITH_CALL, forms)
        takes_text, takes_object = (_ARGUMENTS["place"] in s for s in (as_text, as_object))
        if takes_text or takes_object:
            # A template that is written for text may take an object too, and print it as Python.
            is_quoted = '\\"place' in as_text or "'{\"place" in as_text
            wants_text = takes_text and not is_quoted and "{'place'" in as_object
            return forms._replace(object_arguments=takes_object and not wants_text)
    return plain


def render_probes(
    template: Template, variables: dict[str, Any], forms: InputForms
) -> list[Rendering]:
    """Renders the probes that a template accepts. Raises TokenizerError if it accepts none."""
    probes = [p for script in _SCRIPTS for p in _render_script(template, variables, script, forms)]
    if not probes:
        try:
            template.render(_messages(_SIMPLEST, forms), variables)
        except RejectedError as error:
            raise TokenizerError(
                f"the chat template rejects even the simplest conversation ({error.reason}); "
                f"pass what it needs with {option('chat_template_kwargs')}, or "
                f"{other_template_advice()}"
            ) from None
    return probes


def _render_script(
    template: Template, variables: dict[str, Any], script: str, forms: InputForms
) -> Iterator[Rendering]:
    """Renders a script with and without a system message, as far as the template accepts it."""
    with_tools = variables | _TOOLS_AND_DOCUMENTS  # some templates cannot do without
    messages = _messages(script, forms)
    for conversation in messages, [_message("system", 0, forms), *messages]:
        for attempt in [with_tools] if "call" in script else [variables, with_tools]:
            try:
                yield template.render(conversation, attempt, is_probe=True)
                break
            except RENDER_ERRORS:
                continue


def _messages(script: str, forms: InputForms) -> list[Message]:
    return [_message(step, index, forms) for index, step in enumerate(script.split())]


def _message(step: str, index: int, forms: InputForms) -> Message:
    role = "assistant" if step in ("thought", "call") else step
    word = "" if step == "call" else f"Probe{role}{index}x"
    content = word if forms.text_content else [{"type": "text", "text": word}]
    message: Message = {"role": role, "content": content}
    if step == "thought":
        message["thinking"] = message["reasoning_content"] = "Probeassistant8x"
    elif step == "call":
        arguments = _ARGUMENTS if forms.object_arguments else json.dumps(_ARGUMENTS)
        function = {"name": _TOOL["name"], "arguments": arguments}
        message["tool_calls"] = [{"id": _CALL_ID, "type": "function", "function": function}]
        if forms.calls_need_null_content:
            message["content"] = None
    elif step == "tool":
        message |= {"name": _TOOL["name"], "tool_call_id": _CALL_ID}
    return message
