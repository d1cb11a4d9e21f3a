"""A tokenizer as PyArrow compute functions, and as Expressions for dataset scans and filters.

compute.register(tok, "gpt2")
pc.call_function("gpt2_encode", [texts])
dataset.to_table(columns={"ids": compute.encode(tok)}, filter=compute.count(tok) <= 512)
"""

import atexit
import hashlib
import os
import threading
from collections.abc import Callable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

import arrowtok
from arrowtok_udfs._function import Function, RegistrationError, build_functions

__all__ = ["RegistrationError", "count", "decode", "encode", "register"]

# A function takes exactly one type, so each further type has a suffix on the name.
_TEXTS = {"": pa.string(), "_large": pa.large_string(), "_view": pa.string_view()}
_IDS = {"": pa.list_(pa.int32()), "_large": pa.large_list(pa.int32())}
_INPUTS = {"encode": _TEXTS, "count": _TEXTS, "decode": _IDS}
_OUTPUTS = {"encode": pa.list_(pa.int32()), "count": pa.int64(), "decode": pa.string()}
# Every kind of text casts to binary, and numbers do not.
_CASTS = {"encode": pa.large_binary(), "count": pa.large_binary(), "decode": _IDS["_large"]}
_QUIET_SECONDS = 0.1


def register(
    tokenizer: Any, name: str, *, skip_special_tokens: bool = False, **options: Any
) -> None:
    """Registers `{name}_encode`, `{name}_add_running` and `{name}_decode` for `pc.call_function`.

    They take `string` or `list<int32>`. With `_large` appended they take `large_string` or
    `large_list<int32>`, and with `_view`, `string_view`. `options` apply to encoding and counting.
    Registering the same again does nothing.
    """
    functions = build_functions(tokenizer, name, skip_special_tokens, options)
    _registry.add(
        {
            full_name + suffix: _TypedFunction(function, type)
            for full_name, function in functions.items()
            for suffix, type in _INPUTS[function.method].items()
        }
    )


def encode(tokenizer: Any, column: str | pc.Expression = "text", **options: Any) -> pc.Expression:
    """The ids of a column of any text type."""
    return _expression(tokenizer, "encode", column, options)


def count(tokenizer: Any, column: str | pc.Expression = "text", **options: Any) -> pc.Expression:
    """The number of ids in each row of a column of any text type."""
    return _expression(tokenizer, "count", column, options)


def decode(
    tokenizer: Any, column: str | pc.Expression = "input_ids", *, skip_special_tokens: bool = False
) -> pc.Expression:
    """The text of a column of any integer list type."""
    return _expression(tokenizer, "decode", column, {"skip_special_tokens": skip_special_tokens})


def _expression(
    tokenizer: Any, method: str, column: str | pc.Expression, options: dict[str, Any]
) -> pc.Expression:
    function = _TypedFunction(Function(tokenizer, method, options), _CASTS[method])
    name = f"arrowtok_{method}_{function.identity}"
    _registry.add({name: function})
    argument = pc.field(column) if isinstance(column, str) else column
    # PyArrow has no public way to name a registered function in an expression.
    return pc.Expression._call(name, [argument.cast(function.input_type)])


class _TypedFunction:
    """A function with one exact input type and one exact output type."""

    def __init__(self, function: Function, input_type: pa.DataType) -> None:
        self._run, self.method = function, function.method
        self.input_type, self.output_type = input_type, _OUTPUTS[self.method]
        options = sorted(function.options.items())
        described = repr([function.tokenizer.fingerprint, self.method, options])
        self.identity = hashlib.sha256(described.encode()).hexdigest()[:16]

    def __call__(self, column: pa.Array) -> pa.Array:
        if column.null_count == len(column):  # a scan's cast of the null type has no data buffer
            return pa.nulls(len(column), self.output_type)
        return self._run(column).cast(self.output_type)


class _Registry:
    """The functions that were registered with PyArrow, and the calls that are running."""

    def __init__(self) -> None:
        self._identities: dict[str, str] = {}
        self._exiting = False
        self._reset_threads()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._reset_threads)
        atexit.register(self._drain)

    def _reset_threads(self) -> None:
        self._changed, self._running = threading.Condition(), 0

    def add(self, functions: dict[str, _TypedFunction]) -> None:
        """Registers all functions or none. Registering a name twice corrupts PyArrow's memory."""
        with self._changed:
            new = {n: f for n, f in functions.items() if self._identities.get(n) != f.identity}
            if taken := sorted(new.keys() & pc.list_functions()):
                raise RegistrationError(
                    f"the compute function {taken[0]!r} exists already, with another tokenizer or "
                    "other options, and PyArrow cannot replace it; choose another name"
                )
            for name, function in new.items():
                summary = f"Tokenizer.{function.method} of arrowtok"
                pc.register_scalar_function(
                    self._track_calls(function),
                    name,
                    {"summary": summary, "description": f"{summary}. A null row stays null."},
                    {"column": function.input_type},
                    function.output_type,
                )
                self._identities[name] = function.identity

    def _track_calls(self, function: _TypedFunction) -> Callable[[pc.UdfContext, Any], pa.Array]:
        def call(context: pc.UdfContext, column: Any) -> pa.Array:
            self._add_running(+1)
            try:
                if self._exiting and threading.get_ident() != threading.main_thread().ident:
                    raise arrowtok.ArrowtokError("the scan was stopped because Python is exiting")
                is_scalar = isinstance(column, pa.Scalar)
                return function(pa.repeat(column, context.batch_length) if is_scalar else column)
            finally:
                self._add_running(-1)

        return call

    def _add_running(self, change: int) -> None:
        with self._changed:
            self._running += change
            self._changed.notify_all()

    def _drain(self) -> None:
        """Waits until scans have stopped calling.

        A scan reads ahead after `head()` has returned or its reader was dropped. If one of its
        threads is in Python when the interpreter shuts down, the process aborts.
        """
        with self._changed:
            self._exiting = True
            while self._identities and (self._changed.wait(_QUIET_SECONDS) or self._running):
                pass


_registry = _Registry()
