"""Implements `tok.save`: writes a folder for arrowtok, and for `transformers` 4.57 and 5."""

import json
import os
from pathlib import Path
from typing import Any

from arrowtok.core.postprocess import templates
from arrowtok.errors import InputTypeError
from arrowtok.io.filesystem.atomic import atomic_file
from arrowtok.io.filesystem.errors import quoted, storage_errors
from arrowtok.io.filesystem.location import Location
from arrowtok.loading import Source, classes, editing, spec
from arrowtok.loading.files import TOKENIZER_CONFIG, TOKENIZER_JSON
from arrowtok.loading.overrides import ADDED_TOKEN_FLAGS
from arrowtok.loading.tokenizer_metadata import (
    TEMPLATE_JINJA,
    TEMPLATE_JSON,
    TEMPLATES_DIR,
    TokenizerMetadata,
)
from arrowtok.tokenizer.attributes import Attributes, get_attributes


def save(source: Source, name: str | os.PathLike[str]) -> None:
    """Writes tokenizer.json, its config and the chat templates, and removes stale templates."""
    if not isinstance(name, str | os.PathLike):
        raise InputTypeError(f"save takes the path of a folder, not {name!r:.60}")
    folder = Location.of(name)
    metadata = TokenizerMetadata.from_bytes(source.chat)
    tokenizer = source.spec()
    content = editing.to_tokenizer_json(source, tokenizer)
    config = _build_config(tokenizer, get_attributes(source), metadata)
    files = {TOKENIZER_JSON: content, TOKENIZER_CONFIG: json.dumps(config, indent=2).encode()}
    for title, template in metadata.templates.items():
        file = TEMPLATE_JINJA if title == "default" else f"{TEMPLATES_DIR}/{Path(title).name}.jinja"
        files[file] = template.encode()
    with storage_errors(f"write to {quoted(folder)}"):
        stale = [
            f"{TEMPLATES_DIR}/{file}"
            for file in (folder / TEMPLATES_DIR).children()
            if file.endswith(".jinja")
        ]
        for file in {TEMPLATE_JINJA, TEMPLATE_JSON, *stale} - files.keys():  # or they get loaded
            (folder / file).remove()
        for file, data in files.items():
            (folder / file).ancestor(1).make_folder()
            with atomic_file(folder / file) as sink:
                sink.write(data)


def _build_config(
    tokenizer: spec.Spec, attributes: Attributes, metadata: TokenizerMetadata
) -> dict[str, Any]:
    """Builds the content of tokenizer_config.json."""
    added, settings = tokenizer.added_tokens, tokenizer.settings
    known = {token.content for token in added}
    roles = {f"{role}_token": token for role, token in attributes.tokens.items()}
    others = {
        key: text for key, text in metadata.tokens.items() if text in known and key not in roles
    }
    named = roles | others
    config = {
        key: value for key, value in metadata.other_config().items() if key not in metadata.tokens
    }
    return _align_with_class(config, tokenizer, attributes) | {
        **named,
        # 4.57 takes only a mapping under the first name, and 5 reads both.
        "extra_special_tokens": others,
        "additional_special_tokens": [
            t for t in attributes.special_tokens if t not in named.values()
        ],
        "added_tokens_decoder": {
            token.id: {key: getattr(token, key) for key in ("content", *ADDED_TOKEN_FLAGS)}
            for token in added
        },
        "model_input_names": attributes.input_names,
        "clean_up_tokenization_spaces": attributes.cleans_up,
        "padding_side": settings.padding_side,
        "truncation_side": settings.truncation_side,
        "split_special_tokens": settings.split_special_tokens,
        "model_max_length": settings.model_max_length,
    }


def _align_with_class(
    config: dict[str, Any], tokenizer: spec.Spec, attributes: Attributes
) -> dict[str, Any]:
    """Makes the config agree with tokenizer.json, whose steps a class rebuilds from the config."""
    actual = classes.infer_config(tokenizer.normalizer, tokenizer.pre_tokenizer)
    config = config | {k: v for k, v in actual.items() if isinstance(config.get(k), bool)}
    has_custom_code = config.pop("auto_map", None)  # which is not among the files
    name = classes.class_name(config)
    is_generic = has_custom_code or not name or classes.is_generic(name)
    if isinstance(tokenizer.pre_tokenizer, spec.ByteLevel):  # 4.57 resets it if the key is absent
        config["add_prefix_space"] = tokenizer.pre_tokenizer.add_prefix_space
    elif config.pop("add_prefix_space", None) is False:  # with it, 4.57 wants a SentencePiece model
        steps = spec.iter_steps(tokenizer.pre_tokenizer)
        is_generic = is_generic or any(isinstance(step, spec.Metaspace) for step in steps)
    if is_generic:
        for key in "add_bos_token", "add_eos_token":
            config.pop(key, None)
        return config | {"tokenizer_class": classes.GENERIC_CLASS}
    slots = templates.build_slots(tokenizer.post_processor, is_pair=False, add_special=True)
    for role, ends in ("bos", slots[:1]), ("eos", slots[-1:]):  # 4.57 makes a template of these
        ids = [slot.id for slot in ends if isinstance(slot, templates.Special)]
        config[f"add_{role}_token"] = attributes.ids.get(role) in ids
    return config
