"""Which rows of the inputs a run takes: the conditions of `where`, and the keys of `exclude`."""

import hashlib
import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from arrowtok.core.columns.layout import BAD_DATA_ERRORS, Mask
from arrowtok.core.columns.texts import is_text
from arrowtok.errors import InputError, RowError
from arrowtok.kernels.arrays import Int64s
from arrowtok.pipeline import row_hashes
from arrowtok.util.messages import option

_COMPARISONS: dict[str, Callable[..., Any]] = {
    "==": pc.equal, "!=": pc.not_equal, "<": pc.less, "<=": pc.less_equal,
    ">": pc.greater, ">=": pc.greater_equal,
}  # fmt: skip
_CONDITION = re.compile(
    r"""\s*(?P<column>(?:"[^"]*"|[^<>=!"])+?)\s*(?P<operator>[<>=!]=|[<>=])\s*"""
    r"""(?:'(?P<single>[^']*)'|"(?P<double>[^"]*)"|(?P<bare>[^\s<>=!'"]+))\s*"""
)
_NUMBER = r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?"
_WORDS = {"true": True, "false": False, "null": None}
EXACT_FLOATS = 1 << 53


class Condition(NamedTuple):
    """One comparison of a column with a value, such as `score >= 3`."""

    column: str
    operator: str
    value: str | float | bool | None

    @classmethod
    def parse(cls, text: str) -> Self:
        if not (parts := _CONDITION.fullmatch(text)):
            raise InputError(
                f"{option('where', text)} is not one COLUMN OP VALUE, such as 'score >= 3', with "
                f"an OP of {' '.join(_COMPARISONS)}; quote a value that has spaces, and give each "
                "condition on its own"
            )
        operator, bare = parts["operator"], parts["bare"]
        value: Any = parts["single"] or parts["double"] or ""
        if bare:
            value = _WORDS.get(bare.lower(), bare)
        if bare and re.fullmatch(_NUMBER, bare):
            value = int(bare) if re.fullmatch(r"[-+]?[0-9]{1,30}", bare) else float(bare)
        if isinstance(value, bool | None) and operator not in ("=", "==", "!="):
            raise InputError(f"{option('where', text)} needs == or != for {bare}")
        return cls(parts["column"], "==" if operator == "=" else operator, value)

    def evaluate(self, column: pa.ChunkedArray) -> Mask:
        """Tests each row of a column. As in SQL, a null meets no condition but `== null`."""
        value = self.value
        try:
            if pa.types.is_dictionary(column.type):
                column = column.cast(column.type.value_type)
            if is_text(column.type):
                column = column.cast(pa.large_string())
            if is_text(column.type) and not isinstance(value, str):
                column, value = self._parse_texts(column)
            if value is None:
                return np.asarray(column.is_null(nan_is_null=True)) == (self.operator == "==")
            # 0.3 is then the same number as it is in the column, and a date is one too.
            is_cast = pa.types.is_floating(column.type) or pa.types.is_temporal(column.type)
            is_cast &= isinstance(value, str) == pa.types.is_temporal(column.type)
            scalar = pa.scalar(value).cast(column.type) if is_cast else pa.scalar(value)
            found = _COMPARISONS[self.operator](column, scalar)
        except (*BAD_DATA_ERRORS, OverflowError):
            raise InputError(
                f"column {self.column!r} is {column.type!s:.100}, so {option('where')} cannot "
                f"compare it with {self.value!r}; correct the condition"
            ) from None
        return np.asarray(found.fill_null(False))

    def _parse_texts(self, texts: pa.ChunkedArray) -> tuple[pa.ChunkedArray, Any]:
        """Makes a column of text, as in a CSV, comparable with the value. A blank is null."""
        texts, value = pc.utf8_trim_whitespace(texts), self.value
        texts = pc.if_else(pc.equal(texts, ""), None, texts)
        is_ordering = self.operator not in ("==", "!=")
        if not isinstance(value, int | float):
            return texts, value
        if isinstance(value, bool) or (abs(value) >= EXACT_FLOATS and not is_ordering):
            return pc.utf8_lower(texts), json.dumps(value)
        is_number = pc.match_substring_regex(texts, f"^{_NUMBER}$")
        if is_ordering and (row := pc.index(is_number, False).as_py()) >= 0:
            text = texts[row].as_py()
            problem = f"{text!r:.40} is not a number, so {option('where')} cannot compare it"
            raise RowError(row, problem, f"column {self.column!r}")
        return pc.if_else(is_number, texts, "nan").cast(pa.float64()), value


@dataclass(frozen=True)
class Filter:
    """Keeps the rows that meet every condition, and whose key is not excluded."""

    conditions: tuple[Condition, ...] = ()
    key_column: str | None = None
    excluded: Int64s = field(default_factory=lambda: np.empty(0, np.int64))  # sorted hashes
    nested: tuple[str, ...] = ()  # those of its columns that are fields within an input column

    @property
    def columns(self) -> list[str]:
        names = [*(condition.column for condition in self.conditions), self.key_column]
        return list(dict.fromkeys(filter(None, names)))

    def settings(self) -> dict[str, Any]:
        """What decides the kept rows, as JSON values for the plan."""
        settings: dict[str, Any] = {}
        if self.conditions:
            settings["where"] = sorted(f"{c} {op} {json.dumps(v)}" for c, op, v in self.conditions)
        if self.key_column:
            digest = hashlib.sha256(self.excluded.data).hexdigest()[:16]
            settings["exclude"] = f"{len(self.excluded)} of {self.key_column} ({digest})"
        return settings

    def kept_rows(self, table: pa.Table) -> Int64s:
        is_kept = np.ones(len(table), bool)
        for condition in self.conditions:
            is_kept &= condition.evaluate(table[condition.column])
        if self.key_column and len(self.excluded):
            keys = row_hashes.hash_keys(table[self.key_column], self.key_column)
            places = np.minimum(self.excluded.searchsorted(keys), len(self.excluded) - 1)
            is_kept &= self.excluded[places] != keys
        return np.flatnonzero(is_kept)
