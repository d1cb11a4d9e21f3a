"""Makes a changed copy of a Source. Untouched JSON is copied verbatim, to keep every score."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from arrowtok.errors import TokenizerError
from arrowtok.loading import added_tokens, spec
from arrowtok.loading.overrides import parse_special_tokens
from arrowtok.loading.parsers.tokenizer_json import Header
from arrowtok.loading.source import Recipe, Source
from arrowtok.loading.tokenizer_metadata import TokenizerMetadata
from arrowtok.util.messages import option

_JSON_FORMATS = "tokenizer.json", "live object"


def add_tokens(source: Source, texts: Sequence[str], special: bool) -> Source:
    """Adds tokens, giving each new one the next free id."""
    tokenizer = source.spec()
    added_tokens.check_round_trip(tokenizer, texts)
    new = [spec.AddedToken(0, text, False, False, False, not special, special) for text in texts]
    tokenizer = added_tokens.add_to_spec(tokenizer, [], new)
    fields = _json_fields(source, tokenizer) | {"added_tokens": tokenizer.added_tokens}
    if special:
        metadata = TokenizerMetadata.from_bytes(source.chat)
        metadata = replace(metadata, extra_tokens=[*metadata.extra_tokens, *texts])
        source = dataclasses.replace(source, chat=metadata.to_bytes())
    return _replace_content(source, fields, tokenizer.settings)


def add_role_tokens(source: Source, roles: dict[str, str]) -> Source:
    """Adds the tokens of `roles` that the tokenizer lacks, as `transformers` does."""
    recipe, overrides = source.decode_recipe(), source.overrides()
    known = {token.content for token in overrides.numbered_tokens + overrides.added_tokens}
    known |= recipe.special_tokens.keys()
    if recipe.format in _JSON_FORMATS:
        known |= {token.content for token in Header.parse(source.content).added_tokens}
    elif not known.issuperset(roles.values()):
        # SentencePiece and tiktoken never match a token of the model as a special one in text.
        tokenizer = source.spec()
        known |= {*spec.ids_by_token(tokenizer.model), *(t.content for t in tokenizer.added_tokens)}
    if not (new := [token for token in parse_special_tokens(roles) if token.content not in known]):
        return source
    overrides = replace(overrides, added_tokens=[*overrides.added_tokens, *dict.fromkeys(new)])
    return Source.of(source.content, replace(recipe, overrides=overrides), source.name, source.chat)


def set_prefix_space(source: Source, value: bool) -> Source:
    """Sets `add_prefix_space` in ByteLevel pre-tokenizers, and in post-processors that trim."""
    tokenizer = source.spec()
    fields = _json_fields(source, tokenizer)
    pre_tokenizer = _to_builtins(fields.get("pre_tokenizer")) or {}
    steps = pre_tokenizer.get("pretokenizers", [pre_tokenizer])
    if not (steps := [step for step in steps if step.get("type") == "ByteLevel"]):
        raise TokenizerError(
            f"{option('add_prefix_space')} applies only to a ByteLevel pre-tokenizer, and "
            f"{source.name} has none; leave it out"
        )
    if value and not isinstance(next(spec.iter_steps(tokenizer.pre_tokenizer)), spec.ByteLevel):
        raise TokenizerError(
            f"{source.name} splits text before its ByteLevel step, so "
            f"{option('add_prefix_space', True)} would put a space before every piece; leave it "
            "out, and put the spaces in the text"
        )
    if post_processor := _to_builtins(fields.get("post_processor")):
        steps += post_processor.get("processors", [post_processor])
    for step in steps:
        # Older files leave out the type of a RobertaProcessing.
        if step.get("type") in ("ByteLevel", "RobertaProcessing") or "add_prefix_space" in step:
            step["add_prefix_space"] = value
    fields |= {"pre_tokenizer": pre_tokenizer, "post_processor": post_processor}
    return _replace_content(source, fields, tokenizer.settings)


def to_tokenizer_json(source: Source, tokenizer: spec.Spec) -> bytes:
    """Serializes a source, whose Spec is `tokenizer`, as a tokenizer.json that needs no recipe."""
    fields = _json_fields(source, tokenizer)
    return msgspec.json.encode(fields | {"truncation": None, "padding": None})


def _to_builtins(field: Any) -> Any:
    """Decodes a field of `_json_fields`, which may be raw JSON, for editing."""
    return msgspec.json.decode(msgspec.json.encode(field))


def _json_fields(source: Source, tokenizer: spec.Spec) -> dict[str, Any]:
    """The top-level fields of a tokenizer.json for the source, with the Spec's added tokens."""
    format = source.decode_recipe().format
    if format == "SentencePiece":
        raise TokenizerError(
            f"{source.name} is a SentencePiece model, which no tokenizer.json can stand for "
            "exactly; load the model's own tokenizer.json"
        )
    if format in _JSON_FORMATS:
        fields: dict[str, Any] = msgspec.json.decode(source.content, type=dict[str, Raw])
    else:
        fields = {"version": "1.0", **msgspec.to_builtins(tokenizer, builtin_types=[bytes])}
        del fields["settings"], fields["control_ids"]
        del fields["pre_tokenizer"]["pretokenizers"][0]["pattern"]["String"]
    tokens = sorted(tokenizer.added_tokens, key=lambda token: token.id)
    # `tokenizers` numbers added tokens by itself, unless the model has them.
    vocab = tokenizer.model.vocab
    if isinstance(vocab, dict):
        new = {token.content: token.id for token in tokens if token.content not in vocab}
        has_gaps = [*new.values()] != [*range(len(vocab), len(vocab) + len(new))]
        if has_gaps or format not in _JSON_FORMATS:
            fields["model"] = _to_builtins(fields["model"])
            fields["model"]["vocab"] |= new
    return fields | {"added_tokens": tokens}


def _replace_content(source: Source, fields: dict[str, Any], settings: spec.Settings) -> Source:
    """Makes a source of these fields of tokenizer.json, with the old name and metadata."""
    is_live = source.decode_recipe().format == "live object"
    recipe = Recipe(
        "live object" if is_live else "tokenizer.json", msgspec.structs.asdict(settings)
    )
    return Source.of(msgspec.json.encode(fields), recipe, source.name, source.chat)
