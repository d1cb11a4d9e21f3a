"""The machine operations that Python lacks, as portable LLVM intrinsics.

All raw memory access is here. A `Block` is 64 bytes in vector registers; LLVM picks AVX2,
AVX-512 or NEON for it. Whatever is named `text` is never read past its end. For other arrays the
index is trusted, as in `array[index]`, and checked under NUMBA_BOUNDSCHECK=1.
"""

import inspect
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.extending import intrinsic, models, register_model

from arrowtok.kernels.jit import private
from arrowtok.kernels.words import field_of

BLOCK, CHUNK = 64, 32

_I1, _I8, _I32, _I64 = (ir.IntType(bits) for bits in (1, 8, 32, 64))
_VECTOR, _CHUNK = ir.VectorType(_I8, BLOCK), ir.VectorType(_I8, CHUNK)


def _size(kind: Any) -> int:
    """In bytes, of an integer or a vector of them."""
    return getattr(kind, "count", 1) * getattr(kind, "element", kind).width // 8


class _BlockType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Block")


@register_model(_BlockType)
class _BlockModel(models.PrimitiveModel):
    def __init__(self, manager: Any, block_type: _BlockType) -> None:
        super().__init__(manager, block_type, _VECTOR)


class Emitter:
    """An IR builder, with the few phrases that the operations below share."""

    def __init__(self, context: Any, builder: ir.IRBuilder) -> None:
        self.context, self.ir = context, builder

    def call(self, name: str, result: ir.Type, *arguments: Any) -> Any:
        signature = ir.FunctionType(result, [argument.type for argument in arguments])
        module = self.ir.module
        function = module.globals.get(name) or ir.Function(module, signature, name)
        return self.ir.call(function, arguments)

    def address(self, array: Any, index: Any, of: ir.Type) -> Any:
        """A pointer to a value of type `of` that starts at array[index]."""
        if config.BOUNDSCHECK and private:  # type: ignore[attr-defined]
            last = _size(of) // _size(array.item) - 1
            for reached in (index, self.ir.add(index, _I64(last))):
                private.check_index(self.context, self.ir, reached, array.size)
        return self.ir.bitcast(self.ir.gep(array.data, [index]), of.as_pointer())

    def load_padded(self, text: Any, position: Any, of: ir.Type) -> Any:
        """Loads from text[position:], with zeros in place of whatever lies past the end."""
        builder, width = self.ir, _I64(_size(of))
        source, left = builder.gep(text.data, [position]), builder.sub(text.size, position)
        with builder.goto_entry_block():
            result, tail = builder.alloca(of), builder.alloca(of)
            builder.store(of(None), tail)
        with builder.if_else(builder.icmp_signed(">=", left, width), likely=True) as (fits, short):
            with fits:
                whole = builder.load(builder.bitcast(source, of.as_pointer()), align=1)
                builder.store(whole, result)
            with short:
                builder.store(of(None), tail)
                before, test = builder.block, builder.append_basic_block()
                builder.branch(test)
                builder.position_at_end(test)
                index = builder.phi(_I64)
                index.add_incoming(_I64(0), before)
                with builder.if_then(builder.icmp_signed("<", index, left)):
                    # Atomic, or LLVM makes this a call to memcpy and spills the caller's registers.
                    byte = builder.load_atomic(builder.gep(source, [index]), "monotonic", 1)
                    target = builder.bitcast(tail, _I8.as_pointer())
                    builder.store(byte, builder.gep(target, [index]))
                    index.add_incoming(builder.add(index, _I64(1), flags=["nsw"]), builder.block)
                    builder.branch(test)
                builder.store(builder.load(tail), result)
        return builder.load(result)

    def mask(self, lanes: Any) -> Any:
        """One bit for each lane. The empty assembly keeps it an integer: otherwise LLVM moves the
        logic that follows back into vectors of bits, which it then takes apart one by one."""
        identity = ir.FunctionType(_I64, [_I64])
        bits = self.ir.zext(self.ir.bitcast(lanes, ir.IntType(lanes.type.count)), _I64)
        return self.ir.asm(identity, "", "=r,0", [bits], side_effect=False)

    def splat(self, value: Any, of: ir.VectorType = _VECTOR) -> Any:
        first = self.ir.insert_element(of(None), self.ir.trunc(value, of.element), _I32(0))
        return self.ir.shuffle_vector(first, first, ir.VectorType(_I32, of.count)(None))


