import json
import threading
import time
from pathlib import Path

import datasets
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import arrowtok
from arrowtok import ArrowtokError
from arrowtok.pipeline.conversions import Encoding
from arrowtok.util.logging import warn_once
from tests.pipeline.folders import (
    ROWS,
    contents,
    encode,
    is_whole,
    jsonl,
    manifest_of,
    shards_in,
    table_in,
)
from tests.support import ROOT, reference_ids, tokenizer_file


def expected(rows=ROWS):
    ids = reference_ids("gpt2", [row["text"] for row in rows])
    return {"id": [row["id"] for row in rows], "input_ids": ids}


@pytest.mark.parametrize("format", ["parquet", "arrow"])
def test_readers_open_the_folder_as_it_is(format):
    jsonl("a.jsonl", ROWS[:100])
    jsonl("b.jsonl", [])
    jsonl("c.jsonl", ["{broken"] * 4000)
    jsonl("d.jsonl", ROWS[100:])
    summary = encode("*.jsonl", format=format, on_error="skip")
    assert summary.shards == len(shards_in()) > 3 and is_whole()
    assert any(not shard["files"] for shard in manifest_of()["shards"])
    assert table_in(format=format).to_pydict() == expected()
    for arguments in {"path": "out"}, {"path": format, "data_dir": "out"}:
        loaded = datasets.load_dataset(**arguments, cache_dir="cache")
        assert list(loaded) == ["train"] and loaded["train"].to_dict() == expected()


def test_the_manifest_describes_the_folder():
    summary, manifest = encode(jsonl()), manifest_of()
    tokens = sum(map(len, expected()["input_ids"]))
    assert (manifest["rows"], manifest["tokens"]) == (len(ROWS), tokens)
    assert (summary.rows_in, summary.rows_out, summary.tokens) == (len(ROWS), len(ROWS), tokens)
    assert manifest["tokenizer_hash"] == arrowtok.load(tokenizer_file("gpt2")).fingerprint
    assert [file["name"] for file in manifest["inputs"]] == ["in.jsonl"]
    described = {shard["files"][0]["name"]: shard["rows"] for shard in manifest["shards"]}
    assert list(described.items()) == [(p.name, pq.read_metadata(p).num_rows) for p in shards_in()]


@pytest.mark.parametrize("format", ["parquet", "arrow", "megatron", "bin"])
def test_no_rows_give_one_empty_shard(format):
    pq.write_table(pa.table({"text": pa.array([], pa.string())}), "in.parquet")
    assert encode("in.parquet", format=format).rows_written == 0
    assert shards_in() and is_whole()
    if format in ("parquet", "arrow"):
        assert table_in(format=format).to_pydict() == {"input_ids": []}


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"format": "arrow"},
        {"format": "megatron", "append_eos": True, "eos_token": 0},
        {"pack": 64, "pack_strategy": "bfd_split"},
        {"max_length": 16, "stride": 2, "return_overflowing_tokens": True},
    ],
    ids=str,
)
def test_bytes_depend_on_neither_workers_nor_shares(options):
    inputs = jsonl("a.jsonl"), jsonl("b.jsonl.gz")
    encode(inputs, "one", n_jobs=1, **options)
    encode(inputs, "three", n_jobs=3, backend="threads", **options)
    left = [encode(inputs, "shared", shard=(i, 3), **options).tasks_left for i in (2, 0, 1)]
    assert left[0] > left[1] > left[2] == 0
    assert contents("one") == contents("three") == contents("shared") and is_whole("shared")


def test_overflow_rows_name_their_row_through_all_inputs():
    options = {"max_length": 16, "return_overflowing_tokens": True}
    rows = [*ROWS[:50], "{broken", *ROWS[51:]]
    encode(jsonl(rows=rows), on_error="skip", **options)
    table = table_in()
    assert len(table) > len(ROWS) and table["overflow_to_sample_mapping"].equals(table["id"])


def test_a_file_that_cannot_be_split_still_gives_several_shards():
    encode(jsonl("in.jsonl.gz"), shard_bytes=10_000)
    manifest = manifest_of()
    assert len(manifest["tasks"]) == 1 and len(manifest["shards"]) > 1
    assert table_in().to_pydict() == expected()


def test_dictionaries_that_differ_go_into_one_arrow_shard():
    for name in "ab":
        labels = pa.array([name, name * 2]).dictionary_encode()
        columns = {
            "text": ["x", "y"],
            "label": labels,
            "s": pa.StructArray.from_arrays([labels], "l"),
        }
        pq.write_table(pa.table(columns), f"{name}.parquet")
    assert encode("*.parquet", format="arrow").shards == 1
    assert table_in(format="arrow")["label"].to_pylist() == ["a", "aa", "b", "bb"]


@pytest.mark.parametrize("output", ["data/out", "data/out.parquet"])
def test_an_output_inside_the_input_folder_is_not_read(output):
    jsonl("data/in.jsonl", [*ROWS, "{broken"])
    for _ in range(2):
        assert encode("data", output, overwrite=True, on_error="skip").rows_in == len(ROWS) + 1


def test_inputs_are_never_overwritten():
    Path("data").mkdir()
    pq.write_table(pa.table({"text": ["a"]}), "data/a.parquet")
    before = contents("data")
    for output in "data", "data/a.parquet":
        with pytest.raises(ArrowtokError, match="input"):
            encode("data", output, overwrite=True)
    assert contents("data") == before


