"""Compares the new inputs of an append with the rows that the folder has already."""

import bisect
import os
import re
from collections.abc import Iterator

import numpy as np
import xxhash

from arrowtok.core.jobs.cores import worker_count
from arrowtok.errors import InputError
from arrowtok.io import formats
from arrowtok.io.filesystem import duplicates
from arrowtok.io.filesystem.listing import FileEntry, describe_entries
from arrowtok.io.tasks import Task
from arrowtok.kernels.arrays import Int64s
from arrowtok.pipeline import row_hashes
from arrowtok.pipeline.run import FileRun
from arrowtok.shards.folder import Folder
from arrowtok.shards.manifest import END_BYTES, InputFile, Plan, Shard
from arrowtok.util.executor import Executor
from arrowtok.util.logging import warn
from arrowtok.util.messages import option

Tasks = list[list[Shard]]  # the shards of each task

SAME_PATH_SHARE = 0.1  # of its rows, which a new file may share with the one that it replaced


def find_new_inputs(run: FileRun, folder: Folder, plan: Plan, tasks: Tasks) -> list[int]:
    """The indexes of the run's inputs that are not an earlier input in another form.

    Raises if one of them repeats only some rows of the folder.
    """
    inputs = run.inputs
    hashed = [shards for shards in tasks if all(shard.hashes for shard in shards)]
    unhashed = {
        part.file
        for task, shards in zip(plan.tasks, tasks, strict=True)
        if not all(shard.hashes for shard in shards)
        for part in task.parts
    }
    # Before 0.2.0, a folder kept only each input's path, size and checksums.
    stems = {_stem(plan.inputs[file].name) for file in unhashed}
    for entry in inputs.entries:
        if _stem(entry.name) in stems:
            raise _changed_error(entry)
    _compare_bytes(inputs.entries, [plan.inputs[file] for file in sorted(unhashed)])
    if not hashed:
        return list(range(len(inputs.entries)))
    known = {_digest(hashes) for _, hashes in _read_stored_hashes(folder, hashed) if hashes.any()}
    found = _hash_inputs(run)
    new = {file: hashes for file, hashes in found.items() if _digest(hashes) not in known}
    if same := [inputs.entries[file] for file in found if file not in new]:
        warn(f"skipping {describe_entries(same)} (the same texts as an earlier input)")
    if any(hashes.any() for hashes in new.values()):
        _compare_rows(inputs.entries, new, plan.inputs, _read_stored_hashes(folder, hashed))
    return list(new)


def _digest(hashes: Int64s) -> bytes:
    return xxhash.xxh3_128_digest(hashes.data)


def _hash_inputs(run: FileRun) -> dict[int, Int64s]:
    """Reads the run's inputs, and hashes the rows of each file."""

    def read_task(task: Task) -> tuple[Int64s, list[tuple[int, int]]]:
        with run.read(task) as rows:
            parts = (row_hashes.hash_texts(taken, run.conversion.columns) for taken in rows.take())
            return row_hashes.concat(parts), list(rows.file_rows.items())

    inputs = run.inputs
    inputs.read_only_wanted()
    with Executor(worker_count(run.options["n_jobs"]), "arrowtok-hashes") as threads:
        found = dict(row_hashes.group_by_file(threads.map(read_task, run.plan_tasks())))
    return {file: found.get(file, row_hashes.concat([])) for file in range(len(inputs.entries))}


def _read_stored_hashes(folder: Folder, tasks: Tasks) -> Iterator[tuple[int, Int64s]]:
    """Yields each earlier input's index, with the hashes that the folder keeps of its rows."""

    def read_task(shards: list[Shard]) -> tuple[Int64s, list[tuple[int, int]]]:
        content = b"".join(folder.read_verified(shard.hashes) for shard in shards if shard.hashes)
        return np.frombuffer(content, row_hashes.STORED_TYPE), shards[-1].file_rows

    return row_hashes.group_by_file(map(read_task, tasks))


