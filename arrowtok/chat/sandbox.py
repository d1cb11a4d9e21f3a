"""The Jinja environment that `transformers` gives chat templates.

The sandbox is Jinja's. This adds an error where that would print nothing, and closes two ways in
which it lets a template change a dict.
"""

import json
from types import MethodDescriptorType
from typing import Any, NoReturn

from jinja2 import TemplateError, Undefined, nodes, utils
from jinja2.exceptions import SecurityError
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.runtime import LoopContext
from jinja2.sandbox import ImmutableSandboxedEnvironment, is_internal_attribute

# Filters whose names no template can spell.
GENERATION = "generation block"
_WRITABLE = "check writable"


class Namespace(utils.Namespace):
    """Jinja's own takes names such as `__html__`, which Python code would then act on."""

    __getattribute__ = object.__getattribute__

    def __init__(self, /, *arguments: Any, **values: Any) -> None:
        for name, value in dict(*arguments, **values).items():
            self[name] = value

    def __setitem__(self, name: str, value: Any) -> None:
        if name[:1] == "_":
            _refuse(name)
        self.__dict__[name] = value

    def __repr__(self) -> str:
        return f"<Namespace {self.__dict__!r}>"


class _GenerationTag(Extension):
    tags = {"generation"}  # noqa: RUF012 (Jinja's own declaration)

    def parse(self, parser: Parser) -> nodes.Node:
        line = next(parser.stream).lineno
        body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
        block = nodes.FilterBlock(body, nodes.Filter(None, GENERATION, [], [], None, None))
        return block.set_lineno(line)


class Sandbox(ImmutableSandboxedEnvironment):
    def __init__(self) -> None:
        extensions = [_GenerationTag, loopcontrols]
        super().__init__(trim_blocks=True, lstrip_blocks=True, extensions=extensions)
        self.filters |= {"tojson": _to_json, _WRITABLE: _check_writable}
        self.globals.update(raise_exception=_raise, namespace=Namespace)

    def checked(self, text: str) -> nodes.Template:
        """The parsed template, unless it names Python's internals, even where it never runs."""
        tree = self.parse(text)
        for node in tree.find_all(nodes.Getattr):
            if node.attr.startswith("__"):
                _refuse(node.attr)
        # Jinja checks what `set a.b = c` writes to, but lets the block form change any dict.
        for block in tree.find_all(nodes.AssignBlock):
            for target in block.target, *block.target.find_all(nodes.NSRef):
                if isinstance(target, nodes.NSRef):
                    holder = nodes.Name(target.name, "load")
                    check = nodes.Filter(holder, _WRITABLE, [], [], None, None)
                    block.body.insert(0, nodes.ExprStmt(check).set_lineno(block.lineno))
        return tree

    def getattr(self, obj: Any, attribute: str) -> Any:
        """Jinja's answers for the commonest reads, which are most of a template's time."""
        if type(obj) is dict and not hasattr(obj, attribute):
            return obj[attribute] if attribute in obj else self.undefined(obj=obj, name=attribute)
        if type(obj) is Namespace and attribute in vars(obj):
            return vars(obj)[attribute]
        return super().getattr(obj, attribute)

    def is_safe_attribute(self, obj: Any, attr: str, value: Any) -> bool:
        if type(obj) in (str, LoopContext):  # neither is a collection that could be changed
            return not attr.startswith("_")
        return super().is_safe_attribute(obj, attr, value)

    def is_safe_callable(self, obj: Any) -> bool:
        """Jinja refuses `message.update(...)`, but not `dict.update(message, ...)`."""
        return not isinstance(obj, MethodDescriptorType) and super().is_safe_callable(obj)

    def unsafe_undefined(self, obj: Any, attribute: str) -> Undefined:
        """Jinja would print nothing. A missing key that is named like `pop` stays undefined."""
        if attribute.startswith("_") or is_internal_attribute(obj, attribute):
            _refuse(attribute)
        return super().unsafe_undefined(obj, attribute)


def _check_writable(target: Any) -> None:
    if not isinstance(target, Namespace):
        raise SecurityError("it assigns to a field of something that is not a namespace")


def _refuse(name: str) -> NoReturn:
    raise SecurityError(f"it reaches for Python's internals, through {name!r:.60}")


def _raise(message: str) -> NoReturn:
    raise TemplateError(message)


def _to_json(
    value: Any,
    ensure_ascii: bool = False,
    indent: int | str | None = None,
    separators: tuple[str, str] | None = None,
    sort_keys: bool = False,
) -> str:
    """Jinja's own filter escapes HTML and sorts keys."""
    return json.dumps(
        value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )
