"""TRL's rules, in the plainest Python."""


def packed_rows(rows, length, strategy):
    """The packed rows, and the lengths of each one's segments (None for wrapped)."""
    rows = [row for row in rows if row]
    if strategy == "wrapped":
        return _cut([item for row in rows for item in row], length), None
    if strategy == "bfd":
        rows = [row[:length] for row in rows]
    segments = sorted(
        (segment for row in rows for segment in _cut(row, length)), key=len, reverse=True
    )
    bins = []
    for turn, segment in enumerate(segments):
        fitting = [bin for bin in bins if bin["room"] >= len(segment)]
        if not fitting:
            bins.append({"room": length, "since": turn, "segments": []})
        best = min(fitting or bins[-1:], key=lambda bin: (bin["room"], bin["since"]))
        best.update(
            room=best["room"] - len(segment), since=turn, segments=[*best["segments"], segment]
        )
    return (
        [[item for segment in bin["segments"] for item in segment] for bin in bins],
        [[len(segment) for segment in bin["segments"]] for bin in bins],
    )


def packed_columns(columns, length, strategy):
    packed = {name: packed_rows(rows, length, strategy)[0] for name, rows in columns.items()}
    if strategy != "wrapped":
        packed["seq_lengths"] = packed_rows(next(iter(columns.values())), length, strategy)[1]
    return packed


def numbered_rows(lengths):
    """Rows in which no token occurs twice. A length of None gives a null row."""
    numbers = iter(range(1 << 31))
    return [None if n is None else [next(numbers) for _ in range(n)] for n in lengths]


def _cut(items, length):
    return [items[start : start + length] for start in range(0, len(items), length)]
