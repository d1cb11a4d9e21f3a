"""The keyword options of encoding. docs/python.md describes each."""

import dataclasses
import datetime
import difflib
import functools
import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict, get_args, get_origin, get_type_hints

from arrowtok.errors import InputError, InputTypeError

Side = Literal["left", "right"]
Backend = Literal["auto", "threads", "processes"]
Truncation = Literal["longest_first", "only_first", "only_second", "do_not_truncate"]
Padding = Literal["longest", "max_length", "do_not_pad"]
Unlabeled = Literal["keep", "drop", "error"]


class EncodeOptions(TypedDict, total=False):
    """The options that make sense for one column of ids."""

    add_special_tokens: bool
    split_special_tokens: bool | None
    append_eos: bool
    eos_token: str | int | None
    truncation: bool | Truncation | None
    truncation_side: Side | None
    max_length: int | None
    padding: bool | Padding
    padding_side: Side | None
    pad_to_multiple_of: int | None
    pad_token: str | int | None
    n_jobs: int | None
    backend: Backend


class ChatOnlyOptions(TypedDict, total=False):
    """The options of conversations and completions, which docs/chat.md describes."""

    chat: bool
    messages_column: str | None
    prompt_column: str | None
    completion_column: str | None
    chat_template: str | os.PathLike[str] | None
    chat_template_kwargs: Mapping[str, Any] | None
    tools: Sequence[Mapping[str, Any]] | None
    tools_column: str | None
    documents: Sequence[Mapping[str, Any]] | None
    documents_column: str | None
    template_date: str | datetime.date | None
    unlabeled: Unlabeled


class TextOptions(EncodeOptions, total=False):
    """The options for text in tables."""

    column: str
    pair_column: str | None
    stride: int
    return_overflowing_tokens: bool
    return_attention_mask: bool | None
    return_token_type_ids: bool | None
    return_special_tokens_mask: bool
    return_offsets_mapping: bool
    return_word_ids: bool


class BatchOptions(TextOptions, ChatOnlyOptions, total=False):
    """All options, for calls that take and return tables."""


_TYPES = get_type_hints(TextOptions)
_NAMES = sorted(BatchOptions.__optional_keys__)
_LOWEST = {"max_length": 0, "stride": 0, "pad_to_multiple_of": 1, "eos_token": 0, "pad_token": 0}
_HIGHEST = (1 << 31) - 1


@dataclasses.dataclass(frozen=True)
class Options:
    """Valid options, as the user gave them. None leaves the choice to the tokenizer."""

    column: str = "text"
    pair_column: str | None = None
    add_special_tokens: bool = True
    split_special_tokens: bool | None = None
    append_eos: bool = False
    eos_token: str | int | None = None
    truncation: bool | Truncation | None = None
    truncation_side: Side | None = None
    max_length: int | None = None
    stride: int = 0
    padding: bool | Padding = False
    padding_side: Side | None = None
    pad_to_multiple_of: int | None = None
    pad_token: str | int | None = None
    return_overflowing_tokens: bool = False
    return_attention_mask: bool | None = None
    return_token_type_ids: bool | None = None
    return_special_tokens_mask: bool = False
    return_offsets_mapping: bool = False
    return_word_ids: bool = False
    n_jobs: int | None = None
    backend: Backend = "auto"

    @staticmethod
    def of(**keywords: Any) -> "Options":
        try:
            hash(tuple(keywords.values()))
        except TypeError:
            return _validated(**keywords)
        return _remembered(**keywords)

    @staticmethod
    def for_one_column(**keywords: Any) -> "Options":
        for name in keywords:
            if name in _NAMES and name not in EncodeOptions.__optional_keys__:
                raise InputTypeError(f"{name} needs a table: use tok.encode_batch(table, ...)")
        return Options.of(**keywords)

    @property
    def truncation_strategy(self) -> Truncation:
        # As in transformers, max_length alone switches truncation on.
        implied = self.truncation is None and self.max_length is not None and self.padding is False
        if self.truncation is True or implied:
            return "longest_first"
        return self.truncation or "do_not_truncate"

    @property
    def padding_strategy(self) -> Padding:
        return "longest" if self.padding is True else self.padding or "do_not_pad"


def _validated(**keywords: Any) -> Options:
    options = Options(**{name: _checked(name, value) for name, value in keywords.items()})
    if options.n_jobs == 0:
        raise InputError("n_jobs=0 leaves no worker: pass n_jobs=1 for one, or -1 for every core")
    return options


# A bare `dataset.map` passes the same keywords for every row.
_remembered = functools.lru_cache(maxsize=128, typed=True)(_validated)


def _checked(name: str, value: Any) -> Any:
    if name in ChatOnlyOptions.__optional_keys__:
        raise InputTypeError(f"{name} is not taken here: use tok.encode_chat or tok.encode_batch")
    if name not in _TYPES:
        close = difflib.get_close_matches(name, _NAMES, n=1, cutoff=0.75)
        advice = f"did you mean {close[0]}?" if close else f"there are: {', '.join(_NAMES)}"
        raise InputTypeError(f"unknown option {name!r}; {advice}")
    kinds, choices = _allowed(_TYPES[name])
    if getattr(value, "ndim", None) == 0:  # a scalar of NumPy's
        value = value.item()
    if isinstance(value, str) and value in choices:
        return choices[choices.index(value)]  # transformers' enums equal their text
    if type(value) not in kinds:
        names = {bool: "True, False", int: "an integer", str: "a str", type(None): "None"}
        wanted = ", ".join([*map(repr, choices), *(names[kind] for kind in kinds)])
        error = InputError if choices and isinstance(value, str) else InputTypeError
        raise error(f"{name}={value!r:.60} is not allowed; it takes {wanted}")
    if type(value) is int and name in _LOWEST and not _LOWEST[name] <= value <= _HIGHEST:
        raise InputError(f"{name}={value} is not between {_LOWEST[name]} and {_HIGHEST}")
    return value


def _allowed(annotation: Any) -> tuple[list[type], list[str]]:
    """The types and the literal texts that an annotation admits."""
    is_union = get_origin(annotation) not in (None, Literal)
    members = get_args(annotation) if is_union else [annotation]
    kinds = [member for member in members if isinstance(member, type)]
    return kinds, [choice for member in members for choice in get_args(member)]
