"""docs/design.md is the map of the package, so it must match the source tree."""

import re
import tomllib

from tests.docs.examples import without_code_blocks
from tests.support import ROOT

PACKAGE = ROOT / "arrowtok"
PAGE = without_code_blocks((ROOT / "docs/design.md").read_text(encoding="utf-8"))


def layers_in_table():
    """The folders and modules in the first column of the page's first table, from the top."""
    first_cells = re.findall(r"(?m)^\| (.+?) \|", PAGE.partition("\n## ")[0])
    return re.findall(r"`(\w+)(?:/|\.py)`", " ".join(first_cells))


def test_every_path_exists():
    paths = [code for code in re.findall(r"`([^`\n]+)`", PAGE) if re.search(r"/|\.py$", code)]
    assert paths
    assert [p for p in paths if not (PACKAGE / p).exists() and not (ROOT / p).exists()] == []


def test_every_folder_and_module_has_a_row():
    folders = {path.parent.name for path in PACKAGE.glob("*/__init__.py")}
    modules = {path.stem for path in PACKAGE.glob("*.py")} - {"__init__"}
    assert set(layers_in_table()) == folders | modules


def test_rows_are_in_the_order_of_the_import_contract():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    (contract,) = (c for c in settings["tool"]["importlinter"]["contracts"] if "layers" in c)
    assert layers_in_table() == re.findall(r"\w+", " ".join(contract["layers"]))
