import re

import arrowtok


def our_calls(tok):
    found = re.search(r"([\d,]+) calls? went to arrowtok", arrowtok.explain(tok))
    return int(found[1].replace(",", "")) if found else 0


def described(value):
    """Equal only for equal types, order and values."""
    if hasattr(value, "items"):
        return [(key, described(item)) for key, item in value.items()]
    if hasattr(value, "dtype"):
        return type(value), value.dtype, tuple(value.shape), repr(value.tolist())
    return repr(value)


def outcome(use, tok):
    try:
        return described(use(tok))
    except BaseException as error:  # a panic is no Exception
        return type(error).__name__, str(error)
