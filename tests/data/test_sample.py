import pyarrow.parquet as pq

from data.build_sample import FOLDER, sample_table


def test_the_sample_agrees_with_its_source():
    sample = pq.read_table(FOLDER / "sample.parquet")
    assert sample.column_names == ["id", "language", "text"]
    assert sample.equals(sample_table())
