"""Where a file or folder is, a local path or a URL, and the small operations on it.

Local files go through Python, because Arrow's file systems take only names that are UTF-8.
"""

from __future__ import annotations

import functools
import os
import re
import stat
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar
from urllib.parse import quote, unquote

import pyarrow as pa

from arrowtok.errors import InputError, StorageError
from arrowtok.io.filesystem import buckets
from arrowtok.io.filesystem.errors import USER_INFO, storage_errors, strip_credentials
from arrowtok.io.filesystem.ranges import ranged_file
from arrowtok.util.retries import with_retries

if TYPE_CHECKING:
    import pyarrow.fs  # slow to import, and of no use for local files

    from arrowtok.io.filesystem.hub import File, Snapshot
    from arrowtok.io.filesystem.web import WebFile

Result = TypeVar("Result")

WEB_SCHEMES = {"http", "https"}
CACHES = "simplecache::", "filecache::"
# The metadata by which stores tell a file's versions apart, the more reliable first.
HASH_KEYS = "ETag", "etag", "blob_id", "crc32c", "CRC"
VERSION_KEYS = *HASH_KEYS, "Last-Modified", "mtime", "created", "updated"

# A "?" begins a query only before "name=", because it is also a wildcard.
_URL = re.compile(
    rf"(?P<scheme>[A-Za-z][\w+.-]+(?:::\w+)*)://(?P<user>{USER_INFO})?(?P<address>.*?)"
    r"(?P<tail>\?[\w.-]+=.*|::.*)?",
    re.DOTALL,
)
# The other surrogates stand for bytes that are not UTF-8.
_ILLEGAL_IN_PATH = re.compile("[\0\ud800-\udc7f\udd00-\udfff]")


def is_url(name: str | os.PathLike[str]) -> bool:
    return bool(_URL.fullmatch(os.fspath(name)))


class FileState(NamedTuple):
    """A file's size and version marks. They change with every write, even of the same content."""

    size: int
    versions: tuple[Any, ...]

    @property
    def revision(self) -> str | None:
        """The most reliable of the version marks, if the store offers any."""
        return next(map(str, filter(None, self.versions)), None)


class FileInfo(NamedTuple):
    """What a file system reports about a path."""

    kind: str  # "file", "folder", "other" or "missing"
    size: int = 0
    modified: float = 0  # in seconds since 1970
    is_link: bool = False  # known only in a listing
    state: FileState | None = None  # where it comes at no further cost
    inode: tuple[int, int] | None = None


