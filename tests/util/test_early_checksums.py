"""A checksum that was computed early counts only for the same file, unchanged."""

import os
from concurrent.futures import wait
from pathlib import Path

import pytest

from arrowtok.shards.manifest import fingerprint_files
from arrowtok.util import early_checksums
from tests.io.formats.reading import opened


@pytest.fixture(autouse=True)
def among_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(early_checksums, "visible_cores", lambda: 2)
    monkeypatch.setattr(early_checksums, "MIN_BYTES", 0)
    monkeypatch.setattr(early_checksums, "BLOCK_BYTES", 1000)
    Path("in").mkdir()
    for name in "ab":
        Path("in", f"{name}.txt").write_text(f"{name} word\n" * 30_000)


def fingerprints():
    return fingerprint_files(opened("in").entries)


@pytest.mark.parametrize("names", [["in"], ["in/*.txt"], ["in/b.txt", "gone", "\0", "in/a.txt"]])
def test_the_inputs_are_not_read_again(names, monkeypatch):
    expected = fingerprints()
    with early_checksums.begin(names, bool):
        wait(early_checksums._results.values())
        monkeypatch.setattr(early_checksums, "compute_checksum", None)
        assert fingerprints() == expected


@pytest.mark.filterwarnings("error")
def test_work_that_is_left_is_finished_by_the_run(monkeypatch):
    expected = fingerprints()
    monkeypatch.setattr(early_checksums, "BLOCK_BYTES", 10)
    with early_checksums.begin(["in"], bool):
        assert fingerprints() == expected


def test_a_file_that_has_changed_since_is_read_again():
    before = fingerprints()
    with early_checksums.begin(["in"], bool):
        wait(early_checksums._results.values())
        with Path("in/a.txt").open("r+b") as file:
            file.seek(100_000)
            file.write(b"!")
        os.utime("in/a.txt", (0, 0))
        found = fingerprints()
    assert found == fingerprints() != before
