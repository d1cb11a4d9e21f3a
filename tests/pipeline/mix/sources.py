"""Small sources in which every row says where it came from."""

import json
import random
from pathlib import Path

import arrowtok
from tests.loaded import ours
from tests.pipeline.folders import encode, jsonl

WORDS = ["the", "cat", "Überall", "漢字", "12345", "\n", "river", "of"]
EOS = {"append_eos": True, "eos_token": "<|endoftext|>"}
FORMATS = ["parquet", "arrow", "megatron", "bin"]


def texts_of(name, rows):
    chance = random.Random(name)
    tails = (chance.choices(WORDS, k=int(chance.expovariate(1 / 12))) for _ in range(rows))
    return [" ".join([name, str(row), *tail]) for row, tail in enumerate(tails)]


def source(name, rows=400, **keywords):
    """Writes NAME.jsonl and the folder NAME. Gives the ids of its rows."""
    texts = texts_of(name, rows)
    jsonl(f"{name}.jsonl", [{"text": text} for text in texts])
    encode(f"{name}.jsonl", name, **EOS | {"shard_bytes": 9000} | keywords)
    return list(map(tuple, ours("gpt2").encode(texts, **EOS).to_pylist()))


def rows_in(output):
    return [tuple(row.tolist()) for row in arrowtok.read(output)]


def text_at(origin):
    return json.loads(Path(origin.file).read_text().splitlines()[origin.row])["text"]
