"""Data for reports, and its statistics computed row by row from the reference's ids."""

import functools
import json
import math
import re
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq

import arrowtok
from arrowtok.loading.byte_alphabet import token_to_bytes
from tests import support

SAMPLE = support.ROOT / "data" / "sample.parquet"
TABLE = pq.read_table(SAMPLE)


@functools.cache
def load(name):
    return arrowtok.load(support.tokenizer_file(name))


@functools.cache
def vocab_size(name):
    return support.reference(name).get_vocab_size()


def views_and_reports(text):
    """Views and reports with this text in every place where a user's can be."""
    tok, table = load("gpt2"), pa.table({"text": [text * 9], text: [text]})
    return [
        tok.show(text),
        load("bert-base-uncased").show(text),
        arrowtok.stats(table, tok, group_by=text),
        arrowtok.compare(table, {text: tok, "other": tok}, group_by=text),
        arrowtok.compare(table, {text: tok})[text],
    ]


class Naive:
    def __init__(self, name, texts, **options):
        self.reference, self.texts = support.reference(name), texts
        present = [text for text in texts if text is not None]
        self.rows = self.reference.encode_batch(present, **options)
        self.lengths = sorted(len(row.ids) for row in self.rows)
        self.counts = Counter(id for row in self.rows for id in row.ids)
        self.from_template = Counter(
            id
            for row in self.rows
            for id, sequence in zip(row.ids, row.sequence_ids, strict=True)
            if sequence is None
        )
        self.in_text = self.counts - self.from_template
        added = self.reference.get_added_tokens_decoder()
        self.special = {id for id, token in added.items() if token.special}

    def percentile(self, percent):
        rank = max(math.ceil(percent * len(self.lengths) / 100), 1)
        return self.lengths[rank - 1] if self.lengths else None

    def summary(self, name):
        unknown = {"bert-base-uncased": 100, "t5-base": 2, "xlm-roberta": 3}.get(name)
        tokens = {id: self.reference.id_to_token(id) for id in self.in_text}
        is_byte_level = json.loads(self.reference.decoder.__getstate__())["type"] == "ByteLevel"
        kinds = Counter()
        for id, count in self.in_text.items():
            if id == unknown:
                kinds["unknown"] += count
            elif id in self.special:
                kinds["special"] += count
            elif re.fullmatch("<0x..>", tokens[id]):
                kinds["byte_fallback"] += count
            elif is_byte_level:
                data = token_to_bytes(tokens[id]) or b""
                kinds["fragment"] += count * (data.decode(errors="ignore").encode() != data)
        total = sum(self.lengths)
        size = sum(len(text.encode()) for text in self.texts if text)
        rated = ["unknown", "byte_fallback", "fragment"]
        return {
            "rows": len(self.texts),
            "null_rows": self.texts.count(None),
            "empty_rows": self.texts.count(""),
            "bytes": size,
            "tokens": total,
            "bytes_per_token": size / total if total else None,
            "mean": total / len(self.lengths) if self.lengths else None,
            "min": self.percentile(0),
            **{f"p{percent}": self.percentile(percent) for percent in (25, 50, 75, 90, 95, 99)},
            "max": self.percentile(100),
            "distinct_tokens": len(self.counts),
            "vocab_size": vocab_size(name),
            "coverage": len(self.counts) / vocab_size(name),
            "template_tokens": self.from_template.total(),
            "special_tokens_in_text": kinds["special"],
            **{f"{kind}_tokens": kinds[kind] for kind in rated},
            **{f"{kind}_rate": kinds[kind] / total if total else None for kind in rated},
        }
