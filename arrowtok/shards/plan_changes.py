"""Explains why a run cannot resume a folder: how its plan differs from the stored one."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from arrowtok.shards.manifest import InputFile, MixtureInput, Plan

SHOWN_CHANGES = 5

Inputs = Sequence[InputFile | MixtureInput]


def describe_changes(old: Plan, new: Plan) -> list[str]:
    """One phrase for each difference that matters. Empty if `new` continues `old`."""
    changes = []
    # A run whose tokenizer gives the same rows has taken on the stored hash by now.
    if new.tokenizer_hash != old.tokenizer_hash:
        before, after = old.record().describe_tokenizer(), new.record().describe_tokenizer()
        changes.append(f"the tokenizer was {before} and is now {after}")
    if new.format != old.format:
        return [*changes, f"the format was {old.format} and is now {new.format}"]
    was, now = old.settings, new.settings
    if new.eos_token_id == old.eos_token_id is not None and "eos_token" in was:
        now["eos_token"] = was["eos_token"]  # one token, however it is named
    if "return_token_type_ids" in was:  # whose default depends on the tokenizer
        for settings, plan in (was, old), (now, new):
            settings["return_token_type_ids"] = "token_type_ids" in plan.columns
    changes += _changed_values("option", was, now) + _changed_inputs(old.inputs, new.inputs)
    changes = changes or _changed_values("column", old.columns, new.columns)
    if len(changes) > SHOWN_CHANGES:
        changes[SHOWN_CHANGES:] = [f"and {len(changes) - SHOWN_CHANGES} more"]
    return changes


def _changed_values(noun: str, old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    return [
        f"{noun} {name} was {old.get(name)!r:.100} and is now {new.get(name)!r:.100}"
        for name in old | new
        if old.get(name) != new.get(name) and (name in old or new[name] is not False)
    ]


def _changed_inputs(old: Inputs, new: Inputs) -> list[str]:
    was, now = ([file.identity[:2] for file in files] for files in (old, new))
    if was == now:
        return [
            f"input {file.name!r} has "
            + ("other content" if before.checksum else "another ETag or modification time")
            for file, before in zip(new, old, strict=True)
            if file.identity != before.identity
        ]
    if sorted(was) == sorted(now):
        return ["the inputs come in another order"]
    removed, added = _unmatched(old, Counter(now)), _unmatched(new, Counter(was))
    changes = []
    for name, size in added.items():
        if name not in removed:
            changes.append(f"input {name!r} is new")
        elif size == removed[name]:
            changes.append(f"input {name!r} has other content")
        else:
            changes.append(f"input {name!r} had {removed[name]:,} {old[0].unit} and has {size:,}")
    return changes + [f"input {name!r} is missing" for name in removed if name not in added]


def _unmatched(inputs: Inputs, others: Counter[tuple[int, str]]) -> dict[str, int]:
    """The size of each input that has no counterpart among `others`, by its name."""
    sizes = {}
    for file in inputs:
        key = file.identity[:2]
        others[key] -= 1
        if others[key] < 0:
            sizes[file.name] = key[0]
    return sizes
