"""Wrote the archive and the surface. It runs only with the code of 0.1.0; see README.md."""

import base64
import csv
import gzip
import importlib
import inspect
import io
import json
import os
import pickle
import signal
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import calls
import datasets
import pyarrow as pa
import pyarrow.parquet as pq
import sentencepiece
import tokenizers
from arrowtok.corpus.inputs import ReadOptions
from arrowtok.options import BatchOptions, EncodeOptions
from arrowtok.training.settings import TrainingSettings
from click.testing import CliRunner
from stored import ARCHIVE, COMMANDS, HERE, STOPPED, SURFACE, files_in, flags_in, table_in

import arrowtok
from arrowtok import errors, extras
from arrowtok.cli import commands
from arrowtok.tokenizer import LoadOptions
from arrowtok_udfs import compute, ray

PHRASES = [
    "Rows keep their order.",
    'She said "so do words", and left; nobody minded.',
    "A café by the harbour",
    "Two lines,\nwith a break between",
    "漢字 and 🦜 take several bytes",
    "It ends with <|end|> in the text",
]
TEXTS = [f"{row}: {phrase}" for row, phrase in enumerate(PHRASES * 3)]
LINES = [text.replace("\n", " ") for text in TEXTS]
ROWS = [{"id": row, "text": text} for row, text in enumerate(TEXTS)]
TURNS = "{% for m in messages %}<|{{ m.role }}|>{{ m.content }}<|end|>{% endfor %}"
PROMPT = "{% if add_generation_prompt %}<|assistant|>{% endif %}"
PACKED = {"append_eos": True, "pack": 64, "overwrite": True}
PRINTING = [
    "count rows.jsonl -t tok --json",
    "count stray.tsv -t tok --no-quoting --append-eos -j 1 -q",
    "stats pairs.jsonl -t tok --column answer --group-by question --max-groups 2 --json",
    "stats rows.jsonl -t tok -t pieces.model --max-length 8 --max-length 16 --json",
]

# The run kills itself just before it syncs its Nth file, so no clean-up runs.
KILLED = """
import itertools, os, signal, stat, sys, arrowtok.cli
syncs, last, sync = itertools.count(1), int(sys.argv.pop(1)), os.fsync
def fsync(file):
    if stat.S_ISREG(os.fstat(file).st_mode) and next(syncs) == last:
        os.kill(os.getpid(), signal.SIGKILL)
    sync(file)
os.fsync = fsync
arrowtok.cli.main()
"""
KILLED_AT = {
    "killed-in-plan": 1,
    "killed-in-shard": 4,
    "killed-between-files": 6,
    "killed-in-record": 5,
    "killed-in-manifest": 11,
}


