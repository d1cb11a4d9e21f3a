"""Which token pads, ends a text, and so on. The encoder and the attributes both ask here."""

import dataclasses
import functools
from typing import NamedTuple

from msgspec.structs import replace

from arrowtok.core.postprocess import templates
from arrowtok.engine.table_cache import pipeline_for, tables_for
from arrowtok.loading import Source, classes, spec
from arrowtok.loading.chat_templates import ChatTemplates

END_OF_TEXT = "<|endoftext|>"
_CUSTOMARY = {
    "bos": {"<s>", "<bos>"},
    "eos": {"</s>", "<eos>"},
    "unk": {"[UNK]", "<unk>"},
    "sep": {"[SEP]", "<sep>"},
    "pad": {"[PAD]", "<pad>"},
    "cls": {"[CLS]", "<cls>"},
    "mask": {"[MASK]", "<mask>"},
}
NAMES = tuple(_CUSTOMARY)


class Role(NamedTuple):
    token: str
    id: int


class Evidence:
    """What the tokenizer's own file shows. It is kept on disk, so a role costs no parsing."""

    def __init__(self, tokenizer: spec.Spec) -> None:
        vocab = spec.ids_by_token(tokenizer.model)
        unknown, controls = spec.unknown_id(tokenizer.model), set(tokenizer.control_ids)
        self.ids = {text: id for text, id in vocab.items() if id in controls or id == unknown}
        self.ids |= {token.content: token.id for token in tokenizer.added_tokens}
        controls |= {token.id for token in tokenizer.added_tokens if token.special}
        special = {id: text for text, id in self.ids.items() if id in controls}
        slots = templates.slots_of(tokenizer.post_processor, is_pair=False, add_special=True)
        frame = [special.get(s.id, "") if isinstance(s, templates.Special) else None for s in slots]
        self.inferred = _inferred({*special.values()}, frame)
        if unknown is not None and unknown in special:
            self.inferred["unk"] = special[unknown]


def _inferred(special: set[str], frame: list[str | None]) -> dict[str, str]:
    """`frame` is the template of one text, which stands in it as None."""
    candidates = {role: names & special for role, names in _CUSTOMARY.items()}
    if special == {END_OF_TEXT}:  # as in GPT-2
        candidates |= dict.fromkeys(("bos", "eos", "unk"), special)
    elif candidates["eos"]:  # among others it may only pad, but it is a rival
        candidates["eos"] |= special & {END_OF_TEXT}
    found = {}
    for role, names in candidates.items():
        if len(chosen := names.intersection(frame) or names) == 1:
            (found[role],) = chosen
    match frame:
        case [str(first), None] if first and first not in found.values():
            found["bos"] = first
        case [None, str(last)] if last and last not in found.values():
            found["eos"] = last
        case [str(first), None, str(last)] if "mask" in found:  # as in RoBERTa
            if (first, last) == (found.get("bos"), found.get("eos")):
                found = {"cls": first, "sep": last} | found
    return found


def role_of(source: Source, role: str) -> Role | None:
    """From the options or the config, or else the template, or else the one customary name."""
    return _role_of(source, source.chat, role)


def without_inference(source: Source) -> Source:
    """With only the roles that its options and its config name."""
    config = replace(ChatTemplates.from_bytes(source.chat), family=classes.PLAIN_CLASS)
    return dataclasses.replace(source, chat=config.to_bytes())


@functools.lru_cache(16)
def _role_of(source: Source, beside: bytes, role: str) -> Role | None:
    """Sources that differ only in what is `beside` them are equal, so that is part of the key."""
    pipeline, key = pipeline_for(source), f"{role}_token"
    if token := getattr(pipeline.settings, key, None):
        id = getattr(pipeline, f"{role}_id")
        return None if id is None else Role(token, id)
    config = ChatTemplates.from_bytes(beside)
    token = config.tokens.get(key)
    is_ruled_out = (
        classes.is_plain(config.family)
        or key in config.rest()  # as null
        or (role == "pad" and "llama" in classes.family(config.family))
    )
    if not token and is_ruled_out:
        return None
    evidence = tables_for(source, Evidence)
    token = token or evidence.inferred.get(role)
    return Role(token, evidence.ids[token]) if token in evidence.ids else None
