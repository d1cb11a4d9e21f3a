import os

import pytest

from arrowtok import ArrowtokError
from arrowtok.io.filesystem.atomic import atomic_file, remove_stale_temp_files
from arrowtok.io.filesystem.location import Location


@pytest.fixture(params=["with links", "without links"])
def path(request, tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError

    if request.param == "without links":
        monkeypatch.setattr(os, "link", refuse)
    return tmp_path / "out.parquet"


def test_the_file_appears_at_the_end_with_ordinary_permissions(path):
    with atomic_file(Location.of(path), overwrite=False) as file:
        file.write(b"new")
        assert not path.exists()
    assert list(path.parent.iterdir()) == [path] and path.read_text() == "new"
    (ordinary := path.with_name("ordinary")).touch()
    assert path.stat().st_mode == ordinary.stat().st_mode


def test_a_file_that_appears_meanwhile_is_kept(path):
    with (
        pytest.raises(ArrowtokError, match="already exists"),
        atomic_file(Location.of(path), overwrite=False),
    ):
        path.write_text("theirs")
    assert list(path.parent.iterdir()) == [path] and path.read_text() == "theirs"


def test_a_symbolic_link_is_written_through(path):
    path.symlink_to(real := path.with_name("real"))
    with atomic_file(Location.of(path), overwrite=False) as file:
        file.write(b"new")
    assert path.is_symlink() and real.read_text() == "new"


def test_a_stale_temp_file_is_removed_and_a_live_one_is_not(path):
    path.with_name(".arrowtok-0123456789abcdef.tmp").touch()
    (theirs := path.with_name(".theirs.tmp")).touch()
    with atomic_file(Location.of(path)) as file:
        remove_stale_temp_files(Location.of(path.parent))
        file.write(b"new")
    assert set(path.parent.iterdir()) == {path, theirs}
