"""Turns the errors of file systems and their clients into a StorageError that names the file."""

import errno
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa

from arrowtok.errors import ArrowtokError, StorageError, as_resource_error
from arrowtok.util.messages import option
from arrowtok.util.retries import get_http_status

# A password may hold "/", as Amazon's do. Digits alone before one are a port.
USER_INFO = r"[^/@:\s]*(?::(?!\d*/)[^@\s]*)?@(?:[^/@\s]*@)*"
_CREDENTIALS = re.compile(rf"""(?<=://){USER_INFO}|\?[\w.-]+=[^\s'"]*""")
# The clients behind fsspec raise errors of their own, which are not OSErrors.
_CLIENTS = ("aiohttp", "botocore", "fsspec", "httpcore", "httpx", "huggingface_hub", "zipfile")
_FROM_BUCKET = re.compile("AWS Error|google::cloud")


def quoted(place: object) -> str:
    """Quotes a path, a Location or a name for a message."""
    return repr(str(place))


def strip_credentials(message: str) -> str:
    """Removes the user, password and query of each URL in a message."""
    return _CREDENTIALS.sub("", message) if "://" in message else message


@contextmanager
def storage_errors(action: str, advice: str = "") -> Iterator[None]:
    """Turns an I/O error in the block into a StorageError that reads "cannot <action>: ...".

    `advice` says what an error probably means if it comes from the file's content.
    """
    try:
        yield
    except (ArrowtokError, MemoryError):
        raise
    except Exception as error:
        if exhaustion := as_resource_error(error):
            raise exhaustion from None
        if isinstance(status := get_http_status(error), int) and status >= 400:
            from http.client import responses  # which imports ssl

            answer = f"{status} {responses.get(status, '')}".strip()
            raise StorageError(
                f"cannot {action}: the server answered {answer}{_advice_for_status(status)}"
            ) from None
        from_client = type(error).__module__.startswith(_CLIENTS)
        if not from_client and not isinstance(error, OSError | UnicodeError | pa.ArrowException):
            raise
        if number := _error_number(error):
            raise StorageError(f"cannot {action}: {os.strerror(number)}") from None
        detail = " ".join(strip_credentials(str(error)).split()).rstrip(".")[:300]
        if advice and not from_client and not _FROM_BUCKET.search(detail):
            detail = f"{advice} ({detail})"
        raise StorageError(f"cannot {action}: {detail or type(error).__name__}") from None


def _advice_for_status(status: int) -> str:
    return {
        401: "; check the credentials",
        403: "; check the credentials, and whether a signed URL has expired",
        429: f"; try again later, or with a lower {option('n_jobs')}",
    }.get(status, "")


def _error_number(error: Exception) -> int | None:
    if isinstance(error, FileNotFoundError):  # fsspec gives it no number
        return errno.ENOENT
    return error.errno if isinstance(error, OSError) else None
