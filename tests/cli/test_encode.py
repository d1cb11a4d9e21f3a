import json
import re
from pathlib import Path

import datasets
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import arrowtok
from arrowtok.core import load as loading
from arrowtok.version import __version__
from tests.cli.running import OUT, SAMPLE, TEXTS, encode, parquet, run, written
from tests.support import reference_ids, tokenizer_file


def test_ids_replace_the_text_and_a_summary_is_printed(small_batches):
    result = encode(SAMPLE)
    table, ids = written(result), reference_ids("gpt2", TEXTS)
    assert table.column_names == ["id", "language", "input_ids"]
    assert table["input_ids"].type == pa.list_(pa.int32())
    assert table["input_ids"].to_pylist() == ids
    assert pq.read_metadata(OUT).num_row_groups > 3
    amounts = f"{len(TEXTS)} rows, 0.01 MB of text, {sum(map(len, ids)):,} tokens"
    assert re.fullmatch(rf"{amounts} in .* s \(.* MB/s\) -> {OUT}\n", result.stdout)
    assert f"{len(TEXTS)}/{len(TEXTS)}" in result.stderr


def test_the_default_tokenizer_is_reported_once_unless_quiet(monkeypatch):
    monkeypatch.setattr(loading, "DEFAULT_TOKENIZER", str(tokenizer_file("gpt2")))
    assert run("encode", SAMPLE, "-o", OUT).stderr.count("--tokenizer") == 1
    result = run("encode", SAMPLE, "-o", OUT, "--overwrite", "--quiet")
    assert (result.exit_code, result.output) == (0, "")


def test_other_columns_keep_their_order_and_types(small_batches):
    rows = range(len(TEXTS))
    labels = pa.array([f"label {row % 3}" for row in rows]).dictionary_encode()
    columns = {
        "when": pa.array(rows, pa.timestamp("ns", "Asia/Tokyo")),
        "body": pa.array(TEXTS, pa.large_string()),
        "label": labels,
        "labels": pa.ListArray.from_arrays([*rows, len(rows)], labels),
        "a.b": [{"scores": [row / 2, None]} for row in rows],
        "small": pa.array(rows, pa.uint8()),
    }
    source = pq.read_table(parquet(**columns))
    table = written(encode("in.parquet", "--column", "body", "--keep-text"))
    assert table.column_names == [*columns, "input_ids"]
    assert table.schema.types[:-1] == source.schema.types
    assert table.drop_columns("input_ids").to_pylist() == source.to_pylist()


@pytest.mark.parametrize(
    "kind", [pa.string(), pa.binary(), pa.string_view(), pa.dictionary(pa.int32(), pa.string())]
)
def test_inputs_are_joined_in_order(kind):
    texts = ["one", None, "", "twö"]
    first = parquet("a.parquet", text=["zero"], a=[0], b=["x"])
    empty = parquet("b.parquet", **pq.read_table(first)[:0].to_pydict() | {"a": pa.array([], "i8")})
    last = parquet("c.parquet", b=["y"] * 4, a=[1, 2, 3, 4], text=pa.array(texts, kind))
    table = written(encode(first, empty, last, "--remove-column", "b"))
    ids = reference_ids("gpt2", ["zero", *texts])
    assert table.to_pydict() == {"a": [0, 1, 2, 3, 4], "input_ids": ids}


def test_no_rows_give_a_file_with_no_rows():
    table = written(encode(parquet(text=pa.array([], pa.string()))))
    assert (len(table), table.column_names) == (0, ["input_ids"])


def test_old_ids_are_replaced_when_asked():
    parquet(input_ids=[[7]], text=["new"])
    table = written(encode("in.parquet", "--remove-column", "input_ids"))
    assert table.to_pydict() == {"input_ids": reference_ids("gpt2", ["new"])}


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--no-special-tokens", {"add_special_tokens": False}),
        ("--split-special-tokens", {"split_special_tokens": True}),
        ("--append-eos --eos-token [MASK]", {"append_eos": True, "eos_token": "[MASK]"}),
        ("--max-length 9 --truncation-side left", {"max_length": 9, "truncation_side": "left"}),
        (
            "--padding --truncation --max-length 40 --padding-side left --pad-token [PAD]",
            {"padding": "max_length", "truncation": True, "max_length": 40}
            | {"padding_side": "left", "pad_token": "[PAD]"},
        ),
        (
            "--pair-column pair --truncation only_first --max-length 20 --return-token-type-ids",
            {"pair_column": "pair", "truncation": "only_first", "max_length": 20}
            | {"return_token_type_ids": True},
        ),
        (
            "--max-length 16 --return-overflowing-tokens --stride 3",
            {"max_length": 16, "return_overflowing_tokens": True, "stride": 3},
        ),
        (
            "--return-attention-mask --return-special-tokens-mask",
            {"return_attention_mask": True, "return_special_tokens_mask": True},
        ),
        (
            "--return-offsets-mapping --return-word-ids",
            {"return_offsets_mapping": True, "return_word_ids": True},
        ),
    ],
)
def test_flags_give_what_the_keywords_give(flags, options, small_batches):
    texts = [*TEXTS, "a [SEP] b", None]
    source = pq.read_table(parquet(text=texts, pair=["and so on"] * len(texts)))
    tok = arrowtok.load(tokenizer_file("bert-base-uncased"))
    arguments = "in.parquet", "in.parquet", "--keep-text", *flags.split()
    table = written(encode(*arguments, tokenizer="bert-base-uncased"))
    expected = tok.encode_batch(pa.concat_tables([source, source]), **options)
    assert table.to_pydict() == expected.to_pydict()


