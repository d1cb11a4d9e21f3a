"""Numbers the values of the column that rows are grouped by, up to a limit."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from arrowtok.core.columns.layout import BAD_DATA, Column
from arrowtok.errors import InputTypeError
from arrowtok.kernels.arrays import Int64s

OTHERS = "(other groups)"
NULL_GROUP, OTHERS_GROUP, FIRST_NAMED_GROUP = range(3)


class Groups:
    """The first `most` values are groups of their own. All later ones share one."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._known = pa.array([], pa.large_string())

    def __len__(self) -> int:
        return FIRST_NAMED_GROUP + len(self._known)

    @property
    def names(self) -> list[str | None]:
        return [None, OTHERS, *self._known.to_pylist()]

    def number(self, values: Column) -> Int64s:
        names = _as_text(values)
        if room := self._most - len(self._known):
            distinct = pc.unique(names).drop_null()
            new = distinct.filter(pc.invert(pc.is_in(distinct, self._known)))
            self._known = pa.concat_arrays([self._known, new[:room]])
        places = pc.index_in(names, self._known)
        places = places.fill_null(OTHERS_GROUP - FIRST_NAMED_GROUP)
        numbers = np.asarray(places).astype(np.int64) + FIRST_NAMED_GROUP
        return np.where(np.asarray(names.is_null()), NULL_GROUP, numbers)


def _as_text(values: Column) -> Column:
    try:
        if pa.types.is_dictionary(values.type):  # Arrow cannot decode one of string views
            values = values.cast(pa.dictionary(pa.int64(), pa.large_string()))
        names = values.cast(pa.large_string())
        names.validate(full=True)  # Parquet's reader lets any bytes pass as a string
        return names
    except BAD_DATA as error:
        raise InputTypeError(
            f"cannot group by a column of {str(values.type)!r:.200} ({error}); choose one of text, "
            "numbers or dates with group_by=..."
        ) from None
