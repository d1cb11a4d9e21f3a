"""A folder for one run's copies of what cannot be mapped. A killed run's goes at the next run."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from arrowtok.core.options.groups import Options
from arrowtok.io.filesystem.atomic import local_draft, remove_stale_drafts
from arrowtok.io.filesystem.errors import storage_errors
from arrowtok.io.filesystem.location import Location
from arrowtok.pipeline.outputs import SingleFile
from arrowtok.shards.folder import BOOKS
from arrowtok.shards.writer import Shards

PREFIX = "spool-"  # and then the name of a draft, whose lock shows that the run is alive


@contextmanager
def spool_for(target: SingleFile | Shards, options: Options) -> Iterator[Path]:
    """It is made when needed. Within the output, Ray's nodes see it."""
    output = Path(target.location.address)
    is_inside = isinstance(target, Shards) and target.location.is_local and not options["dry_run"]
    is_inside = is_inside and not output.is_file()
    parent = output / BOOKS if is_inside else Path(tempfile.gettempdir())
    made = [folder for folder in (parent, output) if is_inside and not folder.exists()]
    try:
        with ExitStack() as stack:
            with storage_errors(f"write to {str(parent)!r}"):
                parent.mkdir(parents=True, exist_ok=True)
                _remove_stale(parent, options)
                draft, _ = stack.enter_context(local_draft(parent))
            yield parent / f"{PREFIX}{draft.name}"
    finally:
        _remove_stale(parent, options)
        with suppress(OSError):  # unless they are empty
            for folder in made:
                folder.rmdir()


def _remove_stale(parent: Path, options: Options) -> None:
    remove_stale_drafts(Location.of(parent), is_shared=bool(options["shard"]))
    for folder in parent.glob(f"{PREFIX}.arrowtok-*"):
        if not (parent / folder.name.removeprefix(PREFIX)).exists():
            shutil.rmtree(folder, ignore_errors=True)
