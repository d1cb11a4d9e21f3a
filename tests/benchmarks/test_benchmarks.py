import json
import subprocess
import sys

import pytest

from tests.support import ROOT, tokenizer_file

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the benchmarks need Linux")


def test_only_exact_engines_are_ranked():
    from benchmarks import matrix, report

    def figures(speed, digest):
        return matrix.combined([{"encode": speed, "encode_digest": digest}], {"encode_digest": "a"})

    engines = {"ours": figures(6, "a"), "slow": figures(2, "a"), "wrong": figures(99, "b")}
    record = {"tokenizer": "t", "fixture": "f", "engines": engines | {"failed": {"error": "no"}}}
    assert report.ratio(record, "ours", "encode") == (3, "slow", "t", "f")
    assert report.ratio(record, "wrong", "encode") is None


@pytest.mark.slow
def test_the_matrix_runs_on_the_sample(tmp_path, monkeypatch):
    from arrowtok.util import disk_cache

    monkeypatch.setenv("ARROWTOK_CACHE", str(disk_cache.folder()))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    command = [sys.executable, "-m", "benchmarks", "--corpus", "data", "-e", "tokenizers-0.23"]
    command += ["-t", tokenizer_file("gpt2"), "-f", "sample", "-f", "sparse_special"]
    subprocess.run([*command, "-o", tmp_path / "out"], cwd=ROOT, check=True)
    records = json.loads((tmp_path / "out.json").read_text())["records"]
    assert [record["fixture"] for record in records] == ["sample", "sparse_special"]
    for record in records:
        assert all(
            own["encode_exact"] and own["decode_exact"] for own in record["engines"].values()
        )


@pytest.mark.slow
def test_the_files_benchmark_runs_on_the_sample(tmp_path, monkeypatch):
    from arrowtok.util import disk_cache

    monkeypatch.setenv("ARROWTOK_CACHE", str(disk_cache.folder()))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    command = [sys.executable, "-m", "benchmarks", "files", "--corpus", "data", "--repeats", "1"]
    command += ["-t", tokenizer_file("gpt2"), "--job", "text", "--script", "floor"]
    assert " text " in subprocess.check_output(command, cwd=ROOT, text=True)


@pytest.mark.slow
def test_every_feature_is_timed_on_the_sample():
    from benchmarks.features import FEATURES

    command = [sys.executable, "-m", "benchmarks", "features", "--corpus", "data", "--repeats", "1"]
    command += ["-t", tokenizer_file("smollm2").parent, "--megabytes", "0.05"]
    _, *lines = subprocess.check_output(command, cwd=ROOT, text=True).splitlines()
    assert sorted(line.split()[0] for line in lines) == sorted(FEATURES)
