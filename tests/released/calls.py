"""A call for every keyword of 0.1.0. They run among the archive's files, which has the answers."""

import datetime
import functools
import importlib
import json
import tempfile
from pathlib import Path

import datasets
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds

import arrowtok

TEXTS = ["Rows keep their order.", "A café<|end|> by the harbour", None, "or"]
TURNS = [{"role": "user", "content": "Tea?"}, {"role": "assistant", "content": "Yes."}]
IDS = pa.table({"input_ids": [[1, 2, 3, 4, 5], [6, 7], [8]]})
TABLE = pa.table({"text": TEXTS, "other": ["one", "two", "two", "one"]})
CHATS = pa.table(
    {
        "messages": [TURNS, TURNS[:1]],
        "turns": [TURNS * 2, TURNS],
        "question": ["Tea?", "Milk?"],
        "answer": [" Yes.", " No."],
        "kit": [[{"name": "saw"}]] * 2,
        "notes": [[{"title": "Tides"}]] * 2,
    }
)
TABLES = "summary groups histogram lengths truncation group_truncation tokens special_tokens"
PATTERN = r"\s*\S+|\s+"
DATED = {"template_date": "2025-01-31"}
OTHER = {
    "chat_template": "{{ mark }}{{ tools and tools[0].name }}{{ documents and documents[0].title }}"
    "{% for m in messages %}<|{{ m.role }}|>{{ m.content }}<|end|>{% endfor %}"
    "{% if add_generation_prompt %}<|assistant|>{% endif %}"
}

WHOLE_ROWS = [
    {},
    {"add_special_tokens": False},
    {"split_special_tokens": True},
    {"append_eos": True},
    {"append_eos": True, "eos_token": "<|user|>"},
    {"n_jobs": 2, "backend": "threads"},
    {"n_jobs": 1, "backend": "processes"},
    {"n_jobs": -1, "backend": "auto"},
]
ENCODE = [
    *WHOLE_ROWS,
    {"max_length": 5},
    {"max_length": 5, "truncation": True, "truncation_side": "left"},
    {"max_length": 5, "truncation": "longest_first", "truncation_side": "right"},
    {"max_length": 5, "truncation": "do_not_truncate", "padding": "do_not_pad"},
    {"max_length": 40, "padding": "max_length", "padding_side": "left", "pad_token": 0},
    {"max_length": 40, "padding": "max_length", "padding_side": "right", "pad_to_multiple_of": 16},
]
LONGEST = [{"padding": True}, {"padding": "longest"}]
TEXT = [
    *ENCODE,
    {"column": "other"},
    {"pair_column": "other", "return_token_type_ids": True},
    {"pair_column": "other", "truncation": "only_first", "max_length": 9},
    {"column": "other", "pair_column": "text", "truncation": "only_second", "max_length": 9},
    {"max_length": 8, "return_overflowing_tokens": True, "stride": 2},
    {"return_attention_mask": True, "return_special_tokens_mask": True},
    {"return_offsets_mapping": True, "return_word_ids": True},
]
CHAT = [
    {"chat": True} | keywords
    for keywords in [
        DATED,
        DATED | {"messages_column": "turns"},
        DATED | {"unlabeled": "keep", "max_length": 12, "truncation_side": "left"},
        DATED | {"unlabeled": "drop"},
        DATED | {"unlabeled": "error", "messages_column": "turns"},
        DATED | {"padding": "max_length", "max_length": 40, "padding_side": "left"},
        DATED | {"truncation": True, "max_length": 20, "return_attention_mask": True},
        DATED | {"padding": "max_length", "max_length": 40, "pad_to_multiple_of": 16},
        DATED | {"padding": "max_length", "max_length": 40, "pad_token": 0},
        DATED | {"n_jobs": 1, "backend": "threads"},
        {"template_date": datetime.date(2024, 5, 6)},
        OTHER | {"chat_template_kwargs": {"mark": "!"}},
        OTHER | {"tools": [{"name": "axe"}], "documents": [{"title": "Maps"}]},
        OTHER | {"tools_column": "kit", "documents_column": "notes"},
    ]
] + [DATED | {"prompt_column": "question", "completion_column": "answer"}]
READING = [
    ("lines.txt", {"input_format": "text", "document_per": "paragraph"}),
    ("lines.txt", {"separator": "\n\n"}),
    ("bare.csv", {"delimiter": "|", "column_names": ["id", "text"], "encoding": "cp1252"}),
    ("titled.csv", {"header_line": 3}),
    ("stray.tsv", {"quoting": False}),
    ("late.jsonl", {"scan_bytes": 100, "max_expansion": 50}),
    ("broken.jsonl", {"on_error": "skip", "max_row_bytes": 200}),
]
WRITING = [
    {"format": "arrow", "keep_text": True, "remove_columns": ["other"]},
    {"parquet_encoding": "plain", "on_error": "null", "overwrite": True, "progress": False},
    {"shard": (1, 2), "shard_bytes": 40},
    {"pack": 16, "pack_strategy": "bfd_split"},
    {"format": "megatron", "dtype": "int32", "ids_only": True, "return_attention_mask": True},
    {"format": "bin", "append_eos": True, "eos_first": True, "llmc_header": True},
    {"revision": None},
]
FIGURES = [
    *WHOLE_ROWS,
    {"column": "other"},
    {"group_by": "other", "max_groups": 1, "max_lengths": [4, 16]},
]
LOADING = [
    ("tok", {"revision": None, "token": None}),
    ("tok", {"bos_token": "<|pad|>", "eos_token": "<|user|>", "pad_token": "<|start|>"}),
    ("tok/tokenizer.json", {"eos_token": "<|end|>", "pad_token": "<|end|>"}),
    (
        "ranks.tiktoken",
        {"pattern": PATTERN, "special_tokens": {"<|end|>": 300}}
        | {"eos_token": "<|end|>", "pad_token": "<|end|>"},
    ),
]


