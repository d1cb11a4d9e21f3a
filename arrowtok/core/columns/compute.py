"""A lazy stand-in for `pyarrow.compute`, which is slow to import."""

import importlib
from typing import Any


def __getattr__(name: str) -> Any:
    if name.startswith("__"):  # as when a tool inspects every module
        raise AttributeError(name)
    globals()[name] = value = getattr(importlib.import_module("pyarrow.compute"), name)
    return value
