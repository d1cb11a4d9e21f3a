r"""Respells a tiktoken pattern (Rust's fancy-regex) in tokenizer.json's dialect, Oniguruma.

The two agree on most things and differ silently on a few: `\p{N}{1,3}+` is possessive in Rust and
a repeat of a repeat in Oniguruma, and `$` is the end of the text in one and of a line in the other.
"""

import re

from arrowtok.errors import TokenizerError

_ESCAPE = r"\\[pPxu]\{[^}]*\} | \\[pP]. | \\x\w\w | \\u\w{4} | \\."
_OUTSIDE_CLASS = re.compile(
    rf"{_ESCAPE} | \[\^?\]? | \(\?(?:<?[=!]|>|P?<\w+>|[\w-]*[:)]) | \{{\d*,?\d*\}}[+?]? | .",
    re.VERBOSE | re.DOTALL,
)
_INSIDE_CLASS = re.compile(rf"{_ESCAPE} | \[: | \[\^?\]? | -- | ~~ | .", re.VERBOSE | re.DOTALL)

_WORD = r"\p{Alphabetic}\p{M}\p{Nd}\p{Pc}\x{200C}\x{200D}"
_ESCAPES = {r"\w": f"[{_WORD}]", r"\W": f"[^{_WORD}]"}
_ANCHORS = {"^": r"\A", "$": r"\z"}
_DIFFERENT = re.compile(r"\\[bB<>ZU]|\[:|--|~~|\(\?(?!i?:)[\w-]*[:)]")


def to_oniguruma(pattern: str) -> str:
    if pattern.startswith("(?i)"):
        pattern = f"(?i:{pattern[4:]})"
    out: list[str] = []
    opened: list[int] = []  # where in `out` each open group or class began
    position = atom = classes = 0  # `atom` is where the last thing that can be repeated began
    while found := (_INSIDE_CLASS if classes else _OUTSIDE_CLASS).match(pattern, position):
        word, position = found[0], found.end()
        if _DIFFERENT.fullmatch(word):
            raise TokenizerError(
                f"`{word}` in the pattern is not supported for rank files; write it another way"
            )
        if not classes and re.fullmatch(r"\{\d.*\}\+", word):
            if opened or pattern[position : position + 1] not in ("", "|"):
                out[atom:] = ["(?>", *out[atom:], word[:-1], ")"]
            else:
                out.append(word[:-1])  # nothing follows that could make it give anything back
            continue
        atom = len(out)
        if word[0] == "[" or (word[0] == "(" and not classes):
            opened.append(atom)
            classes += word[0] == "["
        elif opened and word == ("]" if classes else ")"):
            atom = opened.pop()
            classes -= word == "]"
        out.append(_escape(word) if classes or word[0] == "\\" else _syntax(word))
    return "".join(out)


def _escape(word: str) -> str:
    if short := re.fullmatch(r"(\\[pP])(\w)|(\\x)(\w\w)", word):  # \xE9 would be a raw byte
        return f"{short[1] or short[3]}{{{short[2] or short[4]}}}"
    return _ESCAPES.get(word, word.replace(r"\u{", r"\x{"))


def _syntax(word: str) -> str:
    if re.fullmatch(r"\{\d+\}\?", word):  # lazy in Rust, which changes nothing; else optional
        return word[:-1]
    return "(?:" if re.fullmatch(r"\(\?P?<\w+>", word) else _ANCHORS.get(word, word)
