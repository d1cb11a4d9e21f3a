"""Fetches a tokenizer's files from the Hugging Face Hub, through huggingface_hub and its cache.

Only huggingface_hub writes to that cache. A cached tokenizer costs one request, to see whether the
branch has moved, and none if the revision is a commit.
"""

import contextlib
import hashlib
import tempfile
from pathlib import Path, PurePosixPath

import huggingface_hub as hub
from huggingface_hub import constants, errors

from arrowtok.errors import ArrowtokError, StorageError
from arrowtok.loading import files
from arrowtok.loading.errors import UncachedFileError, describe_error
from arrowtok.util import disk_cache
from arrowtok.util.logging import warn_once
from arrowtok.util.messages import option
from arrowtok.util.retries import get_http_status, with_retries

NOT_FOUND = 404


class Repository:
    """One commit of a Hub repository. Its files stay readable for as long as this object lives."""

    def __init__(
        self, id: str, revision: str | None, subfolder: str | None, token: str | bool | None
    ) -> None:
        self._id, self._revision, self._token = id, revision, token
        self._folder = PurePosixPath(subfolder or "")
        self._temp_cache: tempfile.TemporaryDirectory[str] | None = None
        self._failure: Exception | None = None  # once set, the Hub is not asked again
        try:
            self._main_file = self._fetch_main_file()  # its path shows the commit
        except Exception as error:  # the HTTP client, and so its errors, change between versions
            raise self._explain_error(error) from error
        self.commit = self._commit_of(self._main_file)

    def find(self, name: str) -> Path | None:
        """Gives a file's local path, fetching it if needed, or None if it is known not to exist."""
        if name == self._main_file.name:
            return self._main_file
        path = str(self._folder / name)
        cached = hub.try_to_load_from_cache(self._id, path, revision=self.commit)
        if cached is not None or self._is_unlisted(path):
            return Path(cached) if isinstance(cached, str) else None
        if not self._failure and not constants.HF_HUB_OFFLINE:
            try:
                return self._fetch_if_present(path)
            except Exception as error:
                self._failure = error
        if disk_cache.read(self._absence_key(path)) is not None:
            return None
        # Whatever cached the main config asked for these too, but a mirror's 404 leaves no record.
        is_legacy = name in files.LEGACY_CONFIGS
        if constants.HF_HUB_OFFLINE and is_legacy and self.find(files.TOKENIZER_CONFIG):
            return None
        reason = _describe_failure(self._failure) if self._failure else "offline mode is on"
        raise UncachedFileError(
            f"{name} of {self._id!r} is not in the cache, and {reason}; load it once online, or to "
            f"do without the file, pass the folder {str(self._main_file.parent)!r}"
        )

    def _fetch_if_present(self, path: str) -> Path | None:
        try:
            return self._fetch(path, self.commit)
        except Exception as error:
            if get_http_status(error) != NOT_FOUND or isinstance(
                error, errors.RepositoryNotFoundError
            ):
                raise
            if isinstance(error, errors.EntryNotFoundError):
                with contextlib.suppress(errors.EntryNotFoundError):  # so that its cache knows
                    return with_retries(lambda: self._download(path, self.commit))
        if hub.try_to_load_from_cache(self._id, path, revision=self.commit) is None:
            # A mirror's bare 404 is about the file only if the rest of the commit is still there.
            self._resolve_commit(str(self._folder / self._main_file.name), self.commit)
            disk_cache.write(self._absence_key(path), [])
        return None

    def _absence_key(self, path: str) -> str:
        """The disk cache's key for a mirror's 404, which huggingface_hub does not record."""
        key = f"{self._id}@{self.commit}/{path}"
        return f"absent/{hashlib.sha256(key.encode()).hexdigest()}"

    def _is_unlisted(self, path: str) -> bool:
        """Whether the commit's cached file list, kept by recent huggingface_hub, lacks the path."""
        with contextlib.suppress(Exception):
            listed = hub.get_cached_repo_tree(self._id, revision=self.commit)
            return all(file.path != path for file in listed)
        return False

    def _commit_of(self, path: Path) -> str:
        return path.parents[len(self._folder.parts)].name

    def _fetch_main_file(self) -> Path:
        """Fetches tokenizer.json, or else a config from which `transformers` can start."""
        try:
            return self._fetch_latest(files.TOKENIZER_JSON)
        except (errors.RepositoryNotFoundError, errors.RevisionNotFoundError):
            raise
        except Exception as error:
            for name in files.CLASS_CONFIGS:
                path = str(self._folder / name)
                cached = hub.try_to_load_from_cache(self._id, path, revision=self._revision)
                if get_http_status(error) == NOT_FOUND or isinstance(cached, str):
                    try:
                        return self._fetch_latest(name)
                    except Exception as other:
                        if get_http_status(other) != NOT_FOUND:
                            raise
            raise

    def _fetch_latest(self, name: str) -> Path:
        """Fetches a file at the revision's latest commit, or the cached one if the Hub fails."""
        path, revision = str(self._folder / name), self._revision
        found = hub.try_to_load_from_cache(self._id, path, revision=revision)
        cached = Path(found) if isinstance(found, str) else None
        commit = cached and self._commit_of(cached)
        if cached and (commit == revision or constants.HF_HUB_OFFLINE):
            return cached
        try:
            latest = self._resolve_commit(path, revision)
        except (errors.EntryNotFoundError, errors.RevisionNotFoundError):
            raise
        except Exception as error:
            if not cached:
                raise
            self._failure = None if get_http_status(error) else error
            warn_once(
                f"using the cached commit {commit} of {self._id!r}: {_describe_failure(error)}"
            )
            return cached
        if cached and commit == latest:
            return cached
        file = with_retries(lambda: self._download(path, revision))
        # When a request for a branch fails, huggingface_hub gives the file of the cached commit.
        return file if self._commit_of(file) == latest else self._fetch(path, latest)

    def _resolve_commit(self, path: str, revision: str | None) -> str | None:
        """Asks the Hub which commit a revision names. Raises if that commit lacks the file."""
        url = hub.hf_hub_url(self._id, path, revision=revision)
        timeout = constants.HF_HUB_ETAG_TIMEOUT
        found = with_retries(lambda: hub.get_hf_file_metadata(url, self._token, timeout=timeout))
        return found.commit_hash

    def _fetch(self, path: str, commit: str | None) -> Path:
        self._resolve_commit(path, commit)  # with no network, only this fails at once
        return with_retries(lambda: self._download(path, commit))

    def _download(self, name: str, revision: str | None) -> Path:
        folder = self._temp_cache.name if self._temp_cache else None
        try:
            return Path(
                hub.hf_hub_download(
                    self._id, name, revision=revision, token=self._token, cache_dir=folder
                )
            )
        except OSError as error:
            if error.filename is None or folder:
                raise
        self._temp_cache = tempfile.TemporaryDirectory()  # the user's cache is not writable
        return self._download(name, revision)

    def _explain_error(self, error: Exception) -> ArrowtokError:
        sign_in = "sign in with `hf auth login` or set HF_TOKEN"
        if isinstance(error, errors.HFValidationError):
            problem = "is not a file, a folder or a valid Hub id such as 'openai-community/gpt2'"
        elif isinstance(error, errors.GatedRepoError):
            problem = f"is gated: accept its terms on its Hub page, then {sign_in}"
        elif isinstance(error, errors.RevisionNotFoundError):
            problem = f"has no revision {self._revision!r} on the Hub; pass a branch, tag or commit"
        elif isinstance(error, errors.EntryNotFoundError) and get_http_status(error) == NOT_FOUND:
            problem = (
                f"has no {self._folder / files.TOKENIZER_JSON} on the Hub (pass "
                f"{option('subfolder')} if it is in one), and {files.NO_CONFIG_MESSAGE}"
            )
        elif get_http_status(error) in (401, 403, 404):
            problem = (
                "is not a file, a folder or a model that the Hub shows you; check the spelling, "
                f"and if it is private, {sign_in}"
            )
        elif constants.HF_HUB_OFFLINE:
            problem = (
                "is not a file, a folder or in the Hub cache, and offline mode is on; "
                "unset HF_HUB_OFFLINE to download it"
            )
        else:
            problem = (
                f"is not a file or folder, and the Hub could not be reached "
                f"({describe_error(error)}); "
                "check the network, or pass the path of a local copy"
            )
        return StorageError(f"tokenizer {self._id!r} {problem}")


def _describe_failure(error: Exception) -> str:
    status = get_http_status(error)
    return f"the Hub answered {status}" if status else "the Hub did not answer"
