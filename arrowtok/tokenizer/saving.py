"""Writes a tokenizer as a folder for arrowtok, and for `transformers` 4.57 and 5."""

import json
import os
from pathlib import Path
from typing import Any

from arrowtok.core.encoder import Encoder
from arrowtok.core.postprocess import templates
from arrowtok.core.traits import Traits
from arrowtok.errors import InputTypeError
from arrowtok.io.filesystem.atomic import atomic_file
from arrowtok.io.filesystem.errors import quoted, storage_errors
from arrowtok.io.filesystem.location import Location
from arrowtok.loading import class_options, classes, editing, spec
from arrowtok.loading.chat_templates import JINJA_FILE, JSON_FILE, MORE_FOLDER, ChatTemplates
from arrowtok.loading.files import TOKENIZER_CONFIG, TOKENIZER_JSON
from arrowtok.loading.overrides import FLAGS


def save(encoder: Encoder, name: str | os.PathLike[str]) -> list[str]:
    """Gives the names of the files."""
    if not isinstance(name, str | os.PathLike):
        raise InputTypeError(f"save takes the path of a folder, not {name!r:.60}")
    source, folder = encoder.source, Location.of(name)
    chat = ChatTemplates.from_bytes(source.chat)
    content, tokenizer = editing.saved(source)
    config = _config(tokenizer, Traits.of(source), chat)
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


def _config(tokenizer: spec.Spec, traits: Traits, chat: ChatTemplates) -> dict[str, Any]:
    added, settings = tokenizer.added_tokens, tokenizer.settings
    known = {token.content for token in added}
    roles = {f"{role}_token": token for role, token in traits.tokens.items()}
    others = {key: text for key, text in chat.tokens.items() if text in known and key not in roles}
    named = roles | others
    config = {key: value for key, value in chat.rest().items() if key not in chat.tokens}
    return _for_its_class(config, tokenizer, traits) | {
        **named,
        # 4.57 takes only a mapping under the first name, and 5 reads both.
        "extra_special_tokens": others,
        "additional_special_tokens": [t for t in traits.special_tokens if t not in named.values()],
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


def _for_its_class(config: dict[str, Any], tokenizer: spec.Spec, traits: Traits) -> dict[str, Any]:
    """A class rebuilds parts of tokenizer.json from the config, so the two must say the same."""
    actual = class_options.in_pipeline(tokenizer.normalizer, tokenizer.pre_tokenizer)
    config = config | {k: v for k, v in actual.items() if isinstance(config.get(k), bool)}
    has_own_code = config.pop("auto_map", None)  # which is not among the files
    name = classes.name_in(config)
    is_plain = has_own_code or not name or classes.is_plain(name)
    if isinstance(tokenizer.pre_tokenizer, spec.ByteLevel):  # 4.57 resets it if the key is absent
        config["add_prefix_space"] = tokenizer.pre_tokenizer.add_prefix_space
    elif config.pop("add_prefix_space", None) is False:  # with it, 4.57 wants a SentencePiece model
        steps = spec.steps_in(tokenizer.pre_tokenizer)
        is_plain = is_plain or any(isinstance(step, spec.Metaspace) for step in steps)
    if is_plain:
        for key in "add_bos_token", "add_eos_token":
            config.pop(key, None)
        return config | {"tokenizer_class": classes.PLAIN_CLASS}
    slots = templates.slots_of(tokenizer.post_processor, is_pair=False, add_special=True)
    for role, ends in ("bos", slots[:1]), ("eos", slots[-1:]):  # 4.57 makes a template of these
        ids = [slot.id for slot in ends if isinstance(slot, templates.Special)]
        config[f"add_{role}_token"] = traits.id_of(role) in ids
    return config
