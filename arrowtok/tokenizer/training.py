"""`arrowtok.train`: count the pieces of a corpus, choose merges, and build the tokenizer."""

import time
from collections.abc import Mapping
from numbers import Integral
from typing import Any, Unpack

import msgspec
from tqdm import tqdm

from arrowtok.core.encoder import Encoder
from arrowtok.core.load import load_encoder
from arrowtok.core.options.declaration import check_bool, document_options
from arrowtok.core.options.groups import Options, SourceOptions, TrainOptions
from arrowtok.core.options.values import parse_options, select
from arrowtok.engine.training import merges
from arrowtok.engine.training.counts import PieceCounts
from arrowtok.errors import InputError, InputTypeError
from arrowtok.io import formats
from arrowtok.loading import Source, load_source, spec, training
from arrowtok.pipeline.train import check_memory, count_column_pieces, count_file_pieces
from arrowtok.shards.summary import Totals
from arrowtok.tokenizer import Tokenizer
from arrowtok.util.logging import inform, warn
from arrowtok.util.messages import option, plural


class TrainingSummary(msgspec.Struct, frozen=True):
    """What `arrowtok train --json` prints. Token counts leave out added tokens."""

    vocab_size: int
    new_tokens: int
    rows: int
    text_bytes: int
    tokens_before: int  # in the training text: its bytes, or its tokens under the base
    tokens_after: int
    seconds: float


@document_options(TrainOptions, formats.CHOICES)
def train(
    data: Any,
    vocab_size: int,
    *,
    like: Any = None,
    extend: Any = None,
    progress: bool = False,
    **options: Unpack[TrainOptions],
) -> Tokenizer:
    """Trains a byte-level BPE tokenizer, with the merges of `BpeTrainer` in `tokenizers`.

    `data` is the path of files, a column or list of texts, a table, a data frame or a dataset.
    A new vocabulary takes its pipeline and special tokens from `like`. With `extend`, training
    continues from that tokenizer, whose ids all stay. Either is anything that `load` takes.
    """
    from arrowtok.reports import files

    paths = files.as_paths(data)
    source, _ = train_source(paths, data, vocab_size, like, extend, progress, options)
    return Tokenizer(source)


def train_source(
    paths: Any,
    data: Any,
    vocab_size: int,
    like: Any,
    extend: Any,
    progress: bool,
    keywords: Mapping[str, Any],
) -> tuple[Source, TrainingSummary]:
    """Trains on the files at `paths`, or on `data` if there are none."""
    started = time.perf_counter()
    options = parse_options(TrainOptions, keywords) | {"progress": check_bool("progress", progress)}
    start = _load_start(like, extend, options)
    vocab = spec.ids_by_token(start.spec().model)
    rules = _make_rules(vocab_size, max(vocab.values()) + 1, extend is not None, options)
    encoder = Encoder(start)

    counts, totals = _count(paths, data, encoder, options)
    if not counts.distinct:
        rows = plural(totals.rows - totals.counts["rows_filtered"], "row")
        left = " that the filter leaves" if totals.counts["rows_filtered"] else ""
        raise InputError(f"there is no text to train on in {rows}{left}")
    check_memory(counts, options, rules.vocab_size)
    corpus = merges.lay_out(encoder.engine.model, vocab, counts, rules)
    del counts
    first = encoder.engine.vocab_size
    settings: dict[str, Any] = {"disable": not progress or None, "unit": " tokens"}
    with tqdm(total=rules.vocab_size, initial=first, **settings) as bar:
        chosen, before, after = merges.choose_merges(corpus, vocab, rules, bar.update)

    size = int(chosen[:, 2].max(initial=first - 1)) + 1
    if size < rules.vocab_size:
        warn(
            f"the vocabulary has {size:,} of {rules.vocab_size:,} tokens, because no pair is left "
            "to merge; train on more text for a larger one"
        )
    if extend is not None:
        inform(
            f"with {plural(size - first, 'new token')}, the training text takes "
            f"{plural(after, 'token')} instead of {before:,}, "
            f"saving {1 - after / max(before, 1):.1%}"
        )
    source = training.append_merges(start, chosen.tolist())
    seconds = time.perf_counter() - started
    return source, TrainingSummary(
        size, size - first, totals.rows, totals.text_bytes, before, after, seconds
    )


def _load_start(like: Any, extend: Any, options: Options) -> Source:
    """Loads the tokenizer that training continues from. A new vocabulary's has no merges."""
    loading, special_tokens = select(options, SourceOptions), options["special_tokens"]
    if extend is not None:
        if like is not None or special_tokens is not None:
            raise InputError(
                f"{option('extend')} keeps its tokenizer's pipeline and special tokens, so it "
                f"cannot go with {option('special_tokens' if like is None else 'like')}"
            )
        return training.make_extendable(_load_source(extend, loading))
    if like is not None:
        return training.make_untrained(_load_source(like, loading), special_tokens)
    if unused := options.keys() & loading.keys():
        raise InputError(f"{option(min(unused))} needs {option('like')} or {option('extend')}")
    return training.make_untrained(training.default_pipeline(), special_tokens)


def _load_source(tokenizer: Any, options: dict[str, Any]) -> Source:
    """Loads a tokenizer's content without building tables, which training would not use."""
    if isinstance(tokenizer, Tokenizer):
        return load_encoder(tokenizer, **options).source
    return load_source(tokenizer, **options)


def _make_rules(vocab_size: Any, first_id: int, extends: bool, options: Options) -> merges.Rules:
    if not isinstance(vocab_size, Integral):
        raise InputTypeError(f"{option('vocab_size', vocab_size)} is not an integer")
    size, limit = int(vocab_size), spec.MAX_ID
    if size < first_id + extends:
        taken = "the tokenizer has" if extends else "the 256 bytes and the special tokens take"
        raise InputError(
            f"{option('vocab_size', size)} is too small: it is the size of the whole vocabulary, "
            f"and {taken} {first_id:,} ids already"
        )
    if size > limit:
        raise InputError(f"{option('vocab_size', size)} is over the limit of {limit:,}")
    longest = max((options["max_token_length"] or 1 << 40) - 1, 2)
    return merges.Rules(size, options["min_frequency"], longest, reuses_tokens=not extends)


def _count(paths: Any, data: Any, encoder: Encoder, options: Options) -> tuple[PieceCounts, Totals]:
    if paths:
        return count_file_pieces(paths, encoder, options)
    from arrowtok.reports import batches, files  # pyarrow.compute is slow to import

    files.refuse_file_options(options)
    if options["backend"] == "ray":
        raise InputTypeError(f"{option('backend', 'ray')} applies only when the data is files")
    stream = batches.read_batches(data, batches.ColumnNames(options["column"], None))
    return count_column_pieces((batch.texts for batch in stream), encoder, options)
