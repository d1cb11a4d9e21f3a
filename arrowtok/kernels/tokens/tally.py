"""Counts ids, for the statistics of a corpus."""

from typing import NamedTuple

from arrowtok.kernels.arrays import ByteMatrix, Bytes, Int32s, Int64Matrix, Int64s, UInt32s
from arrowtok.kernels.memory import prefetch
from arrowtok.kernels.runtime.decorators import kernel

ROWS_AHEAD = 4
LINE_IDS = 16  # in a cache line


class Counts(NamedTuple):
    """One thread's token counts."""

    by_id: Int64s
    by_category: Int64Matrix  # [group, category]
    used: ByteMatrix  # [group, id]; it is only ever set, so threads may share it
    recent: Int32s  # by id, within the current group; all zero at first
    seen: UInt32s  # the ids that `recent` has counted, with room for every id and one more


@kernel
def tally_ids(
    ids: UInt32s, starts: Int64s, stops: Int64s, groups: Int64s, categories: Bytes, counts: Counts
) -> None:
    """Adds the rows ids[start:stop] to `counts`. It is quickest if a group's rows are adjacent."""
    by_id, by_category, used, recent, seen = counts
    distinct = 0
    last = len(groups) - 1
    for row in range(len(groups)):
        later = starts[min(row + ROWS_AHEAD, last)]  # a group's rows are scattered
        for line in range(3):
            prefetch(ids, later + line * LINE_IDS)
        for id in ids[starts[row] : stops[row]]:
            count = recent[id]
            recent[id] = count + 1
            seen[distinct] = id
            distinct += count == 0
        group = groups[row]
        if row == last or groups[row + 1] != group:
            for id in seen[:distinct]:
                by_id[id] += recent[id]
                by_category[group, categories[id]] += recent[id]
                used[group, id] = 1
                recent[id] = 0
            distinct = 0
