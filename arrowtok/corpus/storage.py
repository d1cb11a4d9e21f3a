"""Where a file or folder is: a local path or a URL."""

import functools
import os
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import quote, unquote, urlencode

import pyarrow as pa
import pyarrow.fs

from arrowtok.corpus.failures import USER_INFO, storage_errors, without_credentials
from arrowtok.errors import InputError, StorageError

# Arrow reads these with no further package. fsspec serves every other scheme.
ARROW_SCHEMES = {"s3", "gs", "gcs"}
# As stores name them. Those that follow the content come first.
REVISION_KEYS = "ETag", "etag", "blob_id", "crc32c", "CRC", "Last-Modified", "mtime", "created"

# A "?" begins a query only before "name=", because it is also a wildcard.
_URL = re.compile(
    rf"(?P<scheme>[A-Za-z][\w+.-]+(?:::\w+)*)://(?P<user>{USER_INFO})?(?P<address>.*?)"
    r"(?P<ending>\?[\w.-]+=.*|::.*)?",
    re.DOTALL,
)


def is_url(name: str | os.PathLike[str]) -> bool:
    return bool(_URL.fullmatch(os.fspath(name)))


@dataclass(frozen=True)
class Location:
    """str() and repr() leave out credentials, so both are safe to show and to record."""

    address: str  # an absolute path, or a URL's host and path
    scheme: str = ""
    user: str = field(default="", repr=False)  # as in "name:password@"
    ending: str = field(default="", repr=False)  # a query, or the rest of an fsspec chain

    @classmethod
    def of(cls, name: "str | os.PathLike[str] | Location") -> "Location":
        if isinstance(name, Location):
            return name
        if name == "":  # often a variable that is not set
            raise InputError('a path is empty; give a name, or "." for the current folder')
        url = _URL.fullmatch(os.fspath(name))
        if url is None:
            return cls(str(Path(name).absolute()))
        if url["scheme"].lower() == "file":
            return cls.of(unquote(url["address"].removeprefix("localhost")))
        address = url["address"].rstrip("/")
        return cls(address, url["scheme"].lower(), url["user"] or "", url["ending"] or "")

    @property
    def is_local(self) -> bool:
        return not self.scheme

    @property
    def filesystem(self) -> pyarrow.fs.FileSystem:
        if self.is_local:
            return pyarrow.fs.LocalFileSystem()
        if self.scheme in ARROW_SCHEMES:
            return _arrow_filesystem(replace(self, address=self.address.split("/")[0]), os.getpid())
        return _fsspec_filesystem(self, os.getpid())[0]

    @property
    def path(self) -> str:
        """As `filesystem` spells it."""
        if self.is_local or self.scheme in ARROW_SCHEMES:
            return self.address
        return _fsspec_filesystem(self, os.getpid())[1]

    @property
    def name(self) -> str:
        return Path(self.address).name

    @property
    def url(self) -> str:
        """What `of` takes, credentials included."""
        if self.is_local:
            return self.address
        return f"{self.scheme}://{self.user}{self.address}{self.ending}"

    def open(self) -> pa.NativeFile:
        """For reading at any position."""
        if self.is_local:  # Arrow's file systems take only names that are UTF-8
            return pa.OSFile(os.fsencode(self.address))
        return self.filesystem.open_input_file(self.path)

    def revision(self) -> str | None:
        """What the store offers that changes when the file is written, if anything."""
        if self.is_local:
            return str(Path(self.address).stat().st_mtime_ns)
        if self.scheme in ARROW_SCHEMES:
            with self.open() as file:
                facts = {key: value.decode() for key, value in file.metadata().items()}
        else:
            facts = self.filesystem.handler.fs.info(self.path)
        return next((str(facts[key]) for key in REVISION_KEYS if facts.get(key)), None)

    def ancestor(self, levels: int) -> "Location":
        parts = self.address.replace(os.sep, "/").split("/")
        address = "/".join(parts[: len(parts) - levels])
        return replace(self, address=address or ("/" if self.is_local else ""))

    def __truediv__(self, child: str) -> "Location":
        separator = "/" if self.address and not self.address.endswith("/") else ""
        return replace(self, address=f"{self.address}{separator}{child}")

    def __str__(self) -> str:
        if self.is_local:
            return self.address
        chain = without_credentials(self.ending) if self.ending.startswith("::") else ""
        return f"{self.scheme}://{self.address}{chain}"


# Connections do not survive a fork, so the process is a part of each key.
@functools.cache
def _arrow_filesystem(bucket: Location, process: int) -> pyarrow.fs.FileSystem:
    url = replace(bucket, user=quote(unquote(bucket.user), safe=":@")).url
    region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
    has_endpoint = "endpoint_override=" in url or any(
        os.environ.get(name) for name in ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3")
    )
    # Arrow asks Amazon for a bucket's region, which other servers cannot be asked for.
    if bucket.scheme == "s3" and has_endpoint and "region=" not in url:
        url += ("&" if bucket.ending else "?") + urlencode({"region": region or "us-east-1"})
    with storage_errors(f"reach {str(bucket)!r}", "check the URL and the credentials"):
        return pyarrow.fs.FileSystem.from_uri(url)[0]


@functools.lru_cache(1024)
def _fsspec_filesystem(location: Location, process: int) -> tuple[pyarrow.fs.FileSystem, str]:
    import fsspec

    try:
        with storage_errors(f"reach {str(location)!r}", "check the URL and the credentials"):
            filesystem, path = fsspec.url_to_fs(location.url)
    except (ImportError, ValueError) as error:  # fsspec names the package to install
        problem = without_credentials(str(error))
        raise StorageError(f"cannot reach {str(location)!r}: {problem}") from None
    return pyarrow.fs.PyFileSystem(pyarrow.fs.FSSpecHandler(filesystem)), path
