"""python -m arrowtok.kernels.compiler PACKAGE PLATFORM FOLDER, run by runtime/building.py."""

import gc
import sys
from pathlib import Path

from arrowtok.kernels.runtime import platforms

YOUNG_OBJECTS = 500_000

if __name__ == "__main__":
    gc.set_threshold(YOUNG_OBJECTS)  # Numba makes millions of objects that stay

    from arrowtok.kernels.compiler.libraries import build

    package, name, folder = sys.argv[1:]
    build(package, platforms.PLATFORMS.get(name) or platforms.host(), Path(folder))
