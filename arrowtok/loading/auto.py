"""Asks `transformers` for a tokenizer whose files do not settle its ids."""

from typing import Any

from arrowtok.errors import TokenizerError
from arrowtok.loading import files
from arrowtok.loading.components import printable
from arrowtok.loading.config import Finder


def load(name: str, why: str, find: Finder, location: str, **options: Any) -> Any:
    """What AutoTokenizer makes of `location`, whose files `find` finds. It runs no remote code."""

    def refusal(problem: str) -> TokenizerError:
        return TokenizerError(f"{name!r} needs transformers, because {why}; {problem}")

    try:
        from transformers import AutoTokenizer
    except ImportError:
        raise refusal("install it with: pip install transformers") from None
    try:
        tokenizer = AutoTokenizer.from_pretrained(location, trust_remote_code=False, **options)
    except Exception as error:  # it raises whatever its converters do
        raise refusal(
            f"AutoTokenizer fails ({printable(error)}). Load it there first, and pass the object"
        ) from error
    kind = type(tokenizer).__name__
    if not hasattr(tokenizer, "backend_tokenizer"):
        raise refusal(f"its {kind} is written in Python, so encode with that class itself")
    if "gguf_file" not in options and not find(files.TOKENIZER_JSON):
        # Without these, transformers 5 makes up an empty vocabulary, or the merges.
        names = tokenizer.vocab_files_names
        for file in names.get("vocab_file", "tokenizer.model"), names.get("merges_file"):
            if file and not find(file):
                raise refusal(f"its {kind} needs {file}, so add that file")
    return tokenizer
