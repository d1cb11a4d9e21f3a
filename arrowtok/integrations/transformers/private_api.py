"""The private API of `transformers` and `tokenizers` that arrowtok uses.

If something here is not as expected, the tokenizer's own methods answer. Besides, the first call
with each set of options is compared with theirs. tests/integrations pins each assumption.
"""

import ctypes
import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

import tokenizers
import transformers

FAST_TOKENIZER: Any = (
    getattr(transformers, "TokenizersBackend", None) or transformers.PreTrainedTokenizerFast
)
# Version 4 joins texts with their pairs first, and has a method for batches.
TAKES_ROWS = "_batch_encode_plus" in vars(FAST_TOKENIZER)
ENCODE = "_batch_encode_plus" if TAKES_ROWS else "_encode_plus"
ENCODINGS, N_SEQUENCES = "_encodings", "_n_sequences"  # attributes of a BatchEncoding
_WARN = "_eventual_warn_about_too_long_sequence"
ENCODING_METHODS = "_convert_encoding", _WARN, "set_truncation_and_padding"  # that ENCODE calls
DECODING_METHODS = "_decode", "decode", "batch_decode"
DECODE_TAKES_BATCHES = not TAKES_ROWS

LENGTH_KEYWORDS = (
    "padding_strategy", "truncation_strategy", "max_length", "stride", "pad_to_multiple_of",
    "padding_side",
)  # fmt: skip
_KEYWORDS = {
    *LENGTH_KEYWORDS, "add_special_tokens", "is_split_into_words", "split_special_tokens",
    "verbose", "return_tensors", "return_token_type_ids", "return_attention_mask", "return_length",
    "return_overflowing_tokens", "return_special_tokens_mask", "return_offsets_mapping",
}  # fmt: skip
_INERT_IF_FALSE = {"sanitize_control_tokens"}
_TEXTS = ["batch_text_or_text_pairs"] if TAKES_ROWS else ["text", "text_pair"]


def find_incompatibility() -> str | None:
    """Says why the installed libraries cannot be accelerated, or returns None if they can."""
    has_methods = all(
        hasattr(FAST_TOKENIZER, name) for name in (ENCODE, *ENCODING_METHODS, *DECODING_METHODS)
    )
    has_fields = {ENCODINGS, N_SEQUENCES, "data"} == vars(transformers.BatchEncoding()).keys()
    if not (has_methods and has_fields and _encode_defaults()):
        return f"the private methods of transformers {transformers.__version__} are not known"
    if not _identities_work():
        return f"edits to a backend of tokenizers {tokenizers.__version__} cannot be seen"
    return None


@functools.cache
def _encode_defaults() -> dict[str, Any] | None:
    """The defaults of ENCODE's keywords, or None if its signature is not the known one."""
    _, *parameters = inspect.signature(getattr(FAST_TOKENIZER, ENCODE)).parameters.values()
    named = {p.name: p.default for p in parameters if p.kind is not p.VAR_KEYWORD}
    if list(named)[: len(_TEXTS)] != _TEXTS or named.keys() != _KEYWORDS.union(_TEXTS):
        return None
    return {name: named[name] for name in _KEYWORDS}


def with_defaults(keywords: Mapping[str, Any]) -> dict[str, Any] | None:
    """The keywords of a call to ENCODE with their defaults, or None if one is not known."""
    for name in keywords.keys() - _KEYWORDS:
        if name not in _INERT_IF_FALSE or keywords[name]:
            return None
    return {
        name: keywords.get(name, default) for name, default in (_encode_defaults() or {}).items()
    }


def override_encoding(
    mixin: Any,
    is_small: Callable[[Any], bool],
    encode: Callable[[Any, Any, Any, dict[str, Any]], Any],
) -> None:
    """Gives `mixin` the method ENCODE. `encode` returns None to leave a call to the original."""

    def method(self: Any, *arguments: Any, **keywords: Any) -> Any:
        text = arguments[0] if arguments else keywords.get(_TEXTS[0])
        if len(arguments) <= 1 and not is_small(text):
            rest = {name: value for name, value in keywords.items() if name not in _TEXTS}
            if (result := encode(self, text, keywords.get("text_pair"), rest)) is not None:
                return result
        return getattr(super(mixin, self), ENCODE)(*arguments, **keywords)

    setattr(mixin, ENCODE, method)


def call_original_encode(tokenizer: Any, text: Any, pair: Any, keywords: Mapping[str, Any]) -> Any:
    return getattr(FAST_TOKENIZER, ENCODE)(tokenizer, *[text, pair][: len(_TEXTS)], **keywords)


def warn_of_length(tokenizer: Any, length: int, keywords: Mapping[str, Any]) -> None:
    """Lets the tokenizer give its own warning about a row that is too long for the model."""
    getattr(tokenizer, _WARN)([0] * length, keywords["max_length"], keywords["verbose"])


def cleans_up_bpe(tokenizer: Any) -> bool:
    """Whether a BPE tokenizer cleans up spaces when asked to. Recent versions do not."""
    name = "clean_up_tokenization_spaces_for_bpe_even_though_it_will_corrupt_output"
    return getattr(tokenizer, name, True)


def identity(component: Any) -> bytes:
    """Identifies a live model or normalizer without serializing it.

    A backend gives a new Python object at each access. Its first two words hold the address of
    the Rust object that they all share.
    """
    size = min(type(component).__basicsize__ - object.__basicsize__, 16)
    return ctypes.string_at(id(component) + object.__basicsize__, size)


@functools.cache
def _identities_work() -> bool:
    """Checks that `identity` is stable, and tells equal components apart."""
    backends = [tokenizers.Tokenizer(tokenizers.models.BPE()) for _ in range(2)]
    for backend in backends:
        backend.normalizer = tokenizers.normalizers.NFC()
    found = [[identity(b.model), identity(b.normalizer)] for b in backends * 2]
    are_distinct = len({*found[0], *found[1]}) == 4
    return are_distinct and found[:2] == found[2:] and hasattr(backends[0], "__dict__")
