"""Adds tokens to a tokenizer whose ids are settled."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from arrowtok.errors import TokenizerError
from arrowtok.loading import byte_alphabet, spec


def extended(
    tokenizer: spec.Spec, numbered: Sequence[spec.AddedToken], more: Sequence[spec.AddedToken]
) -> spec.Spec:
    """The `numbered` keep their ids. Each other has the model's, or the next free one."""
    if not numbered and not more:
        return tokenizer
    ids = spec.ids_by_token(tokenizer.model)
    texts = {id: text for text, id in ids.items()}
    for token in numbered:
        if (text := texts.setdefault(token.id, token.content)) != token.content:
            raise TokenizerError(
                f"its config gives {token.content!r:.60} the id {token.id}, which {text!r:.60} "
                "has; repair the config, or move the file to a folder of its own"
            )
    added = {token.content: token for token in (*tokenizer.added_tokens, *numbered)}
    free = max([*texts, len(tokenizer.model.vocab) - 1, *(t.id for t in added.values())]) + 1
    for token in more:
        if known := added.get(token.content):
            added[token.content] = replace(known, special=known.special or token.special)
        elif token.content in ids:
            added[token.content] = replace(token, id=ids[token.content])
        elif free > spec.MAX_ID:
            raise TokenizerError(f"the vocabulary has over {spec.MAX_ID + 1:,} tokens, the limit")
        else:
            added[token.content], free = replace(token, id=free), free + 1
    return replace(tokenizer, added_tokens=list(added.values()))


def reads_as_other_bytes(text: str) -> bool:
    """In a byte-level vocabulary, "é" is the name of the byte 0xE9."""
    return byte_alphabet.unspell(text) not in (None, text.encode())


def require_lossless(tokenizer: spec.Spec, texts: Iterable[str]) -> None:
    """Refuses a new token that would not decode to its own text."""
    stages = tokenizer.normalizer, tokenizer.pre_tokenizer, tokenizer.decoder
    if any(isinstance(step, spec.ByteLevel) for stage in stages for step in spec.steps_in(stage)):
        known = {token.content for token in tokenizer.added_tokens}
        for text in texts:
            if text not in known and reads_as_other_bytes(text):
                raise TokenizerError(
                    f"cannot add {text!r:.60}: a byte-level tokenizer takes its characters for "
                    "single bytes, and would decode it as other text; leave it out, or spell it "
                    "in ASCII"
                )
