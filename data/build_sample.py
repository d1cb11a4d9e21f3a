"""Rebuilds sample.parquet from sample.toml."""

import tomllib
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

FOLDER = Path(__file__).parent


def sample_table() -> pa.Table:
    documents = tomllib.loads((FOLDER / "sample.toml").read_text(encoding="utf-8"))["document"]
    return pa.Table.from_pylist([{"id": row, **fields} for row, fields in enumerate(documents)])


if __name__ == "__main__":
    pq.write_table(sample_table(), FOLDER / "sample.parquet")
