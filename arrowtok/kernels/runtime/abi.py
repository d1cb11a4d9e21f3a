"""The kernels' calling convention: arrays, numbers and tuples as flat 64-bit words.

A number is one word. An array is its address, then its shape; the words do not keep it alive.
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


class AbiType:
    """One type that an annotation allows. It checks a value as it packs it into words."""

    size = 1  # in words

    def pack(self, value: Any, words: list[int]) -> bool:
        """Appends the value's words. False if the value is of another type."""
        raise NotImplementedError

    def unpack(self, words: Iterator[int]) -> Any:
        raise NotImplementedError

    def leaves(self, value: Any, name: str) -> Iterator[tuple["AbiType", Any, str]]:
        """Yields the arrays and numbers in a value, with their types and names."""
        yield self, value, name


class Void(AbiType):
    size = 0

    def unpack(self, words: Iterator[int]) -> None:
        return None


class Integer(AbiType):
    def pack(self, value: Any, words: list[int]) -> bool:
        if not isinstance(value, (int, np.integer, np.bool_)):
            return False
        words.append(int(value))
        return True

    def unpack(self, words: Iterator[int]) -> int:
        return next(words)

    def __str__(self) -> str:
        return "int"


class Boolean(Integer):
    def unpack(self, words: Iterator[int]) -> bool:
        return bool(next(words))

    def __str__(self) -> str:
        return "bool"


class Float(AbiType):
    def pack(self, value: Any, words: list[int]) -> bool:
        if not isinstance(value, (float, int, np.floating, np.integer)):
            return False
        words += struct.unpack("q", struct.pack("d", value))
        return True

    def unpack(self, words: Iterator[int]) -> float:
        return struct.unpack("d", struct.pack("q", next(words)))[0]

    def __str__(self) -> str:
        return "float"


class Array(AbiType):
    def __init__(self, item: str, dimensions: int, is_read_only: bool) -> None:
        self.dtype, self.ndim, self.is_read_only = np.dtype(item), dimensions, is_read_only
        self.size = 1 + dimensions

    def pack(self, value: Any, words: list[int]) -> bool:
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

    def unpack(self, words: Iterator[int]) -> Any:
        """Returns a view of the memory that the words point to."""
        address, shape = next(words), [next(words) for _ in range(self.ndim)]
        memory: Any = ctypes.c_char * (math.prod(shape) * self.dtype.itemsize)
        array = np.frombuffer(memory.from_address(address), self.dtype).reshape(shape)
        array.setflags(write=not self.is_read_only)
        return array

    def __str__(self) -> str:
        return f"a contiguous {self.ndim}-D array of {self.dtype}"


class Tuple(AbiType):
    def __init__(self, members: dict[str, AbiType], named: Any = None) -> None:
        self.names, self.members, self.named = [*members], [*members.values()], named
        self.size = sum(member.size for member in self.members)
        self._packers = [member.pack for member in self.members]

    def pack(self, value: Any, words: list[int]) -> bool:
        if not self._has_shape(value):
            return False
        for pack, member in zip(self._packers, value, strict=False):  # noqa: SIM110 (all() is slower)
            if not pack(member, words):
                return False
        return True

    def _has_shape(self, value: Any) -> bool:
        return isinstance(value, self.named or tuple) and len(value) == len(self.members)

    def unpack(self, words: Iterator[int]) -> Any:
        members = [member.unpack(words) for member in self.members]
        return self.named(*members) if self.named else tuple(members)

    def leaves(self, value: Any, name: str) -> Iterator[tuple[AbiType, Any, str]]:
        if not self._has_shape(value):
            yield self, value, name
            return
        for abi_type, member, field in zip(self.members, value, self.names, strict=True):
            yield from abi_type.leaves(member, f"{name}.{field}".lstrip("."))

    def __str__(self) -> str:
        return f"{self.named.__name__ if self.named else ''}({', '.join(self.names)})"


_PLAIN: dict[Any, AbiType] = {None: Void(), bool: Boolean(), int: Integer(), float: Float()}


def parse_annotation(annotation: Any) -> list[AbiType]:
    """Lists the types that an annotation allows.

    It may be None, bool, int, float, a name from arrays.py, or a tuple or union of those.
    """
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is typing.Annotated:
        return [Array(*annotation.__metadata__)]
    if origin in (typing.Union, types.UnionType):
        return [abi_type for member in arguments for abi_type in parse_annotation(member)]
    if origin is tuple:
        return [*parse_annotations({str(index): member for index, member in enumerate(arguments)})]
    if hasattr(annotation, "_fields"):
        hints = typing.get_type_hints(annotation, include_extras=True)
        return [*parse_annotations(hints, annotation)]
    if annotation in _PLAIN:
        return [_PLAIN[annotation]]
    if isinstance(annotation, type) and issubclass(annotation, int):
        return [_PLAIN[int]]
    raise TypeError(f"a kernel cannot take {annotation}; use a name from arrowtok.kernels.arrays")


def parse_annotations(annotations: dict[str, Any], named: Any = None) -> list[Tuple]:
    """Lists a tuple type for each combination of the types that the annotations allow."""
    combinations = itertools.product(*map(parse_annotation, annotations.values()))
    return [Tuple(dict(zip(annotations, members, strict=True)), named) for members in combinations]


def match_signature(
    name: str, signatures: list[Tuple], values: tuple[Any, ...]
) -> tuple[int, list[int]]:
    """Returns the index of the signature that the values match, and their words."""
    for number, signature in enumerate(signatures):
        words: list[int] = []
        if signature.pack(values, words):
            return number, words
    raise TypeError(f"{name}: {_explain_mismatch(signatures, values)}")


def _explain_mismatch(signatures: Iterable[Tuple], values: tuple[Any, ...]) -> str:
    for leaves in zip(*(signature.leaves(values, "") for signature in signatures), strict=False):
        _, value, name = leaves[0]
        if not any(abi_type.pack(value, []) for abi_type, _, _ in leaves):
            wanted = " or ".join(dict.fromkeys(str(abi_type) for abi_type, _, _ in leaves))
            return f"{name or 'the arguments'} must be {wanted}, not {_describe(value)}"
    return "the arguments match no signature"


def _describe(value: Any) -> str:
    if isinstance(value, np.ndarray):
        layout = "contiguous" if value.flags.c_contiguous else "strided"
        return f"a {layout} {value.ndim}-D array of {value.dtype}"
    return f"a tuple of {len(value)}" if type(value) is tuple else type(value).__name__
