import numpy as np
import pyarrow as pa
import pytest

import arrowtok
from arrowtok.engine.engine import Engine
from arrowtok.errors import InputError, InputTypeError
from tests.loaded import ours, prose, small
from tests.support import reference_ids, tokenizer_file

EOS = 50256


def encode(texts, name="gpt2", **options):
    ids = ours(name).encode(texts, **options).to_pylist()
    counts = ours(name).count(texts, **options).to_pylist()
    assert counts == [None if row is None else len(row) for row in ids]
    return ids


@pytest.mark.parametrize("shaping", [{}, {"max_length": 9}])
def test_eos_is_appended_but_never_doubled(shaping):
    texts = ["a", "a<|endoftext|>", "", None, "<|endoftext|>"]
    ids = encode(texts, append_eos=True, eos_token="<|endoftext|>", **shaping)
    assert ids == [[64, EOS], [64, EOS], [EOS], None, [EOS]]
    t5 = encode(["a"], "t5-base", append_eos=True, eos_token="</s>", **shaping)
    assert t5 == reference_ids("t5-base", ["a"])


def test_eos_survives_truncation():
    options = {"append_eos": True, "eos_token": EOS, "max_length": 3}
    texts = ["a b c d", "a b c d<|endoftext|>"]
    assert encode(texts, **options) == [[64, 275, EOS]] * 2
    assert encode(texts, truncation_side="left", **options) == [[269, 288, EOS]] * 2


def test_padding_spans_chunks_and_leaves_nulls():
    column = pa.chunked_array([["a", None], ["a b c"]])
    assert encode(column, padding=True, pad_token="!") == [[64, 0, 0], None, [64, 275, 269]]
    assert encode(["a"], padding=True, pad_token=1, pad_to_multiple_of=4) == [[64, 1, 1, 1]]


def test_only_what_is_asked_for_comes_back():
    def names(**options):
        table = pa.table({"text": ["a"]})
        return ours("gpt2").encode_batch(table, pad_token=0, **options).column_names[1:]

    assert names() == names(pair_column="text") == ["input_ids"]
    assert names(padding=True) == ["input_ids", "attention_mask"]
    assert names(padding=True, return_attention_mask=False) == ["input_ids"]


def test_a_pair_with_a_null_is_null():
    table = pa.table({"text": ["a", None, "b", "c"], "pair": [None, "x", "d", None]})
    ids = ours("gpt2").encode_batch(table, pair_column="pair")["input_ids"]
    assert ids.to_pylist() == [None, None, [65, 67], None]


def test_numpy_scalars_are_options_too():
    assert encode(["a b"], max_length=np.int64(1), truncation=np.True_) == [[64]]


def test_split_special_tokens():
    assert EOS not in encode(["<|endoftext|>"], split_special_tokens=True)[0]


def test_defaults_come_from_the_config(tmp_path):
    small(tmp_path).rename(tmp_path / "tokenizer.json")
    config = '{"model_max_length": 3, "pad_token": "<pad>", "padding_side": "left"}'
    (tmp_path / "tokenizer_config.json").write_text(config)
    tok = arrowtok.load(tmp_path)
    assert tok.encode(["bbbbb", "b"], truncation=True, padding="max_length").to_pylist() == [
        [65, 65, 65],
        [261, 261, 65],
    ]
    assert tok.count(["bbbbb"]).to_pylist() == [5]


@pytest.mark.parametrize("side", ["left", "right"])
def test_truncation_does_not_read_a_whole_long_row(side, monkeypatch):
    text, read = prose(5000) * 40, []
    whole = ours("gpt2").encode([text])[0].as_py()

    def watched(self, operation, texts, out, run=Engine.run):
        read.append(texts.offsets[-1] - texts.offsets[0])
        return run(self, operation, texts, out)

    monkeypatch.setattr(Engine, "run", watched)
    ids = ours("gpt2").encode([text], max_length=512, truncation_side=side)[0].as_py()
    assert ids == (whole[:512] if side == "right" else whole[-512:])
    assert sum(read) < len(text) / 20


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"max_lenght": 5}, InputTypeError, "did you mean max_length"),
        ({"return_tensors": "pt"}, InputTypeError, "unknown option"),
        ({"max_length": "5"}, InputTypeError, "an integer"),
        ({"max_length": True}, InputTypeError, "an integer"),
        ({"max_length": [5]}, InputTypeError, "an integer"),
        ({"max_length": -1}, InputError, "between 0"),
        ({"padding": "yes"}, InputError, "'longest'"),
        ({"backend": "gpu"}, InputError, "'processes'"),
        ({"n_jobs": 0}, InputError, "n_jobs=1"),
        ({"append_eos": True, "eos_token": "<nope>"}, InputError, "not in the vocabulary"),
        ({"padding": True, "pad_token": 999}, InputError, "not in the vocabulary"),
        ({"truncation": True}, InputError, "pass max_length="),
        ({"truncation": "only_second", "max_length": 5}, InputError, "pair_column"),
        ({"max_length": 0, "append_eos": True, "eos_token": 1}, InputError, "cannot hold"),
        ({"max_length": 2, "stride": 2, "return_overflowing_tokens": True}, InputError, "stride"),
    ],
)
def test_bad_options_say_the_way_out(options, error, message, tmp_path):
    with pytest.raises(error, match=message):
        arrowtok.load(small(tmp_path)).encode_batch(pa.table({"text": ["a"]}), **options)


def test_table_options_are_refused_for_one_column():
    with pytest.raises(InputTypeError, match="encode_batch"):
        ours("gpt2").encode(["a"], return_attention_mask=True)


@pytest.mark.parametrize(
    "options",
    [
        {"max_length": 6},
        {"max_length": 6, "padding": True},
        {"max_length": 8, "padding": "max_length", "truncation": True, "padding_side": "left"},
        {"padding": "longest", "pad_to_multiple_of": 8, "add_special_tokens": False},
    ],
)
@pytest.mark.filterwarnings("ignore:.*max_length")
def test_options_mean_what_they_do_in_transformers(options):
    transformers = pytest.importorskip("transformers")
    path, texts = str(tokenizer_file("bert-base-uncased")), ["a", prose(9)]
    peer = transformers.PreTrainedTokenizerFast(tokenizer_file=path, pad_token="[PAD]")
    ids = encode(texts, "bert-base-uncased", pad_token="[PAD]", **options)
    assert ids == peer(texts, **options)["input_ids"]
