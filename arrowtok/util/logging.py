"""The few things that arrowtok tells a user unasked. None of them excuses a wrong result."""

import functools
import logging

from arrowtok.util.messages import printable

# With no handler set up, Python prints warnings to stderr as bare lines.
logger = logging.getLogger("arrowtok")

DEFAULT_TOKENIZER = "openai-community/gpt2"  # whoever falls back on it says so


def warn(message: str) -> None:
    """Logs a fact about this run's data, which the commands show even under --quiet."""
    logger.warning("arrowtok: %s", printable(message), extra={"is_about_data": True})


def inform(message: str) -> None:
    """Logs any other fact."""
    logger.warning("arrowtok: %s", printable(message))


warn_once = functools.cache(inform)
