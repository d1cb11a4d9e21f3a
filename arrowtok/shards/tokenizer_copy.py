"""The copy of its tokenizer that a folder keeps, so that it decodes wherever it is moved."""

from contextlib import suppress

import msgspec

from arrowtok.loading.source import Recipe, Source
from arrowtok.shards.folder import METADATA_DIR, Folder

# The file as it was loaded, which need not be JSON, and all else that decides the ids.
CONTENT, RECIPE = f"{METADATA_DIR}/tokenizer", f"{METADATA_DIR}/tokenizer-recipe.json"


def save_tokenizer(folder: Folder, source: Source | None) -> None:
    """Writes the folder's copy, unless it is there already or the ids came with no tokenizer."""
    if source is None:
        return
    recipe = msgspec.json.encode(msgspec.msgpack.decode(source.recipe))
    for name, content in (CONTENT, source.content), (RECIPE, recipe):
        if (folder.location / name).content() != content:
            with folder.create(name) as file:
                file.write(content)


def remove_tokenizer(folder: Folder) -> None:
    for name in CONTENT, RECIPE:
        (folder.location / name).remove()


def read_tokenizer(folder: Folder, name: str) -> Source | None:
    """Reads the folder's copy, if it has one. The caller checks that it is the recorded one."""
    with suppress(OSError, msgspec.DecodeError):
        content, recipe = ((folder.location / file).content() or b"" for file in (CONTENT, RECIPE))
        return Source.of(content, msgspec.json.decode(recipe, type=Recipe), name)
    return None
