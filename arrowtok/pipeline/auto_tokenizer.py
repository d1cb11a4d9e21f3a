"""AutoTokenizer builds some tokenizers anew, and then gives other ids than their own file."""

import contextlib
import importlib.util
import io
import os
from collections.abc import Sequence
from typing import Any

from arrowtok.core.options.groups import Options
from arrowtok.loading.files import TOKENIZER_JSON
from arrowtok.util.logging import inform


def loaded(name: str, options: Options) -> Any:
    """None unless `transformers` is installed, and the name is of a kind that it takes."""
    folder = name.removesuffix(TOKENIZER_JSON) or "."
    if not importlib.util.find_spec("transformers") or os.path.isfile(folder):  # noqa: PTH113
        return None
    settings = {"revision": options["revision"], "subfolder": options["subfolder"] or ""}
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    try:
        with contextlib.redirect_stderr(io.StringIO()):
            from transformers import AutoTokenizer

            return AutoTokenizer.from_pretrained(folder, trust_remote_code=False, **settings)
    except Exception as error:  # a folder need not have what it wants
        inform(f"not comparing with AutoTokenizer, which fails ({error!s:.100})")
        return None


def differing(
    theirs: Any, texts: Sequence[str | None], ours: Sequence[Any], options: Options
) -> list[int]:
    """The rows for which it gives other ids."""
    rows = [row for row, text in enumerate(texts) if text is not None]
    settings = {
        "add_special_tokens": options["add_special_tokens"],
        "split_special_tokens": options["split_special_tokens"],
    }
    found = (
        theirs([texts[row] for row in rows], verbose=False, **settings)["input_ids"] if rows else []
    )
    return [row for row, ids in zip(rows, found, strict=True) if ids != ours[row]]
