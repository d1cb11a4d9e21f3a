"""Fills a batch of samples from one block of tokens.

`firsts` has each sample's first token, and `offset` the block's, both counted through all blocks.
A sample may run over several blocks, so a kernel fills only the part that lies in this one.
"""

from arrowtok.kernels.arrays import Int64s, Text
from arrowtok.kernels.memory import load, store
from arrowtok.kernels.runtime.decorators import inline, kernel
from arrowtok.kernels.tokens.labels import IGNORE_INDEX


@inline
def _widen(values: Text, width: int, sign: int, target: Int64s) -> None:
    for index in range(len(target)):
        value = 0
        for byte in range(width):
            value |= load(values, index * width + byte) << (8 * byte)
        store(target, index, (value ^ sign) - sign)


@kernel
def gather_samples(
    values: Text, width: int, sign: int, offset: int, firsts: Int64s, length: int, batch: Int64s
) -> None:
    """Copies a block's tokens into the samples of a batch, as int64.

    The tokens are little-endian integers of `width` bytes. `sign` is their sign bit, or 0.
    """
    for sample in range(len(firsts)):
        first = firsts[sample] - offset
        start, stop = max(first, 0), min(first + length, len(values) // width)
        if start >= stop:
            continue
        source, place = values[start * width : stop * width], sample * length - first
        target = batch[place + start : place + stop]
        # With a constant width, the loop is vectorized.
        if width == 1:
            _widen(source, 1, sign, target)
        elif width == 2:
            _widen(source, 2, sign, target)
        elif width == 4:
            _widen(source, 4, sign, target)
        else:
            _widen(source, 8, 0, target)


@kernel
def mark_documents(
    starts: Int64s,
    size: int,
    offset: int,
    firsts: Int64s,
    length: int,
    positions: Int64s,
    labels: Int64s,
) -> None:
    """Restarts position ids at each sample and document, and ignores the label there.

    The block has `size` tokens, and `starts` has its documents' first tokens, sorted. Earlier
    blocks must have been marked.
    """
    for sample in range(len(firsts)):
        first = firsts[sample] - offset
        token, stop, place = max(first, 0), min(first + length, size), sample * length - first
        if token >= stop:
            continue
        following, high = 0, len(starts)
        while following < high:
            middle = (following + high) >> 1
            if starts[middle] < token:
                following = middle + 1
            else:
                high = middle
        position = positions[place - 1] + 1 if first < 0 else 0
        while token < stop:
            end = min(starts[following], stop) if following < len(starts) else stop
            run = positions[place + token : place + end]
            for index in range(len(run)):
                store(run, index, position + index)
            if position == 0:
                labels[place + token] = IGNORE_INDEX
            token, position, following = end, 0, following + 1
