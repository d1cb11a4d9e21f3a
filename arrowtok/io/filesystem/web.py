"""Files on a web server, through the session and the settings of fsspec's HTTP file system.

That file system alone takes every failure for a missing file, never retries, and does not notice
when a file changes between two ranges. A server without ranges is asked once for the whole file.
"""

import functools
import os
import re
import secrets
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import aiohttp
import pyarrow as pa
from fsspec.asyn import sync

from arrowtok.io.filesystem.ranges import PARTIAL_CONTENT, range_header, ranged_file
from arrowtok.util.retries import get_http_status, with_retries

VALIDATORS = "ETag", "Last-Modified"
TIMEOUT = aiohttp.ClientTimeout(sock_connect=30, sock_read=60)
NOT_FOUND = 404
_RANGE = re.compile(r"bytes (\d{1,19})-(\d{1,19})")

_downloads: dict[str, Path] = {}  # by URL


class WebFile:
    """One URL, read by range requests, or downloaded whole if the server has no ranges."""

    def __init__(self, store: Any, url: str) -> None:
        self._store, self._url = store, url

    def stat(self, is_new_run: bool = False) -> tuple[int, tuple[Any, ...]]:
        """Returns the size and the VALIDATORS. `is_new_run` discards an earlier download."""
        if is_new_run and (stale := _downloads.pop(self._url, None)):
            stale.unlink(missing_ok=True)
        info = with_retries(self._info, _is_broken_off)
        if info["size"] is None:
            return self.download().stat().st_size, ()
        return info["size"], tuple(map(info.get, VALIDATORS))

    def open(self, size: int, validators: tuple[Any, ...]) -> pa.NativeFile:
        """Opens the file. A read fails if the server's validators are no longer these."""
        if self._url in _downloads or not validators:
            return pa.OSFile(str(self.download()))
        return ranged_file(functools.partial(self.read_range, validators=validators), size)

    def read_range(self, size: int, start: int, validators: tuple[Any, ...]) -> bytes:
        """Downloads a range, in several requests if the server sends less than it is asked for."""
        blocks = []
        while size:
            blocks.append(self._request_range(start, size, validators))
            start, size = start + len(blocks[-1]), size - len(blocks[-1])
        return b"".join(blocks)

    def _request_range(self, start: int, size: int, validators: tuple[Any, ...]) -> bytes:
        async def read(response: aiohttp.ClientResponse) -> bytes | None:
            nonlocal size
            for name, before in zip(VALIDATORS, validators, strict=True):
                if before and _bare_tag(response.headers.get(name, before)) != _bare_tag(before):
                    raise aiohttp.ClientError("it was changed on the server while it was read")
            if response.status != PARTIAL_CONTENT:
                return None
            if sent := _RANGE.match(response.headers.get("Content-Range", "")):
                if not int(sent[1]) == start <= int(sent[2]):
                    raise aiohttp.ClientError(f"received {sent[0]} for a request from byte {start}")
                size = min(size, int(sent[2]) + 1 - start)
            return await response.read()

        if self._url in _downloads or (block := self._get(range_header(start, size), read)) is None:
            with self.download().open("rb") as file:
                file.seek(start)
                block = file.read(size)
        if len(block) != size:
            raise aiohttp.ClientError(
                f"received {len(block):,} of {size:,} bytes at byte {start:,}"
            )
        return block

    def download(self) -> Path:
        """Downloads the whole file, once in each process, and returns the path of the copy."""

        async def save(response: aiohttp.ClientResponse) -> Path:
            with path.open("wb") as file:
                async for block in response.content.iter_any():
                    file.write(block)
            return path

        with _download_lock(self._url, os.getpid()):
            if self._url not in _downloads:
                path = Path(_download_folder(os.getpid()).name, secrets.token_hex(8))
                _downloads[self._url] = self._get({}, save)
        return _downloads[self._url]

    def _info(self) -> dict[str, Any]:
        try:
            return self._store.info(self._url)
        except FileNotFoundError as error:
            cause = error.__cause__
            if cause and get_http_status(cause) != NOT_FOUND:
                raise cause from None
            raise

    def _get(self, headers: dict[str, str], read: Callable[[aiohttp.ClientResponse], Any]) -> Any:
        store = self._store
        all_headers = store.kwargs.get("headers", {}) | headers | {"Accept-Encoding": "identity"}
        settings = {"timeout": TIMEOUT} | store.kwargs | {"headers": all_headers}

        async def request() -> Any:
            session = await store.set_session()
            async with session.get(store.encode_url(self._url), **settings) as response:
                response.raise_for_status()
                return await read(response)

        def is_transient(error: Exception) -> bool:  # the server did answer before
            return _is_broken_off(error) or isinstance(error, aiohttp.ClientConnectorError)

        return with_retries(lambda: sync(store.loop, request), is_transient)


def _is_broken_off(error: Exception) -> bool:
    types = aiohttp.ClientConnectionError, aiohttp.ClientPayloadError, TimeoutError
    return isinstance(error, types) and not isinstance(error, aiohttp.ClientConnectorError)


def _bare_tag(validator: str) -> str:
    return validator.removeprefix("W/")


@functools.cache
def _download_lock(url: str, process: int) -> threading.Lock:
    return threading.Lock()


@functools.cache
def _download_folder(process: int) -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="arrowtok-")
