"""Finds the token for each role, such as pad or eos, for the encoder and its attributes alike."""

import dataclasses
import functools
from typing import NamedTuple

from msgspec.structs import replace

from arrowtok.core.postprocess import templates
from arrowtok.engine.table_cache import load_engine, load_tables
from arrowtok.loading import Source, classes, spec
from arrowtok.loading.tokenizer_metadata import TokenizerMetadata

END_OF_TEXT = "<|endoftext|>"
_CONVENTIONAL_NAMES = {
    "bos": {"<s>", "<bos>"},
    "eos": {"</s>", "<eos>"},
    "unk": {"[UNK]", "<unk>"},
    "sep": {"[SEP]", "<sep>"},
    "pad": {"[PAD]", "<pad>"},
    "cls": {"[CLS]", "<cls>"},
    "mask": {"[MASK]", "<mask>"},
}
ROLE_NAMES = tuple(_CONVENTIONAL_NAMES)


class Role(NamedTuple):
    """The token that has a role, and its id."""

    token: str
    id: int


class SpecialTokenTable:
    """The special tokens in a tokenizer's own file, and the roles that can be inferred from it.

    It is cached on disk, so that looking a role up needs no parsing.
    """

    def __init__(self, tokenizer: spec.Spec) -> None:
        vocab = spec.ids_by_token(tokenizer.model)
        unknown, controls = spec.unknown_id(tokenizer.model), set(tokenizer.control_ids)
        self.ids = {text: id for text, id in vocab.items() if id in controls or id == unknown}
        self.ids |= {token.content: token.id for token in tokenizer.added_tokens}
        controls |= {token.id for token in tokenizer.added_tokens if token.special}
        special = {id: text for text, id in self.ids.items() if id in controls}
        slots = templates.build_slots(tokenizer.post_processor, is_pair=False, add_special=True)
        template = [
            special.get(s.id, "") if isinstance(s, templates.Special) else None for s in slots
        ]
        self.inferred = _infer_roles({*special.values()}, template)
        if unknown is not None and unknown in special:
            self.inferred["unk"] = special[unknown]


def _infer_roles(special: set[str], template: list[str | None]) -> dict[str, str]:
    """Infers the token for each role. `template` is that for one text, with None for the text."""
    candidates = {role: names & special for role, names in _CONVENTIONAL_NAMES.items()}
    if special == {END_OF_TEXT}:  # as in GPT-2
        candidates |= dict.fromkeys(("bos", "eos", "unk"), special)
    elif candidates["eos"]:  # <|endoftext|> may only be padding here, but it makes EOS ambiguous
        candidates["eos"] |= special & {END_OF_TEXT}
    roles = {}
    for role, names in candidates.items():
        if len(matches := names.intersection(template) or names) == 1:
            (roles[role],) = matches
    match template:
        case [str(first), None] if first and first not in roles.values():
            roles["bos"] = first
        case [None, str(last)] if last and last not in roles.values():
            roles["eos"] = last
        case [str(first), None, str(last)] if "mask" in roles:  # as in RoBERTa
            if (first, last) == (roles.get("bos"), roles.get("eos")):
                roles = {"cls": first, "sep": last} | roles
    return roles


def find_role(source: Source, role: str) -> Role | None:
    """Finds a role's token from the options or config, else the template or conventional name."""
    return _find_role_cached(source, source.chat, role)


def without_inference(source: Source) -> Source:
    """Returns a copy of the source that has only the roles that its options and config name."""
    config = replace(TokenizerMetadata.from_bytes(source.chat), family=classes.GENERIC_CLASS)
    return dataclasses.replace(source, chat=config.to_bytes())


@functools.lru_cache(16)
def _find_role_cached(source: Source, chat_config: bytes, role: str) -> Role | None:
    """Takes `chat_config` for the cache key, since sources that differ only there are equal."""
    engine, key = load_engine(source), f"{role}_token"
    if token := getattr(engine.settings, key, None):
        id = getattr(engine, f"{role}_id")
        return None if id is None else Role(token, id)
    config = TokenizerMetadata.from_bytes(chat_config)
    token = config.tokens.get(key)
    is_ruled_out = (
        classes.is_generic(config.family)
        or key in config.other_config()  # the config sets it to null
        or (role == "pad" and "llama" in classes.family(config.family))
    )
    if not token and is_ruled_out:
        return None
    evidence = load_tables(source, SpecialTokenTable)
    token = token or evidence.inferred.get(role)
    return Role(token, evidence.ids[token]) if token in evidence.ids else None