@functools.cache
def tok():
    return arrowtok.load("tok")


def plain(value):
    """A result, as JSON would hold it."""
    if isinstance(value, datasets.Dataset):
        value = value.with_format("arrow")[:]
    if isinstance(value, pa.Table):
        return [[name, *plain(value[name])] for name in value.column_names]
    if isinstance(value, pa.Array | pa.ChunkedArray):
        return [str(value.type).replace("element: ", "item: "), value.to_pylist()]
    return json.loads(json.dumps(value))


def fields(value, names):
    return {name: getattr(value, name) for name in names.split()}


def of_summary(summary):
    amounts = "rows_in rows_out rows_rejected rows_written text_bytes tokens counts"
    return fields(summary, f"{amounts} shards shards_kept tasks_left")


def of_preview(preview):
    found = "inputs input_bytes rows_in tasks tasks_done columns first_ids first_tokens"
    return fields(preview, f"output {found}")


def of_pack_report(report):
    rows = "rows empty_rows long_rows packed_rows"
    return fields(report, f"length {rows} tokens tokens_dropped fill_rate")


def of_report(report):
    tables = {name: table.to_pylist() for name, table in fields(report, TABLES).items()}
    return tables | {"dict": report.to_dict(), "json": json.loads(report.to_json())}


def of_view(view):
    return {"ids": view.ids, "table": view.table.to_pylist()}


def of_tokenizer(tok):
    ids = tok.encode(TEXTS, append_eos=True, padding=True)
    return fields(tok, "fingerprint vocab_size") | {"ids": ids.to_pylist()}


def encoded_files(inputs, tokenizer=None, **keywords):
    with tempfile.TemporaryDirectory() as folder:
        summary = arrowtok.encode_files(inputs, folder, tokenizer or tok(), **keywords)
        shards = [
            path.read_bytes().hex()
            if path.suffix not in (".parquet", ".arrow")
            else plain(ds.dataset(path, format=path.suffix[1:]).to_table())
            for path in sorted(Path(folder).glob("part-*"))
        ]
    return [of_summary(summary), shards]


def mapped(function, table, **keywords):
    return datasets.Dataset(table).map(function, batched=True, fn_kwargs=keywords)


