"""Exact, fast tokenization of Arrow text columns."""

import importlib
from typing import TYPE_CHECKING

from arrowtok import forking  # noqa: F401 (it registers what a fork has to do)
from arrowtok.errors import (
    ArrowtokError,
    InputError,
    InputTypeError,
    RowError,
    StorageError,
    TokenizerError,
    WorkerError,
)
from arrowtok.version import __version__

# Names are imported on first use: PyArrow and datasets take seconds to load.
_MODULES = {
    "corpus.api": ["encode_files"],
    "corpus.summary": ["Preview", "Summary"],
    "explore.api": ["compare", "stats"],
    "explore.reports": ["Comparison", "Stats"],
    "explore.view": ["TokenView"],
    "hook.function": ["encode_batch"],
    "hook.packing": ["pack"],
    "hook.whole": ["tokenize"],
    "integrations.transformers.api": ["AutoTokenizer", "accelerate", "explain"],
    "mixing.api": ["mix"],
    "mixing.reading": ["TokenData", "read"],
    "mixing.sampler": ["BatchSampler"],
    "packing.report": ["PackReport"],
    "tokenizer": ["Tokenizer", "load"],
}

__all__ = [
    "ArrowtokError",
    "AutoTokenizer",
    "BatchSampler",
    "Comparison",
    "InputError",
    "InputTypeError",
    "PackReport",
    "Preview",
    "RowError",
    "Stats",
    "StorageError",
    "Summary",
    "TokenData",
    "TokenView",
    "Tokenizer",
    "TokenizerError",
    "WorkerError",
    "__version__",
    "accelerate",
    "compare",
    "encode_batch",
    "encode_files",
    "explain",
    "load",
    "mix",
    "pack",
    "read",
    "stats",
    "tokenize",
]

if TYPE_CHECKING:
    from arrowtok.corpus.api import encode_files
    from arrowtok.corpus.summary import Preview, Summary
    from arrowtok.explore.api import compare, stats
    from arrowtok.explore.reports import Comparison, Stats
    from arrowtok.explore.view import TokenView
    from arrowtok.hook.function import encode_batch
    from arrowtok.hook.packing import pack
    from arrowtok.hook.whole import tokenize
    from arrowtok.integrations.transformers.api import AutoTokenizer, accelerate, explain
    from arrowtok.mixing.api import mix
    from arrowtok.mixing.reading import TokenData, read
    from arrowtok.mixing.sampler import BatchSampler
    from arrowtok.packing.report import PackReport
    from arrowtok.tokenizer import Tokenizer, load
else:

    def __getattr__(name: str) -> object:
        for module in (module for module, names in _MODULES.items() if name in names):
            globals()[name] = value = getattr(importlib.import_module(f"arrowtok.{module}"), name)
            return value
        raise AttributeError(f"module 'arrowtok' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