def write(name, text, encoding="utf-8"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(text.encode(encoding))


def jsonl(rows):
    lines = (row if isinstance(row, str) else json.dumps(row, ensure_ascii=False) for row in rows)
    return "".join(f"{line}\n" for line in lines)


def delimited(texts, header=("id", "text"), **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows([*filter(None, [header]), *enumerate(texts)])
    return text.getvalue()


def chat(row):
    turns = [("user", f"Say {row}."), ("assistant", LINES[row])][: 1 if row == 4 else 2]
    return [{"role": role, "content": content} for role, content in turns]


def write_tokenizers():
    tok = tokenizers.Tokenizer.from_file(str(HERE / "kept/tokenizer.json"))
    tok.add_special_tokens(["<|start|>", "<|end|>", "<|pad|>", "<|user|>", "<|assistant|>"])
    start = "<|start|>", tok.token_to_id("<|start|>")
    tok.post_processor = tokenizers.processors.TemplateProcessing(
        "<|start|> $A", "<|start|> $A <|start|>:1 $B:1", [start]
    )
    write("tok/tokenizer.json", tok.to_str())
    roles = {"bos_token": "<|start|>", "eos_token": "<|end|>", "pad_token": "<|pad|>"}
    template = "{{ strftime_now('%d %b') }}" + TURNS + PROMPT
    write("tok/tokenizer_config.json", json.dumps(roles | {"chat_template": template}))
    write("other.jinja", "{{ mark }}{{ tools[0].name }}{{ documents[0].title }}" + TURNS + PROMPT)
    ranks = enumerate([*(bytes([byte]) for byte in range(256)), b"or", b"er", b"ord"])
    write("ranks.tiktoken", "".join(f"{base64.b64encode(t).decode()} {n}\n" for n, t in ranks))
    with Path("pieces.model").open("wb") as model:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(LINES),
            model_writer=model,
            vocab_size=80,
            hard_vocab_limit=False,
            normalization_rule_name="identity",
            minloglevel=2,
        )


def write_inputs():
    write("quoted.csv", delimited(TEXTS))
    write("titled.csv", "Notes from the harbour\n\n" + delimited(TEXTS, lineterminator="\n"))
    write("semicolons.csv", delimited(TEXTS, ("id", " Text"), delimiter=";"), "utf-8-sig")
    latin = [text for text in TEXTS if "漢" not in text]
    write("bare.csv", delimited(latin, None, delimiter="|"), "cp1252")
    write("utf16.csv", delimited(TEXTS), "utf-16")
    write("broken.csv", delimited(TEXTS).replace("\r\n12,", "\r\none,too,many\r\n12,"))
    write("tabs.tsv", delimited(TEXTS, delimiter="\t"))
    write("stray.tsv", "id\ttext\n" + "".join(f'{n}\t"{line}\n' for n, line in enumerate(LINES)))
    ends = ["\n", "\r\n", "\n\n"] * 6
    write("lines.txt", "".join(line + end for line, end in zip(LINES, ends, strict=True)))
    Path("lines.txt.gz").write_bytes(gzip.compress(Path("lines.txt").read_bytes(), mtime=0))
    write("array.json", json.dumps(ROWS, indent=1))
    write("indented.json", "\n".join(json.dumps(row, indent=1) for row in ROWS))
    write("rows.jsonl", jsonl([*ROWS, {"id": 18, "text": None}, {"id": 19, "text": ""}]))
    write("nested.jsonl", jsonl({"meta": {"body": t, "n": n / 2}} for n, t in enumerate(TEXTS)))
    write("late.jsonl", jsonl([*ROWS, {"id": 18, "text": "A new key", "late": [1]}]))
    long = {"id": 99, "text": "long " * 50}
    write("broken.jsonl", jsonl([*ROWS[:12], '{"text": "cut', *ROWS[12:], long]))
    write("pairs.jsonl", jsonl({"question": f"Row {n}?", "answer": t} for n, t in enumerate(TEXTS)))
    more = {"kit": [{"name": "saw"}], "notes": [{"title": "Tides"}]}
    write("chat.jsonl", jsonl({"messages": chat(row)} | more for row in range(12)))
    names = "10", "2", "1", "B", "a", "sub/10", "sub/9", "sub-2", "_skipped", ".hidden"
    for number, name in enumerate(names):
        write(f"tree/{name}.jsonl", jsonl(ROWS[number : number + (6 if name == "2" else 1)]))
    write("tree/README.md", "Not data.\n")
    write("tree/sub/more.csv", delimited(TEXTS[:2]))
    write("large.txt", "".join(f"{row}{' or' * 5000}\n" for row in range(10)))
    write("table.jsonl", jsonl(calls.TABLE.to_pylist()))
    pq.write_table(calls.CHATS, "chats.parquet")
    table = pa.Table.from_pylist(ROWS)
    pq.write_table(table, "groups.parquet", row_group_size=5)
    for name, writer in ("rows.arrow", pa.ipc.new_file), ("rows.arrows", pa.ipc.new_stream):
        with writer(name, table.schema) as file:
            file.write_table(table, max_chunksize=5)


def run(*arguments, status=0):
    result = CliRunner().invoke(commands, list(arguments), catch_exceptions=False)
    assert result.exit_code == status, (arguments, result.output)
    return result.stdout


def write_stopped():
    Path("stopped").mkdir()
    for name, output in STOPPED.items():
        command = [*COMMANDS[output], "-j", "1", "-q"]
        if name == "one-share":
            run(*command, "--shard", "1/2")
        elif name == "failed":
            run(*command, "--on-error", "fail", status=2)
        else:
            killed = subprocess.run([sys.executable, "-c", KILLED, str(KILLED_AT[name]), *command])
            assert killed.returncode == -signal.SIGKILL, name
        Path(output).rename(f"stopped/{name}")


def write_outputs():
    """Also what the release itself said of each, in answers.json."""
    answers = {"summary": {}, "check": {}, "decode": {}}
    for name, command in COMMANDS.items():
        answers["summary"][name] = json.loads(run(*command, "--json", "-q"))
        del answers["summary"][name]["seconds"]
        if Path(name).is_dir():
            answers["check"][name] = json.loads(run("check", name, "--json"))
    joined = b"".join(path.read_bytes() for path in sorted(Path("bin").glob("*.bin")))
    Path("joined.bin").write_bytes(joined)
    decoded = [name for name, command in COMMANDS.items() if command[0] == "encode"]
    for folder in "arrow", "megatron", "bin", "bin-llmc", "padded":
        decoded += [f"{path} -t tok" for path in sorted(Path(folder).glob("part-00001-00000-*"))]
    prefix = min(Path("megatron").glob("*.idx")).with_suffix("")
    for arguments in [*decoded, f"{prefix} -t tok", "joined.bin -t tok --dtype uint16"]:
        run("decode", *arguments.split(), "-o", "out.parquet", "--output-column", "decoded")
        answers["decode"][arguments] = table_in("out.parquet").to_pylist()
        Path("out.parquet").unlink()
    answers["printed"] = {line: json.loads(run(*line.split())) for line in PRINTING}
    answers["printed"][PRINTING[0]].pop("seconds")
    answers["calls"] = {name: calls.answers_of(name) for name in calls.CALLS}
    write("answers.json", json.dumps(answers))


def step_of(stream):
    """Our part of a stream's pickle. The rest belongs to one version of `datasets`."""
    inner = stream._ex_iterable
    while not hasattr(inner, "function"):
        inner = inner.ex_iterable
    return inner.function


def raised(function, *arguments, **keywords):
    try:
        function(*arguments, **keywords)
    except arrowtok.ArrowtokError as error:
        return error


def word_pieces():
    words = ["[UNK]", "[CLS]", "[SEP]", "row", "##s", "keep", "the", "##ir", "cafe", "."]
    vocabulary = {word: id for id, word in enumerate(words)}
    return tokenizers.Tokenizer.from_str(tokenizers.BertWordPieceTokenizer(vocabulary).to_str())


def write_pickles():
    tok, ids = arrowtok.load("tok"), pa.table({"input_ids": [[1, 2, 3, 4, 5], [6, 7], [8]]})
    texts = datasets.Dataset.from_list(ROWS).to_iterable_dataset()
    chats = datasets.Dataset.from_list([{"messages": chat(0)}]).to_iterable_dataset()
    rows = datasets.Dataset(ids).to_iterable_dataset()
    counter = inspect.getclosurevars(ray.count(tok, append_eos=True)).nonlocals["append"]
    objects = {
        "tokenizer": tok,
        "tokenizer-roles": arrowtok.load("tok", eos_token="<|user|>"),
        "tokenizer-live": arrowtok.load(tokenizers.Tokenizer.from_file("tok/tokenizer.json")),
        "tokenizer-ranks": arrowtok.load(
            "ranks.tiktoken",
            pattern=calls.PATTERN,
            special_tokens={"<|end|>": 300},
            eos_token="<|end|>",
        ),
        "tokenizer-words": arrowtok.load(word_pieces()),
        "tokenizer-pieces": arrowtok.load("pieces.model"),
        "methods": [tok.encode, tok.count, tok.decode, tok.encode_batch, tok.encode_chat],
        "encode_batch": arrowtok.encode_batch,
        "names": {n: getattr(arrowtok, n) for n in arrowtok.__all__ if n != "encode_batch"},
        "summary": arrowtok.encode_files("rows.jsonl", "packed.parquet", "tok", **PACKED),
        "preview": arrowtok.encode_files("rows.jsonl", "none", "tok", dry_run=True),
        "pack-report": arrowtok.pack(ids, 4, return_report=True)[1],
        "stats": arrowtok.stats("rows.jsonl", tok, max_lengths=[16]),
        "comparison": arrowtok.compare("rows.jsonl", ["tok", "pieces.model"], max_lengths=[16]),
        "view": tok.show(TEXTS[4]),
        "errors": [
            raised(tok.decode, [[0], [9999]]),
            raised(tok.encode, ["a"], n_jobs=0),
            raised(tok.encode, ["a"], unknown=1),
            raised(arrowtok.load, "rows.jsonl"),
            raised(arrowtok.encode_files, "rows.jsonl", "fast.parquet", "tok"),
            compute.RegistrationError("a name is taken"),
            errors.StorageError("the disk is full"),
            errors.WorkerError("a worker died"),
            extras.MissingExtraError("polars is needed here"),
            arrowtok.ArrowtokError("the scan was stopped"),
        ],
        "stream-tokenize": step_of(
            arrowtok.tokenize(texts, tok, max_length=8, remove_columns="text")
        ),
        "stream-chat": step_of(
            arrowtok.tokenize(chats, tok, chat=True, template_date="2025-01-31")
        ),
        "stream-pack": step_of(arrowtok.pack(rows, 4, "bfd_split")),
        "udf-ray": counter,
        "udf-compute": compute.count(tok, "text", append_eos=True),
    }
    Path("pickles").mkdir()
    for name, value in objects.items():
        Path(f"pickles/{name}.pickle").write_bytes(pickle.dumps(value, 4))
    answers = {
        name: calls.of_pickled(name, value)
        for name, value in objects.items()
        if name in calls.PICKLED
    }
    answers["messages"] = list(map(str, objects["errors"]))
    write("pickles/answers.json", json.dumps(answers))


def parameters_of(function):
    """As Python would write them, without the types."""
    signature = inspect.signature(function)
    bare = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
    return str(inspect.Signature(bare))


def surface():
    """Of the modules and results that the docs show. Helpers of the results are left out."""
    found = {"attributes": {}, "signatures": {}, "flags": {}}
    engines = "compute", "duckdb", "polars", "ray", "spark"
    modules = ["arrowtok", *(f"arrowtok_udfs.{engine}" for engine in engines)]
    owners = {name: importlib.import_module(name) for name in modules} | calls.results()
    owners["Expr.arrowtok"] = importlib.import_module("polars").col("text").arrowtok
    for name, owner in owners.items():
        public = getattr(owner, "__all__", None) or [n for n in dir(owner) if n[0] != "_"]
        found["attributes"][name] = public = sorted({*public} - {"of", "warn_of_loss"})
        for attribute in public:
            if callable(value := getattr(owner, attribute)) and not isinstance(value, type):
                found["signatures"][f"{name}.{attribute}"] = parameters_of(value)
    for command in "", *commands.commands:
        flags = found["flags"][command] = flags_in(run(*command.split(), "--help"))
        declared = commands.commands.get(command, commands).params
        spellings = {name for each in declared for name in each.opts if name[0] == "-"}
        assert flags.keys() == spellings | {"-h", "--help"}, command
    return found


def check_that_every_keyword_is_called():
    reading = {*ReadOptions.__struct_fields__, "on_error"}
    wanted = {
        "load": LoadOptions.__optional_keys__,
        "Tokenizer.encode": EncodeOptions.__optional_keys__,
        "Tokenizer.encode_batch": BatchOptions.__optional_keys__,
        "stats": reading | arrowtok.stats.__kwdefaults__.keys(),
        "encode_files": {*BatchOptions.__optional_keys__, *TrainingSettings.__annotations__}
        | {*reading, "revision", "pattern", *arrowtok.encode_files.__kwdefaults__} - {"dry_run"},
    }
    for name, keywords in wanted.items():
        called = {keyword for _, case in calls.CALLS[name][1] for keyword in case}
        assert keywords <= called, (name, keywords - called)


def anonymous(member):
    member.uid, member.gid, member.uname, member.gname, member.mtime = 0, 0, "", "", 0
    member.mode = 0o755 if member.isdir() else 0o644
    return member


if __name__ == "__main__":
    assert not ARCHIVE.exists(), "what a release stored is never written anew"
    check_that_every_keyword_is_called()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        write_tokenizers()
        write_inputs()
        write_stopped()
        write_outputs()
        write_pickles()
        SURFACE.write_text(json.dumps(surface(), indent=1) + "\n")
        # The one edit: this plan names its inputs by absolute paths, which its id does not cover.
        for path in Path("decoded-megatron/__arrowtok__").glob("*.json"):
            path.write_bytes(path.read_bytes().replace(scratch.encode(), b"/moved"))
        for name, path in files_in(".").items():
            assert scratch.encode() not in path.read_bytes(), name
        with tarfile.open(ARCHIVE, "x:xz") as archive:
            for path in sorted(Path().iterdir()):
                archive.add(path, filter=anonymous)
