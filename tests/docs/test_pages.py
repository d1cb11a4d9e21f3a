import re
import subprocess
import sys

import pytest

import arrowtok
from arrowtok.cli import commands
from tests.docs.examples import Example, examples, without_code_blocks
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), ROOT / "udfs/README.md"]
EXAMPLES = {page: examples(page.read_text(encoding="utf-8")) for page in PAGES}
LINKING_PAGES = sorted(
    {*PAGES, *ROOT.glob("*.md"), *ROOT.glob("notebooks/*.ipynb")}
    | {ROOT / "benchmarks/README.md", ROOT / "notebooks/README.md"}
)


def relative_name(page):
    return str(page.relative_to(ROOT))


def pages(wanted):
    selected = [page for page in PAGES if any(map(wanted, EXAMPLES[page]))]
    return pytest.mark.parametrize("page", selected, ids=relative_name)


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


def anchors(page):
    """The anchors that GitHub gives to the page's headings."""
    headings = re.findall(r"(?m)^#+ (.+)", without_code_blocks(page.read_text(encoding="utf-8")))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", LINKING_PAGES, ids=relative_name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"`[^`\n]*`", "", without_code_blocks(page.read_text(encoding="utf-8")))
    broken = []
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)", prose):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{path}#{anchor}")
    assert broken == []


def test_the_readme_links_to_every_page():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    linked = set(re.findall(r"\(docs/(\w+\.md)", readme))
    assert linked == {page.name for page in ROOT.glob("docs/*.md")}


def test_every_public_name_and_flag_is_documented():
    manual = "\n".join(page.read_text(encoding="utf-8") for page in PAGES)
    names = {*arrowtok.__all__, *commands.commands}
    for command in commands.commands.values():
        flags = (flag for parameter in command.params for flag in parameter.opts)
        names.update(flag for flag in flags if flag.startswith("--"))
    assert names - set(re.findall(r"[\w-]+", manual)) == set()


def test_which_blocks_are_examples():
    text = "```\nplain\n```\n<!-- not run: why -->\n```sh\nno\n```\n- item\n  ```sh\n  yes\n  ```\n"
    assert examples(text) == [Example("sh", "yes\n", 10)]


@pytest.mark.parametrize("block", ["python\n1 / 0", "sh\nfalse | cat\ntrue"])
def test_a_broken_example_fails(block, clone):
    (clone / "page.md").write_text(f"```{block}\n```\n")
    assert run(clone / "page.md", clone) == 1
