import os
import shlex
import shutil
import sys

import pytest

from tests.support import ROOT


@pytest.fixture
def clone(tmp_path, monkeypatch):
    """A folder with the sample data, in which `arrowtok` and `python` mean the code under test."""
    shutil.copytree(ROOT / "data", tmp_path / "clone/data")
    commands, python = tmp_path / "bin", shlex.quote(sys.executable)
    commands.mkdir()
    for name, command in {"arrowtok": f"{python} -m arrowtok", "python": python}.items():
        (commands / name).write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        (commands / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(commands), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(ROOT), str(ROOT / "udfs")]))
    monkeypatch.setenv("PYSPARK_PYTHON", sys.executable)
    monkeypatch.setenv("HF_DATASETS_CACHE", str(tmp_path / "datasets"))
    # Otherwise `datasets` reports each use of its Parquet and JSON loaders to the Hub's counter.
    monkeypatch.setenv("HF_UPDATE_DOWNLOAD_COUNTS", "0")
    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    return tmp_path / "clone"
