import itertools

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import arrowtok
from arrowtok.transforms import chunking
from tests import support
from tests.cli.running import run
from tests.loaded import WORDS, ours, prose

FAMILIES = [
    "gpt2",
    "smollm2",
    "roberta",
    "bert-base-uncased",
    "t5-base",
    "xlm-roberta",
    "llama-2",
    "gemma-3",
]
BITS = [*WORDS, " ", " ", "  ", "\n", "\n\n", ". ", "。", "”", "，",
        "今天天气很好", "e\u0301",
        "👩‍👩‍👧", "\u3000", "\0", "ﷺ", "x" * 120, "<s>", "[SEP]", "1234567"]  # fmt: skip
texts = st.lists(st.none() | st.lists(st.sampled_from(BITS), max_size=60).map("".join), max_size=4)


def count(name, text, special):
    return len(support.reference(name).encode(text, add_special_tokens=special))


@pytest.mark.parametrize("name", FAMILIES)
@settings(max_examples=60)
@given(texts, st.integers(4, 70), st.sampled_from([0, 0, 0.3, 0.9]), st.booleans())
def test_the_guarantees(name, rows, limit, share, special):
    tok, options = ours(name), {"max_tokens": limit, "add_special_tokens": special}
    overlap = int(share * (limit - 2))
    try:
        chunks = tok.chunk(rows, overlap=overlap, **options).to_pylist()
        prefixes = tok.truncate(rows, **options).to_pylist()
    except arrowtok.RowError as error:
        assert "alone takes" in str(error)
        assert any(count(name, character, special) > limit for character in rows[error.row])
        return
    assert [chunk["row"] for chunk in chunks] == sorted(chunk["row"] for chunk in chunks)
    for row, (text, prefix) in enumerate(zip(rows, prefixes, strict=True)):
        own = [chunk for chunk in chunks if chunk["row"] == row]
        if text is None:
            assert not own and prefix is None
            continue
        for chunk in own:
            assert chunk["text"] == text[chunk["start"] : chunk["end"]] == chunk["text"].rstrip()
            indent = chunk["text"].removesuffix(chunk["text"].lstrip())
            assert chunk["text"] and "\n" not in indent
            assert not indent or text[: chunk["start"]][-1:] in ("", "\n")
            assert chunk["tokens"] == count(name, chunk["text"], special) <= limit
        for one, other in itertools.pairwise(own):
            assert one["start"] < other["start"] and one["end"] < other["end"]
            assert overlap or one["end"] <= other["start"]
        ends, starts = [0, *(c["end"] for c in own)], [*(c["start"] for c in own), len(text)]
        assert not "".join(text[end:start] for end, start in zip(ends, starts, strict=True)).strip()
        assert text.startswith(prefix) and count(name, prefix, special) <= limit
        assert prefix == text or count(name, text, special) > limit
        assert len(own) <= 1 or count(name, text[own[0]["start"] :].rstrip(), special) > limit


@pytest.mark.parametrize(
    ("text", "limit", "first"),
    [
        (
            "One two three. Four five six.\n\nSeven. Eight nine ten eleven",
            12,
            "One two three. Four five six.",
        ),
        (
            "A.\n\nOne two three four five six. Seven eight nine ten",
            12,
            "A.\n\nOne two three four five six.",
        ),
        ('He said "one two three." Then four five six', 10, 'He said "one two three."'),
        ("one two three four five six", 6, "one two three four"),
        ("今天天气很好。我们去公园，然后回家吧", 13, "今天天气很好。"),
        ("今天天气很好我们去公园", 6, "今天天气"),
        ("a antidisestablishmentarianism", 10, "a"),
    ],
)
def test_where_it_cuts(text, limit, first):
    assert ours("bert-base-uncased").chunk(text, max_tokens=limit)["text"][0].as_py() == first


def test_an_overlap_begins_at_a_word():
    chunks = ours("gpt2").chunk("a b c d e f g h", max_tokens=4, overlap=2)["text"].to_pylist()
    assert chunks == ["a b c d", "c d e f", "e f g h"]
    assert ours("gpt2").truncate(" one two. three four", max_tokens=4) == " one two. three"


@pytest.mark.parametrize("name", ["gpt2", "smollm2", "bert-base-uncased", "llama-2"])
@pytest.mark.parametrize(("indent", "end"), [("  ", "\n"), ("\t", "\r\n"), ("\u3000", "\n \n")])
@pytest.mark.parametrize("overlap", [0, 12])
def test_a_chunk_keeps_the_indent_of_its_first_line(name, indent, end, overlap):
    code = "".join(f"{indent * (1 + i % 3)}total_{i} = sum(rows[{i}]){end}" for i in range(60))
    chunks = ours(name).chunk(code, max_tokens=48, overlap=overlap).to_pylist()
    whole = [chunk for chunk in chunks if chunk["text"].lstrip().startswith("total_")]
    assert len(whole) > 1 and (overlap or whole == chunks)
    assert all(code[: chunk["start"]][-1:] in ("", "\n") for chunk in whole)


