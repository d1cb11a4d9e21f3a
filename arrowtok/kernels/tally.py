"""Counts ids, for the figures of a corpus."""

from typing import NamedTuple

from arrowtok.kernels.arrays import Bytes, Int32s, Int64s
from arrowtok.kernels.jit import kernel


class Counts(NamedTuple):
    """One thread's."""

    by_id: Int64s
    by_kind: Int64s  # [group, kind]
    used: Bytes  # [group, id]; it is only ever set, so threads may share it
    recent: Int32s  # by id, within the current group; all zero at first
    met: Int32s  # the ids that `recent` has counted, with room for every id and one more


@kernel
def tally_ids(
    ids: Int32s, offsets: Int64s, rows: Int64s, groups: Int64s, kinds: Bytes, counts: Counts
) -> None:
    """Adds these rows. With those of a group together, most work is once for each distinct id."""
    by_id, by_kind, used, recent, met = counts
    distinct = 0
    for place in range(len(rows)):
        row = rows[place]
        for id in ids[offsets[row] : offsets[row + 1]]:
            count = recent[id]
            recent[id] = count + 1
            met[distinct] = id
            distinct += count == 0
        group = groups[row]
        if place + 1 == len(rows) or groups[rows[place + 1]] != group:
            for id in met[:distinct]:
                by_id[id] += recent[id]
                by_kind[group, kinds[id]] += recent[id]
                used[group, id] = 1
                recent[id] = 0
            distinct = 0
