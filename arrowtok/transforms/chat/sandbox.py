"""The Jinja environment that `transformers` gives chat templates, with shortcuts.

Jinja's sandbox decides anew at each access whether an attribute is safe, which is most of a
template's time. The shortcuts cover only exact built-in types and names that it always allows.
"""

import functools
import itertools
import json
from collections import defaultdict
from collections.abc import Callable, Iterable
from types import BuiltinMethodType, MethodDescriptorType
from typing import Any, NoReturn

import msgspec
from jinja2 import TemplateError, nodes, utils
from jinja2.compiler import CodeGenerator, Frame
from jinja2.exceptions import SecurityError
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.runtime import Context, LoopContext, Macro, Undefined
from jinja2.sandbox import ImmutableSandboxedEnvironment, is_internal_attribute

from arrowtok.transforms.chat import limits

GENERATION = "generation block"  # a filter whose name no template can spell
RECORD = "the record"  # likewise a variable, with the budget; `record` in a `python_statement`

_get_missing = itertools.repeat(utils.missing).__next__
_MAX_POSITIONS = 256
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
        for name, value in (dict(*arguments, **values) if arguments else values).items():
            self[name] = value

    def __setitem__(self, name: str, value: Any) -> None:
        if name[:1] == "_":
            _refuse_attribute(name)
        self.__dict__[name] = limits.limit_size(value)

    def __repr__(self) -> str:
        return f"<Namespace {self.__dict__!r}>"


class Position(msgspec.Struct, frozen=True, gc=False):
    """A faster `loop`, for a template that reads only these of its fields."""

    first: bool
    last: bool
    index: int
    index0: int
    length: int


def iterate(items: Any, *arguments: Any) -> Iterable[tuple[Any, Position | LoopContext]]:
    """Pairs each item with its `loop`. A list cannot change, so its positions are made once."""
    if type(items) is list and len(items) <= _MAX_POSITIONS:
        return zip(items, _list_positions(len(items)))  # noqa: B905 (the keyword is slow)
    return LoopContext(items, *arguments)


@functools.cache
def _list_positions(length: int) -> list[Position]:
    return [Position(i == 0, i == length - 1, i + 1, i, length) for i in range(length)]


@functools.lru_cache(1024)
def missing_key(key: str) -> Undefined:
    """What reading a key gives from any dict that lacks it."""
    return Undefined(None, {}, key)


class RenderContext(Context):
    """A faster context, with one dict for the variables that are given and those that are set."""

    name = None

    def __init__(self, sandbox: "Sandbox", names: dict[str, Any], blocks: dict[str, Any]) -> None:
        self.parent = self.vars = defaultdict(_get_missing, names)
        self.resolve_or_missing = self.vars.__getitem__  # type: ignore[assignment]
        self.environment, self.eval_ctx = sandbox, nodes.EvalContext(sandbox)
        self.exported_vars = set()
        self.blocks = blocks and {name: [block] for name, block in blocks.items()}


def python_statement(code: str, value: nodes.Expr | None = None) -> nodes.Node:
    """A line of our own Python for a template's tree, with `value` in place of its `{}`."""
    return nodes.ExprStmt(nodes.Keyword(code, value)).set_lineno(1)


class _GenerationTag(Extension):
    """Parses `{% generation %}` as a filter block."""

    tags = {"generation"}  # noqa: RUF012 (Jinja's own declaration)

    def parse(self, parser: Parser) -> nodes.Node:
        line = next(parser.stream).lineno
        body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
        block = nodes.FilterBlock(body, nodes.Filter(None, GENERATION, [], [], None, None))
        return block.set_lineno(line)