def packed(*arguments, **keywords):
    table, report = arrowtok.pack(IDS, *arguments, return_report=True, **keywords)
    return [plain(table), of_pack_report(report)]


def udfs(engine):
    return importlib.import_module(f"arrowtok_udfs.{engine}")


def scanned(method, table, *arguments, **keywords):
    expression = getattr(udfs("compute"), method)(tok(), *arguments, **keywords)
    return ds.dataset(table).to_table(columns={"result": expression})


def registered(**keywords):
    name = "_".join(["released", *(f"{key}_{value}" for key, value in keywords.items())])
    udfs("compute").register(tok(), name, **keywords)
    ids = pc.call_function(f"{name}_encode", [TABLE["text"]])
    others = [
        ("encode_large", TABLE["text"].cast(pa.large_string())),
        ("encode_view", pa.array(TEXTS, pa.string_view())),
        ("count", TABLE["text"]),
        ("decode", ids),
        ("decode_large", ids.cast(pa.large_list(pa.int32()))),
    ]
    return [plain(ids), *(plain(pc.call_function(f"{name}_{n}", [data])) for n, data in others)]


def _on(data, cases):
    return [(data, keywords) for keywords in cases]


def _ids():
    return tok().encode_batch(TABLE).select(["input_ids"])


_TEXTS = _on(TEXTS, ENCODE + LONGEST)
_TABLES = _on(TABLE, TEXT + LONGEST) + _on(CHATS, CHAT)
_FIGURES = _on(TABLE, FIGURES) + READING
_SKIPPING = [{}, {"skip_special_tokens": True}]

# For each function: a way to call it with data and keywords, and those to call it with.
CALLS = {
    "load": (lambda data, **k: of_tokenizer(arrowtok.load(data, **k)), LOADING),
    "Tokenizer.encode": (lambda data, **k: tok().encode(data, **k), _TEXTS),
    "Tokenizer.count": (lambda data, **k: tok().count(data, **k), _TEXTS),
    "Tokenizer.show": (lambda data, **k: of_view(tok().show(data[1], **k)), _TEXTS),
    "Tokenizer.decode": (
        lambda data, **k: tok().decode(tok().encode(data), **k),
        _on(TEXTS, _SKIPPING),
    ),
    "Tokenizer.encode_batch": (lambda data, **k: tok().encode_batch(data, **k), _TABLES),
    "Tokenizer.encode_chat": (
        lambda data, **k: tok().encode_chat(data, **k),
        [*_on(CHATS, CHAT), ([TURNS], DATED)],
    ),
    "encode_batch": (lambda data, **k: arrowtok.encode_batch(data, tokenizer=tok(), **k), _TABLES),
    "encode_batch in map": (
        lambda data, **k: mapped(arrowtok.encode_batch, data, tokenizer="tok", **k),
        [(TABLE, {"max_length": 5}), (CHATS, CHAT[0])],
    ),
    "tokenize": (
        lambda data, **k: arrowtok.tokenize(datasets.Dataset(data), tok(), **k),
        [*_TABLES, (TABLE, {"remove_columns": "text"}), (TABLE, {"remove_columns": ["other"]})],
    ),
    "encode_files": (
        encoded_files,
        [
            # A pool takes seconds to start, so only the dry run names one.
            *_on("table.jsonl", [k for k in TEXT + WRITING if k.get("backend") != "processes"]),
            *_on("chats.parquet", CHAT),
            *READING,
            ("table.jsonl", {"tokenizer": "ranks.tiktoken", "pattern": PATTERN}),
        ],
    ),
    "encode_files as a dry run": (
        lambda data, **k: of_preview(arrowtok.encode_files(data, "none", "tok", **k)),
        [("rows.jsonl", {"dry_run": True, "backend": "processes"})],
    ),
    "pack": (
        lambda length, **k: packed(length, **{"strategy": "bfd"} | k),  # as the changelog says
        _on(
            4, [{}, {"batch_size": 1}, *({"strategy": s} for s in ("bfd", "bfd_split", "wrapped"))]
        ),
    ),
    "stats": (lambda data, **k: of_report(arrowtok.stats(data, tok(), **k)), _FIGURES),
    "compare": (lambda data, **k: of_report(arrowtok.compare(data, {"a": tok()}, **k)), _FIGURES),
    "compute.encode": (functools.partial(scanned, "encode"), _on(TABLE, ENCODE)),
    "compute.count": (functools.partial(scanned, "count"), _on(TABLE, ENCODE)),
    "compute.decode": (lambda _, **k: scanned("decode", _ids(), **k), _on(None, _SKIPPING)),
    "compute.register": (lambda _, **k: registered(**k), _on(None, ENCODE + _SKIPPING)),
    "ray.encode": (lambda data, **k: udfs("ray").encode(tok(), **k)(data), _TABLES),
    "ray.count": (
        lambda data, **k: udfs("ray").count(tok(), **k)(data),
        _on(TABLE, [*ENCODE, {"column": "other", "output_column": "size"}]),
    ),
    "ray.decode": (
        lambda _, **k: udfs("ray").decode(tok(), **k)(_ids()),
        _on(None, [*_SKIPPING, {"output_column": "words"}]),
    ),
}


