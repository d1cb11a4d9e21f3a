"""What an output file says about how it was made. docs/formats.md describes the layout."""

import json
from collections.abc import Callable, Mapping
from typing import Any

import msgspec

from arrowtok.errors import InputError
from arrowtok.io.filesystem.errors import quoted
from arrowtok.shards.tokenizer_hash import Identity
from arrowtok.version import __version__

RECORD_KEY = b"arrowtok"
FORMAT_VERSION = 1


class MalformedError(InputError):
    """Stored metadata is damaged, as opposed to too new."""


class TokenizerChoice(msgspec.Struct, frozen=True):
    """How the user named a tokenizer."""

    name: str
    revision: str | None = None
    pattern: str | None = None
    subfolder: str | None = None


class Record(msgspec.Struct, frozen=True, kw_only=True):
    """The tokenizer and the options that made an output, as its schema's metadata holds them."""

    format_version: int = FORMAT_VERSION
    arrowtok_version: str = __version__
    tokenizer: TokenizerChoice
    tokenizer_hash: str  # of its files
    tokenizer_identity: Identity | None = None  # older outputs have none
    options: dict[str, Any]
    eos_token_id: int | None = None  # if one is appended

    def describe_tokenizer(self) -> str:
        return describe_tokenizer(self.tokenizer.name, self.tokenizer_hash)

    def to_metadata(self) -> dict[bytes, str]:
        fields = msgspec.to_builtins(self)
        if self.tokenizer_identity is None:  # a later shard of an older folder is like its first
            del fields["tokenizer_identity"]
        return {RECORD_KEY: json.dumps(fields)}


def describe_tokenizer(name: str, digest: str) -> str:
    """A tokenizer's name and the start of its hash, for a message."""
    return f"{name!r} (hash {digest[:12]})"


def parse_versioned(
    content: bytes, choose_type: Callable[[dict[str, Any]], Any], newest: int, place: object
) -> Any:
    """Parses JSON that has a `format_version`. Fields that a later release added are skipped."""
    try:
        fields = json.loads(content)
        version = fields["format_version"]
        if version <= newest:
            return msgspec.convert(fields, choose_type(fields))
    except (KeyError, TypeError, ValueError, RecursionError, msgspec.ValidationError) as error:
        raise MalformedError(
            f"{quoted(place)} has malformed arrowtok metadata ({error}); encode it again"
        ) from None
    raise InputError(
        f"{quoted(place)} has format version {version}, and arrowtok {__version__} reads "
        f"up to {newest}; upgrade it with: pip install --upgrade arrowtok"
    )


def read_record(metadata: Mapping[bytes, bytes], place: object) -> Record | None:
    """Parses the record in a schema's metadata. None for a file that another program wrote."""
    if (content := metadata.get(RECORD_KEY)) is None:
        return None
    return parse_versioned(content, lambda fields: Record, FORMAT_VERSION, place)
