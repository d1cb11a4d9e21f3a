"""Adds tokens to a Spec without changing the ids that it already has."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from arrowtok.errors import TokenizerError
from arrowtok.loading import byte_alphabet, spec
from arrowtok.loading.errors import check_vocab_size


def add_to_spec(
    tokenizer: spec.Spec, numbered: Sequence[spec.AddedToken], unnumbered: Sequence[spec.AddedToken]
) -> spec.Spec:
    """Adds tokens. `numbered` ones keep their ids; the rest get the model's, or a free one."""
    if not numbered and not unnumbered:
        return tokenizer
    ids = spec.ids_by_token(tokenizer.model)
    texts = {id: text for text, id in ids.items()}
    for token in numbered:
        if (text := texts.setdefault(token.id, token.content)) != token.content:
            raise TokenizerError(
                f"its config gives {token.content!r:.60} the id {token.id}, which {text!r:.60} "
                "has; fix the config, or move the file to a folder of its own"
            )
    added = {token.content: token for token in (*tokenizer.added_tokens, *numbered)}
    next_id = max([*texts, len(tokenizer.model.vocab) - 1, *(t.id for t in added.values())]) + 1
    for token in unnumbered:
        if known := added.get(token.content):
            added[token.content] = replace(known, special=known.special or token.special)
        elif token.content in ids:
            added[token.content] = replace(token, id=ids[token.content])
        else:
            added[token.content] = replace(token, id=next_id)
            next_id += 1
            check_vocab_size(next_id)
    return replace(tokenizer, added_tokens=list(added.values()))


def is_ambiguous_in_bytes(text: str) -> bool:
    """Whether a byte-level vocabulary reads the text as other bytes, as it reads "é" as 0xE9."""
    return byte_alphabet.token_to_bytes(text) not in (None, text.encode())


def check_round_trip(tokenizer: spec.Spec, texts: Iterable[str]) -> None:
    """Refuses a new token that would not decode to its own text."""
    stages = tokenizer.normalizer, tokenizer.pre_tokenizer, tokenizer.decoder
    if any(isinstance(step, spec.ByteLevel) for stage in stages for step in spec.iter_steps(stage)):
        known = {token.content for token in tokenizer.added_tokens}
        for text in texts:
            if text not in known and is_ambiguous_in_bytes(text):
                raise TokenizerError(
                    f"cannot add {text!r:.60}: a byte-level tokenizer takes its characters for "
                    "single bytes, and would decode it as other text; leave it out, or spell it "
                    "in ASCII"
                )
