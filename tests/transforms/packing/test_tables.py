import itertools
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from arrowtok import pack
from arrowtok.core.columns import results
from arrowtok.errors import InputError, InputTypeError, RowError
from arrowtok.transforms.packing import items, stream
from arrowtok.transforms.packing.tables import Packing
from tests.transforms.packing.oracle import numbered_rows, packed_columns

STRATEGIES = ["bfd", "bfd_split", "wrapped"]
each_strategy = pytest.mark.parametrize("strategy", STRATEGIES)
any_strategy = st.sampled_from(STRATEGIES)
some_lengths = st.lists(st.none() | st.integers(0, 40), max_size=60)
ROWS = numbered_rows([5, 0, 2, None, 9, 3, 1, 4, 4, 1])


def table_of(rows, kind=pa.list_(pa.int32())):  # noqa: B008
    return pa.table({"input_ids": pa.array(rows, kind)})


def joined(rows):
    return [item for row in rows for item in row or ()]


@given(strategy=any_strategy, lengths=some_lengths, length=st.integers(1, 48), data=st.data())
def test_follows_the_rules_however_columns_are_chunked(strategy, lengths, length, data):
    ids = numbered_rows(lengths)
    labels = [row and [-100 if id % 3 else id for id in row] for row in ids]

    def chunked(rows, kind):
        whole = pa.array([[7, 7], *rows, [7]], pa.list_(kind))[1:-1]
        cuts = sorted(data.draw(st.lists(st.integers(0, len(rows)), max_size=4)))
        spans = itertools.pairwise([0, *cuts, len(rows)])
        return pa.chunked_array([whole[start:stop] for start, stop in spans])

    table = pa.table({"labels": chunked(labels, pa.int64()), "input_ids": chunked(ids, pa.int32())})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(items, "SMALL_CHUNK", data.draw(st.sampled_from([0, 4096])))
        packed = pack(table, length, strategy)
    packed.validate(full=True)
    assert packed.to_pydict() == packed_columns(table.to_pydict(), length, strategy)


@given(
    strategy=any_strategy,
    lengths=some_lengths,
    length=st.integers(1, 48),
    batch_size=st.none() | st.integers(1, 20),
)
def test_every_token_is_kept_once_or_reported(strategy, lengths, length, batch_size):
    rows = numbered_rows(lengths)
    packed, report = pack(
        table_of(rows), length, strategy, batch_size=batch_size, return_report=True
    )
    result = packed["input_ids"].to_pylist()
    kept = joined(row and row[:length] for row in rows) if strategy == "bfd" else joined(rows)
    assert sorted(joined(result)) == kept
    assert all(0 < len(row) <= length for row in result)
    assert (report.tokens, report.tokens_dropped) == (len(kept), len(joined(rows)) - len(kept))
    assert report.fill_rate == (len(kept) / (len(result) * length) if result else 0)
    assert report.empty_rows == sum(not row for row in rows)


@given(strategy=any_strategy, tables=st.lists(some_lengths, max_size=6), length=st.integers(1, 48))
def test_a_stream_of_tables_keeps_or_counts_every_token(strategy, tables, length):
    rows = iter(numbered_rows(joined(tables)))
    inputs = [table_of(list(itertools.islice(rows, len(lengths)))) for lengths in tables]
    everything = joined(joined(table["input_ids"].to_pylist() for table in inputs))
    counts, packing = Counter(), Packing(length, strategy)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stream, "GROUP_TOKENS", 20)
        patch.setattr(stream, "TABLE_TOKENS", 50)
        outputs = list(stream.pack_stream(inputs, packing, counts))
    result = joined(table["input_ids"].to_pylist() for table in outputs)
    assert len(set(joined(result))) == counts["packed_tokens"] == len(joined(result))
    assert counts["packed_tokens"] + counts["tokens_dropped"] == len(everything)
    assert counts["packed_rows"] == len(result)
    if strategy != "bfd":
        assert sorted(joined(result)) == everything
    if strategy == "wrapped":
        assert result == packed_columns({"ids": [everything]}, length, strategy)["ids"]


