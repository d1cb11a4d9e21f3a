"""What follows from an option's declaration in groups.py: its check, its help and its flag."""

import ast
import contextlib
import difflib
import functools
import inspect
import itertools
import re
import sys
import textwrap
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeVar, get_args, get_origin

from arrowtok.errors import InputError, InputTypeError

Function = TypeVar("Function", bound=Callable[..., Any])

LARGEST = (1 << 31) - 1
_KIND_NAMES = {bool: "True or False", int: "an integer", str: "a str", type(None): "None"}


class OptionTypeError(InputTypeError, InputError):
    """Programs catch a value of the wrong type as either."""


class Option(NamedTuple):
    """What a declaration says besides its name, its type and the docstring under it."""

    default: Any = None
    metavar: str = "NAME"  # which also tells the command line how to read the value
    least: int | None = None
    most: float = LARGEST
    convert: Callable[[Any], Any] | None = None  # takes the place of the check of its type
    flag: str | None = None  # if that is not its name with dashes; "" for none
    repeats: bool = False  # its flag may be given several times
    choices: tuple[str, ...] = ()  # if fewer than its Literal type has
    needs: str = ""  # the option without which the command line refuses it


class Declared(NamedTuple):
    name: str
    annotation: Any
    option: Option
    group: Any  # the TypedDict that declares it

    @property
    def members(self) -> tuple[Any, ...]:
        is_union = get_origin(self.annotation) not in (None, Literal)
        return get_args(self.annotation) if is_union else (self.annotation,)

    @property
    def choices(self) -> list[str]:
        literals = (kind for kind in self.members if get_origin(kind) is Literal)
        return list(self.option.choices) or [c for kind in literals for c in get_args(kind)]

    @property
    def meaning(self) -> str:
        return _docstrings(self.group.__module__).get((self.group.__name__, self.name), "")

    @property
    def flags(self) -> list[str]:
        usual = f"--{self.name.replace('_', '-')}"
        return (usual if self.option.flag is None else self.option.flag).split()

    def checked(self, value: Any) -> Any:
        name, option, choices = self.name, self.option, self.choices
        if getattr(value, "ndim", None) == 0:  # a scalar of NumPy's
            value = value.item()
        if isinstance(value, str) and option.metavar in ("NAME", "TOKEN", "CHAR"):
            require_text(name, value)
        if option.convert:
            return option.convert(value)
        if isinstance(value, str) and choices:
            return one_of(name, value, choices)
        kinds = [kind for kind in self.members if kind in _KIND_NAMES]
        if type(value) not in kinds and not (isinstance(value, str) and str in kinds):
            wanted = " or ".join([*map(repr, choices), *map(_KIND_NAMES.__getitem__, kinds)])
            raise OptionTypeError(f"{name}={value!r:.60} is not {wanted}")
        is_bounded = type(value) is int and option.least is not None
        if is_bounded and not option.least <= value <= option.most:
            span = f"between {option.least} and {option.most}"
            raise InputError(
                f"{name}={value} is not {span if option.most <= LARGEST else 'a positive integer'}"
            )
        return value


@functools.cache
def declared(group: Any) -> dict[str, Declared]:
    """The options of a TypedDict, those of its bases first."""
    groups = [
        other
        for other in vars(sys.modules[group.__module__]).values()
        if isinstance(other, type) and issubclass(other, dict)
    ]
    # A TypedDict forgets its bases, but shares their annotations.
    return {
        name: Declared(
            name,
            hint.__origin__,
            hint.__metadata__[0],
            next(other for other in groups if other.__annotations__.get(name) == hint),
        )
        for name, hint in group.__annotations__.items()
    }


def require_text(name: str, value: str) -> None:
    if re.search("[\ud800-\udfff]", value):
        raise InputError(
            f"{name}={value!a:.60} has half a surrogate pair, or a byte that is not UTF-8"
        )


def switch(name: str, value: Any) -> bool:
    """For an argument that is no declared option. The text "false" must not count as true."""
    if value is True or value is False:
        return value
    return Declared(name, bool, Option(), None).checked(value)


def one_of(name: str, value: object, choices: Sequence[str]) -> str:
    if isinstance(value, str) and value in choices:
        return choices[choices.index(value)]  # transformers' enums equal their text
    listed = ", ".join(map(repr, choices))
    guess = "".join(f"; did you mean {close!r}?" for close in _closest(str(value), choices))
    raise InputError(f"{name}={value!r:.60} is not one of: {listed}{guess}")


def refuse_unknown(names: Collection[str], group: Any) -> None:
    known = sorted(declared(group))
    for name in sorted(set(names).difference(known)):
        guess = "".join(f"did you mean {close}?" for close in _closest(name, known))
        raise InputTypeError(
            f"unknown option {name!r}; {guess or 'there are: ' + ', '.join(known)}"
        )


def documented(
    group: Any, choices: Mapping[str, Sequence[str]] = {}
) -> Callable[[Function], Function]:
    """Spells `**options` out in a function's signature and docstring, for help() and notebooks."""

    def document(function: Any) -> Any:
        signature, lines = inspect.signature(function), [inspect.getdoc(function) or ""]
        *parameters, _ = signature.parameters.values()
        for section, members in itertools.groupby(declared(group).values(), lambda d: d.group):
            lines += ["", f"{title(section)}:"]
            for each in members:
                name, default = each.name, each.option.default
                kind = inspect.Parameter.KEYWORD_ONLY
                if name not in signature.parameters:
                    parameters.append(inspect.Parameter(name, kind, default=default))
                listed = " | ".join(map(repr, choices.get(name, each.choices)))
                lines.append(f"    {name}={default!r}{f'  ({listed})' if listed else ''}")
                lines.append(textwrap.indent(each.meaning, " " * 8))
        function.__signature__ = signature.replace(parameters=parameters)
        function.__doc__ = "\n".join(lines)
        return function

    return document


def title(group: Any) -> str:
    return (group.__doc__ or group.__name__).rstrip(".")


def _closest(word: str, words: Sequence[str]) -> list[str]:
    return difflib.get_close_matches(word.lower(), words, n=1, cutoff=0.75)


@functools.cache
def _docstrings(module: str) -> dict[tuple[str, str], str]:
    """Editors show the string under a field, and Python drops it, so it is read from the source."""
    found = {}
    with contextlib.suppress(OSError):  # an installation without sources has no meanings
        for node in ast.parse(inspect.getsource(sys.modules[module])).body:
            match node:
                case ast.ClassDef(name=group, body=body):
                    for pair in itertools.pairwise(body):
                        match pair:
                            case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                                found[group, name] = inspect.cleandoc(text)
    return found
