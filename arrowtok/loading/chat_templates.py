"""A tokenizer's chat templates, as text. A fault in them is kept for whoever asks to use one."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from arrowtok.errors import ArrowtokError, TokenizerError
from arrowtok.loading import classes, config, files
from arrowtok.loading.components import printable
from arrowtok.loading.config import Finder
from arrowtok.loading.files import UnknownFileError

JINJA_FILE = "chat_template.jinja"
JSON_FILE = "chat_template.json"
MORE_FOLDER = "additional_chat_templates"
# Keys that `save` writes anew or in other files, and those that say where and how it was loaded.
_NOT_KEPT = {
    "added_tokens_decoder", "additional_special_tokens", "backend", "chat_template",
    "extra_special_tokens", "fast_tokenizer_files", "from_slow", "is_local", "local_files_only",
    "merges", "model_specific_special_tokens", "model_type", "name_or_path", "token",
    "tokenizer_padding", "tokenizer_truncation", "use_auth_token", "vocab",
}  # fmt: skip


class ChatTemplates(msgspec.Struct, frozen=True, omit_defaults=True):
    found: dict[str, str] = msgspec.field(default={}, name="templates")
    tokens: dict[str, str] = {}  # variables such as "unk_token"
    problem: str = ""
    # What else the config says that changes no id. traits.py reads it.
    family: str = ""  # the tokenizer's class, or else the model's type
    extra_tokens: list[str] = []
    input_names: list[str] = []
    cleans_up: bool = False
    unfetched: str = ""  # the file that the problem is about, if the Hub may have it
    other_keys: str = "{}"  # as Python's JSON, which can hold Infinity

    def rest(self) -> dict[str, Any]:
        """The keys of the config that `save` carries over."""
        return json.loads(self.other_keys)

    @property
    def templates(self) -> dict[str, str]:
        """By name, such as "default" and "tool_use"."""
        if self.unfetched == JINJA_FILE:  # which would override all others
            raise UnknownFileError(self.problem)
        return self.found

    def to_bytes(self) -> bytes:
        is_empty = self == ChatTemplates()
        return b"" if is_empty else msgspec.msgpack.encode(self, order="deterministic")

    @classmethod
    def from_bytes(cls, packed: bytes) -> "ChatTemplates":
        return msgspec.msgpack.decode(packed, type=cls) if packed else cls()


def from_files(settings: Mapping[str, Any], find: Finder, more: Iterable[str]) -> ChatTemplates:
    """`settings` is the tokenizer's config. `more` names the further templates to look for."""
    return _with_traits(_templates(settings, find, more), settings)


def _with_traits(found: ChatTemplates, settings: Mapping[str, Any]) -> ChatTemplates:
    def texts(value: Any) -> list[str]:
        items = (
            value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
        )
        return [text for item in items if (text := config.token_text(item))]

    extra, old = settings.get("extra_special_tokens"), settings.get("additional_special_tokens")
    listed = texts(extra if extra and isinstance(extra, list) else old)
    return msgspec.structs.replace(
        found,
        family=classes.name_in(settings),
        extra_tokens=[*found.tokens.values(), *texts(extra), *listed],
        input_names=texts(settings.get("model_input_names")),
        cleans_up=settings.get("clean_up_tokenization_spaces") is True,
        other_keys=_kept(settings),
    )


def _kept(settings: Mapping[str, Any]) -> str:
    kept = {}
    for key in sorted(settings.keys() - _NOT_KEPT):
        if not key.endswith("_file"):
            with suppress(TypeError, ValueError, RecursionError):  # an object holds more than JSON
                kept[key] = json.loads(json.dumps(settings[key]))
    return json.dumps(kept)


def _config_of(tokenizer: Any) -> dict[str, Any]:
    """As `save_pretrained` finds it: the arguments of the class, with their present values."""
    given = dict(getattr(tokenizer, "init_kwargs", {}))
    keys = given.keys() | {key for key in ("src_lang", "tgt_lang") if hasattr(tokenizer, key)}
    settings = {key: getattr(tokenizer, key, given.get(key)) for key in keys - _NOT_KEPT}
    theirs = (
        kind for kind in type(tokenizer).__mro__ if kind.__module__.startswith("transformers.")
    )
    return settings | {"tokenizer_class": next(theirs, type(tokenizer)).__name__}


def _templates(settings: Mapping[str, Any], find: Finder, more: Iterable[str]) -> ChatTemplates:
    extra = settings.get("extra_special_tokens")
    tokens = _tokens({**settings, **(extra if isinstance(extra, dict) else {})})
    known: dict[str, str] = {}
    try:
        if default := find(file := JINJA_FILE):  # as in `transformers`, it overrides the config
            known["default"] = read(default)
            paths = {name: find(file := f"{MORE_FOLDER}/{name}.jinja") for name in more}
            return ChatTemplates(
                {n: read(path) for n, path in paths.items() if path} | known, tokens
            )
        if not (stored := settings.get("chat_template")):
            stored = config.read(find(file := JSON_FILE)).get("chat_template")
        return ChatTemplates(_named(stored), tokens)
    except UnknownFileError as error:
        return ChatTemplates(known, tokens, str(error), unfetched=file)
    except (ArrowtokError, OSError) as error:
        return ChatTemplates(tokens=tokens, problem=printable(error))


def from_object(tokenizer: Any) -> ChatTemplates:
    named = getattr(tokenizer, "special_tokens_map", None)
    tokens = _tokens(named if isinstance(named, Mapping) else {})
    try:
        found = ChatTemplates(_named(getattr(tokenizer, "chat_template", None)), tokens)
    except ArrowtokError as error:
        found = ChatTemplates(tokens=tokens, problem=printable(error))
    if named is None:
        return found
    settings = {
        key: getattr(tokenizer, key, None)
        for key in ("model_input_names", "clean_up_tokenization_spaces")
    }
    settings["extra_special_tokens"] = getattr(tokenizer, "all_special_tokens", None)
    found = _with_traits(found, settings | {"tokenizer_class": classes.PLAIN_CLASS})  # it said all
    return msgspec.structs.replace(found, other_keys=_kept(_config_of(tokenizer)))


def is_jinja(text: str) -> bool:
    return "{{" in text or "{%" in text


def read(path: Path) -> str:
    """The template in a Jinja file, or the default one in a JSON file."""
    if path.suffix == ".json":
        if template := _named(config.read(path).get("chat_template")).get("default"):
            return template
        raise TokenizerError(f"{str(path)!r} has no chat_template; pass the file that has")
    try:
        return files.read(path).decode().replace("\r\n", "\n")
    except UnicodeError:
        raise TokenizerError(f"{str(path)!r} is not UTF-8; repair or remove it") from None


def _tokens(settings: Mapping[str, Any]) -> dict[str, str]:
    texts = {name: config.token_text(value) for name, value in settings.items()}
    return {
        n: text for n, text in texts.items() if text and config.is_text(n) and n.endswith("_token")
    }


def _named(stored: Any) -> dict[str, str]:
    if isinstance(stored, list) and all(isinstance(entry, dict) for entry in stored):
        pairs = [(entry.get("name"), entry.get("template")) for entry in stored]
    elif isinstance(stored, dict):
        pairs = list(stored.items())
    else:
        pairs = [("default", stored)] if stored else []
    if not all(config.is_text(name) and config.is_text(text) for name, text in pairs):
        raise TokenizerError("chat_template is neither text nor a list of named templates")
    return dict(pairs)
