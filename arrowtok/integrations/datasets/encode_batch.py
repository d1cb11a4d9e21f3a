"""`arrowtok.encode_batch`, which takes its tokenizer and options as keywords."""

import threading
import weakref
from collections.abc import Mapping
from typing import Any, Unpack

from arrowtok.core.encoder import OUTPUT_VERSION, Encoder
from arrowtok.core.load import load_cached
from arrowtok.core.options.declaration import document_options
from arrowtok.core.options.groups import BatchOptions, Options
from arrowtok.integrations.datasets import fingerprints, private_api
from arrowtok.integrations.datasets.batches import encode_mapped
from arrowtok.transforms.chat.options import parse_chat_options


class EncodeBatch:
    """Tokenizes a row or a batch, for `datasets.map`.

        dataset.map(arrowtok.encode_batch, batched=True, fn_kwargs={"tokenizer": name})

    `tokenizer` is a Hub id, a path, a Tokenizer or a live object; GPT-2 if there is none. The
    other keywords are those of `Tokenizer.encode_batch`. Also takes an Arrow table, a DataFrame
    or a dict of columns.
    """

    # A function would be fingerprinted by its name alone. This pickles with the output version.
    def __init__(self, output_version: int, *contents: str) -> None:
        self._output_version = output_version
        self._last = threading.local()
        self._runs = weakref.WeakSet[object]()

    def __reduce__(self) -> tuple[Any, ...]:
        return EncodeBatch, (self._output_version, *fingerprints.digests_for_fingerprint(self))

    def __repr__(self) -> str:
        return "arrowtok.encode_batch"

    @document_options(BatchOptions)
    def __call__(
        self, batch: Any, /, *more: Any, tokenizer: Any = None, **options: Unpack[BatchOptions]
    ) -> Any:
        """`more` is what `map` may pass after the batch, such as a second input column."""
        encoder, checked = self._prepare(private_api.run_key(batch), tokenizer, options)
        return encode_mapped(encoder, batch, checked, *more, is_default=tokenizer is None)

    def _prepare(
        self, run: object | None, tokenizer: Any, options: Mapping[str, Any]
    ) -> tuple[Encoder, Options]:
        """Loads the tokenizer and validates the options, once for each run of `map`."""
        arguments = run, tokenizer, options
        if run is None or getattr(self._last, "arguments", None) != arguments:
            checked = parse_chat_options(BatchOptions, options)
            self._last.prepared = load_cached(tokenizer, self._needs_refresh(run)), checked
            self._last.arguments = arguments
        return self._last.prepared

    def _needs_refresh(self, run: object | None) -> bool:
        """Whether to ask the Hub again: once for each `map`, unless its fingerprint already did."""
        if run is None or run in self._runs:
            return False
        self._runs.add(run)
        call = private_api.running_map()
        return bool(call and not call.is_cached)


encode_batch = EncodeBatch(OUTPUT_VERSION)
