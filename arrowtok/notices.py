"""The few things that arrowtok tells a user unasked, each once per process."""

import functools
import logging

# With no handler set up, Python prints warnings to stderr as bare lines.
logger = logging.getLogger("arrowtok")

DEFAULT_TOKENIZER = "openai-community/gpt2"  # whoever falls back on it says so


@functools.cache
def say_once(message: str) -> None:
    logger.warning("arrowtok: %s", message)


def printable(text: str) -> str:
    """One line that cannot steer a terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def amount(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
