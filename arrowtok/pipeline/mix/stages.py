"""What earlier mixtures have used of the sources, and what they held out.

Their rows are hashed and looked for, so they need no list of them, and sources may have been moved,
converted or appended to since.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from arrowtok.core.columns import layout
from arrowtok.core.columns.tables import IDS
from arrowtok.core.options.groups import Options
from arrowtok.errors import InputError
from arrowtok.kernels.arrays import Int64s, frozen
from arrowtok.kernels.tokens.shuffling import shuffle
from arrowtok.pipeline.mix import documents
from arrowtok.pipeline.mix.documents import Index, Spans
from arrowtok.pipeline.mix.mapped import Mapped
from arrowtok.pipeline.mix.seeds import seed_of
from arrowtok.shards.reader import Part, Stored
from arrowtok.transforms.packing.tables import SEQ_LENGTHS


class Holdout(NamedTuple):
    """A rule for the validation set."""

    fraction: float
    column: str = IDS


def holdouts_of(stages: list[Stored]) -> list[Holdout]:
    """The rules that they followed, and that a later stage must follow too."""
    rules = {
        Holdout(*rule) for stage in stages for rule in stage.options.get("earlier_holdouts") or ()
    }
    own = (stage.options for stage in stages if stage.options.get("holdout_by"))
    return sorted(rules | {Holdout(each["holdout"], each["holdout_by"]) for each in own})


def uses(rows: Mapped, stages: list[Stored], is_taken: np.ndarray, options: Options) -> Int64s:
    """How often the stages have each row. The uses of equal rows are shared among those taken."""
    shares = np.zeros(len(is_taken))
    for length in {_piece_length(stage) for stage in stages}:
        lengths = np.diff(rows.starts)
        zeros, lengths = np.zeros(len(lengths), np.int64), np.minimum(lengths, length or lengths)
        index = Index(documents.hashes(rows, Spans(zeros, lengths, zeros), options))
        counts = np.zeros(len(lengths), np.int64)
        for stage in (stage for stage in stages if _piece_length(stage) == length):
            for hashes in _pieces(stage, rows):
                found = index.find(hashes)
                np.add.at(counts, found[found >= 0], 1)
        copies = np.bincount(index.firsts[is_taken], minlength=len(counts))
        shares += (counts / np.maximum(copies, 1))[index.firsts]
    return np.ceil(shares.round(9)).astype(np.int64)


def held_by_position(rows: Mapped, checksums: list[str], stage: Stored) -> Iterator[Int64s]:
    """Before 0.2.0, the first rows of each source's shuffle were held out, and not recorded."""
    options, plan = stage.options, stage.manifest
    weights = options.get("weights") or [1] * len(plan.inputs if plan else ())
    found = {checksum: number for number, checksum in enumerate(checksums)}
    for place, (file, weight) in enumerate(zip(plan.inputs if plan else (), weights, strict=False)):
        number = found.get(file.checksum or "")
        if number is None or "seed" in (source := rows.sources[number]).options:
            raise _unknown_holdout(stage)
        if documents.has_windows(source):
            raise _unknown_holdout(stage)
        own = rows.rows_of(number)
        drawn = np.flatnonzero(
            np.diff(rows.starts[own.start : own.stop + 1]) >= options["min_tokens"]
        )
        shuffle(drawn, seed_of(options["seed"], place))
        count = min(max(round(options["holdout"] * len(drawn)), 1), max(len(drawn) - 1, 0))
        yield own.start + drawn[: count if weight else 0]
    if not plan:
        raise _unknown_holdout(stage)


def _unknown_holdout(stage: Stored) -> InputError:
    return InputError(
        f"an earlier release wrote {stage}, and these inputs do not show which rows it held out; "
        "name its validation output in after=... too"
    )


def _piece_length(stage: Stored) -> int | None:
    """A long document is known by its first piece, where packing has cut it."""
    return None if stage.options.get("pack_strategy") == "wrapped" else stage.options.get("pack")


def _pieces(stage: Stored, rows: Mapped) -> Iterator[Int64s]:
    if stage.options.get("pack") and any(source.is_packed for source in rows.sources):
        raise InputError(f"{stage} is packed, so its documents cannot be found in packed inputs")
    for part in stage.parts:
        file, has_pieces = part.file, bool(stage.options.get("pack"))
        blocks = [file.block(n, has_pieces) for n in range(len(file.first_rows) - 1)]
        if not blocks:
            continue
        ids = np.concatenate([block.ids for block in blocks]) if blocks[1:] else blocks[0].ids
        if not has_pieces:
            lengths = np.concatenate([np.diff(block.offsets) for block in blocks])
        elif SEQ_LENGTHS in file.schema.names:
            columns = (block.table[SEQ_LENGTHS] for block in blocks if block.table is not None)
            lengths = np.concatenate([pc.list_flatten(each) for each in columns]).astype(np.int64)
        else:
            lengths = _run_lengths(stage, part)
        zeros, sums = np.zeros((2, len(lengths)), np.int64)
        spans, offsets = Spans(zeros, lengths, zeros), layout.offsets_of(lengths)
        documents.add_rows(frozen(ids), offsets, spans, stage.has_eos_first, sums)
        file.forget()
        yield sums


def _run_lengths(stage: Stored, part: Part) -> Int64s:
    if (lengths := stage.origins(part).lengths) is None:
        raise InputError(
            f"{stage} does not record where its packed documents end; for after=..., mix it "
            "again into a folder"
        )
    return lengths
