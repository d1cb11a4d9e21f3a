"""The `arrowtok` command.

So that --help is quick, each command imports what it needs only when it runs.
"""

import sys

import click

from arrowtok.cli.decode import decode
from arrowtok.cli.encode import encode
from arrowtok.cli.failing import Commands
from arrowtok.cli.verify import verify
from arrowtok.version import __version__


@click.group(
    cls=Commands,
    commands=[encode, decode, verify],
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
@click.version_option(__version__, message="arrowtok %(version)s")
def commands() -> None:
    """Exact, fast tokenization of Parquet files."""


class _NoPandas:
    """An import hook. Many PyArrow calls import pandas if they can, only to ask whether an argument
    is one of its objects, and that takes longer than a small job."""

    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("the arrowtok command runs without pandas", name=name)


def main() -> None:
    sys.meta_path.insert(0, _NoPandas())
    commands(prog_name="arrowtok")
