"""The validated options of a call, and what follows from them.

Options are read by subscript, as in `options["max_length"]`. A function annotates the group that
it needs, so mypy checks each name and type, and accepts any larger group in its place.
"""

import functools
from collections.abc import Mapping
from typing import Any, TypeVar, cast

from arrowtok.core.options.declaration import check_known_options, get_declarations
from arrowtok.core.options.groups import (
    BatchOptions,
    ChatOptions,
    EncodeOptions,
    LengthOptions,
    Options,
    Padding,
    PairOptions,
    Truncation,
)
from arrowtok.errors import InputError, InputTypeError
from arrowtok.util.messages import option

Group = TypeVar("Group", bound=Mapping[str, object])

DEFAULT_TOKENIZER = "openai-community/gpt2"  # code that falls back on it logs a notice
_DEFAULT_VALUES = {name: field.spec.default for name, field in get_declarations(Options).items()}


class _Values(dict[str, Any]):
    """An immutable, hashable dict of options that stores only the values that are not defaults."""

    __missing__ = _DEFAULT_VALUES.__getitem__

    def __or__(self, values: Any) -> Any:
        return _Values(
            (name, value)
            for name, value in sorted({**self, **values}.items())
            if type(value) is not type(default := _DEFAULT_VALUES[name]) or value != default
        )

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(tuple(self.values()))

    def __reduce__(self) -> tuple[Any, ...]:
        return _Values, (dict(self),)

    __setitem__ = __delitem__ = __ior__ = update = pop = setdefault = None  # type: ignore[assignment]


DEFAULTS = cast(Options, _Values())
"""Change options with `|`, as in `DEFAULTS | {"dtype": "uint16"}`."""


def parse_options(group: Any, keywords: Mapping[str, Any]) -> Options:
    """Validates a caller's keywords, which must all belong to `group`."""
    try:
        hash(tuple(keywords.values()))
    except TypeError:
        return _parse(group, **keywords)
    return _parse_cached(group, **keywords)


def _parse(group: Any, /, **keywords: Any) -> Options:
    if group is EncodeOptions:
        table_only = (
            keywords.keys() & get_declarations(BatchOptions).keys() - get_declarations(group).keys()
        )
        if table_only:
            raise InputTypeError(
                f"{min(table_only)} needs a table: use tok.encode_batch(table, ...)"
            )
    check_known_options(keywords, group)
    options = updated(
        DEFAULTS, {n: get_declarations(group)[n].validate(v) for n, v in keywords.items()}
    )
    if options["n_jobs"] == 0:
        raise InputError(
            f"{option('n_jobs', 0)} leaves no worker: pass {option('n_jobs', 1)} for one, "
            "or -1 for every core"
        )
    return options


# A bare `dataset.map` passes the same keywords for every row.
_parse_cached = functools.lru_cache(maxsize=128, typed=True)(_parse)


def updated(options: Group, values: Mapping[str, Any]) -> Group:
    """Returns `options | values`, for names that are known only at run time."""
    return cast(Any, options) | values


def select(options: Mapping[str, Any], group: Any) -> dict[str, Any]:
    """Returns the value of every option in `group`, defaults included."""
    return {name: options[name] for name in get_declarations(group)}


def has_labels(options: ChatOptions) -> bool:
    """Whether the rows are conversations or completions, rather than plain text."""
    columns = options["messages_column"], options["prompt_column"]
    return bool(options["chat"]) or columns != (None, None)


def required_columns(options: BatchOptions) -> dict[str, str]:
    """Returns the input columns that must exist, by the option that names each."""
    named = {
        key: name
        for key, name in options.items()
        if key.endswith("_column") and key != "output_column" and isinstance(name, str)
    }
    if options["tools_column"] == "":
        del named["tools_column"]
    return named if has_labels(options) else {"column": options["column"]} | named


def ids_column(options: PairOptions) -> str:
    """Returns the name of the output column of token ids."""
    return options["output_column"] or "input_ids"


def truncation_strategy(options: LengthOptions) -> Truncation:
    """Resolves `truncation` to a strategy. As in transformers, max_length alone switches it on."""
    truncation = options["truncation"]
    if truncation is None:
        truncation = options["max_length"] is not None and options["padding"] is False
    return "longest_first" if truncation is True else truncation or "do_not_truncate"


def padding_strategy(options: LengthOptions) -> Padding:
    """Resolves `padding`, which may be a boolean, to a strategy."""
    padding = options["padding"]
    return "longest" if padding is True else padding or "do_not_pad"
