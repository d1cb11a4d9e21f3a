"""Says and counts the files that a run leaves out, or may read twice."""

from collections import Counter
from pathlib import PurePath

from arrowtok import formats
from arrowtok.errors import StorageError
from arrowtok.notices import warn
from arrowtok.storage import copies
from arrowtok.storage.listing import HIDDEN, PAPERS, Entry, Listing, files_under, some


def without_repeats(listing: Listing, counts: Counter[str]) -> list[Entry]:
    twins = copies.twins(listing.entries, formats.by_name)
    left_out = set(twins)
    entries = (
        [entry for entry in listing.entries if entry not in left_out] if twins else listing.entries
    )
    for reason, skipped in listing.skipped.items():
        if reason in (HIDDEN, PAPERS):
            skipped = [entry for entry in skipped if _may_be_data(entry, entries)]
        told(skipped, "files_skipped", f"skipping {{}}; {reason} are read only if named", counts)
    told(
        twins,
        "files_skipped",
        "skipping {}, as a copy of a file beside it; name it to read it too",
        counts,
    )
    told(
        listing.overlapping, "files_overlapping", "the inputs overlap; reading {} only once", counts
    )
    told(
        listing.doubled,
        "files_read_twice",
        "reading {} again, as it is named again",
        counts,
    )
    return entries


def tell_of_doubts(entries: list[Entry], is_format_given: bool, counts: Counter[str]) -> None:
    """About the files that are read."""
    told(
        copies.namesakes(entries),
        "files_perhaps_twice",
        "reading {}, which may repeat another input, by its name or a link; a glob leaves it out",
        counts,
    )
    found = [entry for entry in entries if not entry.is_named and not is_format_given]
    plain = [entry for entry in found if formats.by_name(entry.name) == "text"]
    if len(plain) < len(found):
        told(
            plain,
            "files_perhaps_notes",
            "reading {} as data too; a glob such as '*.parquet' leaves it out",
            counts,
        )


def told(entries: list[Entry], name: str, saying: str, counts: Counter[str]) -> None:
    if entries:
        counts[name] += len(entries)
        warn(saying.format(some(entries)))


def _may_be_data(entry: Entry, data: list[Entry]) -> bool:
    """A README.md is a dataset's card, unless the data is Markdown too."""
    if entry.is_folder:
        try:
            return any(_may_be_data(file, data) for file in files_under(entry))
        except StorageError:
            return True
    if PurePath(entry.name).suffix.lower() == ".md":
        return any(other.name.lower().endswith(".md") for other in data)
    return formats.by_name(entry.name) is not None
