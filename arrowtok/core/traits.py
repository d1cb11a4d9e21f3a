"""What `transformers` would say of a tokenizer, beyond its ids: its roles and model inputs."""

import functools
from typing import NamedTuple

from arrowtok.core.postprocess import special_tokens as roles
from arrowtok.core.postprocess.model_inputs import input_names
from arrowtok.engine.table_cache import pipeline_for, tables_for
from arrowtok.loading import Source
from arrowtok.loading.chat_templates import ChatTemplates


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
    pipeline, config = pipeline_for(source), ChatTemplates.from_bytes(beside)
    found = {name: role for name in roles.NAMES if (role := roles.role_of(source, name))}
    tokens = {name: role.token for name, role in found.items()}
    known = tables_for(source, roles.Evidence).ids
    listed = [token for token in config.extra_tokens if token in known]
    return Traits(
        tokens,
        ids={name: role.id for name, role in found.items()},
        special_tokens=tuple(dict.fromkeys([*tokens.values(), *listed])),
        input_names=input_names(source, pipeline),
        cleans_up=config.cleans_up,
        is_bpe="BPE" in pipeline.stages()[-1][1],
    )
