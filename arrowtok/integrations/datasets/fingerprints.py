"""Keeps the cache of `datasets` from serving the ids of a tokenizer or template that has changed.

`datasets` knows a file or a Hub id only by its name. So the pickle of our function, which it
hashes, includes the content of what the keywords name. What the hash cannot reach is refused.
"""

import contextlib
import hashlib
import os
import secrets
import threading
from collections.abc import Iterator
from typing import Any

from arrowtok.core.encoder import Encoder
from arrowtok.core.load import load_cached
from arrowtok.core.options.groups import ChatOptions
from arrowtok.errors import ArrowtokError, InputError
from arrowtok.integrations.datasets import private_api, private_hashing
from arrowtok.loading import Source, load_source
from arrowtok.loading.tokenizer_metadata import is_jinja
from arrowtok.transforms.chat.options import read_template

_checked = threading.local()


def digests_for_fingerprint(function: object = None) -> tuple[str, ...]:
    """Digests of the tokenizers and templates that a `map` names, while it is being hashed.

    If `function` is the one being mapped and no tokenizer is named, the default tokenizer counts.
    """
    if private_hashing.may_miss_hash():
        return (secrets.token_hex(),)
    if not (hashing := private_hashing.running_hash()):
        return ()
    names = [kw["tokenizer"] for kw in hashing.keywords if kw.get("tokenizer") is not None]
    if not names and function and function is hashing.function:
        names = [None]
    try:
        sources = [
            load_cached(name, refresh=hashing.is_fingerprint).source
            for name in names
            if isinstance(name, str | os.PathLike | None)
        ]
        templates = [read_template(kw.get("chat_template")) for kw in hashing.keywords]
    except ArrowtokError:  # the call will say what is wrong, and no cache may answer for it
        return (secrets.token_hex(),)
    return *map(_digest, sources), *map(_digest, filter(None, templates))


def check_fingerprinted(
    encoder: Encoder, options: ChatOptions, batch: Any, is_default: bool
) -> None:
    """Refuses a cached `map` whose fingerprint does not cover the tokenizer or the template.

    A wrapper may hold a name in its code, or be hashed by its own name alone. The default tokenizer
    is a constant of arrowtok's, so no fingerprint needs to cover it.
    """
    run = private_api.run_key(batch)
    if run is None:
        return
    if getattr(_checked, "run", None) is not run:
        _checked.run, _checked.digests, _checked.passed = run, _hashed_digests(), set()
    source, template = encoder.source, options["chat_template"]
    key = source, source.chat, template, is_default
    if _checked.digests is None or key in _checked.passed:
        return
    if not is_default and _digest(source) not in _checked.digests:
        raise _unhashed_error(f"the tokenizer {source.name!r}", "tokenizer")
    if (
        isinstance(template, str)
        and is_jinja(template)
        and _digest(template) not in _checked.digests
    ):
        raise _unhashed_error("the chat template", "chat_template")
    _checked.passed.add(key)


def _hashed_digests() -> set[str] | None:
    """The digests of what the running `map` has hashed. None if there is nothing to check."""
    call = private_api.running_map()
    if not call or call.is_direct or not call.is_cached:
        return None
    objects = private_hashing.hashed_objects(call.hashed)
    return None if objects is None else set(_digests(objects))


def _digests(objects: list[Any]) -> Iterator[str]:
    for obj in objects:
        if isinstance(obj, Source):
            yield _digest(obj)
        elif isinstance(obj, str):
            yield _digest(obj) if is_jinja(obj) else obj
        elif type(obj).__module__ == "tokenizers" or hasattr(type(obj), "backend_tokenizer"):
            with contextlib.suppress(ArrowtokError):
                yield _digest(load_source(obj))


def _digest(content: Source | str) -> str:
    if isinstance(content, Source):
        return hashlib.sha256(content.digest.encode() + content.chat).hexdigest()
    return hashlib.sha256(content.encode(errors="surrogatepass")).hexdigest()


def _unhashed_error(what: str, keyword: str) -> InputError:
    loaded = "arrowtok.load(...)" if keyword == "tokenizer" else "pathlib.Path(...).read_text()"
    return InputError(
        f"the cache of datasets cannot see {what} in this function, and would serve old ids after "
        f"a change to it; take it as an argument, and give map fn_kwargs={{{keyword!r}: {loaded}}}"
    )
