"""What an output file says about how it was made. docs/formats.md describes the layout."""

import json
from collections.abc import Mapping
from typing import Any, TypeVar

import msgspec

from arrowtok.errors import InputError
from arrowtok.io.filesystem.errors import quoted
from arrowtok.shards.tokenizer_hash import Identity
from arrowtok.version import __version__

Document = TypeVar("Document", bound=msgspec.Struct)

KEY = b"arrowtok"
FORMAT_VERSION = 1


class MalformedError(InputError):
    """The JSON is damaged, as opposed to too new."""


class TokenizerChoice(msgspec.Struct, frozen=True):
    """How the user named a tokenizer."""

    name: str
    revision: str | None = None
    pattern: str | None = None
    subfolder: str | None = None


class Record(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    arrowtok_version: str = __version__
    tokenizer: TokenizerChoice
    tokenizer_hash: str  # of its files
    tokenizer_identity: Identity | None = None  # older outputs have none
    options: dict[str, Any]
    eos_token_id: int | None = None  # if one is appended

    def as_metadata(self) -> dict[bytes, str]:
        fields = msgspec.to_builtins(self)
        if self.tokenizer_identity is None:  # a later shard of an older folder is like its first
            del fields["tokenizer_identity"]
        return {KEY: json.dumps(fields)}


def parsed(content: bytes, kind: type[Document], newest: int, place: object) -> Document:
    """JSON with a `format_version`. Fields that a later release has added are passed over."""
    try:
        fields = json.loads(content)
        version = fields["format_version"]
        if version <= newest:
            return msgspec.convert(fields, kind)
    except (KeyError, TypeError, ValueError, RecursionError, msgspec.ValidationError) as error:
        raise MalformedError(
            f"{quoted(place)} has malformed arrowtok metadata ({error}); encode it again"
        ) from None
    raise InputError(
        f"{quoted(place)} has format version {version}, and arrowtok {__version__} reads "
        f"up to {newest}; upgrade it with: pip install --upgrade arrowtok"
    )


def record_in(metadata: Mapping[bytes, bytes], place: object) -> Record | None:
    """None for a file that another program wrote."""
    content = metadata.get(KEY)
    return None if content is None else parsed(content, Record, FORMAT_VERSION, place)
