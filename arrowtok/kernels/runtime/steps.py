"""Steps: machine code that is compiled function by function, and joined by addresses at run time.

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
record holds the address of its code, and then its tables.
"""

import ctypes
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from arrowtok.kernels.arrays import Int64s
from arrowtok.kernels.runtime import abi, library
from arrowtok.kernels.runtime.decorators import Exported, Intrinsic, builtin, kernel

Function = TypeVar("Function", bound=Callable[..., Any])

_CALLBACK = ctypes.CFUNCTYPE(None, ctypes.POINTER(ctypes.c_int64))


class Interface(Intrinsic):
    """The signature of a call between steps."""

    def __init__(self, declared: Callable[..., Any]) -> None:
        annotations = inspect.get_annotations(declared, eval_str=True)
        (result,) = abi.parse_annotation(annotations.pop("return"))
        del annotations["step"]
        (self.arguments,) = abi.parse_annotations(annotations)
        super().__init__(declared, "interface", result)


class Implementation(Exported):
    """A function that implements an interface. Calling it with its tables gives a Step."""

    def __init__(self, function: Callable[..., Any], interface: Interface) -> None:
        super().__init__(function)
        self.interface = interface
        self._signatures: list[abi.Tuple] = []

    def signatures(self) -> list[abi.Tuple]:
        if not self._signatures:
            tables = [*self.annotations().items()][: -len(self.interface.arguments.members) - 1]
            self._signatures = abi.parse_annotations(dict(tables))
        return self._signatures

    def __call__(self, *tables: Any) -> "Step":
        return Step(self, tables)


class Step:
    """An implementation bound to its tables, which it keeps alive.

    A table may also be another Step, or a list of Steps.
    """

    def __init__(self, code: Implementation, tables: tuple[Any, ...]) -> None:
        self.interface = code.interface
        self._called: list[Step] = []
        self._tables = tuple(map(self._to_addresses, tables))
        number, words = abi.match_signature(code.name, code.signatures(), self._tables)
        entry = library.load_library().address(code.symbol(number))
        self._record = np.array([entry, *words], np.int64)
        self.address = self._record.ctypes.data

    def _to_addresses(self, table: Any) -> Any:
        if isinstance(table, list):
            return np.array([self._to_addresses(step) for step in table], np.int64)
        if isinstance(table, Step):
            self._called.append(table)
            return table.address
        return table


def interface(declared: Function) -> Function:
    """Declares an interface by its annotations: `step`, `scratch`, the rest, and the result."""
    return cast(Function, Interface(declared))


def implements(caller: Any) -> Callable[[Callable[..., Any]], Callable[..., Step]]:
    """Marks a function as an implementation of an interface."""
    return lambda function: Implementation(function, caller)


@builtin
def call_step(step: int, words: int, returned: int) -> None:
    """Calls a Step with the addresses of its arguments' words, and of room for its result's."""


@kernel
def _invoke(step: int, words: int, returned: int) -> None:
    call_step(step, words, returned)


def call(scratch: Int64s, step: Step, *arguments: Any) -> Any:
    """Calls a Step from Python. Arrays in the result may lie in the scratch."""
    called = step.interface
    _, words = abi.match_signature(
        called.function.__name__, [called.arguments], (scratch, *arguments)
    )
    memory, returned = np.array(words, np.int64), np.empty(called.result.size, np.int64)
    _invoke(step.address, memory.ctypes.data, returned.ctypes.data)
    return called.result.unpack(iter(returned.tolist()))


class Callback(int):
    """The address of a Python function that `call_back` can call. The function must not raise."""

    def __new__(cls, function: Callable[..., None], *annotations: Any) -> "Callback":
        (abi_type,) = abi.parse_annotations(
            {str(index): annotation for index, annotation in enumerate(annotations)}
        )
        native = _CALLBACK(lambda words: function(*abi_type.unpack(iter(words))))
        callback = super().__new__(cls, ctypes.cast(native, ctypes.c_void_p).value or 0)
        vars(callback)["native"] = native
        return callback


@builtin
def call_back(callback: Callback, arguments: tuple[Any, ...]) -> None:
    """Takes the GIL, and calls a Callback with a tuple of arguments."""
