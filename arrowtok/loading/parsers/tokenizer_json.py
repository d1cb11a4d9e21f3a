"""Parses tokenizer.json exactly as `tokenizers` does, quirks included."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar, get_args

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from arrowtok.errors import TokenizerError
from arrowtok.loading import spec
from arrowtok.loading.errors import check_merge_count, check_vocab_size, describe_error

Decoded = TypeVar("Decoded")

MAX_NESTING = 64  # of Sequences; the JSON reader of `tokenizers` stops there too
_POWERS_OF_TEN = [float(f"1e{exponent}") for exponent in range(309)]
_MODELS: dict[str, Any] = {
    model.__name__: model for model in (spec.BPE, spec.WordPiece, spec.WordLevel, spec.Unigram)
}


class Stage(NamedTuple):
    """How `tokenizers` recognizes the components of one stage, such as the normalizer."""

    name: str
    union: Any  # of the components that it may hold
    members: str  # the field in which a Sequence lists its components
    shapes: dict[str, str]  # the fields by which a component is known, tried in this order
    trusts_type: bool = True  # else a shape that fits overrules "type"

    def parse(self, value: Any) -> Any:
        """Converts the stage's decoded JSON to components of a Spec."""
        if value is None:
            return None
        try:
            return msgspec.convert(self._add_types(value, 0), self.union)
        except msgspec.ValidationError as error:
            raise TokenizerError(f"malformed {self.name}: {describe_error(error)}") from None

    def _add_types(self, value: Any, depth: int) -> dict[str, Any]:
        """Gives a component and its members their true "type", which older files leave out."""
        if not isinstance(value, dict):
            raise TokenizerError(f"malformed {self.name}: each component must be a JSON object")
        if depth > MAX_NESTING:
            raise TokenizerError(f"malformed {self.name}: Sequences are nested too deeply")
        known = [member.__struct_config__.tag for member in get_args(self.union)]
        tag = value.get("type")
        if tag not in known or not self.trusts_type:
            fitting = (t for t, fields in self.shapes.items() if value.keys() >= {*fields.split()})
            tag = next(fitting, tag)
        if tag is None:
            raise TokenizerError(f"malformed {self.name}: a component has no `type`")
        if tag not in known:
            raise TokenizerError(
                f"{self.name} {tag!r:.80} is not supported; use the `tokenizers` package for it"
            )
        value = value | {"type": tag}
        if tag == "Sequence" and isinstance(members := value.get(self.members), list):
            value[self.members] = [self._add_types(member, depth + 1) for member in members]
        return value


NORMALIZER = Stage(
    "normalizer",
    spec.Normalizer,
    "normalizers",
    {
        "BertNormalizer": "clean_text handle_chinese_chars lowercase",
        "Strip": "strip_left strip_right",
        "Sequence": "normalizers",
        "Precompiled": "precompiled_charsmap",
        "Replace": "pattern content",
        "Prepend": "prepend",
    },
)
PRE_TOKENIZER = Stage("pre_tokenizer", spec.PreTokenizer, "pretokenizers", {})
POST_PROCESSOR = Stage(
    "post_processor",
    spec.PostProcessor,
    "processors",
    {
        "RobertaProcessing": "sep cls trim_offsets add_prefix_space",
        "BertProcessing": "sep cls",
        "TemplateProcessing": "single pair special_tokens",
    },
    trusts_type=False,
)
DECODER = Stage(
    "decoder",
    spec.Decoder,
    "decoders",
    {
        "BPEDecoder": "suffix",
        "WordPiece": "prefix cleanup",
        "CTC": "pad_token word_delimiter_token cleanup",
        "Replace": "pattern content",
        "Strip": "content start stop",
    },
)


class _Side(Struct):
    direction: str = "Right"

    @property
    def is_left(self) -> bool:
        return self.direction == "Left"


class Header(Struct):
    """The fields of a tokenizer.json that are quick to decode. The vocabulary stays raw."""

    added_tokens: list[spec.AddedToken] = []
    padding: _Side | None = None
    truncation: _Side | None = None
    normalizer: Raw = Raw(b"null")
    pre_tokenizer: Raw = Raw(b"null")
    model: Raw = Raw()
    config: Raw = Raw()  # tekken.json has this in place of a model

    @classmethod
    def parse(cls, content: bytes) -> "Header":
        """Decodes the header. A malformed file gives an empty one, and fails when fully parsed."""
        try:
            return msgspec.json.decode(content, type=cls)
        except (msgspec.DecodeError, ValueError, RecursionError):
            return cls()


class _Padding(Struct):
    pad_token: str | None = None


class _File(Struct):
    model: Raw
    version: str = "1.0"
    added_tokens: list[spec.AddedToken] = []
    normalizer: Any = None
    pre_tokenizer: Any = None
    post_processor: Any = None
    decoder: Any = None
    padding: _Padding | None = None


