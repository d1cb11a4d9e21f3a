"""What a mixture records: the tokenizer that its sources share, and what their rows are like."""

from typing import Any

import numpy as np
from msgspec.structs import replace

from arrowtok.core import load
from arrowtok.core.encoder import Encoder
from arrowtok.core.options.groups import MixOptions
from arrowtok.core.options.values import DEFAULTS
from arrowtok.core.postprocess.special_tokens import find_role
from arrowtok.core.vocabulary import Vocabulary
from arrowtok.errors import InputError
from arrowtok.pipeline.encode import find_end_of_text_tokens
from arrowtok.pipeline.mix.documents import has_overflow_rows
from arrowtok.pipeline.mix.mapped import MappedRows
from arrowtok.pipeline.mix.sources import weights_of
from arrowtok.shards.metadata import Record, TokenizerChoice
from arrowtok.shards.reader import StoredIds
from arrowtok.shards.tokenizer_hash import identity_of
from arrowtok.shards.tokenizer_match import require_one_tokenizer
from arrowtok.transforms.packing.tables import MASK
from arrowtok.util.messages import option

SAMPLED_ROWS = 1000


def resolve_tokenizer(
    sources: list[StoredIds], after: list[StoredIds], tokenizer: Any
) -> tuple[Record, Encoder | None]:
    """Checks that the sources and earlier stages share a tokenizer, and loads it if it can.

    The record has no options yet. `tokenizer` is the caller's, for sources that record none.
    """
    common = require_one_tokenizer([output.recorded for output in [*sources, *after]])
    unrecorded = [source for source in sources if not source.tokenizer_hash]
    if common.record.tokenizer_hash and unrecorded and tokenizer is None:
        raise InputError(
            f"{unrecorded[0]} records no tokenizer; if it was encoded like {common.output!r}, "
            f"name {common.record.tokenizer.name!r} with {option('tokenizer')}"
        )
    choice, digest = common.record.tokenizer, common.record.tokenizer_hash
    identity = common.record.tokenizer_identity
    if not digest:
        choice, identity = TokenizerChoice(""), None
    if tokenizer is None:
        found = next(filter(None, (source.recorded.load() for source in sources)), None)
    else:
        found = load.load_cached(tokenizer).source
    if found:
        found = common.require_match(found)
        identity = identity or identity_of(found)
        if not digest:
            choice, digest = TokenizerChoice(found.name), found.digest
    record = Record(
        tokenizer=choice, tokenizer_hash=digest, tokenizer_identity=identity, options={}
    )
    return record, Encoder(found) if found else None


def describe_rows(
    record: Record, rows: MappedRows, encoder: Encoder | None, options: MixOptions
) -> Record:
    """Adds to a record what later runs must know of the rows. Raises if the sources disagree."""
    weights = weights_of(options) or [1] * len(rows.sources)
    taken = {n: s for n, s in enumerate(rows.sources) if weights[n] and s.first_tokens[-1]}
    sources, end = list(taken.values()), _common_end_token(rows, taken, encoder)
    for source in sources if options["weights"] or options["tokens"] else ():
        if source.options.get("padding") and MASK not in source.parts[0].file.schema.names:
            raise InputError(
                f"{source} is padded, and has no {MASK} to tell its tokens from its padding; for "
                f"{option('weights')} or {option('tokens')}, encode it without padding"
            )
    facts = {
        "is_packed": any(source.is_packed for source in sources),
        "has_lost_boundaries": any(source.has_lost_boundaries for source in sources),
        "target_column": any(source.options.get("target_column") for source in sources),
        "return_overflowing_tokens": any(map(has_overflow_rows, sources)),
        "padding": any(source.options.get("padding") for source in sources),
    }
    ends_in_eos = all(s.options.get("append_eos") and not s.options.get("chat") for s in sources)
    ends_in_eos = ends_in_eos and not facts["is_packed"] and not facts["padding"]
    recorded = {"append_eos": ends_in_eos} | {name: True for name, fact in facts.items() if fact}
    return replace(record, options=recorded, eos_token_id=end)


def _common_end_token(
    rows: MappedRows, sources: dict[int, StoredIds], encoder: Encoder | None
) -> int | None:
    """The token that ends the documents of these sources, if any. Raises if they differ."""
    known = {source.record.eos_token_id for source in sources.values() if source.record}
    if encoder:
        vocabulary, eos = Vocabulary.of(encoder.source), find_role(encoder.source, "eos")
        known |= {eos and eos.id, *map(vocabulary.ids.get, find_end_of_text_tokens(vocabulary))}
    ends = {_end_token(rows, number, encoder, known): source for number, source in sources.items()}
    if len(ends) > 1:
        (one, first), (other, second), *_ = ends.items()
        raise InputError(
            f"the documents of {first} end in {_describe_token(one, encoder)}, and those of "
            f"{second} in {_describe_token(other, encoder)}; encode all inputs with the same "
            f"{option('append_eos', True)} and {option('eos_token')}"
        )
    return next(iter(ends), None)


def _end_token(
    rows: MappedRows, number: int, encoder: Encoder | None, known: set[Any]
) -> int | None:
    """A source's recorded end token, or else the `known` one that most of its first rows end in."""
    source = rows.sources[number]
    recorded = source.options
    if source.record and source.record.eos_token_id is not None:
        return source.record.eos_token_id
    appends_eos = recorded.get("append_eos") and not recorded.get("chat")
    if encoder and appends_eos and "eos_token" in recorded:  # 0.1.0 did not record its id
        return encoder.eos_id(DEFAULTS | {"append_eos": True, "eos_token": recorded["eos_token"]})
    block = next(block for block in rows.blocks_of(number) if len(block.ids))
    starts = rows.starts[block.rows.start : block.rows.stop + 1][: SAMPLED_ROWS + 1]
    firsts, stops = starts[:-1] - starts[0], starts[1:] - starts[0]
    if block.table is not None and MASK in block.table.column_names:
        masks = block.table[MASK][: len(firsts)].to_pylist()
        stops = firsts + np.array([len(np.trim_zeros(mask or [], "b")) for mask in masks], int)
    lasts = block.ids[(firsts if block.has_eos_first else stops - 1)[stops > firsts]]
    ids, counts = np.unique(lasts, return_counts=True)
    if not len(ids) or 2 * counts.max() <= len(lasts):
        return None
    end = int(ids[counts.argmax()])
    return end if end in known else None


def _describe_token(id: int | None, encoder: Encoder | None) -> str:
    if id is None:
        return "no end token"
    return repr(Vocabulary.of(encoder.source).token(id)) if encoder else f"the id {id}"
