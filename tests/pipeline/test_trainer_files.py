"""Packing and trainers' files, through `arrowtok encode` and back through `decode`."""

import json
import struct
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tokenizers

import arrowtok
from arrowtok.core.encoder import Encoder
from arrowtok.transforms.packing import stream
from tests.cli.running import SAMPLE, TEXTS, run
from tests.support import reference_ids, tokenizer_file
from tests.transforms.packing.oracle import packed_columns

EOS, EOS_TEXT = 50256, "<|endoftext|>"
WITH_EOS = "--append-eos", "--eos-token", EOS
ROWS = [*TEXTS[:20], "", None, *TEXTS[20:]]


@pytest.fixture(autouse=True)
def corpus(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pq.write_table(pa.table({"url": ["x"] * len(ROWS), "text": ROWS}), "in.parquet")


def encode(output, *flags, source="in.parquet", tokenizer=None, status=0):
    result = run("encode", source, "-o", output, "-t", tokenizer or tokenizer_file("gpt2"), *flags)
    assert result.exit_code == status, result.output
    return result.output


def decoded(*arguments):
    result = run("decode", *arguments, "-o", "text.parquet", "--overwrite")
    assert result.exit_code == 0, result.output
    return pq.read_table("text.parquet")["text"].to_pylist()


def documents():
    return [[] if ids is None else [*ids, EOS] for ids in reference_ids("gpt2", ROWS)]


def joined(folder, suffix):
    return b"".join(file.read_bytes() for file in sorted(Path(folder).glob(f"*{suffix}")))


def shards(folder):
    return {file.name: file.read_bytes() for file in Path(folder).glob("part-*")}


def megatron_documents(folder):
    rows = []
    for file in sorted(Path(folder).glob("*.idx")):
        index = file.read_bytes()
        code, count = struct.unpack_from("<BQ", index, 17)
        ids = np.fromfile(file.with_suffix(".bin"), {8: "<u2", 4: "<i4"}[code])
        ends = np.cumsum([0, *np.frombuffer(index, "<i4", count, 34)])
        boundaries = np.frombuffer(index, "<i8", offset=34 + 12 * count)
        rows += [row.tolist() for row in np.split(ids, ends[boundaries[1:-1]])]
    return rows


@pytest.mark.parametrize("strategy", ["bfd", "bfd_split", "wrapped"])
def test_packs_and_reports(strategy):
    said = encode("out", *WITH_EOS, "--pack", 64, "--pack-strategy", strategy)
    expected = packed_columns({"input_ids": documents()}, 64, strategy)
    assert pq.read_table("out").to_pydict() == expected
    kept = sum(map(len, expected["input_ids"]))
    dropped, rate = sum(map(len, documents())) - kept, kept / 64 / len(expected["input_ids"])
    counts = json.loads(Path("out/__arrowtok__/manifest.json").read_bytes())["counts"]
    assert (counts["tokens_dropped"], counts["fill_rate"]) == (dropped, pytest.approx(rate))
    assert f"tokens dropped: {dropped:,}" in said
    assert f"{rate:.2%}" in said
    assert run("check", "out").exit_code == 0


def test_masks_are_packed_with_the_ids_across_groups(monkeypatch):
    monkeypatch.setattr(stream, "GROUP_TOKENS", 10)
    flags = "--pack", 50, "--pack-strategy", "wrapped", "--return-special-tokens-mask"
    encode("out.parquet", *WITH_EOS, *flags)
    masks = [[int(id == EOS) for id in row] for row in documents()]
    columns = {"input_ids": documents(), "special_tokens_mask": masks}
    assert pq.read_table("out.parquet").to_pydict() == packed_columns(columns, 50, "wrapped")


@pytest.mark.parametrize("format", ["megatron", "bin"])
def test_trainer_files_hold_the_ids_and_decode(format):
    encode("out", *WITH_EOS, "--format", format, "--shard-size", 3000)
    assert len(list(Path("out").glob("*.bin"))) > 1
    assert joined("out", ".bin") == np.concatenate(documents()).astype("<u2").tobytes()
    if format == "megatron":
        assert megatron_documents("out") == documents()
    assert run("check", "out").exit_code == 0
    texts = ["" if text is None else text + EOS_TEXT for text in ROWS]
    assert decoded("out") == texts
    first = min(Path("out").glob("*.bin"))
    part = decoded(first)
    assert part == texts[: len(part)] == decoded(first.with_suffix(""))


def test_llmc_files_start_each_document_with_the_delimiter():
    encode("out", *WITH_EOS, "--format", "bin", "--llmc-header", "--eos-first")
    ids = [id for row in documents() if row for id in [EOS, *row[:-1]]]
    header = struct.pack("<256i", 20240520, 1, len(ids), *[0] * 253)
    assert joined("out", ".bin") == header + np.array(ids, "<u2").tobytes()


def test_a_packed_row_is_one_document():
    encode("out", *WITH_EOS, "--format", "megatron", "--pack", 64)
    assert (
        megatron_documents("out")
        == (packed_columns({"input_ids": documents()}, 64, "bfd_split")["input_ids"])
    )


def test_an_added_token_widens_the_ids():
    vocab = {str(id): id for id in range(65536)}
    wide = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocab, unk_token="0"))
    wide.add_special_tokens(["<end>"])
    wide.save("wide.json")
    pq.write_table(pa.table({"text": ["7<end>"]}), "in.parquet")
    said = encode("out", "--format", "bin", "--dtype", "uint16", tokenizer="wide.json", status=2)
    assert "--dtype uint32" in said
    assert not Path("out").exists()
    encode("out", "--format", "bin", tokenizer="wide.json")
    assert joined("out", ".bin") == struct.pack("<2I", 7, 65536)


