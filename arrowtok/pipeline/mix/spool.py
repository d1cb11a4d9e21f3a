"""The spool: a temp folder for copies of sources that cannot be mapped into memory."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from arrowtok.core.options.groups import ShardOptions
from arrowtok.io.filesystem.atomic import local_temp_file, remove_stale_temp_files
from arrowtok.io.filesystem.errors import storage_errors
from arrowtok.io.filesystem.location import Location
from arrowtok.pipeline.outputs.base import StoredOutput
from arrowtok.shards.folder import METADATA_DIR

PREFIX = "spool-"  # and then the name of a temp file, whose lock shows that the run is alive


@contextmanager
def open_spool(target: StoredOutput, options: ShardOptions) -> Iterator[Path]:
    """Yields the spool's path, and removes it afterwards, along with those of killed runs.

    The folder is made by whoever first writes to it. It lies within the output if that is a local
    folder, so that Ray's nodes see it.
    """
    output = Path(target.location.address)
    is_inside = target.is_folder and target.location.is_local and not options["dry_run"]
    is_inside = is_inside and not output.is_file()
    parent = output / METADATA_DIR if is_inside else Path(tempfile.gettempdir())
    created = [folder for folder in (parent, output) if is_inside and not folder.exists()]
    try:
        with ExitStack() as stack:
            with storage_errors(f"write to {str(parent)!r}"):
                parent.mkdir(parents=True, exist_ok=True)
                _remove_stale(parent, options)
                lock_file, _ = stack.enter_context(local_temp_file(parent))
            yield parent / f"{PREFIX}{lock_file.name}"
    finally:
        _remove_stale(parent, options)
        with suppress(OSError):  # only empty folders go
            for folder in created:
                folder.rmdir()


def _remove_stale(parent: Path, options: ShardOptions) -> None:
    remove_stale_temp_files(Location.of(parent), is_shared=bool(options["shard"]))
    for folder in parent.glob(f"{PREFIX}.arrowtok-*"):
        if not (parent / folder.name.removeprefix(PREFIX)).exists():
            shutil.rmtree(folder, ignore_errors=True)
