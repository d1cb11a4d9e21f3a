"""Numba's private interfaces: its dispatchers, its cache, its code libraries and its bounds check.

The import fails if Numba is not as expected, and `jit` then takes a public route. A cache entry
that Numba can no longer write or read is compiled again.
"""

import contextlib
import hashlib
import inspect
import os
import pickle
import sys
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from types import SimpleNamespace
from typing import Any

import llvmlite.binding
import numba
from numba import types
from numba.core import caching, cgutils, codegen, compiler, serialize
from numba.core.registry import CPUDispatcher

from arrowtok import disk_cache
from arrowtok.notices import warn_once

_KERNEL = {"nopython": True, "_nrt": False, "no_cfunc_wrapper": True, "no_rewrites": True}
_ROUTINE = _KERNEL | {"no_cpython_wrapper": True}

# These look for what no kernel has: closures, `with`, literals to unroll, overloads to inline.
_IDLE_PASSES = {
    *("WithLifting", "InlineClosureLikes", "MakeFunctionToJitFunction", "FindLiterallyCalls"),
    *("LiteralUnroll", "LiteralPropagationSubPipelinePass", "InlineOverloads", "DeadBranchPrune"),
    "NoPythonSupportedFeatureValidation",
}
_signatures: dict[Any, Any] = {}

check_index = cgutils.do_boundscheck
only_stored = ContextVar("only_stored", default=False)


class NotStoredError(Exception):
    """A kernel would have to be compiled, while `only_stored` is set."""


class _MachineCodeCache(caching.NullCache):
    """Stands in for Numba's cache, which misses edits to a callee in another file, has an index
    that processes race on, and raises when no folder is writable."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = f"{function.__module__}.{function.__qualname__}"

    def _entry(self, signature: Any, context: Any) -> str:
        machine = context.codegen().magic_tuple()
        versions = numba.__version__, sys.version, os.environ.get("NUMBA_BOUNDSCHECK")
        key = hashlib.sha256(repr((signature, machine, versions)).encode()).hexdigest()[:16]
        return f"{disk_cache.kernels()}/{self._function}-{key}"

    def load_overload(self, signature: Any, context: Any) -> Any:
        with contextlib.suppress(Exception):
            if stored := disk_cache.read(self._entry(signature, context)):
                return compiler.CompileResult._rebuild(context, *pickle.loads(stored))
        if only_stored.get():
            raise NotStoredError
        warn_once("compiling kernels for this machine; it takes some seconds, on first use only")
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        with contextlib.suppress(Exception):
            if result.library.has_dynamic_globals:
                return
            entry = self._entry(signature, result.target_context)
            (name, kind, (machine_code, _)), *rest = result._reduce()
            library = name, kind, (machine_code, _outline(result.fndesc.llvm_cpython_wrapper_name))
            disk_cache.write(entry, [serialize.dumps((library, *rest))])


def _outline(entry_point: str) -> bytes:
    """Numba keeps a kernel's whole bitcode for callers to link, and parsing that is half the cost
    of loading it. No kernel calls another, so bitcode that only names the entry point will do."""
    module = llvmlite.binding.parse_assembly(f'define void @"{entry_point}"() {{ ret void }}')
    return module.as_bitcode()


class _KernelCode(codegen.JITCodeLibrary):
    """Optimized once. Numba's two earlier rounds serve reference counts, and kernels have none."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)


class _RoutineCode(_KernelCode):
    """It is only ever linked into kernels, so it needs no optimizing and no machine code."""

    codegen = SimpleNamespace(set_env=lambda name, environment: None)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _KernelCompiler(compiler.Compiler):
    code = _KernelCode

    def compile_extra(self, function: Any) -> Any:
        self.state.library = self.code(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        with _remembering_operators(self.state.typingctx):
            return super().compile_extra(function)

    def define_pipelines(self) -> Any:
        (pipeline,) = super().define_pipelines()
        pipeline.passes = [each for each in pipeline.passes if each[0].__name__ not in _IDLE_PASSES]
        pipeline.finalize()
        return [pipeline]


@contextlib.contextmanager
def _remembering_operators(typing: Any) -> Iterator[None]:
    """Numba tries every ufunc's loops anew for each `+` between two integers."""
    if "resolve_function_type" in vars(typing):  # a routine, compiled for its caller
        yield
        return
    resolve = typing.resolve_function_type

    def remembered(function: Any, arguments: Any, keywords: Any) -> Any:
        is_scalar = all(isinstance(each, types.Number | types.Boolean) for each in arguments)
        if keywords or not is_scalar or not isinstance(function, types.Function):
            return resolve(function, arguments, keywords)
        if (key := (function, *arguments)) not in _signatures:
            _signatures[key] = resolve(function, arguments, keywords)
        return _signatures[key]

    typing.resolve_function_type = remembered
    try:
        yield
    finally:
        del typing.resolve_function_type


class _RoutineCompiler(_KernelCompiler):
    code = _RoutineCode


class _Dispatcher(CPUDispatcher):
    def _compilation_chain_init_hook(self) -> None:
        """Numba would import every installed plug-in here; the kernels need none."""


class _Kernel(_Dispatcher):
    def compile(self, signature: Any) -> Any:
        if only_stored.get():  # which must not wait for a helper that is compiling it
            return super().compile(signature)
        with disk_cache.locked(f"{disk_cache.kernels()}/{self.py_func.__name__}"):
            return super().compile(signature)

    def get_call_template(self, args: Any, kws: Any) -> Any:
        raise TypeError(f"only Python may call {self.py_func.__name__}; make it a @routine")


class Routine(_Dispatcher):
    """It is compiled for `retyped(the types that its caller passes)`."""

    def __init__(self, function: Any, options: dict[str, Any], retyped: Any) -> None:
        super().__init__(
            function, targetoptions=options | _ROUTINE, pipeline_class=_RoutineCompiler
        )
        self.retyped = retyped

    def get_call_template(self, args: Any, kws: Any) -> Any:
        return super().get_call_template(self.retyped(args), kws)

    def __call__(self, *args: Any) -> Any:
        return self.py_func(*args)


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    dispatcher: Any = _Kernel(
        function, targetoptions=options | _KERNEL, pipeline_class=_KernelCompiler
    )
    dispatcher._cache = _MachineCodeCache(function)
    return dispatcher


def _check_numba() -> None:
    """Tries now, without compiling, what would otherwise fail in the middle of a job."""
    cache = caching.NullCache
    for method in (CPUDispatcher.get_call_template, cache.load_overload, cache.save_overload):
        if len(inspect.signature(method).parameters) != 3:
            raise TypeError(f"{method.__name__} takes other arguments")
    for option in _ROUTINE:
        getattr(CPUDispatcher.targetdescr.options, option)
    for name in "_optimize_functions", "_optimize_final_module", "_finalize_final_module":
        getattr(codegen.JITCodeLibrary, name)
    kernel(lambda: None)


_check_numba()
