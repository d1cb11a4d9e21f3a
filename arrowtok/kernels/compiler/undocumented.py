"""Numba's private interfaces, which is why its release is pinned.

Numba is only the front end: it turns a function into LLVM IR, and neither optimizes nor runs it.
"""

import contextlib
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

from numba import types
from numba.core import cgutils, codegen, compiler, config
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher, cpu_target

_OPTIONS = {
    **{"nopython": True, "error_model": "numpy", "_nrt": False, "no_rewrites": True},
    **{"no_cfunc_wrapper": True, "no_cpython_wrapper": True},
}

# These look for what no kernel has: closures, `with`, literals to unroll, overloads to inline.
_SKIPPED_PASSES = {
    *("WithLifting", "InlineClosureLikes", "MakeFunctionToJitFunction", "FindLiterallyCalls"),
    *("LiteralUnroll", "LiteralPropagationSubPipelinePass", "InlineOverloads", "DeadBranchPrune"),
    "NoPythonSupportedFeatureValidation",
}
_signatures: dict[Any, Any] = {}

CHECKS_BOUNDS = bool(vars(config)["BOUNDSCHECK"])
check_index = cgutils.do_boundscheck
typing_context = cpu_target.typing_context


class _Unoptimized(codegen.JITCodeLibrary):
    """A code library that only keeps its IR and a list of its callees, for `collect_modules`."""

    codegen = SimpleNamespace(set_env=lambda name, environment: None)

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def finalize(self) -> None:
        self._finalized = True


def collect_modules(compiled: Any) -> list[Any]:
    """Returns the LLVM modules of a compiled function and of all that it calls."""
    libraries = [compiled.library]
    for library in libraries:
        if isinstance(library, _Unoptimized):  # Numba's own hold their callees already
            libraries += [
                item for item in dict.fromkeys(library._linking_libraries) if item not in libraries
            ]
    return [
        item._final_module if isinstance(item, _Unoptimized) else item._get_module_for_linking()
        for item in libraries
    ]


@contextlib.contextmanager
def codegen_context(compiled: Any) -> Iterator[None]:
    """Allows more code to be emitted with a compiled function's target context."""
    with global_compiler_lock, compiled.target_context.push_code_library(compiled.library):
        yield


class _FrontEnd(compiler.Compiler):
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _Unoptimized(self.state.targetctx.codegen(), function.__qualname__)
        with _caching_operators(self.state.typingctx):
            return super().compile_extra(function)

    def define_pipelines(self) -> Any:
        (manager,) = super().define_pipelines()
        manager.passes = [p for p in manager.passes if p[0].__name__ not in _SKIPPED_PASSES]
        manager.finalize()
        return [manager]


@contextlib.contextmanager
def _caching_operators(typing: Any) -> Iterator[None]:
    """Caches operator typing: Numba tries every ufunc loop anew for each `+` of two integers."""
    if "resolve_function_type" in vars(typing):  # a routine, compiled for its caller
        yield
        return
    resolve = typing.resolve_function_type

    def resolve_cached(function: Any, arguments: Any, keywords: Any) -> Any:
        is_scalar = all(isinstance(item, types.Number | types.Boolean) for item in arguments)
        if keywords or not is_scalar or not isinstance(function, types.Function):
            return resolve(function, arguments, keywords)
        if (key := (function, *arguments)) not in _signatures:
            _signatures[key] = resolve(function, arguments, keywords)
        return _signatures[key]

    typing.resolve_function_type = resolve_cached
    try:
        yield
    finally:
        del typing.resolve_function_type


class Dispatcher(CPUDispatcher):
    """A function that is compiled for the types that each caller passes."""

    def __init__(self, function: Any, options: dict[str, Any]) -> None:
        super().__init__(function, targetoptions=options | _OPTIONS, pipeline_class=_FrontEnd)

    def _compilation_chain_init_hook(self) -> None:
        """Skips Numba's import of every installed plug-in, which the kernels do not need."""

    def get_call_template(self, args: Any, kws: Any) -> Any:
        """Types every integer as int64, or Numba would compile again for each constant passed."""
        arguments = map(types.unliteral, args)
        plain = tuple(types.int64 if isinstance(typ, types.Integer) else typ for typ in arguments)
        return super().get_call_template(plain, kws)

    def compile_for(self, arguments: tuple[Any, ...]) -> Any:
        self.compile(arguments)
        return self.overloads[arguments]
