"""A dry run: the plan, and what the first rows suggest about the rest."""

import io
from collections import Counter

from arrowtok.corpus.conversion import Totals
from arrowtok.corpus.delivery import Delivery
from arrowtok.corpus.failures import quoted, storage_errors
from arrowtok.corpus.folder import Folder, whole_task
from arrowtok.corpus.order import Order
from arrowtok.corpus.summary import Preview
from arrowtok.tokenizer import Tokenizer
from arrowtok.training.packing.stream import packed

SAMPLE_BYTES = 16 << 20
SHOWN_TOKENS = 64


def preview(order: Order, delivery: Delivery, tok: Tokenizer) -> Preview:
    tasks, done = order.tasks, 0
    if not delivery.target.is_file:
        with storage_errors(f"read {quoted(delivery.target)}"):
            folder = Folder(delivery.target.location)
            plan = folder.plan_to_follow(order.plan(), delivery.target.overwrite)
            finished = {} if delivery.target.overwrite else folder.finished_shards(plan)
        tasks, done = plan.tasks, sum(map(bool, map(whole_task, finished.values())))

    sample, totals = order.job.sample(tasks, SAMPLE_BYTES), Totals()
    for sifted in sample:
        totals.add(sifted.totals)
    tables = [sifted.table for sifted in sample if len(sifted.table)]
    ids = (tables[0]["input_ids"][0].as_py() or [])[:SHOWN_TOKENS] if tables else []
    sinks = [io.BytesIO() for _ in order.format.suffixes]
    with order.format.writer(sinks, order.labelled_schema(order.record)) as writer:
        for table in packed(tables, order.job.packing, Counter()) if order.job.packing else tables:
            writer.write_table(table)
    corpus = order.corpus
    scale = corpus.size / totals.input_bytes if totals.input_bytes else 1
    return Preview(
        output=str(delivery.target),
        inputs=len(corpus.locations),
        input_bytes=corpus.size,
        rows_in=corpus.rows,
        tasks=len(tasks),
        tasks_done=done,
        columns=order.columns,
        first_ids=ids,
        first_tokens=tok.decode([[id] for id in ids]).to_pylist() if ids else [],
        estimated_tokens=round(totals.tokens * scale),
        estimated_bytes=round(sum(len(sink.getbuffer()) for sink in sinks) * scale),
    )
