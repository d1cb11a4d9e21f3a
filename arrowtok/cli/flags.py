"""Builds each command's flags from the options' declarations, and defines the commands' own."""

import json
import re
from collections.abc import Callable
from typing import Any

import click
from click.core import ParameterSource

from arrowtok.cli import terminal
from arrowtok.core.options.declaration import (
    Declaration,
    check_choice,
    get_declarations,
    group_by_heading,
)
from arrowtok.core.options.groups import Options
from arrowtok.io import formats
from arrowtok.util.messages import current_flags, option, using_flags

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "f": "\f", "0": "\0", "\\": "\\"}
_LISTED_LAST = {"--json", "--quiet", "--help"}  # in the first section of --help


def _parse_size(text: str) -> int:
    if size := re.fullmatch(r"([0-9]{1,18}) ?([kmgt]?)(i?b)?", text.lower()):
        return int(size[1]) << (10 * " kmgt".index(size[2] or " "))
    raise ValueError(f"{text!r} is not a size such as 5000, 64K or 2GiB")


def _parse_shard_index(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"([0-9]+)/([0-9]+)", text)
    if not match or int(match[1]) >= int(match[2]):
        raise ValueError(f"{text!r} is not I/N with I from 0 to N - 1, such as 0/4")
    return int(match[1]), int(match[2])


def _parse_assignment(assignment: str) -> tuple[str, Any]:
    name, equals, text = assignment.partition("=")
    if not (equals and name.isidentifier()):
        raise ValueError(f"{name!r} is not NAME=VALUE, such as enable_thinking=false")
    try:
        return name, json.loads({"True": "true", "False": "false"}.get(text, text))
    except ValueError:
        return name, text


def _unescape(text: str) -> str:
    return re.sub(r"\\([ntrf0\\])", lambda match: _ESCAPES[match[1]], text)


_PARSERS_BY_METAVAR: dict[str, Callable[[str], Any]] = {
    "N": int,
    "NUMBER": float,
    "FRACTION": float,
    "SIZE": _parse_size,
    "I/N": _parse_shard_index,
    "TOKEN": lambda text: int(text) if text.isascii() and text.isdigit() else text,
    "A,B": lambda text: tuple(name.strip() for name in text.split(",")),
    "CHAR": _unescape,
    "TEXT": _unescape,
    "JSON": json.loads,
    "NAME=VALUE": _parse_assignment,
}


def _as_click_type(parse: Callable[[str], Any]) -> Callable[[str], Any]:
    """Wraps a parser so that its error is shown. Older Click shows only the value that failed."""

    def value(text: str) -> Any:
        try:
            return parse(text)
        except ValueError as error:
            raise click.BadParameter(str(error)) from None

    return value


class Flag(click.Option):
    """The flag of a declared option. A command gets it as a keyword, and only if it was passed."""

    def __init__(self, declaration: Declaration) -> None:
        name, spec = declaration.name, declaration.spec
        self.declaration = declaration
        self.choices = choices = formats.CHOICES.get(name, declaration.choices)
        settings: dict[str, Any] = {"multiple": spec.repeats, "show_default": False}
        if choices:
            settings["metavar"] = f"[{'|'.join(choices)}]"
            settings["type"] = _as_click_type(lambda text: check_choice(name, text, choices))
            if bool in declaration.types:
                settings |= {"is_flag": False, "flag_value": choices[0]}
        elif bool in declaration.types:
            settings["is_flag"] = True
            if spec.default:
                settings["callback"] = lambda context, flag, is_passed: not is_passed
        else:
            parse = _PARSERS_BY_METAVAR.get(spec.metavar, str)
            settings |= {"metavar": spec.metavar, "type": _as_click_type(parse)}
        if spec.metavar == "NAME=VALUE":
            settings |= {"multiple": True, "callback": lambda context, flag, pairs: dict(pairs)}
        super().__init__([*declaration.flags, name], **settings)

    def get_help_record(self, ctx: click.Context) -> tuple[str, str] | None:
        spec, flags = self.declaration.spec, all_flags()
        text = re.sub(
            r"\b([a-z_]+)=(?:True\b)?",
            lambda match: flags[match[1]][0] if match[1] in flags else match[0],
            " ".join(self.declaration.help.split()),
        )
        if spec.default is True:
            text = f"Do not {text[0].lower()}{text[1:]}"
        if self.choices and bool in self.declaration.types:
            text += f" Alone, the flag means {self.choices[0]}."
        if self.multiple:
            text += " May be repeated."
        if spec.metavar == "TEXT":
            text += " \\n is a line break."
        if spec.default and spec.default is not True:
            text += f"  [default: {spec.default}]"
        self.help = text
        return super().get_help_record(ctx)


