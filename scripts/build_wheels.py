"""Builds wheels into dist/, for every platform or for those named.

    python scripts/build_wheels.py [linux-x86_64] [linux-aarch64] [darwin-aarch64] [win32-x86_64]

Run it on x86-64, since llvmlite assembles only its own machine's `cpuid`.
"""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))

from arrowtok.kernels.runtime.platforms import PLATFORMS  # noqa: E402


def main(names: list[str]) -> None:
    if unknown := [name for name in names if name not in PLATFORMS]:
        raise SystemExit(f"{unknown[0]} is no platform; choose among {', '.join(PLATFORMS)}")
    command = [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", ROOT / "dist", ROOT]
    for name in names or PLATFORMS:
        subprocess.run(command, env=os.environ | {"ARROWTOK_BUILD_PLATFORM": name}, check=True)
        print(*(ROOT / "dist").glob(f"*-{PLATFORMS[name].wheel_tag}.whl"))


if __name__ == "__main__":
    main(sys.argv[1:])
