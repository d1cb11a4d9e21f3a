"""Single texts, calls, and options that must work alike for columns, datasets and files."""

import copy
import itertools
import json
import pickle
import shutil
import sys
import types

import datasets
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import arrowtok
from tests import support
from tests.cli.running import run
from tests.loaded import SENTENCE, ours
from tests.transforms.chat.chatting import ROWS, smollm

WORDS = [["Unbelievable", "New York", "!"], [], None]


@pytest.fixture
def bert(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return ours("bert-base-uncased")


def test_one_text_gives_plain_values():
    tok = ours("gpt2")
    assert (tok.encode("a b"), tok.count("a b"), tok.encode("")) == ([64, 275], 2, [])
    for ids in [64, 275], (64, 275), np.array([64, 275]), pa.array([64, 275]):
        assert tok.decode(ids) == "a b"
    assert tok.decode(64) == "a" and tok.decode([]).to_pylist() == []
    assert (tok.token_to_id("Ġb"), tok.id_to_token(275)) == (275, "Ġb")
    assert tok.token_to_id("no such") is tok.id_to_token(-1) is tok.id_to_token(len(tok)) is None


def test_decoding_can_leave_out_ids_that_no_token_has():
    tok, rows = ours("gpt2"), np.array([[-100, 64, 275, 50_257], [-100] * 4])
    assert (
        tok.decode(rows, skip_unknown_ids=True).to_pylist() == tok.batch_decode(rows) == ["a b", ""]
    )
    with pytest.raises(arrowtok.RowError, match="skip_unknown_ids=True"):
        tok.decode(rows[0])


@pytest.mark.parametrize(
    ("use", "words"),
    [
        (lambda tok: tok("a", tokenizer_kwargs={}), "unknown option 'tokenizer_kwargs'"),
        (lambda tok: tok("a", return_tensors="tf"), "return_tensors='tf'"),
        (lambda tok: tok(), "pass text="),
        (lambda tok: tok(["a", None]), "row 1: a text is None"),
        (lambda tok: tok(["a"], "b"), "text_pair must be a list"),
        (lambda tok: tok([["a", "b", "c"]]), "is_split_into_words=True"),
        (lambda tok: tok([["a", None]], is_split_into_words=True), "a word is null"),
        (lambda tok: tok.pad([{"a": 1}]), "pad needs input_ids"),
        (lambda tok: tok.with_tokens([""]), "non-empty"),
        (lambda tok: setattr(tok, "pad_token", "a"), "immutable"),
    ],
)
def test_refusals(use, words, bert):
    with pytest.raises(arrowtok.ArrowtokError, match=words):
        use(bert)


@pytest.mark.parametrize("name", ["bert-base-uncased", "gpt2"])
@pytest.mark.parametrize("side", ["left", "right"])
def test_a_few_texts_give_the_rows_of_a_column(name, side):
    tok = ours(name)
    always = {"padding_side": side, "truncation_side": side, "pad_token": 7, "return_length": True}
    always |= {"return_special_tokens_mask": True, "return_token_type_ids": True}
    for text, options in itertools.product(
        ["", "a", SENTENCE + "<|endoftext|>[SEP]"],
        [
            {},
            {"add_special_tokens": False, "split_special_tokens": True},
            {"max_length": 2},
            {"max_length": 8, "truncation": True, "padding": "max_length"},
            {"max_length": 8, "padding": "max_length", "pad_to_multiple_of": 5},
            {"padding": True, "pad_to_multiple_of": 4},
            {"append_eos": True, "eos_token": 50256 if name == "gpt2" else 102},
        ],
    ):
        few = [text, "b c", ""]
        lists, columns = (tok(texts, **always, **options) for texts in (few, pa.array(few)))
        assert [*lists.items()] == [*columns.items()] and lists.tokens(1) == columns.tokens(1)
        one, batch = tok(text, **always, **options), tok(pa.array([text]), **always, **options)
        assert [*one.items()] == [(k, v if k == "length" else v[0]) for k, v in batch.items()]
        assert one.word_ids() == batch.word_ids(0)
        arrays = (tok(t, return_tensors="np", **always, **options) for t in (text, [text]))
        assert len({repr(dict(each)) for each in arrays}) == 1


def test_it_poses_as_no_other_class(bert, monkeypatch):
    theirs = types.SimpleNamespace(PreTrainedTokenizerBase=type("Base", (), {}))
    monkeypatch.setitem(sys.modules, "transformers.tokenization_utils_base", theirs)
    assert bert.__class__ is arrowtok.Tokenizer


def test_a_result_can_be_copied_and_pickled(bert):
    out = bert(["a b"])
    for other in copy.copy(out), copy.deepcopy(out), pickle.loads(pickle.dumps(out)):
        assert other == out and other.word_ids(0) == [None, 0, 1, None]
        assert other.input_ids == [[101, 1037, 1038, 102]]


@pytest.mark.parametrize("batched", [False, True])
@pytest.mark.parametrize("is_stream", [False, True])
def test_the_call_in_map(bert, batched, is_stream):
    data = datasets.Dataset.from_dict({"text": ["a b", "c"]})
    data = data.to_iterable_dataset() if is_stream else data
    rows = list(data.map(lambda b: bert(b["text"], text_target=b["text"]), batched=batched))
    assert rows == [{"text": text, **bert(text, text_target=text)} for text in ("a b", "c")]


def test_the_types_of_a_mapped_call_do_not_depend_on_its_first_batch(bert):
    data = datasets.Dataset.from_dict({"text": ["", "a"]})
    data = data.map(lambda b: bert(b["text"], add_special_tokens=False), batched=True, batch_size=1)
    assert data[:]["input_ids"] == [[], bert.encode("a", add_special_tokens=False)]


@pytest.mark.parametrize("is_stream", [False, True])
def test_arrow_results_in_the_dict_of_a_mapped_function(bert, is_stream):
    def measure(batch):
        counts, ids = bert.count(batch["text"]), bert.encode(batch["text"])
        assert counts.to_pylist() == pc.list_value_length(ids).to_pylist() == [4, 3]
        assert isinstance(counts, pa.Array) and counts[0].as_py() == 4 == np.asarray(counts)[0]
        return {"n": counts, "ids": ids, "short": bert.truncate(batch["text"], max_tokens=3)}

    data = datasets.Dataset.from_dict({"text": ["a b", "c"]})
    data = data.to_iterable_dataset() if is_stream else data
    first = next(iter(data.map(measure, batched=True)))
    assert first == {"text": "a b", "n": 4, "ids": bert.encode("a b"), "short": "a "}


def test_words_sequences_targets_and_a_name_for_columns_and_files(bert):
    table = pa.table({"words": WORDS, "more": [["b"]] * 3, "summary": ["a b c d", "e", "f"]})
    options = {
        "column": "words",
        "pair_column": "more",
        "target_column": "summary",
        "output_column": "ids",
    }
    options |= {"is_split_into_words": True, "max_target_length": 4}
    options |= dict.fromkeys(
        ["return_word_ids", "return_sequence_ids", "return_token_type_ids"], True
    )
    found = bert.encode_batch(table, **options).drop_columns(table.column_names)
    expected = support.reference("bert-base-uncased").encode(WORDS[0], ["b"], is_pretokenized=True)
    assert found.to_pylist()[0] == {
        "ids": expected.ids,
        "token_type_ids": expected.type_ids,
        "word_ids": expected.word_ids,
        "sequence_ids": expected.sequence_ids,
        "labels": bert.encode("a b"),
    }
    assert found["ids"].to_pylist()[1:] == [[101, 102, 1038, 102], None]
    mapped = datasets.Dataset(table).map(bert.encode_batch, batched=True, fn_kwargs=options)
    for data in mapped, arrowtok.tokenize(datasets.Dataset(table), bert, **options):
        assert data.select_columns(found.column_names).to_list() == found.to_pylist()
    pq.write_table(table, "in.parquet")
    with open("in.jsonl", "w") as file:  # noqa: PTH123
        file.writelines(f"{json.dumps(row)}\n" for row in table.to_pylist())
    flags = [f"--{k.replace('_', '-')}{'' if v is True else f'={v}'}" for k, v in options.items()]
    for name in "in.parquet", "in.jsonl":
        result = run("encode", name, "-o", "out", "--overwrite", "-t", bert.name_or_path, *flags)
        assert result.exit_code == 0, result.output
        assert pq.read_table("out").to_pylist() == found.to_pylist()
        assert f"{len(expected.ids) + 4} tokens" in run("check", "out").stdout


def test_pairs_get_their_types_through_every_interface(bert, caplog, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table, expected = pa.table({"text": ["a"], "other": ["b"]}), [[0, 0, 0, 1, 1]]
    data, options = datasets.Dataset(table), {"pair_column": "other"}
    pq.write_table(table, "in.parquet")
    arrowtok.encode_files("in.parquet", "out", bert, **options)
    for found in (
        bert.encode_batch(table, **options).to_pydict(),
        data.map(bert.encode_batch, batched=True, input_columns=["text", "other"])[:],
        arrowtok.tokenize(data, bert, **options)[:],
        pq.read_table("out").to_pydict(),
    ):
        assert found["token_type_ids"] == expected
    for found in (
        bert.encode_batch(table),
        bert.encode_batch(table, return_token_type_ids=False, **options),
        *(ours(name).encode_batch(table, **options) for name in ("roberta", "gpt2", "llama-2")),
    ):
        assert "token_type_ids" not in found.column_names
    assert not caplog.text


@pytest.mark.parametrize(
    "config",
    [
        *(
            {"tokenizer_class": f"{name}Tokenizer"}
            for name in ("Bert", "Electra", "DistilBert", "MPNet", "DPRReader", "Splinter")
        ),
        {"tokenizer_class": "BertTokenizerFast", "model_input_names": ["input_ids"]},
        {"tokenizer_class": "PreTrainedTokenizerFast"},
        {"tokenizer_class": "PreTrainedTokenizerFast", "model_input_names": ["token_type_ids"]},
    ],
    ids=str,
)
def test_pairs_get_their_types_if_transformers_returns_them(config, tmp_path):
    transformers = pytest.importorskip("transformers")
    shutil.copyfile(support.tokenizer_file("bert-base-uncased"), tmp_path / "tokenizer.json")
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config))
    expected = transformers.AutoTokenizer.from_pretrained(tmp_path)("a", "b")
    found = arrowtok.load(tmp_path).encode_batch({"text": ["a"], "b": ["b"]}, pair_column="b")
    assert ("token_type_ids" in found) == ("token_type_ids" in expected)