def test_the_summary_does_not_count_padding():
    flags = "--padding", "--max-length", 50, "--pad-token", 50256
    assert " 2 tokens " in encode(parquet(text=["hello world"]), *flags).stdout


def test_the_metadata_has_the_documented_layout():
    written(encode(SAMPLE, "--max-length", 8, "--jobs", 1))
    metadata = pq.read_metadata(OUT).metadata
    assert metadata.keys() == {b"arrowtok", b"ARROW:schema"}
    record = json.loads(metadata[b"arrowtok"])
    assert record.pop("tokenizer_identity").keys() == {"ids", "defaults"}
    assert record == {
        "format_version": 1,
        "arrowtok_version": __version__,
        "tokenizer": {
            "name": str(tokenizer_file("gpt2")),
            "revision": None,
            "pattern": None,
            "subfolder": None,
        },
        "eos_token_id": None,
        "tokenizer_hash": arrowtok.load(tokenizer_file("gpt2")).fingerprint,
        "options": {
            "column": "text",
            "pair_column": None,
            "add_special_tokens": True,
            "split_special_tokens": None,
            "append_eos": False,
            "eos_token": None,
            "truncation": "longest_first",
            "truncation_side": None,
            "max_length": 8,
            "stride": 0,
            "padding": False,
            "padding_side": None,
            "pad_to_multiple_of": None,
            "pad_token": None,
            "return_overflowing_tokens": False,
            "return_attention_mask": None,
            "return_token_type_ids": None,
            "return_special_tokens_mask": False,
            "return_offsets_mapping": False,
            "return_word_ids": False,
        },
    }


@pytest.mark.parametrize(
    ("choice", "encoding", "codec"),
    [("fast", "PLAIN", "ZSTD"), ("plain", "PLAIN", "SNAPPY")],
)
def test_the_parquet_encoding_is_applied_to_ids_alone(choice, encoding, codec):
    written(encode(SAMPLE, "--parquet-encoding", choice))
    group = pq.read_metadata(OUT).row_group(0)
    language, ids = group.column(1), group.column(2)
    assert set(ids.encodings) == {"RLE", encoding}
    assert ids.compression.startswith(codec)
    assert not ids.has_dictionary_page and not ids.is_stats_set
    assert language.has_dictionary_page and language.is_stats_set


def test_datasets_loads_the_output_with_its_labels():
    features = {"text": datasets.Value("string"), "label": datasets.ClassLabel(names=["no", "yes"])}
    rows = {"text": ["a", "b"], "label": [1, 0]}
    datasets.Dataset.from_dict(rows, datasets.Features(features)).to_parquet("in.parquet")
    written(encode("in.parquet"))
    loaded = datasets.Dataset.from_parquet(OUT, cache_dir="cache")
    assert loaded.to_dict() == {"label": [1, 0], "input_ids": reference_ids("gpt2", ["a", "b"])}
    assert loaded.features["label"] == features["label"]


def test_metadata_that_describes_the_old_columns_is_dropped():
    stale = {"pandas": "{}", "org.apache.spark.sql.parquet.row.metadata": "{}", "huggingface": "["}
    pq.write_table(pa.table({"text": ["a"]}, metadata=stale), "in.parquet")
    assert written(encode("in.parquet")).schema.metadata.keys() == {b"arrowtok"}


def test_an_output_is_replaced_only_when_asked():
    Path(OUT).write_text("precious")
    assert "--overwrite" in encode(SAMPLE).stderr
    assert Path(OUT).read_text() == "precious"
    assert len(written(encode(SAMPLE, "--overwrite"))) == len(TEXTS)


def test_an_output_may_have_the_longest_name():
    name = f"{'x' * 247}.parquet"
    for flags in [], ["--overwrite"]:
        result = encode(parquet(text=["a"]), "-o", f"./{name}", *flags)
        assert len(written(result, name)) == 1
        assert result.stdout.startswith("1 row, ") and result.stdout.endswith(f"-> {name}\n")
