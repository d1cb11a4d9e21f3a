"""Warnings and notices, through the logger named arrowtok. None excuses a wrong result."""

import functools
import logging

from arrowtok.util.messages import printable

# With no handler set up, Python prints warnings to stderr as bare lines.
logger = logging.getLogger("arrowtok")


def warn(message: str) -> None:
    """Logs a warning about the run's data, which commands show even with --quiet."""
    logger.warning("arrowtok: %s", printable(message), extra={"is_about_data": True})


def inform(message: str) -> None:
    """Logs a notice that is not about the data, which --quiet hides."""
    logger.warning("arrowtok: %s", printable(message))


warn_once = functools.cache(inform)  # each distinct notice is logged once in a process
