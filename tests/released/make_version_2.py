"""Wrote kept-version-2.tar.xz, with a checkout of the release ae4d516 on PYTHONPATH."""

import contextlib
import json
import shlex
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

HERE = Path(__file__).parent
SMALL = "-t tok --shard-size 300"
COMMANDS = f"""
encode a.jsonl -o appended {SMALL}
encode b.jsonl -o appended {SMALL} --append
encode a.jsonl -o flat {SMALL} --format bin --append-eos
encode b.jsonl -o flat {SMALL} --format bin --append-eos --append
encode a.jsonl -o packed {SMALL} --append-eos --pack 24 --pack-strategy bfd_split
encode a.jsonl -o windows {SMALL} --max-length 12 --return-overflowing-tokens
encode chat.jsonl -o chat -t tok --shard-size 900 --chat --template-date 2025-01-31
mix flat -o mixture --format megatron --tokens 2000 --shard-tokens 500 --holdout 0.2 \
--holdout-output valid
mix windows -o mixture-packed --pack 32 --pack-strategy wrapped --shard-tokens 200
""".strip().splitlines()
OUTPUTS = "appended flat packed windows chat mixture valid mixture-packed".split()  # noqa: SIM905


def rows_of(name, count):
    return [
        {"text": f"The {name} ferry leaves pier {i} at nine.", "note": None} for i in range(count)
    ]


def answers_of(data):
    return {
        "rows": [row.tolist() for row in data],
        "origins": [list(data.origin(row)) for row in range(len(data))],
    }


def main():
    import arrowtok

    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        with tarfile.open(HERE / "kept-0.1.0.tar.xz") as older:
            wanted = [each for each in older if each.name.split("/")[0] in ("tok", "chat.jsonl")]
            older.extractall(members=wanted, filter="data")
        for name in "ab":
            lines = (json.dumps(row) + "\n" for row in rows_of(name, 16))
            Path(f"{name}.jsonl").write_text("".join(lines))
        for command in COMMANDS:
            subprocess.run([sys.executable, "-m", "arrowtok", *shlex.split(command)], check=True)
        answers = {name: answers_of(arrowtok.read(name)) for name in OUTPUTS}
        Path("answers.json").write_text(json.dumps(answers))
        with tarfile.open(HERE / "kept-version-2.tar.xz", "w:xz") as archive:
            for path in sorted(Path().iterdir()):
                archive.add(path)


if __name__ == "__main__":
    main()
