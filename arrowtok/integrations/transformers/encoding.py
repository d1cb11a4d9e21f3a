"""Encodes a batch for a `transformers` tokenizer, with our Encoder."""

import functools
import os
from collections.abc import Mapping
from itertools import chain
from typing import Any, NamedTuple

from arrowtok.core.columns.tables import IDS, SOURCE_ROW
from arrowtok.core.options.groups import BatchOptions
from arrowtok.core.options.values import parse_options
from arrowtok.core.small_batches import is_small_batch
from arrowtok.errors import ArrowtokError
from arrowtok.integrations.transformers import private_api
from arrowtok.integrations.transformers.batch_encoding import as_array, as_lists, row_lengths
from arrowtok.integrations.transformers.lazy_batch import BatchEncoding, Reencoders
from arrowtok.integrations.transformers.sync import (
    CallSettings,
    EncoderSync,
    Snapshot,
    UnsupportedError,
)

# A call costs us as much as MIN_CHARACTERS cost the backend, and a row costs it ROW_CHARACTERS.
MIN_CHARACTERS, ROW_CHARACTERS = 1000, 40
SAMPLE_ROWS, SAMPLE_LENGTH = 2, 200
_SEQUENCES = {list, tuple}
_SHARED_KEYWORDS = (
    "add_special_tokens", "is_split_into_words", "return_overflowing_tokens",
    "return_special_tokens_mask", "return_offsets_mapping",
)  # fmt: skip


def is_small(text: Any) -> bool:
    """Whether `text` is no valid input, or so small that the backend would encode it sooner."""
    if type(text) is str:
        return len(text) < MIN_CHARACTERS
    if type(text) not in _SEQUENCES:
        return True
    # Version 4 hands us one text as a batch, and then reads its Encoding.
    if private_api.TAKES_ROWS and len(text) == 1 and MIN_CHARACTERS:
        return True
    return len(text) * ROW_CHARACTERS < MIN_CHARACTERS and _size(text) < MIN_CHARACTERS


def _size(value: Any) -> int:
    if type(value) in _SEQUENCES:
        return sum(ROW_CHARACTERS + (len(v) if type(v) is str else _size(v)) for v in value)
    return len(value) if isinstance(value, str) else 0


class Batch(NamedTuple):
    """A copy of a call's texts, which may be encoded again later."""

    texts: list[Any]
    pairs: list[Any] | None
    is_single: bool

    @staticmethod
    def of(text: Any, pair: Any, is_split: bool) -> "Batch":
        is_single = type(text) is str or bool(is_split and text and type(text[0]) is str)
        if is_single and not private_api.TAKES_ROWS:
            pairs = _copy_rows([pair], is_split) if pair else None
            return Batch(_copy_rows([text], is_split), pairs, True)
        if pair is None and _are_pairs(text, is_split):
            text, pair = zip(*text, strict=True)
        if pair is not None and (type(pair) not in _SEQUENCES or len(pair) != len(text)):
            raise UnsupportedError("the texts and their pairs do not match")
        pairs = None if pair is None else _copy_rows(pair, is_split)
        return Batch(_copy_rows(text, is_split), pairs, False)

    def rows(self) -> list[Any]:
        """The texts, or the pairs of texts, as the backend takes them."""
        return self.texts if self.pairs is None else [*zip(self.texts, self.pairs, strict=True)]

    def sample(self) -> "Batch":
        texts, pairs = (
            [row[:SAMPLE_LENGTH] for row in rows[:SAMPLE_ROWS]]
            for rows in (self.texts, self.pairs or [])
        )
        return Batch(texts, pairs or None, self.is_single)


def _are_pairs(rows: Any, is_split: bool) -> bool:
    if not rows or type(rows[0]) not in _SEQUENCES:
        return False
    if is_split and not (rows[0] and type(rows[0][0]) in _SEQUENCES):
        return False
    return {*map(type, rows)} <= _SEQUENCES and {*map(len, rows)} == {2}


