"""Exact, fast tokenization of Arrow text columns."""

import importlib
from typing import TYPE_CHECKING

from arrowtok.errors import (
    ArrowtokError,
    InputError,
    InputTypeError,
    RowError,
    StorageError,
    TokenizerError,
    WorkerError,
)
from arrowtok.util import forking  # noqa: F401 (it registers what a fork has to do)
from arrowtok.version import __version__

# Names are imported on first use: PyArrow and datasets take seconds to load.
_MODULES = {
    "pipeline.encode": ["encode_files"],
    "shards.summary": ["Preview", "Summary"],
    "reports.api": ["compare", "stats"],
    "reports.results": ["Comparison", "Stats"],
    "reports.view": ["TokenView"],
    "integrations.datasets.encode_batch": ["encode_batch"],
    "integrations.datasets.packing": ["pack"],
    "integrations.datasets.tokenize": ["tokenize"],
    "integrations.transformers.api": ["AutoTokenizer", "accelerate", "explain"],
    "pipeline.mix.api": ["mix"],
    "shards.token_data": ["TokenData", "read"],
    "shards.sampler": ["BatchSampler"],
    "transforms.packing.report": ["PackReport"],
    "tokenizer": ["Tokenizer", "load"],
    "tokenizer.training": ["train"],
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
    "train",
]

if TYPE_CHECKING:
    from arrowtok.integrations.datasets.encode_batch import encode_batch
    from arrowtok.integrations.datasets.packing import pack
    from arrowtok.integrations.datasets.tokenize import tokenize
    from arrowtok.integrations.transformers.api import AutoTokenizer, accelerate, explain
    from arrowtok.pipeline.encode import encode_files
    from arrowtok.pipeline.mix.api import mix
    from arrowtok.reports.api import compare, stats
    from arrowtok.reports.results import Comparison, Stats
    from arrowtok.reports.view import TokenView
    from arrowtok.shards.sampler import BatchSampler
    from arrowtok.shards.summary import Preview, Summary
    from arrowtok.shards.token_data import TokenData, read
    from arrowtok.tokenizer import Tokenizer, load
    from arrowtok.tokenizer.training import train
    from arrowtok.transforms.packing.report import PackReport
else:

    def __getattr__(name: str) -> object:
        for module in (module for module, names in _MODULES.items() if name in names):
            globals()[name] = value = getattr(importlib.import_module(f"arrowtok.{module}"), name)
            return value
        raise AttributeError(f"module 'arrowtok' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
