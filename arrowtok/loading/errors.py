"""Errors and limit checks that several parts of loading share."""

from arrowtok.errors import StorageError, TokenizerError
from arrowtok.loading.spec import MAX_ID, MAX_MERGES
from arrowtok.util import messages


class UncachedFileError(StorageError):
    """A file is not in the Hub's cache, and the Hub cannot be asked whether it exists."""


def describe_error(error: Exception | str) -> str:
    """Shortens and escapes a library's error message, which may quote untrusted input."""
    if isinstance(error, RecursionError):
        return "nested too deeply"
    return messages.printable(str(error)[:300])


def check_vocab_size(size: int) -> None:
    if size > MAX_ID + 1:
        raise TokenizerError(f"the vocabulary has over {MAX_ID + 1:,} tokens, the limit")


def check_merge_count(count: int) -> None:
    if count > MAX_MERGES:
        raise TokenizerError(f"the model has over {MAX_MERGES:,} merges, the limit")
