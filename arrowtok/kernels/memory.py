"""The machine operations that Python lacks, as portable LLVM intrinsics.

All raw memory access is here. A `Block` is 64 bytes in vector registers; LLVM picks AVX2,
AVX-512 or NEON for it. Whatever is named `text` is never read past its end. For other arrays the
index is trusted, as in `array[index]`, and checked under ARROWTOK_BOUNDSCHECK=1.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from arrowtok.kernels.runtime.decorators import operation

if TYPE_CHECKING:
    from arrowtok.kernels.compiler.emitter import Array, Emitter

BLOCK, CHUNK = 64, 32


class Block:
    """BLOCK bytes in vector registers."""


@operation(Block)
def block_at(emit: Emitter, text: Array, position: Any) -> Any:
    """Loads the 64 bytes of text at `position`, padded with zeros."""
    return emit.load_padded(text, position, emit.block)


@operation(Block)
def block_in(emit: Emitter, array: Array, index: Any) -> Any:
    """Loads the 64 bytes from array[index] on."""
    return emit.ir.load(emit.address(array, index, emit.block), align=1)


@operation(int)
def between(emit: Emitter, block: Any, low: Any, high: Any) -> Any:
    """Returns a mask of the block's bytes that lie in low..high, both included."""
    above = emit.ir.sub(block, emit.splat(low))
    inside = emit.ir.icmp_unsigned("<=", above, emit.splat(emit.ir.sub(high, low)))
    return emit.mask(inside)


@operation(int)
def any_bits(emit: Emitter, block: Any, bits: Any) -> Any:
    """Returns a mask of the block's bytes that have any of `bits` set."""
    shared = emit.ir.and_(block, emit.splat(bits))
    return emit.mask(emit.ir.icmp_unsigned("!=", shared, emit.block(None)))


@operation(None)
def store_block(emit: Emitter, array: Array, index: Any, block: Any) -> None:
    emit.ir.store(block, emit.address(array, index, emit.block), align=1)


@operation(int)
def word_at(emit: Emitter, text: Array, position: Any) -> Any:
    """Loads the 8 bytes of text at `position` as a little-endian word, padded with zeros."""
    return emit.load_padded(text, position, emit.i64)


@operation(int)
def load(emit: Emitter, array: Array, index: Any) -> Any:
    """Reads array[index], without the cost of Numba's support for negative indexes."""
    widen = emit.ir.sext if array.signed else emit.ir.zext
    return widen(emit.ir.load(emit.address(array, index, array.item)), emit.i64)


@operation(None)
def store(emit: Emitter, array: Array, index: Any, value: Any) -> None:
    """Writes array[index], without the cost of Numba's support for negative indexes."""
    emit.ir.store(emit.ir.trunc(value, array.item), emit.address(array, index, array.item))


@operation(int)
def load_word(emit: Emitter, array: Array, index: Any) -> Any:
    """Reads 8 bytes, starting at array[index]."""
    return emit.ir.load(emit.address(array, index, emit.i64), align=1)


@operation(None)
def store_word(emit: Emitter, array: Array, index: Any, word: Any) -> None:
    """Writes 8 bytes, starting at array[index]."""
    emit.ir.store(word, emit.address(array, index, emit.i64), align=1)


@operation(int)
def load_acquire(emit: Emitter, array: Array, index: Any) -> Any:
    """Reads a uint32, and makes visible what its writer stored before `store_release`."""
    return emit.ir.zext(
        emit.ir.load_atomic(emit.address(array, index, emit.i32), "acquire", 4), emit.i64
    )


@operation(None)
def store_release(emit: Emitter, array: Array, index: Any, value: Any) -> None:
    emit.ir.store_atomic(
        emit.ir.trunc(value, emit.i32), emit.address(array, index, emit.i32), "release", 4
    )


@operation(int)
def fetch_add(emit: Emitter, array: Array, index: Any, value: Any) -> Any:
    """Adds to an int64 atomically, and returns what it was."""
    return emit.ir.atomic_rmw("add", emit.address(array, index, emit.i64), value, "monotonic")


@operation(tuple[int, int, int, int])
def load_inverted(emit: Emitter, text: Array, position: Any, count: Any) -> Any:
    """Loads a CHUNK of text as four words: its first `count` bytes inverted, and then zeros."""
    kept = emit.ir.icmp_signed("<", emit.chunk(list(range(CHUNK))), emit.splat(count, emit.chunk))
    inverted = emit.ir.xor(emit.load_padded(text, position, emit.chunk), emit.chunk([-1] * CHUNK))
    words = emit.ir.bitcast(
        emit.ir.select(kept, inverted, emit.chunk(None)), emit.vector(emit.i64, 4)
    )
    return [emit.ir.extract_element(words, emit.i32(index)) for index in range(4)]


@operation(int)
def differences(emit: Emitter, text: Array, position: Any, other: Array, index: Any) -> Any:
    """Returns a mask of the bytes in a CHUNK of text that differ from those at other[index]."""
    if other.item == emit.i8:
        theirs = emit.load_padded(other, index, emit.chunk)
    else:
        theirs = emit.ir.load(emit.address(other, index, emit.chunk), align=1)
    return emit.mask(
        emit.ir.icmp_unsigned("!=", emit.load_padded(text, position, emit.chunk), theirs)
    )


@operation(None)
def copy_chunk(emit: Emitter, target: Array, to: Any, text: Array, position: Any) -> None:
    chunk = emit.load_padded(text, position, emit.chunk)
    emit.ir.store(chunk, emit.address(target, to, emit.chunk), align=1)