def parse(
    content: bytes, *, live: bool = False, extra_tokens: Sequence[spec.AddedToken] = ()
) -> spec.Spec:
    """Parses a tokenizer.json, as if `extra_tokens` came last among its added tokens.

    With `live`, the content is a serialized object, whose ids and scores are already final.
    """
    file = _decode(content, _File, "not a tokenizer.json, or a damaged one")
    if file.version != "1.0":
        raise TokenizerError(f"format version {file.version!r} is not supported, only '1.0'")
    model = _parse_model(file.model, live)
    tokens = file.added_tokens if live else _assign_ids([*file.added_tokens, *extra_tokens], model)
    return spec.Spec(
        model=model,
        added_tokens=tokens,
        normalizer=NORMALIZER.parse(file.normalizer),
        pre_tokenizer=PRE_TOKENIZER.parse(file.pre_tokenizer),
        post_processor=POST_PROCESSOR.parse(file.post_processor),
        decoder=_parse_decoder(file.decoder),
        settings=spec.Settings(pad_token=file.padding.pad_token if file.padding else None),
    )


def _decode(content: bytes | Raw, schema: type[Decoded], context: str, **options: Any) -> Decoded:
    try:
        return msgspec.json.Decoder(schema, **options).decode(content)
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise TokenizerError(f"{context}: {describe_error(error)}") from None


def _parse_decoder(value: Any) -> spec.Decoder | None:
    try:
        return DECODER.parse(value)
    except TokenizerError as error:
        return spec.UnreadableDecoder(str(error))


def _parse_model(content: Raw, live: bool) -> spec.Model:
    fields = _decode(content, dict[str, Raw], "malformed model")
    if "type" in fields:
        name = _decode(fields["type"], str, "malformed model")
    else:
        name = _infer_model_type(fields)
    if name not in _MODELS:
        raise TokenizerError(f"model {name!r} is not supported, only {', '.join(_MODELS)}")
    context = f"malformed {name} model"
    model = _decode(content, _MODELS[name], context)
    if isinstance(model, spec.BPE):
        if model.dropout:
            raise TokenizerError(
                f"BPE dropout ({model.dropout}) makes ids random and is not supported; "
                "set the model's `dropout` to null"
            )
        return replace(model, merges=_parse_merges(model.merges))
    if isinstance(model, spec.Unigram):
        if model.unk_id is not None and model.unk_id >= len(model.vocab):
            raise TokenizerError(f"{context}: unk_id {model.unk_id} is outside the vocabulary")
        check_vocab_size(len(model.vocab))
        if not live:
            scored = _decode(
                fields["vocab"], list[tuple[str, Any]], context, float_hook=_parse_score
            )
            return replace(model, vocab=[(token, float(score)) for token, score in scored])
    return model


def _infer_model_type(fields: dict[str, Raw]) -> str:
    """Infers the model's type from its fields, for older files that do not name it."""
    if "merges" in fields:
        return "BPE"
    if "max_input_chars_per_word" in fields and "continuing_subword_prefix" in fields:
        return "WordPiece"
    return "WordLevel" if "unk_token" in fields else "Unigram"


def _parse_merges(merges: list[Any]) -> list[Any]:
    pairs = [
        tuple(merge.split(" ")) if isinstance(merge, str) else merge
        for merge in merges
        if not (isinstance(merge, str) and merge.startswith("#version"))
    ]
    if set(map(len, pairs)) - {2}:
        line = next(" ".join(pair) for pair in pairs if len(pair) != 2)
        raise TokenizerError(f"malformed BPE model: merge {line[:80]!r} is not two tokens")
    check_merge_count(len(pairs))
    return pairs


def _parse_score(literal: str) -> float:
    """Parses a score as `tokenizers` does: not always to the nearest float, which decides ties.

    It gathers as many digits as fit in 64 bits, rounds them to a float, and then scales that.
    """
    mantissa, _, written = literal.lstrip("-").lower().partition("e")
    whole, _, fraction = mantissa.partition(".")
    digits, exponent = int(whole + fraction), int(written or 0) - len(fraction)
    while digits >> 64:
        digits, exponent = digits // 10, exponent + 1
    value = float(digits)
    while value and exponent < -308:
        value, exponent = value / 1e308, exponent + 308
    if value:
        scale = _POWERS_OF_TEN[abs(exponent)] if exponent <= 308 else math.inf
        value = value * scale if exponent >= 0 else value / scale
    if value == math.inf:
        raise ValueError("a score is out of range")
    return -value if literal[0] == "-" else value


def _assign_ids(tokens: list[spec.AddedToken], model: spec.Model) -> list[spec.AddedToken]:
    """Gives each added token the model's id, or the next free one, ignoring the id in the file.

    A repeated token keeps its id and takes the later flags, but never stops being special.
    """
    known = spec.ids_by_token(model)
    new_ids: dict[str, int] = {}
    special = {token.content for token in tokens if token.special}
    by_id = {}
    for token in tokens:
        if not token.content:
            continue
        id = known.get(token.content)
        if id is None:
            id = new_ids.setdefault(token.content, len(model.vocab) + len(new_ids))
        check_vocab_size(id + 1)
        by_id[id] = replace(token, id=id, special=token.content in special)
    return list(by_id.values())
