"""The archive of what 0.1.0 stored, and ways to look at outputs without arrowtok."""

import json
import math
import re
import shlex
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

HERE = Path(__file__).parent
ARCHIVE = HERE / "kept-0.1.0.tar.xz"
SURFACE = HERE / "surface-0.1.0.json"
PLAN, MANIFEST = "__arrowtok__/plan.json", "__arrowtok__/manifest.json"
DONE = "__arrowtok__/done"

_LINES = (HERE / "commands.txt").read_text().splitlines()
_COMMANDS = filter(None, (shlex.split(line, comments=True) for line in _LINES))
COMMANDS = {words[words.index("-o") + 1]: words for words in _COMMANDS}
FILES = [name for name in COMMANDS if name.endswith(".parquet")]
FOLDERS = [name for name in COMMANDS if name not in FILES]

# Runs that really stopped, as stopped/NAME, and the output that each was to become.
STOPPED = {
    "killed-in-plan": "arrow",
    "killed-in-shard": "csv-quoted",
    "killed-between-files": "megatron",
    "killed-in-record": "chat-packed",
    "killed-in-manifest": "bin",
    "one-share": "windows",
    "failed": "json-skip",
}


def document(folder, name):
    return json.loads(Path(folder, name).read_text(encoding="utf-8"))


def table_in(path):
    is_arrow = Path(path).suffix == ".arrow"
    return pa.ipc.open_file(Path(path).read_bytes()).read_all() if is_arrow else pq.read_table(path)


def files_in(folder):
    paths = (path for path in sorted(Path(folder).rglob("*")) if path.is_file())
    return {path.relative_to(folder).as_posix(): path for path in paths}


def shards_in(folder):
    return sorted(Path(folder).glob("part-*"))


def identities(paths):
    """A file that is written again gets another."""
    return {path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in paths}


def content(path):
    """What must stay the same. A table's bytes may change with its writer."""
    if path.suffix in (".parquet", ".arrow"):
        table = table_in(path)
        return table.schema.remove_metadata(), table.to_pylist()
    return path.read_bytes()


def cut_to(old, new):
    """`new` without the keys that were added since `old`, at any depth."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: cut_to(old[key], value) for key, value in new.items() if key in old}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return list(map(cut_to, old, new))
    if isinstance(old, float) and isinstance(new, float) and math.isclose(old, new):
        return old
    return new


def flags_in(help):
    """Each spelling of each flag, with its choices, or else whether it takes a value."""
    flags = {}
    for names, value in re.findall(r"^ {2,6}(-[\w-]+(?:(?:, | / )-[\w-]+)*)( \S+)?", help, re.M):
        choices = value.strip(" []").split("|") if value.startswith(" [") else bool(value)
        flags |= dict.fromkeys(re.split(", | / ", names), choices)
    return flags
