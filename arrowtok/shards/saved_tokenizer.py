"""The copy of its tokenizer that a folder keeps, so that it decodes wherever it is moved."""

from contextlib import suppress

import msgspec

from arrowtok.core.encoder import Encoder
from arrowtok.loading.source import Recipe, Source
from arrowtok.shards.folder import BOOKS, Folder

# The file as it was loaded, which need not be JSON, and all else that decides the ids.
CONTENT, RECIPE = f"{BOOKS}/tokenizer", f"{BOOKS}/tokenizer-recipe.json"


def keep(folder: Folder, encoder: Encoder | None) -> None:
    if encoder is None:  # a mixture of ids that came without one
        return
    source = encoder.source
    recipe = msgspec.json.encode(msgspec.msgpack.decode(source.recipe))
    for name, content in (CONTENT, source.content), (RECIPE, recipe):
        if (folder.location / name).content() != content:
            with folder.file(name) as file:
                file.write(content)


def discard(folder: Folder) -> None:
    for name in CONTENT, RECIPE:
        (folder.location / name).remove()


def kept(folder: Folder, name: str) -> Source | None:
    """The copy, if it is there. Only the folder's record can tell whether it is the right one."""
    with suppress(OSError, msgspec.DecodeError):
        content, recipe = ((folder.location / file).content() or b"" for file in (CONTENT, RECIPE))
        return Source.of(content, msgspec.json.decode(recipe, type=Recipe), name)
    return None
