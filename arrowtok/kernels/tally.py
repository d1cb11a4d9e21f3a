"""Counts ids, for the figures of a corpus."""

from arrowtok.kernels.arrays import Bytes, Int32s, Int64s
from arrowtok.kernels.jit import kernel

ORDINARY, SPECIAL, UNKNOWN, BYTE_FALLBACK, FRAGMENT = range(5)  # the kinds of token


@kernel
def tally_ids(
    ids: Int32s,
    offsets: Int64s,
    groups: Int64s,
    kinds: Bytes,
    id_counts: Int64s,
    kind_counts: Int64s,
    used: Bytes,
) -> None:
    """Adds each row to id_counts[id], kind_counts[group, kind] and used[group, id].

    Ordinary tokens are left out of kind_counts. `used` is only ever set, so threads may share it.
    """
    for row in range(len(groups)):
        group = groups[row]
        used_by_group = used[group]
        special = unknown = byte_fallback = fragment = 0
        for id in ids[offsets[row] : offsets[row + 1]]:
            id_counts[id] += 1
            if not used_by_group[id]:  # a write would take the cache line from other threads
                used_by_group[id] = 1
            kind = kinds[id]
            special += kind == SPECIAL
            unknown += kind == UNKNOWN
            byte_fallback += kind == BYTE_FALLBACK
            fragment += kind == FRAGMENT
        kind_counts[group, SPECIAL] += special
        kind_counts[group, UNKNOWN] += unknown
        kind_counts[group, BYTE_FALLBACK] += byte_fallback
        kind_counts[group, FRAGMENT] += fragment
