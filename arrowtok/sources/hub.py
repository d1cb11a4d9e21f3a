"""A tokenizer's files from the Hugging Face Hub, through huggingface_hub and its cache.

A cached tokenizer costs one request, to see whether the branch has moved, and none if the revision
is a commit. If that request fails, the cached files serve.
"""

import contextlib
import tempfile
from pathlib import Path

import huggingface_hub as hub
from huggingface_hub import constants, errors

from arrowtok.errors import ArrowtokError, StorageError
from arrowtok.sources.components import printable
from arrowtok.sources.files import TOKENIZER_JSON, WITHOUT_TOKENIZER_JSON

PATIENCE_WHEN_CACHED = 1.5  # seconds


class Repository:
    """All files come from one commit. They stay readable for as long as this object lives."""

    def __init__(self, id: str, revision: str | None, token: str | bool | None) -> None:
        self._id, self._revision, self._token = id, revision, token
        self._spare_cache: tempfile.TemporaryDirectory[str] | None = None
        self._is_reachable = True
        self._patience: float = PATIENCE_WHEN_CACHED
        try:
            self.tokenizer_file = self._current_tokenizer_file()
        except Exception as error:  # the HTTP client, and so its errors, change between versions
            raise self._explained(error) from error

    def find(self, name: str) -> Path | None:
        commit = self.tokenizer_file.parent.name
        try:
            cached = hub.try_to_load_from_cache(self._id, name, revision=commit)
            if cached is None and self._is_reachable and not constants.HF_HUB_OFFLINE:
                return self._download(name, commit)
        except Exception as error:
            if _status(error) in (403, 404):  # mirrors do not send the Hub's own error codes
                return None
            raise self._explained(error) from error
        return Path(cached) if isinstance(cached, str) else None  # else it is known to be absent

    def find_briefly(self, name: str) -> Path | None:
        """For files that most repositories lack, and that plain encoding must not wait for."""
        commit = self.tokenizer_file.parent.name
        is_known = hub.try_to_load_from_cache(self._id, name, revision=commit) is not None
        if not is_known and self._is_reachable and not constants.HF_HUB_OFFLINE:
            try:
                url = hub.hf_hub_url(self._id, name, revision=commit)
                hub.get_hf_file_metadata(url, self._token, timeout=self._patience)
            except Exception as error:
                if _status(error) not in (403, 404):
                    raise StorageError(f"the Hub gave no {name} ({printable(error)})") from error
                if _status(error) == 404:
                    self._note_absence(name)
                return None
        return self.find(name)

    def _note_absence(self, name: str) -> None:
        """As huggingface_hub does in its cache when a download finds nothing."""
        snapshot = self.tokenizer_file.parent
        marker = snapshot.parent.parent / ".no_exist" / snapshot.name / name
        with contextlib.suppress(OSError):
            marker.parent.mkdir(parents=True, exist_ok=True)
            marker.touch()

    def _current_tokenizer_file(self) -> Path:
        url = hub.hf_hub_url(self._id, TOKENIZER_JSON, revision=self._revision)
        found = hub.try_to_load_from_cache(self._id, TOKENIZER_JSON, revision=self._revision)
        if not isinstance(found, str):
            # With no network this fails at once, where a download would first retry and wait.
            self._patience = constants.HF_HUB_ETAG_TIMEOUT
            hub.get_hf_file_metadata(url, self._token, timeout=self._patience)
            return self._download(TOKENIZER_JSON, self._revision)
        cached = Path(found)
        if cached.parent.name == self._revision:
            return cached
        try:
            latest = hub.get_hf_file_metadata(url, self._token, timeout=PATIENCE_WHEN_CACHED)
        except Exception:
            self._is_reachable = False
            return cached
        if latest.commit_hash == cached.parent.name:
            return cached
        return self._download(TOKENIZER_JSON, self._revision)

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
        elif isinstance(error, errors.EntryNotFoundError) and _status(error) == 404:
            problem = f"has no {TOKENIZER_JSON} on the Hub; {WITHOUT_TOKENIZER_JSON}"
        elif _status(error) in (401, 403, 404):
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


def _status(error: BaseException | None) -> int | None:
    """The HTTP status behind an error; None if no server answered."""
    if error is None:
        return None
    return getattr(getattr(error, "response", None), "status_code", 0) or _status(error.__cause__)
