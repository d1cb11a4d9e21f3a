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
from arrowtok.core.options.groups import JobOptions
from arrowtok.errors import InputError
from arrowtok.kernels.arrays import Int64s, frozen
from arrowtok.kernels.tokens.shuffling import shuffle
from arrowtok.pipeline.mix import documents
from arrowtok.pipeline.mix.documents import KeyIndex, Spans
from arrowtok.pipeline.mix.mapped import MappedRows
from arrowtok.pipeline.mix.seeds import derive_seed
from arrowtok.shards.reader import ShardFile, StoredIds
from arrowtok.transforms.packing.tables import SEQ_LENGTHS
from arrowtok.util.messages import option


class HoldoutRule(NamedTuple):
    """Holds out the given fraction of rows, by the hash of a column."""

    fraction: float
    column: str = IDS


def holdout_rules(stages: list[StoredIds]) -> list[HoldoutRule]:
    """The holdout rules that the stages followed, and that a later stage must follow too."""
    rules = {
        HoldoutRule(*rule)
        for stage in stages
        for rule in stage.options.get("earlier_holdouts") or ()
    }
    for stage in stages:
        if column := stage.options.get("holdout_by"):
            rules.add(HoldoutRule(stage.options["holdout"], column))
    return sorted(rules)


def count_uses(
    rows: MappedRows, stages: list[StoredIds], is_taken: np.ndarray, options: JobOptions
) -> Int64s:
    """Counts how often the stages have each row. Equal rows that are taken share their uses."""
    shares = np.zeros(len(is_taken))
    for length in {_segment_length(stage) for stage in stages}:
        lengths = np.diff(rows.starts)
        zeros, lengths = np.zeros(len(lengths), np.int64), np.minimum(lengths, length or lengths)
        index = KeyIndex(documents.hash_spans(rows, Spans(zeros, lengths, zeros), options))
        counts = np.zeros(len(lengths), np.int64)
        for stage in (stage for stage in stages if _segment_length(stage) == length):
            for hashes in _hash_segments(stage, rows):
                found = index.find(hashes)
                np.add.at(counts, found[found >= 0], 1)
        copies = np.bincount(index.firsts[is_taken], minlength=len(counts))
        shares += (counts / np.maximum(copies, 1))[index.firsts]
    return np.ceil(shares.round(9)).astype(np.int64)


def find_held_by_position(rows: MappedRows, checksums: list[str], stage: StoredIds) -> np.ndarray:
    """Marks what a stage from before 0.2.0 held out: the first rows of each source's shuffle."""
    options, plan = stage.options, stage.manifest
    if plan is None:
        raise _unknown_holdout_error(stage)
    weights = options.get("weights") or [1] * len(plan.inputs)
    found = {checksum: number for number, checksum in enumerate(checksums)}
    is_held = np.zeros(rows.first_rows[-1], bool)
    for index, (file, weight) in enumerate(zip(plan.inputs, weights, strict=False)):
        number = found.get(file.checksum or "")
        if number is None or "seed" in (source := rows.sources[number]).options:
            raise _unknown_holdout_error(stage)
        if documents.has_overflow_rows(source):
            raise _unknown_holdout_error(stage)
        source_rows = rows.rows_of(number)
        drawn = np.flatnonzero(
            np.diff(rows.starts[source_rows.start : source_rows.stop + 1]) >= options["min_tokens"]
        )
        shuffle(drawn, derive_seed(options["seed"], index))
        count = min(max(round(options["holdout"] * len(drawn)), 1), max(len(drawn) - 1, 0))
        is_held[source_rows.start + drawn[: count if weight else 0]] = True
    return is_held


def _unknown_holdout_error(stage: StoredIds) -> InputError:
    return InputError(
        f"an earlier release wrote {stage}, and these inputs do not show which rows it held out; "
        f"name its validation output in {option('after')} too"
    )


def _segment_length(stage: StoredIds) -> int | None:
    """The length at which a stage cut documents. A cut one is known by its first segment."""
    return None if stage.options.get("pack_strategy") == "wrapped" else stage.options.get("pack")


def _hash_segments(stage: StoredIds, rows: MappedRows) -> Iterator[Int64s]:
    """Yields, for each shard of a stage, the hashes of its rows or of their packed segments."""
    if stage.options.get("pack") and any(source.is_packed for source in rows.sources):
        raise InputError(f"{stage} is packed, so its documents cannot be found in packed inputs")
    for part in stage.parts:
        file, is_packed = part.file, bool(stage.options.get("pack"))
        blocks = [file.block(n, is_packed) for n in range(len(file.first_rows) - 1)]
        if not blocks:
            continue
        ids = np.concatenate([block.ids for block in blocks]) if blocks[1:] else blocks[0].ids
        if not is_packed:
            lengths = np.concatenate([np.diff(block.offsets) for block in blocks])
        elif SEQ_LENGTHS in file.schema.names:
            columns = (block.table[SEQ_LENGTHS] for block in blocks if block.table is not None)
            lengths = np.concatenate([pc.list_flatten(column) for column in columns]).astype(
                np.int64
            )
        else:
            lengths = _run_lengths(stage, part)
        zeros, sums = np.zeros((2, len(lengths)), np.int64)
        spans, offsets = Spans(zeros, lengths, zeros), layout.lengths_to_offsets(lengths)
        documents.add_span_hashes(frozen(ids), offsets, spans, stage.has_eos_first, sums)
        file.free_offsets()
        yield sums


def _run_lengths(stage: StoredIds, part: ShardFile) -> Int64s:
    if (lengths := stage.origins(part).lengths) is None:
        raise InputError(
            f"{stage} does not record where its packed documents end; for {option('after')}, mix "
            "it again into a folder"
        )
    return lengths
