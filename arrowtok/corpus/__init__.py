"""Runs over files, in bounded memory. `api.execute` shows a whole one."""

import sys

from arrowtok import errors

sys.modules[f"{__name__}.atomic"] = errors  # where the pickles of 0.1.0 look for one of them
