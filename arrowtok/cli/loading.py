"""From flags, and from what files record, to a tokenizer."""

from arrowtok.cli.terminal import tell
from arrowtok.corpus.failures import quoted
from arrowtok.corpus.record import Record, TokenizerChoice, chosen
from arrowtok.errors import ArrowtokError, InputError
from arrowtok.notices import logger
from arrowtok.sources import Source
from arrowtok.tokenizer import Tokenizer


def for_decoding(
    records: dict[str, Record], name: str | None, revision: str | None, pattern: str | None
) -> tuple[Tokenizer, TokenizerChoice]:
    if name is None and records:
        source, choice = _recorded(records, revision, pattern)
    else:
        choice = chosen(name, revision, pattern)
        source = choice.locate()
    for path, record in records.items():
        if record.tokenizer_hash != source.digest:
            # Said even under --quiet: the wrong tokenizer gives wrong text and no error.
            tell(
                f"warning: {quoted(path)} was encoded with {record.tokenizer.name!r} (hash "
                f"{record.tokenizer_hash[:12]}), but {source.name!r} has hash "
                f"{source.digest[:12]}, so the text may be wrong"
            )
            break
    return Tokenizer(source), choice


def _recorded(
    records: dict[str, Record], revision: str | None, pattern: str | None
) -> tuple[Source, TokenizerChoice]:
    (path, first), *others = records.items()
    for other_path, other in others:
        if other.tokenizer_hash != first.tokenizer_hash:
            raise InputError(
                f"{quoted(path)} and {quoted(other_path)} were encoded with different tokenizers; "
                "decode them separately, or name one with --tokenizer"
            )
    old = first.tokenizer
    choice = TokenizerChoice(old.name, revision or old.revision, pattern or old.pattern)
    try:
        source = choice.locate()
    except ArrowtokError as error:
        raise InputError(
            f"the tokenizer that {quoted(path)} records cannot be loaded, so name it with "
            f"--tokenizer ({error})"
        ) from None
    logger.warning("arrowtok: using %s, as %s records", old.name, quoted(path))
    return source, choice
