"""New sources from old ones. A file's parts are copied as they are written, to keep every score."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from arrowtok.errors import TokenizerError
from arrowtok.loading import added_tokens, spec
from arrowtok.loading.chat_templates import ChatTemplates
from arrowtok.loading.overrides import Outline, special_in
from arrowtok.loading.source import Source

Fields = dict[str, Any]
_JSON_FORMATS = "tokenizer.json", "live object"


def with_tokens(source: Source, texts: Sequence[str], special: bool) -> Source:
    tokenizer = source.spec()
    added_tokens.require_lossless(tokenizer, texts)
    new = [spec.AddedToken(0, text, False, False, False, not special, special) for text in texts]
    tokenizer = added_tokens.extended(tokenizer, [], new)
    fields = _fields(source, tokenizer) | {"added_tokens": tokenizer.added_tokens}
    chat = ChatTemplates.from_bytes(source.chat)
    chat = replace(chat, extra_tokens=[*chat.extra_tokens, *(texts if special else ())])
    return _source(dataclasses.replace(source, chat=chat.to_bytes()), fields, tokenizer)


def with_roles(source: Source, roles: dict[str, str]) -> Source:
    """Adds those of these tokens that are new, as `transformers` does."""
    recipe, amended = source.recipe_fields(), source.amendments()
    is_json = recipe.format in _JSON_FORMATS
    own = Outline.of(source.content).added_tokens if is_json else []
    known = {token.content for token in (*own, *amended.numbered_tokens, *amended.added_tokens)}
    known |= recipe.special_tokens.keys()
    if not is_json and not known.issuperset(roles.values()):
        tokenizer = source.spec()  # their libraries never look for a piece or a rank in the text
        known |= {*spec.ids_by_token(tokenizer.model), *(t.content for t in tokenizer.added_tokens)}
    if not (new := [token for token in special_in(roles) if token.content not in known]):
        return source
    amended = replace(amended, added_tokens=[*amended.added_tokens, *dict.fromkeys(new)])
    return Source.of(source.content, replace(recipe, amendments=amended), source.name, source.chat)


def with_prefix_space(source: Source, wanted: bool) -> Source:
    """For each ByteLevel pre-tokenizer, and for the post-processors that trim its offsets."""
    tokenizer = source.spec()
    fields = _fields(source, tokenizer)
    step = _decoded(fields.get("pre_tokenizer")) or {}
    steps = [own for own in step.get("pretokenizers", [step]) if own.get("type") == "ByteLevel"]
    if not steps:
        raise TokenizerError(
            f"add_prefix_space= applies only to a ByteLevel pre-tokenizer, and {source.name} has "
            "none; leave it out"
        )
    if wanted and not isinstance(next(spec.steps_in(tokenizer.pre_tokenizer)), spec.ByteLevel):
        raise TokenizerError(
            f"{source.name} splits text before its ByteLevel step, so add_prefix_space=True would "
            "put a space before every piece; leave it out, and put the spaces in the text"
        )
    after = _decoded(fields.get("post_processor"))
    for own in steps + (after.get("processors", [after]) if after else []):
        if own["type"] in ("ByteLevel", "RobertaProcessing"):
            own["add_prefix_space"] = wanted
    return _source(source, fields | {"pre_tokenizer": step, "post_processor": after}, tokenizer)


def saved(source: Source) -> tuple[bytes, spec.Spec]:
    """The content of a tokenizer.json that stands alone, and what it holds."""
    tokenizer = source.spec()
    fields = _fields(source, tokenizer) | {"truncation": None, "padding": None}
    return msgspec.json.encode(fields), tokenizer


def _decoded(part: Any) -> Any:
    return msgspec.json.decode(msgspec.json.encode(part))


def _fields(source: Source, tokenizer: spec.Spec) -> Fields:
    format = source.recipe_fields().format
    tokens = sorted(tokenizer.added_tokens, key=lambda token: token.id)
    if format == "SentencePiece":
        raise TokenizerError(
            f"{source.name} is a SentencePiece model, which no tokenizer.json can stand for "
            "exactly; load the model's own tokenizer.json"
        )
    if format in _JSON_FORMATS:
        fields: Fields = msgspec.json.decode(source.content, type=dict[str, Raw])
    else:
        fields = {"version": "1.0", **msgspec.to_builtins(tokenizer, builtin_types=[bytes])}
        del (
            fields["settings"],
            fields["control_ids"],
            fields["pre_tokenizer"]["pretokenizers"][0]["pattern"]["String"],
        )
    # The reference numbers added tokens by itself, unless the model has them.
    vocab = tokenizer.model.vocab
    if isinstance(vocab, dict):
        new = {token.content: token.id for token in tokens if token.content not in vocab}
        has_gaps = [*new.values()] != [*range(len(vocab), len(vocab) + len(new))]
        if has_gaps or format not in _JSON_FORMATS:
            fields["model"] = _decoded(fields["model"])
            fields["model"]["vocab"] |= new
    return fields | {"added_tokens": tokens}


def _source(old: Source, fields: Fields, tokenizer: spec.Spec) -> Source:
    recipe = replace(
        old.recipe_fields(),
        format="live object" if old.recipe_fields().format == "live object" else "tokenizer.json",
        settings=msgspec.structs.asdict(tokenizer.settings),
        role_ids={},
        pattern="",
        special_tokens={},
        amendments=None,
    )
    return Source.of(msgspec.json.encode(fields), recipe, old.name, old.chat)