def _compare_rows(
    entries: list[FileEntry],
    new: dict[int, Int64s],
    earlier: list[InputFile],
    stored: Iterator[tuple[int, Int64s]],
) -> None:
    """Raises if a new file repeats the rows of an earlier one, or the other way round.

    Each file is compared with all of the other side at once, so the time is linear.
    """
    new = {file: hashes[hashes != 0] for file, hashes in new.items()}
    by_path = {os.path.realpath(entries[file].name): file for file in new}
    distinct, firsts = np.unique(row_hashes.concat(new.values()), return_index=True)
    new_file_of = np.repeat(list(new), list(map(len, new.values())))[firsts]
    old_file_of = np.full(len(distinct), -1)
    for file, hashes in stored:
        hashes = hashes[hashes != 0]
        indexes = np.minimum(distinct.searchsorted(hashes), len(distinct) - 1)
        is_shared = distinct[indexes] == hashes
        old_file_of[indexes[is_shared]] = file
        same = by_path.get(os.path.realpath(earlier[file].name))
        if same is not None:
            was, now = np.unique(hashes), np.unique(new[same])
            if len(np.intersect1d(was, now, True)) > SAME_PATH_SHARE * min(len(was), len(now)):
                raise _changed_error(entries[same])
        new_file = new_file_of[indexes[is_shared][-1]] if is_shared.any() else same
        if new_file is None:
            continue
        # One row that comes again among others is only a duplicate document.
        if _is_repeat(hashes, is_shared) and (len(hashes) > 1 or new[new_file][0] == hashes[0]):
            raise _repeat_error(entries[new_file], earlier[file])
        if is_shared[:-1].all():  # its last row may have grown
            _compare_bytes([entries[new_file]], [earlier[file]])
    for file, hashes in new.items():
        old_files = old_file_of[distinct.searchsorted(hashes)]
        if _is_repeat(hashes, old_files >= 0):
            raise _repeat_error(entries[file], earlier[old_files[old_files >= 0][-1]])


def _is_repeat(hashes: Int64s, is_shared: np.ndarray) -> bool:
    """Whether all rows are shared, or most distinct ones after any opening, such as a licence."""
    if is_shared.all():
        return bool(len(hashes))
    start = is_shared.argmin()
    shared = len(np.unique(hashes[start:][is_shared[start:]]))
    return bool(shared) and 2 * shared > len(np.unique(hashes[start:]))


def _compare_bytes(entries: list[FileEntry], earlier: list[InputFile]) -> None:
    """Raises if an input, once it is decompressed, begins with all of an earlier one."""
    stamps = {(file.size, file.stamp): file for file in earlier if file.size}
    sizes = sorted({size for size, _ in stamps})
    for entry in entries if sizes else ():
        head, tail, end = b"", b"", 0
        for block in duplicates.read_blocks(entry, formats.is_compressed(entry.name)):
            head, tail = (head + block)[:END_BYTES], tail[-END_BYTES:] + block
            first, end = bisect.bisect(sizes, end), end + len(block)
            for size in sizes[first : bisect.bisect(sizes, end)]:
                stop = len(tail) - (end - size)
                last = tail[stop - min(max(size - END_BYTES, 0), END_BYTES) : stop]
                if file := stamps.get((size, xxhash.xxh3_64_hexdigest(head[:size] + last))):
                    raise _repeat_error(entry, file)
            if end >= sizes[-1]:
                break


def _stem(name: str) -> str:
    stem, _, outer = formats.split_file_name(os.path.realpath(name))
    return stem + re.sub(r"\.[A-Za-z]\w*", "", outer)


def _changed_error(entry: FileEntry) -> InputError:
    return InputError(
        f"{entry} has grown or changed since it was encoded, so appending it would repeat rows; "
        "put its new rows in a file with a new name, or encode everything with "
        f"{option('overwrite', True)}"
    )


def _repeat_error(entry: FileEntry, earlier: InputFile) -> InputError:
    return InputError(
        f"{entry} repeats rows of {earlier.name!r}, which was encoded before; put its new rows in "
        "a file of their own or, to have the rows twice, encode it to another folder and mix both"
    )
