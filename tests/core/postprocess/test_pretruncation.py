import random

import pyarrow as pa
import pytest
import tokenizers

import arrowtok
from arrowtok.engine.engine import Engine
from arrowtok.errors import RowError
from tests.engine.harness import random_rows
from tests.loaded import ours, prose
from tests.support import BYTE_LEVEL, OTHER_FAMILIES, reference_ids

BARE = {"add_special_tokens": False, "n_jobs": 1}
SIDES = pytest.mark.parametrize("side", ["left", "right"])


def mixed_rows():
    """Rows with many separators, with none, and with too few tokens in their first or last part."""
    rng, parts = random.Random(0), random_rows(3, 300)
    parts += [
        "中文没有空格，但是有标点。",
        "слова и ещё ",
        " " * 200,
        "-" * 300,
        "\n\n",
        "e\u0301 ",
    ] * 9
    rows = ["".join(rng.choices(parts, k=rng.choice([1, 8, 30]))) for _ in range(150)]
    blank = " " * 5000
    return [
        *rows,
        None,
        "",
        "=" * 900,
        "a,b;" * 5000,
        "=" * 9000 + "a b" + "=" * 9000,
        blank + prose(40) + blank,
    ]


@SIDES
@pytest.mark.parametrize("name", [*BYTE_LEVEL, *OTHER_FAMILIES])
def test_the_kept_ids_are_those_of_the_whole_row(name, side):
    rows = mixed_rows()
    whole = ours(name).encode(rows, **BARE).to_pylist()
    for length in (1, 7, 30):
        kept = slice(-length, None) if side == "left" else slice(length)
        found = ours(name).encode(rows, max_length=length, truncation_side=side, **BARE)
        assert found.to_pylist() == [ids and ids[kept] for ids in whole]


@pytest.mark.parametrize("name", ["gpt2", "bert-base-uncased"])
def test_offsets_survive_a_second_pass_over_any_layout(name):
    rows = mixed_rows() * 2
    chunks = [pa.array(part).dictionary_encode() for part in (rows[:100], [None, "a"], rows[100:])]
    table = pa.table({"text": pa.chunked_array(chunks)})
    asked = {"return_offsets_mapping": True, "return_word_ids": True, **BARE}
    whole = ours(name).encode_batch(table, **asked)
    found = ours(name).encode_batch(table, max_length=20, **asked)
    for column in ("input_ids", "offset_mapping", "word_ids"):
        assert found[column].to_pylist() == [row and row[:20] for row in whole[column].to_pylist()]


@SIDES
def test_most_text_is_never_encoded(side, monkeypatch):
    rows, sizes, run = [prose(1000, seed) for seed in range(20)], [], Engine.run

    def measured(engine, operation, texts, out):
        sizes.append(texts.offsets[-1] - texts.offsets[0])
        return run(engine, operation, texts, out)

    monkeypatch.setattr(Engine, "run", measured)
    ours("gpt2").encode(rows, max_length=32, truncation_side=side)
    assert sum(sizes) < sum(map(len, rows)) / 5


@SIDES
def test_invalid_text_goes_unnoticed_only_in_what_a_long_row_drops(side):
    def encode(half, edge=b""):
        rows = [None, *[prose(1000)] * 9, edge + half + b"\xff" + half + edge]
        return ours("gpt2").encode(rows, max_length=8, truncation_side=side)[-1].as_py()

    short, long = "some words " * 200, "some words " * 2000
    (ids,) = reference_ids("gpt2", [long])
    assert encode(long.encode()) == (ids[-8:] if side == "left" else ids[:8])
    for arguments in [short.encode()], [long.encode(), b"\xff"]:
        with pytest.raises(RowError, match=r"row 10: .*UTF-8"):
            encode(*arguments)


@SIDES
def test_a_vocabulary_with_no_unknown_token(side):
    reference = tokenizers.Tokenizer(tokenizers.models.WordLevel({"a": 0}, "missing"))
    reference.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    tok, options = arrowtok.load(reference), {"max_length": 3, "truncation_side": side}
    rows = ["a " * 20_000, " " * 40_000 + "a"]
    assert tok.encode(rows, **options).to_pylist() == [[0, 0, 0], [0]]
    with pytest.raises(RowError, match=r"row 2: .*no unknown"):
        tok.encode([*rows, "a " * 999 + "b" + " a" * 999], **options)
