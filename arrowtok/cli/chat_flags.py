"""The flags that turn conversations, or prompts and completions, into ids with labels."""

import json
from typing import Any

import click

from arrowtok.cli.flags import together


def _variables(context: click.Context, flag: click.Parameter, given: tuple[str, ...]) -> Any:
    variables = {}
    for name, equals, text in (setting.partition("=") for setting in given):
        if not (equals and name.isidentifier()):
            raise click.BadParameter(f"{name!r} is not NAME=VALUE, such as enable_thinking=false")
        try:
            variables[name] = json.loads({"True": "true", "False": "false"}.get(text, text))
        except ValueError:
            variables[name] = text
    return variables or None


_FLAGS: dict[str, tuple[str, dict[str, Any]]] = {
    "chat": (
        "Render conversations with the chat template, and add labels.",
        {"is_flag": True},
    ),
    "messages_column": ("The column of conversations.  [default: messages]", {"metavar": "NAME"}),
    "prompt_column": ("The column of prompts, which are not learned.", {"metavar": "NAME"}),
    "completion_column": ("The column of completions, which are.", {"metavar": "NAME"}),
    "chat_template": (
        "A template's file, text or name.  [default: the tokenizer's]",
        {"metavar": "FILE"},
    ),
    "chat_template_kwargs": (
        "A variable for the template, such as enable_thinking=false. May be repeated.",
        {"metavar": "NAME=VALUE", "multiple": True, "callback": _variables},
    ),
    "tools_column": ("The column of tools.  [default: tools, if there]", {"metavar": "NAME"}),
    "documents_column": ("The column of documents for the template.", {"metavar": "NAME"}),
    "template_date": ("The date that a template prints.  [default: today]", {"metavar": "DATE"}),
    "unlabeled": (
        "What to do with a row that has nothing to learn.  [default: keep, and count it]",
        {"type": click.Choice(["keep", "drop", "error"])},
    ),
}

chat = together(
    *(
        click.option(f"--{name.replace('_', '-')}", help=help, **settings)
        for name, (help, settings) in _FLAGS.items()
    )
)


def chat_options(keywords: dict[str, Any]) -> dict[str, Any]:
    """Takes these flags out of `keywords`, and gives those that were set, for `options_of`."""
    return {name: value for name in _FLAGS if (value := keywords.pop(name))}
