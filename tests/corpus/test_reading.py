import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from arrowtok.corpus import reading
from arrowtok.corpus.overlap import ITEMS_AHEAD, running_ahead

BATCH_BYTES = 100_000


@pytest.fixture
def batches_of(tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "BATCH_BYTES", BATCH_BYTES)
    monkeypatch.setattr(reading, "STEP_BYTES", BATCH_BYTES // 8)

    def read(texts, added_row_bytes=0):
        pq.write_table(pa.table({"text": texts}), path := tmp_path / "in.parquet")
        batches = list(reading.Input.inspect(path).batches(["text"], added_row_bytes))
        rows = [batch.table["text"].to_pylist() for batch in batches]
        assert [text for batch in rows for text in batch] == pa.array(texts).to_pylist()
        assert batches[-1].first_row == len(texts) - len(rows[-1])
        return rows

    return read


@pytest.mark.parametrize(
    "texts",
    [
        [f"{row:20}" for row in range(50_000)],
        [f"{row:30000}" for row in range(40)],
        ["the footer counts this row once" * 300] * 200,
        pa.array(["so does a dictionary column" * 300] * 200).dictionary_encode(),
    ],
    ids=["short", "long", "repeated", "dictionary"],
)
def test_one_row_group_is_read_in_batches_of_even_size(texts, batches_of):
    *sizes, _ = (sum(map(len, batch)) for batch in batches_of(texts))
    assert min(sizes) > 0.7 * BATCH_BYTES and max(sizes) < 1.4 * BATCH_BYTES


def test_long_rows_after_short_ones_are_a_surprise_only_once(batches_of):
    batches = batches_of(["a"] * 2000 + [f"{row:10000}" for row in range(1000)])
    assert len(batches[0]) <= 2000 + reading.STEP_ROWS
    assert max(map(len, batches[1:])) <= 11


def test_padding_counts_towards_a_batch(batches_of):
    assert max(map(len, batches_of(["a"] * 500, added_row_bytes=10_000))) <= 11


def test_a_large_row_group_is_not_held_in_memory(tmp_path):
    texts = pa.table({"text": [f"{row:1000}" for row in range(60_000)]})
    pq.write_table(texts, path := tmp_path / "in.parquet", compression="none")
    before = pa.total_allocated_bytes()
    batches = reading.Input.inspect(path).batches(["text"])
    assert max(pa.total_allocated_bytes() - before for _ in batches) < texts.nbytes / 2


def test_a_stage_runs_only_a_little_ahead():
    numbers = iter(range(1000))
    with running_ahead(numbers) as ahead:
        assert [next(ahead) for _ in range(5)] == [0, 1, 2, 3, 4]
    assert next(numbers) <= 5 + ITEMS_AHEAD
