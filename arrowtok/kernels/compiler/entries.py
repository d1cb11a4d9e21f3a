"""Compiles one signature of a kernel or a step to a module of LLVM IR with an entry point."""

from collections.abc import Iterator
from typing import Any

import llvmlite.binding as llvm
from llvmlite import ir
from numba import types

from arrowtok.kernels.compiler import undocumented
from arrowtok.kernels.compiler.checks import add_checks
from arrowtok.kernels.compiler.intrinsics import STEP_ARGUMENTS
from arrowtok.kernels.compiler.values import (
    WORD,
    WORDS,
    emit_load,
    emit_store,
    numba_type,
    with_pointers,
)
from arrowtok.kernels.runtime import abi
from arrowtok.kernels.runtime.decorators import Exported, Kernel
from arrowtok.kernels.runtime.steps import Implementation

_POINTER = ir.IntType(8).as_pointer()


def list_symbols(exported: Exported, number: int) -> list[str]:
    checking = exported.checking_symbol() if isinstance(exported, Kernel) and not number else None
    return [exported.symbol(number), *filter(None, [checking])]


def build_module(exported: Exported, number: int) -> llvm.ModuleRef:
    """Returns unoptimized IR in which only the entry points and a kernel's body are visible."""
    signature, symbols = exported.signatures()[number], list_symbols(exported, number)
    symbol = symbols[0]
    if isinstance(exported, Implementation):
        tables = numba_type(signature, read_only=True)
        arguments = (*tables, *numba_type(exported.interface.arguments))
    else:
        arguments = tuple(numba_type(signature))
    compiled = undocumented.Dispatcher(exported.function, {}).compile_for(arguments)
    wrapper = compiled.target_context.create_module(symbol)
    with undocumented.codegen_context(compiled):
        if isinstance(exported, Implementation):
            _add_step(wrapper, symbol, compiled, exported, signature)
        elif isinstance(exported, Kernel):
            entry = _add_kernel(wrapper, symbol, compiled, signature, exported.result())
            for checking in symbols[1:]:
                add_checks(entry, checking, signature, exported.result())
    module = llvm.parse_assembly(str(wrapper))
    for called in undocumented.collect_modules(compiled):
        module.link_in(called, preserve=True)
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and value.name not in (*symbols, body_symbol(symbol)):
            value.linkage = "internal"
    return module


def _emit_call(builder: ir.IRBuilder, compiled: Any, values: list[Any], result: Any) -> Any:
    """Emits a call. Returns its status, and a function that gives its result if it succeeded."""
    context, signature = compiled.target_context, compiled.signature
    callee = context.declare_function(builder.module, compiled.fndesc)
    status, value = context.call_conv.call_function(
        builder, callee, signature.return_type, signature.args, values
    )
    return status, lambda: context.cast(builder, value, signature.return_type, result)


def _unpack_tuple(builder: ir.IRBuilder, typ: Any, value: Any) -> list[Any]:
    return [builder.extract_value(value, index) for index in range(len(typ))]


def _add_step(
    module: ir.Module, symbol: str, compiled: Any, step: Implementation, tables: abi.Tuple
) -> None:
    context, result = compiled.target_context, numba_type(step.interface.result)
    convention = context.call_conv
    entry = ir.Function(module, convention.get_function_type(types.none, STEP_ARGUMENTS), symbol)
    builder = ir.IRBuilder(entry.append_basic_block())
    record, arguments, returned = (
        builder.inttoptr(a, WORDS) for a in convention.get_arguments(entry)
    )
    values = []
    sources = (
        (numba_type(tables, True), record, 1),
        (numba_type(step.interface.arguments), arguments, 0),
    )
    for typ, source, at in sources:
        values += _unpack_tuple(builder, typ, emit_load(context, builder, typ, source, at))
    status, value = _emit_call(builder, compiled, values, result)
    with builder.if_then(status.is_error, likely=False):
        convention.return_status_propagate(builder, status)
    emit_store(context, builder, result, value(), returned)
    convention.return_native_none(builder)


def body_symbol(symbol: str) -> str:
    return f"{symbol}_body"


def _add_kernel(
    module: ir.Module, symbol: str, compiled: Any, signature: abi.Tuple, returns: abi.AbiType
) -> ir.Function:
    """Adds a kernel's entry point to the module.

    The entry point calls a body that takes each array's address as a parameter of its own, so that
    LLVM works out which arrays are only read.
    """
    context, typ, result = compiled.target_context, numba_type(signature), numba_type(returns)
    places = [place for _, place, _ in _walk_arrays(signature)]
    parameters = [*[_POINTER] * len(places), WORDS]
    body = ir.Function(module, ir.FunctionType(_POINTER, parameters), body_symbol(symbol))
    body.attributes.add("noinline")
    builder = ir.IRBuilder(body.append_basic_block())
    *pointers, memory = body.args
    loaded = emit_load(context, builder, typ, memory)
    loaded = with_pointers(context, builder, typ, loaded, iter(pointers))
    status, value = _emit_call(builder, compiled, _unpack_tuple(builder, typ, loaded), result)
    with builder.if_then(status.is_error, likely=False):
        builder.ret(builder.bitcast(status.excinfoptr, _POINTER))
    emit_store(context, builder, result, value(), memory)
    builder.ret(_POINTER(None))

    entry = ir.Function(module, ir.FunctionType(_POINTER, [WORDS]), symbol)
    builder, (memory,) = ir.IRBuilder(entry.append_basic_block()), entry.args
    addresses = [builder.load(builder.gep(memory, [WORD(place)])) for place in places]
    builder.ret(builder.call(body, [*(builder.inttoptr(a, _POINTER) for a in addresses), memory]))
    return entry


def find_written_arrays(
    optimized: llvm.ModuleRef, kernel: Exported, number: int
) -> list[list[int]]:
    """Returns the index path of each array argument that is not proved or declared read-only."""
    if not isinstance(kernel, Kernel):
        return []
    parameters = optimized.get_function(body_symbol(kernel.symbol(number))).arguments
    return [
        path
        for (path, _, typ), parameter in zip(
            _walk_arrays(kernel.signatures()[number]), parameters, strict=False
        )
        if not typ.is_read_only and not {b"readonly", b"readnone"} & {*parameter.attributes}
    ]


def _walk_arrays(typ: abi.AbiType, place: int = 0) -> Iterator[tuple[list[int], int, abi.Array]]:
    """Yields each array in a type: the indexes that lead to it, its first word, and its type."""
    if isinstance(typ, abi.Array):
        yield [], place, typ
    for index, member in enumerate(typ.members if isinstance(typ, abi.Tuple) else []):
        for path, start, array in _walk_arrays(member, place):
            yield [index, *path], start, array
        place += member.size