def test_a_stream_is_not_read_ahead(monkeypatch):
    monkeypatch.setattr(stream, "GROUP_TOKENS", 100)
    endless = itertools.repeat(table_of(ROWS))
    assert len(next(stream.pack_stream(endless, Packing(4, "bfd_split"), Counter()))) > 0


def test_many_bins_with_equal_room():
    rows = numbered_rows(np.random.default_rng(0).integers(1, 70, 800).tolist())
    assert pack(table_of(rows), 100).to_pydict() == packed_columns({"input_ids": rows}, 100, "bfd")


@each_strategy
@pytest.mark.parametrize(
    ("kind", "item"),
    [
        (pa.uint8(), int),
        (pa.uint64(), int),
        (pa.float32(), lambda id: id / 2),
        (pa.bool_(), lambda id: id % 3 == 0),
        (pa.int32(), lambda id: id if id % 4 else None),
        (pa.string(), str),
        (pa.dictionary(pa.int32(), pa.string()), str),
        (pa.list_(pa.int32(), 2), lambda id: [id, id + 1]),
        (pa.struct([("id", pa.int8())]), lambda id: {"id": id}),
        (pa.null(), lambda id: None),
    ],
)
def test_items_of_any_type(strategy, kind, item):
    columns = {"input_ids": ROWS, "other": [row and list(map(item, row)) for row in ROWS]}
    table = table_of(ROWS).append_column("other", pa.array(columns["other"], pa.list_(kind)))
    packed = pack(pa.concat_tables([table[:3], table[3:]]), 4, strategy)
    assert packed.to_pydict() == packed_columns(columns, 4, strategy)
    assert packed["other"].type == pa.list_(kind)


@each_strategy
@pytest.mark.parametrize(
    ("layout", "result"),
    [
        (pa.large_list, pa.large_list),
        (pa.list_view, pa.list_),
        (pa.large_list_view, pa.large_list),
        (lambda item: pa.list_(item, 3), pa.list_),
        (lambda item: pa.list_(pa.field("element", item, nullable=False)), pa.list_),
    ],
)
def test_lists_of_any_layout(strategy, layout, result):
    rows = numbered_rows([3, 3, None, 3, 3, 3])
    packed = pack(table_of(rows, layout(pa.int32()))[1:], 7, strategy)
    assert packed.to_pydict() == packed_columns({"input_ids": rows[1:]}, 7, strategy)
    assert packed["input_ids"].type == result(pa.int32())


@each_strategy
def test_what_lies_under_a_null_row_is_not_packed(strategy):
    column = pa.ListArray.from_arrays([0, 2, 4, 5], range(5), mask=pa.array([False, True, False]))
    assert pack(pa.table({"ids": column}), 8, strategy)["ids"].to_pylist() == [[0, 1, 4]]


@each_strategy
@pytest.mark.parametrize("rows", [ROWS, [], [[], None]])
def test_a_record_batch_gives_a_record_batch(strategy, rows):
    batch = pa.record_batch({"input_ids": pa.array(rows, pa.list_(pa.int32()))})
    packed = pack(batch, 4, strategy, batch_size=1000)
    assert isinstance(packed, pa.RecordBatch)
    assert packed.to_pydict() == packed_columns({"input_ids": rows}, 4, strategy)


@each_strategy
def test_a_table_of_no_chunks(strategy):
    table = pa.Table.from_batches([], table_of([]).schema)
    assert pack(table, 4, strategy).to_pydict() == packed_columns({"input_ids": []}, 4, strategy)


@each_strategy
@pytest.mark.parametrize("length", [1, np.int16(4), 65536, 2**31 - 1])
def test_extreme_lengths(strategy, length):
    expected = packed_columns({"input_ids": ROWS}, int(length), strategy)
    assert pack(table_of(ROWS), length, strategy).to_pydict() == expected


