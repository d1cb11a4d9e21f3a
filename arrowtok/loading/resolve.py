"""Decides which files define a tokenizer, and when `transformers` must be asked instead."""

import contextlib
import itertools
import os
import re
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from arrowtok.errors import StorageError, TokenizerError
from arrowtok.loading import classes, files, live_objects, tokenizer_metadata
from arrowtok.loading.config import Config, resolve_config
from arrowtok.loading.files import TOKENIZER_CONFIG, TOKENIZER_JSON
from arrowtok.loading.overrides import find_model_overrides, find_overrides
from arrowtok.loading.parsers.sentencepiece_proto import PieceType, parse_proto
from arrowtok.loading.parsers.tokenizer_json import Header
from arrowtok.loading.source import Recipe, Source
from arrowtok.loading.tokenizer_metadata import TEMPLATES_DIR, TokenizerMetadata
from arrowtok.util.messages import option

_RANK_LINE = re.compile(rb"\s*[A-Za-z0-9+/]+=* \d+\r?(\n|$)")
_SENTENCEPIECE_START = re.compile(rb"\n.{1,2}\n[^\n]", re.DOTALL)  # protobuf's field 1 in field 1
_RANK_FILES = "tiktoken.model", "tokenizer.model"  # where `transformers` looks for one


class Request(NamedTuple):
    """The options of `load` that affect how files are read."""

    name: str
    roles: dict[str, str]  # such as {"eos_token": "</s>"}
    pattern: str | None
    special_tokens: dict[str, int]
    add_prefix_space: bool | None


class Resolved(NamedTuple):
    """The parts of a Source, before the caller's settings are applied."""

    content: bytes
    recipe: Recipe
    metadata: TokenizerMetadata = TokenizerMetadata()
    legacy: tuple[bytes, Recipe] | None = None  # see Source.legacy


class _Folder(NamedTuple):
    """A local folder or a Hub repository."""

    find: files.FindFile
    template_names: list[str]  # the additional chat templates to look for
    location: str  # for AutoTokenizer
    auto_options: dict[str, Any]

    def read_metadata(self, values: dict[str, Any]) -> TokenizerMetadata:
        return tokenizer_metadata.from_files(values, self.find, self.template_names)


def from_object(tokenizer: Any) -> Resolved:
    """Resolves a `transformers` or `tokenizers` object."""
    return Resolved(*live_objects.snapshot(tokenizer), tokenizer_metadata.from_object(tokenizer))


def from_hub(
    request: Request, revision: str | None, subfolder: str | None, token: str | bool | None
) -> Resolved:
    """Resolves a Hub id, downloading the files that are not cached."""
    from arrowtok.loading.hub import Repository  # slow to import, and a local file needs none of it

    repository = Repository(request.name, revision, subfolder, token)
    options = {"revision": repository.commit, "subfolder": subfolder or "", "token": token}
    # Listing a folder would cost a request at every load, and only this name is used by default.
    return _from_folder(request, _Folder(repository.find, ["tool_use"], request.name, options))


def from_path(request: Request, name: str) -> Resolved:
    """Resolves a local file or folder."""
    # Unlike pathlib's, these os.path functions never raise: the read below explains what is wrong.
    path = Path(os.path.expanduser(name))  # noqa: PTH111
    if not os.path.isdir(path):  # noqa: PTH112
        return _from_file(request, path, _local_folder(path.parent))
    folder = _local_folder(path)
    if not folder.find(TOKENIZER_JSON) and len(models := [*path.glob("*.gguf")]) == 1:
        return _from_file(request, models[0], folder)
    return _from_folder(request, folder)


