"""The files of a repository on the Hugging Face Hub, all from one commit.

The Hub limits requests to its API, and its fsspec file system makes some for each file in each
process. Here a folder is listed once, and reading needs only the commit and a file's size.
"""

import functools
import posixpath
from dataclasses import dataclass, field
from typing import Any

import fsspec
import huggingface_hub as hub
from huggingface_hub import constants, errors, utils

from arrowtok.io.filesystem.ranges import PARTIAL_CONTENT, range_header
from arrowtok.util import forking
from arrowtok.util.retries import with_retries

File = tuple[int, str]  # its size, and its blob id, which is a hash of its content
_HTTP_CLIENTS = "httpcore", "httpx", "requests", "urllib3"
_listing_lock = forking.Lock()


@dataclass(frozen=True)
class Snapshot:
    """One commit of a repository, with a cache of its folder listings."""

    repo_type: str
    repo_id: str
    commit: str
    depth: int  # how many parts of an address name the repository and the revision
    _folders: dict[str, dict[str, File | None]] = field(
        default_factory=dict, compare=False, repr=False
    )

    def __reduce__(self) -> tuple[Any, ...]:
        return Snapshot, (self.repo_type, self.repo_id, self.commit, self.depth)

    def path_of(self, address: str) -> str:
        """Returns the path within the repository that an address points to."""
        return "/".join(address.split("/")[self.depth :])

    def url_of(self, address: str) -> str:
        """Returns the URL of an address, with the commit in place of any branch."""
        prefix = constants.REPO_TYPES_URL_PREFIXES.get(self.repo_type, "")
        return f"hf://{prefix}{self.repo_id}@{self.commit}/{self.path_of(address)}".rstrip("/")

    def children(self, folder: str, recursive: bool) -> dict[str, File | None]:
        """Lists a folder by name, with None for a subfolder. `recursive` caches those too."""
        with _listing_lock:
            if folder not in self._folders:
                listed = with_retries(lambda: self._list(folder, recursive), _is_transient)
                self._folders.update(listed)
            return self._folders[folder]

    def _list(self, folder: str, recursive: bool) -> dict[str, dict[str, File | None]]:
        folders: dict[str, dict[str, File | None]] = {folder: {}}
        entries = _api().list_repo_tree(
            self.repo_id,
            folder,
            recursive=recursive,
            revision=self.commit,
            repo_type=self.repo_type,
        )
        try:
            for entry in entries:
                if folder and not entry.path.startswith(f"{folder}/"):
                    continue
                parent, name = posixpath.split(entry.path)
                folders.setdefault(parent, {})[name] = (
                    (entry.size, entry.blob_id) if isinstance(entry, hub.hf_api.RepoFile) else None
                )
        except errors.EntryNotFoundError:
            if not folder or folders[folder]:  # the top, and a further page, must exist
                raise
        return folders

    def read_range(self, path: str, size: int, start: int) -> bytes:
        """Downloads `size` bytes of a file, from byte `start`."""
        api = _api()
        url = hub.hf_hub_url(
            self.repo_id,
            path,
            repo_type=self.repo_type,
            revision=self.commit,
            endpoint=api.endpoint,
        )
        headers = utils.build_hf_headers(token=api.token) | {"Accept-Encoding": "identity"}

        def request() -> bytes:
            response = utils.get_session().get(
                url,
                headers=headers | range_header(start, size),
                timeout=constants.HF_HUB_DOWNLOAD_TIMEOUT,
            )
            utils.hf_raise_for_status(response)
            is_partial = response.status_code == PARTIAL_CONTENT
            return response.content if is_partial else response.content[start : start + size]

        return with_retries(request, _is_transient)


class Snapshots:
    """Resolves the Hub addresses of one run, each revision only once."""

    def __init__(self) -> None:
        self._store = fsspec.filesystem("hf", skip_instance_cache=True)
        self._resolve_commit = functools.cache(_resolve_commit)

    def of(self, address: str) -> Snapshot | None:
        """Returns the snapshot that an address lies in, or None for a bucket, which has none."""
        path = with_retries(lambda: self._store.resolve_path(address), _is_transient)
        if not hasattr(path, "revision"):
            return None
        depth = address.count("/") - path.path_in_repo.count("/") + (not path.path_in_repo)
        commit, folders = self._resolve_commit(path.repo_type, path.repo_id, path.revision)
        return Snapshot(path.repo_type, path.repo_id, commit, depth, folders)


def _resolve_commit(repo_type: str, repo_id: str, revision: str) -> tuple[str, dict[str, Any]]:
    """Returns the commit that a revision names, and an empty cache for its listings."""
    request = functools.partial(_api().repo_info, repo_id, revision=revision, repo_type=repo_type)
    info = with_retries(lambda: request(timeout=constants.HF_HUB_ETAG_TIMEOUT), _is_transient)
    if not info.sha:
        raise OSError(f"the Hub does not say which commit {revision!r} is")
    return info.sha, {}


def _api() -> hub.HfApi:
    store = fsspec.filesystem("hf")  # which has the user's settings
    return hub.HfApi(endpoint=store.endpoint, token=store.token)


def _is_transient(error: Exception) -> bool:
    """Whether the error is a connection that failed or broke off."""
    return type(error).__module__.startswith(_HTTP_CLIENTS)
