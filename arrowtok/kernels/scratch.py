"""A worker's scratch memory: steps take arrays from it in turn, and each window starts it afresh.

A step that cannot go on raises. Python then mends the cause, and runs the window again.
"""

from typing import Any

from llvmlite import ir
from numba import types

from arrowtok.kernels.arrays import Int64s
from arrowtok.kernels.memory import Array
from arrowtok.kernels.words import WORD, array_at, intrinsic

Scratch = Int64s

# Its first words.
TOP = 0  # the first free word
NOTE = 1  # a detail of what was last raised
TEXT_ROOM = 2  # the least room that a normalizer gets for its text
MOST_TEXT = 3  # the longest that a window's text may become
ROW, USED = 4, 5  # how far the job has come, in rows and in ids
WINDOW_END = 6  # the row after the current window
HEADER = 8

_LINE = 8  # words; arrays start on cache lines


class NoRoomError(Exception):
    """The scratch must have scratch[TOP] words, or scratch[TEXT_ROOM] has been raised."""


class TooLongError(Exception):
    """A window's text would pass scratch[MOST_TEXT]."""


def _allocator(zeroed: bool) -> Any:
    def typed(typing_context: Any, scratch: Any, shape: Any, item: Any) -> Any:
        is_flat = isinstance(shape, types.Integer)
        lengths = types.int64 if is_flat else types.UniTuple(types.int64, len(shape))
        kind = types.Array(item.dtype, 1 if is_flat else len(shape), "C")

        def generate(context: Any, builder: ir.IRBuilder, _: Any, values: Any) -> Any:
            memory = Array(context, builder, scratch, values[0])
            axes = range(kind.ndim)
            shape = [values[1] if is_flat else builder.extract_value(values[1], n) for n in axes]
            size = WORD(kind.dtype.bitwidth // 8)
            for length in shape:
                size = builder.mul(size, length)
            lines = builder.udiv(builder.add(size, WORD(8 * _LINE - 1)), WORD(8 * _LINE))
            start = builder.load(memory.data)
            top = builder.add(start, builder.mul(lines, WORD(_LINE)))
            builder.store(top, memory.data)
            with builder.if_then(builder.icmp_unsigned(">", top, memory.size), likely=False):
                context.call_conv.return_user_exc(builder, NoRoomError)
            address = builder.ptrtoint(builder.gep(memory.data, [start]), WORD)
            if zeroed:
                byte = ir.IntType(8)
                clear = builder.module.declare_intrinsic("llvm.memset", [byte.as_pointer(), WORD])
                target = builder.inttoptr(address, byte.as_pointer())
                builder.call(clear, [target, byte(0), size, ir.IntType(1)(0)])
            return array_at(context, builder, kind, address, shape)

        return kind(scratch, lengths, item), generate

    typed.__name__ = "zeros" if zeroed else "empty"
    return intrinsic(typed)


empty, zeros = _allocator(False), _allocator(True)  # as NumPy's, with the scratch first


@intrinsic
def read_only(typing_context: Any, array: Any) -> Any:
    def generate(context: Any, builder: ir.IRBuilder, _: Any, values: Any) -> Any:
        fields = Array(context, builder, array, values[0])
        address = builder.ptrtoint(fields.data, WORD)
        return array_at(context, builder, array, address, [fields.size])

    return array.copy(readonly=True)(array), generate


@intrinsic
def throw(typing_context: Any, error: Any) -> Any:
    """`raise`, which without Numba's rewrites and runtime would not compile."""

    def generate(context: Any, builder: ir.IRBuilder, *_: Any) -> Any:
        with builder.if_then(ir.IntType(1)(1)):
            context.call_conv.return_user_exc(builder, error.exc_class)
        return context.get_dummy_value()

    return types.none(error), generate
