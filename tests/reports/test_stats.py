import json
import tracemalloc
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
import tokenizers

import arrowtok
from arrowtok.reports import api, corpus_counts, token_counts
from tests import support
from tests.reports.naive import TABLE, Naive, load

TEXTS = [
    *TABLE["text"].to_pylist(),
    *(None, "", None, "a <|endoftext|> [SEP] </s> <s> b [SEP]", "𓀀 ʬ 🦜", " ", "word " * 900, None),
]
GROUPS = [*TABLE["language"].to_pylist(), "eng_Latn", "odd", None, "odd", None, "", "odd", "void"]
DATA = pa.table({"text": TEXTS, "language": GROUPS})
FAMILIES = ["gpt2", "bert-base-uncased", "t5-base", "llama-2"]


@pytest.fixture
def small_steps(monkeypatch):
    monkeypatch.setattr(api, "STEP_BYTES", 700)
    monkeypatch.setattr(api, "_WORKER_BYTES", 1)
    monkeypatch.setattr(corpus_counts, "STEP_ROWS", 11)
    monkeypatch.setattr(token_counts, "MIN_JOB_IDS", 20)


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize("add_special_tokens", [True, False])
def test_statistics_are_those_of_the_reference(name, add_special_tokens, small_steps):
    options = {"add_special_tokens": add_special_tokens}
    report = arrowtok.stats(DATA, load(name), group_by="language", n_jobs=3, **options)
    naive = Naive(name, TEXTS, **options)
    assert report.summary.to_pylist() == [naive.summary(name) | {"rejected_rows": 0}]

    groups = {row.pop("group"): row for row in report.groups.to_pylist()}
    assert groups.keys() == set(GROUPS)
    for group, row in groups.items():
        texts = [text for text, own in zip(TEXTS, GROUPS, strict=True) if own == group]
        assert row == Naive(name, texts, **options).summary(name)

    tokens = report.tokens.to_pydict()
    ranked = sorted(naive.counts.items(), key=lambda item: (-item[1], item[0]))
    assert [*zip(tokens["id"], tokens["count"], strict=True)] == ranked
    assert tokens["token"] == [naive.reference.id_to_token(id) for id in tokens["id"]]
    for row in report.special_tokens.to_pylist():
        assert row["in_text"] == naive.in_text[row["id"]]
        assert row["from_template"] == naive.from_template[row["id"]]
    found = sum(report.special_tokens["in_text"].to_pylist())
    assert found == naive.summary(name)["special_tokens_in_text"] > 0

    lengths = Counter()
    for row in report.lengths.to_pylist():
        lengths[row["length"]] += row["rows"]
    assert lengths == Counter(naive.lengths)
    bins = report.histogram.to_pylist()
    assert sum(row["rows"] for row in bins) == len(naive.lengths)
    for row in bins:
        assert row["rows"] == sum(row["start"] <= length < row["stop"] for length in naive.lengths)


@pytest.mark.parametrize("limit", [2, 64, 100, 5000])
def test_a_limit_cuts_and_pads_as_the_reference_does(limit):
    name = "bert-base-uncased"
    reference = tokenizers.Tokenizer.from_file(str(support.tokenizer_file(name)))
    reference.enable_truncation(limit)
    reference.enable_padding(length=limit)
    masks = [
        row.attention_mask for row in reference.encode_batch([t for t in TEXTS if t is not None])
    ]
    lengths, kept = Naive(name, TEXTS).lengths, sum(map(sum, masks))
    report = arrowtok.stats(DATA, load(name), group_by="language", max_lengths=[limit])
    (row,) = report.truncation.to_pylist()
    assert row["rows_cut"] == sum(length > limit for length in lengths)
    assert (row["tokens_kept"], row["tokens_cut"]) == (kept, sum(lengths) - kept)
    assert row["padding"] == sum(mask.count(0) for mask in masks)
    assert row["padding_rate"] == row["padding"] / (limit * len(masks))
    for key in ("rows_cut", "tokens_kept", "tokens_cut", "padding"):
        assert sum(report.group_truncation[key].to_pylist()) == row[key]


def test_the_default_limits_end_where_nothing_is_cut():
    cut = arrowtok.stats(DATA, load("gpt2")).truncation["rows_cut"].to_pylist()
    assert cut[0] > 0
    assert cut[-1] == 0


def test_an_appended_eos_is_the_templates():
    options = {"append_eos": True, "eos_token": "<|endoftext|>"}
    report = arrowtok.stats(["a<|endoftext|>b", "c"], load("gpt2"), **options)
    (row,) = report.special_tokens.to_pylist()
    assert (row["in_text"], row["from_template"]) == (1, 2)


def test_later_groups_share_one_and_memory_stays_bounded():
    rows, tok = 50_000, load("gpt2")
    table = pa.table({"text": ["a b"] * (rows + 1), "id": [*range(rows), None]})
    arrowtok.stats(table[:1], tok)
    tracemalloc.start()
    groups = arrowtok.stats(table, tok, group_by="id", max_groups=3, n_jobs=1).groups
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert groups["group"].to_pylist() == ["0", "1", "2", "(other groups)", None]
    assert groups["rows"].to_pylist() == [1, 1, 1, rows - 3, 1]
    assert peak < 30e6


