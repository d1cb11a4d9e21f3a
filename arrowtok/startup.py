"""Shortens the start of the processes that are ours: the command, and its workers."""

import sys


class _NoPandas:
    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("the arrowtok command runs without pandas", name=name)


def keep_pandas_out() -> None:
    """Many PyArrow calls import pandas if they can, only to ask whether an argument is one of its
    objects, and that takes longer than a small job."""
    sys.meta_path.insert(0, _NoPandas())