def answers_of(name):
    call, cases = CALLS[name]
    return {
        f"{number}: {', '.join(keywords)}": plain(call(data, **keywords))
        for number, (data, keywords) in enumerate(cases)
    }


def results():
    """One of each kind of object that a user is given."""
    with tempfile.TemporaryDirectory() as folder:
        summary = arrowtok.encode_files("rows.jsonl", folder, tok())
    return {
        "Tokenizer": tok(),
        "Summary": summary,
        "Preview": arrowtok.encode_files("rows.jsonl", "none", tok(), dry_run=True),
        "PackReport": arrowtok.pack(IDS, 8, return_report=True)[1],
        "Stats": arrowtok.stats(TABLE, tok()),
        "Comparison": arrowtok.compare(TABLE, [tok()]),
        "TokenView": tok().show("or"),
    }


def _of_use(tok):
    ids = tok.encode(TEXTS)
    used = {"ids": plain(ids), "text": plain(tok.decode(ids))}
    return fields(tok, "fingerprint vocab_size") | used


def _of_roles(tok):
    return _of_use(tok) | {"ended": plain(tok.encode(TEXTS, append_eos=True))}


def _of_templates(tok):
    return _of_roles(tok) | {"chat": plain(tok.encode_chat([TURNS], **DATED))}


def _of_methods(methods):
    data = TEXTS, TEXTS, IDS["input_ids"], TABLE
    answers = [plain(method(each)) for method, each in zip(methods, data, strict=False)]
    return [*answers, plain(methods[-1]([TURNS], **DATED))]


def _of_error(error):
    kinds = [kind.__name__ for kind in type(error).__mro__ if kind.__module__ == "builtins"]
    return [type(error).__name__, isinstance(error, arrowtok.ArrowtokError), kinds]


# For each pickle: a use of what it holds.
PICKLED = {
    "tokenizer": _of_templates,
    "tokenizer-roles": _of_templates,
    "tokenizer-live": _of_use,
    "tokenizer-ranks": _of_roles,
    "tokenizer-words": _of_use,
    "tokenizer-pieces": _of_roles,
    "methods": _of_methods,
    "encode_batch": lambda function: mapped(function, TABLE, tokenizer="tok", max_length=5),
    "summary": lambda summary: of_summary(summary) | fields(summary, "seconds output rejected"),
    "preview": lambda preview: (
        of_preview(preview) | fields(preview, "estimated_tokens estimated_bytes")
    ),
    "pack-report": of_pack_report,
    "stats": of_report,
    "comparison": lambda found: [of_report(found), {n: of_report(found[n]) for n in found}],
    "view": of_view,
    "errors": lambda errors: list(map(_of_error, errors)),
    "stream-tokenize": lambda step: step(TABLE, [0, 1, 2, 3]),
    "stream-chat": lambda step: step(CHATS.select(["messages"]), [0, 1]),
    "stream-pack": lambda step: step(IDS, [0, 1, 2]),
    "udf-ray": lambda function: function(TABLE),
}


def of_pickled(name, value):
    return plain(PICKLED[name](value))
