import importlib
import pickle
import sys

import pyarrow as pa
import pytest

import arrowtok
from arrowtok.core.jobs import processes, threads
from arrowtok.engine.engine import Engine
from arrowtok_udfs._function import Function
from tests.loaded import ours, prose
from tests.support import reference_ids


@pytest.mark.parametrize(
    ("engine", "package"),
    [("polars", "polars"), ("duckdb", "duckdb"), ("ray", "ray.data"), ("spark", "pyspark.sql")],
)
def test_a_missing_engine_names_its_install_command(engine, package, monkeypatch):
    monkeypatch.setitem(sys.modules, package, None)
    monkeypatch.delitem(sys.modules, f"arrowtok_udfs.{engine}", raising=False)
    with pytest.raises(arrowtok.ArrowtokError, match=rf"pip install 'arrowtok\[{engine}\]'"):
        importlib.import_module(f"arrowtok_udfs.{engine}")


def test_a_large_batch_starts_no_pool(monkeypatch):
    monkeypatch.delattr(threads, "run")
    monkeypatch.delattr(processes, "run")
    texts = [prose(2000, seed) for seed in range(40)]
    ids = Function(ours("gpt2"), "encode", {})(pa.array(texts))
    assert ids.to_pylist() == reference_ids("gpt2", texts)


def test_each_task_of_a_worker_reuses_its_tables():
    pickled = pickle.dumps(Function(ours("gpt2"), "count", {}))
    first, second = (pickle.loads(pickled).tokenizer._encoder.engine for _ in range(2))
    assert isinstance(first, Engine)
    assert first is second
