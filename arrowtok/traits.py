"""What `transformers` would say of a tokenizer, beyond its ids: its roles and its model's inputs.

Older configs leave these to the tokenizer's class. They are then found by their customary names.
"""

import functools
from typing import NamedTuple

from arrowtok.engine.compiled import pipeline_for
from arrowtok.shaping.model_inputs import input_names
from arrowtok.sources import Source
from arrowtok.sources.chat_templates import ChatTemplates
from arrowtok.vocabulary import Vocabulary

_CUSTOMARY = {
    "bos": ["<s>"],
    "eos": ["</s>"],
    "unk": ["[UNK]", "<unk>"],
    "sep": ["[SEP]"],
    "pad": ["[PAD]", "<pad>"],
    "cls": ["[CLS]"],
    "mask": ["[MASK]", "<mask>"],
}
_PLAIN_FAMILIES = "pretrained", "tokenizersbackend"  # these have no defaults


class Traits(NamedTuple):
    tokens: dict[str, str]  # by role, such as "pad"
    ids: dict[str, int]
    special_tokens: tuple[str, ...]  # those with a role, and those that the config lists
    input_names: tuple[str, ...]
    cleans_up: bool  # spaces before punctuation, in decoded text
    is_bpe: bool

    @staticmethod
    def of(source: Source) -> "Traits":
        return _traits(source, source.chat)

    def id_of(self, role: str) -> int | None:
        return self.ids.get(role)


@functools.lru_cache(16)
def _traits(source: Source, beside: bytes) -> Traits:
    """Sources that differ only in what is `beside` them are equal, so that is part of the key."""
    pipeline, vocabulary = pipeline_for(source), Vocabulary.of(source)
    config, model = ChatTemplates.from_bytes(beside), pipeline.stages()[-1][1]
    family = config.family.lower().replace("-", "").replace("_", "")
    guessed = {} if family.startswith(_PLAIN_FAMILIES) else _customary(vocabulary, family)
    named = {
        role: getattr(pipeline.settings, f"{role}_token", None)
        or config.tokens.get(f"{role}_token")
        or guessed.get(role)
        for role in _CUSTOMARY
    }
    found = vocabulary.ids_of([*filter(None, named.values()), *config.extra_tokens])
    tokens = {role: token for role, token in named.items() if token and token in found}
    return Traits(
        tokens,
        ids={role: found[token] for role, token in tokens.items()},
        special_tokens=tuple(found),
        input_names=input_names(source, pipeline),
        cleans_up=config.cleans_up,
        is_bpe="BPE" in model,
    )


def _customary(vocabulary: Vocabulary, family: str) -> dict[str, str]:
    special = set(vocabulary.special_tokens)
    found = {role: name for role, names in _CUSTOMARY.items() for name in names if name in special}
    if {"mask", "bos", "eos"} <= found.keys():  # as in RoBERTa
        found = {"cls": found["bos"], "sep": found["eos"]} | found
    if special == {"<|endoftext|>"}:  # as in GPT-2
        found = dict.fromkeys(["bos", "eos", "unk"], "<|endoftext|>")
    return {role: name for role, name in found.items() if role != "pad" or "llama" not in family}
