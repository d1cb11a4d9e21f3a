"""The JIT policy: how every kernel is compiled, and how its machine code is kept.

Kernels release the GIL and are compiled without Numba's runtime: they cannot allocate, and pay
nothing for reference counts. The caller passes every array in, or a `scratch` to take them from.

Integers are int64 throughout, bit masks too, because Numba turns a mix of signed and unsigned
into floats. `memory.shift_right` is the unsigned shift. Numba mistypes `:=`; do not use it.

That policy needs Numba's private interfaces (`undocumented`). If they change, plain `njit` serves:
the results are the same, but kernels run more slowly and every process compiles them again.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

import numba
from numba import types
from numba.extending import overload

from arrowtok.notices import warn_once

Function = TypeVar("Function", bound=Callable[..., Any])

OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy"}

try:
    import arrowtok.kernels.undocumented as private
except Exception as error:
    private = None  # type: ignore[assignment]
    warn_once(
        f"Numba {numba.__version__} is not as expected ({error}), so kernels are slower and "
        "compile in every process; reinstall arrowtok to get a Numba that it supports"
    )


def kernel(function: Function) -> Function:
    """A kernel that Python calls. Its machine code is kept on disk."""
    return cast(Function, (private.kernel if private else numba.njit)(function, **OPTIONS))


def routine(function: Function) -> Function:
    """A function for kernels to call. Called from Python, it runs as plain Python."""
    return _routine(function, OPTIONS)


def inline(function: Function) -> Function:
    """A short routine that is always inlined into its callers."""
    return _routine(function, OPTIONS | {"forceinline": True})


def macro(function: Function) -> Function:
    """A routine whose source is pasted into its callers. Only so can it return one new array."""
    return _routine(function, OPTIONS | {"inline": "always"})


@contextlib.contextmanager
def while_stored() -> Iterator[None]:
    """Leaves the block at the first kernel that would have to be compiled."""
    with contextlib.ExitStack() as stack:
        if private:
            stack.callback(private.only_stored.reset, private.only_stored.set(True))
            stack.enter_context(contextlib.suppress(private.NotStoredError))
        yield


def _routine(function: Function, options: dict[str, Any]) -> Function:
    if private:
        return cast(Function, private.Routine(function, options, _plain))

    @functools.cache
    def implementation(signature: tuple[types.Type, ...]) -> Callable[..., Any]:
        # With Numba's runtime, a macro can return its array without being pasted.
        unpasted: dict[str, Any] = options | {"inline": "never"}
        compiled = numba.njit(signature, **unpasted)(function)
        return lambda *arguments: compiled(*arguments)

    overload(function)(lambda *arguments: implementation(_plain(arguments)))
    return function


def _plain(arguments: tuple[types.Type, ...]) -> tuple[types.Type, ...]:
    """Integers arrive as int64. Numba would also compile again for each constant passed."""
    kinds = map(types.unliteral, arguments)
    return tuple(types.int64 if isinstance(kind, types.Integer) else kind for kind in kinds)
