"""Joins object files into a shared library: with the system's linker, or else with Zig's."""

import functools
import importlib.util
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from arrowtok.kernels.runtime import platforms
from arrowtok.kernels.runtime.platforms import Platform

ZIG = "ziglang==0.17.1"
_ZIG_SYSTEMS = {"darwin": "macos.11.0", "win32": "windows-gnu"}


@functools.cache
def _system_linker() -> list[str]:
    """Returns the command of the system's linker, or [] if it fails to link a test file."""
    if sys.platform == "win32":
        return []
    flags = ["-shared"] if sys.platform == "darwin" else ["-shared", "-nostdlib"]
    command = [*shlex.split(os.environ.get("CC") or "cc"), *flags]
    with tempfile.TemporaryDirectory() as folder:
        source, output = Path(folder, "probe.c"), Path(folder, "probe")
        source.write_text("int probe;\n")
        try:
            subprocess.run([*command, source, "-o", output], capture_output=True, check=True)
        except (OSError, subprocess.CalledProcessError):
            return []
        return command if output.exists() else []


def needs_zig(platform: Platform) -> bool:
    return platform != platforms.host() or not _system_linker()


def get_command(platform: Platform) -> list[str]:
    if not needs_zig(platform):
        return _system_linker()
    if not importlib.util.find_spec("ziglang"):
        raise SystemExit(f"there is no linker for {platform.name}; run: pip install {ZIG}")
    zig, (system, _, machine) = [sys.executable, "-m", "ziglang"], platform.name.partition("-")
    if system in _ZIG_SYSTEMS:
        return [*zig, "cc", "-shared", "-s", "-target", f"{machine}-{_ZIG_SYSTEMS[system]}"]
    return [*zig, "ld.lld", "-shared"]


def link(command: list[str], objects: list[Path], output: Path) -> None:
    """Links object files that lie in one temporary folder. Zig keeps its cache there too."""
    folder = objects[0].parent
    caches = dict.fromkeys(("ZIG_GLOBAL_CACHE_DIR", "ZIG_LOCAL_CACHE_DIR"), str(folder / "zig"))
    names = [path.name for path in objects]
    subprocess.run(
        [*command, *names, "-o", output.name], cwd=folder, env=os.environ | caches, check=True
    )
    output.write_bytes((folder / output.name).read_bytes())
    output.chmod(0o755)
