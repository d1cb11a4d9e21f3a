"""A tokenizer's content, apart from where it was found."""

import hashlib
from dataclasses import dataclass, field
from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from arrowtok.errors import TokenizerError
from arrowtok.loading import (
    added_tokens,
    sentencepiece_model,
    tekken,
    tiktoken_ranks,
    tokenizer_json,
)
from arrowtok.loading.components import printable
from arrowtok.loading.overrides import Amendments
from arrowtok.loading.spec import Spec

Format = Literal["tokenizer.json", "live object", "SentencePiece", "tiktoken", "tekken"]


class Recipe(msgspec.Struct, frozen=True, omit_defaults=True):
    """All that decides a Spec, besides the content of the tokenizer's file."""

    format: Format
    settings: dict[str, Any] = {}  # fields of Settings; they override what the content implies
    role_ids: dict[str, int] = {}  # such as {"eos_token": 2}, for roles that nothing else fills
    pattern: str = ""  # this and special_tokens complete a tiktoken rank file
    special_tokens: dict[str, int] = {}
    amendments: Amendments | None = None

    def to_bytes(self) -> bytes:
        return msgspec.msgpack.encode(self, order="deterministic")


@dataclass(frozen=True)
class Source:
    """Cheap to make, compare and hash: nothing is parsed until `spec` is called."""

    digest: str
    content: bytes = field(compare=False, repr=False)
    recipe: bytes = field(compare=False, repr=False)
    name: str = field(compare=False, default="the tokenizer")
    chat: bytes = field(compare=False, repr=False, default=b"")  # ChatTemplates; not in the digest
    # What earlier releases made of the same files and options, where that is something else.
    former: "Source | None" = field(compare=False, repr=False, default=None)

    @classmethod
    def of(cls, content: bytes, recipe: Recipe, name: str, chat: bytes = b"") -> "Source":
        packed = recipe.to_bytes()
        digest = hashlib.sha256(packed)
        digest.update(content)
        return cls(digest.hexdigest(), content, packed, name, chat)

    def __reduce__(self) -> tuple[Any, ...]:
        # `datasets` fingerprints by pickle, and a moved file is still the same tokenizer.
        chat = (Source.name, self.chat) if self.chat else ()
        return Source, (self.digest, self.content, self.recipe, *chat)

    def recipe_fields(self) -> Recipe:
        return msgspec.msgpack.decode(self.recipe, type=Recipe)

    def amendments(self) -> Amendments:
        return self.recipe_fields().amendments or Amendments()

    def unamended(self) -> "Source":
        """As 0.1.0 loaded the same files."""
        if not (recipe := self.recipe_fields()).amendments:
            return self
        return Source.of(self.content, replace(recipe, amendments=None), self.name, self.chat)

    def spec(self) -> Spec:
        recipe = self.recipe_fields()
        try:
            spec = _read(self.content, recipe)
        except TokenizerError as error:
            raise TokenizerError(f"{printable(self.name)}: {error}") from None
        texts = {token.id: token.content for token in spec.added_tokens}
        roles = {role: texts[id] for role, id in recipe.role_ids.items() if id in texts}
        settings = roles | self.amendments().settings | recipe.settings
        return replace(spec, settings=replace(spec.settings, **settings))


def _read(content: bytes, recipe: Recipe) -> Spec:
    amended = recipe.amendments or Amendments()
    if recipe.format == "tokenizer.json":
        return tokenizer_json.read(content, more=amended.added_tokens)
    if recipe.format == "SentencePiece":
        spec = sentencepiece_model.read(content)
    elif recipe.format == "tiktoken":
        spec = tiktoken_ranks.read(content, recipe.pattern, recipe.special_tokens)
    elif recipe.format == "tekken":
        spec = tekken.read(content)
    else:
        spec = tokenizer_json.read(content, live=True)
    return added_tokens.extended(spec, amended.numbered_tokens, amended.added_tokens)
