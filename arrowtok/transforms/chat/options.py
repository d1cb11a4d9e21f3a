"""What the options of conversations and completions imply, and how they fit together."""

import datetime
import os
from collections.abc import Container, Mapping
from pathlib import Path
from typing import Any

from arrowtok.core.columns import finder
from arrowtok.core.options.declaration import declared
from arrowtok.core.options.groups import ChatOptions, Options, TableOptions
from arrowtok.core.options.values import has_labels, parse_options, required_columns, select
from arrowtok.errors import InputError, InputTypeError, RowError
from arrowtok.loading import chat_templates, config
from arrowtok.transforms.chat import values

_OWN = declared(ChatOptions).keys()
MESSAGES, SHAREGPT_COLUMN = "messages", "conversations"
# Read if they are there, under the names that TRL gives them.
USUAL_COLUMNS = {"tools_column": "tools", "template_kwargs_column": "chat_template_kwargs"}


def options_of(group: Any, keywords: Mapping[str, Any]) -> Options:
    """Like `Options.of`. The template becomes its text or name, and all its variables JSON."""
    if _OWN.isdisjoint(keywords):
        return parse_options(group, keywords)
    given = {name: v for name, v in keywords.items() if v is not None or name not in _OWN}
    options = parse_options(group, given)
    if not has_labels(options) and options["completion_column"] is None:
        if own := (_OWN & given.keys()) - {"chat"}:
            raise InputError(f"{min(own)}= applies only to conversations; pass chat=True with it")
        return options
    for name, value in select(options, TableOptions).items():
        if value and name != "return_attention_mask":
            raise InputError(
                f"{name}= does not apply to conversations or completions; leave it out"
            )
    if ("prompt_column" in given) != ("completion_column" in given):
        raise InputError("prompt_column= and completion_column= go together; pass both")
    if "prompt_column" in given and "messages_column" in given:
        raise InputError("pass either messages_column=, or prompt_column= and completion_column=")
    column = given.get("column", MESSAGES)
    return options | {
        "chat": options["chat"] or "messages_column" in given,
        "column": column,
        "messages_column": None
        if "prompt_column" in given
        else given.get("messages_column", column),
        "append_eos": given.get("append_eos", True),
        "closes_turns": bool(given.get("append_eos")),
        "chat_template": template_in(options["chat_template"]),
        "chat_template_kwargs": _variables(given),
        "tools": None,
        "documents": None,
        "template_date": _date(options["template_date"]),
    }


def columns_among(present: Container[str], options: Options) -> dict[str, str]:
    """The names of the columns to read, by the option that stands for each."""
    named, usual = required_columns(options), USUAL_COLUMNS.items() if has_labels(options) else ()
    if (
        options["messages_column"] == MESSAGES
        and MESSAGES not in present
        and SHAREGPT_COLUMN in present
    ):
        named = named | {"messages_column": SHAREGPT_COLUMN}
    named = named | {option: n for option, n in usual if n in present and option not in named}
    if options["tools_column"] == "":  # the way to leave a column of tools unread
        named.pop("tools_column", None)
    return named


def chosen_columns(data: Any, options: Options) -> dict[str, Any]:
    """Those columns of a table, a data frame or a dict."""
    names = columns_among(finder.names_of(data), options)
    return {option: finder.column_in(data, name, option) for option, name in names.items()}


def dated(options: Options) -> Options:
    return options | {
        "template_date": options["template_date"] or datetime.date.today().isoformat()
    }


def template_in(given: Any) -> str | None:
    """A file gives its text."""
    if isinstance(given, os.PathLike):
        return chat_templates.read(Path(given))
    if given is not None and not config.is_text(given):
        raise InputTypeError(f"chat_template={given!r:.60} is not a template's text, file or name")
    # Unlike pathlib's, these functions never raise.
    if given and os.path.isfile(path := os.path.expanduser(given)):  # noqa: PTH111, PTH113
        return chat_templates.read(Path(path))
    return given


def _date(given: Any) -> str | None:
    try:
        return given and datetime.date.fromisoformat(str(given)).isoformat()
    except ValueError:
        raise InputError(f"template_date={given!r:.60} is not a date like 2025-01-31") from None


def _variables(own: dict[str, Any]) -> bytes:
    variables = own.get("chat_template_kwargs", {})
    if not isinstance(variables, Mapping):
        raise InputTypeError(
            "chat_template_kwargs takes a dict, such as {'enable_thinking': False}"
        )
    if variables.get("add_generation_prompt"):
        raise InputError("for a generation prompt, pass add_generation_prompt=True on its own")
    shared = {name: own[name] for name in ("tools", "documents") if name in own}
    for name, items in shared.items():
        if not isinstance(items, list | tuple) or not all(isinstance(i, Mapping) for i in items):
            raise InputTypeError(
                f"{name}= takes a list of dicts, which every row gets; "
                f"for each row's own, pass a table and {name}_column=..."
            )
    try:
        return values.to_json({**dict(sorted(variables.items())), **shared})
    except RowError as error:
        raise InputTypeError(f"a variable for the template is {error.problem}") from None
