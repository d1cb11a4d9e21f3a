r"""Translates a tiktoken pattern (Rust's fancy-regex) to tokenizer.json's dialect, Oniguruma.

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
_UNSUPPORTED = re.compile(r"\\[bB<>ZU]|\[:|--|~~|\(\?(?!i?:)[\w-]*[:)]")


def to_oniguruma(pattern: str) -> str:
    """Rewrites the pattern so that it matches the same text, or refuses it."""
    if pattern.startswith("(?i)"):
        pattern = f"(?i:{pattern[4:]})"
    out: list[str] = []
    opened: list[int] = []  # where in `out` each open group or class began
    atom = 0  # where in `out` the last thing that can be repeated began
    position = class_depth = 0
    while matched := (_INSIDE_CLASS if class_depth else _OUTSIDE_CLASS).match(pattern, position):
        lexeme, position = matched[0], matched.end()
        if _UNSUPPORTED.fullmatch(lexeme):
            raise TokenizerError(
                f"`{lexeme}` in the pattern is not supported for rank files; write it another way"
            )
        if not class_depth and re.fullmatch(r"\{\d.*\}\+", lexeme):
            if opened or pattern[position : position + 1] not in ("", "|"):
                out[atom:] = ["(?>", *out[atom:], lexeme[:-1], ")"]
            else:
                out.append(lexeme[:-1])  # nothing follows that could make it give anything back
            continue
        atom = len(out)
        if lexeme[0] == "[" or (lexeme[0] == "(" and not class_depth):
            opened.append(atom)
            class_depth += lexeme[0] == "["
        elif opened and lexeme == ("]" if class_depth else ")"):
            atom = opened.pop()
            class_depth -= lexeme == "]"
        translate = _translate_escape if class_depth or lexeme[0] == "\\" else _translate_syntax
        out.append(translate(lexeme))
    return "".join(out)


def _translate_escape(lexeme: str) -> str:
    if short := re.fullmatch(r"(\\[pP])(\w)|(\\x)(\w\w)", lexeme):  # \xE9 would be a raw byte
        return f"{short[1] or short[3]}{{{short[2] or short[4]}}}"
    return _ESCAPES.get(lexeme, lexeme.replace(r"\u{", r"\x{"))


def _translate_syntax(lexeme: str) -> str:
    if re.fullmatch(r"\{\d+\}\?", lexeme):  # lazy in Rust, which changes nothing; else optional
        return lexeme[:-1]
    return "(?:" if re.fullmatch(r"\(\?P?<\w+>", lexeme) else _ANCHORS.get(lexeme, lexeme)
