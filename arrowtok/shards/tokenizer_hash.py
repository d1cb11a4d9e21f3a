"""A hash of what a tokenizer does, and not of how its files are written.

Outputs store it, so the canonical form below must never change for a tokenizer that loads today.
"""

import hashlib
from collections.abc import Mapping
from typing import Any

import msgspec

from arrowtok.core.postprocess import templates
from arrowtok.core.postprocess.special_tokens import find_role
from arrowtok.engine.table_cache import load_tables
from arrowtok.loading import Source, byte_alphabet, spec

# Each default that only some runs depend on, with the options of those runs.
_USED_BY = {
    "bos_token": ("chat",),
    "eos_token": ("append_eos", "chat"),
    "pad_token": ("padding", "chat"),
    "model_max_length": ("padding", "truncation"),
    "padding_side": ("padding",),
    "truncation_side": ("truncation", "max_length"),
    "offsets": ("return_offsets_mapping",),
    "whole_tokens": ("split_special_tokens",),
}


class Identity(msgspec.Struct, frozen=True):
    """The hash of a tokenizer's behaviour, and the defaults that only some runs depend on."""

    ids: str  # the SHA-256 of all that decides the ids of a text or a pair
    defaults: dict[str, Any] = {}  # by the keys of _USED_BY

    def gives_rows_of(self, other: "Identity", options: Mapping[str, Any]) -> bool:
        """Whether a run with these recorded options writes the same with both tokenizers."""
        explicit = {name for name, value in options.items() if value is not None}
        if "max_length" in explicit:
            explicit.add("model_max_length")
        used = (
            name
            for name, users in _USED_BY.items()
            if any(map(options.get, users)) and (name not in explicit or options.get("chat"))
        )
        return self.ids == other.ids and all(
            self.defaults.get(name) == other.defaults.get(name) for name in used
        )


def identity_of(source: Source) -> Identity:
    """Computes a tokenizer's identity. It is cached on disk, as it takes a full parse."""
    cached = load_tables(source, _identity)
    roles = {f"{name}_token": find_role(source, name) for name in ("bos", "eos", "pad")}
    return Identity(
        cached.ids, cached.defaults | {key: role and role.id for key, role in roles.items()}
    )


def _identity(tokenizer: spec.Spec) -> Identity:
    settings, hidden = tokenizer.settings, _hidden_from_model(tokenizer)
    frames = [
        templates.build_slots(tokenizer.post_processor, is_pair, add_special)
        for is_pair in (False, True)
        for add_special in (False, True)
    ]
    deciding = {
        "model": _canonical_model(tokenizer, hidden),
        "added_tokens": _canonical_added_tokens(tokenizer),
        "normalizer": [*map(_canonical_step, spec.iter_steps(tokenizer.normalizer))],
        "pre_tokenizer": [*map(_canonical_step, spec.iter_steps(tokenizer.pre_tokenizer))],
        "frames": [[(type(slot).__name__, *slot[:2]) for slot in frame] for frame in frames],
        "split_special_tokens": settings.split_special_tokens,
    }
    trims = [slot.trims for slot in frames[-1] if isinstance(slot, templates.Content)]
    takes_whole = getattr(tokenizer.model, "ignore_merges", False)
    return Identity(
        _hash(deciding),
        {
            "model_max_length": settings.model_max_length,
            "padding_side": settings.padding_side,
            "truncation_side": settings.truncation_side,
            "offsets": _hash(trims)[:8],
            "whole_tokens": _hash(sorted(hidden) if takes_whole else [])[:8],
        },
    )


def _hash(value: object) -> str:
    return hashlib.sha256(msgspec.msgpack.encode(value, order="deterministic")).hexdigest()


def _canonical_step(step: Any) -> object:
    """A step in canonical form: one spelling for each default, and nothing about offsets."""
    match step:
        case spec.ByteLevel():
            return "ByteLevel", step.add_prefix_space, step.use_regex
        case spec.Metaspace():
            return "Metaspace", step.replacement, step.prepend_scheme, step.split is not False
        case spec.BertNormalizer(strip_accents=None):
            return msgspec.structs.replace(step, strip_accents=step.lowercase)
    return step


def _canonical_added_tokens(tokenizer: spec.Spec) -> list[object]:
    tokens = tokenizer.added_tokens
    has_normalizer = any(spec.iter_steps(tokenizer.normalizer))
    # Without a normalizer, the flag only says which of two kinds is looked for first.
    is_moot = not has_normalizer and len({token.normalized for token in tokens}) == 1
    # Of two tokens that normalize to one text, the first counts.
    in_order = [token for token in tokens if token.normalized and has_normalizer]
    by_id = sorted({*tokens}.difference(in_order), key=lambda token: (token.id, token.content))
    return [
        msgspec.structs.replace(t, normalized=False) if is_moot else t for t in (*by_id, *in_order)
    ]


def _hidden_from_model(tokenizer: spec.Spec) -> set[str]:
    """Added tokens in a BPE vocabulary that are always found first. Some files leave them out."""
    model, splits = tokenizer.model, tokenizer.settings.split_special_tokens
    if not isinstance(model, spec.BPE) or model.byte_fallback or model.unk_token:
        return set()
    if model.continuing_subword_prefix or model.end_of_word_suffix:
        return set()
    if model.ignore_merges and any(spec.iter_steps(tokenizer.normalizer)):
        return set()
    return {
        token.content
        for token in tokenizer.added_tokens
        if model.vocab.get(token.content) == token.id
        and len(token.content) > 1
        and not (model.ignore_merges and _may_be_missed(token, splits))
    }


def _may_be_missed(token: spec.AddedToken, splits_special: bool) -> bool:
    is_respelled = byte_alphabet.token_to_bytes(token.content) not in (None, token.content.encode())
    return token.single_word or (token.special and splits_special) or is_respelled


def _canonical_model(tokenizer: spec.Spec, hidden: set[str]) -> object:
    model = tokenizer.model
    if not isinstance(model, spec.BPE):
        return model
    vocab = model.vocab
    vocab = {text: id for text, id in vocab.items() if text not in hidden} if hidden else vocab
    unknown = model.unk_token and (model.unk_token, bool(model.fuse_unk))
    return (
        vocab,
        model.merges,
        unknown or None,
        model.continuing_subword_prefix or "",
        model.end_of_word_suffix or "",
        bool(model.byte_fallback),
        bool(model.ignore_merges),
    )
