"""The decorators that mark functions for the build, and the one way to call their machine code.

Kernels release the GIL and are compiled without Numba's runtime: they cannot allocate, and pay
nothing for reference counts. The caller passes every array in, or a `scratch` to take them from.

Integers are int64 throughout, bit masks too, because Numba turns a mix of signed and unsigned
into floats. `memory.shift_right` is the unsigned shift. Numba mistypes `:=`; do not use it.

Nothing here needs Numba. `compiler` gives the decorators their meaning, when the package is built.
"""

import array
import ctypes
import functools
import inspect
import operator
import pickle
import re
from collections.abc import Callable
from typing import Any, ClassVar, TypeVar, cast

import numpy as np

from arrowtok.kernels.runtime import abi, library

Function = TypeVar("Function", bound=Callable[..., Any])

# A kernel reads its arguments from an array of words, and writes its result over them.
# It returns null, or where it keeps what it raised. ctypes releases the GIL for the call.
_ENTRY = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)
CHECK_FAILED = 1  # in place of that address: the native argument check failed, and nothing was run


class _Raised(ctypes.Structure):
    """Numba's record of an exception: a pickle of its class and arguments."""

    _fields_ = (("pickle", ctypes.c_void_p), ("size", ctypes.c_int32))


class Exported:
    """A function that the library holds, once for each signature that its annotations allow."""

    registry: ClassVar[list["Exported"]] = []

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function, self.name = function, function.__name__
        Exported.registry.append(self)

    def annotations(self) -> dict[str, Any]:
        """Returns the annotation of every parameter, and then that of the result."""
        hints = inspect.get_annotations(self.function, eval_str=True)
        names = [*inspect.signature(self.function).parameters, "return"]
        if missing := [name for name in names if name not in hints]:
            raise TypeError(f"{self.name} needs an annotation for {', '.join(missing)}")
        return {name: hints[name] for name in names}

    def signatures(self) -> list[abi.Tuple]:
        """Lists every combination of argument types that Python may pass."""
        raise NotImplementedError

    def symbol(self, signature: int) -> str:
        name = f"{self.function.__module__}.{self.function.__qualname__}.{signature}"
        return re.sub(r"\W", "_", name)


class Kernel(Exported):
    """A compiled function that Python can call.

    A call checks every array's type, layout and, if the kernel writes to it, writability.

    In Python those checks take a quarter as long as encoding a sentence. So a kernel that takes
    only arrays and integers checks them itself, for its first signature, and leaves any mismatch to
    Python.
    """

    _is_linked = False

    def signatures(self) -> list[abi.Tuple]:
        annotations = self.annotations()
        del annotations["return"]
        return abi.parse_annotations(annotations)

    def result(self) -> abi.AbiType:
        (abi_type,) = abi.parse_annotation(self.annotations()["return"])
        return abi_type

    def checking_symbol(self) -> str | None:
        members = self.signatures()[0].members
        is_flat = all(isinstance(abi_type, abi.Array | abi.Integer) for abi_type in members)
        return f"{self.symbol(0)}_checking" if is_flat else None

    def _link(self) -> None:
        built = library.load_library()
        self._signatures, self._result = self.signatures(), self.result()
        symbols = [self.symbol(number) for number in range(len(self._signatures))]
        self._entries = [_ENTRY(built.address(symbol)) for symbol in symbols]
        self._written = [built.written[symbol] for symbol in symbols]  # paths to arrays
        checking, members = self.checking_symbol(), self._signatures[0].members
        self._checking = _ENTRY(built.address(checking)) if checking else None
        self._are_arrays = [isinstance(abi_type, abi.Array) for abi_type in members]
        expected = array.array("q", [abi.HEADER, id(np.ndarray)])
        for index, abi_type in enumerate(members):
            if isinstance(abi_type, abi.Array):
                writable = abi.WRITABLE if [index] in self._written[0] else 0
                expected.extend([id(abi_type.dtype), abi.CONTIGUOUS | writable])
        # If threads race, the first table stays, since a call may be reading it.
        self._expected = vars(self).setdefault("_expected", expected)
        self._rest = [self._expected.buffer_info()[0], *[0] * self._result.size]
        self._is_linked = True

    def __call__(self, *arguments: Any) -> Any:
        if not self._is_linked:
            self._link()
        raised = CHECK_FAILED
        if self._checking:
            try:
                pairs = zip(arguments, self._are_arrays, strict=True)
                words = [id(value) if is_array else value for value, is_array in pairs]
                memory = array.array("q", words + self._rest)
            except (TypeError, ValueError):
                pass
            else:
                raised = self._checking(memory.buffer_info()[0])
        if raised == CHECK_FAILED:
            number, memory = self._check_and_pack(arguments)
            raised = self._entries[number](memory.buffer_info()[0])
        if raised:
            record = _Raised.from_address(raised)
            error, details, _ = pickle.loads(ctypes.string_at(record.pickle, record.size))
            raise error(*details)
        return self._result.unpack(iter(memory))

    def _check_and_pack(self, arguments: tuple[Any, ...]) -> tuple[int, "array.array[int]"]:
        number, words = abi.match_signature(self.name, self._signatures, arguments)
        for path in self._written[number]:
            target: Any = functools.reduce(operator.getitem, path, arguments)
            if not target.flags.writeable:
                name = self._signatures[number].names[path[0]]
                raise TypeError(f"{self.name}: {name} must be writable")
        return number, array.array("q", words + [0] * self._result.size)


class Routine:
    """A function that kernels call. Numba reads its two attributes to inline a macro."""

    def __init__(self, function: Callable[..., Any], **options: Any) -> None:
        self.py_func, self.targetoptions = function, options

    def __call__(self, *arguments: Any) -> Any:
        return self.py_func(*arguments)


class Intrinsic:
    """A function that only kernels can call. compiler/intrinsics.py generates its code."""

    def __init__(self, function: Callable[..., Any], generator: str, result: Any = None) -> None:
        self.function, self.generator, self.result = function, generator, result


def kernel(function: Function) -> Function:
    """Marks a function that Python calls, with positional arguments of the annotated types."""
    return cast(Function, Kernel(function))


def routine(function: Function) -> Function:
    """Marks a function that kernels call, with any types. From Python, it runs as plain Python."""
    return cast(Function, Routine(function))


def inline(function: Function) -> Function:
    """Marks a short routine that is always inlined into its callers."""
    return cast(Function, Routine(function, forceinline=True))


def macro(function: Function) -> Function:
    """Marks a routine that is pasted into its callers, so that it can return a new array."""
    return cast(Function, Routine(function, inline="always"))


def builtin(declared: Callable[..., Any]) -> Any:
    """Declares a function whose code depends on its arguments' types."""
    return Intrinsic(declared, declared.__name__)


def operation(result: Any) -> Callable[[Callable[..., Any]], Any]:
    """Makes `emit(emitter, *arguments)` callable in kernels. Integers arrive as int64."""
    return lambda emit: Intrinsic(emit, "operation", result)