class _Generator(CodeGenerator):
    """Inlines the commonest reads and calls, where the sandbox would take a call for each.

    The tree only suggests a value's type. The code checks it, and leaves any other to the sandbox.
    """

    def visit_Template(self, node: nodes.Template, frame: Frame | None = None) -> None:
        self._namespaces = {
            _name(assignment.target)
            for assignment in node.find_all(nodes.Assign)
            if isinstance(assignment.node, nodes.Call)
            and _name(assignment.node.node) == "namespace"
        } - {None}
        loops = sum(_name(use) == "loop" for use in node.find_all(nodes.Name))
        reads = [read.attr for read in node.find_all(nodes.Getattr) if _name(read.node) == "loop"]
        has_positions = len(reads) == loops and {*reads} <= {*Position.__struct_fields__}
        self._loop_class = "Position" if has_positions else "LoopContext"
        super().visit_Template(node, frame)
        self.writeline(f"from {__name__} import Namespace, Position, missing_key")
        if has_positions:
            self.writeline(f"from {__name__} import iterate as LoopContext")

    def write_commons(self) -> None:
        super().write_commons()
        self.writeline(f"record = resolve({RECORD!r})")

    def visit_ExprStmt(self, node: nodes.ExprStmt, frame: Frame) -> None:
        """Writes a `python_statement`. Templates have no `do` tag, so there are no others."""
        assert isinstance(node.node, nodes.Keyword)
        before, has_value, after = node.node.key.partition("{}")
        self.writeline(before)
        if has_value:
            self.visit(node.node.value, frame)
            self.write(after)

    def enter_frame(self, frame: Frame) -> None:
        frame.loop_frame = False  # or its variables are copied, for functions that take the context
        super().enter_frame(frame)

    def visit_Getattr(self, node: nodes.Getattr, frame: Frame) -> None:
        name, holder = node.attr, _name(node.node)
        if holder == "loop" and name in _ALWAYS_SAFE[LoopContext]:
            self._read(node.node, frame, "{held}.{name}", self._loop_class, "getattr(", name)
        elif holder in self._namespaces:
            guard = "Namespace and {name!r} in {held}.__dict__"
            self._read(node.node, frame, "{held}.__dict__[{name!r}]", guard, "getattr(", name)
        elif name not in _DICT_NAMES:
            self._read_key(node.node, frame, "getattr(", name)
        else:
            super().visit_Getattr(node, frame)

    def visit_Call(self, node: nodes.Call, frame: Frame, forward_caller: bool = False) -> None:
        method = node.node
        is_simple = not (forward_caller or node.kwargs or node.dyn_args or node.dyn_kwargs)
        for cls in str, dict:
            if is_simple and isinstance(method, nodes.Getattr) and method.attr in _ALWAYS_SAFE[cls]:
                slow = "bind(context, "
                self._read(method.node, frame, "{held}.{name}", cls.__name__, slow, method.attr)
                self.write("(")
                for argument in node.args:
                    self.visit(argument, frame)
                    self.write(", ")
                self.write(")")
                return
        super().visit_Call(node, frame, forward_caller=forward_caller)

    def visit_Getitem(self, node: nodes.Getitem, frame: Frame) -> None:
        if isinstance(node.arg, nodes.Const) and type(node.arg.value) is str:
            self._read_key(node.node, frame, "getitem(", node.arg.value)
        else:
            super().visit_Getitem(node, frame)

    def visit_AssignBlock(self, node: nodes.AssignBlock, frame: Frame) -> None:
        """Checks the target of a `set` block. Jinja does so only for `set a.b = c`."""
        for target in node.target, *node.target.find_all(nodes.NSRef):
            if isinstance(target, nodes.NSRef):
                self.writeline(f"environment.check_writable({frame.symbols.ref(target.name)})")
        super().visit_AssignBlock(node, frame)

    def _read_key(self, holder: nodes.Expr, frame: Frame, slow: str, key: str) -> None:
        # Without the key, `items` is a method. Only `sameas` can tell that a value is shared.
        if key in _DICT_NAMES or "sameas" in self.tests:
            self._read(holder, frame, "{held}[{name!r}]", "dict and {name!r} in {held}", slow, key)
        else:
            quick = "({held}[{name!r}] if {name!r} in {held} else missing_key({name!r}))"
            self._read(holder, frame, quick, "dict", slow, key)

    def _read(
        self, holder: nodes.Expr, frame: Frame, quick: str, guard: str, slow: str, name: str
    ) -> None:
        """Writes `quick` for a holder whose type is `guard`, and the call `slow` for any other."""
        # A variable is tested as it is. Only the slow call needs to know if it is undefined.
        held = frame.symbols.ref(holder.name) if isinstance(holder, nodes.Name) else "held"
        quick, guard = (code.format(held=held, name=name) for code in (quick, guard))
        if isinstance(holder, nodes.Name):
            self.write(f"({quick} if type({held}) is {guard} else environment.{slow}")
            self.visit(holder, frame)
        else:
            self.write(f"({quick} if type(held := ")
            self.visit(holder, frame)
            self.write(f") is {guard} else environment.{slow}held")
        self.write(f", {name!r}))")


def _name(node: nodes.Node) -> str | None:
    return node.name if isinstance(node, nodes.Name) else None


class Sandbox(ImmutableSandboxedEnvironment):
    """The environment of chat templates, which enforces the limits in `limits.py`."""

    code_generator_class = _Generator
    intercepted_binops = frozenset(["*", "**"])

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
            loop.body.insert(0, python_statement("if next(record.ticks): record.check()"))
        return tree

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        limits.check_product(operator, left, right)
        return super().call_binop(context, operator, left, right)

    def getattr(self, obj: Any, attribute: str) -> Any:
        cls = type(obj)
        if cls is Namespace and attribute in obj.__dict__:
            return obj.__dict__[attribute]
        if attribute in _ALWAYS_SAFE.get(cls, ()):
            return getattr(obj, attribute)
        return super().getattr(obj, attribute)

    def bind(self, context: Context, obj: Any, method: str) -> Callable[..., Any]:
        """Returns a method that is checked when it is called."""
        return functools.partial(self.call, context, self.getattr(obj, method))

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
