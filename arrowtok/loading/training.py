"""The tokenizers on either side of training: the one that it starts from, and its result."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
from msgspec.structs import asdict, replace

from arrowtok.errors import InputError, TokenizerError
from arrowtok.loading import editing, spec
from arrowtok.loading.byte_alphabet import ALPHABET, token_to_bytes
from arrowtok.loading.config import TOKEN_ROLES
from arrowtok.loading.source import Recipe, Source
from arrowtok.loading.tokenizer_metadata import TokenizerMetadata

END_OF_TEXT = "<|endoftext|>"
NAME = "the trained tokenizer"
# The pattern of OpenAI's o200k. GPT-2's splits words at combining marks, which doubles the tokens
# of Hindi and Tamil.
_PREFIX, _CONTRACTION = r"[^\r\n\p{L}\p{N}]?", "(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
DEFAULT_PATTERN = (
    rf"{_PREFIX}{_UPPER}*{_LOWER}+{_CONTRACTION}|{_PREFIX}{_UPPER}+{_LOWER}*{_CONTRACTION}"
    r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


def default_pipeline() -> Source:
    """What a new tokenizer is like, unless the user names another."""
    byte_level = spec.ByteLevel(add_prefix_space=False, trim_offsets=False, use_regex=False)
    split = {"type": "Split", "pattern": {"Regex": DEFAULT_PATTERN}, "behavior": "Isolated"}
    fields = {
        "version": "1.0",
        "added_tokens": [_special_token(END_OF_TEXT)],
        "pre_tokenizer": {
            "type": "Sequence",
            "pretokenizers": [split | {"invert": False}, byte_level],
        },
        "decoder": byte_level,
        "model": spec.BPE({END_OF_TEXT: 0}, []),
    }
    return _source(fields, spec.Settings(eos_token=END_OF_TEXT), b"")


def make_untrained(like: Source, special_tokens: Sequence[str] | None) -> Source:
    """The pipeline of `like` around a model of the special tokens and the 256 bytes alone."""
    fields, tokenizer = _byte_level_fields(like)
    old = {t.content: t for t in sorted(tokenizer.added_tokens, key=lambda t: t.id) if t.special}
    for text in {*(special_tokens or ())} - old.keys():
        _check_special_token(text)
    texts = list(dict.fromkeys(old if special_tokens is None else special_tokens))
    vocab = {token: id for id, token in enumerate(dict.fromkeys([*texts, *sorted(ALPHABET)]))}
    special_ids = {text: vocab[text] for text in texts}
    fields["added_tokens"] = [
        replace(old.get(text) or _special_token(text), id=id) for text, id in special_ids.items()
    ]
    fields["model"] = spec.BPE(vocab, [], fuse_unk=False, byte_fallback=False, ignore_merges=False)
    fields["post_processor"] = _renumber(fields.get("post_processor"), special_ids)

    roles = {
        role: None for role in TOKEN_ROLES if getattr(tokenizer.settings, role) not in special_ids
    }
    settings = replace(tokenizer.settings, **roles)
    if len(texts) == 1 and settings.eos_token is None:
        settings = replace(settings, eos_token=texts[0])
    # The old config's class is dropped, because in transformers it would add its own tokens.
    chat = TokenizerMetadata.from_bytes(like.chat)
    chat = TokenizerMetadata(
        loaded_templates=chat.templates if old.keys() <= special_ids.keys() else {},
        tokens={name: text for name, text in chat.tokens.items() if text in special_ids},
        extra_tokens=[text for text in chat.extra_tokens if text in special_ids],
    )
    return _source(fields, settings, chat.to_bytes())


def make_extendable(base: Source) -> Source:
    """The same tokenizer with its added tokens in the model, where new ids can follow them."""
    fields, tokenizer = _byte_level_fields(base)
    model = fields["model"]
    model["vocab"] |= {token.content: token.id for token in tokenizer.added_tokens}
    model["merges"] = [m.split(" ") if isinstance(m, str) else m for m in model["merges"]]
    # A class of transformers may rebuild the pipeline in a way that only new tokens would show.
    chat = TokenizerMetadata.from_bytes(base.chat)
    config = {key: value for key, value in chat.other_config().items() if key != "tokenizer_class"}
    return _source(
        fields, tokenizer.settings, replace(chat, other_keys=json.dumps(config)).to_bytes()
    )


def append_merges(start: Source, merges: Iterable[Sequence[int]]) -> Source:
    """Appends merges, each as the ids (left, right, product), to a source from this module."""
    fields = msgspec.json.decode(start.content)
    model = fields["model"]
    tokens = {id: token for token, id in model["vocab"].items()}
    for left, right, product in merges:
        tokens[product] = tokens[left] + tokens[right]
        model["vocab"][tokens[product]] = product
        model["merges"].append((tokens[left], tokens[right]))
    return Source.of(msgspec.json.encode(fields), start.decode_recipe(), NAME, start.chat)


def _check_special_token(text: str) -> None:
    """Refuses a token that is spelled as part of a character, since it would get that one's id."""
    try:
        (token_to_bytes(text) or b"").decode()
    except UnicodeDecodeError:
        raise InputError(
            f"the special token {text!r} is also how a byte-level vocabulary writes part of other "
            "characters, so it would corrupt them; choose one such as '<|sep|>'"
        ) from None


def _special_token(text: str) -> spec.AddedToken:
    return spec.AddedToken(
        0, text, single_word=False, lstrip=False, rstrip=False, normalized=False, special=True
    )


def _source(fields: dict[str, Any], settings: spec.Settings, chat: bytes) -> Source:
    recipe = Recipe("tokenizer.json", asdict(settings))
    return Source.of(msgspec.json.encode(fields), recipe, NAME, chat)


def _byte_level_fields(source: Source) -> tuple[dict[str, Any], spec.Spec]:
    """The content of a tokenizer.json, or an error for another family of model."""
    tokenizer = source.spec()
    model, steps = tokenizer.model, set(map(type, spec.iter_steps(tokenizer.pre_tokenizer)))
    if not isinstance(model, spec.BPE):
        family = f"a {type(model).__name__.removeprefix('SentencePiece')} tokenizer"
    elif spec.ByteLevel not in steps or spec.Metaspace in steps:
        family = "a BPE tokenizer over characters"
    elif model.continuing_subword_prefix or model.end_of_word_suffix:
        family = "a BPE tokenizer with word affixes"
    else:
        return msgspec.json.decode(editing.to_tokenizer_json(source, tokenizer)), tokenizer
    raise TokenizerError(
        f"{source.name} is {family}, and only byte-level BPE can be trained; "
        "start from one such as gpt2, Llama 3 or Qwen3"
    )


def _renumber(processor: Any, ids: dict[str, int]) -> Any:
    """A post-processor with the new ids of its special tokens, and without those that are gone."""
    match processor:
        case {"type": "Sequence", "processors": members}:
            return processor | {"processors": [p for m in members if (p := _renumber(m, ids))]}
        case {"special_tokens": groups}:
            kept = {
                name: group | {"ids": [ids[token] for token in group["tokens"]]}
                for name, group in groups.items()
                if ids.keys() >= set(group["tokens"])
            }
            templates = {
                key: [
                    p for p in processor[key] if "Sequence" in p or p["SpecialToken"]["id"] in kept
                ]
                for key in ("single", "pair")
            }
            return processor | templates | {"special_tokens": kept}
        case {"sep": [sep, _], "cls": [cls, _]}:
            if sep not in ids or cls not in ids:
                return None
            return processor | {"sep": [sep, ids[sep]], "cls": [cls, ids[cls]]}
    return processor
