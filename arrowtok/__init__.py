"""Exact, fast tokenization of Arrow text columns."""

import importlib
from typing import TYPE_CHECKING

from arrowtok.errors import ArrowtokError

__all__ = [
    "ArrowtokError",
    "Tokenizer",
    "compare",
    "encode_batch",
    "encode_files",
    "load",
    "pack",
    "stats",
    "tokenize",
]

# Names are imported on first use: Numba, PyArrow and datasets take seconds to load.
_MODULES = {
    "Tokenizer": "arrowtok.tokenizer",
    "compare": "arrowtok.explore.api",
    "encode_batch": "arrowtok.hook",
    "encode_files": "arrowtok.corpus.api",
    "load": "arrowtok.tokenizer",
    "pack": "arrowtok.hook.packing",
    "stats": "arrowtok.explore.api",
    "tokenize": "arrowtok.hook",
}

if TYPE_CHECKING:
    from arrowtok.corpus.api import encode_files
    from arrowtok.explore.api import compare, stats
    from arrowtok.hook import encode_batch, tokenize
    from arrowtok.hook.packing import pack
    from arrowtok.tokenizer import Tokenizer, load
else:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'arrowtok' has no attribute {name!r}")
        globals()[name] = value = getattr(importlib.import_module(_MODULES[name]), name)
        return value

    def __dir__() -> list[str]:
        return sorted({*globals(), *_MODULES})
