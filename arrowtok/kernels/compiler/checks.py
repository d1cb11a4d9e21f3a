"""A second entry point for a kernel, which checks its arrays in machine code. See `Kernel`."""

from typing import Any

from llvmlite import ir

from arrowtok.kernels.compiler.values import WORD, WORDS
from arrowtok.kernels.runtime import abi
from arrowtok.kernels.runtime.decorators import CHECK_FAILED

# The fields of NumPy's PyArrayObject, in bytes from the end of the object's header.
_TYPE, _DATA, _NDIM, _SHAPE, _DTYPE, _FLAGS = -8, 0, 8, 16, 40, 48
_INT = ir.IntType(32)


def add_checks(entry: ir.Function, symbol: str, signature: abi.Tuple, result: abi.AbiType) -> None:
    """Adds an entry point that checks each array argument, and then calls `entry`.

    It takes a word for each argument, with `id(array)` for an array, and then the address of
    `Kernel._expected`.
    """
    checked = ir.Function(entry.module, entry.function_type, symbol)
    builder, (words,) = ir.IRBuilder(checked.append_basic_block()), checked.args
    memory = builder.alloca(WORD, signature.size + result.size)

    def word(source: Any, index: int) -> Any:
        return builder.gep(source, [WORD(index)])

    def field(start: Any, offset: int, typ: Any = WORD) -> Any:
        address = builder.inttoptr(builder.add(start, WORD(offset)), typ.as_pointer())
        return builder.zext(builder.load(address), WORD)

    def require(found: Any, wanted: Any) -> None:
        with builder.if_then(builder.icmp_unsigned("!=", found, wanted), likely=False):
            builder.ret(builder.inttoptr(WORD(CHECK_FAILED), checked.return_value.type))

    table = builder.inttoptr(builder.load(word(words, len(signature.members))), WORDS)
    expected = (builder.load(word(table, index)) for index in range(2 + 2 * len(signature.members)))
    header, array_type = next(expected), next(expected)
    unpacked = []
    for index, typ in enumerate(signature.members):
        value = builder.load(word(words, index))
        if not isinstance(typ, abi.Array):
            unpacked.append(value)
            continue
        start, dtype, flags = builder.add(value, header), next(expected), next(expected)
        require(field(start, _TYPE), array_type)
        require(field(start, _DTYPE), dtype)
        require(field(start, _NDIM, _INT), WORD(typ.ndim))
        require(builder.and_(field(start, _FLAGS, _INT), flags), flags)
        shape = field(start, _SHAPE)
        unpacked += [field(start, _DATA), *(field(shape, 8 * axis) for axis in range(typ.ndim))]
    for index, value in enumerate(unpacked):
        builder.store(value, word(memory, index))
    raised = builder.call(entry, [memory])
    for index in range(result.size):
        builder.store(builder.load(word(memory, index)), word(words, index))
    builder.ret(raised)
