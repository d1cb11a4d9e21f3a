"""A column of ids to text."""

import pyarrow as pa
import pyarrow.compute as pc

from arrowtok.columns import texts
from arrowtok.corpus.conversion import Converted, Totals
from arrowtok.corpus.encoding import total
from arrowtok.corpus.reading import Content
from arrowtok.errors import InputError, RowError
from arrowtok.tokenizer import Tokenizer


def _is_ids(kind: pa.DataType) -> bool:
    is_list = pa.types.is_nested(kind) and hasattr(kind, "value_type")
    return is_list and (pa.types.is_integer(kind.value_type) or pa.types.is_null(kind.value_type))


IDS = Content("lists of integers", _is_ids)


class Decoding:
    """A Converter."""

    added_row_bytes = 0

    def __init__(
        self, tok: Tokenizer, column: str, output_column: str, skip_special_tokens: bool
    ) -> None:
        if output_column == column:
            raise InputError(f"{column!r} holds the ids; choose another name with --output-column")
        self.columns = [column]
        self.metadata: dict[bytes, str] = {}
        self._tok, self._output_column, self._skip = tok, output_column, skip_special_tokens

    def convert(self, table: pa.Table, rows_before: int) -> Converted:
        ids = table[self.columns[0]]
        try:
            text = self._tok.decode(ids, skip_special_tokens=self._skip)
        except RowError as error:
            raise error.moved(place=f"column {self.columns[0]!r}") from None
        tokens = total(pc.list_value_length(ids))
        totals = Totals(len(table), len(table), texts.read(text).size, tokens)
        return Converted(table.append_column(self._output_column, text), totals)