@operation(int)
def below(emit: Emitter, array: Array, index: Any, limit: Any) -> Any:
    """Returns a mask of the 64 int32s from array[index] on that are less than `limit`."""
    lanes = emit.vector(emit.i32, BLOCK)
    values = emit.ir.load(emit.address(array, index, lanes), align=1)
    return emit.mask(emit.ir.icmp_signed("<", values, emit.splat(limit, lanes)))


@operation(None)
def copy_16(emit: Emitter, target: Array, to: Any, source: Array, at: Any) -> None:
    """Copies 16 bytes from source[at:] to target[to:], whatever the arrays' types."""
    sixteen = emit.vector(emit.i8, 16)
    value = emit.ir.load(emit.address(source, at, sixteen), align=1)
    emit.ir.store(value, emit.address(target, to, sixteen), align=1)


@operation(None)
def copy_8(emit: Emitter, target: Array, to: Any, source: Array, at: Any, plus: Any) -> None:
    """Sets target[to : to + 8] = source[at : at + 8] + plus, for int32 arrays."""
    eight = emit.vector(emit.i32, 8)
    values = emit.ir.load(emit.address(source, at, eight), align=1)
    values = emit.ir.add(values, emit.splat(plus, eight))
    emit.ir.store(values, emit.address(target, to, eight), align=1)


@operation(None)
def fill_32(emit: Emitter, array: Array, index: Any, value: Any) -> None:
    """Sets array[index : index + 32] = value, for an int32 array."""
    lanes = emit.vector(emit.i32, 32)
    emit.ir.store(emit.splat(value, lanes), emit.address(array, index, lanes), align=1)


@operation(int)
def min_of_32(emit: Emitter, array: Array, index: Any) -> Any:
    """Returns min(array[index : index + 32]), for an int32 array."""
    values = emit.ir.load(emit.address(array, index, emit.vector(emit.i32, 32)), align=1)
    return emit.ir.sext(emit.call("llvm.vector.reduce.smin.v32i32", emit.i32, values), emit.i64)


@operation(None)
def copy(emit: Emitter, target: Array, to: Any, source: Array, at: Any, count: Any) -> None:
    """Sets target[to : to + count] = source[at : at + count], for arrays of one type."""
    builder = emit.ir
    with builder.if_then(builder.icmp_signed(">", count, emit.i64(0)), likely=True):
        for array, index in ((target, to), (source, at)):
            emit.address(array, builder.add(index, builder.sub(count, emit.i64(1))), array.item)
        ends = [emit.address(target, to, target.item), emit.address(source, at, source.item)]
        ends = [builder.bitcast(end, emit.i8.as_pointer()) for end in ends]
        size = builder.mul(count, emit.i64(emit.size(target.item)))
        emit.call("llvm.memmove.p0.p0.i64", emit.void, *ends, size, emit.i1(0))


@operation(None)
def prefetch(emit: Emitter, array: Array, index: Any) -> None:
    pointer = emit.ir.bitcast(emit.ir.gep(array.data, [index]), emit.i8.as_pointer())
    emit.call("llvm.prefetch.p0", emit.void, pointer, emit.i32(0), emit.i32(3), emit.i32(1))


@operation(int)
def choose(emit: Emitter, condition: Any, if_true: Any, if_false: Any) -> Any:
    """Selects between two values without a branch, for conditions that cannot be predicted."""
    chosen = emit.ir.select(emit.ir.icmp_signed("!=", condition, emit.i64(0)), if_true, if_false)
    chosen.set_metadata("unpredictable", emit.ir.module.add_metadata([]))
    return chosen


@operation(int)
def shift_right(emit: Emitter, word: Any, bits: Any) -> Any:
    """Returns word >> bits, shifting zeros in."""
    return emit.ir.lshr(word, bits)


@operation(int)
def multiply(emit: Emitter, first: Any, second: Any) -> Any:
    """Returns the low 64 bits of the product."""
    return emit.ir.mul(first, second)


@operation(int)
def fold(emit: Emitter, first: Any, second: Any) -> Any:
    """XORs the two halves of the 128-bit product, so that any input bit can change any bit."""
    wide = emit.integer(128)
    product = emit.ir.mul(emit.ir.zext(first, wide), emit.ir.zext(second, wide))
    return emit.ir.trunc(emit.ir.xor(product, emit.ir.lshr(product, wide(64))), emit.i64)


@operation(int)
def add(emit: Emitter, first: Any, second: Any) -> Any:
    """Returns the low 64 bits of the sum. With `+`, LLVM may assume that there is no overflow."""
    return emit.ir.add(first, second)


@operation(int)
def clear_lowest_bit(emit: Emitter, word: Any) -> Any:
    return emit.ir.and_(word, emit.ir.sub(word, emit.i64(1)))


@operation(int)
def lowest_bit(emit: Emitter, word: Any) -> Any:
    """Returns the index of the lowest set bit, or 64 for zero."""
    return emit.ir.cttz(word, emit.i1(0))


@operation(int)
def highest_bit(emit: Emitter, word: Any) -> Any:
    """Returns the index of the highest set bit, or -1 for zero."""
    return emit.ir.sub(emit.i64(63), emit.ir.ctlz(word, emit.i1(0)))


@operation(int)
def count_bits(emit: Emitter, word: Any) -> Any:
    return emit.ir.ctpop(word)
