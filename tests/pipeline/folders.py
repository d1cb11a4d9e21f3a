"""Small corpora, and ways to look at the folders made from them."""

import gzip
import json
from pathlib import Path

import pyarrow.dataset

from arrowtok.pipeline.encode import encode_files
from arrowtok.shards.folder import MANIFEST
from tests.cli.running import TEXTS, run
from tests.support import tokenizer_file

ROWS = [{"id": row, "text": text} for row, text in enumerate(TEXTS * 3)]


def jsonl(name="in.jsonl", rows=ROWS):
    """A row may be a line as it is."""
    lines = (row if isinstance(row, str) else json.dumps(row) for row in rows)
    content = "".join(f"{line}\n" for line in lines).encode()
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(gzip.compress(content, mtime=0) if name.endswith(".gz") else content)
    return name


def encode(inputs="in.jsonl", output="out", tokenizer="gpt2", **keywords):
    defaults = {} if str(output).endswith(".parquet") else {"shard_bytes": 12_000}
    return encode_files(inputs, output, tokenizer_file(tokenizer), **defaults | keywords)


def table_in(folder="out", format="parquet"):
    return pyarrow.dataset.dataset(folder, format=format).to_table()


def manifest_of(folder="out"):
    return json.loads(Path(folder, MANIFEST).read_text())


def shards_in(folder="out"):
    return sorted(Path(folder).glob("part-*"))


def contents(folder="out"):
    """Every file, with the metadata directory and temp files."""
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def identities(folder="out"):
    """A file that is written again gets another."""
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in files}


def is_whole(folder="out"):
    return run("check", folder).exit_code == 0
