"""The build backend: setuptools, with a linker among its requirements where the system has none.

`setup.py` has the steps that compile the kernels.
"""

import os
import sys
from pathlib import Path
from typing import Any

from setuptools import build_meta
from setuptools.build_meta import (
    build_editable,
    build_sdist,
    build_wheel,
    get_requires_for_build_sdist,
    prepare_metadata_for_build_editable,
    prepare_metadata_for_build_wheel,
)

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from arrowtok.kernels.compiler import linker
from arrowtok.kernels.runtime import library, platforms

__all__ = [
    "build_editable",
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_editable",
    "get_requires_for_build_sdist",
    "get_requires_for_build_wheel",
    "prepare_metadata_for_build_editable",
    "prepare_metadata_for_build_wheel",
]

PLATFORM_VARIABLE = "ARROWTOK_BUILD_PLATFORM"


def is_target_named() -> bool:
    return bool(os.environ.get(PLATFORM_VARIABLE))


def target() -> platforms.Platform:
    if is_target_named():
        return platforms.PLATFORMS[os.environ[PLATFORM_VARIABLE]]
    return platforms.host()


def _linker() -> list[str]:
    is_built = (library.BUILDS / library.build_name(target(), checked=False)).is_dir()
    return [linker.ZIG] if not is_built and linker.needs_zig(target()) else []


def get_requires_for_build_wheel(config_settings: Any = None) -> list[str]:
    return [*build_meta.get_requires_for_build_wheel(config_settings), *_linker()]


def get_requires_for_build_editable(config_settings: Any = None) -> list[str]:
    return [*build_meta.get_requires_for_build_editable(config_settings), *_linker()]
