"""What an output file says about how it was made. docs/cli.md describes the layout."""

import json
from typing import Any

import msgspec

from arrowtok.corpus.failures import quoted
from arrowtok.corpus.reading import Input
from arrowtok.errors import InputError
from arrowtok.sources import Source, locate
from arrowtok.version import __version__

KEY = b"arrowtok"
FORMAT_VERSION = 1


class TokenizerChoice(msgspec.Struct, frozen=True):
    """How the user named a tokenizer."""

    name: str
    revision: str | None = None
    pattern: str | None = None

    def locate(self) -> Source:
        return locate(self.name, revision=self.revision, pattern=self.pattern)


class Record(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    arrowtok_version: str = __version__
    tokenizer: TokenizerChoice
    tokenizer_hash: str
    options: dict[str, Any]

    def as_metadata(self) -> dict[bytes, str]:
        return {KEY: json.dumps(msgspec.to_builtins(self))}


def record_of(source: Input) -> Record | None:
    """None for a file that another program wrote."""
    content = (source.schema.metadata or {}).get(KEY)
    if content is None:
        return None
    try:
        fields = json.loads(content)
        version = fields["format_version"]
        if version <= FORMAT_VERSION:
            return msgspec.convert(fields, Record)
    except (KeyError, TypeError, ValueError, RecursionError, msgspec.ValidationError) as error:
        raise InputError(
            f"{quoted(source.path)} has malformed arrowtok metadata ({error}); encode it again"
        ) from None
    raise InputError(
        f"{quoted(source.path)} has format version {version}, and arrowtok {__version__} reads "
        f"up to {FORMAT_VERSION}; upgrade it with: pip install --upgrade arrowtok"
    )
