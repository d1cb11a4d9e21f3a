"""Chooses a call's chat template and variables, and builds its renderer."""

import functools
import json

import msgspec

from arrowtok.core.postprocess.special_tokens import find_role
from arrowtok.core.vocabulary import Vocabulary
from arrowtok.errors import InputError, TokenizerError
from arrowtok.loading import Source
from arrowtok.loading.config import TOKEN_ROLES
from arrowtok.loading.tokenizer_metadata import TEMPLATES_DIR, TokenizerMetadata, is_jinja
from arrowtok.transforms.chat import messages, values
from arrowtok.transforms.chat.options import TemplateSettings
from arrowtok.transforms.chat.rendering import Renderer
from arrowtok.transforms.chat.template import compile_template
from arrowtok.util.messages import option


@functools.lru_cache(16)
def build_renderer(source: Source, chat: bytes, settings: TemplateSettings) -> Renderer:
    """Builds a renderer. Sources that differ only in `chat` are equal, so it is part of the key."""
    stored = TokenizerMetadata.from_bytes(chat)
    variables = dict(stored.tokens)
    for name in TOKEN_ROLES:
        if role := find_role(source, name.removesuffix("_token")):
            variables[name] = role.token
    if isinstance(settings.eos_token, str):
        variables["eos_token"] = settings.eos_token
    variables |= values.from_json(settings.variables)
    for name in variables.keys() & {"tools", "documents"}:  # they may come from a dataset's row
        variables[name] = messages.drop_nulls(variables[name], messages.NULLABLE_KEYS)
    eos = variables.get("eos_token", "")

    has_tools = variables.get("tools") is not None
    template, tool_template = _choose_templates(source.name, stored, settings.template, has_tools)
    if has_tools:
        template = tool_template
    has_date = any("strftime_now" in compile_template(t).names for t in (template, tool_template))

    def renderer_with_tokens_in(text: str) -> Renderer:
        """Of thousands of special tokens, only those that the template can write may end a turn."""
        tokens = {token for token in Vocabulary.of(source).special_tokens if token in text} | {eos}
        return Renderer(
            template,
            tool_template,
            values.to_json(variables),
            tuple(sorted(filter(None, tokens))),
            settings.date if has_date else "",
            eos if settings.closes_turns else "",
            settings.roles,
            settings.train_on,
            settings.add_generation_prompt,
        )

    text = "\n".join([template, tool_template, *map(str, variables.values())])
    # Only a rendering shows a token that is put together, as in "<|{{ role }}|>".
    text += renderer_with_tokens_in(text).turn_finder().probe_text
    renderer = renderer_with_tokens_in(text)
    needs_stop_token = settings.append_eos and not settings.add_generation_prompt
    if not (needs_stop_token and renderer.turn_finder().stop_tokens.are_missing):
        return renderer
    if not eos:
        raise TokenizerError(
            "the chat template ends turns with no token, and this tokenizer names no EOS, so a "
            f"model could not learn to stop; pass {option('eos_token')}, or "
            f"{option('append_eos', False)}"
        )
    return msgspec.structs.replace(renderer, fallback_stop_token=eos)


def _choose_templates(
    tokenizer_name: str, stored: TokenizerMetadata, requested: str | None, has_tools: bool
) -> tuple[str, str]:
    """Returns the template for conversations without tools, and the one for those with tools."""
    if requested is not None and is_jinja(requested):
        return requested, requested
    advice = f"pass {option('chat_template')} with a template's text or file"
    problem = f"cannot read the chat template of {tokenizer_name}: {stored.problem}"
    needs_named = has_tools if requested is None else requested != "default"
    if stored.problem and (needs_named or not stored.unfetched.startswith(TEMPLATES_DIR)):
        raise TokenizerError(f"{problem}; or {advice}")
    templates = stored.templates
    names = f"{sorted(templates)!r:.200}"
    if requested is not None:
        if requested not in templates:
            choices = f", or one of {names}" if templates else ""
            raise InputError(
                f"{option('chat_template', requested)} is not a file, a Jinja template{choices}"
            )
        return templates[requested], templates[requested]
    if not templates:
        raise TokenizerError(
            f"{tokenizer_name} has no chat template: use a chat model's, or {advice}"
        )
    if "default" not in templates:
        raise InputError(
            f"{tokenizer_name} has no default template: pass {option('chat_template')} with one "
            f"of {names}"
        )
    if stored.problem:  # only a row with tools of its own needs the template that is missing
        message = json.dumps(f"{problem}; or pass a chat template's text or file")
        return templates["default"], f"{{{{ raise_exception({message}) }}}}"
    return templates["default"], templates.get("tool_use", templates["default"])