def fingerprint_files(name: str) -> tuple[tuple[int, ...], ...]:
    """The inode, size and times of each file that `from_path` may read. Empty for a Hub id."""
    path = Path(os.path.expanduser(name))  # noqa: PTH111 (pathlib's raises for an unknown user)
    names = [TOKENIZER_JSON, *files.CLASS_CONFIGS, *files.LEGACY_CONFIGS]
    names += tokenizer_metadata.TEMPLATE_JINJA, tokenizer_metadata.TEMPLATE_JSON
    with contextlib.suppress(OSError, ValueError):
        if not path.is_dir():
            folder, paths = path.parent, [path]
        elif (path / TOKENIZER_JSON).exists():
            folder, paths = path, []
        else:  # `transformers` may read any file
            folder, paths = path, sorted(filter(Path.is_file, path.iterdir()))
        optional = [*(folder / file for file in names), *sorted(folder.glob(f"{TEMPLATES_DIR}/*"))]
        statuses = map(Path.stat, itertools.chain(paths, filter(os.path.exists, optional)))
        return tuple((s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in statuses)
    return ()


def _local_folder(path: Path) -> _Folder:
    def find(name: str) -> Path | None:
        file = path / name  # a broken link is a file that cannot be read, not an absent one
        return file if os.path.lexists(file) and not os.path.isdir(file) else None  # noqa: PTH112

    templates = path / TEMPLATES_DIR
    names = [file.stem for file in templates.glob("*.jinja")] if os.path.isdir(templates) else []  # noqa: PTH112
    return _Folder(find, names, str(path), {})


def _from_folder(request: Request, folder: _Folder) -> Resolved:
    if file := folder.find(TOKENIZER_JSON):
        return _from_tokenizer_json(request, files.read_bytes(file), folder)
    for file in filter(None, map(folder.find, _RANK_FILES)):
        if _RANK_LINE.match(files.read_head(file)):  # `transformers` would guess its pattern
            return _from_file(request, file, folder)
    if not any(map(folder.find, files.CLASS_CONFIGS)):
        raise StorageError(
            f"{folder.location!r} has no {TOKENIZER_JSON}, and {files.NO_CONFIG_MESSAGE}"
        )
    if "auto_map" in files.read_json(folder.find(TOKENIZER_CONFIG)):
        raise TokenizerError(
            f"{request.name!r} has no {TOKENIZER_JSON}, and its ids come from custom code; "
            "load it with AutoTokenizer and trust_remote_code=True, and pass the object"
        )
    return _from_transformers(request, folder, f"it has no {TOKENIZER_JSON}")


def _from_file(request: Request, path: Path, folder: _Folder) -> Resolved:
    """Detects a file's format by content: Llama 2's and Llama 3's are both tokenizer.model."""
    if files.read_head(path).startswith(b"GGUF"):
        return _from_transformers(request, folder, "it is a GGUF file", gguf_file=path.name)
    content = files.read_bytes(path)
    head = content[: files.HEAD_BYTES]
    if path.name == TOKENIZER_JSON:
        return _from_tokenizer_json(request, content, folder)
    if path.suffix == ".json" or head.lstrip().startswith(b"{"):
        header = Header.parse(content)
        if header.config and not header.model:
            return Resolved(content, Recipe("tekken"))
        return Resolved(content, Recipe("tokenizer.json", overrides=find_overrides(header, {}, {})))
    if _RANK_LINE.match(head):
        return _from_rank_file(request, content, folder)
    if _SENTENCEPIECE_START.match(head):
        return _from_sentencepiece(request, content, folder)
    raise TokenizerError(
        f"{str(path)!r} is not a tokenizer.json, a SentencePiece model, a tiktoken rank file or "
        "GGUF; if it is one of a tokenizer's files, pass their folder"
    )


def _from_transformers(request: Request, folder: _Folder, reason: str, **options: Any) -> Resolved:
    options |= folder.auto_options | request.roles
    return from_object(
        live_objects.load_auto_tokenizer(
            request.name, reason, folder.find, folder.location, **options
        )
    )


def _from_tokenizer_json(request: Request, content: bytes, folder: _Folder) -> Resolved:
    header, config = Header.parse(content), resolve_config(folder.find)
    overrides = find_overrides(header, config.values, config.added_ids)
    recipe = Recipe("tokenizer.json", config.settings, config.role_ids, overrides=overrides)
    legacy = content, recipe
    ignored = {} if request.add_prefix_space is None else {"add_prefix_space": None}
    if conflict := classes.find_conflict(header, config.values | ignored):
        return _from_transformers(request, folder, conflict)._replace(legacy=legacy)
    if request.roles:  # as in `transformers`, a new token is numbered among those of the config
        overrides = find_overrides(header, config.values | request.roles, config.added_ids)
        recipe = replace(recipe, overrides=overrides)
    return Resolved(content, recipe, folder.read_metadata(config.values), legacy)


def _from_rank_file(request: Request, content: bytes, folder: _Folder) -> Resolved:
    if request.pattern is None:
        raise TokenizerError(
            f"{request.name!r} is a tiktoken rank file, which does not say how to split text; pass "
            f"{option('pattern')} with the encoding's regular expression (tiktoken's `pat_str`)"
        )
    recipe = Recipe("tiktoken", pattern=request.pattern, special_tokens=request.special_tokens)
    if not folder.find(TOKENIZER_CONFIG):
        return Resolved(content, recipe)
    config, where = resolve_config(folder.find), f"the config beside {request.name!r}"
    if key := classes.find_unsupported_key(config.values, add_prefix_space=False):
        raise TokenizerError(
            f"{where} sets {key}, which a rank file cannot follow; load the tokenizer with "
            "AutoTokenizer and pass the object, or move the file to a folder of its own"
        )
    resolved = _apply_config(content, recipe, config, folder)
    if (overrides := resolved.recipe.overrides) and overrides.added_tokens:
        raise TokenizerError(
            f"{where} names {overrides.added_tokens[0].content!r:.60} without an id; give it one "
            f"with {option('special_tokens')}"
        )
    return resolved


def _from_sentencepiece(request: Request, content: bytes, folder: _Folder) -> Resolved:
    recipe = Recipe("SentencePiece")
    if not folder.find(TOKENIZER_CONFIG):
        return Resolved(content, recipe)
    config = resolve_config(folder.find)
    has_class = classes.class_name(config.values) or classes.class_name(
        files.read_json(folder.find(files.MODEL_CONFIG))
    )
    proto = parse_proto(content)
    if not has_class and not classes.find_unsupported_key(
        config.values, add_prefix_space=proto.add_dummy_prefix, legacy=True
    ):
        return _apply_config(content, recipe, config, folder)
    # A class may shift the ids, look them up in another file, or add tokens around them.
    resolved = _from_folder(request, folder)
    model = Source.of(resolved.content, resolved.recipe, request.name).spec().model
    if not proto.ids(PieceType.NORMAL).keys() <= dict(model.vocab).keys():
        raise TokenizerError(
            f"the {TOKENIZER_CONFIG} beside {request.name!r} belongs to another vocabulary; pass "
            "the folder, or move the file to a folder of its own"
        )
    return resolved._replace(legacy=(content, recipe))


def _apply_config(content: bytes, recipe: Recipe, config: Config, folder: _Folder) -> Resolved:
    """Adds the tokens and settings of its config to a rank file or a SentencePiece model."""
    overrides = find_model_overrides(config, recipe.special_tokens)
    configured = replace(
        recipe, settings=config.settings, role_ids=config.role_ids, overrides=overrides
    )
    # Its class reads this kind of file, and would not read the tokenizer.json that `save` writes.
    metadata = folder.read_metadata(config.values | {"tokenizer_class": classes.GENERIC_CLASS})
    return Resolved(content, configured, metadata, legacy=(content, recipe))
