"""A tokenizer's files from the Hugging Face Hub, through huggingface_hub and its cache.

A cached tokenizer costs one request, to see whether the branch has moved, and none if the revision
is a commit. If that request fails, the cached files serve, with a notice.
"""

import contextlib
import tempfile
from pathlib import Path, PurePosixPath
from typing import Any

import huggingface_hub as hub
from huggingface_hub import constants, errors

from arrowtok.errors import ArrowtokError, StorageError
from arrowtok.notices import warn, warn_once
from arrowtok.retrying import patiently, status_of
from arrowtok.sources.components import printable
from arrowtok.sources.files import (
    TOKENIZER_CONFIG,
    TOKENIZER_JSON,
    WITHOUT_TOKENIZER_JSON,
    UnknownFileError,
)

PATIENCE_WHEN_CACHED = 1.5  # seconds
NOT_FOUND = 404  # mirrors do not send the Hub's own error codes


class Repository:
    """All files come from one commit. They stay readable for as long as this object lives."""

    def __init__(
        self, id: str, revision: str | None, subfolder: str | None, token: str | bool | None
    ) -> None:
        self._id, self._revision, self._token = id, revision, token
        self._folder = PurePosixPath(subfolder or "")
        self._spare_cache: tempfile.TemporaryDirectory[str] | None = None
        self._silence: Exception | None = None  # why the Hub is not asked again
        try:
            self.tokenizer_file = self._current_tokenizer_file()
        except Exception as error:  # the HTTP client, and so its errors, change between versions
            raise self._explained(error) from error
        self._snapshot = self._snapshot_of(self.tokenizer_file)

    def find(self, name: str) -> Path | None:
        """A tokenizer would be another without its config. The other files only name roles."""
        try:
            return self.find_briefly(name)
        except UnknownFileError as error:
            way_out = "load it once with the Hub in reach"
            if name == TOKENIZER_CONFIG:
                raise StorageError(
                    f"{error}; {way_out}, or to do without, pass the folder "
                    f"{str(self.tokenizer_file.parent)!r}"
                ) from error
            warn(f"{error}, so special tokens may be missing; {way_out}")
            return None

    def find_briefly(self, name: str) -> Path | None:
        """None only for a file that is known not to exist."""
        path, commit = str(self._folder / name), self._snapshot.name
        cached = hub.try_to_load_from_cache(self._id, path, revision=commit)
        if cached is not None or self._is_unlisted(path):
            return Path(cached) if isinstance(cached, str) else None
        if not self._silence and not constants.HF_HUB_OFFLINE:
            try:
                return self._fetched(path, commit)
            except Exception as error:
                if status_of(error) == NOT_FOUND:
                    self._note_absence(path)
                    return None
                self._silence = error
        why = (
            f"the Hub did not give it ({printable(self._silence)})"
            if self._silence
            else "offline mode is on"
        )
        raise UnknownFileError(f"{name} of {self._id!r} is not in the cache, and {why}")

    def _is_unlisted(self, path: str) -> bool:
        """Recent releases of huggingface_hub keep the list of a snapshot's files."""
        with contextlib.suppress(Exception):
            listed = hub.get_cached_repo_tree(self._id, revision=self._snapshot.name)
            return all(file.path != path for file in listed)
        return False

    def _note_absence(self, path: str) -> None:
        """As huggingface_hub does in its cache when a download finds nothing."""
        marker = self._snapshot.parent.parent / ".no_exist" / self._snapshot.name / path
        with contextlib.suppress(OSError):
            marker.parent.mkdir(parents=True, exist_ok=True)
            marker.touch()

    def _snapshot_of(self, tokenizer_file: Path) -> Path:
        return tokenizer_file.parents[len(self._folder.parts)]

    def _current_tokenizer_file(self) -> Path:
        path, revision = str(self._folder / TOKENIZER_JSON), self._revision
        found = hub.try_to_load_from_cache(self._id, path, revision=revision)
        if not isinstance(found, str):
            return self._fetched(path, revision)
        commit = self._snapshot_of(cached := Path(found)).name
        if commit == revision or constants.HF_HUB_OFFLINE:
            return cached
        try:
            latest = patiently(lambda: self._metadata(path, revision, PATIENCE_WHEN_CACHED))
        except Exception as error:
            status = status_of(error)
            # A machine with no network meets this at every load, so there it is said once.
            (warn if status else warn_once)(
                f"using the cached commit {commit[:8]} of {self._id!r}, which may be old, as the "
                f"Hub {f'answered {status}' if status else 'did not answer'}"
            )
            return cached
        return cached if latest.commit_hash == commit else self._fetched(path, revision)

    def _metadata(self, path: str, revision: str | None, patience: float) -> Any:
        url = hub.hf_hub_url(self._id, path, revision=revision)
        return hub.get_hf_file_metadata(url, self._token, timeout=patience)

    def _fetched(self, path: str, revision: str | None) -> Path:
        # With no network this fails at once, where a download would first retry and wait.
        patiently(lambda: self._metadata(path, revision, constants.HF_HUB_ETAG_TIMEOUT))
        return patiently(lambda: self._download(path, revision))

    def _download(self, name: str, revision: str | None) -> Path:
        folder = self._spare_cache.name if self._spare_cache else None
        try:
            return Path(
                hub.hf_hub_download(
                    self._id, name, revision=revision, token=self._token, cache_dir=folder
                )
            )
        except OSError as error:
            if error.filename is None or folder:
                raise
        self._spare_cache = tempfile.TemporaryDirectory()  # the user's cache is not writable
        return self._download(name, revision)

    def _explained(self, error: Exception) -> ArrowtokError:
        sign_in = "sign in with `hf auth login` or set HF_TOKEN"
        if isinstance(error, errors.HFValidationError):
            problem = "is not a file, a folder or a valid Hub id such as 'openai-community/gpt2'"
        elif isinstance(error, errors.GatedRepoError):
            problem = f"is gated: accept its terms on its Hub page, then {sign_in}"
        elif isinstance(error, errors.RevisionNotFoundError):
            problem = f"has no revision {self._revision!r} on the Hub; pass a branch, tag or commit"
        elif isinstance(error, errors.EntryNotFoundError) and status_of(error) == 404:
            problem = f"has no {self._folder / TOKENIZER_JSON} on the Hub; "
            problem += f"pass subfolder=... if it is in one, or {WITHOUT_TOKENIZER_JSON}"
        elif status_of(error) in (401, 403, 404):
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
                f"is not a file or folder, and the Hub could not be reached ({printable(error)}); "
                "check the network, or pass the path of a local copy"
            )
        return StorageError(f"tokenizer {self._id!r} {problem}")
