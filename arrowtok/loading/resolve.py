"""Decides which of a tokenizer's files have the say, and when `transformers` must be asked."""

import os
import re
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from arrowtok.errors import StorageError, TokenizerError
from arrowtok.loading import auto, chat_templates, class_options, classes, config, files, objects
from arrowtok.loading.chat_templates import ChatTemplates
from arrowtok.loading.config import Finder
from arrowtok.loading.files import TOKENIZER_CONFIG, TOKENIZER_JSON
from arrowtok.loading.overrides import Outline, amendments, beside_model
from arrowtok.loading.sentencepiece_proto import Kind, parse
from arrowtok.loading.source import Recipe, Source

_RANK_LINE = re.compile(rb"\s*[A-Za-z0-9+/]+=* \d+\r?(\n|$)")
_FIRST_PIECE = re.compile(rb"\n.{1,2}\n[^\n]", re.DOTALL)  # protobuf's field 1 within field 1
_RANK_FILES = "tiktoken.model", "tokenizer.model"  # where `transformers` looks for one


class Request(NamedTuple):
    """The options of `load` that bear on how files are read."""

    name: str
    roles: dict[str, str]
    pattern: str | None
    special_tokens: dict[str, int]
    add_prefix_space: bool | None


class Found(NamedTuple):
    content: bytes
    recipe: Recipe
    chat: ChatTemplates = ChatTemplates()
    former: tuple[bytes, Recipe] | None = None  # see Source.former


class _Place(NamedTuple):
    """A folder or a Hub repository."""

    find: Finder
    templates: list[str]  # the names of the further chat templates to look for
    location: str  # this and the options are for AutoTokenizer
    options: dict[str, Any]

    def chat(self, settings: dict[str, Any]) -> ChatTemplates:
        return chat_templates.from_files(settings, self.find, self.templates)

    def ask(self, request: Request, why: str, **more: Any) -> Found:
        options = self.options | request.roles | more
        return from_object(auto.load(request.name, why, self.find, self.location, **options))


def from_object(tokenizer: Any) -> Found:
    return Found(*objects.snapshot(tokenizer), chat_templates.from_object(tokenizer))


def from_hub(
    request: Request, revision: str | None, subfolder: str | None, token: str | bool | None
) -> Found:
    from arrowtok.loading.hub import Repository  # slow to import, and a local file needs none of it

    repository = Repository(request.name, revision, subfolder, token)
    options = {"revision": repository.commit, "subfolder": subfolder or "", "token": token}
    # Listing a folder would cost a request at every load, and only this name is used unasked.
    return _from_place(request, _Place(repository.find, ["tool_use"], request.name, options))


def from_disk(request: Request, name: str) -> Found:
    # Unlike pathlib's, these os.path functions never raise: the read below explains what is wrong.
    path = Path(os.path.expanduser(name))  # noqa: PTH111
    if not os.path.isdir(path):  # noqa: PTH112
        return _from_file(request, path, _folder(path.parent))
    place = _folder(path)
    if not place.find(TOKENIZER_JSON) and len(models := [*path.glob("*.gguf")]) == 1:
        return _from_file(request, models[0], place)
    return _from_place(request, place)


def _folder(path: Path) -> _Place:
    def find(name: str) -> Path | None:
        file = path / name  # a broken link is a file that cannot be read, not an absent one
        return file if os.path.lexists(file) and not os.path.isdir(file) else None  # noqa: PTH112

    more = path / chat_templates.MORE_FOLDER
    templates = [file.stem for file in more.glob("*.jinja")] if os.path.isdir(more) else []  # noqa: PTH112
    return _Place(find, templates, str(path), {})


def _from_place(request: Request, place: _Place) -> Found:
    if file := place.find(TOKENIZER_JSON):
        return _from_tokenizer_json(request, files.read(file), place)
    for file in filter(None, map(place.find, _RANK_FILES)):
        if _RANK_LINE.match(files.start_of(file)):  # `transformers` would guess its pattern
            return _from_file(request, file, place)
    if not any(map(place.find, files.CONFIGS)):
        raise StorageError(f"{place.location!r} has no {TOKENIZER_JSON}, and {files.NO_CONFIG}")
    if "auto_map" in config.read(place.find(TOKENIZER_CONFIG)):
        raise TokenizerError(
            f"{request.name!r} has no {TOKENIZER_JSON}, and its ids come from code of its own; "
            "load it with AutoTokenizer and trust_remote_code=True, and pass the object"
        )
    return place.ask(request, f"it has no {TOKENIZER_JSON}")


