"""Arrays, numbers and tuples of them as flat 64-bit words: the form in which kernels get values.

A number is one word. An array is its address, then its shape; the words do not keep it alive.
A `Kind` is one type that an annotation allows. It checks a value as it makes the words.
"""

import ctypes
import itertools
import math
import struct
import types
import typing
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

CONTIGUOUS, WRITABLE = 0x1, 0x400  # among NumPy's flags
# An array's address follows its header, by NumPy's ABI. `array.ctypes` takes five times as long.
HEADER, _word_at = object.__basicsize__, ctypes.c_int64.from_address


class Kind:
    size = 1  # in words

    def put(self, value: Any, words: list[int]) -> bool:
        """Appends the value's words. False if it is of another kind."""
        raise NotImplementedError

    def take(self, words: Iterator[int]) -> Any:
        raise NotImplementedError

    def leaves(self, value: Any, name: str) -> Iterator[tuple["Kind", Any, str]]:
        """The arrays and numbers in a value, with their kinds and names."""
        yield self, value, name


class Nothing(Kind):
    size = 0

    def take(self, words: Iterator[int]) -> None:
        return None


class Integer(Kind):
    def put(self, value: Any, words: list[int]) -> bool:
        if not isinstance(value, (int, np.integer, np.bool_)):
            return False
        words.append(int(value))
        return True

    def take(self, words: Iterator[int]) -> int:
        return next(words)

    def __str__(self) -> str:
        return "int"


class Boolean(Integer):
    def take(self, words: Iterator[int]) -> bool:
        return bool(next(words))

    def __str__(self) -> str:
        return "bool"


class Float(Kind):
    def put(self, value: Any, words: list[int]) -> bool:
        if not isinstance(value, (float, int, np.floating, np.integer)):
            return False
        words += struct.unpack("q", struct.pack("d", value))
        return True

    def take(self, words: Iterator[int]) -> float:
        return struct.unpack("d", struct.pack("q", next(words)))[0]

    def __str__(self) -> str:
        return "float"


class Array(Kind):
    def __init__(self, item: str, dimensions: int, is_read_only: bool) -> None:
        self.dtype, self.ndim, self.is_read_only = np.dtype(item), dimensions, is_read_only
        self.size = 1 + dimensions

    def put(self, value: Any, words: list[int]) -> bool:
        if not (
            isinstance(value, np.ndarray)
            and (value.dtype is self.dtype or value.dtype == self.dtype)
            and value.ndim == self.ndim
            and value.flags.num & CONTIGUOUS
        ):
            return False
        words.append(_word_at(id(value) + HEADER).value)
        words += value.shape
        return True

    def take(self, words: Iterator[int]) -> Any:
        """A view of the memory that the words point to."""
        address, shape = next(words), [next(words) for _ in range(self.ndim)]
        memory: Any = ctypes.c_char * (math.prod(shape) * self.dtype.itemsize)
        array = np.frombuffer(memory.from_address(address), self.dtype).reshape(shape)
        array.setflags(write=not self.is_read_only)
        return array

    def __str__(self) -> str:
        return f"a contiguous {self.ndim}-D array of {self.dtype}"


class Tuple(Kind):
    def __init__(self, members: dict[str, Kind], named: Any = None) -> None:
        self.names, self.members, self.named = [*members], [*members.values()], named
        self.size = sum(member.size for member in self.members)
        self._puts = [member.put for member in self.members]

    def put(self, value: Any, words: list[int]) -> bool:
        if not self._has_form(value):
            return False
        for put, member in zip(self._puts, value, strict=False):  # noqa: SIM110 (all() is slower)
            if not put(member, words):
                return False
        return True

    def _has_form(self, value: Any) -> bool:
        return isinstance(value, self.named or tuple) and len(value) == len(self.members)

    def take(self, words: Iterator[int]) -> Any:
        members = [member.take(words) for member in self.members]
        return self.named(*members) if self.named else tuple(members)

    def leaves(self, value: Any, name: str) -> Iterator[tuple[Kind, Any, str]]:
        if not self._has_form(value):
            yield self, value, name
            return
        for kind, member, field in zip(self.members, value, self.names, strict=True):
            yield from kind.leaves(member, f"{name}.{field}".lstrip("."))

    def __str__(self) -> str:
        return f"{self.named.__name__ if self.named else ''}({', '.join(self.names)})"


_PLAIN: dict[Any, Kind] = {None: Nothing(), bool: Boolean(), int: Integer(), float: Float()}


def kinds_of(annotation: Any) -> list[Kind]:
    """For None, bool, int, float, a name from `arrays`, and tuples and unions of them."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is typing.Annotated:
        return [Array(*annotation.__metadata__)]
    if origin in (typing.Union, types.UnionType):
        return [kind for member in arguments for kind in kinds_of(member)]
    if origin is tuple:
        return [*tuples_of({str(index): member for index, member in enumerate(arguments)})]
    if hasattr(annotation, "_fields"):
        return [*tuples_of(typing.get_type_hints(annotation, include_extras=True), annotation)]
    if annotation in _PLAIN:
        return [_PLAIN[annotation]]
    if isinstance(annotation, type) and issubclass(annotation, int):
        return [_PLAIN[int]]
    raise TypeError(f"a kernel cannot take {annotation}; use a name from arrowtok.kernels.arrays")


def tuples_of(annotations: dict[str, Any], named: Any = None) -> list[Tuple]:
    """One for each combination of the members' kinds."""
    combinations = itertools.product(*map(kinds_of, annotations.values()))
    return [Tuple(dict(zip(annotations, each, strict=True)), named) for each in combinations]


def matched(name: str, signatures: list[Tuple], values: tuple[Any, ...]) -> tuple[int, list[int]]:
    """Which signature the values have, and their words."""
    for number, signature in enumerate(signatures):
        words: list[int] = []
        if signature.put(values, words):
            return number, words
    raise TypeError(f"{name}: {_mismatch(signatures, values)}")


def _mismatch(signatures: Iterable[Tuple], values: tuple[Any, ...]) -> str:
    for leaves in zip(*(signature.leaves(values, "") for signature in signatures), strict=False):
        _, value, name = leaves[0]
        if not any(kind.put(value, []) for kind, _, _ in leaves):
            wanted = " or ".join(dict.fromkeys(str(kind) for kind, _, _ in leaves))
            return f"{name or 'the arguments'} must be {wanted}, not {_described(value)}"
    return "the arguments match no signature"


def _described(value: Any) -> str:
    if isinstance(value, np.ndarray):
        layout = "contiguous" if value.flags.c_contiguous else "strided"
        return f"a {layout} {value.ndim}-D array of {value.dtype}"
    return f"a tuple of {len(value)}" if type(value) is tuple else type(value).__name__
