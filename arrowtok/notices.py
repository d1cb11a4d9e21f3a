"""The few things that arrowtok tells a user unasked, each once per process."""

import functools
import logging

# With no handler set up, Python prints warnings to stderr as bare lines.
logger = logging.getLogger("arrowtok")

DEFAULT_TOKENIZER = "openai-community/gpt2"  # whoever falls back on it says so


@functools.cache
def say_once(message: str) -> None:
    logger.warning("arrowtok: %s", message)
