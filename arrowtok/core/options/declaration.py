"""Derives an option's validation, help and flags from its declaration in groups.py."""

import ast
import contextlib
import difflib
import functools
import inspect
import itertools
import re
import sys
import textwrap
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeVar, get_args, get_origin

from arrowtok.errors import InputError, InputTypeError
from arrowtok.util.messages import option

Function = TypeVar("Function", bound=Callable[..., Any])

MAX_INT32 = (1 << 31) - 1
_TYPE_NAMES = {bool: "True or False", int: "an integer", str: "a str", type(None): "None"}


class OptionTypeError(InputTypeError, InputError):
    """An option's value has the wrong type. Callers may catch it as either base class."""


class Option(NamedTuple):
    """The part of an option's declaration that its name, type and docstring do not give."""

    default: Any = None
    metavar: str = "NAME"  # it also tells the command line how to parse the value
    min: int | None = None
    max: float = MAX_INT32
    convert: Callable[[str, Any], Any] | None = None  # gets (name, value); replaces the type check
    flag: str | None = None  # by default the name with dashes; "" for no flag
    repeats: bool = False  # the flag may be passed several times
    choices: tuple[str, ...] = ()  # if fewer than its Literal type has
    needs: str = ""  # the option without which the command line refuses this one
    common: bool = False  # --help lists it first


class Declaration(NamedTuple):
    """One field of a TypedDict in groups.py."""

    name: str
    annotation: Any
    spec: Option
    group: Any  # the TypedDict that declares it

    @property
    def types(self) -> tuple[Any, ...]:
        """The members of the annotation if it is a union, or else the annotation alone."""
        is_union = get_origin(self.annotation) not in (None, Literal)
        return get_args(self.annotation) if is_union else (self.annotation,)

    @property
    def choices(self) -> list[str]:
        literals = (member for member in self.types if get_origin(member) is Literal)
        return list(self.spec.choices) or [c for literal in literals for c in get_args(literal)]

    @property
    def help(self) -> str:
        return _field_docstrings(self.group.__module__).get((self.group.__name__, self.name), "")

    @property
    def flags(self) -> list[str]:
        default = f"--{self.name.replace('_', '-')}"
        return (default if self.spec.flag is None else self.spec.flag).split()

    def validate(self, value: Any) -> Any:
        """Validates a caller's value for this option, and returns it in normal form."""
        name, spec, choices = self.name, self.spec, self.choices
        if getattr(value, "ndim", None) == 0:  # a NumPy scalar
            value = value.item()
        if isinstance(value, str) and spec.metavar in ("NAME", "TOKEN", "CHAR"):
            check_unicode(name, value)
        if spec.convert:
            return spec.convert(name, value)
        if isinstance(value, str) and choices:
            return check_choice(name, value, choices)
        types = [member for member in self.types if member in _TYPE_NAMES]
        if type(value) not in types and not (isinstance(value, str) and str in types):
            expected = " or ".join([*map(repr, choices), *map(_TYPE_NAMES.__getitem__, types)])
            raise OptionTypeError(f"{option(name, value)} is not {expected}")
        if type(value) is int and spec.min is not None and not spec.min <= value <= spec.max:
            if spec.max <= MAX_INT32:
                raise InputError(f"{option(name, value)} is not between {spec.min} and {spec.max}")
            expected = "a positive integer" if spec.min else "0 or a positive integer"
            raise InputError(f"{option(name, value)} is not {expected}")
        return value


@functools.cache
def get_declarations(group: Any) -> dict[str, Declaration]:
    """Returns the declarations of a TypedDict's options by name, inherited ones first."""
    candidates = _groups_in(group.__module__)
    # A TypedDict forgets its bases, but shares their annotations.
    return {
        name: Declaration(
            name,
            hint.__origin__,
            hint.__metadata__[0],
            next(base for base in candidates if base.__annotations__.get(name) == hint),
        )
        for name, hint in group.__annotations__.items()
    }


