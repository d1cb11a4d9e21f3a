"""The systems and processors that the kernels are built for."""

import os
import platform
import sys
from typing import NamedTuple

# LLVM's names, from the baseline up. The first runs wherever NumPy does.
X86_64 = ("x86-64", "x86-64-v3", "x86-64-v4")


class Platform(NamedTuple):
    name: str
    triple: str  # for LLVM; empty for that of the machine that builds
    processors: tuple[str, ...]  # there is a library for each
    wheel_tag: str

    @property
    def suffix(self) -> str:
        return {"darwin": ".dylib", "win32": ".dll"}.get(self.name.partition("-")[0], ".so")


# The Linux libraries name no C library, and take only `memset` and the like from the process.
PLATFORMS = {
    target.name: target
    for target in (
        Platform("linux-x86_64", "x86_64-unknown-linux-gnu", X86_64, "manylinux_2_17_x86_64"),
        Platform(
            "linux-aarch64", "aarch64-unknown-linux-gnu", ("generic",), "manylinux_2_17_aarch64"
        ),
        Platform("darwin-aarch64", "arm64-apple-macosx11.0", ("apple-m1",), "macosx_11_0_arm64"),
        Platform("win32-x86_64", "x86_64-w64-windows-gnu", X86_64, "win_amd64"),
    )
}


def host() -> Platform:
    """Returns the platform that this process runs on."""
    machine = (os.uname().machine if hasattr(os, "uname") else platform.machine()).lower()
    machine = {"amd64": "x86_64", "arm64": "aarch64"}.get(machine, machine)
    name = f"{sys.platform}-{machine}"
    return PLATFORMS.get(name) or Platform(
        name, "", X86_64 if machine == "x86_64" else ("generic",), ""
    )
