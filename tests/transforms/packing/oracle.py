"""TRL's rules, in the plainest Python."""


def packed_rows(rows, length, strategy):
    """The packed rows, and the lengths of each one's pieces (None for wrapped)."""
    rows = [row for row in rows if row]
    if strategy == "wrapped":
        return _cut([item for row in rows for item in row], length), None
    if strategy == "bfd":
        rows = [row[:length] for row in rows]
    pieces = sorted((piece for row in rows for piece in _cut(row, length)), key=len, reverse=True)
    bins = []
    for turn, piece in enumerate(pieces):
        fitting = [bin for bin in bins if bin["room"] >= len(piece)]
        if not fitting:
            bins.append({"room": length, "since": turn, "pieces": []})
        best = min(fitting or bins[-1:], key=lambda bin: (bin["room"], bin["since"]))
        best.update(room=best["room"] - len(piece), since=turn, pieces=[*best["pieces"], piece])
    return (
        [[item for piece in bin["pieces"] for item in piece] for bin in bins],
        [[len(piece) for piece in bin["pieces"]] for bin in bins],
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