def _copy_rows(rows: Any, is_split: bool) -> list[Any]:
    """Copies rows of text. Refuses None and bytes, which are errors in `transformers`."""
    types = {*map(type, rows)}
    if is_split and types and types <= _SEQUENCES:
        if {*map(type, chain.from_iterable(rows))} <= {str}:
            return [*map(list, rows)]
    elif not is_split and types == {str}:
        return list(rows)
    raise UnsupportedError("the rows are not all of one plain type")


def encode(
    tokenizer: Any, sync: EncoderSync, text: Any, pair: Any, passed: Mapping[str, Any]
) -> Any:
    """Encodes as the tokenizer's own method would, or raises UnsupportedError."""
    if (keywords := private_api.with_defaults(passed)) is None:
        raise UnsupportedError("an argument is not known")
    batch = Batch.of(text, pair, keywords["is_split_into_words"])
    snapshot = sync.snapshot(lambda: _size(text))
    call = _Call(tokenizer, snapshot, keywords)
    call.check_against_original(batch)
    return call.result(batch, warns=True)


class _Call:
    """One call of a tokenizer, with its keywords translated to our options."""

    def __init__(self, tokenizer: Any, snapshot: Snapshot, keywords: dict[str, Any]) -> None:
        """Leaves the backend with the settings that the original would have set."""
        self._tokenizer, self._snapshot, self._keywords = tokenizer, snapshot, keywords
        backend, splits = tokenizer.backend_tokenizer, keywords["split_special_tokens"]
        length_keywords = {name: keywords[name] for name in private_api.LENGTH_KEYWORDS}
        tokenizer.set_truncation_and_padding(**length_keywords)
        splits = tokenizer.split_special_tokens if splits is None else splits
        if backend.encode_special_tokens != splits:
            backend.encode_special_tokens = splits
        self._settings = CallSettings.of(backend)
        self._options = parse_options(BatchOptions, self._translate_options())

    def _translate_options(self) -> dict[str, Any]:
        (truncation, padding, splits), keywords = self._settings, self._keywords
        options = {name: keywords[name] for name in _SHARED_KEYWORDS}
        for column in "token_type_ids", "attention_mask":
            if (is_wanted := keywords[f"return_{column}"]) is None:
                is_wanted = column in self._tokenizer.model_input_names
            options[f"return_{column}"] = is_wanted
        options |= {"split_special_tokens": splits, "truncation": False, "backend": "threads"}
        if os.environ.get("TOKENIZERS_PARALLELISM", "").lower() in ("false", "0", "off", "no"):
            options["n_jobs"] = 1
        if truncation:
            options["truncation"] = truncation["strategy"]
            options["truncation_side"] = truncation["direction"]
            options["max_length"] = truncation["max_length"]
            options["stride"] = truncation["stride"]
            # The backend makes overflow rows even if they are not returned, which may fail.
            if truncation["stride"] and not options["return_overflowing_tokens"]:
                raise UnsupportedError("there is a stride without overflowing tokens")
        if padding:
            options["padding"] = "longest" if padding["length"] is None else "max_length"
            options["padding_side"], options["pad_token"] = padding["direction"], padding["pad_id"]
            options["pad_to_multiple_of"] = padding["pad_to_multiple_of"]
            if padding["length"] is not None:
                options["max_length"] = padding["length"]
            if padding["pad_type_id"] and options["return_token_type_ids"]:
                raise UnsupportedError("padding has a token type of its own")
        return options

    def check_against_original(self, batch: Batch) -> None:
        """Compares a sample with the original, once for each set of options.

        A release may change what its method does, and keep the signature.
        """
        kept = {n: v for n, v in self._options.items() if n not in ("max_length", "stride")}
        returned = self._keywords["return_tensors"], self._keywords["return_length"]
        key = *kept.items(), *returned, batch.pairs is None, batch.is_single
        if (matches := self._snapshot.matches_original.get(key)) is None:
            sample = batch.sample()
            ours = self.result(sample, warns=False)
            text, pair = sample.rows(), None
            if batch.is_single:
                text, pair = sample.texts[0], sample.pairs and sample.pairs[0]
            quiet = self._keywords | {"verbose": False}
            theirs = private_api.call_original_encode(self._tokenizer, text, pair, quiet)
            matches = _comparable(ours) == _comparable(theirs)
            self._snapshot.matches_original[key] = matches
        if not matches:
            raise UnsupportedError("transformers gave another result for a sample")

    def result(self, batch: Batch, warns: bool) -> Any:
        """Encodes a batch as a `transformers.BatchEncoding`."""
        keywords, tensors = self._keywords, self._keywords["return_tensors"]
        columns, lengths = self._columns(batch)
        limit = self._tokenizer.model_max_length
        if warns and max(lengths) > limit:
            first = next(length for length in lengths if length > limit)
            private_api.warn_of_length(self._tokenizer, first, keywords)
        is_matrix = tensors in ("np", "pt") and 0 < min(lengths) == max(lengths)
        if is_matrix:
            columns = {name: _tensor(name, column, tensors) for name, column in columns.items()}
        elif batch.is_single and tensors is None and not self._options["return_overflowing_tokens"]:
            rows = {n: v if isinstance(v, list) else as_lists(n, v) for n, v in columns.items()}
            columns = {name: v if name == "length" else v[0] for name, v in rows.items()}
        reencoders = Reencoders(
            functools.partial(self._encodings, batch),
            functools.cache(functools.partial(self._trace, batch)),
        )
        result = BatchEncoding.lazy(columns, reencoders, 1 if batch.pairs is None else 2)
        return result if tensors is None or is_matrix else result.convert_to_tensors(tensors)

    def _columns(self, batch: Batch) -> tuple[dict[str, Any], list[int]]:
        """Returns the columns, in Arrow or as lists if that is quicker, and the rows' lengths."""
        encoder, layout = self._snapshot.encoder, self._snapshot.layout(self._options)
        wants_lists = self._keywords["return_tensors"] is None
        columns: dict[str, Any]
        if layout and wants_lists and batch.pairs is None and is_small_batch(batch.texts):
            columns = layout.columns(encoder, batch.texts)
            lengths = [*map(len, columns[IDS])]
        else:
            columns = encoder.encode_columns(batch.texts, batch.pairs, self._options)
            lengths = row_lengths(columns[IDS]).tolist()
        if self._keywords["return_length"]:
            columns = {**columns, "length": lengths}
        if SOURCE_ROW in columns:  # which comes last
            columns[SOURCE_ROW] = columns.pop(SOURCE_ROW)
        return columns, lengths

    def _encodings(self, batch: Batch) -> list[Any]:
        options = self._options
        is_split, add_special = options["is_split_into_words"], options["add_special_tokens"]
        found = self._snapshot.encodings(batch.rows(), self._settings, is_split, add_special)
        if not options["return_overflowing_tokens"]:
            return found
        return [row for first in found for row in (first, *first.overflowing)]

    def _trace(self, batch: Batch) -> dict[str, Any] | None:
        options = self._options | {"return_word_ids": True, "return_sequence_ids": True}
        try:
            return self._snapshot.encoder.encode_columns(batch.texts, batch.pairs, options)
        except ArrowtokError:
            return None


def _tensor(name: str, column: Any, tensor_type: str) -> Any:
    array = as_array(name, column)
    if tensor_type == "np":
        return array
    import torch

    return torch.tensor(array)


def _comparable(result: Any) -> list[Any]:
    return [
        (name, type(v), *((v.dtype, repr(v.tolist())) if hasattr(v, "dtype") else [v]))
        for name, v in result.items()
    ] + [result.n_sequences]
