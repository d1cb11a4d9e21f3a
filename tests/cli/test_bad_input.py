import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.cli.running import OUT, SAMPLE, encode, parquet, refusal, run
from tests.support import tokenizer_file


def test_invalid_utf8_is_named_by_file_column_and_row(small_batches):
    texts = [b"a row of good text"] * 90 + [None, b"caf\xe9", b"more"]
    bad = parquet("bad.parquet", text=pa.array(texts).view(pa.string()))
    line = refusal(encode(parquet(text=["fine"] * 7), bad))
    assert "'bad.parquet', column 'text', row 91: " in line and "UTF-8" in line


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--column", "body"], "no column 'body'; choose one with --column from: 'id' (int64), "),
        (["--column", "id"], "column 'id' does not hold text"),
        (["--pair-column", "id"], "--pair-column from"),
        (["--remove-column", "ids"], "no column 'ids' to remove"),
        (["--append-eos", "--eos-token", "<nope>"], "--eos-token '<nope>' is not in"),
        (["--jobs", "0"], "--jobs 1"),
        (["-t", "./missing.json"], "missing.json"),
        (["-t", SAMPLE], "is not a tokenizer.json"),
        (["--format", "arrow"], "--format arrow needs a folder"),
        (["--backend", "ray"], "--backend ray needs a folder"),
        (["--shard", "0/2"], "--shard needs a folder"),
        (["-o", "nowhere/out.parquet"], "no folder 'nowhere'"),
        (["missing.parquet"], "'missing.parquet': No such file"),
        (["."], "holds no data files"),
    ],
)
def test_bad_arguments(flags, words):
    result = encode(SAMPLE, *flags)
    assert words in refusal(result) and result.stderr.count("\n") == 1


def test_truncation_needs_a_length_if_the_tokenizer_has_none():
    alone = shutil.copy(tokenizer_file("gpt2"), ".")  # the Hub's cache may have a config beside it
    assert "--max-length 512" in refusal(encode(SAMPLE, "--truncation", "-t", alone))


def test_a_flag_that_would_be_ignored_is_refused():
    result = encode(SAMPLE, "--stride", 2)
    assert result.exit_code == 2 and "--stride needs --return-overflowing-tokens" in result.stderr


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"",
        lambda content: b"id,text\n1,hello\n",
        lambda content: content[:-100],
        lambda content: content[:4] + b"\xff" * 3000 + content[3004:],
    ],
)
def test_damaged_files(damage):
    Path("in.parquet").write_bytes(damage(SAMPLE.read_bytes()))
    assert "'in.parquet': it is not a Parquet file, or is" in refusal(encode("in.parquet"))


def test_files_are_checked_before_the_tokenizer_is_loaded():
    assert "no column" in refusal(encode(SAMPLE, parquet(body=["a"]), "-t", "./missing.json"))


def test_existing_ids_are_neither_lost_nor_doubled():
    assert "--remove-column input_ids" in refusal(encode(parquet(text=["a"], input_ids=[[1]])))


def test_columns_must_agree_between_files():
    inputs = parquet("a.parquet", text=["a"], id=[1]), parquet("b.parquet", text=["b"], id=["2"])
    assert "'id' is int64 in 'a.parquet' but string in 'b.parquet'" in refusal(encode(*inputs))


def test_two_columns_with_one_name():
    pq.write_table(pa.table([["a"], ["b"]], names=["text", "text"]), "in.parquet")
    assert "two columns named 'text'" in refusal(encode("in.parquet"))


def test_the_input_is_never_overwritten():
    before = Path(parquet(text=["a"])).read_bytes()
    Path(OUT).symlink_to("in.parquet")
    assert "is also an input" in encode("in.parquet", "--overwrite").stderr
    assert Path("in.parquet").read_bytes() == before


def test_control_characters_are_escaped():
    name = parquet("a\n\x1b[2J.parquet", **{"\x1b[31m": [{"\x07\x9b": 1}]})
    result = encode(name)
    assert result.stderr == refusal(result) + "\n"
    assert result.stderr[:-1].isprintable()
    assert r"\x1b[31m" in result.stderr
    summary = encode(SAMPLE, "-o", "\x1b[2J.parquet").stdout
    assert summary.endswith("\\x1b[2J.parquet\n")


def test_a_malformed_tokenizer():
    Path("cut.json").write_text('{"model": ')
    assert "cut.json" in refusal(run("encode", SAMPLE, "-o", OUT, "-t", "cut.json"))


def test_a_doubtful_quote_names_both_flags_even_if_bad_rows_are_skipped():
    Path("a.tsv").write_text('id\ttext\n1\t"a\n2\tb"\n')
    said = refusal(encode("a.tsv", "--on-error", "skip"))
    assert "--no-quoting if they are rows, or --quoting if" in said
