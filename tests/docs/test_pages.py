import re
import subprocess
import sys

import pytest

from tests.docs.examples import Example, examples
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), ROOT / "udfs/README.md"]
EXAMPLES = {page: examples(page.read_text(encoding="utf-8")) for page in PAGES}


def pages(wanted):
    chosen = [page for page in PAGES if any(map(wanted, EXAMPLES[page]))]
    return pytest.mark.parametrize("page", chosen, ids=lambda page: str(page.relative_to(ROOT)))


def run(page, folder, *flags):
    command = [sys.executable, "-m", "tests.docs.examples", page, *flags]
    return subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, timeout=600).returncode


@pytest.mark.slow
@pages(lambda example: not example.needs_isolation)
def test_examples(page, clone):
    assert run(page, clone) == 0


@pytest.mark.isolated
@pages(lambda example: example.needs_isolation)
def test_examples_with_ray_and_spark(page, clone):
    assert run(page, clone, "--engines") == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"))
    targets = re.findall(r"\]\((?!\w+:|#)([^)#\s]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_which_blocks_are_examples():
    text = "```\nplain\n```\n<!-- not run: why -->\n```sh\nno\n```\n- item\n  ```sh\n  yes\n  ```\n"
    assert examples(text) == [Example("sh", "yes\n", 10)]


@pytest.mark.parametrize("block", ["python\n1 / 0", "sh\nfalse | cat\ntrue"])
def test_a_broken_example_fails(block, clone):
    (clone / "page.md").write_text(f"```{block}\n```\n")
    assert run(clone / "page.md", clone) == 1
