"""New sources from old ones. A file's parts are copied as they are written, to keep every score."""

from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from arrowtok import spec
from arrowtok.errors import TokenizerError
from arrowtok.sources.source import Source

Fields = dict[str, Any]


def with_tokens(source: Source, texts: Sequence[str], special: bool) -> Source:
    tokenizer = source.spec()
    added = {token.content: token for token in tokenizer.added_tokens}
    vocab = tokenizer.model.vocab
    ids = {token: id for id, (token, _) in enumerate(vocab)} if isinstance(vocab, list) else vocab
    free = max([*ids.values(), len(vocab) - 1, *(token.id for token in added.values())]) + 1
    for text in texts:
        if text in added:
            added[text] = replace(added[text], special=added[text].special or special)
            continue
        id, free = (ids[text], free) if text in ids else (free, free + 1)
        added[text] = spec.AddedToken(id, text, False, False, False, not special, special)
    fields: Fields = _fields(source, tokenizer) | {"added_tokens": list(added.values())}
    if free > len(ids.keys() | added.keys()) and not isinstance(vocab, list):
        # The reference would number them into the gaps, unless the model has them.
        fields["model"] = _decoded(fields["model"])
        fields["model"]["vocab"] |= {text: token.id for text, token in added.items()}
    return _source(source, fields, tokenizer)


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
    after = _decoded(fields.get("post_processor"))
    for own in steps + (after.get("processors", [after]) if after else []):
        if own["type"] in ("ByteLevel", "RobertaProcessing"):
            own["add_prefix_space"] = wanted
    return _source(source, fields | {"pre_tokenizer": step, "post_processor": after}, tokenizer)


def saved(source: Source) -> tuple[bytes, list[spec.AddedToken]]:
    """The content of a tokenizer.json that stands alone, and its added tokens."""
    tokenizer = source.spec()
    fields = _fields(source, tokenizer) | {"truncation": None, "padding": None}
    return msgspec.json.encode(fields), tokenizer.added_tokens


def _decoded(part: Any) -> Any:
    return msgspec.json.decode(msgspec.json.encode(part))


def _fields(source: Source, tokenizer: spec.Spec) -> Fields:
    format, added = (
        source.recipe_fields().format,
        sorted(tokenizer.added_tokens, key=lambda t: t.id),
    )
    if format == "SentencePiece":
        raise TokenizerError(
            f"{source.name} is a SentencePiece model, which no tokenizer.json can stand for "
            "exactly; load the model's own tokenizer.json"
        )
    if format in ("tokenizer.json", "live object"):
        return {**msgspec.json.decode(source.content, type=dict[str, Raw]), "added_tokens": added}
    # Of a rank file. The reference numbers added tokens by itself, unless the model has them.
    fields = msgspec.to_builtins(tokenizer, builtin_types=[bytes])
    fields["model"]["vocab"] |= {token.content: token.id for token in added}
    del (
        fields["settings"],
        fields["control_ids"],
        fields["pre_tokenizer"]["pretokenizers"][0]["pattern"]["String"],
    )
    return {"version": "1.0", **fields, "added_tokens": added}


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
