"""Builds the kernels unless a build exists: for pip, or for a clone whose kernels have changed.

The compiler runs in a process of its own, so this one never imports Numba.
"""

import contextlib
import importlib.metadata
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from arrowtok.errors import InstallError
from arrowtok.kernels.runtime import library, platforms
from arrowtok.kernels.runtime.platforms import Platform
from arrowtok.util.logging import inform

ROOT = library.SOURCES.parents[1]
LOCK_SECONDS, POLL_SECONDS = 600, 0.1  # whoever holds the lock for longer may be suspended
_INSTALL_COMPILER = "pip install " + " ".join(map("==".join, library.COMPILER.items()))


def build(platform: Platform, checked: bool = False) -> Path:
    """Returns the folder of the current kernels' libraries, and compiles them if it is missing.

    The folder appears atomically, and replaces older builds.
    """
    folder = library.BUILDS / library.build_name(platform, checked)
    if folder.is_dir():
        return folder
    if not has_compiler():
        raise InstallError(f"building the kernels needs its own Numba; run: {_INSTALL_COMPILER}")
    library.BUILDS.mkdir(exist_ok=True)
    with _locked(library.BUILDS / "lock"):
        if folder.is_dir():
            return folder
        with tempfile.TemporaryDirectory(dir=library.BUILDS) as temporary:
            compile_into(output := Path(temporary, "output"), platform, checked)
            if folder.name != library.build_name(platform, checked):
                raise InstallError("a kernel changed while it was compiled; try again")
            if not folder.is_dir():
                output.rename(folder)
        for old in library.BUILDS.glob(f"{folder.name.rpartition('-')[0]}-*"):
            if old != folder:
                shutil.rmtree(old, ignore_errors=True)
    return folder


def compile_into(
    folder: Path, platform: Platform, checked: bool, package: str = "arrowtok.kernels"
) -> None:
    """Compiles every kernel and step in a package, or in one module."""
    environment = {k: v for k, v in os.environ.items() if not k.startswith("NUMBA_")}
    # pip's isolation lies in PYTHONPATH, so that is kept.
    paths = [str(ROOT), *filter(None, [os.environ.get("PYTHONPATH")])]
    environment |= {"PYTHONPATH": os.pathsep.join(paths), "NUMBA_BOUNDSCHECK": str(int(checked))}
    environment |= {"NUMBA_OPT": "0"}  # or Numba would optimize its own helpers before we do
    environment |= {"PYTHONHASHSEED": "0", "OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, "-P", "-m", "arrowtok.kernels.compiler"]
    done = subprocess.run(
        [*command, package, platform.name, str(folder)],
        env=environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    if done.returncode:
        raise InstallError(f"cannot compile the kernels:\n{done.stderr.strip()}")


def has_compiler() -> bool:
    try:
        return all(importlib.metadata.version(n) == v for n, v in library.COMPILER.items())
    except importlib.metadata.PackageNotFoundError:
        return False


def rebuild(checked: bool) -> Path:
    """Builds the kernels for a process that found no build, or says how to get one."""
    problem = f"the kernels in {library.SOURCES} have changed, or were never built"
    if checked:
        problem += " with bounds checks"
    if not has_compiler():
        if checked:
            raise InstallError(f"{problem}; run: {_INSTALL_COMPILER}")
        is_clone = (ROOT / "scripts" / "build_backend.py").exists()
        remedy = f'run: pip install -e "{ROOT}"' if is_clone else "reinstall arrowtok"
        raise InstallError(f"{problem}; {remedy}")
    inform(f"{problem}; compiling them, which takes about a minute")
    try:
        return build(platforms.host(), checked)
    except OSError as error:
        raise InstallError(f"{problem}, and cannot be built there: {error}") from None


@contextlib.contextmanager
def _locked(path: Path) -> Iterator[None]:
    """Holds a file lock, where the system has them, so that only one process compiles."""
    with contextlib.ExitStack() as stack:
        if sys.platform != "win32":
            import fcntl

            with contextlib.suppress(OSError):
                file = stack.enter_context(path.open("ab"))
                for _ in range(round(LOCK_SECONDS / POLL_SECONDS)):
                    with contextlib.suppress(BlockingIOError):
                        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                        break
                    time.sleep(POLL_SECONDS)
                stack.callback(fcntl.flock, file, fcntl.LOCK_UN)  # a forked child shares the lock
        yield
