"""The methods and attributes of a Tokenizer that follow the interface of `transformers`."""

import os
from collections.abc import Iterable
from typing import Any, Unpack

from arrowtok.core.columns.id_lists import as_single_row
from arrowtok.core.encoder import Encoder
from arrowtok.core.options.declaration import check_bool, document_options
from arrowtok.core.options.groups import BatchOptions, CallOptions
from arrowtok.core.options.values import parse_options
from arrowtok.core.postprocess import templates
from arrowtok.core.vocabulary import Vocabulary
from arrowtok.errors import InputTypeError
from arrowtok.integrations.transformers.batch_encoding import BatchEncoding
from arrowtok.loading.tokenizer_metadata import TokenizerMetadata
from arrowtok.tokenizer import call
from arrowtok.tokenizer.attributes import Attributes, get_attributes
from arrowtok.tokenizer.padding import pad_rows

NO_LIMIT = int(1e30)  # as `transformers` spells it
_SPACED_PUNCTUATION = " .", " ?", " !", " ,", " ' ", " n't", " 'm", " 's", " 've", " 're"


class ImmutableError(InputTypeError, AttributeError):
    """An attribute of a Tokenizer was assigned. Callers catch that as either base class."""


def _token_property(role: str) -> Any:
    return property(lambda self: self._attributes.tokens.get(role), doc="None if there is none.")


def _id_property(role: str) -> Any:
    return property(lambda self: self._attributes.ids.get(role), doc="None if there is none.")


def _setting_property(name: str) -> Any:
    return property(lambda self: getattr(self._encoder.engine.settings, name))


