"""What a run counts and records. Sound files give no notice."""

import bz2
import gzip
import json
import lzma
import os
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import arrowtok
from arrowtok.errors import InputError, StorageError
from arrowtok.io.filesystem.compression import zstd
from tests import support
from tests.cli.running import refusal, run
from tests.pipeline.folders import contents, encode, is_whole, jsonl, manifest_of, table_in

ROW = b'{"text": "hello"}\n'
SKIPPABLE = bytes.fromhex("502a4d18 01000000 ff")


def lz4(content):
    return pa.compress(content, "lz4", asbytes=True)


def stream():
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, pa.schema({"text": pa.string()})) as writer:
        writer.write_table(pa.table({"text": ["a"]}))
    return sink.getvalue().to_pybytes()


def outcome(files, *flags):
    """The rows, the counts and the notices of a quiet run over a folder of these files."""
    for name, content in files.items():
        Path("in", name).parent.mkdir(exist_ok=True, parents=True)
        Path("in", name).write_bytes(content)
    arguments = "encode", "in", *flags, "-o", "out", "-t", support.tokenizer_file("gpt2")
    result = run(*arguments, "--quiet", "--json")
    assert result.exit_code == 0, result.output
    summary, again = json.loads(result.stdout), run(*arguments, "--quiet", "--json")
    assert summary["counts"] == manifest_of()["counts"] == json.loads(again.stdout)["counts"]
    assert again.stderr == result.stderr and is_whole()
    return summary["rows_out"], summary["counts"], result.stderr.splitlines()


@pytest.mark.parametrize(
    ("files", "rows", "counts"),
    [
        ({"a.jsonl": ROW + b'{"text": null}\n' * 1200}, 1201, {"null_rows": 1200}),
        ({"a.jsonl": ROW + b'{"text": ""}'}, 2, {"empty_texts": 1}),
        ({"a.csv": b'id,text\n1,a\n\xef\xbb\xbf"ID","Text"\r\n2,b\nid,text'}, 2,
         {"headers_dropped": 2}),
    ],
)  # fmt: skip
def test_plain_facts_are_only_counted(files, rows, counts):
    assert outcome(files) == (rows, counts, [])


@pytest.mark.parametrize(
    ("files", "rows"),
    [
        ({"a.csv": b"Export\n\ntext\na\n"}, 1),
        ({"a.csv": b"Export\nid, text\n1, a\n"}, 1),
        ({"a.jsonl.lz4": SKIPPABLE + lz4(b"") + lz4(ROW) + bytes(9) + lz4(ROW) + bytes(2)}, 2),
        ({"a.jsonl.lz4": lz4(b""), "b.jsonl.zst": SKIPPABLE + zstd.compress(ROW)}, 1),
        ({"a.csv": b'id,text\n1,"a\n1,000 more"\n'}, 1),
        ({"a.csv": b'id,text\n1,"a\nb, c"\n\n2,id\n'}, 2),
        ({"a.tsv": b'id\ttext\n1\t"def f():\n\treturn"\n'}, 1),
        ({"a.arrow": stream()}, 1),
        ({"a.txt": b"a\rb\rc\n", "b.txt": b"a\nb\rc\r\n\rd"}, 7),
        ({"a.jsonl": ROW + ROW.replace(b"\n", b"\r") + ROW}, 3),
        ({"a.jsonl.gz": gzip.compress(ROW) + bytes(512) + gzip.compress(ROW) + bytes(9)}, 2),
        ({"a.jsonl.gz": gzip.compress(b"") + gzip.compress(ROW) + gzip.compress(b"")}, 1),
        ({"a.jsonl.bz2": b"".join(map(bz2.compress, [b"", ROW, b"", ROW])) + bytes(3)}, 2),
        ({"a.jsonl.zst": bytes.fromhex("28b52ffd00a8910000") + ROW + zstd.compress(ROW)}, 2),
    ],
)
def test_sound_files_are_read_in_silence(files, rows):
    assert outcome(files) == (rows, {}, [])


@pytest.mark.parametrize(
    "compress", [gzip.compress, bz2.compress, lzma.compress, zstd.compress, lz4]
)
def test_damage_after_the_first_stream_is_still_an_error(compress):
    whole = compress(ROW)
    for rest in whole[:-3], b"junk" + whole, bytes(4) + b"junk":
        Path("in.jsonl").write_bytes(whole + rest)
        with pytest.raises(StorageError, match="cut off or damaged"):
            encode()


def test_legacy_lz4_is_named():
    Path("in.jsonl").write_bytes(bytes.fromhex("02214c18 02000000 1061"))
    with pytest.raises(InputError, match="lz4 -l"):
        encode()


