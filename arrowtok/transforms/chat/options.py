"""Validates and normalizes the options of conversations and completions."""

import datetime
import os
from collections.abc import Container, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from arrowtok.core.columns import finder
from arrowtok.core.options.declaration import get_declarations
from arrowtok.core.options.groups import (
    BatchOptions,
    ChatOptions,
    ConversationOptions,
    Options,
    TableOptions,
)
from arrowtok.core.options.values import (
    has_labels,
    parse_options,
    required_columns,
    select,
    updated,
)
from arrowtok.errors import InputError, InputTypeError, RowError
from arrowtok.loading import config, tokenizer_metadata
from arrowtok.transforms.chat import values
from arrowtok.util.messages import option

_CHAT_OPTIONS = get_declarations(ChatOptions).keys()
MESSAGES_COLUMN, SHAREGPT_COLUMN = "messages", "conversations"
# Read if they are there, under the names that TRL gives them.
OPTIONAL_COLUMNS = {"tools_column": "tools", "template_kwargs_column": "chat_template_kwargs"}


class TemplateSettings(NamedTuple):
    """The options that decide how conversations are rendered, with their normalized types."""

    template: str | None  # its text or its name
    variables: bytes  # JSON, which includes the tools and documents that all rows share
    date: str
    roles: tuple[tuple[str, str], ...]
    eos_token: str | int | None
    append_eos: bool
    closes_turns: bool
    train_on: str
    add_generation_prompt: bool

    @staticmethod
    def of(options: ConversationOptions) -> "TemplateSettings":
        """Reads normalized options, whose types are narrower than those that callers may pass."""
        normalized: Mapping[str, Any] = options
        return TemplateSettings(
            normalized["chat_template"],
            normalized["chat_template_kwargs"],
            normalized["template_date"] or _today(),
            normalized["roles"] or (),
            options["eos_token"],
            options["append_eos"],
            options["closes_turns"],
            options["train_on"],
            options["add_generation_prompt"],
        )


def parse_chat_options(group: Any, keywords: Mapping[str, Any]) -> Options:
    """Validates keywords that may include chat options, and makes those hashable.

    The template becomes its text or name, its variables JSON, and its date a string.
    """
    if _CHAT_OPTIONS.isdisjoint(keywords):
        return parse_options(group, keywords)
    keywords = {k: v for k, v in keywords.items() if v is not None or k not in _CHAT_OPTIONS}
    options = parse_options(group, keywords)
    if not has_labels(options) and options["completion_column"] is None:
        if unused := (_CHAT_OPTIONS & keywords.keys()) - {"chat"}:
            raise InputError(
                f"{option(min(unused))} applies only to conversations; "
                f"pass {option('chat', True)} with it"
            )
        return options
    for name, value in select(options, TableOptions).items():
        if value and name != "return_attention_mask":
            raise InputError(
                f"{option(name)} does not apply to conversations or completions; leave it out"
            )
    has_prompts = "prompt_column" in keywords
    if has_prompts != ("completion_column" in keywords):
        raise InputError(
            f"{option('prompt_column')} and {option('completion_column')} go together; pass both"
        )
    if has_prompts and "messages_column" in keywords:
        raise InputError(
            f"pass either {option('messages_column')}, or {option('prompt_column')} and "
            f"{option('completion_column')}"
        )
    column = keywords.get("column", MESSAGES_COLUMN)
    normalized = {
        "chat": options["chat"] or "messages_column" in keywords,
        "column": column,
        "messages_column": None if has_prompts else keywords.get("messages_column", column),
        "append_eos": keywords.get("append_eos", True),
        "closes_turns": bool(keywords.get("append_eos")),
        "chat_template": read_template(options["chat_template"]),
        "chat_template_kwargs": _variables_json(keywords),
        "tools": None,
        "documents": None,
        "template_date": _parse_date(options["template_date"]),
    }
    return updated(options, normalized)


def choose_column_names(present: Container[str], options: BatchOptions) -> dict[str, str]:
    """Chooses the names of the columns to read, keyed by the option that stands for each."""
    names = required_columns(options)
    wants_default = options["messages_column"] == MESSAGES_COLUMN
    if wants_default and MESSAGES_COLUMN not in present and SHAREGPT_COLUMN in present:
        names = names | {"messages_column": SHAREGPT_COLUMN}
    if has_labels(options):
        names = names | {
            k: v for k, v in OPTIONAL_COLUMNS.items() if v in present and k not in names
        }
    if options["tools_column"] == "":  # the way to leave a column of tools unread
        names.pop("tools_column", None)
    return names


def take_input_columns(data: Any, options: BatchOptions) -> dict[str, Any]:
    """Takes the input columns from a table, a data frame or a dict, keyed by their options."""
    names = choose_column_names(finder.get_column_names(data), options)
    return {key: finder.find_table_column(data, name, key) for key, name in names.items()}


def with_template_date(options: Options) -> Options:
    """Sets `template_date` to today unless it is set, so that a whole run prints one date."""
    return options | {"template_date": options["template_date"] or _today()}


def read_template(template: Any) -> str | None:
    """Reads a template's file. A template's text or name is returned as it is."""
    if isinstance(template, os.PathLike):
        return tokenizer_metadata.read_template(Path(template))
    if template is not None and not config.is_valid_text(template):
        raise InputTypeError(
            f"{option('chat_template', template)} is not a template's text, file or name"
        )
    # Unlike pathlib's, these functions never raise.
    if template and os.path.isfile(path := os.path.expanduser(template)):  # noqa: PTH111, PTH113
        return tokenizer_metadata.read_template(Path(path))
    return template


def _today() -> str:
    return datetime.date.today().isoformat()


def _parse_date(date: Any) -> str | None:
    try:
        return date and datetime.date.fromisoformat(str(date)).isoformat()
    except ValueError:
        raise InputError(f"{option('template_date', date)} is not a date like 2025-01-31") from None


def _variables_json(keywords: Mapping[str, Any]) -> bytes:
    """Joins `chat_template_kwargs`, `tools` and `documents` in one JSON object."""
    variables = keywords.get("chat_template_kwargs", {})
    if not isinstance(variables, Mapping):
        raise InputTypeError(
            f"{option('chat_template_kwargs')} takes a dict, such as {{'enable_thinking': False}}"
        )
    if variables.get("add_generation_prompt"):
        raise InputError(
            f"for a generation prompt, pass {option('add_generation_prompt', True)} on its own"
        )
    shared = {name: keywords[name] for name in ("tools", "documents") if name in keywords}
    for name, items in shared.items():
        if not isinstance(items, list | tuple) or not all(isinstance(i, Mapping) for i in items):
            raise InputTypeError(
                f"{option(name)} takes a list of dicts, which every row gets; "
                f"for each row's own, pass a table and {option(f'{name}_column')}"
            )
    try:
        return values.to_json({**dict(sorted(variables.items())), **shared})
    except RowError as error:
        raise InputTypeError(f"a variable for the template is {error.problem}") from None
