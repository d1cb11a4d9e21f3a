"""The `arrowtok` command.

So that --help is quick, each command imports what it needs only when it runs.
"""

import gc
import os

import click

from arrowtok.cli.decode import decode
from arrowtok.cli.encode import chunk, count, encode
from arrowtok.cli.error_handling import ErrorHandlingGroup
from arrowtok.cli.mix import mix
from arrowtok.cli.outputs import check, show
from arrowtok.cli.stats import stats
from arrowtok.cli.train import train
from arrowtok.cli.verify import verify
from arrowtok.util.startup import block_pandas, keep_freed_memory
from arrowtok.version import __version__

GC_THRESHOLD = 500_000


@click.group(
    cls=ErrorHandlingGroup,
    commands=[encode, mix, show, decode, count, chunk, stats, train, verify, check],
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
@click.version_option(__version__, message="arrowtok %(version)s")
def commands() -> None:
    """Exact, fast tokenization of whole corpora."""


def main() -> None:
    block_pandas()
    keep_freed_memory()
    # Imports make many objects that stay. Collecting often, and again at exit, would walk them all.
    gc.set_threshold(GC_THRESHOLD)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy would start one for each core
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # so all reuse the same memory
    try:
        commands(prog_name="arrowtok")
    finally:
        gc.freeze()
