"""What the rows of a mixture's sources are like: how they end, and whether they are documents."""

from typing import Any

import msgspec
import numpy as np

from arrowtok.core.encoder import Encoder
from arrowtok.core.options.groups import Options
from arrowtok.core.options.values import DEFAULTS
from arrowtok.core.postprocess.special_tokens import role_of
from arrowtok.core.vocabulary import Vocabulary
from arrowtok.errors import InputError
from arrowtok.pipeline.encode import ends_of_text
from arrowtok.pipeline.mix import documents
from arrowtok.pipeline.mix.mapped import Mapped
from arrowtok.shards.metadata import Record
from arrowtok.shards.reader import Stored
from arrowtok.transforms.packing.tables import MASK

SAMPLED_ROWS = 1000


def described(record: Record, rows: Mapped, encoder: Encoder | None, options: Options) -> Record:
    """The record, with what later runs must know of the rows. Raises if the sources disagree."""
    weights = options["weights"] or [1] * len(rows.sources)
    taken = {n: s for n, s in enumerate(rows.sources) if weights[n] and s.first_tokens[-1]}
    known = {source.record.eos_token_id for source in taken.values() if source.record}
    if encoder:
        vocabulary, eos = Vocabulary.of(encoder.source), role_of(encoder.source, "eos")
        known |= {eos and eos.id, *map(vocabulary.ids.get, ends_of_text(vocabulary))}
    ends = {_end_token(rows, number, encoder, known): source for number, source in taken.items()}
    if len(ends) > 1:
        (one, first), (other, second), *_ = ends.items()
        raise InputError(
            f"the documents of {first} end in {_named(one, encoder)}, and those of {second} in "
            f"{_named(other, encoder)}; encode all inputs with the same append_eos=True and "
            "eos_token=..."
        )
    sources, end = list(taken.values()), next(iter(ends), None)
    for source in sources if options["weights"] or options["tokens"] else ():
        if source.options.get("padding") and MASK not in source.parts[0].file.schema.names:
            raise InputError(
                f"{source} is padded, and has no {MASK} to tell its tokens from its padding; for "
                "weights=... or tokens=..., encode it without padding"
            )
    kinds: dict[str, Any] = {
        "is_packed": any(source.is_packed for source in sources),
        "has_lost_boundaries": any(source.has_lost_boundaries for source in sources),
        "target_column": any(source.options.get("target_column") for source in sources),
        "return_overflowing_tokens": any(map(documents.has_windows, sources)),
        "padding": any(source.options.get("padding") for source in sources),
    }
    is_closed = all(s.options.get("append_eos") and not s.options.get("chat") for s in sources)
    is_closed = is_closed and not kinds["is_packed"] and not kinds["padding"]
    own = {"append_eos": is_closed} | {name: True for name, applies in kinds.items() if applies}
    return msgspec.structs.replace(record, options=own, eos_token_id=end)


def _end_token(rows: Mapped, number: int, encoder: Encoder | None, known: set[Any]) -> int | None:
    """As recorded, or else the `known` end token that most of its first rows end in."""
    source: Stored = rows.sources[number]
    recorded = source.options
    if source.record and source.record.eos_token_id is not None:
        return source.record.eos_token_id
    if (
        encoder
        and recorded.get("append_eos")
        and "eos_token" in recorded
        and not recorded.get("chat")
    ):
        # 0.1.0 did not record its id.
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


def _named(id: int | None, encoder: Encoder | None) -> str:
    if id is None:
        return "no end token"
    return repr(Vocabulary.of(encoder.source).token(id)) if encoder else f"the id {id}"
