"""s3:// and gs://, through Arrow's file systems, which need no further package."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import urlencode, urlsplit

import pyarrow as pa

from arrowtok.util.retries import call_interruptibly, with_retries

if TYPE_CHECKING:
    import pyarrow.fs

Result = TypeVar("Result")

SCHEMES = {"s3", "gs", "gcs"}
GCS_RETRY_SECONDS = 15  # for each request; Google's client would go on for 15 minutes
# How Arrow reports a status of 429 or 5xx from S3, whose client retries only some of them.
_S3_TRANSIENT = re.compile(
    r"AWS Error (INTERNAL_FAILURE|SERVICE_UNAVAILABLE|SLOW_DOWN|THROTTLING|REQUEST_TIMEOUT"
    r"|UNKNOWN \(HTTP status (429|5\d\d)\))"
)


def connect(url: str) -> pyarrow.fs.FileSystem:
    """Opens Arrow's file system for a bucket, with the environment's region and proxy."""
    import urllib.request  # which imports ssl

    if not url.startswith("s3:"):
        return _open_filesystem(url, retry_limit_seconds=GCS_RETRY_SECONDS)
    region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
    has_endpoint = "endpoint_override=" in url or any(
        os.environ.get(name) for name in ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3")
    )
    # Arrow asks Amazon for a bucket's region, which it cannot do of others or through a proxy.
    if has_endpoint or (region and "https" in urllib.request.getproxies()):
        return _with_proxy(_open_filesystem(url, region=region or "us-east-1"))
    return _with_proxy(_open_filesystem(url))


def request(scheme: str, call: Callable[[], Result]) -> Result:
    """Makes a request to a bucket: with retries for S3, and interruptibly for Google's client."""
    if scheme == "s3":
        return with_retries(call, lambda error: bool(_S3_TRANSIENT.search(str(error))))
    return call_interruptibly(call)


def open_file(scheme: str, store: pyarrow.fs.FileSystem, path: str) -> pa.NativeFile:
    """Opens an object in a bucket for reading at any position."""
    file = request(scheme, lambda: store.open_input_file(path))
    if scheme != "s3":
        # PyArrow holds the GIL for a file's first download, so see first that one can be made.
        request(scheme, lambda: store.open_input_stream(path, compression=None).close())
        if file.closed:  # which is how it reports a failure of that download
            raise OSError("the download could not be started; try again")
    return file


def _open_filesystem(url: str, **defaults: object) -> pyarrow.fs.FileSystem:
    """Opens the file system of a URL, adding the `defaults` that its query does not set."""
    import pyarrow.fs

    if missing := {name: value for name, value in defaults.items() if f"{name}=" not in url}:
        url += ("&" if "?" in url else "?") + urlencode(missing)
    return pyarrow.fs.FileSystem.from_uri(url)[0]


def _with_proxy(store: pyarrow.fs.FileSystem) -> pyarrow.fs.FileSystem:
    """Applies HTTP_PROXY and its like to an S3 file system. Amazon's client ignores them."""
    import urllib.request

    rebuild, (settings,) = store.__reduce__()  # Arrow shows them nowhere else
    host = settings["endpoint_override"] or f"s3.{settings['region']}.amazonaws.com"
    server = urlsplit(host if "://" in host else f"{settings['scheme']}://{host}")
    proxy = urllib.request.getproxies().get(server.scheme)
    if not proxy or urllib.request.proxy_bypass(server.netloc):
        return store
    return rebuild(settings | {"proxy_options": proxy if "://" in proxy else f"http://{proxy}"})
