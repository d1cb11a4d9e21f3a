"""Parses Mistral's tekken.json: tiktoken's ranks, whose ids begin after a block of special tokens.

As in mistral-common, no BOS or EOS is added, and a special token in the text is ordinary text.
"""

from typing import Annotated

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from arrowtok.errors import TokenizerError
from arrowtok.loading import spec
from arrowtok.loading.byte_alphabet import bytes_to_token
from arrowtok.loading.errors import describe_error
from arrowtok.loading.parsers import tiktoken

Count = Annotated[int, msgspec.Meta(ge=0, le=spec.MAX_ID + 1)]

# Files up to version 7 leave their special tokens to the library.
_FIRST_SPECIAL_TOKENS = """
    <unk> <s> </s> [INST] [/INST] [AVAILABLE_TOOLS] [/AVAILABLE_TOOLS] [TOOL_RESULTS]
    [/TOOL_RESULTS] [TOOL_CALLS] [IMG] <pad> [IMG_BREAK] [IMG_END] [PREFIX] [MIDDLE] [SUFFIX]
    [SYSTEM_PROMPT] [/SYSTEM_PROMPT] [TOOL_CONTENT]
""".split()  # noqa: SIM905


class _Config(Struct):
    pattern: str
    default_vocab_size: Count
    default_num_special_tokens: Count


class _Token(Struct, gc=False):
    rank: Count
    token_bytes: bytes


class _Special(Struct):
    token_str: str


class _File(Struct):
    config: _Config
    vocab: list[_Token]
    special_tokens: list[_Special] | None = None


def parse(content: bytes) -> spec.Spec:
    """Parses a tekken.json, which brings its own pattern and special tokens."""
    try:
        file = msgspec.json.decode(content, type=_File)
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise TokenizerError(f"malformed tekken.json: {describe_error(error)}") from None
    size, first = file.config.default_vocab_size, file.config.default_num_special_tokens
    names = [token.token_str for token in file.special_tokens or ()] or _FIRST_SPECIAL_TOKENS
    names = [*names[:first], *(f"<SPECIAL_{id}>" for id in range(len(names), first))]
    ids = {
        bytes_to_token(token.token_bytes): first + token.rank
        for token in file.vocab
        if first + token.rank < size
    }
    tokenizer = tiktoken.build_spec(ids, file.config.pattern, {n: id for id, n in enumerate(names)})
    return replace(
        tokenizer, settings=spec.Settings("<s>", "</s>", "<pad>", split_special_tokens=True)
    )
