"""The JIT policy: how every kernel is compiled, and how its machine code is kept.

Kernels release the GIL and are compiled without Numba's runtime: they cannot allocate, and pay
nothing for reference counts. The caller passes every array in.

Integers are int64 throughout, bit masks too, because Numba turns a mix of signed and unsigned
into floats. `memory.shift_right` is the unsigned shift. Numba mistypes `:=`; do not use it.
"""

import hashlib
import os
import pickle
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import llvmlite.binding
import numba
from numba.core import caching, compiler, serialize, types
from numba.core.registry import CPUDispatcher

from arrowtok import disk_cache
from arrowtok.notices import say_once

Function = TypeVar("Function", bound=Callable[..., Any])

OPTIONS = {"nopython": True, "nogil": True, "_nrt": False, "error_model": "numpy"}
_INTERNAL = OPTIONS | {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
_SOURCES = disk_cache.digest_of_sources(Path(__file__).parent)


class _MachineCodeCache(caching.NullCache):
    """Stands in for Numba's cache, which misses edits to a callee in another file, has an index
    that processes race on, and raises when no folder is writable."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = f"{function.__module__}.{function.__qualname__}"

    def _entry(self, signature: Any, context: Any) -> str:
        machine = context.codegen().magic_tuple()
        versions = numba.__version__, sys.version, os.environ.get("NUMBA_BOUNDSCHECK")
        key = hashlib.sha256(repr((signature, machine, versions)).encode()).hexdigest()[:16]
        return f"kernels/{_SOURCES}/{self._function}-{key}"

    def load_overload(self, signature: Any, context: Any) -> Any:
        if stored := disk_cache.read(self._entry(signature, context)):
            return compiler.CompileResult._rebuild(context, *pickle.loads(stored))
        say_once("compiling kernels for this machine; it takes some seconds, on first use only")
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if not result.library.has_dynamic_globals:
            entry = self._entry(signature, result.target_context)
            (name, kind, (machine_code, _)), *rest = result._reduce()
            library = name, kind, (machine_code, _outline(result.fndesc.llvm_cpython_wrapper_name))
            disk_cache.write(entry, [serialize.dumps((library, *rest))])


def _outline(entry_point: str) -> bytes:
    """Numba keeps a kernel's whole bitcode for callers to link, and parsing that is half the cost
    of loading it. No kernel calls another, so bitcode that only names the entry point will do."""
    module = llvmlite.binding.parse_assembly(f'define void @"{entry_point}"() {{ ret void }}')
    return module.as_bitcode()


def _plain(argument: types.Type) -> types.Type:
    """Numba would compile a function again for each constant, and each narrow integer, passed."""
    argument = types.unliteral(argument)
    return types.int64 if isinstance(argument, types.Integer) else argument


class _Dispatcher(CPUDispatcher):
    def _compilation_chain_init_hook(self) -> None:
        """Numba would import every installed plug-in here; the kernels need none."""


class _Kernel(_Dispatcher):
    def get_call_template(self, args: Any, kws: Any) -> Any:
        raise TypeError(f"only Python may call {self.py_func.__name__}; make it a @routine")


class _Routine(_Dispatcher):
    def get_call_template(self, args: Any, kws: Any) -> Any:
        return super().get_call_template(tuple(map(_plain, args)), kws)

    def __call__(self, *args: Any) -> Any:
        return self.py_func(*args)


def kernel(function: Function) -> Function:
    """A kernel that Python calls. Its machine code is kept on disk."""
    dispatcher: Any = _Kernel(function, targetoptions=OPTIONS | {"no_cfunc_wrapper": True})
    dispatcher._cache = _MachineCodeCache(function)
    return cast(Function, dispatcher)


def routine(function: Function) -> Function:
    """A function for kernels to call. Called from Python, it runs as plain Python."""
    return cast(Function, _Routine(function, targetoptions=_INTERNAL))


def inline(function: Function) -> Function:
    """A short routine that is always inlined into its callers."""
    return cast(Function, _Routine(function, targetoptions=_INTERNAL | {"forceinline": True}))
