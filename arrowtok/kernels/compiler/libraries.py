"""Finds the kernels and steps, compiles them in parallel, and links the libraries."""

import functools
import importlib
import json
import multiprocessing
import os
import pkgutil
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import llvmlite.binding as llvm

from arrowtok.kernels.compiler import backend, entries, linker, undocumented
from arrowtok.kernels.compiler.processors import LEVEL_IR
from arrowtok.kernels.runtime import library
from arrowtok.kernels.runtime.decorators import Exported
from arrowtok.kernels.runtime.platforms import Platform

MAX_WORKERS = 8  # each compiles the common routines again


class Compiled(NamedTuple):
    symbol: str
    objects: list[bytes]  # for each processor
    written: list[list[int]]


@functools.cache
def discover(package: str) -> list[tuple[Exported, int]]:
    """Imports the package's modules, and lists each signature of each kernel and step."""
    paths = getattr(importlib.import_module(package), "__path__", [])
    for module in pkgutil.walk_packages(paths, f"{package}."):
        if not module.name.startswith(f"{__package__}."):
            importlib.import_module(module.name)
    found = sorted(Exported.registry, key=lambda exported: exported.symbol(0))
    return [
        (exported, number) for exported in found for number in range(len(exported.signatures()))
    ]


def compile_one(
    package: str, platform: Platform, processors: tuple[str, ...], index: int
) -> Compiled:
    exported, number = discover(package)[index]
    symbols, module = entries.list_symbols(exported, number), entries.build_module(exported, number)
    backend.optimize(module, platform)
    written = entries.find_written_arrays(module, exported, number)
    objects = [backend.emit_object(module, processor, symbols) for processor in processors]
    return Compiled(symbols[0], objects, written)


def _in_parallel(work: Callable[[int], Compiled], count: int) -> list[Compiled]:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    try:
        pool = ProcessPoolExecutor(min(cores or 1, MAX_WORKERS), context)
    except (OSError, NotImplementedError):  # some sandboxes have no semaphores
        return list(map(work, range(count)))
    try:
        return list(pool.map(work, range(count)))
    finally:
        pool.shutdown(cancel_futures=True)


def build(package: str, platform: Platform, folder: Path) -> None:
    """Compiles a package's kernels into a new folder, with one library for each processor."""
    command = linker.get_command(platform)
    processors = library.list_processors(platform, undocumented.CHECKS_BOUNDS)
    work = functools.partial(compile_one, package, platform, processors)
    results = _in_parallel(work, len(discover(package)))
    folder.mkdir()
    with tempfile.TemporaryDirectory() as temporary:
        for index, processor in enumerate(processors):
            objects = [result.objects[index] for result in results]
            if index == 0 and len(processors) > 1:
                backend.optimize(module := llvm.parse_assembly(LEVEL_IR), platform)
                objects.append(backend.emit_object(module, processor, [library.LEVEL_SYMBOL]))
            paths = [Path(temporary, f"{number}.o") for number in range(len(objects))]
            for path, code in zip(paths, objects, strict=True):
                path.write_bytes(code)
            linker.link(command, paths, folder / library.file_name(platform, processor))
    written = {result.symbol: result.written for result in results}
    (folder / library.WRITTEN_FILE).write_text(json.dumps(written))