@dataclass(frozen=True)
class Location:
    """A local path or a URL. `str` and `repr` leave out credentials, so they are safe to record."""

    address: str  # an absolute path, or a URL's host and path
    scheme: str = ""
    user: str = field(default="", repr=False)  # as in "name:password@"
    tail: str = field(default="", repr=False)  # a query, or the rest of an fsspec chain
    snapshot: Snapshot | None = field(default=None, repr=False)  # see `pin_revisions`

    @classmethod
    def of(cls, name: str | os.PathLike[str] | Location) -> Location:
        """Parses a path or a URL."""
        if isinstance(name, Location):
            return name
        if name == "":  # often a variable that is not set
            raise InputError('a path is empty; give a name, or "." for the current folder')
        if name == "-":
            raise InputError('"-" is not a pipe here; name a file or folder, or write "./-"')
        if _ILLEGAL_IN_PATH.search(os.fspath(name)):
            raise InputError(f"{os.fspath(name)!a} has a character that no path can have")
        url = _URL.fullmatch(os.fspath(name))
        if url is None:
            return cls(str(Path(name).absolute()))
        if url["scheme"].lower() == "file":
            return cls.of(unquote(url["address"].removeprefix("localhost")))
        address = url["address"].rstrip("/")
        return cls(address, url["scheme"].lower(), url["user"] or "", url["tail"] or "")

    @property
    def is_local(self) -> bool:
        return not self.scheme

    @property
    def filesystem(self) -> pyarrow.fs.FileSystem:
        if self.is_local:
            import pyarrow.fs

            return pyarrow.fs.LocalFileSystem()
        if self.scheme in buckets.SCHEMES:
            return _arrow_filesystem(replace(self, address=self.address.split("/")[0]), os.getpid())
        return _fsspec_filesystem(self, os.getpid())[0]

    @property
    def path(self) -> str:
        """The path as `filesystem` expects it."""
        if self.is_local or self.scheme in buckets.SCHEMES:
            return self.address
        return _fsspec_filesystem(self, os.getpid())[1]

    @property
    def name(self) -> str:
        return Path(self.address).name

    @property
    def url(self) -> str:
        """The full path or URL, credentials included, which `Location.of` parses again."""
        if self.is_local:
            return self.address
        if self.snapshot:
            return self.snapshot.url_of(self.address)
        return f"{self.scheme}://{self.user}{self.address}{self.tail}"

    def open(self, state: FileState | None = None) -> pa.NativeFile:
        """Opens the file for reading at any position. A web file must stay in `state`."""
        if web := self._web():
            return web.open(*state or web.stat())
        if self.is_local:
            return pa.OSFile(os.fsencode(self.address))
        if self.snapshot:
            if not (state := state or self.info().state):
                raise FileNotFoundError(str(self))
            path = self.snapshot.path_of(self.address)
            return ranged_file(functools.partial(self.snapshot.read_range, path), state.size)
        if self.scheme not in buckets.SCHEMES:
            return self._request(self.filesystem.open_input_file, self.path)
        file = buckets.open_file(self.scheme, self.filesystem, self.path)
        return ranged_file(functools.partial(self._request, file.read_at), file.size())

    def _request(self, method: Callable[..., Result], *arguments: Any) -> Result:
        call = functools.partial(method, *arguments)
        is_bucket = self.scheme in buckets.SCHEMES
        return buckets.request(self.scheme, call) if is_bucket else with_retries(call)

    def info(self) -> FileInfo:
        """Looks the path up, bypassing any cached listing."""
        if self.snapshot:
            folder, _, name = self.snapshot.path_of(self.address).rpartition("/")
            if not name:
                return FileInfo("folder")
            found = self.snapshot.children(folder, recursive=False)
            return _hub_info(found[name]) if name in found else FileInfo("missing")
        if web := self._web():
            state = FileState(*web.stat(is_new_run=True))
            return FileInfo("file", state.size, state=state)
        if not self.is_local:
            return _remote_info(self._request(self._uncached().get_file_info, self.path))
        try:
            return _local_info(os.stat(self.address))  # noqa: PTH116 (pathlib's is slow)
        except (FileNotFoundError, NotADirectoryError):
            return FileInfo("missing")

    def exists(self) -> bool:
        with suppress(FileNotFoundError):
            return self.info().kind != "missing"
        return False

    def state(self) -> FileState | None:
        """Returns the file's state now, or None if it is gone or is an immutable copy."""
        if self.is_local:
            return self.info().state
        with suppress(FileNotFoundError):
            if web := self._web():
                return FileState(*web.stat())
            if self.snapshot or self.scheme.startswith(CACHES):  # a commit, or a local copy
                return None
            if self.scheme in buckets.SCHEMES:
                with buckets.open_file(self.scheme, self.filesystem, self.path) as file:
                    size = file.size()
                    metadata = {key: value.decode() for key, value in file.metadata().items()}
            else:
                (store := self.filesystem.handler.fs).invalidate_cache(self.path)
                metadata = self._request(store.info, self.path)
                size = metadata["size"]
            if size is not None:
                versions = (str(metadata[key]) for key in VERSION_KEYS if metadata.get(key))
                return FileState(size, tuple(versions))
        return None

    def _web(self) -> WebFile | None:
        if self.scheme not in WEB_SCHEMES:
            return None
        store = self.filesystem.handler.fs  # which says what to install
        from arrowtok.io.filesystem.web import WebFile

        return WebFile(store, self.path)

    def children(self, may_be_cached: bool = False) -> dict[str, FileInfo]:
        """Lists a folder by name. A folder that does not exist is empty."""
        if self.snapshot:
            files = self.snapshot.children(self.snapshot.path_of(self.address), recursive=True)
            return {name: _hub_info(file) for name, file in files.items()}
        if not self.is_local:
            import pyarrow.fs

            store = self.filesystem if may_be_cached else self._uncached()
            selector = pyarrow.fs.FileSelector(self.path, allow_not_found=True)
            found = self._request(store.get_file_info, selector)
            below = (info for info in found if info.path.strip("/") != self.path.strip("/"))
            return {info.path.rstrip("/").rpartition("/")[2]: _remote_info(info) for info in below}
        infos = {}
        with suppress(FileNotFoundError, NotADirectoryError), os.scandir(self.path) as entries:
            for entry in entries:
                infos[entry.name] = FileInfo(
                    "missing"
                )  # a broken link, or a file that has just moved
                with suppress(OSError):
                    infos[entry.name] = _local_info(entry.stat(), entry.is_symlink())
        return infos

    def content(self, size: int | None = None) -> bytes | None:
        """Reads the whole file or its first `size` bytes, or returns None if it does not exist."""
        if not (self.snapshot or self.is_local):
            self._uncached()
        with suppress(FileNotFoundError, NotADirectoryError), self.open() as file:
            return bytes(file.read(size))
        return None

    def map_or_download(self) -> pa.Buffer:
        """Returns the whole file: memory-mapped if it is local, and else read into memory."""
        is_mapped = self.is_local and self.info().size  # an empty file cannot be mapped
        with pa.memory_map(os.fsencode(self.path)) if is_mapped else self.open() as file:
            return file.read_buffer()

    def read_start(self, size: int) -> bytes:
        """Reads the first bytes of a local file in the fewest system calls, for tiny files."""
        descriptor = os.open(self.address, os.O_RDONLY | getattr(os, "O_BINARY", 0))
        try:
            return os.read(descriptor, size)
        finally:
            os.close(descriptor)

    def make_folder(self) -> None:
        if self.is_local:
            Path(self.path).mkdir(parents=True, exist_ok=True)
        else:
            self._request(self.filesystem.create_dir, self.path)

    def remove(self) -> None:
        with suppress(FileNotFoundError):
            self._request(os.unlink if self.is_local else self.filesystem.delete_file, self.path)

    def resolved(self) -> str:
        """Returns a canonical name, which is the same for every spelling and link."""
        return Path(os.path.realpath(self.path)).as_posix() if self.is_local else str(self)

    def _uncached(self) -> pyarrow.fs.FileSystem:
        """Returns the file system with fsspec's cached listings dropped, as they hide new files."""
        import pyarrow.fs

        if isinstance(store := self.filesystem, pyarrow.fs.PyFileSystem):
            store.handler.fs.invalidate_cache()
        return store

    def ancestor(self, levels: int) -> Location:
        """Returns the folder that is this many levels up."""
        parts = self.address.replace(os.sep, "/").split("/")
        address = "/".join(parts[: len(parts) - levels])
        return replace(self, address=address or ("/" if self.is_local else ""))

    def __truediv__(self, child: str) -> Location:
        separator = "/" if self.address and not self.address.endswith("/") else ""
        return replace(self, address=f"{self.address}{separator}{child}")

    def __str__(self) -> str:
        if self.is_local:
            return self.address
        chain = strip_credentials(self.tail) if self.tail.startswith("::") else ""
        return f"{self.scheme}://{self.address}{chain}"


