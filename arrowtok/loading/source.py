"""A loaded tokenizer as bytes, independent of where it was found."""

import hashlib
from dataclasses import dataclass, field
from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from arrowtok.errors import TokenizerError
from arrowtok.loading import added_tokens
from arrowtok.loading.errors import describe_error
from arrowtok.loading.overrides import ConfigOverrides
from arrowtok.loading.parsers import sentencepiece, tekken, tiktoken, tokenizer_json
from arrowtok.loading.spec import Spec

Format = Literal["tokenizer.json", "live object", "SentencePiece", "tiktoken", "tekken"]


class Recipe(msgspec.Struct, frozen=True, omit_defaults=True):
    """All that decides a Spec, besides the content of the tokenizer's file.

    It is hashed and stored, so the encoded names and the order of its fields are a format.
    """

    format: Format
    settings: dict[str, Any] = {}  # fields of Settings; they override what the content implies
    role_ids: dict[str, int] = {}  # such as {"eos_token": 2}, for roles that nothing else fills
    pattern: str = ""  # this and special_tokens complete a tiktoken rank file
    special_tokens: dict[str, int] = {}
    overrides: ConfigOverrides | None = msgspec.field(default=None, name="amendments")


@dataclass(frozen=True)
class Source:
    """A tokenizer's file and Recipe. It is cheap to make, compare and hash: only `spec` parses.

    Stored pickles name this class, and pass its first five fields by position.
    """

    digest: str  # of the recipe and the content
    content: bytes = field(compare=False, repr=False)
    recipe: bytes = field(compare=False, repr=False)
    name: str = field(compare=False, default="the tokenizer")
    chat: bytes = field(compare=False, repr=False, default=b"")  # TokenizerMetadata, not hashed
    # The same files read by simpler rules, because existing outputs may record that digest. Those
    # rules never ask `transformers`, skip the config of a rank file or a SentencePiece model, and
    # add no token for an option such as eos_token. None if they give this source.
    legacy: "Source | None" = field(compare=False, repr=False, default=None)

    @classmethod
    def of(cls, content: bytes, recipe: Recipe, name: str, chat: bytes = b"") -> "Source":
        """Makes a Source, and computes its digest."""
        packed = msgspec.msgpack.encode(recipe, order="deterministic")
        digest = hashlib.sha256(packed)
        digest.update(content)
        return cls(digest.hexdigest(), content, packed, name, chat)

    def __reduce__(self) -> tuple[Any, ...]:
        # `datasets` fingerprints by pickle, and a moved file is still the same tokenizer.
        chat = (Source.name, self.chat) if self.chat else ()
        return Source, (self.digest, self.content, self.recipe, *chat)

    def decode_recipe(self) -> Recipe:
        return msgspec.msgpack.decode(self.recipe, type=Recipe)

    def overrides(self) -> ConfigOverrides:
        """The tokens and settings that the config adds, which may be none."""
        return self.decode_recipe().overrides or ConfigOverrides()

    def without_overrides(self) -> "Source":
        """This source without its config overrides, as outputs of format version 1 hash it."""
        if not (recipe := self.decode_recipe()).overrides:
            return self
        return Source.of(self.content, replace(recipe, overrides=None), self.name, self.chat)

    def spec(self) -> Spec:
        """Parses the content, and applies the recipe. The result is not cached."""
        recipe = self.decode_recipe()
        overrides = recipe.overrides or ConfigOverrides()
        try:
            spec = _parse(self.content, recipe, overrides)
        except TokenizerError as error:
            raise TokenizerError(f"{describe_error(self.name)}: {error}") from None
        texts = {token.id: token.content for token in spec.added_tokens}
        roles = {role: texts[id] for role, id in recipe.role_ids.items() if id in texts}
        settings = roles | overrides.settings | recipe.settings
        return replace(spec, settings=replace(spec.settings, **settings))


def _parse(content: bytes, recipe: Recipe, overrides: ConfigOverrides) -> Spec:
    if recipe.format == "tokenizer.json":
        return tokenizer_json.parse(content, extra_tokens=overrides.added_tokens)
    if recipe.format == "SentencePiece":
        spec = sentencepiece.parse(content)
    elif recipe.format == "tiktoken":
        spec = tiktoken.parse(content, recipe.pattern, recipe.special_tokens)
    elif recipe.format == "tekken":
        spec = tekken.parse(content)
    else:
        spec = tokenizer_json.parse(content, live=True)
    return added_tokens.add_to_spec(spec, overrides.numbered_tokens, overrides.added_tokens)
