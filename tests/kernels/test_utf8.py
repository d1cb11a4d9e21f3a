import itertools
import random

import numpy as np

from arrowtok.kernels.arrays import as_bytes
from arrowtok.kernels.utf8 import VALID, first_invalid_byte

GOOD = [text.encode() for text in ("a", "x" * 30, "é", "中", "😀", "\ud7ff", "\U0010ffff")]
STRAY = [bytes([byte]) for byte in b"\x80\x8f\x90\x9f\xa0\xbf\xc0\xc2\xe0\xed\xf0\xf4\xf5\xff"]


def first_bad_row(data, bounds):
    rows = (data[begin:end] for begin, end in itertools.pairwise(bounds))
    return next(
        (i for i, row in enumerate(rows) if row.decode(errors="ignore").encode() != row), None
    )


def found_row(data, bounds):
    position = first_invalid_byte(as_bytes(data), np.array(bounds))
    return None if position == VALID else np.searchsorted(bounds, position, "right") - 1


def test_every_mixture_of_special_bytes_across_a_block_edge():
    for parts in itertools.product([*STRAY, b""], repeat=4):
        data = b"x" * 62 + b"".join(parts)
        assert found_row(data, [0, len(data)]) == first_bad_row(data, [0, len(data)]), data


def test_names_the_first_bad_row_even_when_rows_share_a_character():
    rng = random.Random(0)
    for _ in range(20_000):
        data = b"".join(rng.choices(GOOD * 9 + STRAY, k=rng.randrange(9)))
        bounds = sorted(
            [0, len(data), *(rng.randint(0, len(data)) for _ in range(rng.randrange(3)))]
        )
        assert found_row(data, bounds) == first_bad_row(data, bounds), (data, bounds)