def test_a_header_that_is_given_other_names():
    flags = "--column-names", "id,text", "--header-line", 4
    found = outcome({"a.csv": b"A title\n\nx,y\nid,body\n1,a\nid,body\n2,b\n"}, *flags)
    assert found[:2] == (2, {"headers_dropped": 1})


def test_a_blank_file_is_no_document():
    assert outcome({"a.txt": b"a", "b.txt": b" \n"}, "--document-per", "file") == (1, {}, [])


@pytest.mark.parametrize("backend", ["threads", pytest.param("processes", marks=pytest.mark.slow)])
def test_counts_are_exact_however_a_file_is_divided_or_resumed(backend):
    Path("in.csv").write_text("".join(f"id,text\n{n},{'word ' * (n % 40)}\n" for n in range(900)))
    expected = {"headers_dropped": 899, "empty_texts": 23}
    assert encode("in.csv", backend=backend, n_jobs=2).counts == expected
    before = contents()
    for shard in sorted(Path("out").glob("part-*"))[::2]:
        shard.unlink()
    assert encode("in.csv").counts == expected and contents() == before
    assert table_in()["id"].to_pylist() == list(map(str, range(900)))


def test_a_finished_folder_from_before_the_config_was_honoured():
    Path("model").mkdir(), shutil.copy(support.tokenizer_file("gpt2"), "model/tokenizer.json")
    config = Path("model/tokenizer_config.json")
    config.write_text(json.dumps({"pad_token": "<|endoftext|>"}))
    arrowtok.encode_files(jsonl(), "out", "model")
    for name in "plan", "manifest":
        path = Path(f"out/__arrowtok__/{name}.json")
        path.write_text(path.read_text().replace(arrowtok.__version__, "0.1.0"))
    config.write_text(
        json.dumps({"pad_token": "<|endoftext|>", "tokenizer_class": "LlamaTokenizer"})
    )
    more = jsonl("more.jsonl", [{"text": "more"}])
    assert arrowtok.encode_files(more, "out", "model", append=True).shards == 2 and is_whole()


def test_an_eos_that_ends_turns_is_not_put_between_documents_unasked():
    plain = run("encode", jsonl(), "-o", "out", "-t", support.HUB["gpt2"], "--append-eos", "-q")
    assert not plain.stderr and manifest_of()["eos_token_id"] == 50256
    command = (
        "encode",
        "in.jsonl",
        "-o",
        "out.parquet",
        "-t",
        support.HUB["smollm2"],
        "--append-eos",
    )
    assert "--eos-token '<|endoftext|>', or else --eos-token '<|im_end|>'" in refusal(run(*command))
    named = run(*command, "--eos-token", "<|im_end|>", "-q", "--json")
    recorded = json.loads(pq.read_schema("out.parquet").metadata[b"arrowtok"])
    assert recorded["eos_token_id"] == json.loads(named.stdout)["eos_token_id"] == 2
    assert not named.stderr


@pytest.mark.parametrize("format", ["parquet", "bin"])
def test_a_folder_decodes_when_its_tokenizer_is_gone(format):
    shutil.copy(support.tokenizer_file("gpt2"), "own.json")
    arrowtok.encode_files(jsonl(rows=[{"text": "a b"}]), "out", "own.json", format=format)
    Path("own.json").unlink(), Path("out").rename("moved")
    assert run("decode", "moved", "-o", "a.parquet").exit_code == 0
    assert pq.read_table("a.parquet")["text"].to_pylist() == ["a b"]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["-o", "-"], "not a pipe"),
        (["--column", os.fsdecode(b"\xff")], "not UTF-8"),
        (["--remove-column", "\ud800"], "surrogate"),
        (["-o", "\ud800"], "no path can have"),
        (["--padding", "--max-length", 2**31 - 1], "at most 16,777,216"),
        (["--padding", "--max-length", 8, "--pad-to-multiple-of", 10**9], "at most 16,777,216"),
    ],
)
def test_absurd_arguments_are_refused(flags, words):
    usual = "-o", "out.parquet", "-t", support.tokenizer_file("gpt2")
    assert words in refusal(run("encode", jsonl(), *usual, *flags))


@pytest.mark.slow
def test_verify_tells_where_auto_tokenizer_leaves_the_file():
    pytest.importorskip("transformers")
    rows = jsonl(rows=[{"text": "a"}, {"text": "\n\n1."}])
    result = run("verify", rows, "-t", support.HUB["smollm2"], "-q")
    assert result.exit_code == 0 and "1 row, first in 'in.jsonl', line 2" in result.stderr
    assert not run("verify", rows, "-t", support.HUB["gpt2"], "-q").stderr