@pytest.mark.parametrize("texts", [[], [None], [""]])
def test_no_text_gives_a_report(texts):
    table = pa.table({"text": pa.array(texts, pa.string()), "group": pa.array(texts, pa.string())})
    full = arrowtok.stats(DATA, load("gpt2"), group_by="language")
    report = arrowtok.stats(table, load("gpt2"), group_by="group")
    assert report.to_dict()["summary"]["bytes_per_token"] is None
    for name in ("summary", "groups", "histogram", "lengths", "truncation", "tokens"):
        assert getattr(report, name).schema == getattr(full, name).schema
    for drawn in (report, arrowtok.compare(table, [load("gpt2")], group_by="group")):
        assert f"{len(texts)} row" in str(drawn)
        assert f"{len(texts)} row" in drawn.to_html()


def test_compare_reads_a_stream_once():
    names = FAMILIES[:3]
    stream = pa.RecordBatchReader.from_batches(DATA.schema, DATA.to_batches(7))
    tokenizers = {name: load(name) for name in names}
    comparison = arrowtok.compare(stream, tokenizers, group_by="language")
    assert comparison.summary["tokenizer"].to_pylist() == list(comparison) == names
    for name in names:
        alone = arrowtok.stats(DATA, load(name), group_by="language")
        assert comparison[name].groups == alone.groups
        assert comparison[name].tokens == alone.tokens
    assert len({tuple(comparison[name].histogram["stop"].to_pylist()) for name in names}) == 1
    assert [own["tokenizer"] for own in json.loads(comparison.to_json())["tokenizers"]] == names


def test_a_tokenizer_that_loses_text_is_not_the_densest():
    table = pa.table({"text": ["ሰላም ለዓለም እንዴት ነህ"], "language": ["amh"]})
    tokenizers = {name: load(name) for name in ("bert-base-uncased", "gpt2")}
    page = arrowtok.compare(table, tokenizers, group_by="language").to_html()
    assert '<td class="at-doubtful">' in page
    assert '<td class="at-best">' not in page


def test_equal_names_are_told_apart():
    first, second = comparison = arrowtok.compare(["a"], [load("gpt2"), load("gpt2")])
    assert second == f"{first} (2)"
    with pytest.raises(arrowtok.ArrowtokError, match=r"there are: .* \(2\)"):
        comparison[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"column": "body"}, "no column 'body'.*'text', 'language'"),
        ({"group_by": "lang"}, "no column 'lang'.*group_by="),
        ({"group_by": ["language"]}, r"group_by=\['language'\] is not a str"),
        ({"max_length": 5}, "max_lengths="),
        ({"max_lengths": [1]}, "between 2 and"),
        ({"max_lengths": "512"}, "whole numbers"),
        ({"max_lengths": [np.array([8, 16])]}, "whole numbers"),
        ({"max_groups": 0}, "between 1 and"),
        ({"delimiter": ";"}, "applies only when the data is files"),
        ({"n_job": 2}, "did you mean n_jobs"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(arrowtok.ArrowtokError, match=message):
        arrowtok.stats(DATA, load("bert-base-uncased"), **options)


@pytest.mark.parametrize("tokenizers", ["gpt2", [], None])
def test_compare_needs_a_list(tokenizers):
    with pytest.raises(arrowtok.ArrowtokError, match="tokenizer"):
        arrowtok.compare(DATA, tokenizers)


def test_a_bad_row_is_counted_from_the_start(small_steps):
    rows = [b"fine " * 50, None] * 20 + [b"\xff"]
    with pytest.raises(arrowtok.ArrowtokError, match=r"row 40: .*UTF-8"):
        arrowtok.stats(pa.chunked_array([rows[:35], rows[35:]]), load("gpt2"))


def test_a_template_may_add_an_id_that_no_token_has():
    reference = tokenizers.Tokenizer(tokenizers.models.WordLevel({"a": 0, "?": 1}, "?"))
    reference.post_processor = tokenizers.processors.BertProcessing(("z", 900_000), ("y", 2))
    tok = arrowtok.load(reference)
    report = arrowtok.stats(["a", "a"], tok)
    assert report.tokens.select(["id", "count"]).to_pydict() == {
        "id": [0, 2, 900_000],
        "count": [2, 2, 2],
    }
    assert tok.show("a").ids == reference.encode("a").ids
    assert "900000" in str(tok.show("a"))


def test_names_that_are_shortened_alike_each_have_a_histogram():
    names = [f"{'a' * 30}{number}{'z' * 30}" for number in range(2)]
    page = arrowtok.compare(["a"], dict.fromkeys(names, load("gpt2"))).to_html()
    assert page.count('class="at-bins"') == 2


def test_groups_that_are_not_utf8_are_refused():
    table = pa.table({"text": ["a"], "source": pa.array([b"\xff"]).view(pa.string())})
    with pytest.raises(arrowtok.ArrowtokError, match=r"cannot group by.*UTF8"):
        arrowtok.stats(table, load("gpt2"), group_by="source")
