"""Keeps the cache of `datasets` from serving the ids of a tokenizer or template that has changed.

It knows a file or a Hub id only by its name. So the pickle of our function, which it hashes, takes
in the content of what the keywords name. What the hash cannot reach is refused, and never cached.
"""

import contextlib
import hashlib
import os
import secrets
import threading
from collections.abc import Iterator
from typing import Any

from arrowtok.core.encoder import Encoder
from arrowtok.core.load import remembered
from arrowtok.core.options.groups import Options
from arrowtok.errors import ArrowtokError, InputError
from arrowtok.integrations.datasets import undocumented
from arrowtok.loading import Source, locate
from arrowtok.loading.chat_templates import is_jinja
from arrowtok.transforms.chat.options import template_in

_checked = threading.local()


def named_contents(function: object = None) -> tuple[str, ...]:
    """Nothing, unless a fingerprint is being taken. `function` has a default tokenizer."""
    if undocumented.is_hashing_blindly():
        return (secrets.token_hex(),)
    if not (hashing := undocumented.running_hash()):
        return ()
    names = [each["tokenizer"] for each in hashing.keywords if each.get("tokenizer") is not None]
    if not names and function and function is hashing.function:
        names = [None]
    try:
        sources = [
            remembered(name, refresh=hashing.is_fingerprint).source
            for name in names
            if isinstance(name, str | os.PathLike | None)
        ]
        templates = [template_in(each.get("chat_template")) for each in hashing.keywords]
    except ArrowtokError:  # the call will say what is wrong, and no cache may answer for it
        return (secrets.token_hex(),)
    return *map(_digest, sources), *map(_digest, filter(None, templates))


def require_fingerprinted(encoder: Encoder, options: Options, batch: Any, is_default: bool) -> None:
    """A wrapper may hold a name in its code, or be hashed by its own name alone.

    The default tokenizer is a constant of arrowtok's, so no fingerprint needs to hold it.
    """
    run = undocumented.run_of(batch)
    if run is None:
        return
    if getattr(_checked, "run", None) is not run:
        _checked.run, _checked.digests, _checked.passed = run, _fingerprinted(), set()
    source, template = encoder.source, options["chat_template"]
    if (
        _checked.digests is None
        or (key := (source, source.chat, template, is_default)) in _checked.passed
    ):
        return
    if not is_default and _digest(source) not in _checked.digests:
        raise _refusal(f"the tokenizer {source.name!r}", "tokenizer")
    if template and is_jinja(template) and _digest(template) not in _checked.digests:
        raise _refusal("the chat template", "chat_template")
    _checked.passed.add(key)


def _fingerprinted() -> set[str] | None:
    """The digests of what the running `map` has hashed. None if there is nothing to check."""
    call = undocumented.running_map()
    if not call or call.is_direct or not call.is_cached:
        return None
    objects = undocumented.hashed_objects(call.hashed)
    return None if objects is None else set(_digests(objects))


def _digests(objects: list[Any]) -> Iterator[str]:
    for each in objects:
        if isinstance(each, Source):
            yield _digest(each)
        elif isinstance(each, str):
            yield _digest(each) if is_jinja(each) else each
        elif type(each).__module__ == "tokenizers" or hasattr(type(each), "backend_tokenizer"):
            with contextlib.suppress(ArrowtokError):
                yield _digest(locate(each))


def _digest(content: Source | str) -> str:
    if isinstance(content, Source):
        return hashlib.sha256(content.digest.encode() + content.chat).hexdigest()
    return hashlib.sha256(content.encode(errors="surrogatepass")).hexdigest()


def _refusal(what: str, keyword: str) -> InputError:
    loaded = "arrowtok.load(...)" if keyword == "tokenizer" else "pathlib.Path(...).read_text()"
    return InputError(
        f"the cache of datasets cannot see {what} in this function, and would serve old ids after "
        f"a change to it; take it as an argument, and give map fn_kwargs={{{keyword!r}: {loaded}}}"
    )
