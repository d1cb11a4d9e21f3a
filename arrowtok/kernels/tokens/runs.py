"""Copies runs of values, which NumPy could do only through an index for each value."""

from arrowtok.kernels.arrays import Int32s, Int64s, Integers, UInt16s
from arrowtok.kernels.runtime.jit import kernel


@kernel
def copy_runs(
    source: Integers, starts: Int64s, lengths: Int64s, target: Int32s | UInt16s, places: Int64s
) -> None:
    """Copies lengths[i] values from source[starts[i]:] to target[places[i]:], for each i."""
    for run in range(len(lengths)):
        given = source[starts[run] : starts[run] + lengths[run]]
        wanted = target[places[run] : places[run] + lengths[run]]
        for index in range(min(len(given), len(wanted))):
            wanted[index] = given[index]
