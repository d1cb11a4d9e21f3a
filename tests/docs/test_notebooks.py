import json
import shutil

import pytest

from tests.support import ROOT

pytestmark = pytest.mark.parametrize(
    "path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem
)


def test_stored_without_outputs(path):
    assert not any(cell.get("outputs") for cell in json.loads(path.read_bytes())["cells"])


@pytest.mark.slow
def test_runs_in_a_fresh_clone(path, clone):
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    shutil.copytree(path.parent, clone / "notebooks")
    notebook = nbclient.execute(nbformat.read(path, 4), cwd=clone / "notebooks", timeout=300)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any("image/png" in output.get("data", {}) for output in outputs)
