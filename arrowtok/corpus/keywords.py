"""Helpers for the keywords of the functions over files."""

from collections.abc import Collection, Iterable
from typing import Any

from arrowtok.errors import InputError


def one_of(name: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name}={value!r:.60} is not one of: {', '.join(choices)}")


def taken(keywords: dict[str, Any], names: Iterable[str]) -> dict[str, Any]:
    """Moves those names out of `keywords`."""
    return {name: keywords.pop(name) for name in names if name in keywords}