class Command(click.Command):
    """A command with a flag for each option in `groups`, and notices on stderr."""

    groups: tuple[Any, ...] = ()

    @property
    def params(self) -> list[click.Parameter]:
        """The flags are built on first use, since a run needs those of only one command."""
        declarations = (
            field for group in self.groups for field in get_declarations(group).values()
        )
        self._params += [Flag(field) for field in declarations if field.flags]
        self.groups = ()
        return self._params

    @params.setter
    def params(self, params: list[click.Parameter]) -> None:
        self._params = params

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Lists the command's own flags and the common options first, then the rest by group."""
        flags = {p.name: p for p in self.params if isinstance(p, Flag)}
        first = [p for p in self.get_params(ctx) if p.name not in flags]
        sections = {"Common options" if flags else "Options": first}
        for heading, fields in group_by_heading(f.declaration for f in flags.values()).items():
            for field in fields:
                section = first if field.spec.common else sections.setdefault(heading, [])
                section.append(flags[field.name])
        first.sort(key=lambda parameter: not _LISTED_LAST.isdisjoint(parameter.opts))
        for heading, parameters in sections.items():
            options = (p for p in parameters if isinstance(p, click.Option))
            with formatter.section(heading):
                formatter.write_dl([row for p in options if (row := p.get_help_record(ctx))])

    def invoke(self, ctx: click.Context) -> Any:
        self._resolve_flags(ctx)
        terminal.log_to_stderr(quiet=ctx.params.get("quiet", False))
        # A command may spell a keyword its own way, as decode's --keep-ids does keep_text.
        command_flags = {str(p.name): (p.opts[-1],) for p in self.params if type(p) is click.Option}
        with using_flags({**current_flags(), **command_flags}):
            return super().invoke(ctx)

    def _resolve_flags(self, ctx: click.Context) -> None:
        """Drops the flags that were not passed, and refuses those that would have no effect."""
        passed, fields = ctx.params, [p.declaration for p in self.params if isinstance(p, Flag)]
        for field in fields:
            if ctx.get_parameter_source(field.name) is ParameterSource.DEFAULT:
                del passed[field.name]
        if "max_length" in passed and "padding" not in passed:
            passed.setdefault("truncation", "longest_first")
        implied = {"append_eos"} if passed.keys() & {"chat", "completion_column"} else set()
        for field in fields:
            if field.name in passed and field.spec.needs not in {"", *passed, *implied}:
                raise click.UsageError(f"{option(field.name)} needs {option(field.spec.needs)}")


def command(*groups: Any) -> Callable[[Callable[..., Any]], click.Command]:
    """Decorates a function as a command that has a flag for each option in `groups`."""

    def decorate(function: Callable[..., Any]) -> click.Command:
        decorated = click.command(cls=Command)(function)
        decorated.groups = groups
        return decorated

    return decorate


def all_flags() -> dict[str, tuple[str, ...]]:
    """Returns the long flags of each keyword that commands share, for `messages.option`."""
    fields = get_declarations(Options).values()
    flags = {field.name: tuple(field.flags[-1].split("/")) for field in fields if field.flags}
    return flags | {"tokenizer": ("--tokenizer",), "output": ("--output",)}


def tokenizer(default: str) -> Decorator:
    help = f"A Hub id, a folder or a file.  [default: {default}]"
    return click.option("-t", "--tokenizer", metavar="NAME", help=help)


# The inputs stay strings, because Path would fold the two slashes of a URL.
inputs = click.argument("paths", metavar="INPUT...", nargs=-1, required=True)
output = click.option(
    "-o",
    "--output",
    required=True,
    metavar="OUTPUT",
    help="One .parquet file, or else a folder of shards. May be a URL.",
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
quiet = click.option("-q", "--quiet", is_flag=True, help="Show only errors, and what was skipped.")
