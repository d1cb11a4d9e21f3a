"""The short scripts that `files` compares arrowtok with. Each imports only what it needs.

usage: python scripts.py SCRIPT TOKENIZER ID_TYPE FORMAT OUTPUT INPUT...
"""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

SEPARATOR = "<|endoftext|>"


def save(file: Path, content: Any) -> None:
    with file.open("wb") as sink:
        sink.write(content)
        sink.flush()
        os.fsync(sink.fileno())


def save_ids(stem: Path, ids: Any, offsets: Any, dtype: str, format: str) -> None:
    if format == "bin":
        save(stem.with_suffix(".bin"), ids.astype(dtype, copy=False))
        save(stem.with_suffix(".ends"), offsets[1:])
        return
    import pyarrow as pa
    import pyarrow.parquet as pq

    lists = pa.ListArray.from_arrays(offsets.astype("int32"), ids.view("int32"))
    with stem.with_suffix(".parquet").open("wb") as sink:
        # The quickest settings that compress, and that every reader knows.
        settings = {"use_dictionary": False, "write_statistics": False, "compression": "snappy"}
        pq.write_table(pa.table({"input_ids": lists}), sink, **settings)
        sink.flush()
        os.fsync(sink.fileno())


def gigatoken(tokenizer: str, dtype: str, format: str, output: Path, files: list[str]) -> None:
    """A file at a time on every core, while another thread writes the one before."""
    import gigatoken

    encoder = gigatoken.Tokenizer.from_json(Path(tokenizer).read_bytes())
    with ThreadPoolExecutor(1) as writer:
        written = []
        for number, file in enumerate(files):
            if file.endswith(".parquet"):
                source = gigatoken.ParquetFileSource([file])
            elif file.endswith(".txt"):
                source = gigatoken.TextFileSource([file], SEPARATOR)
            else:
                source = gigatoken.JsonlFileSource([file])
            rows = encoder.encode_files(source).layout
            result = output / f"{number:05}", rows.content.data, rows.offsets.data, dtype, format
            written.append(writer.submit(save_ids, *result))
    for each in written:
        each.result()


def floor(tokenizer: str, dtype: str, format: str, output: Path, files: list[str]) -> None:
    """Reads each file, and writes an id for every four bytes of it. Nothing is parsed or hashed."""
    import numpy as np
    import pyarrow as pa
    import pyarrow.parquet as pq

    noise = np.random.default_rng(0).zipf(1.2, 1 << 20).clip(max=50_000).astype(np.uint32)

    def copy(number: int, file: str) -> None:
        if file.endswith(".parquet"):
            size = pq.ParquetFile(file).read(["text"], use_threads=False).nbytes
        else:
            with pa.input_stream(file) as stream:
                size = sum(iter(partial(stream.readinto, bytearray(1 << 20)), 0))
        ids = np.resize(noise.astype(dtype if format == "bin" else np.uint32), size // 4)
        save_ids(output / f"{number:05}", ids, np.arange(0, len(ids), 1000), dtype, format)

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as threads:
        list(threads.map(copy, range(len(files)), files))


def datatrove(tokenizer: str, dtype: str, format: str, output: Path, files: list[str]) -> None:
    """Its reader and its Megatron writer, with a task for each file and a worker for each core."""
    from datatrove.executor import LocalPipelineExecutor
    from datatrove.pipeline.readers import ParquetReader
    from datatrove.pipeline.tokens.megatron_tokenizer import MegatronDocumentTokenizer
    from tokenizers.processors import Sequence

    (listing := output / "inputs.txt").write_text("\n".join(Path(file).name for file in files))
    reader = ParquetReader(str(Path(files[0]).parent), paths_file=str(listing))
    writer = MegatronDocumentTokenizer(str(output), tokenizer_name_or_path=tokenizer, eos_token="")
    writer.post_processor = Sequence([])  # no BOS, as in the other scripts
    cores = len(os.sched_getaffinity(0))
    LocalPipelineExecutor([reader, writer], len(files), cores, str(output / "logs")).run()
    os.sync()


if __name__ == "__main__":
    script, tokenizer, dtype, format, output, *files = sys.argv[1:]
    Path(output).mkdir()
    globals()[script](tokenizer, dtype, format, Path(output), files)
