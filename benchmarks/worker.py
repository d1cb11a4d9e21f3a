"""One engine and one tokenizer on one core. Each fixture is measured in a child of its own.

The child starts from a tokenizer that has seen nothing but the warm-up text. Requests and
answers are lines of JSON.
"""

import contextlib
import hashlib
import importlib
import json
import os
import resource
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from benchmarks import pages
from benchmarks.engines import ENGINES, Route

ROOT = Path(__file__).parent.parent
BATCH_ROWS = 1000
DECODED_ROWS = 250  # decoding has no cache to warm, so a little text tells as much as a lot
TIME_LIMIT_SECONDS = 600
WARM_UP = [
    "Zebras don't quiz 12 jackdaws.\n",
    "ﬁ e\u0301 ζέβρα 얼룩말 🦓",
    "zyx" * 100 + "얼룩말" * 30,
]
ONE_THREAD = {
    "TOKENIZERS_PARALLELISM": "false",
    "RAYON_NUM_THREADS": "1",
    "FASTOKENS_BPE_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
}
Figures = dict[str, Any]


def peak_megabytes() -> float:
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def megabytes_of(texts: pa.StringArray) -> float:
    offsets = np.frombuffer(texts.buffers()[1], np.int32)
    return int(offsets[texts.offset + len(texts)] - offsets[texts.offset]) / 1e6


def timed(call: Callable[[pa.Array], pa.Array], batch: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """The result, and what it cost: seconds, page faults and Arrow allocations."""
    pool = pa.default_memory_pool()
    faults, allocations = resource.getrusage(resource.RUSAGE_SELF).ru_minflt, pool.num_allocations()
    start = time.perf_counter()
    result = call(batch)
    seconds = time.perf_counter() - start
    faults = resource.getrusage(resource.RUSAGE_SELF).ru_minflt - faults
    return result, np.array([seconds, faults, pool.num_allocations() - allocations])


def measure(route: Route, fixture: str) -> Figures:
    """Encodes the whole fixture and decodes its first rows. Only those calls are timed."""
    with pa.OSFile(fixture) as file:
        reader = pa.ipc.open_file(file)
        batches = [reader.get_batch(i)["text"] for i in range(reader.num_record_batches)]
    digest, cost, first_ids = hashlib.sha256(), np.zeros(3), None
    for batch in batches:
        ids, batch_cost = timed(route.encode, batch)
        cost += batch_cost
        digest.update(np.diff(ids.offsets.to_numpy()).astype(np.int64))
        digest.update(ids.flatten().to_numpy())
        first_ids = ids[:DECODED_ROWS] if first_ids is None else first_ids
    figures = {
        "encode": sum(map(megabytes_of, batches)) / cost[0],
        "encode_digest": digest.hexdigest(),
        "page_faults": cost[1],
        "arrow_allocations": cost[2],
        "peak_mb": peak_megabytes(),
    }
    with contextlib.suppress(Exception):  # an engine that cannot decode still ranks for encoding
        texts, cost = timed(route.decode, first_ids)
        joined = "\0".join(texts.to_pylist()).encode()
        figures["decode"] = megabytes_of(batches[0][:DECODED_ROWS]) / cost[0]
        figures["decode_digest"] = hashlib.sha256(joined).hexdigest()
    return figures


def warm_up(route: Route) -> float:
    """Returns the time at which the first ids were ready."""
    ids = route.encode(pa.array(WARM_UP))
    ready = time.perf_counter()
    with contextlib.suppress(Exception):
        route.decode(ids)
    return ready


def load(engine: str, tokenizer: str) -> tuple[Route, Figures]:
    start = time.perf_counter()
    modules = [importlib.import_module(module) for module in ENGINES[engine].modules]
    imported = time.perf_counter()
    route = ENGINES[engine].load(modules[0], tokenizer)
    return route, {"import_seconds": imported - start, "load_seconds": warm_up(route) - imported}


def load_twice(engine: str, tokenizer: str) -> None:
    os.environ.update(ONE_THREAD)
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    pa.array(WARM_UP).to_numpy(zero_copy_only=False)
    _, first = load(engine, tokenizer)
    if compiled := sys.modules.get("arrowtok.engine.table_cache"):
        compiled._load_tables.cache_clear()  # or the second load would find the first in memory
    _, second = load(engine, tokenizer)
    print(json.dumps([first["load_seconds"], second["load_seconds"]]))


def answer(figures: Figures) -> None:
    print(json.dumps(figures), flush=True)


def serve(engine: str, tokenizer: str, reload: bool) -> None:
    pa.array(WARM_UP).to_numpy(zero_copy_only=False)  # PyArrow's own lazy imports are nobody's cost
    if not reload:
        before = pages.resident()
        route, loading = load(engine, tokenizer)
        filled, loading_peak = pages.filled_since(before), peak_megabytes()
    answer({})
    for fixture in map(json.loads, sys.stdin):
        if os.fork() == 0:
            signal.alarm(TIME_LIMIT_SECONDS)
            if reload:
                (route, loading), loading_peak = load(engine, tokenizer), 0.0
            else:
                pages.make_private(filled)
                warm_up(route)
            figures = measure(route, fixture)
            answer(figures | loading | {"peak_mb": max(figures["peak_mb"], loading_peak)})
            os._exit(0)
        if (status := os.waitstatus_to_exitcode(os.wait()[1])) != 0:
            answer({"error": f"ended with status {status}"})


@contextlib.contextmanager
def started(
    engine: str,
    tokenizer: Path,
    python: str = sys.executable,
    reload: bool = False,
    checkout: Path = ROOT,
) -> Iterator[Callable[[Path], Figures]]:
    """A function that measures one fixture. `arrowtok` is imported from `checkout`."""
    mode = "reload" if reload or not ENGINES[engine].survives_fork else "fork"
    command = [python, "-P", "-m", "benchmarks.worker", engine, str(tokenizer), mode]
    environment = os.environ | ONE_THREAD | {"PYTHONPATH": f"{checkout}{os.pathsep}{ROOT}"}
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, env=environment, text=True) as process:

        def reply() -> Figures:
            assert process.stdout
            return json.loads(process.stdout.readline() or '{"error": "crashed"}')

        def ask(fixture: Path) -> Figures:
            print(json.dumps(str(fixture)), file=process.stdin, flush=True)
            return reply()

        greeting = reply()  # waiting for it keeps two engines from loading at the same time
        yield (lambda _: greeting) if "error" in greeting else ask


if __name__ == "__main__":
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    try:
        serve(sys.argv[1], sys.argv[2], reload=sys.argv[3] == "reload")
    except BaseException as error:  # a Rust panic is not an Exception
        answer({"error": f"{type(error).__name__}: {error}".splitlines()[0]})
    os._exit(0)
