"""The private API through which `datasets` takes fingerprints. private_api.py gives the rules."""

import functools
import io
import sys
from collections.abc import Mapping
from types import FrameType, ModuleType
from typing import Any, NamedTuple

from arrowtok.integrations.datasets.private_api import passes_check

_FINGERPRINT = "datasets.fingerprint"
_PICKLER = "datasets.utils._dill"


class RunningHash(NamedTuple):
    """What `datasets` is hashing for one `map`."""

    function: Any  # what `map` was given, without any `partial` around it
    keywords: list[Mapping[str, Any]]  # `fn_kwargs`, and those of each `partial` being pickled
    is_fingerprint: bool  # rather than `hashed_objects`


def running_hash() -> RunningHash | None:
    """Finds the hash that `datasets` is taking in this thread. Call it from a `__reduce__`."""
    keywords = {}  # by identity, since several frames hold the same object
    frame: FrameType | None = sys._getframe(1)
    while frame:
        module = frame.f_globals.get("__name__", "")
        if module == _PICKLER and isinstance(obj := frame.f_locals.get("obj"), functools.partial):
            keywords[id(obj)] = obj.keywords
        # In this module, it is the frame of `hashed_objects` that has `transform_args`.
        elif module in (_FINGERPRINT, __name__) and "transform_args" in frame.f_locals:
            arguments = frame.f_locals["transform_args"]
            function = arguments.get("function")
            return RunningHash(
                getattr(function, "func", function),
                [*keywords.values(), arguments.get("fn_kwargs") or {}],
                is_fingerprint=module == _FINGERPRINT,
            )
        frame = frame.f_back
    return None


def hashed_objects(transform_args: Mapping[str, Any]) -> list[Any] | None:
    """Lists all that a fingerprint of these arguments covers. None if it is random or unknown."""
    objects: list[Any] = []

    def visit(obj: Any) -> str | None:
        objects.append(obj)
        # Outside site-packages, dill would go on into all that our modules have loaded since.
        is_ours = isinstance(obj, ModuleType) and obj.__name__.split(".")[0] == "arrowtok"
        return obj.__name__ if is_ours else None

    pickler_class = getattr(sys.modules.get(_PICKLER), "Pickler", None)
    if pickler_class is None or not passes_check(_hashes_are_visible):
        return None
    try:
        for argument in transform_args.values():
            pickler = pickler_class(io.BytesIO(), recurse=True)
            pickler.persistent_id = visit
            pickler.dump(argument)
    except Exception:  # `datasets` then draws a fingerprint at random, and notes that it did
        if getattr(sys.modules.get(_FINGERPRINT), "fingerprint_warnings", True):
            return None
    return objects


def may_miss_hash() -> bool:
    """Whether `datasets` may be taking a hash that `running_hash` cannot see."""
    frame: FrameType | None = sys._getframe(1)
    while frame and not frame.f_globals.get("__name__", "").startswith("datasets."):
        frame = frame.f_back
    return frame is not None and not passes_check(_hashes_are_visible)


def _hashes_are_visible(dataset: Any) -> bool:
    """Checks that `running_hash` sees the function and the keywords of a `map`."""
    seen: list[RunningHash | None] = []

    class Spy:
        def __call__(self, row: Any, **keywords: Any) -> None:
            pass

        def __reduce__(self) -> tuple[Any, ...]:
            seen.append(running_hash())
            return int, ()

    dataset.map(functools.partial(spy := Spy(), first=1), fn_kwargs={"second": 2})
    expected = RunningHash(spy, [{"first": 1}, {"second": 2}], is_fingerprint=True)
    return expected in seen
