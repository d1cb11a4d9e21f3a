"""Where the pickles of 0.1.0 look for classes that have since moved. Nothing else imports this."""

import sys
from typing import Any

from arrowtok.hook.packing import _Step, pack
from arrowtok.options import Options
from arrowtok.packing.report import PackReport
from arrowtok.packing.tables import Packing

__all__ = ["ChatOptions", "PackReport", "Packing", "_Step", "pack"]


class ChatOptions(Options):
    def __setstate__(self, old: dict[str, Any]) -> None:
        plain, columns, variables = map(old.pop, ["encoding", "named_columns", "variables"])
        options = plain.replace(**old, **dict(columns), chat_template_kwargs=variables)
        vars(self).update(vars(options))
        object.__setattr__(self, "__class__", Options)


for _name in (
    "chat",
    "chat.options",
    "packing",
    "packing.batches",
    "packing.report",
    "packing.tables",
):
    sys.modules[f"{__name__}.{_name}"] = sys.modules[__name__]
__path__: list[str] = []  # so that Python takes it for a package
