"""Which template a call uses, and with which variables."""

import datetime
import json
from collections.abc import Collection

from arrowtok.core.options.groups import Options
from arrowtok.core.postprocess.special_tokens import role_of
from arrowtok.errors import InputError, TokenizerError
from arrowtok.loading import Source
from arrowtok.loading.chat_templates import MORE_FOLDER, ChatTemplates, is_jinja
from arrowtok.loading.config import ROLES
from arrowtok.transforms.chat import messages, values
from arrowtok.transforms.chat.rendering import Renderer
from arrowtok.transforms.chat.turns import compiled


def renderer_for(source: Source, special_tokens: Collection[str], options: Options) -> Renderer:
    """Its date is empty unless the template prints one."""
    own = ChatTemplates.from_bytes(source.chat)
    found = {role: role_of(source, role.removesuffix("_token")) for role in ROLES}
    variables = own.tokens | {name: role.token for name, role in found.items() if role}
    if isinstance(options["eos_token"], str):
        variables["eos_token"] = options["eos_token"]
    variables |= values.from_json(options["chat_template_kwargs"])
    for name in variables.keys() & {"tools", "documents"}:  # they may come from a dataset's row
        variables[name] = messages.without_nulls(variables[name], messages.MEANT_NULLS)
    has_tools = variables.get("tools") is not None
    plain, with_tools = _templates(source.name, own, options["chat_template"], has_tools)
    if has_tools:
        plain = with_tools
    is_dated = any("strftime_now" in compiled(text).names for text in (plain, with_tools))
    date = (options["template_date"] or datetime.date.today().isoformat()) if is_dated else ""

    last_resort = variables.get("eos_token", "") if options["closes_turns"] else ""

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
            options["roles"] or (),
            options["train_on"],
            options["add_generation_prompt"],
        )

    spelled = "\n".join([plain, with_tools, *map(str, variables.values())])
    # Only a rendering shows a token that is put together, as in "<|{{ role }}|>".
    return ending_with(spelled + ending_with(spelled).sample())


def _templates(
    name: str, own: ChatTemplates, given: str | None, has_tools: bool
) -> tuple[str, str]:
    """For conversations without tools, and with them."""
    if given is not None and is_jinja(given):
        return given, given
    advice = "pass chat_template=... with a template's text or file"
    problem = f"cannot read the chat template of {name}: {own.problem}; or {advice}"
    wants_more = has_tools if given is None else given != "default"
    if own.problem and (wants_more or not own.unfetched.startswith(MORE_FOLDER)):
        raise TokenizerError(problem)
    found = own.templates
    if given is not None:
        if given not in found:
            names = f", or one of {sorted(found)!r:.200}" if found else ""
            raise InputError(f"chat_template={given!r:.80} is not a file, a Jinja template{names}")
        return found[given], found[given]
    if not found:
        raise TokenizerError(f"{name} has no chat template: use a chat model's, or {advice}")
    if "default" not in found:
        names = f"{sorted(found)!r:.200}"
        raise InputError(
            f"{name} has no default template: pass chat_template=... with one of {names}"
        )
    if own.problem:  # only a row with tools of its own needs the template that is missing
        return found["default"], f"{{{{ raise_exception({json.dumps(problem)}) }}}}"
    return found["default"], found.get("tool_use", found["default"])
