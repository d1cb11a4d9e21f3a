"""What is dropped, skipped, read twice or in doubt: the name of each count, and how it is said.

Stages only count. Counts add up over workers and reruns, into the summary and the manifest, and
are said once at the end. In a name such as messages_dropped.system, the role follows the dot.
"""

from collections.abc import Mapping

from arrowtok.notices import warn, warn_once

# Rows that 0.1.0 gave otherwise. This count is never shown: it keeps a folder from holding both.
MENDED = "mended"

SAYINGS = {
    "rows_without_labels": "{n} rows have nothing to learn",
    "rows_too_short": "left out {n} rows with fewer tokens than --min-tokens",
    "blank_files": "skipped {n} files with no text",
    "title_lines": "skipped {n} lines above a CSV header; --header-line names another line",
    "headers_dropped": "dropped {n} rows that repeat a CSV header",
    "rows_like_header": "kept {n} rows that look like the header of a CSV with one column",
    "rows_within_quotes": "{n} lines look like rows, but are within quotes and so a part of "
    "another row; if quotes are ordinary characters there, pass --no-quoting",
    "streams_without_end": "{n} Arrow streams have no end marker, so they may be cut short",
}


def tell_counts(counts: Mapping[str, float]) -> None:
    for name, count in counts.items():
        if count and (saying := _saying(name, f"{count:,}")):
            warn(saying)


def tell_kinds(counts: Mapping[str, float]) -> None:
    """For a batch in memory, which cannot know the total: each kind once in a process."""
    for name, count in counts.items():
        if count and (saying := _saying(name, "some")):
            warn_once(saying)


def _saying(name: str, count: str) -> str:
    kind, _, role = name.partition(".")
    return SAYINGS.get(kind, "").format(n=count, role=role)