@pytest.mark.parametrize(
    "options", [{"pack": 16}, {"format": "bin"}, {"format": "bin", "pack": 16}]
)
def test_by_default_text_keeps_every_token_and_nothing_is_said(options, caplog):
    # Lists of the input are no columns of tokens, whatever their names.
    columns = {"text": TEXTS, "labels": [[1]] * len(TEXTS), "attention_mask": [[0]] * len(TEXTS)}
    pq.write_table(pa.table(columns), "in.parquet")
    arrowtok.encode_files("in.parquet", "out", tokenizer_file("gpt2"), **options)
    arrowtok.mix("out", "mixed", **({} if "pack" in options else {"pack": 16}))
    expected = sorted(id for row in reference_ids("gpt2", TEXTS) for id in row)
    for output in "out", "mixed":
        assert sorted(np.concatenate(list(arrowtok.read(output)))) == expected
    assert not caplog.text


def completions(output="out", **options):
    """Of 2, 5, 5, 3 and 1 tokens. The last has nothing to learn."""
    prompts = ["One", "One", "One two three", "Two", "Three"]
    columns = {"question": prompts, "answer": [" a", " a b c d", " a b", " a b", ""]}
    pq.write_table(pa.table(columns), "in.parquet")
    options |= {"prompt_column": "question", "completion_column": "answer", "append_eos": False}
    options.setdefault("unlabeled", "drop")
    return arrowtok.encode_files("in.parquet", output, tokenizer_file("gpt2"), **options)


@pytest.mark.parametrize("options", [{}, {"format": "bin", "ids_only": True}])
def test_a_conversation_that_does_not_fit_is_a_bad_row(options):
    with pytest.raises(arrowtok.InputError, match=r"row 1: .*pack_strategy='bfd'.*on_error='skip'"):
        completions(pack=3, **options)
    summary = completions(pack=3, on_error="skip", **options)
    assert sorted(decoded("out")) == ["One a", "Two a b"]
    assert (summary.rows_rejected, summary.tokens, summary.counts["tokens_learned"]) == (2, 5, 3)
    [listed] = Path("out").rglob("*.jsonl")
    assert [json.loads(line)["row"] for line in listed.read_text().splitlines()] == [1, 2]


@pytest.mark.parametrize(
    ("options", "texts"),
    [
        ({"pack_strategy": "bfd"}, ["One a b", "One two three"]),
        ({"max_length": 3}, ["One a b"]),
        ({"max_length": 4}, ["One a b"]),
        ({"truncation": True, "truncation_side": "left"}, [" b c d", " three a b"]),
    ],
)
def test_truncation_or_a_strategy_cuts_a_conversation(options, texts):
    summary = completions(pack=3, **options)
    assert sorted(decoded("out")) == sorted(["One a", "Two a b", *texts])
    labels = pq.read_table("out")["labels"].combine_chunks().flatten().to_numpy()
    assert summary.counts["tokens_learned"] == np.sum(labels != -100)