class Array:
    def __init__(self, context: Any, builder: ir.IRBuilder, kind: Any, value: Any) -> None:
        self.data, self.size = (
            field_of(context, builder, kind, value, n) for n in ("data", "nitems")
        )
        self.item = context.get_data_type(kind.dtype)
        self.signed = getattr(kind.dtype, "signed", False)


def operation(result: types.Type) -> Callable[[Callable[..., Any]], Any]:
    """Makes `emit(emitter, *arguments)` callable in kernels. Integers arrive as int64."""

    def define(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
            arguments = [
                Array(context, builder, kind, value) if isinstance(kind, types.Array) else value
                for kind, value in zip(signature.args, values, strict=True)
            ]
            emitted = emit(Emitter(context, builder), *arguments)
            return context.get_dummy_value() if result is types.none else emitted

        def typed(typing_context: Any, *kinds: Any) -> Any:
            if any(isinstance(kind, types.Array) and kind.layout != "C" for kind in kinds):
                return None
            integers = (types.Integer, types.Boolean)
            return result(*(types.int64 if isinstance(k, integers) else k for k in kinds)), generate

        typed.__name__, typed.__doc__ = emit.__name__, emit.__doc__
        typed.__signature__ = inspect.signature(emit)  # type: ignore[attr-defined]
        return intrinsic(typed)

    return define


@operation(_BlockType())
def block_at(emit: Emitter, text: Array, position: Any) -> Any:
    """The 64 bytes at `position`, padded with zeros."""
    return emit.load_padded(text, position, _VECTOR)


@operation(_BlockType())
def block_in(emit: Emitter, array: Array, index: Any) -> Any:
    """The 64 bytes from array[index] on."""
    return emit.ir.load(emit.address(array, index, _VECTOR), align=1)


@operation(types.int64)
def between(emit: Emitter, block: Any, low: Any, high: Any) -> Any:
    """A mask of the block's bytes that lie in low..high, both included."""
    above = emit.ir.sub(block, emit.splat(low))
    inside = emit.ir.icmp_unsigned("<=", above, emit.splat(emit.ir.sub(high, low)))
    return emit.mask(inside)


@operation(types.int64)
def having(emit: Emitter, block: Any, bits: Any) -> Any:
    """A mask of the block's bytes that have any of `bits` set."""
    shared = emit.ir.and_(block, emit.splat(bits))
    return emit.mask(emit.ir.icmp_unsigned("!=", shared, _VECTOR(None)))


@operation(types.none)
def store_block(emit: Emitter, array: Array, index: Any, block: Any) -> None:
    emit.ir.store(block, emit.address(array, index, _VECTOR), align=1)


@operation(types.int64)
def word_at(emit: Emitter, text: Array, position: Any) -> Any:
    """The 8 bytes at `position` as a little-endian word, padded with zeros."""
    return emit.load_padded(text, position, _I64)


@operation(types.int64)
def load(emit: Emitter, array: Array, index: Any) -> Any:
    """array[index] for the hottest loops: Numba's own indexing pays to allow negative indexes."""
    widen = emit.ir.sext if array.signed else emit.ir.zext
    return widen(emit.ir.load(emit.address(array, index, array.item)), _I64)


@operation(types.none)
def store(emit: Emitter, array: Array, index: Any, value: Any) -> None:
    """array[index] = value, likewise."""
    emit.ir.store(emit.ir.trunc(value, array.item), emit.address(array, index, array.item))


@operation(types.int64)
def load_word(emit: Emitter, array: Array, index: Any) -> Any:
    """Reads 8 bytes, starting at array[index]."""
    return emit.ir.load(emit.address(array, index, _I64), align=1)


@operation(types.none)
def store_word(emit: Emitter, array: Array, index: Any, word: Any) -> None:
    """Writes 8 bytes, starting at array[index]."""
    emit.ir.store(word, emit.address(array, index, _I64), align=1)


@operation(types.int64)
def load_acquire(emit: Emitter, array: Array, index: Any) -> Any:
    """Reads a uint32. What its writer stored before `store_release` is then there to be read."""
    return emit.ir.zext(emit.ir.load_atomic(emit.address(array, index, _I32), "acquire", 4), _I64)


@operation(types.none)
def store_release(emit: Emitter, array: Array, index: Any, value: Any) -> None:
    emit.ir.store_atomic(emit.ir.trunc(value, _I32), emit.address(array, index, _I32), "release", 4)


@operation(types.int64)
def fetch_add(emit: Emitter, array: Array, index: Any, value: Any) -> Any:
    """Adds to an int64 atomically, and returns what it was."""
    return emit.ir.atomic_rmw("add", emit.address(array, index, _I64), value, "monotonic")


@operation(types.UniTuple(types.int64, 4))
def inverted_words(emit: Emitter, text: Array, position: Any, count: Any) -> Any:
    """A CHUNK of text as four words: its first `count` bytes inverted, and zeros for the rest."""
    kept = emit.ir.icmp_signed("<", _CHUNK(list(range(CHUNK))), emit.splat(count, _CHUNK))
    inverted = emit.ir.xor(emit.load_padded(text, position, _CHUNK), _CHUNK([-1] * CHUNK))
    words = emit.ir.bitcast(emit.ir.select(kept, inverted, _CHUNK(None)), ir.VectorType(_I64, 4))
    members = [emit.ir.extract_element(words, _I32(index)) for index in range(4)]
    return emit.context.make_tuple(emit.ir, types.UniTuple(types.int64, 4), members)


@operation(types.int64)
def differences(emit: Emitter, text: Array, position: Any, other: Array, index: Any) -> Any:
    """A mask of the bytes in a CHUNK of text that differ from those at other[index]."""
    if other.item == _I8:
        theirs = emit.load_padded(other, index, _CHUNK)
    else:
        theirs = emit.ir.load(emit.address(other, index, _CHUNK), align=1)
    return emit.mask(emit.ir.icmp_unsigned("!=", emit.load_padded(text, position, _CHUNK), theirs))


@operation(types.none)
def copy_chunk(emit: Emitter, target: Array, to: Any, text: Array, position: Any) -> None:
    chunk = emit.load_padded(text, position, _CHUNK)
    emit.ir.store(chunk, emit.address(target, to, _CHUNK), align=1)


@operation(types.int64)
def below(emit: Emitter, array: Array, index: Any, limit: Any) -> Any:
    """A mask of which of the 64 int32s from array[index] on are less than `limit`."""
    lanes = ir.VectorType(_I32, BLOCK)
    values = emit.ir.load(emit.address(array, index, lanes), align=1)
    return emit.mask(emit.ir.icmp_signed("<", values, emit.splat(limit, lanes)))


@operation(types.none)
def copy_16(emit: Emitter, target: Array, to: Any, source: Array, at: Any) -> None:
    """Copies 16 bytes from source[at:] to target[to:], whatever the arrays' types."""
    sixteen = ir.VectorType(_I8, 16)
    value = emit.ir.load(emit.address(source, at, sixteen), align=1)
    emit.ir.store(value, emit.address(target, to, sixteen), align=1)


@operation(types.none)
def copy_8(emit: Emitter, target: Array, to: Any, source: Array, at: Any, plus: Any) -> None:
    """target[to : to + 8] = source[at : at + 8] + plus, for int32 arrays."""
    eight = ir.VectorType(_I32, 8)
    values = emit.ir.load(emit.address(source, at, eight), align=1)
    values = emit.ir.add(values, emit.splat(plus, eight))
    emit.ir.store(values, emit.address(target, to, eight), align=1)


@operation(types.none)
def fill_32(emit: Emitter, array: Array, index: Any, value: Any) -> None:
    """array[index : index + 32] = value, for an int32 array."""
    lanes = ir.VectorType(_I32, 32)
    emit.ir.store(emit.splat(value, lanes), emit.address(array, index, lanes), align=1)


@operation(types.int64)
def least_of_32(emit: Emitter, array: Array, index: Any) -> Any:
    """min(array[index : index + 32]), for an int32 array."""
    values = emit.ir.load(emit.address(array, index, ir.VectorType(_I32, 32)), align=1)
    return emit.ir.sext(emit.call("llvm.vector.reduce.smin.v32i32", _I32, values), _I64)


@operation(types.none)
def copy(emit: Emitter, target: Array, to: Any, source: Array, at: Any, count: Any) -> None:
    """target[to : to + count] = source[at : at + count], for arrays of one type."""
    builder = emit.ir
    with builder.if_then(builder.icmp_signed(">", count, _I64(0)), likely=True):
        for array, index in ((target, to), (source, at)):
            emit.address(array, builder.add(index, builder.sub(count, _I64(1))), array.item)
        ends = [emit.address(target, to, target.item), emit.address(source, at, source.item)]
        ends = [builder.bitcast(end, _I8.as_pointer()) for end in ends]
        size = builder.mul(count, _I64(_size(target.item)))
        emit.call("llvm.memmove.p0.p0.i64", ir.VoidType(), *ends, size, _I1(0))


@operation(types.none)
def prefetch(emit: Emitter, array: Array, index: Any) -> None:
    pointer = emit.ir.bitcast(emit.ir.gep(array.data, [index]), _I8.as_pointer())
    emit.call("llvm.prefetch.p0", ir.VoidType(), pointer, _I32(0), _I32(3), _I32(1))


@operation(types.int64)
def choose(emit: Emitter, condition: Any, if_true: Any, if_false: Any) -> Any:
    """A conditional expression that stays free of branches, for conditions that follow the text."""
    chosen = emit.ir.select(emit.ir.icmp_signed("!=", condition, _I64(0)), if_true, if_false)
    chosen.set_metadata("unpredictable", emit.ir.module.add_metadata([]))
    return chosen


@operation(types.int64)
def shift_right(emit: Emitter, word: Any, bits: Any) -> Any:
    """word >> bits, shifting zeros in."""
    return emit.ir.lshr(word, bits)


@operation(types.int64)
def multiply(emit: Emitter, first: Any, second: Any) -> Any:
    """The low 64 bits of the product."""
    return emit.ir.mul(first, second)


@operation(types.int64)
def fold(emit: Emitter, first: Any, second: Any) -> Any:
    """Both halves of the whole product, XORed: every bit of either factor can change any bit."""
    wide = ir.IntType(128)
    product = emit.ir.mul(emit.ir.zext(first, wide), emit.ir.zext(second, wide))
    return emit.ir.trunc(emit.ir.xor(product, emit.ir.lshr(product, wide(64))), _I64)


@operation(types.int64)
def add(emit: Emitter, first: Any, second: Any) -> Any:
    """The low 64 bits of the sum. With `+`, LLVM may assume that there is no overflow."""
    return emit.ir.add(first, second)


@operation(types.int64)
def without_lowest_bit(emit: Emitter, word: Any) -> Any:
    return emit.ir.and_(word, emit.ir.sub(word, _I64(1)))


@operation(types.int64)
def lowest_bit(emit: Emitter, word: Any) -> Any:
    """The index of the lowest set bit; 64 for zero."""
    return emit.ir.cttz(word, _I1(0))


@operation(types.int64)
def highest_bit(emit: Emitter, word: Any) -> Any:
    """The index of the highest set bit; -1 for zero."""
    return emit.ir.sub(_I64(63), emit.ir.ctlz(word, _I1(0)))


@operation(types.int64)
def count_bits(emit: Emitter, word: Any) -> Any:
    return emit.ir.ctpop(word)
