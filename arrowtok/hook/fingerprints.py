"""`datasets` knows a file in `fn_kwargs` only by its name, and would serve the ids of its past.

So the pickle of our function, which is hashed at that moment, takes in the file's content.
"""

import contextlib
import hashlib
import os
from typing import Any

from arrowtok.chat.options import template_in
from arrowtok.errors import ArrowtokError
from arrowtok.hook import undocumented
from arrowtok.loading import remembered
from arrowtok.notices import warn_once


def named_contents() -> tuple[str, ...]:
    """Nothing, unless `map` is taking a fingerprint and its keywords name files."""
    keywords, contents = undocumented.keywords_being_hashed(), []
    with contextlib.suppress(ArrowtokError):  # the call will say what is wrong
        if isinstance(name := keywords.get("tokenizer"), str | os.PathLike):
            source = remembered(name).source
            contents += [source.digest.encode(), source.chat]
        if template := template_in(keywords.get("chat_template")):
            contents.append(template.encode())
    return tuple(hashlib.sha256(content).hexdigest() for content in contents)


def warn_if_unseen(tokenizer: Any) -> None:
    """A path in a wrapper's code, or in a `partial`, is beyond our reach."""
    if isinstance(tokenizer, str | os.PathLike) and os.path.exists(tokenizer):  # noqa: PTH110
        call = undocumented.running_map()
        if call and not call.is_stream and (call.keywords or {}).get("tokenizer") != tokenizer:
            warn_once(
                f"the cache of datasets knows {os.fspath(tokenizer)!r} only by its name, and "
                "will not notice an edit; pass arrowtok.load(...) in its place"
            )
