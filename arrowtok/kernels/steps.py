"""Steps: machine code that is compiled piece by piece, and joined by addresses at run time.

An `@interface` names a kind of call. A function that `@implements` it takes its tables first, and
calling it from Python with those alone gives a `Step`. Kernels get a Step as an address, and pass
that to the interface:

    @interface
    def measure(step: int, scratch: Scratch, text: Text) -> int: ...

    @implements(measure)
    def padded_length(padding: int, scratch: Scratch, text: Text) -> int:
        return len(text) + padding

    measure(step, scratch, text)  # in a kernel, where `step` came from padded_length(2)

So any chain of stages runs in one native call, and no chain needs compiling as a whole. A Step's
record holds the address of its code, and then its tables. The address is zero until the Step is
linked, which it asks for when first reached: what no text needs is never compiled.
"""

import ctypes
import functools
import hashlib
import inspect
import weakref
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, NamedTuple, TypeVar, cast

import numpy as np
from llvmlite import ir
from numba import types

from arrowtok.kernels import words
from arrowtok.kernels.arrays import Int64s
from arrowtok.kernels.jit import kernel, routine
from arrowtok.kernels.scratch import NOTE
from arrowtok.kernels.words import WORD, emit_load, emit_store, intrinsic

Function = TypeVar("Function", bound=Callable[..., Any])

_WORDS = WORD.as_pointer()
_ADDRESSES = (types.int64,) * 3  # what every step takes: its record, its arguments, its result
_CALLBACK = ctypes.CFUNCTYPE(None, ctypes.POINTER(ctypes.c_int64))
_loaded: list[Callable[[], int]] = []  # their code must stay


class UnlinkedError(Exception):
    """The Step whose address is in scratch[NOTE] has to be linked first."""


class Signature(NamedTuple):
    arguments: Any  # a Numba tuple, of which the scratch is first
    result: Any


class Step:
    """It keeps its tables alive. Among them may be other Steps, and lists of Steps."""

    at: ClassVar["weakref.WeakValueDictionary[int, Step]"] = weakref.WeakValueDictionary()

    def __init__(self, function: Any, signature: Signature, tables: tuple[Any, ...]) -> None:
        self._function, self.signature = function, signature
        self._called: list[Step] = []
        self._tables = tuple(map(self._addressed, tables))
        self._record = np.array([0, *words.words_of(self._tables)], np.int64)
        self.address = self._record.ctypes.data
        Step.at[self.address] = self

    def _addressed(self, table: Any) -> Any:
        if isinstance(table, list):
            return np.array([self._addressed(step) for step in table], np.int64)
        if isinstance(table, Step):
            self._called.append(table)
            return table.address
        return table

    def link(self) -> None:
        self._record[0] = _entry(self._function, words.type_of(self._tables), self.signature)

    def reached(self) -> Iterator["Step"]:
        """This Step, and all that it may call."""
        yield self
        for step in self._called:
            yield from step.reached()


def interface(declared: Function) -> Function:
    """Only the annotations count: `step`, then `scratch` and the rest, and the result."""
    _, *arguments, result = map(words.type_named, inspect.get_annotations(declared).values())
    signature = Signature(types.Tuple(arguments), result)

    def generate(context: Any, builder: ir.IRBuilder, _: Any, values: Any) -> Any:
        step, *rest = values
        with builder.goto_entry_block():
            given, returned = (builder.alloca(WORD, words.size_of(k) + 1) for k in signature)
        packed = context.make_tuple(builder, signature.arguments, rest)
        emit_store(context, builder, signature.arguments, packed, given)
        _emit_call(context, builder, step, given, returned)
        return emit_load(context, builder, result, returned)

    def typed(typing_context: Any, *given: Any) -> Any:
        return result(types.int64, *arguments), generate

    typed.__name__, typed.__doc__ = declared.__name__, declared.__doc__
    context = inspect.Parameter("typing_context", inspect.Parameter.POSITIONAL_OR_KEYWORD)
    parameters = [context, *inspect.signature(declared).parameters.values()]
    typed.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    caller = intrinsic(typed)
    caller.step_signature = signature
    return cast(Function, caller)


def implements(caller: Any) -> Callable[[Callable[..., Any]], Callable[..., Step]]:
    def define(function: Callable[..., Any]) -> Callable[..., Step]:
        return lambda *tables: Step(function, caller.step_signature, tables)

    return define


