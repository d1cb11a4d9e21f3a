"""Where an output goes and who writes it: the choices that encoding and decoding share."""

import os
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any, Self

from arrowtok.corpus.failures import quoted, storage_errors
from arrowtok.corpus.folder_writing import check_folder, write_folder
from arrowtok.corpus.keywords import one_of
from arrowtok.corpus.order import Inputs, Order
from arrowtok.corpus.running import Workers
from arrowtok.corpus.single_file import check_file, holds_our_ids, write_file
from arrowtok.corpus.storage import Location
from arrowtok.corpus.summary import Summary
from arrowtok.corpus.target import Target
from arrowtok.errors import InputError
from arrowtok.notices import logger

FORMATS = ("parquet", "arrow", "megatron", "bin")
# Whoever ends the output's name in one of these expects a file of that kind.
OTHER_SUFFIXES = ".arrow", ".bin", ".csv", ".gz", ".json", ".jsonl", ".npy", ".tsv", ".txt", ".zst"


@dataclass(frozen=True)
class Delivery:
    target: Target
    format: str
    share: tuple[int, int]
    shard_bytes: int | None
    workers: Workers

    @classmethod
    def of(
        cls,
        output: str | os.PathLike[str],
        format: str = "parquet",
        overwrite: bool = False,
        shard: Any = None,
        shard_bytes: int | None = None,
        n_jobs: int | None = None,
        backend: str = "auto",
    ) -> Self:
        target = Target.of(output, overwrite)
        one_of("format", format, FORMATS)
        suffix = PurePath(target.location.name).suffix.lower()
        if suffix in OTHER_SUFFIXES and suffix != f".{format}":
            raise InputError(
                f"{quoted(target)} would be a folder of {format} shards, not a {suffix} file; "
                "name a folder without that ending, or one file that ends in .parquet"
            )
        if shard_bytes is not None and (type(shard_bytes) is not int or shard_bytes < 1):
            raise InputError(f"shard_bytes={shard_bytes!r:.60} is not a positive integer")
        for_folders = {
            f"format={format}": format != "parquet",
            "backend=ray": backend == "ray",
            "shard=...": shard is not None,
            "shard_bytes=...": shard_bytes is not None,
        }
        for keyword, is_given in for_folders.items():
            if is_given and target.is_file:
                raise InputError(
                    f"{keyword} needs a folder, but {quoted(target)} is one Parquet file; "
                    "choose a name that does not end in .parquet"
                )
        return cls(target, format, _share(shard), shard_bytes, Workers.of(n_jobs, backend))

    @property
    def is_shared(self) -> bool:
        return self.share[1] > 1

    @property
    def excluded(self) -> Location | None:
        """What must not be read as input. A file that we did not write may be a true input."""
        location = self.target.location
        return location if not self.target.is_file or holds_our_ids(location) else None

    def check(self, corpus: Inputs) -> None:
        """Protects the inputs and any other files. Writes nothing."""
        with storage_errors(f"write {quoted(self.target)}"):
            (check_file if self.target.is_file else check_folder)(self.target, corpus.locations)

    def write(self, order: Order, progress: bool) -> Summary:
        if self.target.is_file:
            summary = write_file(order, self.target, self.workers, progress)
        else:
            summary = write_folder(order, self.target, self.workers, self.share, progress)
        if dropped := summary.counts.get("tokens_dropped"):
            advice = "the strategy bfd_split keeps them"
            logger.warning("arrowtok: packing dropped %s tokens; %s", f"{dropped:,}", advice)
        if unlabeled := summary.counts.get("rows_without_labels"):
            logger.warning("arrowtok: %s rows have nothing to learn", f"{unlabeled:,}")
        return summary


def _share(shard: Any) -> tuple[int, int]:
    match shard:
        case None:
            return 0, 1
        case (int(index), int(count)) if 0 <= index < count:
            return index, count
    raise InputError(f"shard={shard!r:.60} is not (I, N), with I from 0 to N - 1")
