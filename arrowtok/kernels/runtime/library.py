"""Finds and loads the kernels' machine code.

A build is a folder with a shared library for each kind of processor. Its name holds a digest of
the sources in arrowtok/kernels, so stale machine code is never found.
"""

import ctypes
import functools
import hashlib
import io
import json
import os
import sys
from pathlib import Path

from arrowtok.errors import InputError, InstallError
from arrowtok.kernels.runtime import platforms
from arrowtok.kernels.runtime.platforms import Platform

PROCESSOR_VARIABLE, CHECKS_VARIABLE = "ARROWTOK_CPU", "ARROWTOK_BOUNDSCHECK"
COMPILER = {"numba": "0.68.1", "llvmlite": "0.50.0"}  # as pyproject.toml pins them
SOURCES = Path(__file__).parent.parent
BUILDS = SOURCES / "builds"
WRITTEN_FILE = "written.json"
LEVEL_SYMBOL = "arrowtok_processor_level"


def hash_sources(package: Path) -> str:
    """Hashes the .py and .npz files under a folder. `pathlib` would be several times slower."""
    digest = hashlib.sha256()
    for parent, folders, names in os.walk(package):
        folders[:] = sorted(filter(str.isidentifier, {*folders} - {"__pycache__", BUILDS.name}))
        for name in sorted(names):
            stem, _, suffix = name.rpartition(".")
            if suffix in ("py", "npz") and stem.isidentifier():
                with io.FileIO(f"{parent}/{name}") as file:
                    digest.update(file.readall())
    return digest.hexdigest()[:16]


def build_name(platform: Platform, checked: bool) -> str:
    return f"{platform.name}-{'checked' if checked else 'release'}-{hash_sources(SOURCES)}"


def file_name(platform: Platform, processor: str) -> str:
    return f"kernels-{processor}{platform.suffix}"


def list_processors(platform: Platform, checked: bool) -> tuple[str, ...]:
    return platform.processors[:1] if checked else platform.processors


class Library:
    """A loaded build: the best variant that this processor can run, unless another is asked for."""

    def __init__(self, folder: Path, checked: bool = False) -> None:
        self.folder, platform = folder, platforms.host()
        built = list_processors(platform, checked)
        self._code = _open_library(folder / file_name(platform, built[0]))
        self.runnable = built[: self._code[LEVEL_SYMBOL]() + 1] if len(built) > 1 else built
        self.processor = os.environ.get(PROCESSOR_VARIABLE) or self.runnable[-1]
        if self.processor not in self.runnable:
            raise InputError(
                f"{PROCESSOR_VARIABLE} is {self.processor!r}; "
                f"unset it, or choose one that runs here: {', '.join(self.runnable)}"
            )
        self._code = _open_library(folder / file_name(platform, self.processor))
        self.written = json.loads((folder / WRITTEN_FILE).read_bytes())
        self._addresses: dict[str, int] = {}

    def address(self, symbol: str) -> int:
        if symbol not in self._addresses:
            try:
                function = self._code[symbol]
            except AttributeError:
                raise TypeError(f"{symbol} was not built: it is not in arrowtok.kernels") from None
            self._addresses[symbol] = ctypes.c_void_p.from_buffer(function).value or 0
        return self._addresses[symbol]


def _open_library(path: Path) -> ctypes.CDLL:
    try:
        return ctypes.CDLL(str(path))
    except OSError as error:
        raise InstallError(f"cannot load the kernels: {error}; reinstall arrowtok") from None


@functools.cache
def load_library() -> Library:
    """Loads the build of the current kernels, and compiles it first if there is none."""
    checked = os.environ.get(CHECKS_VARIABLE, "") not in ("", "0")
    name = build_name(platforms.host(), checked)
    # A source folder may hide an installed copy, which serves if it has the same kernels.
    installed = (Path(str(entry), "arrowtok", "kernels", BUILDS.name) for entry in sys.path)
    for builds in (BUILDS, *installed):
        if os.path.isdir(builds / name):  # noqa: PTH112 (pathlib's raises if it may not look)
            return Library(builds / name, checked)

    from arrowtok.kernels.runtime.building import rebuild

    return Library(rebuild(checked), checked)
