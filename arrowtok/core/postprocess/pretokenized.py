"""Encodes texts that come as lists of words. As in `tokenizers`, each word is encoded alone."""

import functools
from typing import Any

import numpy as np
import pyarrow as pa

from arrowtok.core.columns import compute as pc
from arrowtok.core.columns import layout, texts
from arrowtok.core.columns.layout import Column, Mask
from arrowtok.core.jobs.runner import Runner
from arrowtok.core.jobs.work import Tokens
from arrowtok.core.options.groups import WorkerOptions
from arrowtok.engine.engine import Engine
from arrowtok.engine.interfaces import Texts
from arrowtok.engine.worker import Operation
from arrowtok.errors import InputError, InputTypeError, RowError
from arrowtok.kernels.arrays import Int64s, as_bytes
from arrowtok.util.messages import is_available, option


def _not_words_error(detail: str) -> InputTypeError:
    rule = f"with {option('is_split_into_words', True)}, each row must be a list of str"
    return InputTypeError(f"{rule}{detail}")


def is_words(data_type: pa.DataType) -> bool:
    """Whether the type is a list of strings."""
    return pa.types.is_null(data_type) or (
        layout.is_list(data_type) and texts.is_text(data_type.value_type)
    )


def as_column(rows: Any) -> Column:
    if (column := layout.import_column(rows)) is not None:
        return column
    try:
        rows = list(rows)
        if not any(isinstance(row, str | bytes) for row in rows):  # Arrow would list their letters
            return pa.array(rows, pa.large_list(pa.large_string()))
    except (*layout.BAD_DATA_ERRORS, TypeError, UnicodeError) as error:
        raise _not_words_error(f" ({str(error)!a:.100})") from None
    raise _not_words_error(", and not one str")


def run(
    runner: Runner, operation: Operation, column: Column, options: WorkerOptions
) -> tuple[Tokens, Mask | None]:
    """Runs an operation on every word, and returns the tokens by row and the valid rows."""
    if not is_words(column.type):
        raise _not_words_error(f", but the type is {str(column.type)!r:.200}")
    column = column.cast(pa.list_(pa.string())) if pa.types.is_null(column.type) else column
    for chunk in layout.flatten_chunks([column]):
        layout.check(chunk, full=True)
    lengths = layout.list_lengths(column)
    firsts, words = layout.lengths_to_offsets(lengths), pc.list_flatten(column)
    try:
        if words.null_count:
            raise RowError(int(np.argmax(words.is_null())), "a word is null; leave it out")
        tokens = runner.run(texts.read(words), operation, options["n_jobs"], options["backend"])
    except RowError as error:
        raise RowError(int(firsts.searchsorted(error.row, "right")) - 1, error.problem) from None
    if _needs_spaces(runner.engine):
        _require_spaces(words, firsts)
    if operation.kind == "offsets":
        numbers = np.arange(len(words)) - np.repeat(firsts[:-1], lengths)
        tokens = tokens._replace(words=np.repeat(numbers, tokens.counts).astype(np.int32))
    valid = np.asarray(column.is_valid()) if column.null_count else None
    return tokens._replace(counts=np.diff(layout.lengths_to_offsets(tokens.counts)[firsts])), valid


@functools.lru_cache(16)
def _needs_spaces(engine: Engine) -> bool:
    """Whether the ids spell out the space between two words, and a word alone does not get one."""

    def ids(*parts: str) -> list[int]:
        rows = Texts(as_bytes("".join(parts).encode()), np.cumsum([0, *map(len, parts)]))
        return engine.encode_with_offsets(rows).ids.tolist()

    try:
        return ids("a", "b") != ids("a b") == ids("a", " b")
    except RowError:  # it has no token for a space
        return False


def _require_spaces(words: Column, firsts: Int64s) -> None:
    """Raises if a row has several words and none of them brings a space of its own."""
    is_spaced = np.asarray(pc.match_substring_regex(words.cast(pa.large_string()), r"^\s|\s$"))
    spaces = np.diff(layout.lengths_to_offsets(is_spaced.astype(np.int64))[firsts])
    if ((np.diff(firsts) > 1) & (spaces == 0)).any():
        advice = "put a space before each word"
        if is_available("add_prefix_space"):
            advice = f"load it with {option('add_prefix_space', True)}, or {advice}"
        raise InputError(
            f"with {option('is_split_into_words', True)}, this tokenizer would join the words "
            f"without their spaces; {advice}"
        )