class TransformersCompat:
    """The base of Tokenizer that has the methods and attributes named as in `transformers`."""

    __slots__ = ()
    _encoder: Encoder

    bos_token, bos_token_id = _token_property("bos"), _id_property("bos")
    eos_token, eos_token_id = _token_property("eos"), _id_property("eos")
    unk_token, unk_token_id = _token_property("unk"), _id_property("unk")
    sep_token, sep_token_id = _token_property("sep"), _id_property("sep")
    pad_token, pad_token_id = _token_property("pad"), _id_property("pad")
    cls_token, cls_token_id = _token_property("cls"), _id_property("cls")
    mask_token, mask_token_id = _token_property("mask"), _id_property("mask")
    padding_side, truncation_side = (
        _setting_property("padding_side"),
        _setting_property("truncation_side"),
    )

    def __setattr__(self, name: str, value: Any) -> None:
        if not name.startswith("_"):
            option = name.removesuffix("_id")
            raise ImmutableError(
                f"a Tokenizer is immutable, so {name} cannot be set; if arrowtok.load takes "
                f"{option}=..., pass it there"
            )
        object.__setattr__(self, name, value)

    @property
    def _attributes(self) -> Attributes:
        return get_attributes(self._encoder.source)

    @property
    def _vocabulary(self) -> Vocabulary:
        return Vocabulary.of(self._encoder.source)

    @property
    def name_or_path(self) -> str:
        return self._encoder.source.name

    @property
    def model_max_length(self) -> int:
        return self._encoder.engine.settings.model_max_length or NO_LIMIT

    @property
    def model_input_names(self) -> list[str]:
        return list(self._attributes.input_names)

    @property
    def chat_template(self) -> str | dict[str, str] | None:
        """The chat template, a dict by name if there are several, or None."""
        by_name = TokenizerMetadata.from_bytes(self._encoder.source.chat).templates
        return by_name["default"] if by_name.keys() == {"default"} else by_name or None

    @property
    def special_tokens_map(self) -> dict[str, str]:
        return {f"{role}_token": token for role, token in self._attributes.tokens.items()}

    @property
    def all_special_tokens(self) -> list[str]:
        return list(self._attributes.special_tokens)

    @property
    def all_special_ids(self) -> list[int]:
        return self.convert_tokens_to_ids(self.all_special_tokens)

    def __len__(self) -> int:
        return self._encoder.engine.vocab_size

    def get_vocab(self) -> dict[str, int]:
        return dict(self._vocabulary.ids)

    def token_to_id(self, token: str) -> int | None:
        return self._vocabulary.ids.get(token)

    def id_to_token(self, id: int) -> str | None:
        return (self._vocabulary.token(int(id)) or None) if 0 <= id < len(self) else None

    def convert_tokens_to_ids(self, tokens: Any) -> Any:
        """Looks up one token or a list. A token outside the vocabulary gives `unk_token_id`."""
        if tokens is None:
            return None
        if isinstance(tokens, str):
            return self._vocabulary.ids.get(tokens, self.unk_token_id)
        return [self.convert_tokens_to_ids(token) for token in tokens]

    def convert_ids_to_tokens(self, ids: Any, skip_special_tokens: bool = False) -> Any:
        """Looks up one id or a list. An id that no token has gives None."""
        if not isinstance(ids := ids.tolist() if hasattr(ids, "tolist") else ids, Iterable):
            return self.id_to_token(ids)
        skipped = set(self.all_special_ids if skip_special_tokens else ())
        return [self.id_to_token(id) for id in ids if id not in skipped]

    def num_special_tokens_to_add(self, pair: bool = False) -> int:
        return templates.count_special_tokens(self._encoder.engine.post_processor, pair)

    def get_special_tokens_mask(
        self,
        token_ids_0: list[int],
        token_ids_1: None = None,
        already_has_special_tokens: bool = False,
    ) -> list[int]:
        if token_ids_1 is not None or not already_has_special_tokens:
            raise InputTypeError(
                "get_special_tokens_mask takes one encoded row, and already_has_special_tokens=True"
            )
        special = set(self.all_special_ids)
        return [int(id in special) for id in token_ids_0]

    @document_options(CallOptions)
    def __call__(
        self,
        text: Any = None,
        text_pair: Any = None,
        text_target: Any = None,
        text_pair_target: Any = None,
        **options: Unpack[CallOptions],
    ) -> BatchEncoding:
        """Encodes a text or a batch, with the defaults, keys and values of `transformers`."""
        return call.call(
            self._encoder, (text, text_pair), (text_target, text_pair_target), {**options}
        )

    def tokenize(
        self, text: Any, pair: Any = None, add_special_tokens: bool = False, **options: Any
    ) -> list[str]:
        return self(text, pair, add_special_tokens=add_special_tokens, **options).tokens()

    def convert_tokens_to_string(self, tokens: list[str]) -> str:
        return self.batch_decode([self.convert_tokens_to_ids(tokens)], False, False)[0]

    def pad(
        self,
        encoded_inputs: Any,
        padding: Any = True,
        max_length: int | None = None,
        pad_to_multiple_of: int | None = None,
        padding_side: str | None = None,
        return_attention_mask: bool | None = None,
        return_tensors: str | None = None,
        verbose: bool = True,
    ) -> BatchEncoding:
        """Pads one encoded row, a list of them, or a mapping of columns."""
        keywords = {
            "padding": padding,
            "max_length": max_length,
            "pad_to_multiple_of": pad_to_multiple_of,
            "padding_side": padding_side,
            "return_attention_mask": return_attention_mask,
        }
        options = parse_options(BatchOptions, keywords)
        return pad_rows(self._encoder, encoded_inputs, options, return_tensors)

    def batch_decode(
        self,
        sequences: Any,
        skip_special_tokens: bool = False,
        clean_up_tokenization_spaces: bool | None = None,
    ) -> list[str]:
        """Decodes each row to a str, skipping -100 and any other id that no token has."""
        rows = sequences if (row := as_single_row(sequences)) is None else [row]
        skips = check_bool("skip_special_tokens", skip_special_tokens)
        texts = self._encoder.decode(rows, skips, True).to_pylist()
        return [self._clean_up_spaces(text, clean_up_tokenization_spaces) for text in texts]

    def _clean_up_spaces(self, text: str, requested: bool | None) -> str:
        """Applies clean_up_tokenization_spaces, which `transformers` ignores for BPE."""
        attributes = self._attributes
        cleans_up = attributes.cleans_up if requested is None else requested
        if text and cleans_up and not attributes.is_bpe:
            for spaced in _SPACED_PUNCTUATION:
                text = text.replace(spaced, spaced.strip())
        return text

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Writes a folder that arrowtok and `transformers` load with the same ids and templates."""
        from arrowtok.tokenizer import saving

        saving.save(self._encoder.source, folder)
