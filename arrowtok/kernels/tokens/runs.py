"""Copies runs of values, which NumPy could do only through an index for each value."""

from arrowtok.kernels.arrays import Int32s, Int64s, Integers, UInt16s
from arrowtok.kernels.runtime.decorators import kernel


@kernel
def copy_runs(
    source: Integers, starts: Int64s, lengths: Int64s, target: Int32s | UInt16s, places: Int64s
) -> None:
    """Copies lengths[i] values from source[starts[i]:] to target[places[i]:], for each i."""
    for run in range(len(lengths)):
        source_run = source[starts[run] : starts[run] + lengths[run]]
        target_run = target[places[run] : places[run] + lengths[run]]
        for index in range(min(len(source_run), len(target_run))):
            target_run[index] = source_run[index]