def pin_revisions(names: Iterable[str | os.PathLike[str]]) -> list[Location]:
    """Parses the inputs of one run, and pins each that lies in a Hub repository to one commit."""
    locations, snapshots = list(map(Location.of, names)), None
    for index, location in enumerate(locations):
        if location.scheme == "hf" and not location.tail:
            from arrowtok.io.filesystem.hub import Snapshots  # slow to import

            snapshots = snapshots or Snapshots()
            try:
                with storage_errors(f"read {str(location)!r}"):
                    locations[index] = replace(location, snapshot=snapshots.of(location.address))
            except (ValueError, NotImplementedError) as error:  # it names no repository
                raise StorageError(f"cannot read {str(location)!r}: {error}") from None
    return locations


def _hub_info(file: File | None) -> FileInfo:
    return (
        FileInfo("file", file[0], state=FileState(file[0], file[1:]))
        if file
        else FileInfo("folder")
    )


def _local_info(status: os.stat_result, is_link: bool = False) -> FileInfo:
    kind = {stat.S_IFREG: "file", stat.S_IFDIR: "folder"}.get(stat.S_IFMT(status.st_mode), "other")
    state = FileState(status.st_size, (status.st_mtime_ns, status.st_ctime_ns))
    inode = (status.st_dev, status.st_ino) if status.st_ino else None
    return FileInfo(kind, status.st_size, status.st_mtime, is_link, state, inode)


def _remote_info(info: pyarrow.fs.FileInfo) -> FileInfo:
    import pyarrow.fs

    if info.type == pyarrow.fs.FileType.NotFound:
        return FileInfo("missing")
    return FileInfo(
        "file" if info.is_file else "folder", info.size or 0, (info.mtime_ns or 0) / 1e9
    )


# Connections do not survive a fork, so the process is a part of each key.
@functools.cache
def _arrow_filesystem(bucket: Location, process: int) -> pyarrow.fs.FileSystem:
    url = replace(bucket, user=quote(unquote(bucket.user), safe=":@")).url
    with storage_errors(f"reach {str(bucket)!r}", "check the URL and the credentials"):
        return buckets.connect(url)


@functools.lru_cache(1024)
def _fsspec_filesystem(location: Location, process: int) -> tuple[pyarrow.fs.FileSystem, str]:
    import fsspec
    import pyarrow.fs

    # aiohttp ignores HTTP_PROXY and its like unless it is told otherwise.
    web = {"client_kwargs": {"trust_env": True}}
    for scheme in "http", "https":
        web["client_kwargs"] |= fsspec.config.conf.get(scheme, {}).get("client_kwargs", {})
    chained = {name: web for name in WEB_SCHEMES if f"::{name}://" in location.url}
    try:
        with storage_errors(f"reach {str(location)!r}", "check the URL and the credentials"):
            filesystem, path = fsspec.url_to_fs(
                location.url, **(web if location.scheme in WEB_SCHEMES else chained)
            )
    except (ImportError, ValueError) as error:  # fsspec names the package to install
        problem = strip_credentials(str(error))
        raise StorageError(f"cannot reach {str(location)!r}: {problem}") from None
    return pyarrow.fs.PyFileSystem(pyarrow.fs.FSSpecHandler(filesystem)), path
