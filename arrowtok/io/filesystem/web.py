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
from arrowtok.util.retries import status_of, with_retries

VALIDATORS = "ETag", "Last-Modified"
TIMEOUT = aiohttp.ClientTimeout(sock_connect=30, sock_read=60)
NOT_FOUND = 404
_RANGE = re.compile(r"bytes (\d{1,19})-(\d{1,19})")

_copies: dict[str, Path] = {}  # by URL


class WebFile:
    def __init__(self, store: Any, url: str) -> None:
        self._store, self._url = store, url

    def facts(self, is_new_run: bool = False) -> tuple[int, tuple[Any, ...]]:
        """Its size, and its VALIDATORS."""
        if is_new_run and (stale := _copies.pop(self._url, None)):
            stale.unlink(missing_ok=True)
        found = with_retries(self._info, _is_broken_off)
        if found["size"] is None:
            return self.copy().stat().st_size, ()
        return found["size"], tuple(map(found.get, VALIDATORS))

    def open(self, size: int, validators: tuple[Any, ...]) -> pa.NativeFile:
        if self._url in _copies or not validators:
            return pa.OSFile(str(self.copy()))
        return ranged_file(functools.partial(self.part, validators=validators), size)

    def part(self, start: int, size: int, validators: tuple[Any, ...]) -> bytes:
        """A server may send less than a range that it is asked for."""
        blocks = []
        while size:
            blocks.append(self._start_of_part(start, size, validators))
            start, size = start + len(blocks[-1]), size - len(blocks[-1])
        return b"".join(blocks)

    def _start_of_part(self, start: int, size: int, validators: tuple[Any, ...]) -> bytes:
        async def read(response: aiohttp.ClientResponse) -> bytes | None:
            nonlocal size
            for name, before in zip(VALIDATORS, validators, strict=True):
                if before and _tag(response.headers.get(name, before)) != _tag(before):
                    raise aiohttp.ClientError("it was changed on the server while it was read")
            if response.status != PARTIAL_CONTENT:
                return None
            if sent := _RANGE.match(response.headers.get("Content-Range", "")):
                if not int(sent[1]) == start <= int(sent[2]):
                    raise aiohttp.ClientError(f"{sent[0]} came for a request from byte {start}")
                size = min(size, int(sent[2]) + 1 - start)
            return await response.read()

        span = range_header(start, size)
        if self._url in _copies or (block := self._get(span, read)) is None:
            with self.copy().open("rb") as file:
                file.seek(start)
                block = file.read(size)
        if len(block) != size:
            raise aiohttp.ClientError(
                f"{len(block):,} bytes came of the {size:,} at byte {start:,}"
            )
        return block

    def copy(self) -> Path:
        async def save(response: aiohttp.ClientResponse) -> Path:
            with path.open("wb") as file:
                async for block in response.content.iter_any():
                    file.write(block)
            return path

        with _lock(self._url, os.getpid()):
            if self._url not in _copies:
                path = Path(_folder(os.getpid()).name, secrets.token_hex(8))
                _copies[self._url] = self._get({}, save)
        return _copies[self._url]

    def _info(self) -> dict[str, Any]:
        try:
            return self._store.info(self._url)
        except FileNotFoundError as error:
            cause = error.__cause__
            if cause and status_of(cause) != NOT_FOUND:
                raise cause from None
            raise

    def _get(self, headers: dict[str, str], read: Callable[[aiohttp.ClientResponse], Any]) -> Any:
        store = self._store
        own = store.kwargs.get("headers", {}) | headers | {"Accept-Encoding": "identity"}
        settings = {"timeout": TIMEOUT} | store.kwargs | {"headers": own}

        async def request() -> Any:
            session = await store.set_session()
            async with session.get(store.encode_url(self._url), **settings) as response:
                response.raise_for_status()
                return await read(response)

        def is_transient(error: Exception) -> bool:  # the server did answer before
            return _is_broken_off(error) or isinstance(error, aiohttp.ClientConnectorError)

        return with_retries(lambda: sync(store.loop, request), is_transient)


def _is_broken_off(error: Exception) -> bool:
    kinds = aiohttp.ClientConnectionError, aiohttp.ClientPayloadError, TimeoutError
    return isinstance(error, kinds) and not isinstance(error, aiohttp.ClientConnectorError)


def _tag(validator: str) -> str:
    return validator.removeprefix("W/")


@functools.cache
def _lock(url: str, process: int) -> threading.Lock:
    return threading.Lock()


@functools.cache
def _folder(process: int) -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="arrowtok-")
