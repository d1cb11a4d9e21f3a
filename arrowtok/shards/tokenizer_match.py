"""The one check that a tokenizer is the one that an output records, or that outputs share one.

Equal hashes of the files settle it. Otherwise identities do. An older record has none, so it is
worked out from the files that have its hash: the folder's copy, or those that the record names.
"""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

from arrowtok.core import load
from arrowtok.core.options.groups import SourceOptions
from arrowtok.core.postprocess import special_tokens
from arrowtok.errors import ArrowtokError, InputError
from arrowtok.io.filesystem.errors import quoted
from arrowtok.loading import Source
from arrowtok.shards.folder import Folder
from arrowtok.shards.metadata import Record, describe_tokenizer
from arrowtok.shards.tokenizer_copy import read_tokenizer
from arrowtok.shards.tokenizer_hash import Identity, identity_of
from arrowtok.util.messages import option


class RecordedTokenizer(NamedTuple):
    """The tokenizer that an output records. A record with an empty hash matches any tokenizer."""

    output: str  # its name, for messages
    record: Record
    folder: Folder | None = None  # where a copy may be

    def matching(self, source: Source) -> Source | None:
        """Returns `source` if it is the recorded tokenizer, and None if it is another.

        If an earlier release read other ids out of the same files, it returns that reading.
        """
        if self.record.tokenizer_hash in ("", source.digest):
            return source
        return source if _same_ids(self._identity(source), source) else self._find_reading(source)

    def require_match(self, source: Source, alternative: str = "") -> Source:
        """Returns the reading of `source` that gave the output's ids, or raises."""
        if match := self.matching(source):
            return match
        alternative = alternative or f"leave out {option('tokenizer')}"
        offered = describe_tokenizer(source.name, source.digest)
        raise InputError(
            f"{quoted(self.output)} was encoded with another tokenizer, "
            f"{self.record.describe_tokenizer()}, not {offered}; "
            f"name the one that was used, or {alternative}"
        )

    def for_resuming(self, source: Source) -> Source | None:
        """The tokenizer to add rows with, or None if `source` would give other rows."""
        if self.record.options.get("chat") and not self.record.tokenizer_identity:
            # The older release that began the folder rendered its templates this way.
            source = special_tokens.without_inference(source)
        if self.record.tokenizer_hash == source.digest:
            return source
        overrides = source.overrides()
        # 0.1.0 read fewer settings from the same files, and its folders keep to them.
        if source.without_overrides().digest == self.record.tokenizer_hash and not (
            overrides.added_tokens or overrides.numbered_tokens
        ):
            return source.without_overrides()
        identity = self._identity(source)
        if identity is None or not identity_of(source).gives_rows_of(identity, self.record.options):
            return None
        # The folder's copy must stay as it is.
        original = self._find_reading(source) or self.load_copy() or source
        return dataclasses.replace(original, name=source.name, chat=source.chat)

    def load(self) -> Source | None:
        """Loads the folder's copy, or else the tokenizer by its recorded name if that matches."""
        if not self.record.tokenizer_hash:
            return None
        if copy := self.load_copy():
            return copy
        choice = self.record.tokenizer
        options = {name: getattr(choice, name) for name in SourceOptions.__annotations__}
        try:
            return self._verify(load.load_encoder(choice.name, **options).source)
        except ArrowtokError:
            return None

    def load_copy(self) -> Source | None:
        """Loads the folder's copy of the tokenizer. None if it is missing, damaged or another."""
        copy = self.folder and read_tokenizer(self.folder, self.record.tokenizer.name)
        try:
            return self._verify(copy) if copy else None
        except ArrowtokError:
            return None

    def _verify(self, source: Source) -> Source | None:
        """Matches `source` by the record alone, with no other tokenizer loaded."""
        if reading := self._find_reading(source):
            return reading
        return source if _same_ids(self.record.tokenizer_identity, source) else None

    def _identity(self, candidate: Source | None) -> Identity | None:
        """The recorded identity, or else that of files with the recorded hash."""
        if identity := self.record.tokenizer_identity:
            return identity
        source = (candidate and self._find_reading(candidate)) or self.load()
        return identity_of(source) if source else None

    def _find_reading(self, source: Source) -> Source | None:
        """Finds the recorded hash among what each release makes of the files of `source`."""
        for reading in filter(None, (source, source.legacy)):
            if reading.digest == self.record.tokenizer_hash:
                return reading
            if (
                without_overrides := reading.without_overrides()
            ).digest == self.record.tokenizer_hash:
                return without_overrides
        return None


def require_one_tokenizer(
    outputs: Sequence[RecordedTokenizer], candidate: Source | None = None
) -> RecordedTokenizer:
    """Raises unless the outputs share a tokenizer, and returns the first that records one.

    `candidate` may be the tokenizer of any of them, and is of use where a record is old.
    """
    by_hash: dict[str, RecordedTokenizer] = {}
    for output in outputs:
        by_hash.setdefault(output.record.tokenizer_hash, output)
    first, *others = [output for digest, output in by_hash.items() if digest] or outputs[:1]
    for other in others:
        one = first._identity(candidate) or first._identity(other.load())
        two = other._identity(candidate) or other._identity(first.load())
        if one is None or two is None or one.ids != two.ids:
            raise InputError(
                f"{quoted(first.output)} and {quoted(other.output)} were encoded with different "
                f"tokenizers, {first.record.describe_tokenizer()} and "
                f"{other.record.describe_tokenizer()}; use them separately, or encode them with "
                "one tokenizer"
            )
    return first


def _same_ids(identity: Identity | None, source: Source) -> bool:
    return identity is not None and identity.ids == identity_of(source).ids
