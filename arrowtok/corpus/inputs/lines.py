"""Line numbers for a task that begins in the middle of a file."""

import functools

from arrowtok.corpus.failures import storage_errors
from arrowtok.corpus.inputs.listing import Entry
from arrowtok.corpus.inputs.options import ReadOptions
from arrowtok.corpus.inputs.streams import Stream

# How far this process last counted. A worker's tasks move forward, so it can go on from there.
_counted: dict[Entry, tuple[int, int]] = {}


class LineCounter:
    """It reads what comes before the position only if some row has to be reported."""

    def __init__(self, entry: Entry, options: ReadOptions, position: int) -> None:
        self._entry, self._options, self._position = entry, options, position

    @functools.cached_property
    def lines_before(self) -> int:
        entry = self._entry
        if not self._position:
            return 0
        position, lines = _counted.get(entry, (0, 0))
        if position > self._position:
            position, lines = 0, 0
        with storage_errors(f"read {entry}"), entry.location.open() as file:
            for block in Stream(entry, file, self._options, b"").blocks(position):
                lines += block.count(b"\n", 0, self._position - position)
                position += len(block)
                if position >= self._position:
                    break
        _counted.clear()
        _counted[entry] = self._position, lines
        return lines
