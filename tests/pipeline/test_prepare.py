import pytest

from arrowtok.core.options.values import DEFAULTS
from arrowtok.errors import InputError
from arrowtok.io.formats import writer_class
from arrowtok.pipeline.encode import parse_file_options
from arrowtok.pipeline.prepare import written_columns

PADDED = {"padding": "max_length", "max_length": 8}


@pytest.mark.parametrize(
    ("format", "vocab_size", "given", "chosen"),
    [
        ("megatron", 65536, None, "uint16"),
        ("megatron", 65537, None, "int32"),
        ("megatron", 100, "int32", "int32"),
        ("bin", 65536, None, "uint16"),
        ("bin", 65537, None, "uint32"),
        ("bin", 65537, "int32", "int32"),
    ],
)
def test_the_width_follows_the_largest_id(format, vocab_size, given, chosen):
    assert writer_class(format).of((DEFAULTS | {"dtype": given}), vocab_size).dtype == chosen


@pytest.mark.parametrize("format", ["megatron", "bin"])
def test_a_width_that_is_too_narrow_is_refused(format):
    with pytest.raises(InputError, match="up to 65,536, which do not fit in uint16"):
        writer_class(format).of((DEFAULTS | {"dtype": "uint16"}), 65537)


@pytest.mark.parametrize(
    ("format", "settings", "options", "message"),
    [
        ("parquet", {"pack_strategy": "wrapped"}, {}, "needs pack"),
        ("parquet", {"pack": 8}, PADDED, "padding"),
        ("parquet", {"dtype": "uint16"}, {}, "format='bin'"),
        ("megatron", {"llmc_header": True}, {}, "format='bin'"),
        ("megatron", {"dtype": "uint32"}, {}, "uint16 or int32"),
        ("bin", {"dtype": "int32", "llmc_header": True}, {}, "header allows"),
        ("bin", {"eos_first": True}, {}, "append_eos"),
        ("bin", {"eos_first": True, "pack": 8}, {"append_eos": True}, "neither packed"),
        ("bin", {"eos_first": True}, {"append_eos": True, **PADDED}, "nor padded"),
    ],
)
def test_settings_that_conflict(format, settings, options, message):
    with pytest.raises(InputError, match=message):
        parse_file_options({"format": format} | settings | options)


def test_labels_are_lost_only_by_agreement():
    made = ["input_ids", "labels"]
    with pytest.raises(InputError, match="'labels' would be lost"):
        written_columns((DEFAULTS | {"format": "bin"}), [], made)
    assert written_columns((DEFAULTS | {"format": "bin", "ids_only": True}), [], made) == [
        "input_ids"
    ]


def test_other_columns_are_left_out_in_silence(caplog):
    made = ["input_ids", "labels"]
    assert written_columns((DEFAULTS | {"format": "parquet"}), ["url"], made) == ["url", *made]
    assert written_columns((DEFAULTS | {"format": "parquet", "pack": 8}), ["url"], made) == made
    assert (
        written_columns((DEFAULTS | {"format": "bin", "pack": 8}), ["tags"], made[:1]) == made[:1]
    )
    assert not caplog.text


def test_padded_conversations_are_not_packed():
    with pytest.raises(InputError, match="cannot go with padding"):
        parse_file_options({"chat": True, "pack": 8} | PADDED)
