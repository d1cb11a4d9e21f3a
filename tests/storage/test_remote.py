"""Every server here is one that the test starts on loopback."""

import gzip
import itertools
import json
import threading
import zipfile
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

import fsspec
import pytest

from arrowtok import retrying
from arrowtok.errors import StorageError
from arrowtok.storage.failures import storage_errors
from arrowtok.storage.location import Location
from tests.formats.reading import opened, read, stamps
from tests.formats.test_formats import FILES, JSONL, ROWS

CONTENTS = {
    "README.md": b"# A dataset",
    "data/part 2.parquet": FILES["groups.parquet"],
    "data/part 10.jsonl": JSONL.encode(),
    "data/sub/a.jsonl.gz": gzip.compress(JSONL.encode()),
    "data/sub/b.arrow": FILES["file.arrow"],
}


def check_reading(root):
    assert read(root, task_bytes=700).rows == ROWS * 4
    assert read(f"{root}/**/*.jsonl*").rows == ROWS * 2
    assert read(f"{root}/data/part ?.parquet").rows == ROWS
    assert [file.size for file in stamps(f"{root}/data/")] == [
        len(content) for content in list(CONTENTS.values())[1:]
    ]
    with pytest.raises(StorageError, match=r"missing\.jsonl': No such file"):
        read(f"{root}/missing.jsonl")


def test_an_fsspec_file_system():
    memory = fsspec.filesystem("memory")
    memory.pipe({f"/corpus/{name}": content for name, content in CONTENTS.items()})
    check_reading("memory://corpus")
    memory.rm("/corpus", recursive=True)


def test_files_in_an_archive():
    with zipfile.ZipFile("a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in CONTENTS.items():
            archive.writestr(name, content)
    assert read("zip://data::a.zip").rows == ROWS * 4
    assert read("zip://**/*.jsonl::a.zip").rows == ROWS


def test_an_unknown_scheme():
    with pytest.raises(StorageError, match="Protocol not known"):
        read("nowhere://a/b.jsonl")


@pytest.mark.parametrize(
    "url", ["ftp://me:secret@host/a", "ftp://me:se/cret@host/a", "ftp://host/a?signature=secret"]
)
def test_credentials_are_never_shown(url):
    location = Location.of(url)
    assert str(location) == "ftp://host/a" and "cret" not in repr(location)
    assert location.url == url
    with (
        pytest.raises(StorageError, match=r"\(denied: ftp://host/a\)"),
        storage_errors("read", "no"),
    ):
        raise OSError(f"denied: {url}")


@pytest.mark.slow
def test_s3(monkeypatch):
    server = pytest.importorskip("moto.server").ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    try:
        endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
        monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
        monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", "dummy")
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "dummy")
        client = pytest.importorskip("boto3").client("s3", endpoint_url=endpoint)
        client.create_bucket(Bucket="inputs")
        for name, content in CONTENTS.items():
            client.put_object(Bucket="inputs", Key=name, Body=content)
        check_reading("s3://inputs")
        client.put_object(Bucket="inputs", Key="large.txt", Body=b"a\n" * 100_000)
        tag = client.head_object(Bucket="inputs", Key="large.txt")["ETag"]
        assert stamps("s3://inputs/large.txt")[0].revision == tag
        result = read("s3://me:se/cret@inputs/data/*.jsonl")
        assert str(result.places[0]) == "'s3://inputs/data/part 10.jsonl', line 1"
    finally:
        server.stop()


@pytest.fixture
def site(monkeypatch):
    """The first part of a path says how the server behaves."""
    monkeypatch.setattr(retrying, "WAITS", [0.001] * 5)
    pytest.importorskip("aiohttp")
    with ThreadingHTTPServer(("127.0.0.1", 0), Site) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


