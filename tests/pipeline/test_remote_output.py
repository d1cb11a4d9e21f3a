"""Outputs on an S3 server that the test starts on loopback."""

import itertools
from pathlib import Path

import pytest
from pyarrow import fs

from arrowtok import ArrowtokError
from arrowtok.io.filesystem.location import Location
from tests.cli.running import OUT, run, written
from tests.pipeline.folders import ROWS, contents, encode, is_whole, jsonl, shards_in

pytestmark = pytest.mark.slow
BUCKETS = itertools.count()


@pytest.fixture(scope="module")
def endpoint():
    server = pytest.importorskip("moto.server").ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    server.stop()


@pytest.fixture
def bucket(endpoint, monkeypatch):
    settings = {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_REGION": "us-east-1",
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    name = f"outputs-{next(BUCKETS)}"
    Location.of(f"s3://{name}?allow_bucket_creation=true").filesystem.create_dir(name)
    return f"s3://{name}"


def downloaded(url, folder):
    location = Location.of(url)
    for file in location.filesystem.get_file_info(fs.FileSelector(location.path, recursive=True)):
        if file.is_file:
            copy = Path(folder, file.path.removeprefix(f"{location.path}/"))
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(location.filesystem.open_input_file(file.path).read())
    return contents(folder)


def test_a_folder_is_shared_resumed_refused_and_overwritten(bucket):
    out, options = f"{bucket}/a/out", {"on_error": "skip"}
    encode(jsonl(rows=[*ROWS, "{broken"]), "local", **options)
    assert encode(output=out, shard=(1, 2), **options).tasks_left and not is_whole(out)
    assert encode(output=out, **options).shards_kept and is_whole(out)

    lost = Location.of(out) / shards_in("local")[0].name
    lost.filesystem.delete_file(lost.path)
    assert "is missing" in run("check", out).stdout
    encode(output=out, **options)
    assert downloaded(out, "first") == contents("local")

    options |= {"format": "megatron"}
    with pytest.raises(ArrowtokError, match="the format was parquet"):
        encode(output=out, **options)
    for output in out, "local":
        encode(output=output, overwrite=True, **options)
    assert downloaded(out, "second") == contents("local")
    assert written(run("decode", out, "-o", OUT))["text"].to_pylist() == [r["text"] for r in ROWS]


def test_a_single_file_appears_only_when_whole(bucket):
    out = f"{bucket}/ids.parquet"
    with pytest.raises(ArrowtokError, match="line"):
        encode(jsonl(rows=[*ROWS, "{broken"]), out)
    assert downloaded(bucket, "nothing") == {}
    encode(jsonl(), out)
    with pytest.raises(ArrowtokError, match="already exists"):
        encode(output=out)
    encode(output="ids.parquet")
    assert downloaded(bucket, "copy") == {"ids.parquet": Path("ids.parquet").read_bytes()}


def test_a_store_that_caches_listings_shows_the_work_of_others(bucket):
    pytest.importorskip("s3fs")
    cached = f"{bucket.replace('s3:', 's3a:')}/out"
    assert encode(jsonl(), cached, shard=(0, 2)).tasks_left and not is_whole(cached)
    encode(output=f"{bucket}/out", shard=(1, 2))
    assert is_whole(cached)
    assert encode(output=f"{cached}-2", backend="processes", n_jobs=2).rows_out == len(ROWS)
