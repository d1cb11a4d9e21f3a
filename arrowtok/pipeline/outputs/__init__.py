"""Where a run's rows go: one Parquet file, or a folder of shards, new or existing."""