def _emit_call(context: Any, builder: ir.IRBuilder, step: Any, given: Any, returned: Any) -> None:
    convention, code = context.call_conv, builder.load(builder.inttoptr(step, _WORDS))
    with builder.if_then(builder.icmp_unsigned("==", code, WORD(0)), likely=False):
        scratch = builder.inttoptr(builder.load(given), _WORDS)
        builder.store(step, builder.gep(scratch, [WORD(NOTE)]))
        convention.return_user_exc(builder, UnlinkedError)
    kind = convention.get_function_type(types.none, _ADDRESSES).as_pointer()
    addresses = [step, builder.ptrtoint(given, WORD), builder.ptrtoint(returned, WORD)]
    status, _ = convention.call_function(
        builder, builder.inttoptr(code, kind), types.none, _ADDRESSES, addresses
    )
    with builder.if_then(status.is_error, likely=False):
        convention.return_status_propagate(builder, status)


@functools.cache
def _entry(function: Any, tables: Any, signature: Signature) -> int:
    """Where the function's machine code is, for tables of these types."""
    compiled = routine(function)

    @intrinsic
    def entry_address(typing_context: Any) -> Any:
        callee = typing_context.resolve_value_type(compiled)
        called = typing_context.resolve_function_type(callee, (*tables, *signature.arguments), {})

        def generate(context: Any, builder: ir.IRBuilder, *_: Any) -> Any:
            kind = context.call_conv.get_function_type(types.none, _ADDRESSES)
            entry = ir.Function(builder.module, kind, f"step.{function.__name__}")
            entry.linkage = "internal"
            inner = ir.IRBuilder(entry.append_basic_block())
            record, given, returned = (
                inner.inttoptr(address, _WORDS)
                for address in context.call_conv.get_arguments(entry)
            )
            values = []
            for kinds, source, at in (tables, record, 1), (signature.arguments, given, 0):
                loaded = emit_load(context, inner, kinds, source, at)
                values += [inner.extract_value(loaded, index) for index in range(len(kinds))]
            if isinstance(called.args[0], types.StarArgTuple):  # as the public route takes them
                values = [context.make_tuple(inner, called.args[0], values)]
            result = context.get_function(callee, called)(inner, values)
            result = context.cast(inner, result, called.return_type, signature.result)
            emit_store(context, inner, signature.result, result, returned)
            context.call_conv.return_native_none(inner)
            return builder.ptrtoint(entry, WORD)

        return types.int64(), generate

    def locate() -> int:
        return entry_address()

    # The name tells it from the code for other tables, on disk and among loaded symbols.
    name = f"{function.__name__}_{hashlib.sha256(repr(tables).encode()).hexdigest()[:8]}"
    locate.__module__, locate.__name__, locate.__qualname__ = function.__module__, name, name
    locator = kernel(locate)
    address = locator()
    _loaded.append(locator)
    return address


@intrinsic
def _call(typing_context: Any, step: Any, given: Any, returned: Any) -> Any:
    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        pointers = (builder.inttoptr(address, _WORDS) for address in values[1:])
        _emit_call(context, builder, values[0], *pointers)
        return context.get_dummy_value()

    return types.none(*_ADDRESSES), generate


@kernel
def _invoke(step: int, given: int, returned: int) -> None:
    _call(step, given, returned)


def call(scratch: Int64s, step: Step, *arguments: Any) -> Any:
    """Calls a Step from Python. Arrays in the result may lie in the scratch."""
    given = np.array(words.words_of((scratch, *arguments)), np.int64)
    returned = np.empty(words.size_of(step.signature.result), np.int64)
    _invoke(step.address, given.ctypes.data, returned.ctypes.data)
    return words.value_of(step.signature.result, iter(returned.tolist()))


class Callback(int):
    """A Python function, as a table for `call_back`. It must not raise."""

    def __new__(cls, function: Callable[..., None], *annotations: Any) -> "Callback":
        kind = types.Tuple([words.type_named(annotation) for annotation in annotations])
        native = _CALLBACK(lambda given: function(*words.value_of(kind, iter(given))))
        callback = super().__new__(cls, ctypes.cast(native, ctypes.c_void_p).value or 0)
        vars(callback)["native"] = native
        return callback


@intrinsic
def call_back(typing_context: Any, callback: Any, arguments: Any) -> Any:
    """Takes the GIL, and calls a Callback with a tuple of arguments."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        with builder.goto_entry_block():
            given = builder.alloca(WORD, words.size_of(arguments))
        emit_store(context, builder, arguments, values[1], given)
        kind = ir.FunctionType(ir.VoidType(), [_WORDS]).as_pointer()
        builder.call(builder.inttoptr(values[0], kind), [given])
        return context.get_dummy_value()

    return types.none(types.int64, arguments), generate
