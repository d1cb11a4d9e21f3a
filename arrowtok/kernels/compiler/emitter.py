"""The IR builder with which an `@operation` writes its LLVM instructions."""

from typing import Any

from llvmlite import ir

from arrowtok.kernels.compiler.undocumented import CHECKS_BOUNDS, check_index
from arrowtok.kernels.compiler.values import get_field
from arrowtok.kernels.memory import BLOCK, CHUNK

_I1, _I8, _I32, _I64 = (ir.IntType(bits) for bits in (1, 8, 32, 64))
_VECTOR, _CHUNK = ir.VectorType(_I8, BLOCK), ir.VectorType(_I8, CHUNK)


def _size(typ: Any) -> int:
    """Returns the size in bytes of an integer type or a vector type."""
    return getattr(typ, "count", 1) * getattr(typ, "element", typ).width // 8


class Emitter:
    """An IR builder with helpers that operations share, so that they need not import LLVM."""

    i1, i8, i32, i64, block, chunk, void = _I1, _I8, _I32, _I64, _VECTOR, _CHUNK, ir.VoidType()
    integer, vector, size = ir.IntType, ir.VectorType, staticmethod(_size)

    def __init__(self, context: Any, builder: ir.IRBuilder) -> None:
        self.context, self.ir = context, builder

    def call(self, name: str, result: ir.Type, *arguments: Any) -> Any:
        signature = ir.FunctionType(result, [argument.type for argument in arguments])
        module = self.ir.module
        function = module.globals.get(name) or ir.Function(module, signature, name)
        return self.ir.call(function, arguments)

    def address(self, array: Any, index: Any, of: ir.Type) -> Any:
        """Returns a pointer to a value of type `of` that starts at array[index]."""
        if CHECKS_BOUNDS:
            last = _size(of) // _size(array.item) - 1
            for reached in (index, self.ir.add(index, _I64(last))):
                check_index(self.context, self.ir, reached, array.size)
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
        """Packs a vector of booleans into an integer, with one bit for each lane.

        The empty assembly keeps it an integer: otherwise LLVM moves the logic that follows back
        into vectors of bits, which it then takes apart one by one.
        """
        identity = ir.FunctionType(_I64, [_I64])
        bits = self.ir.zext(self.ir.bitcast(lanes, ir.IntType(lanes.type.count)), _I64)
        return self.ir.asm(identity, "", "=r,0", [bits], side_effect=False)

    def splat(self, value: Any, of: ir.VectorType = _VECTOR) -> Any:
        first = self.ir.insert_element(of(None), self.ir.trunc(value, of.element), _I32(0))
        return self.ir.shuffle_vector(first, first, ir.VectorType(_I32, of.count)(None))


class Array:
    """An array argument of an operation: its data pointer, its length and its item type."""

    def __init__(self, context: Any, builder: ir.IRBuilder, typ: Any, value: Any) -> None:
        self.data, self.size = (
            get_field(context, builder, typ, value, n) for n in ("data", "nitems")
        )
        self.item = context.get_data_type(typ.dtype)
        self.signed = getattr(typ.dtype, "signed", False)
