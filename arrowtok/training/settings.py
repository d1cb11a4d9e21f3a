"""The keywords that prepare ids for a trainer, checked against each other and the tokenizer."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from arrowtok.columns.tables import SOURCE_ROW
from arrowtok.errors import InputError
from arrowtok.notices import logger
from arrowtok.options import Options
from arrowtok.training.chat.options import ChatOptions
from arrowtok.training.files.flat import Flat
from arrowtok.training.files.ids import IDS, IdType
from arrowtok.training.files.megatron import Megatron
from arrowtok.training.packing.tables import SEQ_LENGTHS, Packing, Strategy, checked_count

# The types that each format can hold, narrowest first. The last is the usual wide one.
ID_TYPES: dict[str, tuple[IdType, ...]] = {
    "megatron": ("uint16", "int32"),
    "bin": ("uint16", "int32", "uint32"),
}


@dataclass(frozen=True)
class TrainingSettings:
    pack: int | None = None
    pack_strategy: Strategy | None = None
    dtype: IdType | None = None
    llmc_header: bool = False
    eos_first: bool = False
    ids_only: bool = False

    def check(self, format: str, options: Options | ChatOptions) -> None:
        """Needs no tokenizer, so it can come first."""
        shaping = options if isinstance(options, Options) else options.encoding
        is_padded = shaping.padding_strategy != "do_not_pad"
        ends_in_eos = isinstance(options, Options) and options.append_eos and not is_padded
        types = ID_TYPES.get(format, ())
        faults = {
            "pack_strategy=... needs pack=...": self.pack_strategy and self.pack is None,
            "pack=... fills rows with text, so it cannot go with padding=...": (
                self.pack is not None and is_padded
            ),
            "dtype=... and ids_only=True need format=megatron or format=bin": (
                (self.dtype or self.ids_only) and not types
            ),
            "llmc_header=True and eos_first=True need format=bin": (
                (self.llmc_header or self.eos_first) and format != "bin"
            ),
            f"format={format} takes a dtype=... of {' or '.join(types)}, not {self.dtype!r:.60}": (
                self.dtype is not None and self.dtype not in types
            ),
            "llm.c's header allows dtype=uint16 or dtype=uint32": (
                self.llmc_header and self.dtype == "int32"
            ),
            "eos_first=True needs append_eos=True, and rows that are neither packed nor padded": (
                self.eos_first and (not ends_in_eos or self.pack is not None)
            ),
        }
        for message, applies in faults.items():
            if applies:
                raise InputError(message)

    @property
    def packing(self) -> Packing | None:
        if self.pack is None:
            return None
        return Packing(checked_count("pack", self.pack), self.pack_strategy or "bfd")

    def trainer_format(self, format: str, vocab_size: int) -> Megatron | Flat:
        """`format` is a key of ID_TYPES."""
        narrow, *_, wide = ID_TYPES[format]
        largest = vocab_size - 1
        dtype = self.dtype or (narrow if largest <= np.iinfo(narrow).max else wide)
        if largest > np.iinfo(dtype).max:
            raise InputError(
                f"the tokenizer has ids up to {largest:,}, which do not fit in {dtype}; "
                f"pass dtype={wide}"
            )
        if format == "megatron":
            return Megatron(dtype)
        return Flat(dtype, self.llmc_header, self.eos_first)

    def written_columns(
        self, format: str, passing: Sequence[str], made: Sequence[str]
    ) -> list[str]:
        """Which of the input's columns and the new ones go on to packing and to the file.

        The loss of a column that was asked for must be agreed to; any other is announced.
        """
        if format not in ID_TYPES and self.pack is None:
            return [*passing, *made]
        kept = [name for name in made if name != SOURCE_ROW]
        lost = [name for name in (*passing, *made) if name not in kept]
        if format in ID_TYPES:
            if (extra := [name for name in kept if name != IDS]) and not self.ids_only:
                raise InputError(
                    f"format={format} holds only {IDS}, so {_listed(extra)} would be lost; "
                    "pass format=parquet to keep all, or ids_only=True to write the ids alone"
                )
            kept = [IDS]
            lost += [SEQ_LENGTHS] if self.packing and self.packing.strategy != "wrapped" else []
        if lost and not self.ids_only:
            holder = f"the {format} format holds" if format in ID_TYPES else "packed rows hold"
            logger.warning("arrowtok: %s only tokens, and not %s", holder, _listed(lost))
        return kept


def _listed(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names))
