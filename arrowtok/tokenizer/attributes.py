"""The attributes that `transformers` gives a tokenizer: its special tokens and model inputs."""

import functools
from typing import NamedTuple

from arrowtok.core.postprocess import special_tokens as roles
from arrowtok.core.postprocess.model_inputs import input_names
from arrowtok.engine.table_cache import load_engine, load_tables
from arrowtok.loading import Source
from arrowtok.loading.tokenizer_metadata import TokenizerMetadata


class Attributes(NamedTuple):
    """The values behind `tok.pad_token`, `tok.model_input_names` and their like."""

    tokens: dict[str, str]  # by role, such as "pad"
    ids: dict[str, int]  # by role
    special_tokens: tuple[str, ...]  # those with a role, and those that the config lists
    input_names: tuple[str, ...]
    cleans_up: bool  # whether decoding drops spaces before punctuation by default
    is_bpe: bool


def get_attributes(source: Source) -> Attributes:
    """Computes a tokenizer's attributes, or gives the cached ones."""
    return _compute(source, source.chat)  # sources that differ only in their metadata are equal


@functools.lru_cache(16)
def _compute(source: Source, packed_metadata: bytes) -> Attributes:
    engine, metadata = load_engine(source), TokenizerMetadata.from_bytes(packed_metadata)
    found = {name: role for name in roles.ROLE_NAMES if (role := roles.find_role(source, name))}
    tokens = {name: role.token for name, role in found.items()}
    known = load_tables(source, roles.SpecialTokenTable).ids
    listed = [token for token in metadata.extra_tokens if token in known]
    return Attributes(
        tokens,
        ids={name: role.id for name, role in found.items()},
        special_tokens=tuple(dict.fromkeys([*tokens.values(), *listed])),
        input_names=input_names(source, engine),
        cleans_up=metadata.cleans_up,
        is_bpe="BPE" in engine.stages()[-1][1],
    )
