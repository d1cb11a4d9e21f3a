import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.cli.running import OUT, SAMPLE, TEXTS, encode, parquet, refusal, run, written
from tests.support import tokenizer_file

IDS = "ids.parquet"


def decode(*arguments):
    return run("decode", "-o", OUT, *arguments)


def with_record(record):
    table = pa.table({"input_ids": [[15496]]}, metadata={"arrowtok": json.dumps(record)})
    pq.write_table(table, IDS)
    return IDS


def test_the_recorded_tokenizer_and_column_are_used(small_batches):
    source = parquet(id=range(len(TEXTS) + 1), body=[*TEXTS, None])
    encode(source, "--column", "body", "-o", IDS, tokenizer="roberta")
    result = decode(IDS, "--skip-special-tokens")
    assert written(result).equals(pq.read_table(source))
    assert "arrowtok:" not in result.stderr
    assert result.stdout.startswith(f"{len(TEXTS) + 1} rows, 0.01 MB of text, ")


def test_ids_from_another_program():
    source = parquet(tokens=pa.array([[15496, 50256]], pa.large_list(pa.uint16())))
    flags = "--column", "tokens", "--keep-ids", "--output-column", "said"
    table = written(decode(source, "-t", tokenizer_file("gpt2"), *flags))
    assert table.to_pydict() == {"tokens": [[15496, 50256]], "said": ["Hello<|endoftext|>"]}


def test_another_tokenizer_is_refused():
    encode(SAMPLE, "-o", IDS)
    assert "name the one that was used" in refusal(decode(IDS, "-t", tokenizer_file("roberta")))


@pytest.mark.parametrize("format", ["parquet", "bin"])
@pytest.mark.parametrize("lost", ["__arrowtok__/manifest.json", "part-00001-*"])
def test_an_unfinished_folder_is_refused(lost, format):
    encode(*[SAMPLE] * 3, "-o", "ids", "--format", format, "--shard-size", "16K")
    for path in Path("ids").glob(lost):
        path.unlink()
    assert "unfinished" in refusal(decode("ids"))


def test_files_of_different_tokenizers_are_refused():
    encode(SAMPLE, "-o", "a.parquet")
    encode(SAMPLE, "-o", "b.parquet", tokenizer="roberta")
    assert "different tokenizers" in refusal(decode("a.parquet", "b.parquet"))


def test_kept_text_is_not_replaced_unasked():
    encode(SAMPLE, "-o", IDS, "--keep-text")
    assert "--remove-column text" in refusal(decode(IDS))


def test_an_unknown_id_is_named_by_file_column_and_row(small_batches):
    source = parquet(input_ids=[[1, 2, 3]] * 70 + [[99999]])
    line = refusal(decode(source, "-t", tokenizer_file("gpt2")))
    assert "'in.parquet', column 'input_ids', row 70: " in line


def test_a_column_of_text_is_refused():
    assert "does not hold lists of integers" in refusal(decode(SAMPLE, "--column", "text"))


@pytest.mark.parametrize(
    ("record", "words"),
    [
        ({"format_version": 2}, "has format version 2"),
        ({"format_version": 1}, "malformed"),
        ([], "malformed"),
        (
            {"format_version": 1, "tokenizer": {"name": "./gone"}, "tokenizer_hash": ""}
            | {"options": {}, "a later field": 1},
            "name it with --tokenizer",
        ),
    ],
)
def test_unusable_records(record, words):
    assert words in refusal(decode(with_record(record)))