@each_strategy
def test_more_items_than_one_array_can_hold(strategy, monkeypatch):
    monkeypatch.setattr(results, "MAX_ITEMS", 10)
    packed = pack(table_of(ROWS), 4, strategy)
    assert packed["input_ids"].num_chunks > 1
    assert packed.to_pydict() == packed_columns({"input_ids": ROWS}, 4, strategy)


@given(lengths=some_lengths, length=st.integers(1, 48))
def test_the_default_keeps_every_token_of_text(lengths, length):
    rows = numbered_rows(lengths)
    expected = packed_columns({"input_ids": rows}, length, "bfd_split")
    assert pack(table_of(rows), length).to_pydict() == expected


@pytest.mark.parametrize("strategy", [None, *STRATEGIES])
def test_other_columns_are_left_out_and_nothing_is_said(strategy, caplog):
    table = table_of(ROWS).append_column("url", pa.array(["x"] * len(ROWS)))
    assert "url" not in pack(table, 4, strategy).column_names
    assert not caplog.text


@pytest.mark.parametrize("name", ["labels", "assistant_masks", "completion_mask"])
@pytest.mark.parametrize("layout", [pa.list_, pa.large_list, pa.list_view])
def test_a_row_with_labels_is_cut_only_by_a_named_strategy(name, layout, caplog):
    columns = {"input_ids": ROWS, name: ROWS}
    table = pa.table({key: pa.array(ROWS, layout(pa.int32())) for key in columns})
    assert pack(table, 9).to_pydict() == packed_columns(columns, 9, "bfd")
    with pytest.raises(RowError, match=r"row 4: .* 9 tokens do not fit in 8;.* strategy='bfd'"):
        pack(table, 8, batch_size=3)
    for strategy in STRATEGIES:
        assert pack(table, 8, strategy).to_pydict() == packed_columns(columns, 8, strategy)
    assert not caplog.text


@pytest.mark.parametrize("kind", [pa.int8(), pa.bool_()])
def test_padding_is_packed_only_by_a_named_strategy(kind):
    mask = pa.array([[1, 1], None, [0, 1], [1]]).cast(pa.list_(kind))
    table = pa.table({"input_ids": [[6, 7], None, [0, 5], [8]], "attention_mask": mask})
    with pytest.raises(RowError, match=r"row 2: .*encode without padding"):
        pack(table, 8)
    assert pack(table, 8, "bfd")["input_ids"].to_pylist() == [[6, 7, 0, 5, 8]]
    assert pack(table[:2], 8)["input_ids"].to_pylist() == [[6, 7]]


@pytest.mark.parametrize("wrong", [[1], None])
def test_lengths_that_disagree_name_the_row(wrong):
    table = pa.table({"labels": [[1], [], [3], wrong], "input_ids": [[1], None, [3], [4, 5]]})
    with pytest.raises(RowError, match=r"column 'labels', row 3: .*'input_ids' is 2"):
        pack(table, 4, batch_size=2)


def test_offsets_that_fall_are_refused():
    offsets = pa.array([0, 3, 1, 4], pa.int32()).buffers()
    column = pa.Array.from_buffers(pa.list_(pa.int64()), 3, offsets, children=[pa.array(range(4))])
    with pytest.raises(InputError, match="corrupt"):
        pack(pa.table({"input_ids": column}), 4)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((table_of(ROWS), 0), InputError, "length=0"),
        ((table_of(ROWS), 2**31), InputError, "not between"),
        ((table_of(ROWS), 4.0), InputTypeError, "an integer"),
        ((table_of(ROWS), True), InputTypeError, "an integer"),
        ((table_of(ROWS), 4, "ffd"), InputError, "'bfd_split'"),
        ((pa.table({"text": ["a"]}), 4), InputError, "tokenize first"),
        ((pa.table({"input_ids": [[1]], "seq_lengths": [[1]]}), 4), InputError, "packed already"),
        ((pa.table([[[1]], [[2]]], ["ids", "ids"]), 4), InputError, "more than one"),
        ((pa.array(ROWS), 4), InputTypeError, "pyarrow.table"),
    ],
)
def test_refusals(arguments, error, message):
    with pytest.raises(error, match=message):
        pack(*arguments)
