"""Tokenizer metadata, which changes no id: chat templates, and the rest of the config."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from arrowtok.errors import ArrowtokError, TokenizerError
from arrowtok.loading import classes, config, files
from arrowtok.loading.errors import UncachedFileError, describe_error

TEMPLATE_JINJA = "chat_template.jinja"
TEMPLATE_JSON = "chat_template.json"
TEMPLATES_DIR = "additional_chat_templates"
# Keys that `save` writes anew or in other files, and those that say where and how it was loaded.
_DROPPED_KEYS = {
    "added_tokens_decoder", "additional_special_tokens", "backend", "chat_template",
    "extra_special_tokens", "fast_tokenizer_files", "from_slow", "is_local", "local_files_only",
    "merges", "model_specific_special_tokens", "model_type", "name_or_path", "token",
    "tokenizer_padding", "tokenizer_truncation", "use_auth_token", "vocab",
}  # fmt: skip


class TokenizerMetadata(msgspec.Struct, frozen=True, omit_defaults=True):
    """The content of `Source.chat`. Pickles store it, so its encoded field names are a format.

    A template that cannot be read is no error until a conversation needs it.
    """

    loaded_templates: dict[str, str] = msgspec.field(default={}, name="templates")
    tokens: dict[str, str] = {}  # the templates' variables, such as "unk_token"
    problem: str = ""  # why a template could not be read
    family: str = ""  # the tokenizer's class, or else the model's type
    extra_tokens: list[str] = []  # every special token that the config names
    input_names: list[str] = []
    cleans_up: bool = False  # clean_up_tokenization_spaces
    unfetched: str = ""  # the file that `problem` is about, if the Hub may have it
    other_keys: str = "{}"  # as Python's JSON, which can hold Infinity

    def other_config(self) -> dict[str, Any]:
        """The keys of the config that `save` copies unchanged."""
        return json.loads(self.other_keys)

    @property
    def templates(self) -> dict[str, str]:
        """The chat templates by name, such as "default" and "tool_use"."""
        if self.unfetched == TEMPLATE_JINJA:  # which would override all others
            raise UncachedFileError(self.problem)
        return self.loaded_templates

    def to_bytes(self) -> bytes:
        is_empty = self == TokenizerMetadata()
        return b"" if is_empty else msgspec.msgpack.encode(self, order="deterministic")

    @classmethod
    def from_bytes(cls, packed: bytes) -> "TokenizerMetadata":
        return msgspec.msgpack.decode(packed, type=cls) if packed else cls()


def from_files(
    values: Mapping[str, Any], find: files.FindFile, template_names: Iterable[str]
) -> TokenizerMetadata:
    """Collects the metadata of a folder or Hub repository, whose config is `values`."""
    extra = values.get(config.EXTRA_TOKENS)
    tokens = _named_tokens({**values, **(extra if isinstance(extra, dict) else {})})
    metadata = replace(_find_templates(values, find, template_names), tokens=tokens)
    return _add_config(metadata, values, values)


def from_object(tokenizer: Any) -> TokenizerMetadata:
    """Collects the metadata of a `transformers` or `tokenizers` object."""
    tokens_map = getattr(tokenizer, "special_tokens_map", None)
    tokens = _named_tokens(tokens_map if isinstance(tokens_map, Mapping) else {})
    try:
        metadata = TokenizerMetadata(
            _parse_templates(getattr(tokenizer, "chat_template", None)), tokens
        )
    except ArrowtokError as error:
        metadata = TokenizerMetadata(tokens=tokens, problem=describe_error(error))
    if tokens_map is None:
        return metadata
    values = {
        "model_input_names": getattr(tokenizer, "model_input_names", None),
        "clean_up_tokenization_spaces": getattr(tokenizer, "clean_up_tokenization_spaces", None),
        config.EXTRA_TOKENS: getattr(tokenizer, "all_special_tokens", None),
        "tokenizer_class": classes.GENERIC_CLASS,  # the object has applied its class's defaults
    }
    return _add_config(metadata, values, _object_config(tokenizer))


def _find_templates(
    values: Mapping[str, Any], find: files.FindFile, names: Iterable[str]
) -> TokenizerMetadata:
    """Reads the chat templates. As in `transformers`, Jinja files win over the config."""
    default: dict[str, str] = {}
    try:
        if path := find(file := TEMPLATE_JINJA):
            default["default"] = read_template(path)
            paths = {name: find(file := f"{TEMPLATES_DIR}/{name}.jinja") for name in names}
            return TokenizerMetadata(
                {n: read_template(path) for n, path in paths.items() if path} | default
            )
        if not (stored := values.get("chat_template")):
            stored = files.read_json(find(file := TEMPLATE_JSON)).get("chat_template")
        return TokenizerMetadata(_parse_templates(stored))
    except UncachedFileError as error:
        return TokenizerMetadata(default, problem=str(error), unfetched=file)
    except (ArrowtokError, OSError) as error:
        return TokenizerMetadata(problem=describe_error(error))


def _parse_templates(stored: Any) -> dict[str, str]:
    """Parses a `chat_template` value: one text, a dict by name, or a list of named entries."""
    if isinstance(stored, list) and all(isinstance(entry, dict) for entry in stored):
        pairs = [(entry.get("name"), entry.get("template")) for entry in stored]
    elif isinstance(stored, dict):
        pairs = list(stored.items())
    else:
        pairs = [("default", stored)] if stored else []
    if not all(config.is_valid_text(name) and config.is_valid_text(text) for name, text in pairs):
        raise TokenizerError("chat_template is neither text nor a list of named templates")
    return dict(pairs)


def read_template(path: Path) -> str:
    """Reads the chat template in a Jinja file, or the default one in a JSON file."""
    if path.suffix == ".json":
        if template := _parse_templates(files.read_json(path).get("chat_template")).get("default"):
            return template
        raise TokenizerError(f"{str(path)!r} has no chat_template; pass the file that has")
    try:
        return files.read_bytes(path).decode().replace("\r\n", "\n")
    except UnicodeError:
        raise TokenizerError(f"{str(path)!r} is not UTF-8; fix or remove it") from None


def is_jinja(text: str) -> bool:
    """Whether the text is a template itself, rather than a template's name or path."""
    return "{{" in text or "{%" in text


