"""`arrowtok.encode_batch`, which takes its tokenizer and options as keywords."""

import threading
from typing import Any

from arrowtok.hook import naming, undocumented
from arrowtok.hook.batches import encode_mapped
from arrowtok.tokenizer import OUTPUT_VERSION, Tokenizer
from arrowtok.training.chat.options import AnyOptions, options_of


class EncodeBatch:
    """Tokenizes a row or a batch, for `datasets.map`.

        dataset.map(arrowtok.encode_batch, batched=True, fn_kwargs={"tokenizer": name})

    `tokenizer` is a Hub id, a path, a Tokenizer or a live object; GPT-2 if there is none. The
    other keywords are those of `Tokenizer.encode_batch`. Also takes an Arrow table, a DataFrame
    or a dict of columns.
    """

    # A function would be fingerprinted by its name alone. This pickles with the output version.
    def __init__(self, output_version: int) -> None:
        self._output_version = output_version
        self._last = threading.local()

    def __reduce__(self) -> tuple[Any, ...]:
        return EncodeBatch, (self._output_version,)

    def __repr__(self) -> str:
        return "arrowtok.encode_batch"

    def __call__(self, batch: Any, /, *more: Any, tokenizer: Any = None, **options: Any) -> Any:
        loaded, checked = self._prepared(undocumented.run_of(batch), tokenizer, options)
        return encode_mapped(loaded, batch, checked, *more)

    def _prepared(
        self, run: object | None, tokenizer: Any, options: dict[str, Any]
    ) -> tuple[Tokenizer, AnyOptions]:
        """Within one run of `map`, only the first row pays for looking at the arguments."""
        arguments = run, tokenizer, options
        if run is None or getattr(self._last, "arguments", None) != arguments:
            checked = options_of(**options)
            self._last.prepared = naming.resolve(tokenizer), checked
            self._last.arguments = arguments
        return self._last.prepared


encode_batch = EncodeBatch(OUTPUT_VERSION)
