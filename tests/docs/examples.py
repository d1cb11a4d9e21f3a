"""Finds the code examples of a page, and runs them in order in the current folder.

python -m tests.docs.examples PAGE [--engines]
"""

import re
import subprocess
import sys
import textwrap
from pathlib import Path
from typing import NamedTuple

_BLOCK = re.compile(
    r"^(?P<excuse> *<!-- not run: .+ -->\n+)?"
    r"(?P<indent> *)```(?P<language>\w*)\n(?P<code>(?s:.*?))^(?P=indent)```$",
    re.MULTILINE,
)
_ENGINES = re.compile(r"\b(ray|pyspark|spark)\b")
# .ci/run is what installs and tests, so in an example those commands do nothing.
_SHELL = "set -euo pipefail; pip() { :; }; pytest() { :; }\n"


class Example(NamedTuple):
    language: str
    code: str
    line: int

    @property
    def needs_isolation(self):
        return bool(_ENGINES.search(self.code))


def examples(text):
    return [
        Example(
            block["language"],
            textwrap.dedent(block["code"]),
            text.count("\n", 0, block.start("code")) + 1,
        )
        for block in _BLOCK.finditer(text)
        if block["language"] in ("python", "sh", "bash") and not block["excuse"]
    ]


def without_code_blocks(text):
    return re.sub(r"(?s)```.*?```", "", text)


def run(page, with_engines):
    names = {"__name__": "__main__"}
    for example in examples(page.read_text(encoding="utf-8")):
        if example.needs_isolation and not with_engines:
            continue
        print(f"{page.name}, line {example.line}", file=sys.stderr, flush=True)
        if example.language == "python":
            # The blank lines make a traceback point into the page.
            exec(compile("\n" * (example.line - 1) + example.code, page, "exec"), names)
        else:
            subprocess.run(["bash", "-c", _SHELL + example.code], check=True)


if __name__ == "__main__":
    run(Path(sys.argv[1]), "--engines" in sys.argv)