@pytest.mark.parametrize("overwrite", [False, True])
def test_a_folder_of_other_files_is_left_alone(overwrite):
    jsonl("out/part-00000.parquet")
    with pytest.raises(ArrowtokError, match=r"holds other files, such as 'part-00000\.parquet'"):
        encode(jsonl(), overwrite=overwrite)
    assert [path.name for path in Path("out").iterdir()] == ["part-00000.parquet"]


def test_overwriting_removes_the_old_shards_and_nothing_else():
    encode(jsonl())
    mine = dict.fromkeys(("notes.txt", f"{shards_in()[0].name}.sha256"), b"mine")
    for name, content in mine.items():
        Path("out", name).write_bytes(content)
    for folder in "out", "fresh":
        encode(output=folder, overwrite=True, format="bin", shard_bytes=30_000)
    assert contents() == contents("fresh") | mine


def test_a_rerun_keeps_a_shard_brought_from_another_output():
    encode(jsonl())
    encode(output="other", max_length=5)
    brought = (theirs := shards_in("other")[0]).rename(Path("out", theirs.name))
    encode()
    assert brought.exists() and not is_whole()


def test_shares_that_all_overwrite_keep_each_others_work():
    encode(jsonl())
    for share in range(2):
        encode(overwrite=True, shard=(share, 2), max_length=5)
    encode(output="fresh", max_length=5)
    assert contents() == contents("fresh")


def test_packing_reports_what_it_drops():
    summary = encode(jsonl(), pack=32, pack_strategy="bfd")
    counts, table = manifest_of()["counts"], table_in()
    kept = sum(map(len, table["input_ids"].to_pylist()))
    assert counts == summary.counts and table.column_names == ["input_ids", "seq_lengths"]
    assert counts["tokens_dropped"] == summary.tokens - kept > 0
    assert counts["fill_rate"] == kept / (32 * len(table))


@pytest.mark.parametrize("later", [{}, {"shard": (1, 2), "overwrite": True}], ids=str)
def test_conversations_keep_the_date_of_the_first_run(later):
    source = ROOT / "data" / "chat.jsonl"
    template = (
        "{{ strftime_now('%Y') }}{% for m in messages %}"
        "<{{ m.role }}>{{ m.content }}{{ eos_token }}{% endfor %}"
    )
    options = {"chat": True, "chat_template": template, "shard_bytes": 1000}
    encode(source, tokenizer="smollm2", shard=(0, 2), template_date="2001-02-03", **options)
    encode(source, tokenizer="smollm2", **later, **options)
    tok, table = arrowtok.load(tokenizer_file("smollm2")), table_in()
    assert len(table) == len(source.read_text().splitlines()) and "labels" in table.column_names
    assert all(text.startswith("2001<") for text in tok.decode(table["input_ids"]).to_pylist())


def test_tools_that_first_come_late_reach_the_prompt_as_written():
    turns = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
    rows = [{"messages": turns}] * 300 + [{"messages": turns, "tools": [{"z": 1, "a": 2}]}]
    template = (
        "{% if tools %}{{ tools | tojson }}{% endif %}"
        "{% for m in messages %}<{{ m.role }}>{{ m.content }}{{ eos_token }}{% endfor %}"
    )
    encode(jsonl(rows=rows), tokenizer="smollm2", chat=True, chat_template=template, scan_bytes=1)
    last = arrowtok.load(tokenizer_file("smollm2")).decode(table_in()["input_ids"])[-1].as_py()
    assert last.startswith('[{"z": 1, "a": 2}]<user>')


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"shard": (2, 2)}, "from 0 to N - 1"),
        ({"shard_bytes": 0}, "positive"),
        ({"format": "csv"}, "not one of"),
        ({"on_error": "ignore"}, "not one of"),
        ({"backend": "spark"}, "ray"),
        ({"padding": True}, "max_length"),
        ({"max_lenght": 3}, "did you mean max_length"),
        ({"inputs": [3]}, "paths or URLs"),
        ({"output": "out.jsonl"}, "not a .jsonl file"),
        ({"output": "out.bin"}, "folder of parquet shards"),
        ({"output": "notes"}, "is a file"),
    ],
)
def test_bad_keywords_write_nothing(keywords, words):
    names = {jsonl(), jsonl("notes")}
    with pytest.raises(ArrowtokError, match=words):
        encode(**keywords)
    assert set(contents(".")) == names


def test_a_loaded_tokenizer_continues_what_its_name_began():
    encode(jsonl(), shard=(0, 2))
    arrowtok.encode_files(
        "in.jsonl", "out", arrowtok.load(tokenizer_file("gpt2")), shard_bytes=12_000
    )
    encode(output="fresh")
    assert contents() == contents("fresh")
    assert json.loads(pq.read_schema(shards_in()[-1]).metadata[b"arrowtok"])["format_version"] == 1


def test_workers_are_as_many_as_fit_in_memory(caplog):
    warn_once.cache_clear()
    encode(jsonl(), "wide", n_jobs=8, max_memory=1 << 40)
    assert "to fit in memory" not in caplog.text
    encode(n_jobs=8, max_memory=1 << 20)
    assert "using 1 worker of 8, to fit in memory" in caplog.text
    assert contents() == contents("wide")


def test_no_more_threads_convert_at_once_than_were_asked_for(monkeypatch):
    busy, counts, convert = set(), [], Encoding.convert

    def counted(self, table, rows_before):
        busy.add(threading.get_ident())
        time.sleep(0.02)
        counts.append(len(busy))
        busy.remove(threading.get_ident())
        return convert(self, table, rows_before)

    monkeypatch.setattr(Encoding, "convert", counted)
    encode(jsonl(), n_jobs=2, shard_bytes=3000)
    assert len(counts) > 8 and max(counts) <= 2
