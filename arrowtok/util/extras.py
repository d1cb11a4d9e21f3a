"""Imports the optional packages that only some features need."""

import importlib
from types import ModuleType

from arrowtok.errors import ArrowtokError


class MissingExtraError(ArrowtokError, ImportError):
    """An optional package is not installed."""


def require(module: str, extra: str) -> ModuleType:
    """Imports `module`, or raises an error that says how to install the extra that provides it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"{module} is needed here and cannot be imported ({error}); install it with: "
            f"pip install 'arrowtok[{extra}]', or in a clone: pip install '.[{extra}]'",
            name=error.name,
        ) from error
