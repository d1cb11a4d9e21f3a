"""Divides the rows of each source: left out, held out, or to be drawn from."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from arrowtok.core.columns.tables import IDS
from arrowtok.core.encoder import Encoder
from arrowtok.core.options.groups import Options
from arrowtok.errors import InputError
from arrowtok.kernels.arrays import Int64s
from arrowtok.pipeline.mix import documents, stages
from arrowtok.pipeline.mix.documents import Documents, Index
from arrowtok.pipeline.mix.mapped import Mapped
from arrowtok.pipeline.mix.stages import Holdout
from arrowtok.shards.reader import Stored


class Pools(NamedTuple):
    """Each array has a value for every row of all sources."""

    tokens: Int64s  # that it gives the output
    is_trained: np.ndarray
    is_held: np.ndarray
    uses: Int64s | None  # by earlier stages
    counts: Counter[str]


def pools(
    rows: Mapped,
    checksums: list[str],
    after: list[Stored],
    encoder: Encoder | None,
    options: Options,
) -> Pools:
    spans, counts = documents.unpadded(rows), Counter[str]()
    has_weight = np.array(options["weights"] or [1] * len(rows.sources)) > 0
    is_taken = np.repeat(has_weight, np.diff(rows.first_rows))

    def take_out(name: str, is_out: np.ndarray) -> None:
        counts[name] += int(np.count_nonzero(is_taken & is_out))
        is_taken[is_out] = False

    take_out("rows_too_short", spans.lengths < options["min_tokens"])
    if counts["rows_too_short"] and not is_taken.any():
        raise InputError(f"min_tokens={options['min_tokens']} leaves no row; lower it")
    own = [Holdout(options["holdout"], options["holdout_by"])] if options["holdout"] else []
    rules = [*own, *(rule for rule in stages.holdouts_of(after) if rule not in own)]
    keys = {
        rule.column: documents.keys_in(rows, rule.column) for rule in rules if rule.column != IDS
    }
    has_nulls = not all(map(np.all, keys.values()))
    if options["dedup"] or has_nulls or IDS in (rule.column for rule in rules):
        found = documents.documents(rows, spans, encoder, options)
        # A row with no key goes by its content.
        keys = {name: np.where(key, key, found.keys) for name, key in keys.items()}
        keys[IDS] = found.keys
        if options["dedup"]:
            take_out("rows_duplicate", _repeats(rows, found, is_taken))
    sides = [_is_below(keys[rule.column], rule.fraction) for rule in rules]
    is_held = is_taken & sides[0] if own else np.zeros(len(is_taken), bool)
    trained = [stage for stage in after if not stage.options.get("is_holdout")]
    uses = stages.uses(rows, trained, is_taken, options) if trained else None
    if held := [stage for stage in after if stage not in trained]:
        sides.append(stages.uses(rows, held, is_taken, options) > 0)
    for stage in () if held else trained:
        if stage.options.get("holdout") and not stage.options.get("holdout_by"):
            sides.append(np.zeros(len(is_taken), bool))
            sides[-1][np.concatenate([*stages.held_by_position(rows, checksums, stage)])] = True
    for side in sides:
        take_out("rows_held_out", side)
    if uses is not None and (leaked := np.count_nonzero(uses[is_held] * spans.lengths[is_held])):
        raise InputError(
            f"an earlier stage has trained on {leaked:,} rows of this validation set; give the "
            "holdout=... that it had, or none"
        )
    is_cut = options["pack_strategy"] == "bfd"
    tokens = np.minimum(spans.lengths, options["pack"]) if is_cut else spans.lengths
    return Pools(tokens, is_taken, is_held, uses, +counts)


def _is_below(keys: Int64s, fraction: float) -> np.ndarray:
    """So a smaller fraction is a part of a larger. A row with no ids is never held out."""
    return (keys.view(np.uint64) < np.uint64(int(fraction * 2**64))) & (keys != 0)


def _repeats(rows: Mapped, found: Documents, is_taken: np.ndarray) -> np.ndarray:
    """The rows of each document that an earlier one equals."""
    is_first = is_taken.copy()
    for source, later in found.continues.items():
        own, starts = is_first[rows.rows_of(source)], np.flatnonzero(~later)
        own[starts], own[later] = np.logical_or.reduceat(own, starts), False
    firsts = Index(found.keys if is_first.all() else found.keys[is_first]).firsts
    is_repeat = np.zeros(len(is_first), bool)
    is_repeat[is_first] = firsts != np.arange(len(firsts))
    for source, later in found.continues.items():
        own = is_repeat[rows.rows_of(source)]
        own[:] = own[~later][np.cumsum(~later) - 1]
    return is_repeat
