import os
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest

from arrowtok import mix, read
from tests.support import ROOT

pytestmark = pytest.mark.torch


def test_two_ranks_resume_on_one_with_the_losses_of_an_unbroken_run():
    import torch

    from tests.shards.training import BATCH, LENGTH, VOCAB, train

    random = np.random.default_rng(0)
    rows = [np.arange(*sorted(random.integers(VOCAB, size=2))) for _ in range(80)]
    mix(pa.table({"input_ids": rows}), "ids", format="bin", shard_tokens=300)
    steps = len(read("ids").samples(LENGTH)) // BATCH
    stop, end = steps + 2, 3 * steps  # within the second epoch, and at the end of the third
    loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    command = [sys.executable, "-m", "tests.shards.training", "ids", str(stop)]
    environment = os.environ | loopback | {"PYTHONPATH": str(ROOT), "OMP_NUM_THREADS": "1"}
    ranks = [subprocess.Popen([*command, rank], env=environment) for rank in "01"]
    try:
        unbroken = train("ids", end)["losses"]
        assert [rank.wait(120) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
    resumed = train("ids", end, torch.load("rank-0.pt"))["losses"]
    assert len(resumed) == end and resumed == pytest.approx(unbroken, rel=1e-9)
    assert unbroken[-1] < unbroken[0] / 2
