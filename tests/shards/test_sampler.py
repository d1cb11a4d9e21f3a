import itertools
import pickle

import numpy as np
import pytest

from arrowtok import ArrowtokError, BatchSampler
from arrowtok.shards import sampler


@pytest.mark.parametrize("size", [12, 13, 255, 257, 5000])
def test_any_ranks_and_any_start_give_the_same_batches(size, monkeypatch):
    whole = list(BatchSampler(size, 12, seed=3))
    taken = [index for batch in whole for index in batch]
    assert len(set(taken)) == size // 12 * 12 and set(taken) <= set(range(size))
    monkeypatch.setattr(sampler, "INDEXES_AT_ONCE", 700)
    for ranks, start in itertools.product([1, 3], [0, len(whole) // 2, len(whole)]):
        own = [
            BatchSampler(size, 12, seed=3, start_step=start, rank=rank, world_size=ranks)
            for rank in range(ranks)
        ]
        own = pickle.loads(pickle.dumps(own))
        assert [[*itertools.chain(*parts)] for parts in zip(*own, strict=True)] == whole[start:]
        assert len(own[0]) == len(whole) - start


def test_seeds_and_epochs_give_other_orders():
    orders = {
        tuple(*BatchSampler(30, 30, seed=seed, epoch=epoch))
        for seed, epoch in itertools.product(range(3), repeat=2)
    }
    assert len(orders) == 9


def test_a_batch_is_drawn_from_everywhere():
    batches = np.array(list(BatchSampler(100_000, 1000)))
    counts = np.array([np.bincount(batch // 1000, minlength=100) for batch in batches])
    chi_squared = ((counts - 10) ** 2 / 10).sum()  # 9,801 degrees of freedom
    assert 9300 < chi_squared < 10_300


def test_the_order_is_that_of_earlier_releases():
    """A run resumes after an upgrade. No table of the size is built."""
    assert next(iter(BatchSampler(10**15, 2, seed=1, epoch=2, start_step=10**14))) == [
        297264514252860,
        312130609894254,
    ]


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"world_size": 3}, "cannot share equally"),
        ({"rank": 1}, "below world_size"),
        ({"start_step": 3}, "divmod"),
        ({"size": 3}, "a batch that they can fill"),
        ({"epoch": -1}, "at least 0"),
        ({"seed": 0.5}, "an integer"),
    ],
)
def test_refusals(keywords, words):
    with pytest.raises(ArrowtokError, match=words):
        BatchSampler(**{"size": 10, "batch_size": 4} | keywords)
