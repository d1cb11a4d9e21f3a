"""Compares the new inputs of an append with the rows that the folder has already."""

import bisect
import dataclasses
import os
import re
from collections.abc import Iterator

import numpy as np
import xxhash

from arrowtok.core.jobs.cores import worker_count
from arrowtok.errors import InputError
from arrowtok.io import formats
from arrowtok.io.filesystem import duplicates
from arrowtok.io.filesystem.listing import Entry, some
from arrowtok.io.inputs.corpus import Inputs
from arrowtok.io.tasks import Task
from arrowtok.kernels.arrays import Int64s
from arrowtok.pipeline import row_hashes
from arrowtok.pipeline.run import Run
from arrowtok.shards.folder import Folder
from arrowtok.shards.manifest import END_BYTES, File, Plan, Shard
from arrowtok.util.executor import Executor
from arrowtok.util.logging import warn

Tasks = list[list[Shard]]

SAME_PATH_SHARE = 0.1  # of its rows, which a new file may share with the one that it replaced


def new_inputs(run: Run, inputs: Inputs, folder: Folder, plan: Plan, tasks: Tasks) -> list[int]:
    """The inputs that are not an earlier one in another form. Raises if one repeats some rows."""
    hashed = [shards for shards in tasks if all(shard.hashes for shard in shards)]
    unhashed = {
        part.file
        for task, shards in zip(plan.tasks, tasks, strict=True)
        if not all(shard.hashes for shard in shards)
        for part in task.parts
    }
    # Before 0.2.0, a folder kept only each input's path, size and checksums.
    stems = {_stem(plan.inputs[file].name) for file in unhashed}
    for entry in (entry for entry in inputs.entries if _stem(entry.name) in stems):
        raise _changed(entry)
    _compare_bytes(inputs.entries, [plan.inputs[file] for file in sorted(unhashed)])
    if not hashed:
        return list(range(len(inputs.entries)))
    known = {xxhash.xxh3_128_digest(own.data) for _, own in _stored(folder, hashed) if own.any()}
    found = _read(run, inputs)
    new = {n: own for n, own in found.items() if xxhash.xxh3_128_digest(own.data) not in known}
    if same := [inputs.entries[file] for file in found if file not in new]:
        warn(f"skipping {some(same)} (the same texts as an earlier input)")
    if any(own.any() for own in new.values()):
        _compare_rows(inputs.entries, new, plan.inputs, _stored(folder, hashed))
    return list(new)


def _read(run: Run, inputs: Inputs) -> dict[int, Int64s]:
    def of_task(task: Task) -> tuple[Int64s, list[tuple[int, int]]]:
        with run.rows(task) as rows:
            parts = (row_hashes.of_rows(taken, run.conversion.columns) for taken in rows.take())
            return row_hashes.joined(parts), list(rows.file_rows.items())

    inputs.read_only_wanted()
    run = dataclasses.replace(run, inputs=inputs)
    with Executor(worker_count(run.options["n_jobs"]), "arrowtok-hashes") as threads:
        found = dict(row_hashes.by_file(threads.map(of_task, inputs.plan(run.task_bytes))))
    return {file: found.get(file, row_hashes.joined([])) for file in range(len(inputs.entries))}


def _stored(folder: Folder, tasks: Tasks) -> Iterator[tuple[int, Int64s]]:
    def of_task(shards: list[Shard]) -> tuple[Int64s, list[tuple[int, int]]]:
        content = b"".join(folder.content_of(shard.hashes) for shard in shards if shard.hashes)
        return np.frombuffer(content, row_hashes.STORED_TYPE), shards[-1].file_rows

    return row_hashes.by_file(map(of_task, tasks))


def _compare_rows(
    entries: list[Entry],
    new: dict[int, Int64s],
    earlier: list[File],
    stored: Iterator[tuple[int, Int64s]],
) -> None:
    """Each file is compared with all of the other side at once, so the time is linear."""
    new = {file: own[own != 0] for file, own in new.items()}
    by_path = {os.path.realpath(entries[file].name): file for file in new}
    distinct, firsts = np.unique(row_hashes.joined(new.values()), return_index=True)
    new_holder = np.repeat(list(new), list(map(len, new.values())))[firsts]
    old_holder = np.full(len(distinct), -1)
    for file, own in stored:
        own = own[own != 0]
        places = np.minimum(distinct.searchsorted(own), len(distinct) - 1)
        is_shared = distinct[places] == own
        old_holder[places[is_shared]] = file
        same = by_path.get(os.path.realpath(earlier[file].name))
        if same is not None:
            was, now = np.unique(own), np.unique(new[same])
            if len(np.intersect1d(was, now, True)) > SAME_PATH_SHARE * min(len(was), len(now)):
                raise _changed(entries[same])
        holder = new_holder[places[is_shared][-1]] if is_shared.any() else same
        if holder is None:
            continue
        # One row that comes again among others is only a duplicate document.
        if _is_repeat(own, is_shared) and (len(own) > 1 or new[holder][0] == own[0]):
            raise _repeating(entries[holder], earlier[file])
        if is_shared[:-1].all():  # its last row may have grown
            _compare_bytes([entries[holder]], [earlier[file]])
    for file, own in new.items():
        holders = old_holder[distinct.searchsorted(own)]
        if _is_repeat(own, holders >= 0):
            raise _repeating(entries[file], earlier[holders[holders >= 0][-1]])


def _is_repeat(hashes: Int64s, is_shared: np.ndarray) -> bool:
    """Whether all rows are shared, or most distinct ones after any opening, such as a licence."""
    if is_shared.all():
        return bool(len(hashes))
    start = is_shared.argmin()
    shared = len(np.unique(hashes[start:][is_shared[start:]]))
    return bool(shared) and 2 * shared > len(np.unique(hashes[start:]))


def _compare_bytes(entries: list[Entry], earlier: list[File]) -> None:
    """Raises if an input, once it is decompressed, begins with all of an earlier one."""
    stamps = {(file.size, file.stamp): file for file in earlier if file.size}
    sizes = sorted({size for size, _ in stamps})
    for entry in entries if sizes else ():
        head, tail, end = b"", b"", 0
        for block in duplicates.blocks(entry, formats.is_compressed(entry.name)):
            head, tail = (head + block)[:END_BYTES], tail[-END_BYTES:] + block
            first, end = bisect.bisect(sizes, end), end + len(block)
            for size in sizes[first : bisect.bisect(sizes, end)]:
                stop = len(tail) - (end - size)
                last = tail[stop - min(max(size - END_BYTES, 0), END_BYTES) : stop]
                if file := stamps.get((size, xxhash.xxh3_64_hexdigest(head[:size] + last))):
                    raise _repeating(entry, file)
            if end >= sizes[-1]:
                break


def _stem(name: str) -> str:
    stem, _, outer = formats.name_parts(os.path.realpath(name))
    return stem + re.sub(r"\.[A-Za-z]\w*", "", outer)


def _changed(entry: Entry) -> InputError:
    return InputError(
        f"{entry} has grown or changed since it was encoded, so appending it would repeat rows; "
        "put its new rows in a file with a new name, or encode everything with overwrite=True"
    )


def _repeating(entry: Entry, earlier: File) -> InputError:
    return InputError(
        f"{entry} repeats rows of {earlier.name!r}, which was encoded before; put its new rows in "
        "a file of their own or, to have the rows twice, encode it to another folder and mix both"
    )