def test_a_folder_of_pairs_without_types_is_continued_only_so(bert, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pq.write_table(pa.table({"text": ["a"], "other": ["b"]}), "in.parquet")
    arrowtok.encode_files(
        "in.parquet", "out", bert, pair_column="other", return_token_type_ids=False
    )
    with pytest.raises(
        arrowtok.InputError, match="return_token_type_ids was False and is now True"
    ):
        arrowtok.encode_files("in.parquet", "out", bert, pair_column="other", append=True)


@pytest.mark.parametrize("side", ["left", "right"])
def test_the_padding_of_targets_is_left_out_of_the_loss(bert, side, tmp_path):
    table = pa.table({"text": ["a"], "target": ["b"]})
    padding = {"padding": "max_length", "max_length": 4, "padding_side": side}
    pq.write_table(table, tmp_path / "in.parquet")
    arrowtok.encode_files(
        tmp_path / "in.parquet", tmp_path / "out", bert, target_column="target", **padding
    )
    imitated = bert(["a"], text_target=["b"], **padding)  # as in transformers, with the pad token
    assert imitated["labels"][0].count(bert.pad_token_id) == 1
    labels = [-100 if id == bert.pad_token_id else id for id in imitated["labels"][0]]
    in_memory = bert.encode_batch(table, target_column="target", **padding)
    for found in in_memory, pq.read_table(tmp_path / "out"):
        assert found["labels"].to_pylist() == [labels]
        assert found["input_ids"].to_pylist() == imitated["input_ids"]


def test_tokenized_conversations_can_be_packed():
    data = arrowtok.tokenize(datasets.Dataset.from_list(ROWS), smollm(), chat=True)
    packed = arrowtok.pack(data, 512, "bfd_split")
    assert packed.column_names == ["input_ids", "labels", "seq_lengths"]
    assert sum(map(len, packed["input_ids"])) == sum(map(len, data["input_ids"]))


def test_a_frame_survives_parquet_and_counts_land_on_their_rows(bert):
    frame = pd.DataFrame({"text": ["a", "b c", "d e f"]})[1:].copy()
    frame["n"] = bert.count(frame["text"]).to_numpy()
    frame = bert.encode_batch(frame, return_offsets_mapping=True)
    assert frame["input_ids"].list.len().tolist() == frame["n"].tolist() == [4, 5]
    frame[frame["n"] > 4].to_parquet("a.parquet")
    assert list(pd.read_parquet("a.parquet")["input_ids"][2]) == bert.encode("d e f")
