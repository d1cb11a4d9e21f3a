"""Divides the rows of each source: left out, held out, or to be drawn from."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from arrowtok.core.columns.tables import IDS
from arrowtok.core.encoder import Encoder
from arrowtok.core.options.groups import MixFileOptions
from arrowtok.errors import InputError
from arrowtok.kernels.arrays import Int64s
from arrowtok.pipeline.mix import documents, stages
from arrowtok.pipeline.mix.documents import Documents, KeyIndex
from arrowtok.pipeline.mix.mapped import MappedRows
from arrowtok.pipeline.mix.sources import weights_of
from arrowtok.pipeline.mix.stages import HoldoutRule
from arrowtok.shards.reader import StoredIds
from arrowtok.util.messages import option, plural


class Partition(NamedTuple):
    """What may become of each row. Each array has a value for every row of all sources."""

    tokens: Int64s  # that the row gives the output
    is_trained: np.ndarray
    is_held: np.ndarray
    uses: Int64s | None  # by earlier stages
    counts: Counter[str]


def partition_rows(
    rows: MappedRows,
    checksums: list[str],
    after: list[StoredIds],
    encoder: Encoder | None,
    options: MixFileOptions,
) -> Partition:
    """Applies min_tokens, dedup, and the holdouts of this mixture and of earlier stages."""
    spans, counts = documents.find_unpadded_spans(rows), Counter[str]()
    has_weight = np.array(weights_of(options) or [1] * len(rows.sources)) > 0
    is_taken = np.repeat(has_weight, np.diff(rows.first_rows))

    def leave_out(name: str, is_out: np.ndarray) -> None:
        counts[name] += int(np.count_nonzero(is_taken & is_out))
        is_taken[is_out] = False

    leave_out("rows_too_short", spans.lengths < options["min_tokens"])
    if counts["rows_too_short"] and not is_taken.any():
        raise InputError(f"{option('min_tokens', options['min_tokens'])} leaves no row; lower it")
    fraction = options["holdout"]
    new_rules = [HoldoutRule(fraction, options["holdout_by"] or IDS)] if fraction else []
    rules = [*new_rules, *(rule for rule in stages.holdout_rules(after) if rule not in new_rules)]
    keys = {
        rule.column: documents.hash_column(rows, rule.column)
        for rule in rules
        if rule.column != IDS
    }
    has_nulls = not all(map(np.all, keys.values()))
    if options["dedup"] or has_nulls or IDS in (rule.column for rule in rules):
        found = documents.identify_documents(rows, spans, encoder, options)
        # A row with no key goes by its content.
        keys = {name: np.where(key, key, found.keys) for name, key in keys.items()}
        keys[IDS] = found.keys
        if options["dedup"]:
            leave_out("rows_duplicate", _find_duplicates(rows, found, is_taken))
    holdouts = [_is_below(keys[rule.column], rule.fraction) for rule in rules]
    is_held = is_taken & holdouts[0] if new_rules else np.zeros(len(is_taken), bool)
    trained = [stage for stage in after if not stage.options.get("is_holdout")]
    uses = stages.count_uses(rows, trained, is_taken, options) if trained else None
    if held := [stage for stage in after if stage not in trained]:
        holdouts.append(stages.count_uses(rows, held, is_taken, options) > 0)
    for stage in () if held else trained:
        if stage.options.get("holdout") and not stage.options.get("holdout_by"):
            holdouts.append(stages.find_held_by_position(rows, checksums, stage))
    for holdout in holdouts:
        leave_out("rows_held_out", holdout)
    if uses is not None and (leaked := np.count_nonzero(uses[is_held] * spans.lengths[is_held])):
        raise InputError(
            f"an earlier stage has trained on {plural(int(leaked), 'row')} of this validation set; "
            f"give the {option('holdout')} that it had, or none"
        )
    tokens = spans.lengths
    if options["pack"] and options["pack_strategy"] == "bfd":  # which drops the rest of a long row
        tokens = np.minimum(tokens, options["pack"])
    return Partition(tokens, is_taken, is_held, uses, +counts)


def _is_below(keys: Int64s, fraction: float) -> np.ndarray:
    """Whether each key is in the lowest `fraction` of all keys, and is not 0, as for an empty row.

    So a smaller holdout is a subset of a larger one.
    """
    return (keys.view(np.uint64) < np.uint64(int(fraction * 2**64))) & (keys != 0)


def _find_duplicates(rows: MappedRows, found: Documents, is_taken: np.ndarray) -> np.ndarray:
    """Marks the rows of each document that equals an earlier one."""
    is_first = is_taken.copy()
    for source, later in found.continues.items():
        view, starts = is_first[rows.rows_of(source)], np.flatnonzero(~later)
        view[starts], view[later] = np.logical_or.reduceat(view, starts), False
    firsts = KeyIndex(found.keys if is_first.all() else found.keys[is_first]).firsts
    is_repeat = np.zeros(len(is_first), bool)
    is_repeat[is_first] = firsts != np.arange(len(firsts))
    for source, later in found.continues.items():
        view = is_repeat[rows.rows_of(source)]
        view[:] = view[~later][np.cumsum(~later) - 1]
    return is_repeat