def _from_tokenizer_json(request: Request, content: bytes, place: _Place) -> Found:
    outline, beside = Outline.of(content), config.read_beside(place.find)
    recipe = Recipe("tokenizer.json", beside.settings, beside.role_ids)
    former = content, replace(recipe, amendments=amendments(outline, beside.config, beside.ids))
    overridden = {} if request.add_prefix_space is None else {"add_prefix_space": None}
    if why := class_options.contradiction(outline, beside.config | overridden):
        return place.ask(request, why)._replace(former=former)
    recipe = former[1]
    if request.roles:  # a new one is numbered among the config's own, as in `transformers`
        amended = amendments(outline, beside.config | request.roles, beside.ids)
        recipe = replace(recipe, amendments=amended)
    return Found(content, recipe, place.chat(beside.config), former)


def _from_file(request: Request, path: Path, place: _Place) -> Found:
    """By content, because Llama 3's rank file and Llama 2's protobuf are both tokenizer.model."""
    if files.start_of(path).startswith(b"GGUF"):
        return place.ask(request, "it is a GGUF file", gguf_file=path.name)
    content = files.read(path)
    start = content[: files.START_BYTES]
    if path.name == TOKENIZER_JSON:
        return _from_tokenizer_json(request, content, place)
    if path.suffix == ".json" or start.lstrip().startswith(b"{"):
        outline = Outline.of(content)
        if outline.config and not outline.model:
            return Found(content, Recipe("tekken"))
        return Found(content, Recipe("tokenizer.json", amendments=amendments(outline, {})))
    if _RANK_LINE.match(start):
        return _from_ranks(request, content, place)
    if _FIRST_PIECE.match(start):
        return _from_sentencepiece(request, content, place)
    raise TokenizerError(
        f"{str(path)!r} is not a tokenizer.json, a SentencePiece model, a tiktoken rank file or "
        "GGUF; if it is one of a tokenizer's files, pass their folder"
    )


def _from_ranks(request: Request, content: bytes, place: _Place) -> Found:
    if request.pattern is None:
        raise TokenizerError(
            f"{request.name!r} is a tiktoken rank file, which does not say how to split text; pass "
            "pattern= with the encoding's regular expression (tiktoken's `pat_str`)"
        )
    recipe = Recipe("tiktoken", pattern=request.pattern, special_tokens=request.special_tokens)
    if not place.find(TOKENIZER_CONFIG):
        return Found(content, recipe)
    beside, where = config.read_beside(place.find), f"the config beside {request.name!r}"
    if key := class_options.differing(beside.config, add_prefix_space=False):
        raise TokenizerError(
            f"{where} sets {key}, which a rank file cannot follow; load the tokenizer with "
            "AutoTokenizer and pass the object, or move the file to a folder of its own"
        )
    found = _configured(content, recipe, beside, place)
    if (amended := found.recipe.amendments) and amended.added_tokens:
        raise TokenizerError(
            f"{where} names {amended.added_tokens[0].content!r:.60} without an id; pass it in "
            "special_tokens={...}"
        )
    return found


def _from_sentencepiece(request: Request, content: bytes, place: _Place) -> Found:
    recipe = Recipe("SentencePiece")
    if not place.find(TOKENIZER_CONFIG):
        return Found(content, recipe)
    beside = config.read_beside(place.find)
    has_class = classes.name_in(beside.config) or classes.name_in(
        config.read(place.find("config.json"))
    )
    usual = {"add_prefix_space": parse(content).add_dummy_prefix, "legacy": True}
    if not has_class and not class_options.differing(beside.config, **usual):
        return _configured(content, recipe, beside, place)
    # A class may shift the ids, look them up in another file, or add tokens around them.
    found = _from_place(request, place)
    tokenizer = Source.of(found.content, found.recipe, request.name).spec()
    if not parse(content).ids(Kind.NORMAL).keys() <= dict(tokenizer.model.vocab).keys():
        raise TokenizerError(
            f"the {TOKENIZER_CONFIG} beside {request.name!r} is that of another vocabulary; pass "
            "the folder, or move the file to a folder of its own"
        )
    return found._replace(former=(content, recipe))


def _configured(content: bytes, recipe: Recipe, beside: config.Beside, place: _Place) -> Found:
    """A rank file or a SentencePiece model, with the tokens and settings of its config."""
    amended = beside_model(beside.config, beside.ids, recipe.special_tokens)
    configured = replace(
        recipe, settings=beside.settings, role_ids=beside.role_ids, amendments=amended
    )
    # Its class reads this kind of file, and would not read the tokenizer.json that `save` writes.
    chat = place.chat(beside.config | {"tokenizer_class": classes.PLAIN_CLASS})
    return Found(content, configured, chat, (content, recipe))
