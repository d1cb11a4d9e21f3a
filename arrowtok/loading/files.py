"""Reads a tokenizer's files, within a limit on their size."""

from contextlib import suppress
from pathlib import Path

from arrowtok.errors import StorageError, TokenizerError

MAX_FILE_BYTES = 256 << 20
START_BYTES = 4096  # enough to tell a format by
TOKENIZER_JSON, TOKENIZER_CONFIG = "tokenizer.json", "tokenizer_config.json"
CONFIGS = TOKENIZER_CONFIG, "config.json"  # either tells `transformers` which class to use
NO_CONFIG = (
    "no config that names its class; add a tokenizer_config.json with a `tokenizer_class`, or pass "
    "the path of a SentencePiece .model, tekken.json, tiktoken rank file or GGUF file itself"
)


class UnknownFileError(StorageError):
    """A file is not in the Hub's cache, and the Hub cannot be asked whether it exists."""


def start_of(path: Path) -> bytes:
    """Empty for a pipe, which can be read only once, and for a file that cannot be read."""
    with suppress(OSError, ValueError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(START_BYTES)
    return b""


def read(path: Path) -> bytes:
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