def _add_config(
    metadata: TokenizerMetadata, values: Mapping[str, Any], to_save: Mapping[str, Any]
) -> TokenizerMetadata:
    """Fills in the fields that come from a config, and keeps the other keys of `to_save`."""
    extra = values.get(config.EXTRA_TOKENS)
    listed = extra if extra and isinstance(extra, list) else values.get(config.ADDITIONAL_TOKENS)
    other_keys = {}
    for key in sorted(to_save.keys() - _DROPPED_KEYS):
        if not key.endswith("_file"):
            with suppress(TypeError, ValueError, RecursionError):  # an object holds more than JSON
                other_keys[key] = json.loads(json.dumps(to_save[key]))
    return replace(
        metadata,
        family=classes.class_name(values),
        extra_tokens=[*metadata.tokens.values(), *_texts(extra), *_texts(listed)],
        input_names=_texts(values.get("model_input_names")),
        cleans_up=values.get("clean_up_tokenization_spaces") is True,
        other_keys=json.dumps(other_keys),
    )


def _object_config(tokenizer: Any) -> dict[str, Any]:
    """The config that `save_pretrained` would write: the class's arguments, as they are now."""
    arguments = dict(getattr(tokenizer, "init_kwargs", {}))
    keys = arguments.keys() | {key for key in ("src_lang", "tgt_lang") if hasattr(tokenizer, key)}
    values = {key: getattr(tokenizer, key, arguments.get(key)) for key in keys - _DROPPED_KEYS}
    bases = (
        base for base in type(tokenizer).__mro__ if base.__module__.startswith("transformers.")
    )
    return values | {"tokenizer_class": next(bases, type(tokenizer)).__name__}


def _named_tokens(values: Mapping[str, Any]) -> dict[str, str]:
    """The text of each `*_token` key."""
    keys = [key for key in values if config.is_valid_text(key) and key.endswith("_token")]
    return {key: text for key in keys if (text := config.token_text(values[key]))}


def _texts(tokens: Any) -> list[str]:
    """The texts in a config's list or dict of tokens. Any other value has none."""
    if not isinstance(tokens, dict | list):
        return []
    entries = tokens.values() if isinstance(tokens, dict) else tokens
    return [text for entry in entries if (text := config.token_text(entry))]
