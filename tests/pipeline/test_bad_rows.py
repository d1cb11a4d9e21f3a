import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from arrowtok import ArrowtokError
from arrowtok.pipeline.conversions import Encoding
from tests.pipeline.folders import (
    ROWS,
    encode,
    is_whole,
    jsonl,
    manifest_of,
    table_in,
)
from tests.support import reference_ids


def with_invalid_text(rows, bad):
    texts = [b"caf\xe9" if row in bad else b"row %d" % row for row in range(rows)]
    pq.write_table(
        pa.table({"id": range(rows), "text": pa.array(texts).view(pa.string())}), "in.parquet"
    )
    return "in.parquet"


def rejected(summary):
    place = Path(summary.rejected)
    files = sorted(place.iterdir()) if place.is_dir() else [place]
    return [json.loads(line) for file in files for line in file.read_text().splitlines()]


def test_the_default_names_the_line():
    with pytest.raises(ArrowtokError, match=r"'in\.jsonl', line 101: .*on_error='skip'"):
        encode(jsonl(rows=[*ROWS[:100], "{broken", *ROWS[100:]]))


@pytest.mark.parametrize("output", ["out", "out.parquet"])
@pytest.mark.parametrize("on_error", ["skip", "null"])
def test_every_bad_row_is_counted_and_recorded(output, on_error):
    lines, rows = {0, 1, 70, len(ROWS) - 1}, {0, 5, 6, 19}
    source = jsonl(rows=["{broken" if row["id"] in lines else row for row in ROWS])
    summary = encode(
        [source, with_invalid_text(20, rows)], output, on_error=on_error, keep_text=True
    )
    assert (summary.rows_in, summary.rows_rejected) == (len(ROWS) + 20, 8)
    assert summary.rows_in == summary.rows_out + summary.rows_rejected
    assert [(row["file"], row.get("line"), row.get("row")) for row in rejected(summary)] == [
        *(("in.jsonl", line + 1, None) for line in sorted(lines)),
        *(("in.parquet", None, row) for row in sorted(rows)),
    ]
    assert "UTF-8" in rejected(summary)[-1]["problem"]

    wanted = [(None, None) if row["id"] in lines else (row["id"], row["text"]) for row in ROWS]
    wanted += [(row, None if row in rows else f"row {row}") for row in range(20)]
    ids, texts = zip(
        *(row for row in wanted if on_error == "null" or row[1] is not None), strict=True
    )
    table = table_in(output)
    assert len(table) == summary.rows_written
    assert table.to_pydict() == {
        "id": list(ids),
        "text": list(texts),
        "input_ids": reference_ids("gpt2", texts),
    }
    assert output != "out" or (is_whole() and manifest_of()["rows_rejected"] == 8)


def test_a_null_text_is_not_a_bad_row():
    summary = encode(jsonl(rows=[{"text": "a"}, {"text": None}]), on_error="skip")
    assert (summary.rows_rejected, summary.rejected) == (0, None)
    assert table_in()["input_ids"].to_pylist() == [[64], None]


def test_many_bad_rows_do_not_cost_their_square(monkeypatch):
    seen, convert = [], Encoding.convert
    monkeypatch.setattr(
        Encoding, "convert", lambda *call: seen.append(len(call[1])) or convert(*call)
    )
    summary = encode(with_invalid_text(256, range(0, 256, 2)), "out.parquet", on_error="skip")
    assert summary.rows_rejected == 128 and sum(seen) < 9 * 256


def test_a_replaced_file_loses_its_old_list_of_rejected_rows():
    first = encode(with_invalid_text(3, {1}), "out.parquet", on_error="skip")
    encode(with_invalid_text(3, {}), "out.parquet", on_error="skip", overwrite=True)
    assert first.rejected == "_out.parquet.rejected.jsonl" and not Path(first.rejected).exists()


def test_a_row_without_its_text_key_keeps_its_other_columns_under_null():
    rows = [{"id": 1, "text": "a"}, {"id": 2, "body": "b"}, "{", {"id": 4, "text": 4}]
    assert encode(jsonl(rows=rows), on_error="null").rows_rejected == 3
    assert table_in()["id"].to_pylist() == [1, 2, None, 4]
    assert table_in()["input_ids"].null_count == 3
