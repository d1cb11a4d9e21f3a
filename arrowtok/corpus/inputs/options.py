"""What the user may say about how files are read."""

import codecs

import msgspec

from arrowtok.errors import InputError

FORMATS = ("parquet", "arrow", "jsonl", "json", "csv", "tsv", "text")
DOCUMENT_UNITS = ("line", "paragraph", "file")
NUMBERS = ("header_line", "max_row_bytes", "max_expansion", "scan_bytes")
USUAL_ROW_BYTES = 128 << 20
USUAL_EXPANSION = 200
USUAL_SCAN_BYTES = 128 << 20


class ReadOptions(msgspec.Struct, frozen=True, kw_only=True):
    """None leaves a choice to each file's name and first bytes, and a limit at its default."""

    input_format: str | None = None
    encoding: str | None = None
    # CSV and TSV
    delimiter: str | None = None
    quoting: bool = True
    header_line: int | None = None
    column_names: tuple[str, ...] | None = None
    # Plain text
    document_per: str | None = None
    separator: str | None = None
    # Limits
    max_row_bytes: int | None = None
    max_expansion: int | None = None
    scan_bytes: int | None = None  # of JSON, read ahead to learn its keys

    def __post_init__(self) -> None:
        for name, choices in [("input_format", FORMATS), ("document_per", DOCUMENT_UNITS)]:
            if (value := getattr(self, name)) not in (None, *choices):
                raise InputError(f"{name}={value!r} is not one of: {', '.join(choices)}")
        for name in NUMBERS:
            value = getattr(self, name)
            if value is not None and (not isinstance(value, int) or value < 1):
                raise InputError(f"{name}={value!r} is not a positive integer")
        for name in "encoding", "delimiter", "separator":
            if not isinstance(value := getattr(self, name), str | None):
                raise InputError(f"{name}={value!r:.60} is not a str")
        if self.encoding is not None:
            _check_encoding(self.encoding)
        if (mark := self.delimiter) is not None and (len(mark.encode()) != 1 or mark in '"\r\n\0'):
            raise InputError(
                f"delimiter={mark!r} must be one ASCII character, and not a quote or a line break"
            )
        if self.separator == "":
            raise InputError("separator='' cannot divide anything; give the text between documents")
        if self.separator and self.document_per:
            raise InputError("pass only one of separator= and document_per=")
        if isinstance(self.column_names, str):
            raise InputError("column_names= takes a list of names, not one string")

    @property
    def row_limit(self) -> int:
        return self.max_row_bytes or USUAL_ROW_BYTES

    @property
    def expansion_limit(self) -> int:
        return self.max_expansion or USUAL_EXPANSION

    @property
    def scan_limit(self) -> int:
        return self.scan_bytes or USUAL_SCAN_BYTES


def _check_encoding(name: str) -> None:
    try:
        "a".encode(name)  # unlike a look-up, this refuses codecs such as base64
        codecs.getincrementaldecoder(name)
    except (LookupError, ValueError):
        raise InputError(
            f"encoding={name!r} is unknown; use a name such as utf-8, cp1252 or shift_jis"
        ) from None
