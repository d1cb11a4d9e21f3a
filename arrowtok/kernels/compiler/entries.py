"""From one signature of a kernel or a step to a module of LLVM IR with its entry point."""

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
    type_of,
    with_pointers,
)
from arrowtok.kernels.runtime import abi
from arrowtok.kernels.runtime.jit import Exported, Kernel
from arrowtok.kernels.runtime.steps import Implementation

_POINTER = ir.IntType(8).as_pointer()


def symbols_of(exported: Exported, number: int) -> list[str]:
    checking = exported.checking_symbol() if isinstance(exported, Kernel) and not number else None
    return [exported.symbol(number), *filter(None, [checking])]


def module_for(exported: Exported, number: int) -> llvm.ModuleRef:
    """Unoptimized, and with no function visible but the entry points and a kernel's body."""
    signature, symbols = exported.signatures()[number], symbols_of(exported, number)
    symbol = symbols[0]
    if isinstance(exported, Implementation):
        arguments = (*type_of(signature, read_only=True), *type_of(exported.interface.arguments))
    else:
        arguments = tuple(type_of(signature))
    compiled = undocumented.Dispatcher(exported.function, {}).compiled_for(arguments)
    wrapper = compiled.target_context.create_module(symbol)
    with undocumented.generating(compiled):
        if isinstance(exported, Implementation):
            _add_step(wrapper, symbol, compiled, exported, signature)
        elif isinstance(exported, Kernel):
            entry = _add_kernel(wrapper, symbol, compiled, signature, exported.result())
            for checking in symbols[1:]:
                add_checks(entry, checking, signature, exported.result())
    module = llvm.parse_assembly(str(wrapper))
    for called in undocumented.modules_of(compiled):
        module.link_in(called, preserve=True)
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and value.name not in (*symbols, body_of(symbol)):
            value.linkage = "internal"
    return module


def _emit_call(builder: ir.IRBuilder, compiled: Any, values: list[Any], result: Any) -> Any:
    """Returns its status, and a function that gives its result if it raised nothing."""
    context, signature = compiled.target_context, compiled.signature
    callee = context.declare_function(builder.module, compiled.fndesc)
    status, value = context.call_conv.call_function(
        builder, callee, signature.return_type, signature.args, values
    )
    return status, lambda: context.cast(builder, value, signature.return_type, result)


def _members(builder: ir.IRBuilder, kind: Any, value: Any) -> list[Any]:
    return [builder.extract_value(value, index) for index in range(len(kind))]


def _add_step(
    module: ir.Module, symbol: str, compiled: Any, step: Implementation, tables: abi.Tuple
) -> None:
    context, result = compiled.target_context, type_of(step.interface.result)
    convention = context.call_conv
    entry = ir.Function(module, convention.get_function_type(types.none, STEP_ARGUMENTS), symbol)
    builder = ir.IRBuilder(entry.append_basic_block())
    record, given, returned = (builder.inttoptr(a, WORDS) for a in convention.get_arguments(entry))
    values = []
    sources = (type_of(tables, True), record, 1), (type_of(step.interface.arguments), given, 0)
    for kind, source, at in sources:
        values += _members(builder, kind, emit_load(context, builder, kind, source, at))
    status, value = _emit_call(builder, compiled, values, result)
    with builder.if_then(status.is_error, likely=False):
        convention.return_status_propagate(builder, status)
    emit_store(context, builder, result, value(), returned)
    convention.return_native_none(builder)


def body_of(symbol: str) -> str:
    return f"{symbol}_body"


def _add_kernel(
    module: ir.Module, symbol: str, compiled: Any, signature: abi.Tuple, returns: abi.Kind
) -> ir.Function:
    """The entry point calls a body that takes each array's address as a parameter of its own, so
    that LLVM works out which of them are only read."""
    context, kind, result = compiled.target_context, type_of(signature), type_of(returns)
    places = [place for _, place, _ in _arrays(signature)]
    parameters = [*[_POINTER] * len(places), WORDS]
    body = ir.Function(module, ir.FunctionType(_POINTER, parameters), body_of(symbol))
    body.attributes.add("noinline")
    builder = ir.IRBuilder(body.append_basic_block())
    *pointers, memory = body.args
    loaded = emit_load(context, builder, kind, memory)
    loaded = with_pointers(context, builder, kind, loaded, iter(pointers))
    status, value = _emit_call(builder, compiled, _members(builder, kind, loaded), result)
    with builder.if_then(status.is_error, likely=False):
        builder.ret(builder.bitcast(status.excinfoptr, _POINTER))
    emit_store(context, builder, result, value(), memory)
    builder.ret(_POINTER(None))

    entry = ir.Function(module, ir.FunctionType(_POINTER, [WORDS]), symbol)
    builder, (memory,) = ir.IRBuilder(entry.append_basic_block()), entry.args
    addresses = [builder.load(builder.gep(memory, [WORD(place)])) for place in places]
    builder.ret(builder.call(body, [*(builder.inttoptr(a, _POINTER) for a in addresses), memory]))
    return entry


def written_arrays(optimized: llvm.ModuleRef, kernel: Exported, number: int) -> list[list[int]]:
    """The path to each array argument, unless it is proved or declared to be only read."""
    if not isinstance(kernel, Kernel):
        return []
    parameters = optimized.get_function(body_of(kernel.symbol(number))).arguments
    return [
        path
        for (path, _, kind), parameter in zip(
            _arrays(kernel.signatures()[number]), parameters, strict=False
        )
        if not kind.is_read_only and not {b"readonly", b"readnone"} & {*parameter.attributes}
    ]


def _arrays(kind: abi.Kind, place: int = 0) -> Iterator[tuple[list[int], int, abi.Array]]:
    """The indexes that lead to each array, where its words start, and its kind."""
    if isinstance(kind, abi.Array):
        yield [], place, kind
    for index, member in enumerate(kind.members if isinstance(kind, abi.Tuple) else []):
        for path, start, array in _arrays(member, place):
            yield [index, *path], start, array
        place += member.size
