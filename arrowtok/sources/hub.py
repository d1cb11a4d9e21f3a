"""A tokenizer's files from the Hugging Face Hub, through huggingface_hub and its cache."""

from pathlib import Path

from huggingface_hub import hf_hub_download
from huggingface_hub.errors import EntryNotFoundError

from arrowtok.errors import StorageError


class Repository:
    def __init__(self, id: str, revision: str | None, token: str | bool | None) -> None:
        self.id, self.revision, self.token = id, revision, token

    def tokenizer_file(self) -> Path:
        try:
            path = Path(
                hf_hub_download(self.id, "tokenizer.json", revision=self.revision, token=self.token)
            )
        except Exception as error:
            raise StorageError(f"cannot get {self.id!r} from the Hub: {error}") from error
        self.revision = path.parent.name
        return path

    def find(self, name: str) -> Path | None:
        try:
            return Path(hf_hub_download(self.id, name, revision=self.revision, token=self.token))
        except EntryNotFoundError:
            return None