class Site(BaseHTTPRequestHandler):
    lines = tuple(f"{line:9}" for line in range(20_000))
    tag = "first"
    troubles = itertools.repeat(None)

    def do_GET(self):
        content, manner = "\n".join(self.lines).encode(), self.path.split("/")[1]
        trouble = int(manner) if manner.isdigit() else next(self.troubles)
        if isinstance(trouble, int):
            return self.send_error(trouble)
        if trouble == "hang up":
            return None
        if is_part := bool(self.headers["Range"]) and manner not in ("unsized", "whole"):
            first, last = map(int, self.headers["Range"][6:].split("-"))
            content = content[first : last + 1][: 1000 if manner in ("short", "capped") else None]
        self.send_response(206 if is_part else 200)
        self.send_header("ETag", self.tag)
        if is_part and manner == "capped":
            self.send_header("Content-Range", f"bytes {first}-{first + len(content) - 1}/*")
        if manner != "unsized":
            self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        if self.command == "GET":
            with suppress(ConnectionError):
                self.wfile.write(content[: -1 if trouble else None])

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


def test_a_web_server(site, monkeypatch):
    url = f"{site}/sound/a.txt"
    assert read(url, task_bytes=70_000).texts == list(Site.lines)
    [before], [same] = stamps(url), stamps(url)
    monkeypatch.setattr(Site, "tag", "second")
    assert stamps(url)[0].may_be_edited(before) and not same.may_be_edited(before)


def test_a_server_may_send_a_range_in_pieces(site):
    assert read(f"{site}/capped/a.txt").texts == list(Site.lines)


def test_a_short_answer_is_not_taken_for_the_end(site):
    with pytest.raises(StorageError, match="bytes came of the"):
        read(f"{site}/short/a.txt")


@pytest.mark.parametrize("manner", ["unsized", "whole"])
def test_a_server_without_ranges_is_asked_for_the_whole_file(site, manner, monkeypatch):
    url = f"{site}/{manner}/a.txt"
    assert read(url, task_bytes=70_000).texts == list(Site.lines)
    assert read(f"simplecache::{url}").texts == list(Site.lines)
    monkeypatch.setattr(Site, "lines", ("later",))
    assert read(url).texts == ["later"]


@pytest.mark.parametrize("status", [401, 403, 404, 410, 429, 503])
def test_a_status_is_named(site, status):
    with pytest.raises(StorageError, match=f"the server answered {status} "):
        read(f"{site}/{status}/a.txt")


@pytest.mark.parametrize("trouble", [429, 503, "hang up", "cut"])
def test_passing_trouble_is_outlasted(site, trouble, monkeypatch):
    monkeypatch.setattr(Site, "troubles", itertools.cycle([trouble, trouble, trouble, None]))
    assert read(f"{site}/sound/a.txt", task_bytes=70_000).texts == list(Site.lines)


def test_a_file_that_changes_between_two_ranges_is_refused(site, monkeypatch):
    corpus = opened(f"{site}/sound/a.txt")
    monkeypatch.setattr(Site, "tag", "second")
    with pytest.raises(StorageError, match="changed on the server"):
        list(corpus.batches())


class Hub(BaseHTTPRequestHandler):
    """The few routes that a dataset's files are read through."""

    def do_GET(self):
        path = unquote(urlsplit(self.path).path)
        if "/resolve/main/" in path:
            content = CONTENTS[path.split("/resolve/main/")[1]]
            first, last = (self.headers["Range"] or "bytes=0-")[6:].split("-")
            self.answer(content[int(first) : int(last or len(content)) + 1])
        elif "/tree/main" in path:
            folder = path.split("/tree/main")[1].strip("/")
            inside = [name for name in self.names() if name.rpartition("/")[0] == folder]
            self.answer(json.dumps(list(map(self.described, inside))).encode())
        else:
            self.answer(b'{"id": "owner/corpus"}')

    def do_POST(self):
        paths = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())["paths"]
        self.answer(json.dumps([self.described(p) for p in paths if p in self.names()]).encode())

    def names(self):
        return ["data", "data/sub", *CONTENTS]

    def described(self, name):
        kind = "file" if name in CONTENTS else "directory"
        return {"type": kind, "path": name, "oid": "0", "size": len(CONTENTS.get(name, b""))}

    def answer(self, content):
        self.send_response(200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *arguments):
        pass


@pytest.mark.slow
def test_a_dataset_on_the_hub(monkeypatch):
    from huggingface_hub import constants

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        endpoint = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)
        template = endpoint + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        try:
            check_reading("hf://datasets/owner/corpus")
        finally:
            server.shutdown()