def _groups_in(module: str) -> list[type]:
    members = vars(sys.modules[module]).values()
    return [cls for cls in members if isinstance(cls, type) and issubclass(cls, dict)]


def group_by_heading(declarations: Iterable[Declaration]) -> dict[str, list[Declaration]]:
    """Sorts options into the order of groups.py, under the docstrings of their groups."""
    sections: dict[str, list[Declaration]] = {}
    for member in sorted(declarations, key=lambda d: _groups_in(d.group.__module__).index(d.group)):
        heading = (member.group.__doc__ or member.group.__name__).rstrip(".")
        sections.setdefault(heading, []).append(member)
    return sections


def check_unicode(name: str, value: str) -> None:
    """Refuses an option's text if UTF-8 cannot hold it."""
    if re.search("[\ud800-\udfff]", value):
        raise InputError(
            f"{option(name, value)} has half a surrogate pair, or a byte that is not UTF-8"
        )


def check_bool(name: str, value: Any) -> bool:
    """Validates a boolean argument that is no declared option, so that "false" is not true."""
    if value is True or value is False:
        return value
    return Declaration(name, bool, Option(), None).validate(value)


def check_choice(name: str, value: object, choices: Sequence[str]) -> str:
    """Returns the choice that equals `value`, or raises an error that suggests the closest."""
    if isinstance(value, str) and value in choices:
        return choices[choices.index(value)]  # transformers' enums equal their text
    message = f"{option(name, value)} is not one of: {', '.join(map(repr, choices))}"
    if guess := _find_closest(str(value), choices):
        message += f"; did you mean {guess!r}?"
    raise InputError(message)


def check_known_options(names: Collection[str], group: Any) -> None:
    """Raises an error that suggests the closest option, if a keyword is not in `group`."""
    if unknown := set(names).difference(get_declarations(group)):
        name, known = min(unknown), sorted(get_declarations(group))
        guess = _find_closest(name, known)
        advice = f"did you mean {guess}?" if guess else f"there are: {', '.join(known)}"
        raise InputTypeError(f"unknown option {name!r}; {advice}")


def _find_closest(word: str, words: Sequence[str]) -> str | None:
    return next(iter(difflib.get_close_matches(word.lower(), words, n=1, cutoff=0.75)), None)


def document_options(
    group: Any, choices: Mapping[str, Sequence[str]] = {}
) -> Callable[[Function], Function]:
    """Spells `**options` out in a function's signature and docstring, for help() and notebooks."""

    def document(function: Any) -> Any:
        signature, lines = inspect.signature(function), [inspect.getdoc(function) or ""]
        *parameters, _ = signature.parameters.values()
        for heading, members in group_by_heading(get_declarations(group).values()).items():
            lines += ["", f"{heading}:"]
            for member in members:
                name, default = member.name, member.spec.default
                if name not in signature.parameters:
                    keyword_only = inspect.Parameter.KEYWORD_ONLY
                    parameters.append(inspect.Parameter(name, keyword_only, default=default))
                listed = " | ".join(map(repr, choices.get(name, member.choices)))
                lines.append(f"    {name}={default!r}{f'  ({listed})' if listed else ''}")
                lines.append(textwrap.indent(member.help, " " * 8))
        function.__signature__ = signature.replace(parameters=parameters)
        function.__doc__ = "\n".join(lines)
        return function

    return document


@functools.cache
def _field_docstrings(module: str) -> dict[tuple[str, str], str]:
    """Reads the string under each field from the module's source, since Python discards it."""
    docstrings = {}
    with contextlib.suppress(OSError):  # an installation without sources has no help
        for node in ast.parse(inspect.getsource(sys.modules[module])).body:
            match node:
                case ast.ClassDef(name=group, body=body):
                    for pair in itertools.pairwise(body):
                        match pair:
                            case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                                docstrings[group, name] = inspect.cleandoc(text)
    return docstrings
