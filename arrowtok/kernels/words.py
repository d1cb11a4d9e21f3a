"""Arrays, numbers and tuples of them as flat 64-bit words: the form in which steps pass values.

A number is one word. An array is its address, then its shape; the words do not keep it alive.
"""

import ctypes
import functools
import math
import struct
import typing
from collections.abc import Iterator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, from_dtype, typeof, types

WORD = ir.IntType(64)
intrinsic: Any = extending.intrinsic  # its own annotations keep the typing context as an argument
_Tuple: Any = types.BaseTuple


def type_named(annotation: Any) -> Any:
    """Numba's type for None, int, bool, a name from `arrays`, or a NamedTuple of them."""
    if typing.get_origin(annotation) is typing.Annotated:
        item, dimensions, read_only = annotation.__metadata__
        return types.Array(getattr(types, item), dimensions, "C", readonly=read_only)
    if fields := getattr(annotation, "__annotations__", None):
        return types.BaseTuple.from_types([type_named(f) for f in fields.values()], annotation)
    return {None: types.none, int: types.int64, bool: types.boolean}[annotation]


def type_of(value: Any) -> Any:
    """Every array counts as read-only, so that no step is compiled twice."""
    if isinstance(value, np.ndarray):
        return _array_type(value.dtype, value.ndim)
    if isinstance(value, tuple):
        return _tuple_type(type(value), *map(type_of, value))
    return types.int64 if type(value) is int else typeof(value)


@functools.cache
def _array_type(item: Any, dimensions: int) -> Any:
    return types.Array(from_dtype(item), dimensions, "C", readonly=True)


@functools.cache
def _tuple_type(python_type: type, *members: Any) -> Any:
    return types.BaseTuple.from_types(members, python_type)


def words_of(value: Any) -> list[int]:
    if isinstance(value, np.ndarray):
        if not value.flags.c_contiguous:
            raise TypeError("steps take only contiguous arrays")
        return [value.ctypes.data, *value.shape]
    if isinstance(value, tuple):
        return [word for member in value for word in words_of(member)]
    if isinstance(value, float | np.floating):
        return [*struct.unpack("q", struct.pack("d", value))]
    return [int(value)]


def value_of(kind: Any, words: Iterator[int]) -> Any:
    """For types that `type_named` gives. Arrays are views of the memory that the words point to."""
    if isinstance(kind, types.Array):
        address, shape = next(words), [next(words) for _ in range(kind.ndim)]
        memory = ctypes.c_char * (math.prod(shape) * kind.dtype.bitwidth // 8)
        array = np.frombuffer(memory.from_address(address), kind.dtype.name).reshape(shape)
        array.setflags(write=kind.mutable)
        return array
    if isinstance(kind, _Tuple):
        members = [value_of(member, words) for member in kind]
        return getattr(kind, "instance_class", lambda *plain: plain)(*members)
    return None if kind is types.none else next(words)


def size_of(kind: Any) -> int:
    if isinstance(kind, _Tuple):
        return sum(map(size_of, kind))
    return 0 if kind is types.none else 1 + getattr(kind, "ndim", 0)


def field_of(context: Any, builder: Any, kind: Any, array: Any, name: str) -> Any:
    """Numba's own helper for arrays copies them to the stack, which makes far more code."""
    return context.data_model_manager[kind].get(builder, array, name)


def array_at(context: Any, builder: Any, kind: Any, address: Any, shape: list[Any]) -> Any:
    model, item = context.data_model_manager[kind], kind.dtype.bitwidth // 8
    array, count = model.get_value_type()(None), shape[-1]
    fields: dict[Any, Any] = {
        ("data",): builder.inttoptr(address, context.get_data_type(kind.dtype).as_pointer()),
        ("itemsize",): WORD(item),
        ("strides", kind.ndim - 1): WORD(item),
    }
    for axis in reversed(range(kind.ndim - 1)):
        fields["strides", axis] = builder.mul(count, WORD(item))
        count = builder.mul(count, shape[axis])
    fields |= {("shape", axis): length for axis, length in enumerate(shape)} | {("nitems",): count}
    for (name, *axis), value in fields.items():
        array = builder.insert_value(array, value, [model.get_field_position(name), *axis])
    return array


def emit_store(context: Any, builder: Any, kind: Any, value: Any, words: Any, at: int = 0) -> None:
    if isinstance(kind, _Tuple):
        for index, member in enumerate(kind):
            emit_store(context, builder, member, builder.extract_value(value, index), words, at)
            at += size_of(member)
        return
    if isinstance(kind, types.Array):
        data, shape = (field_of(context, builder, kind, value, name) for name in ("data", "shape"))
        own = [builder.ptrtoint(data, WORD)]
        own += [builder.extract_value(shape, axis) for axis in range(kind.ndim)]
    else:
        own = [] if kind is types.none else [context.cast(builder, value, kind, types.int64)]
    for index, word in enumerate(own, at):
        builder.store(word, builder.gep(words, [WORD(index)]))


def emit_load(context: Any, builder: Any, kind: Any, words: Any, at: int = 0) -> Any:
    if isinstance(kind, _Tuple):
        members = []
        for member in kind:
            members.append(emit_load(context, builder, member, words, at))
            at += size_of(member)
        return context.make_tuple(builder, kind, members)
    if kind is types.none:
        return context.get_dummy_value()
    first, *shape = (builder.load(builder.gep(words, [WORD(at + n)])) for n in range(size_of(kind)))
    if isinstance(kind, types.Array):
        return array_at(context, builder, kind, first, shape)
    if isinstance(kind, types.Float):
        return context.cast(builder, builder.bitcast(first, ir.DoubleType()), types.float64, kind)
    return context.cast(builder, first, types.int64, kind)
