"""Whether a tokenizer is the one that an output records, and whether two outputs share one.

Equal hashes of the files settle it. Otherwise identities do. An older record has none, so it is
worked out from the files that have its hash: the folder's copy, or those that the record names.
"""

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

from arrowtok.core import load
from arrowtok.core.options.groups import SourceOptions
from arrowtok.core.postprocess import special_tokens
from arrowtok.errors import ArrowtokError
from arrowtok.loading import Source
from arrowtok.shards import saved_tokenizer
from arrowtok.shards.folder import Folder
from arrowtok.shards.metadata import Record
from arrowtok.shards.tokenizer_hash import Identity, identity_of


class Recorded(NamedTuple):
    """The tokenizer of an output. A record with an empty hash fits any."""

    record: Record
    folder: Folder | None = None

    def matching(self, source: Source) -> Source | None:
        """`source` if it is this tokenizer. None if it is another.

        If an earlier release read other ids out of the same files, it is that reading.
        """
        if self.record.tokenizer_hash in ("", source.digest):
            return source
        own = self._identity(source)
        return source if own and own.ids == identity_of(source).ids else self._reading(source)

    def is_same(self, other: "Recorded", at_hand: Source | None = None) -> bool:
        """Whether both give the same ids. `at_hand` may be the tokenizer of either."""
        hashes = {self.record.tokenizer_hash, other.record.tokenizer_hash}
        if len(hashes - {""}) < 2:
            return True
        mine = self._identity(at_hand) or self._identity(other.source())
        theirs = other._identity(at_hand) or other._identity(self.source())
        return mine is not None and theirs is not None and mine.ids == theirs.ids

    def continuing(self, source: Source) -> Source | None:
        """What to add rows with, or None if `source` would give other rows than the output has."""
        if self.record.options.get("chat") and not self.record.tokenizer_identity:
            source = special_tokens.without_inference(
                source
            )  # as its templates were first rendered
        if self.record.tokenizer_hash == source.digest:
            return source
        amended = source.amendments()
        # 0.1.0 read fewer settings from the same files, and its folders keep to them.
        if source.unamended().digest == self.record.tokenizer_hash and not (
            amended.added_tokens or amended.numbered_tokens
        ):
            return source.unamended()
        own = self._identity(source)
        if own is None or not identity_of(source).gives_rows_of(own, self.record.options):
            return None
        first = self._reading(source) or self.kept() or source  # so that the folder's copy stays
        return dataclasses.replace(first, name=source.name, chat=source.chat)

    def source(self) -> Source | None:
        """The folder's copy, or else the tokenizer that the record names, if that is the same."""
        if not self.record.tokenizer_hash:
            return None
        if kept := self.kept():
            return kept
        choice = self.record.tokenizer
        options = {name: getattr(choice, name) for name in SourceOptions.__annotations__}
        try:
            return self._checked(load.encoder_for(choice.name, **options).source)
        except ArrowtokError:
            return None

    def kept(self) -> Source | None:
        copy = self.folder and saved_tokenizer.kept(self.folder, self.record.tokenizer.name)
        try:
            return self._checked(copy) if copy else None
        except ArrowtokError:  # a damaged copy
            return None

    def _checked(self, source: Source) -> Source | None:
        own = self.record.tokenizer_identity
        return self._reading(source) or (
            source if own and own.ids == identity_of(source).ids else None
        )

    def _identity(self, at_hand: Source | None) -> Identity | None:
        if own := self.record.tokenizer_identity:
            return own
        source = (at_hand and self._reading(at_hand)) or self.source()
        return identity_of(source) if source else None

    def _reading(self, source: Source) -> Source | None:
        wanted = self.record.tokenizer_hash
        return next((each for each in _readings(source) if each.digest == wanted), None)


def _readings(source: Source) -> Iterator[Source]:
    """What this release and the earlier ones make of the same files."""
    for each in filter(None, (source, source.former)):
        yield each
        yield each.unamended()
