"""The native side of runtime/abi.py: converts Numba's values to and from flat words."""

from typing import Any

from llvmlite import ir
from numba import from_dtype, types

from arrowtok.kernels.runtime import abi

WORD = ir.IntType(64)
WORDS = WORD.as_pointer()
_Tuple: Any = types.BaseTuple
_PLAIN: dict[type, Any] = {
    abi.Void: types.none,
    abi.Boolean: types.boolean,
    abi.Integer: types.int64,
    abi.Float: types.float64,
}


def numba_type(typ: abi.AbiType, read_only: bool = False) -> Any:
    if isinstance(typ, abi.Array):
        read_only = read_only or typ.is_read_only
        return types.Array(from_dtype(typ.dtype), typ.ndim, "C", readonly=read_only)
    if isinstance(typ, abi.Tuple):
        members = [numba_type(member, read_only) for member in typ.members]
        return _Tuple.from_types(members, typ.named)
    return _PLAIN[type(typ)]


def count_words(typ: Any) -> int:
    if isinstance(typ, _Tuple):
        return sum(map(count_words, typ))
    return 0 if typ is types.none else 1 + getattr(typ, "ndim", 0)


def get_field(context: Any, builder: Any, typ: Any, array: Any, name: str) -> Any:
    """Reads a field of an array. Numba's own helper copies to the stack, which makes more code."""
    return context.data_model_manager[typ].get(builder, array, name)


def _item_size(typ: Any) -> int:
    return 1 if typ.dtype == types.boolean else typ.dtype.bitwidth // 8


def array_at(context: Any, builder: Any, typ: Any, address: Any, shape: list[Any]) -> Any:
    model, item = context.data_model_manager[typ], _item_size(typ)
    array, count = model.get_value_type()(None), shape[-1]
    fields: dict[Any, Any] = {
        ("data",): builder.inttoptr(address, context.get_data_type(typ.dtype).as_pointer()),
        ("itemsize",): WORD(item),
        ("strides", typ.ndim - 1): WORD(item),
    }
    for axis in reversed(range(typ.ndim - 1)):
        fields["strides", axis] = builder.mul(count, WORD(item))
        count = builder.mul(count, shape[axis])
    fields |= {("shape", axis): length for axis, length in enumerate(shape)} | {("nitems",): count}
    for (name, *axis), value in fields.items():
        array = builder.insert_value(array, value, [model.get_field_position(name), *axis])
    return array


def emit_store(context: Any, builder: Any, typ: Any, value: Any, memory: Any, at: int = 0) -> None:
    if isinstance(typ, _Tuple):
        for index, member in enumerate(typ):
            emit_store(context, builder, member, builder.extract_value(value, index), memory, at)
            at += count_words(member)
        return
    if isinstance(typ, types.Array):
        data, shape = (get_field(context, builder, typ, value, name) for name in ("data", "shape"))
        words = [builder.ptrtoint(data, WORD)]
        words += [builder.extract_value(shape, axis) for axis in range(typ.ndim)]
    elif isinstance(typ, types.Float):
        words = [builder.bitcast(context.cast(builder, value, typ, types.float64), WORD)]
    else:
        words = [] if typ is types.none else [context.cast(builder, value, typ, types.int64)]
    for index, word in enumerate(words, at):
        builder.store(word, builder.gep(memory, [WORD(index)]))


def emit_load(context: Any, builder: Any, typ: Any, memory: Any, at: int = 0) -> Any:
    if isinstance(typ, _Tuple):
        members = []
        for member in typ:
            members.append(emit_load(context, builder, member, memory, at))
            at += count_words(member)
        return context.make_tuple(builder, typ, members)
    if typ is types.none:
        return context.get_dummy_value()
    first, *shape = (
        builder.load(builder.gep(memory, [WORD(at + n)])) for n in range(count_words(typ))
    )
    if isinstance(typ, types.Array):
        return array_at(context, builder, typ, first, shape)
    if isinstance(typ, types.Float):
        return context.cast(builder, builder.bitcast(first, ir.DoubleType()), types.float64, typ)
    return context.cast(builder, first, types.int64, typ)


def with_pointers(context: Any, builder: Any, typ: Any, value: Any, pointers: Any) -> Any:
    """Returns `value` with each array's address replaced by the next of `pointers`."""
    if isinstance(typ, types.Array):
        data = builder.bitcast(next(pointers), context.get_data_type(typ.dtype).as_pointer())
        position = context.data_model_manager[typ].get_field_position("data")
        return builder.insert_value(value, data, position)
    for index, member in enumerate(typ if isinstance(typ, _Tuple) else ()):
        old = builder.extract_value(value, index)
        new = with_pointers(context, builder, member, old, pointers)
        value = builder.insert_value(value, new, index)
    return value
