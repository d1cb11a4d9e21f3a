"""The Jinja environment that `transformers` gives chat templates, with shortcuts.

Jinja's sandbox decides anew at each access whether an attribute is safe, which is most of a
template's time. The shortcuts cover only exact built-in types and names that it always allows.
"""

import json
from types import BuiltinMethodType, MethodDescriptorType
from typing import Any, NoReturn

from jinja2 import TemplateError, nodes, utils
from jinja2.compiler import CodeGenerator, Frame
from jinja2.exceptions import SecurityError
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.runtime import Context, LoopContext, Macro, Undefined
from jinja2.sandbox import ImmutableSandboxedEnvironment, is_internal_attribute

from arrowtok.transforms.chat import limits

GENERATION = "generation block"  # a filter whose name no template can spell

_MISSING = object()
_DICT_NAMES = frozenset(dir(dict))
_ALWAYS_SAFE = {
    dict: {"get", "items", "keys", "values"},
    str: {name for name in dir(str) if not name.startswith(("_", "format"))},
    LoopContext: {"first", "last", "index", "index0", "length", "previtem", "nextitem"},
}


class Namespace(utils.Namespace):
    """A faster `namespace()`: Jinja's own runs Python code for each read."""

    __getattribute__ = object.__getattribute__

    def __init__(self, /, *arguments: Any, **values: Any) -> None:
        for name, value in dict(*arguments, **values).items():
            self[name] = value

    def __setitem__(self, name: str, value: Any) -> None:
        if name[:1] == "_":
            _refuse_attribute(name)
        self.__dict__[name] = limits.limit_size(value)

    def __repr__(self) -> str:
        return f"<Namespace {self.__dict__!r}>"


class _GenerationTag(Extension):
    """Parses `{% generation %}` as a filter block."""

    tags = {"generation"}  # noqa: RUF012 (Jinja's own declaration)

    def parse(self, parser: Parser) -> nodes.Node:
        line = next(parser.stream).lineno
        body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
        block = nodes.FilterBlock(body, nodes.Filter(None, GENERATION, [], [], None, None))
        return block.set_lineno(line)


class _Generator(CodeGenerator):
    """Inlines the commonest reads, where the sandbox would take a call for each."""

    def visit_Getattr(self, node: nodes.Getattr, frame: Frame) -> None:
        name = node.attr
        if name in _ALWAYS_SAFE[LoopContext] and getattr(node.node, "name", None) == "loop":
            self._read(node.node, frame, f"held.{name}", "LoopContext", f"getattr(held, {name!r})")
        elif name not in _DICT_NAMES:
            self._read_key(node.node, frame, name, "getattr")
        else:
            super().visit_Getattr(node, frame)

    def visit_Getitem(self, node: nodes.Getitem, frame: Frame) -> None:
        if isinstance(node.arg, nodes.Const) and type(node.arg.value) is str:
            self._read_key(node.node, frame, node.arg.value, "getitem")
        else:
            super().visit_Getitem(node, frame)

    def visit_AssignBlock(self, node: nodes.AssignBlock, frame: Frame) -> None:
        """Checks the target of a `set` block. Jinja does so only for `set a.b = c`."""
        for target in node.target, *node.target.find_all(nodes.NSRef):
            if isinstance(target, nodes.NSRef):
                self.writeline(f"environment.check_writable({frame.symbols.ref(target.name)})")
        super().visit_AssignBlock(node, frame)

    def _read_key(self, holder: nodes.Expr, frame: Frame, key: str, method: str) -> None:
        quick, slow = f"held[{key!r}]", f"{method}(held, {key!r})"
        self._read(holder, frame, quick, f"dict and {key!r} in held", slow)

    def _read(self, holder: nodes.Expr, frame: Frame, quick: str, guard: str, slow: str) -> None:
        self.write(f"({quick} if type(held := ")
        self.visit(holder, frame)
        self.write(f") is {guard} else environment.{slow})")


class Sandbox(ImmutableSandboxedEnvironment):
    """The environment of chat templates, which enforces the limits in `limits.py`."""

    code_generator_class = _Generator
    intercepted_binops = frozenset(["*", "**"])
    tick = staticmethod(limits.tick)

    def __init__(self) -> None:
        extensions = [_GenerationTag, loopcontrols]
        super().__init__(trim_blocks=True, lstrip_blocks=True, extensions=extensions)
        self.filters["tojson"] = _to_json
        self.globals.update(raise_exception=_raise, namespace=Namespace)

    def parse_checked(self, text: str) -> nodes.Template:
        """Parses a template and makes its loops tick. Refuses any use of Python's internals."""
        tree = self.parse(text)
        for node in tree.find_all(nodes.Getattr):
            if node.attr.startswith("__"):
                _refuse_attribute(node.attr)
        for loop in tree.find_all(nodes.For):
            # The name is pasted into the code, which spares this call the sandbox's checks.
            loop.body.insert(0, nodes.ExprStmt(nodes.EnvironmentAttribute("tick()")).set_lineno(1))
        return tree

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        limits.check_product(operator, left, right)
        return super().call_binop(context, operator, left, right)

    def getattr(self, obj: Any, attribute: str) -> Any:
        cls = type(obj)
        if cls is dict and attribute not in _DICT_NAMES:
            value = obj.get(attribute, _MISSING)
            return Undefined(None, obj, attribute) if value is _MISSING else value
        if cls is Namespace and attribute in obj.__dict__:
            return obj.__dict__[attribute]
        if attribute in _ALWAYS_SAFE.get(cls, ()):
            return getattr(obj, attribute)
        return super().getattr(obj, attribute)

    def is_safe_callable(self, obj: Any) -> bool:
        """Refuses `dict.update(message, ...)` too, and not only `message.update(...)`."""
        return not isinstance(obj, MethodDescriptorType) and super().is_safe_callable(obj)

    def call(self, context: Context, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
        cls = type(function)
        if cls is Macro:
            limits.tick()
            arguments = context.eval_ctx, *map(limits.limit_size, arguments)
        elif function is not Namespace and not (
            cls is BuiltinMethodType and type(function.__self__) in _ALWAYS_SAFE
        ):
            return super().call(context, function, *arguments, **keywords)
        keywords.pop("_loop_vars", None)
        keywords.pop("_block_vars", None)
        return function(*arguments, **keywords)

    def check_writable(self, target: Any) -> None:
        if type(target) is not Namespace:
            raise SecurityError("it assigns to a field of something that is not a namespace")

    def unsafe_undefined(self, obj: Any, attribute: str) -> Undefined:
        """Raises for internals, where Jinja prints nothing. A missing key `pop` stays undefined."""
        if attribute.startswith("_") or is_internal_attribute(obj, attribute):
            _refuse_attribute(attribute)
        return super().unsafe_undefined(obj, attribute)


def _refuse_attribute(name: str) -> NoReturn:
    raise SecurityError(f"it reaches for Python's internals, through {name!r:.60}")


def _raise(message: str) -> NoReturn:
    raise TemplateError(message)


dump_json = json.JSONEncoder(ensure_ascii=False).encode


def _to_json(
    value: Any,
    ensure_ascii: bool = False,
    indent: int | str | None = None,
    separators: tuple[str, str] | None = None,
    sort_keys: bool = False,
) -> str:
    """The `tojson` filter of `transformers`. Jinja's own escapes HTML and sorts keys."""
    if not (ensure_ascii or separators or sort_keys) and indent is None:
        return dump_json(value)
    return json.dumps(
        value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )
