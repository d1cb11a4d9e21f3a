"""Writes a tokenizer as a folder that `transformers` loads with the same ids."""

import json
import os
from pathlib import Path

from arrowtok.encoder import Encoder
from arrowtok.errors import InputTypeError
from arrowtok.sources import editing
from arrowtok.sources.amendments import FLAGS
from arrowtok.sources.chat_templates import JINJA_FILE, JSON_FILE, MORE_FOLDER, ChatTemplates
from arrowtok.sources.files import TOKENIZER_CONFIG, TOKENIZER_JSON
from arrowtok.storage.atomic import atomic_file
from arrowtok.storage.failures import quoted, storage_errors
from arrowtok.storage.location import Location
from arrowtok.traits import Traits

# Any other class would build the tokenizer anew, in its own way.
PLAIN_CLASS = "PreTrainedTokenizerFast"


def save(encoder: Encoder, name: str | os.PathLike[str]) -> list[str]:
    """Gives the names of the files."""
    if not isinstance(name, str | os.PathLike):
        raise InputTypeError(f"save takes the path of a folder, not {name!r:.60}")
    source, settings, folder = encoder.source, encoder.pipeline.settings, Location.of(name)
    traits, chat = Traits.of(source), ChatTemplates.from_bytes(source.chat)
    content, added = editing.saved(source)
    named = {f"{role}_token": token for role, token in traits.tokens.items()}
    known = {token.content for token in added}
    config = {
        "tokenizer_class": PLAIN_CLASS,
        **{key: token for key, token in chat.tokens.items() if token in known},
        **named,
        "extra_special_tokens": [t for t in traits.special_tokens if t not in named.values()],
        "added_tokens_decoder": {
            token.id: {key: getattr(token, key) for key in ("content", *FLAGS)} for token in added
        },
        "model_input_names": traits.input_names,
        "clean_up_tokenization_spaces": traits.cleans_up,
        **{
            key: getattr(settings, key)
            for key in ("padding_side", "truncation_side", "split_special_tokens")
        },
        "model_max_length": settings.model_max_length,
    }
    files = {TOKENIZER_JSON: content, TOKENIZER_CONFIG: json.dumps(config, indent=2).encode()}
    for title, template in chat.templates.items():
        own = JINJA_FILE if title == "default" else f"{MORE_FOLDER}/{Path(title).name}.jinja"
        files[own] = template.encode()
    with storage_errors(f"write to {quoted(folder)}"):
        stale = [
            f"{MORE_FOLDER}/{file}"
            for file in (folder / MORE_FOLDER).children()
            if file.endswith(".jinja")
        ]
        for file in {JINJA_FILE, JSON_FILE, *stale} - files.keys():  # they would pass for ours
            (folder / file).remove()
        for file, data in files.items():
            (folder / file).ancestor(1).make_folder()
            with atomic_file(folder / file) as sink:
                sink.write(data)
    return [str(folder / file) for file in files]
