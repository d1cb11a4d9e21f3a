"""Tells Numba what the kernels' decorators mean, and generates the code of each `Intrinsic`."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types

from arrowtok.kernels.compiler import undocumented
from arrowtok.kernels.compiler.emitter import Array, Emitter
from arrowtok.kernels.compiler.values import (
    WORD,
    WORDS,
    array_at,
    count_words,
    emit_load,
    emit_store,
    numba_type,
)
from arrowtok.kernels.memory import Block
from arrowtok.kernels.runtime import abi
from arrowtok.kernels.runtime.decorators import Exported, Intrinsic, Routine
from arrowtok.kernels.runtime.scratch import LINE, NoRoomError
from arrowtok.kernels.runtime.steps import Interface

STEP_ARGUMENTS = (types.int64,) * 3  # the addresses of its record, its arguments and its result


class _BlockType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Block")


@extending.register_model(_BlockType)
class _BlockModel(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, block_type: _BlockType) -> None:
        super().__init__(manager, block_type, Emitter.block)


@extending.typeof_impl.register(Exported)
def _type_of_exported(exported: Exported, _: Any) -> Any:
    raise TypeError(f"only Python may call {exported.name}; make it a @routine")


@extending.typeof_impl.register(Routine)
def _type_of_routine(routine: Routine, _: Any) -> Any:
    return types.Dispatcher(_dispatcher(routine))


@functools.cache
def _dispatcher(routine: Routine) -> Any:
    return undocumented.Dispatcher(routine.py_func, routine.targetoptions)


@extending.typeof_impl.register(Intrinsic)
def _type_of_intrinsic(declared: Intrinsic, _: Any) -> Any:
    return undocumented.typing_context.resolve_value_type(_intrinsic(declared))


@functools.cache
def _intrinsic(declared: Intrinsic) -> Any:
    typed = _GENERATORS[declared.generator](declared)
    typed.__name__ = declared.function.__name__
    intrinsic = extending.intrinsic(typed)
    undocumented.typing_context.refresh()
    return intrinsic


def _operation(declared: Intrinsic) -> Any:
    is_block = declared.result is Block
    result = _BlockType() if is_block else numba_type(abi.parse_annotation(declared.result)[0])

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        arguments = [
            Array(context, builder, typ, value) if isinstance(typ, types.Array) else value
            for typ, value in zip(signature.args, values, strict=True)
        ]
        emitted = declared.function(Emitter(context, builder), *arguments)
        if isinstance(emitted, list):
            return context.make_tuple(builder, result, emitted)
        return context.get_dummy_value() if result is types.none else emitted

    def typed(typing_context: Any, *typs: Any) -> Any:
        if any(isinstance(typ, types.Array) and typ.layout != "C" for typ in typs):
            return None
        integers = (types.Integer, types.Boolean)
        return result(*(types.int64 if isinstance(k, integers) else k for k in typs)), generate

    typed.__signature__ = inspect.signature(declared.function)  # type: ignore[attr-defined]
    return typed


def _interface(declared: Interface) -> Any:
    arguments, result = numba_type(declared.arguments), numba_type(declared.result)

    def generate(context: Any, builder: ir.IRBuilder, _: Any, values: Any) -> Any:
        step, *rest = values
        with builder.goto_entry_block():
            passed, returned = (
                builder.alloca(WORD, count_words(k) + 1) for k in (arguments, result)
            )
        emit_store(
            context, builder, arguments, context.make_tuple(builder, arguments, rest), passed
        )
        addresses = [step, builder.ptrtoint(passed, WORD), builder.ptrtoint(returned, WORD)]
        _emit_step_call(context, builder, None, addresses)
        return emit_load(context, builder, result, returned)

    def typed(typing_context: Any, *passed: Any) -> Any:
        return result(types.int64, *arguments), generate

    context = inspect.Parameter("typing_context", inspect.Parameter.POSITIONAL_OR_KEYWORD)
    parameters = [context, *inspect.signature(declared.function).parameters.values()]
    typed.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return typed


def _emit_step_call(context: Any, builder: ir.IRBuilder, _: Any, addresses: Any) -> Any:
    convention, code = context.call_conv, builder.load(builder.inttoptr(addresses[0], WORDS))
    typ = convention.get_function_type(types.none, STEP_ARGUMENTS).as_pointer()
    status, _ = convention.call_function(
        builder, builder.inttoptr(code, typ), types.none, STEP_ARGUMENTS, addresses
    )
    with builder.if_then(status.is_error, likely=False):
        convention.return_status_propagate(builder, status)
    return context.get_dummy_value()


def _call_step(typing_context: Any, step: Any, passed: Any, returned: Any) -> Any:
    return types.none(*STEP_ARGUMENTS), _emit_step_call


def _call_back(typing_context: Any, callback: Any, arguments: Any) -> Any:
    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        with builder.goto_entry_block():
            passed = builder.alloca(WORD, count_words(arguments))
        emit_store(context, builder, arguments, values[1], passed)
        typ = ir.FunctionType(ir.VoidType(), [WORDS]).as_pointer()
        builder.call(builder.inttoptr(values[0], typ), [passed])
        return context.get_dummy_value()

    return types.none(types.int64, arguments), generate


def _allocator(declared: Intrinsic, zeroed: bool) -> Any:
    def typed(typing_context: Any, scratch: Any, shape: Any, item: Any) -> Any:
        is_flat = isinstance(shape, types.Integer)
        lengths = types.int64 if is_flat else types.UniTuple(types.int64, len(shape))
        typ = types.Array(item.dtype, 1 if is_flat else len(shape), "C")

        def generate(context: Any, builder: ir.IRBuilder, _: Any, values: Any) -> Any:
            memory = Array(context, builder, scratch, values[0])
            axes = range(typ.ndim)
            shape = [values[1] if is_flat else builder.extract_value(values[1], n) for n in axes]
            size = WORD(typ.dtype.bitwidth // 8)
            for length in shape:
                size = builder.mul(size, length)
            lines = builder.udiv(builder.add(size, WORD(8 * LINE - 1)), WORD(8 * LINE))
            start = builder.load(memory.data)
            top = builder.add(start, builder.mul(lines, WORD(LINE)))
            builder.store(top, memory.data)
            with builder.if_then(builder.icmp_unsigned(">", top, memory.size), likely=False):
                context.call_conv.return_user_exc(builder, NoRoomError)
            address = builder.ptrtoint(builder.gep(memory.data, [start]), WORD)
            if zeroed:
                byte = ir.IntType(8)
                clear = builder.module.declare_intrinsic("llvm.memset", [byte.as_pointer(), WORD])
                target = builder.inttoptr(address, byte.as_pointer())
                builder.call(clear, [target, byte(0), size, ir.IntType(1)(0)])
            return array_at(context, builder, typ, address, shape)

        return typ(scratch, lengths, item), generate

    return typed


def _read_only(typing_context: Any, array: Any) -> Any:
    def generate(context: Any, builder: ir.IRBuilder, _: Any, values: Any) -> Any:
        fields = Array(context, builder, array, values[0])
        address = builder.ptrtoint(fields.data, WORD)
        return array_at(context, builder, array, address, [fields.size])

    return array.copy(readonly=True)(array), generate


def _throw(typing_context: Any, error: Any) -> Any:
    def generate(context: Any, builder: ir.IRBuilder, *_: Any) -> Any:
        with builder.if_then(ir.IntType(1)(1)):
            context.call_conv.return_user_exc(builder, error.exc_class)
        return context.get_dummy_value()

    return types.none(error), generate


# Each gives a function as Numba's `intrinsic` takes it: from types to a signature and its code.
_GENERATORS: dict[str, Callable[[Any], Any]] = {
    "operation": _operation,
    "interface": _interface,
    "empty": functools.partial(_allocator, zeroed=False),
    "zeros": functools.partial(_allocator, zeroed=True),
    "call_step": lambda _: _call_step,
    "call_back": lambda _: _call_back,
    "read_only": lambda _: _read_only,
    "throw": lambda _: _throw,
}
