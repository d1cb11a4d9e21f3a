"""Which template a call uses, and with which variables."""

import datetime
from collections.abc import Collection

from arrowtok.chat import messages, values
from arrowtok.chat.rendering import Renderer
from arrowtok.chat.turns import compiled
from arrowtok.errors import InputError, TokenizerError
from arrowtok.notices import warn
from arrowtok.options import Options
from arrowtok.sources import Source
from arrowtok.sources.chat_templates import ChatTemplates, is_jinja
from arrowtok.sources.config import ROLES
from arrowtok.spec import Settings


def renderer_for(
    source: Source, settings: Settings, special_tokens: Collection[str], options: Options
) -> Renderer:
    """Its date is empty unless the template prints one."""
    own = ChatTemplates.from_bytes(source.chat)
    variables = own.tokens | {role: text for role in ROLES if (text := getattr(settings, role))}
    if isinstance(options.eos_token, str):
        variables["eos_token"] = options.eos_token
    variables |= values.from_json(options.chat_template_kwargs)
    for name in variables.keys() & {"tools", "documents"}:  # they may come from a dataset's row
        variables[name] = messages.without_nulls(variables[name], messages.MEANT_NULLS)
    plain, with_tools = _templates(source.name, own, options.chat_template)
    if variables.get("tools") is not None:
        plain = with_tools
    is_dated = any("strftime_now" in compiled(text).names for text in (plain, with_tools))
    date = (options.template_date or datetime.date.today().isoformat()) if is_dated else ""

    last_resort = variables.get("eos_token", "") if options.closes_turns else ""

    def ending_with(known: str) -> Renderer:
        """Of thousands of special tokens, only those that the template can write may end a turn."""
        ends = {token for token in special_tokens if token in known} | {variables.get("eos_token")}
        ordered = tuple(sorted(filter(None, ends)))
        return Renderer(
            plain,
            with_tools,
            values.to_json(variables),
            ordered,
            date,
            last_resort,
            options.roles or (),
            options.train_on,
            options.add_generation_prompt,
        )

    spelled = "\n".join([plain, with_tools, *map(str, variables.values())])
    # Only a rendering shows a token that is put together, as in "<|{{ role }}|>".
    return ending_with(spelled + ending_with(spelled).sample())


def _templates(name: str, own: ChatTemplates, given: str | None) -> tuple[str, str]:
    """For conversations without tools, and with them."""
    if given is not None:
        if given not in own.templates and not is_jinja(given):
            names = f", or one of {sorted(own.templates)!r:.200}" if own.templates else ""
            raise InputError(f"chat_template={given!r:.80} is not a file, a Jinja template{names}")
        return (own.templates.get(given, given),) * 2
    advice = "pass chat_template=... with a template's text or file"
    if own.problem and own.templates:
        warn(f"{own.problem}, so the chat template may not be the model's own")
    elif own.problem:
        raise TokenizerError(f"cannot read the chat template of {name}: {own.problem}; {advice}")
    if not own.templates:
        raise TokenizerError(f"{name} has no chat template: use a chat model's, or {advice}")
    if "default" not in own.templates:
        names = f"{sorted(own.templates)!r:.200}"
        raise InputError(
            f"{name} has no default template: pass chat_template=... with one of {names}"
        )
    return own.templates["default"], own.templates.get("tool_use", own.templates["default"])
