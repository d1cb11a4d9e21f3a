"""A dry run's estimates are close to what the run then gives."""

import gzip
import json
import random
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from arrowtok.pipeline import dry_run
from tests.cli.running import TEXTS
from tests.loaded import prose
from tests.pipeline.folders import encode


def test_a_dry_run_samples_every_input():
    generator = random.Random(0)

    def lines(make, count):
        return "".join(
            json.dumps({"text": make()}, ensure_ascii=False) + "\n" for _ in range(count)
        )

    def han():
        return "".join(chr(0x4E00 + generator.randrange(900)) for _ in range(100))

    def english():
        return prose(generator.randrange(200), generator.randrange(99))

    Path("in").mkdir()
    Path("in/a.jsonl").write_text(lines(lambda: "the " * 250, 6000) + lines(han, 3000))
    Path("in/b.jsonl.gz").write_bytes(gzip.compress(lines(english, 8000).encode(), 1))
    pq.write_table(pa.table({"text": list(filter(None, TEXTS)) * 20}), "in/c.parquet")
    settings = {"format": "bin", "shard_bytes": None}
    names = sorted(Path("in").iterdir())
    plan, summary = encode(names, dry_run=True, **settings), encode(names, **settings)
    written = sum(path.stat().st_size for path in Path("out").glob("part-*"))
    assert plan.estimated_tokens == pytest.approx(summary.tokens, rel=0.15)
    assert plan.estimated_bytes == pytest.approx(written, rel=0.15)


@pytest.mark.parametrize("has_prose", [False, True])
def test_a_dry_run_of_files_that_expand_a_lot(has_prose, monkeypatch):
    monkeypatch.setattr(dry_run, "READ_BYTES", 4 << 20)
    monkeypatch.setattr(dry_run, "MIN_STORED_BYTES", 0)
    words = random.Random(0).choices([f"w{n}" for n in range(9999)], k=400_000 * has_prose)
    logs = [f"Request {n} was served, and nothing happened on the way." for n in range(200_000)]
    texts = {"a": logs, "b": [" ".join(words[at : at + 99]) for at in range(0, len(words), 99)]}
    Path("in").mkdir()
    for name in "ab"[: 1 + has_prose]:
        pq.write_table(pa.table({"text": texts[name]}), f"in/{name}.parquet", compression="zstd")
    plan, summary = encode("in", dry_run=True, shard_bytes=None), encode("in", shard_bytes=None)
    written = sum(path.stat().st_size for path in Path("out").glob("part-*"))
    assert plan.estimated_tokens == pytest.approx(summary.tokens, rel=0.15)
    assert plan.estimated_bytes == pytest.approx(written, rel=0.15)