def test_an_indent_that_leaves_no_room_is_left_out():
    chunks = ours("gpt2").chunk(f"a\n{' ' * 50}b\n\n  c", max_tokens=2)
    assert chunks["text"].to_pylist() == ["a", "b", "  c"]


@pytest.mark.parametrize("name", ["gpt2", "smollm2", "xlm-roberta", "llama-2"])
@pytest.mark.parametrize("overlap", [12, 32, 50, 61])
@pytest.mark.parametrize(
    "sentence",
    [
        "港口的渡轮每天早上九点出发傍晚之前返回乘客需要提前十五分钟到达码头并且出示自己的 ID。",
        "เรือข้ามฟากออกเวลาเก้าโมงเช้าทุกวันและกลับมาก่อนค่ำ ผู้โดยสารต้องมาถึงก่อน ",
        "See https://example.org/a/very/long/path?with=a&query=string_0123456789 now.\n\n",
        "Паром отправляется ежедневно. Пассажирам необходимо зарегистрироваться заблаговременно. ",
    ],
    ids=["chinese", "thai", "links", "russian"],
)
def test_most_of_the_overlap_is_kept(name, overlap, sentence):
    text = sentence * 12
    chunks = ours(name).chunk(text, max_tokens=64, overlap=overlap).to_pylist()
    shared = [text[other["start"] : one["end"]] for one, other in itertools.pairwise(chunks)]
    assert min(count(name, each, False) for each in shared) >= overlap / 2


@pytest.mark.parametrize(
    ("name", "text", "overlap"),
    [("gpt2", "is:\n\n        async with some_async_g", 2), ("llama-2", "、大きな被害に四川省", 4)],
)
def test_it_ends_when_an_overlap_has_to_be_given_up(name, text, overlap, monkeypatch):
    rounds, propose = iter(range(50)), chunking.chunks.propose_chunks
    monkeypatch.setattr(
        chunking.chunks, "propose_chunks", lambda *given: [next(rounds), propose(*given)][1]
    )
    assert ours(name).chunk(text, max_tokens=8, overlap=overlap)["end"][-1].as_py() == len(text)


@pytest.mark.parametrize("character", ["🇩🇪", "มี"])
def test_a_visible_character_stays_whole(character):
    for limit, overlap in itertools.product(range(8, 16), [0, 3, 5]):
        chunks = ours("gpt2").chunk(character * 9, max_tokens=limit, overlap=overlap)
        assert {text.replace(character, "") for text in chunks["text"].to_pylist()} == {""}


def test_batches_and_layouts_change_nothing(monkeypatch):
    tok, rows = ours("gpt2"), [None if n % 5 == 0 else prose(n * 7, n) for n in range(41)]
    expected = tok.chunk(rows, max_tokens=30), tok.truncate(rows, max_tokens=30).to_pylist()
    monkeypatch.setattr(chunking, "BATCH_BYTES", 500)
    for column in pa.chunked_array([rows[:9], rows[9:]]), pa.array(rows).dictionary_encode():
        assert (
            tok.chunk(column, max_tokens=30),
            tok.truncate(column, max_tokens=30).to_pylist(),
        ) == expected


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, "pass max_tokens"),
        ({"max_tokens": 2}, "no room beside 2 special"),
        ({"max_tokens": 8, "overlap": 6}, "overlap=6 must be less"),
        ({"max_tokens": 3}, "row 2: the character '🙂' alone takes 4"),
    ],
)
def test_limits_that_cannot_work(options, words):
    with pytest.raises(arrowtok.InputError, match=words):
        ours("roberta").chunk([None, "a", "a 🙂"], **options)


@pytest.mark.parametrize("output", ["out.parquet", "out"])
def test_the_command(output, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [prose(n * 9, n) for n in range(30)]
    pq.write_table(pa.table({"id": range(100, 130), "text": rows}), "in.parquet")
    flags = "--max-tokens", 20, "--overlap", 4, "-t", support.tokenizer_file("gpt2")
    result = run("chunk", "in.parquet", "in.parquet", "-o", output, *flags)
    assert result.exit_code == 0, result.output
    found, expected = pq.read_table(output), ours("gpt2").chunk(rows * 2, max_tokens=20, overlap=4)
    assert found.drop_columns("id").to_pylist() == expected.to_pylist()
    assert found["id"].to_pylist() == [100 + row % 30 for row in expected["row"].to_pylist()]
    assert output != "out" or run("check", output).exit_code == 0
