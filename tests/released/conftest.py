import importlib
import sys
import tarfile
from pathlib import Path
from unittest import mock

import pytest

from tests.released.stored import ARCHIVE, document

ENGINES = {
    "duckdb": ["duckdb", "duckdb.func"],
    "polars": ["polars"],
    "ray": ["ray", "ray.data"],
    "spark": ["pyspark", "pyspark.sql"],
}


@pytest.fixture(scope="session")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(ARCHIVE) as archive:
        for member in archive:
            if member.isdir():
                Path(folder, member.name).mkdir()
            else:
                Path(folder, member.name).write_bytes(archive.extractfile(member).read())
    return folder


@pytest.fixture(autouse=True)
def among_the_files(unpacked, monkeypatch):
    """All tests share them, so each writes only to its `tmp_path`."""
    monkeypatch.chdir(unpacked)


@pytest.fixture(scope="session")
def answers(unpacked):
    return document(unpacked, "answers.json")


@pytest.fixture
def engines(monkeypatch):
    """Stand-ins, so that the UDFs' modules import with no extra installed and start nothing."""
    package = importlib.import_module("arrowtok_udfs")
    for engine, modules in ENGINES.items():
        for module in modules:
            monkeypatch.setitem(sys.modules, module, mock.MagicMock(name=module))
        monkeypatch.delitem(sys.modules, f"arrowtok_udfs.{engine}", raising=False)
        monkeypatch.delitem(vars(package), engine, raising=False)
    # Libraries ask whether their arguments are Polars objects, once it is imported.
    for kind in "DataFrame", "LazyFrame", "Series":
        setattr(sys.modules["polars"], kind, type(kind, (), {}))
    yield
    for engine in ENGINES:
        sys.modules.pop(f"arrowtok_udfs.{engine}", None)
        vars(package).pop(engine, None)
