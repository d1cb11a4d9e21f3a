"""One corpus in each of the forms that people keep text in. Each is written once, and kept."""

import hashlib
import itertools
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import click
import msgspec
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from benchmarks import inputs
from benchmarks.scripts import SEPARATOR

GROWER = inputs.SHARED / "tools/big_corpus.py"
SHORT_ROWS, SHORT_CHARACTERS, TINY_FILES = 10_000_000, 40, 20_000


def kept(name: str, write: Callable[[Path], object]) -> list[Path]:
    if not (folder := inputs.cache() / name).exists():
        click.echo(f"writing {name}, once", err=True)
        (draft := folder.with_name(f"{name}.draft")).mkdir(exist_ok=True)
        write(draft)
        draft.rename(folder)
    return sorted(folder.iterdir(), key=lambda file: (len(file.name), file.name))


def corpus(folder: Path | None, gigabytes: float) -> list[Path]:
    """Parquet files: the user's own, or English whose vocabulary keeps growing."""
    if folder:
        return list(inputs.fixture_files(folder.absolute()).values())
    if not GROWER.exists():
        raise click.UsageError("name a folder of your own Parquet files with --corpus")
    command = [sys.executable, GROWER]
    return kept(
        f"grown-{gigabytes:g}", lambda to: subprocess.check_call([*command, to, f"{gigabytes}"])
    )


def converted(files: list[Path], layout: str) -> list[Path]:
    """`layout` is a key of WRITERS, or "parquet" for the files as they are."""
    if layout == "parquet":
        return files
    return kept(name_for(files, layout), lambda folder: WRITERS[layout](files, folder))


def name_for(files: list[Path], layout: str) -> str:
    stamps = repr([(file, file.stat().st_size, file.stat().st_mtime) for file in files])
    return f"{hashlib.sha256(stamps.encode()).hexdigest()[:16]}-{layout.replace(' ', '-')}"


def _texts(file: Path) -> pa.ChunkedArray:
    return pq.read_table(file, columns=["text"])["text"].drop_null()


def _json_lines(files: list[Path]) -> Iterator[bytes]:
    for file in files:
        rows = [{"id": id, "text": text} for id, text in enumerate(_texts(file).to_pylist())]
        yield msgspec.json.Encoder().encode_lines(rows)


def _with_metadata(file: Path) -> pa.Table:
    """The texts with columns like those of FineWeb."""
    texts = _texts(file)
    digests = [
        hashlib.sha256(f"{file.name} {row}".encode()).hexdigest() for row in range(len(texts))
    ]
    columns = {
        "id": [f"<urn:uuid:{digest[:32]}>" for digest in digests],
        "url": [f"https://www.{digest[32:40]}.org/articles/{digest[40:]}" for digest in digests],
        "date": [
            f"2024-{row % 12 + 1:02}-{row % 28 + 1:02}T09:30:00Z" for row in range(len(texts))
        ],
        "language_score": [int(digest[:8], 16) / (1 << 32) for digest in digests],
    }
    return pa.table({"text": texts, **columns})


def _nested_lines(files: list[Path]) -> Iterator[bytes]:
    """JSON Lines as Dolma and datatrove write them: an id, the text, and an object of the rest."""
    for file in files:
        rows = [
            {
                "id": row.pop("id"),
                "text": row.pop("text"),
                "metadata": row | {"tags": ["web", "en"]},
            }
            for row in _with_metadata(file).to_pylist()
        ]
        yield msgspec.json.Encoder().encode_lines(rows)


def _parquet_with_metadata(files: list[Path], folder: Path) -> None:
    for number, file in enumerate(files):
        pq.write_table(_with_metadata(file), folder / f"{number}.parquet", row_group_size=1000)


def _separated(files: list[Path]) -> Iterator[bytes]:
    """Readers of plain text differ on line ends and blank documents, so there are none such."""
    for file in files:
        texts = pc.replace_substring(pc.replace_substring(_texts(file), "\r", ""), SEPARATOR, "")
        yield SEPARATOR.join(filter(None, pc.utf8_trim_whitespace(texts).to_pylist())).encode()


def _each(contents: Callable[..., Iterator[bytes]], ending: str) -> Callable[..., None]:
    def write(files: list[Path], folder: Path) -> None:
        for number, content in enumerate(contents(files)):
            with pa.output_stream(folder / f"{number}{ending}") as stream:  # it may compress
                stream.write(content)

    return write


def _one_file(files: list[Path], folder: Path) -> None:
    with (folder / "all.jsonl").open("wb") as file:
        file.writelines(_json_lines(files))


def _short_rows(files: list[Path]) -> pa.Table:
    texts = (text for file in files for text in _texts(file).to_pylist())
    starts = ((text, at) for text in texts for at in range(0, len(text), SHORT_CHARACTERS))
    rows = [text[at : at + SHORT_CHARACTERS] for text, at in itertools.islice(starts, SHORT_ROWS)]
    return pa.table({"id": pa.array(range(len(rows))), "text": rows})


def _tiny(files: list[Path]) -> Iterator[bytes]:
    lines = (line for content in _json_lines(files) for line in content.splitlines(keepends=True))
    return itertools.islice(lines, TINY_FILES)


WRITERS: dict[str, Callable[[list[Path], Path], object]] = {
    "jsonl": _each(_json_lines, ".jsonl"),
    "text": _each(_separated, ".txt"),
    "jsonl.gz": _each(_json_lines, ".jsonl.gz"),
    "jsonl.zst": _each(_json_lines, ".jsonl.zst"),
    "wide parquet": _parquet_with_metadata,
    "nested jsonl.gz": _each(_nested_lines, ".jsonl.gz"),
    "nested jsonl.zst": _each(_nested_lines, ".jsonl.zst"),
    "one jsonl": _one_file,
    "short parquet": lambda files, to: pq.write_table(_short_rows(files), to / "rows.parquet"),
    "short csv": lambda files, to: pyarrow.csv.write_csv(_short_rows(files), to / "rows.csv"),
    "tiny jsonl": _each(_tiny, ".jsonl"),
}
