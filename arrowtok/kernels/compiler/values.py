"""The native side of `kernels.words`: Numba's values, to and from flat words."""

from typing import Any

from llvmlite import ir
from numba import from_dtype, types

from arrowtok.kernels.runtime import abi

WORD = ir.IntType(64)
WORDS = WORD.as_pointer()
_Tuple: Any = types.BaseTuple
_PLAIN: dict[type, Any] = {
    abi.Nothing: types.none,
    abi.Boolean: types.boolean,
    abi.Integer: types.int64,
    abi.Float: types.float64,
}


def type_of(kind: abi.Kind, read_only: bool = False) -> Any:
    if isinstance(kind, abi.Array):
        read_only = read_only or kind.is_read_only
        return types.Array(from_dtype(kind.dtype), kind.ndim, "C", readonly=read_only)
    if isinstance(kind, abi.Tuple):
        members = [type_of(member, read_only) for member in kind.members]
        return _Tuple.from_types(members, kind.named)
    return _PLAIN[type(kind)]


def size_of(kind: Any) -> int:
    if isinstance(kind, _Tuple):
        return sum(map(size_of, kind))
    return 0 if kind is types.none else 1 + getattr(kind, "ndim", 0)


def field_of(context: Any, builder: Any, kind: Any, array: Any, name: str) -> Any:
    """Numba's own helper for arrays copies them to the stack, which makes far more code."""
    return context.data_model_manager[kind].get(builder, array, name)


def _item_size(kind: Any) -> int:
    return 1 if kind.dtype == types.boolean else kind.dtype.bitwidth // 8


def array_at(context: Any, builder: Any, kind: Any, address: Any, shape: list[Any]) -> Any:
    model, item = context.data_model_manager[kind], _item_size(kind)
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


def emit_store(context: Any, builder: Any, kind: Any, value: Any, memory: Any, at: int = 0) -> None:
    if isinstance(kind, _Tuple):
        for index, member in enumerate(kind):
            emit_store(context, builder, member, builder.extract_value(value, index), memory, at)
            at += size_of(member)
        return
    if isinstance(kind, types.Array):
        data, shape = (field_of(context, builder, kind, value, name) for name in ("data", "shape"))
        own = [builder.ptrtoint(data, WORD)]
        own += [builder.extract_value(shape, axis) for axis in range(kind.ndim)]
    elif isinstance(kind, types.Float):
        own = [builder.bitcast(context.cast(builder, value, kind, types.float64), WORD)]
    else:
        own = [] if kind is types.none else [context.cast(builder, value, kind, types.int64)]
    for index, word in enumerate(own, at):
        builder.store(word, builder.gep(memory, [WORD(index)]))


def emit_load(context: Any, builder: Any, kind: Any, memory: Any, at: int = 0) -> Any:
    if isinstance(kind, _Tuple):
        members = []
        for member in kind:
            members.append(emit_load(context, builder, member, memory, at))
            at += size_of(member)
        return context.make_tuple(builder, kind, members)
    if kind is types.none:
        return context.get_dummy_value()
    first, *shape = (
        builder.load(builder.gep(memory, [WORD(at + n)])) for n in range(size_of(kind))
    )
    if isinstance(kind, types.Array):
        return array_at(context, builder, kind, first, shape)
    if isinstance(kind, types.Float):
        return context.cast(builder, builder.bitcast(first, ir.DoubleType()), types.float64, kind)
    return context.cast(builder, first, types.int64, kind)


def with_pointers(context: Any, builder: Any, kind: Any, value: Any, pointers: Any) -> Any:
    """The same value, with the next of `pointers` as each array's address."""
    if isinstance(kind, types.Array):
        data = builder.bitcast(next(pointers), context.get_data_type(kind.dtype).as_pointer())
        position = context.data_model_manager[kind].get_field_position("data")
        return builder.insert_value(value, data, position)
    for index, member in enumerate(kind if isinstance(kind, _Tuple) else ()):
        old = builder.extract_value(value, index)
        new = with_pointers(context, builder, member, old, pointers)
        value = builder.insert_value(value, new, index)
    return value
