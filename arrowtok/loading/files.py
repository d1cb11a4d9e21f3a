"""The names of a tokenizer's files, and reading them within a size limit."""

import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from arrowtok.errors import StorageError, TokenizerError
from arrowtok.loading.errors import describe_error

FindFile = Callable[[str], Path | None]  # finds a file by name, in one folder or Hub repository

MAX_FILE_BYTES = 256 << 20
HEAD_BYTES = 4096  # enough to detect a format

TOKENIZER_JSON = "tokenizer.json"
TOKENIZER_CONFIG = "tokenizer_config.json"
MODEL_CONFIG = "config.json"
SPECIAL_TOKENS_MAP = "special_tokens_map.json"
ADDED_TOKENS = "added_tokens.json"
CLASS_CONFIGS = TOKENIZER_CONFIG, MODEL_CONFIG  # either tells `transformers` which class to use
LEGACY_CONFIGS = SPECIAL_TOKENS_MAP, ADDED_TOKENS

NO_CONFIG_MESSAGE = (
    "no config that names its class; add a tokenizer_config.json with a `tokenizer_class`, or pass "
    "the path of a SentencePiece .model, tekken.json, tiktoken rank file or GGUF file itself"
)


def read_head(path: Path) -> bytes:
    """Reads a file's first bytes: none on an error, or of a pipe, which can be read only once."""
    with suppress(OSError, ValueError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(HEAD_BYTES)
    return b""


def read_bytes(path: Path) -> bytes:
    """Reads a whole file, and refuses one over MAX_FILE_BYTES."""
    try:
        with path.open("rb") as file:
            # A pipe or a device has no size to ask for, so the read is bounded as well.
            size = path.stat().st_size
            content = b"" if size > MAX_FILE_BYTES else file.read(size or MAX_FILE_BYTES + 1)
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", error)
        raise StorageError(f"cannot read {str(path)!r}: {reason}; check the path") from None
    if max(size, len(content)) > MAX_FILE_BYTES:
        raise TokenizerError(
            f"{str(path)!r} is over {MAX_FILE_BYTES >> 20} MiB, the limit for a tokenizer's file; "
            "check that it is the right one"
        )
    return content


def read_json(path: Path | None) -> dict[str, Any]:
    """Reads a config file. A missing one, passed as None, counts as empty."""
    if path is None:
        return {}
    content = read_bytes(path)
    try:
        config = json.loads(content)  # Python wrote these files, so they may hold Infinity
    except (ValueError, RecursionError) as error:
        problem = describe_error(error)
    else:
        if isinstance(config, dict):
            return config
        problem = "not a JSON object"
    raise TokenizerError(f"{str(path)!r} is malformed ({problem}); fix or remove it")
