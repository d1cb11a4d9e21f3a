"""Flags, made from the declarations of options, and the few that only commands have."""

import itertools
import json
import re
from collections.abc import Callable, Iterable
from typing import Any

import click
from click.core import ParameterSource

from arrowtok.core.options.declaration import Declared, declared, one_of, title
from arrowtok.core.options.groups import Options
from arrowtok.io import formats

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "f": "\f", "0": "\0", "\\": "\\"}
# Quoted text is matched so that it is skipped: a user's path may hold `column=`.
_KEYWORD = re.compile(
    r"""(?<!\w)(?:'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")"""
    r"|(?<![\w/-])(?P<keyword>[a-z_]+)=(?:\.\.\.|True\b|False\b)?(?=(?P<value>[^\s,;:.)])?)"
)


def _size(text: str) -> int:
    if size := re.fullmatch(r"([0-9]{1,18}) ?([kmgt]?)(i?b)?", text.lower()):
        return int(size[1]) << (10 * " kmgt".index(size[2] or " "))
    raise ValueError(f"{text!r} is not a size such as 5000, 64K or 2GiB")


def _share(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"([0-9]+)/([0-9]+)", text)
    if not match or int(match[1]) >= int(match[2]):
        raise ValueError(f"{text!r} is not I/N with I from 0 to N - 1, such as 0/4")
    return int(match[1]), int(match[2])


def _variable(setting: str) -> tuple[str, Any]:
    name, equals, text = setting.partition("=")
    if not (equals and name.isidentifier()):
        raise ValueError(f"{name!r} is not NAME=VALUE, such as enable_thinking=false")
    try:
        return name, json.loads({"True": "true", "False": "false"}.get(text, text))
    except ValueError:
        return name, text


def _unescaped(text: str) -> str:
    return re.sub(r"\\([ntrf0\\])", lambda match: _ESCAPES[match[1]], text)


# How the text of a value is read, by its metavar.
_READERS: dict[str, Callable[[str], Any]] = {
    "N": int,
    "NUMBER": float,
    "FRACTION": float,
    "SIZE": _size,
    "I/N": _share,
    "TOKEN": lambda text: int(text) if text.isascii() and text.isdigit() else text,
    "A,B": lambda text: tuple(name.strip() for name in text.split(",")),
    "CHAR": _unescaped,
    "TEXT": _unescaped,
    "JSON": json.loads,
    "NAME=VALUE": _variable,
}


def _explaining(read: Callable[[str], Any]) -> Callable[[str], Any]:
    """Older releases of Click show only the value that failed, and not why."""

    def value(text: str) -> Any:
        try:
            return read(text)
        except ValueError as error:
            raise click.BadParameter(str(error)) from None

    return value


class Flag(click.Option):
    """The flag of a declared option. A command gets it as a keyword, and only if it was given."""

    def __init__(self, declaration: Declared) -> None:
        settings: dict[str, Any] = {}
        option, self.declaration = declaration.option, declaration
        name, meaning = declaration.name, " ".join(declaration.meaning.split())
        if choices := formats.CHOICES.get(name, declaration.choices):
            settings["metavar"] = f"[{'|'.join(choices)}]"
            settings["type"] = _explaining(lambda text: one_of(name, text, choices))
            if bool in declaration.members:
                settings |= {"is_flag": False, "flag_value": choices[0]}
                meaning += f" Alone, the flag means {choices[0]}."
        elif bool in declaration.members:
            settings["is_flag"] = True
            if option.default:
                settings["callback"] = lambda context, flag, is_given: not is_given
                meaning = f"Do not {meaning[0].lower()}{meaning[1:]}"
        else:
            reader = _explaining(_READERS.get(option.metavar, str))
            settings |= {"metavar": option.metavar, "type": reader}
        if option.metavar == "NAME=VALUE":
            settings |= {"multiple": True, "callback": lambda context, flag, pairs: dict(pairs)}
        elif option.repeats or name == f"{declaration.flags[-1][2:]}s".replace("-", "_"):
            settings["multiple"] = True
        meaning += " May be repeated." * settings.get("multiple", False)
        meaning += " \\n is a line break." * (option.metavar == "TEXT")
        if option.default and option.default is not True:
            meaning += f"  [default: {option.default}]"
        settings["help"] = _in_flags(meaning, lambda keyword: [f"--{keyword.replace('_', '-')}"])
        super().__init__([*declaration.flags, name], **settings)


class Command(click.Command):
    """Its flags are made on first use, since a run needs those of only one command."""

    groups: tuple[Any, ...] = ()

    @property
    def params(self) -> list[click.Parameter]:
        options = (each for group in self.groups for each in declared(group).values())
        self._params += [Flag(each) for each in options if each.flags]
        self.groups = ()
        return self._params

    @params.setter
    def params(self, params: list[click.Parameter]) -> None:
        self._params = params

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        def section(parameter: click.Parameter) -> str:
            return title(parameter.declaration.group) if isinstance(parameter, Flag) else "Options"

        options = (each for each in self.get_params(ctx) if isinstance(each, click.Option))
        parameters = sorted(options, key=lambda each: isinstance(each, Flag))
        for heading, members in itertools.groupby(parameters, section):
            with formatter.section(heading):
                formatter.write_dl([row for each in members if (row := each.get_help_record(ctx))])

    def invoke(self, ctx: click.Context) -> Any:
        flags = [each.declaration for each in self.params if isinstance(each, Flag)]
        for flag in flags:
            if ctx.get_parameter_source(flag.name) is ParameterSource.DEFAULT:
                del ctx.params[flag.name]
        given = ctx.params
        if "max_length" in given and "padding" not in given:
            given.setdefault("truncation", "longest_first")
        implied = {"append_eos"} if given.keys() & {"chat", "completion_column"} else set()
        for flag in flags:
            if flag.name in given and flag.option.needs not in {"", *given, *implied}:
                raise click.UsageError(
                    f"--{flag.name} needs --{flag.option.needs}".replace("_", "-")
                )
        return super().invoke(ctx)


def command(*groups: Any) -> Callable[[Callable[..., Any]], click.Command]:
    """With a flag for each option of these groups."""

    def make(function: Callable[..., Any]) -> click.Command:
        made = click.command(cls=Command)(function)
        made.groups = groups
        return made

    return make


def all_flags() -> dict[str, tuple[str, ...]]:
    """The long flags of each option, for `messages.option`."""
    options = declared(Options).values()
    flags = {each.name: tuple(each.flags[-1].split("/")) for each in options if each.flags}
    return flags | {"tokenizer": ("--tokenizer",), "output": ("--output",)}


def in_flags(message: str, commands: Iterable[click.Command]) -> str:
    """The library advises in keywords, as in max_length=512. This gives --max-length 512."""
    options = (each for own in commands for each in own.params if isinstance(each, click.Option))
    flags = {each.name: [max(each.opts, key=len), *each.secondary_opts] for each in options}
    return _in_flags(message, lambda keyword: flags.get(keyword, []))


def _in_flags(message: str, flags_of: Callable[[str], list[str]]) -> str:
    def replace(match: re.Match[str]) -> str:
        for flag in flags_of(match["keyword"]) if match["keyword"] else ():
            if flag.startswith("--no-") == match[0].endswith("=False"):
                return flag + (" " if match["value"] else "")
        return match[0]

    return _KEYWORD.sub(replace, message)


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