def test_mix_refuses_a_long_conversation_and_padding():
    completions("chats")
    completions("padded", padding="max_length", max_length=6, pad_token=EOS)
    with pytest.raises(arrowtok.InputError, match=r"chats', row 1: .*fit in 3") as refusal:
        short = pa.table({"input_ids": [[1]], "labels": [[1]]})
        arrowtok.mix(
            [short, "chats"], "short", pack=3, shuffle=False, tokenizer=tokenizer_file("gpt2")
        )
    assert "on_error" not in str(refusal.value)
    with pytest.raises(arrowtok.InputError, match="is padded"):
        arrowtok.mix("padded", "long", pack=8)
    assert arrowtok.mix("chats", "divided", pack=3, pack_strategy="bfd_split").tokens == 15


def test_the_plan_names_the_strategy_whose_rows_the_default_gives():
    encode("cut", "--pack", 64, "--pack-strategy", "bfd")
    said = encode("cut", "--pack", 64, "--append", status=2)
    assert "pack_strategy was 'bfd' and is now 'bfd_split'" in said
    encode("short", "--pack", 64, "--max-length", 64, "--pack-strategy", "bfd")
    encode("short", "--pack", 64, "--max-length", 64, "--append")
    completions(pack=8, pack_strategy="bfd")
    with pytest.raises(arrowtok.InputError, match="pack_strategy was 'bfd'"):
        completions(pack=8, append=True)


def test_labels_are_not_lost_unasked():
    pq.write_table(pa.table({"question": ["One"], "answer": [" two"]}), "in.parquet")
    flags = "--format", "bin", "--prompt-column", "question", "--completion-column", "answer"
    tokenizer = "openai-community/gpt2"
    assert "--ids-only" in encode("out", *flags, tokenizer=tokenizer, status=2)
    encode("out", *flags, "--ids-only", tokenizer=tokenizer)
    assert decoded("out", "--skip-special-tokens") == ["One two"]


@pytest.mark.parametrize(
    "flags", [["--pack", 8], ["--format", "megatron"], ["--format", "bin", "--pack", 8]]
)
def test_a_corpus_without_tokens(flags):
    pq.write_table(pa.table({"text": ["", None]}), "in.parquet")
    encode("out", *flags)
    assert run("check", "out").exit_code == 0
    assert not any(decoded("out"))


@pytest.mark.parametrize(
    "flags",
    [
        ["--pack", 64, "--pack-strategy", "bfd_split"],
        ["--format", "megatron"],
        ["--format", "bin", "--pack", 64, "--llmc-header"],
    ],
)
def test_a_resumed_run_writes_the_same_shards_and_figures(flags, monkeypatch):
    flags = [*WITH_EOS, *flags, "--shard-size", 2000, "--jobs", 1]
    encode("whole", *flags)
    encode_columns, calls = Encoder.encode_columns, []

    def failing(tok, texts, *rest):
        calls.append(len(texts))
        if sum(calls) > 25:
            raise arrowtok.errors.StorageError("interrupted")
        return encode_columns(tok, texts, *rest)

    with monkeypatch.context() as patch:
        patch.setattr(Encoder, "encode_columns", failing)
        assert "interrupted" in encode("resumed", *flags, status=2)
    assert 0 < len(shards("resumed")) < len(shards("whole"))
    encode("resumed", *flags)
    assert shards("resumed") == shards("whole")
    whole, resumed = (Path(name, "__arrowtok__/manifest.json") for name in ("whole", "resumed"))
    assert json.loads(whole.read_bytes())["counts"] == json.loads(resumed.read_bytes())["counts"]


def test_other_settings_do_not_resume_a_folder():
    encode("out", "--format", "bin", "--pack", 64)
    for flags in ["--pack", 32], ["--pack", 64, "--pack-strategy", "wrapped"], []:
        assert "--overwrite" in encode("out", "--format", "bin", *flags, status=2)
    encode("out", "--format", "bin", "--pack", 64, "--dtype", "uint32", status=2)


@pytest.mark.slow
def test_shards_do_not_depend_on_the_workers(monkeypatch):
    monkeypatch.setattr("arrowtok.pipeline.run.MIN_TASK_BYTES", 1000)
    flags = [*WITH_EOS, "--pack", 64, "--format", "megatron", "--shard-size", 2000]
    encode("one", *flags, "--jobs", 1, source=SAMPLE)
    encode("three", *flags, "--jobs", 3, "--backend", "processes", source=SAMPLE)
    assert len({name.split("-")[1] for name in shards("one")}) > 1
    assert shards("one") == shards("three")
