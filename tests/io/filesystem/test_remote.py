"""Every server here is one that the test starts on loopback."""

import gzip
import hashlib
import itertools
import json
import os
import pickle
import signal
import subprocess
import sys
import threading
import zipfile
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

import fsspec
import pytest

import arrowtok
from arrowtok.errors import StorageError
from arrowtok.io.filesystem import buckets
from arrowtok.io.filesystem.errors import storage_errors
from arrowtok.io.filesystem.location import Location, pin_revisions
from arrowtok.util import retries as retrying
from tests.io.formats.reading import opened, read, stamps
from tests.io.formats.test_formats import FILES, JSONL, ROWS
from tests.loading.test_hub import configure
from tests.support import tokenizer_file

CONTENTS = {
    "README.md": b"# A dataset",
    "data/part 2.parquet": FILES["groups.parquet"],
    "data/part 10.jsonl": JSONL.encode(),
    "data/sub/a.jsonl.gz": gzip.compress(JSONL.encode()),
    "data/sub/b.arrow": FILES["file.arrow"],
    "more/deep/a.txt": b"a",
    "more/b.txt": b"b",
}


def check_reading(root):
    assert read(f"{root}/more/").texts == ["b", "a"]
    for glob in "data/part ?.parquet", "data/*.jsonl", "**/*.jsonl.gz", "**/*.arrow":
        assert read(f"{root}/{glob}", task_bytes=700).rows == ROWS
    assert [file.size for file in stamps(f"{root}/data/*.jsonl")] == [len(JSONL.encode())]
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
    assert read("zip://more::a.zip").texts == ["b", "a"]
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


@contextmanager
def serving(handler):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.address, server.requests = f"127.0.0.1:{server.server_port}", []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@pytest.fixture(autouse=True)
def brief_waits_and_no_proxy(monkeypatch):
    monkeypatch.setattr(retrying, "WAITS", [0.001] * 5)
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture
def site():
    """The first part of a path says how the server behaves."""
    pytest.importorskip("aiohttp")
    with serving(Site) as server:
        yield f"http://{server.address}"


class Site(BaseHTTPRequestHandler):
    lines = tuple(f"{line:9}" for line in range(20_000))
    tag = "first"
    troubles = itertools.repeat(None)

    def do_GET(self):
        self.server.requests.append(self.path)
        content, manner = "\n".join(self.lines).encode(), urlsplit(self.path).path.split("/")[1]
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
    assert stamps(url)[0].revision != before.revision == same.revision


def test_a_server_may_send_a_range_in_parts(site):
    assert read(f"{site}/capped/a.txt").texts == list(Site.lines)


def test_a_short_answer_is_not_taken_for_the_end(site):
    with pytest.raises(StorageError, match="received 1,000 of"):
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


@pytest.mark.parametrize("trouble", [429, 501, 503, 522, "hang up", "cut"])
def test_a_transient_failure_is_retried(site, trouble, monkeypatch):
    monkeypatch.setattr(Site, "troubles", itertools.cycle([trouble, trouble, trouble, None]))
    assert read(f"{site}/sound/a.txt", task_bytes=70_000).texts == list(Site.lines)


def test_a_file_that_changes_between_two_ranges_is_refused(site, monkeypatch):
    corpus = opened(f"{site}/sound/a.txt")
    monkeypatch.setattr(Site, "tag", "second")
    with pytest.raises(StorageError, match="changed on the server"):
        list(corpus.batches())


def bucket_url(scheme, address, path):
    """With dummy credentials or none, so that no client looks for any."""
    user, region = ("me:dummy", "&region=us-east-1") if scheme == "s3" else ("anonymous", "")
    return f"{scheme}://{user}@{path}?scheme=http&endpoint_override={address}{region}"


@pytest.fixture
def no_metadata(monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")


@pytest.mark.parametrize("chain", ["", "simplecache::"])
def test_a_proxy_is_used_unless_the_host_is_exempt(site, monkeypatch, chain):
    with serving(Site) as proxy:
        monkeypatch.setenv("HTTP_PROXY", f"http://{proxy.address}")
        assert read(f"{chain}{site}/sound/a.txt").texts == list(Site.lines)
        assert set(proxy.requests) == {f"{site}/sound/a.txt"}
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        assert read(f"{chain}{site}/sound/b.txt").texts == list(Site.lines)
        assert len(set(proxy.requests)) == 1


def test_s3_goes_through_a_proxy(site, monkeypatch, no_metadata):
    with serving(Site) as proxy:
        monkeypatch.setenv("HTTP_PROXY", f"http://{proxy.address}")
        for bucket in "proxied", "exempt":
            assert Location.of(bucket_url("s3", site[7:], f"{bucket}/a.txt")).info().kind == "file"
            monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        assert proxy.requests == [f"{site}/proxied/a.txt"]


def test_any_5xx_from_s3_is_retried(site, monkeypatch, no_metadata):
    monkeypatch.setattr(Site, "troubles", itertools.cycle([522, 522, 522, None]))
    assert read(bucket_url("s3", site[7:], "sound/a.txt")).texts == list(Site.lines)


@pytest.mark.isolated
def test_a_failing_gs_gives_up(site, monkeypatch):
    monkeypatch.setattr(buckets, "GCS_RETRY_SECONDS", 1)
    monkeypatch.setattr(Site, "troubles", itertools.repeat(503))
    with pytest.raises(StorageError, match=r"gs://bucket/a\.txt.*UNAVAILABLE"):
        read(bucket_url("gs", site[7:], "bucket/a.txt"))


class Gcs(BaseHTTPRequestHandler):
    """A bucket with one text file. It does not answer requests that have `stall` in them."""

    def do_GET(self):
        if self.server.stall in self.path:
            self.server.stalled.set()
            self.server.released.wait()
        content = b"a\nb\n"
        if "alt=media" not in self.path:
            facts = {"name": "a.txt", "bucket": "bucket", "size": "4", "generation": "1"}
            content = json.dumps(facts).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        with suppress(ConnectionError):
            self.wfile.write(content)

    def log_message(self, *arguments):
        pass


@pytest.mark.isolated
@pytest.mark.parametrize("stall", ["a.txt", "alt=media"], ids=["listing", "reading"])
def test_a_stalled_gs_can_be_interrupted(stall):
    with serving(Gcs) as server:
        server.stalled, server.released = threading.Event(), threading.Event()
        url, server.stall = bucket_url("gs", server.address, "bucket/a.txt"), "nothing"
        command = [sys.executable, "-m", "arrowtok", "count", url, "-t", tokenizer_file("gpt2")]
        assert "2 rows" in subprocess.check_output(command, text=True, timeout=120)
        server.stall = stall
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            try:
                assert server.stalled.wait(60)
                process.send_signal(signal.SIGINT)
                assert "stopped by SIGINT" in process.communicate(timeout=60)[1]
                assert process.returncode == 130
            finally:
                process.kill()
                server.released.set()


OLD, NEW, CORPUS = "a" * 40, "b" * 40, "hf://datasets/owner/corpus"


class Hub(BaseHTTPRequestHandler):
    """The few routes that a dataset's files are read through."""

    def do_GET(self):
        server, url = self.server, urlsplit(self.path)
        server.requests.append(url.path)
        if trouble := next(server.troubles):
            return self.answer(b"", trouble)
        name, *parts = map(unquote, url.path.removeprefix("/api").split("/")[3:])
        route, revision, *rest = parts or ["revision", "main"]
        commit, path = server.branches.get(revision, revision), "/".join(rest)
        if name != "corpus":
            return self.answer(b"", 404, "RepoNotFound")
        if (files := server.commits.get(commit)) is None:
            return self.answer(b"", 404, "RevisionNotFound")
        if route == "revision":
            return self.answer(json.dumps({"id": "owner/corpus", "sha": commit}).encode())
        if route == "resolve":
            first, last = map(int, self.headers["Range"][6:].split("-"))
            return self.answer(files[path][first : last + 1], 206)
        server.branches |= server.pushes
        is_recursive = parse_qs(url.query)["recursive"][0].lower() == "true"
        folders = {name[:i] for name in files for i, c in enumerate(name) if c == "/"}
        if path and path not in folders:
            return self.answer(b"", 404, "EntryNotFound")
        prefix = f"{path}/" if path else ""
        listed = [
            {
                "type": "file" if name in files else "directory",
                "path": name,
                "oid": hashlib.sha1(files.get(name, b"")).hexdigest(),
                "size": len(files.get(name, b"")),
            }
            for name in [*folders, *files]
            if name.startswith(prefix) and (is_recursive or "/" not in name[len(prefix) :])
        ]
        return self.answer(json.dumps(listed).encode())

    def answer(self, content, status=200, error=""):
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        self.send_header("X-Error-Code", error)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub(monkeypatch):
    with serving(Hub) as server:
        server.commits, server.branches = {OLD: CONTENTS}, {"main": OLD}
        server.pushes, server.troubles = {}, itertools.repeat(None)  # pushes follow a listing
        settings = {"HF_HUB_DISABLE_IMPLICIT_TOKEN": True, "HF_HUB_DISABLE_TELEMETRY": True}
        endpoint = f"http://{server.address}"
        configure(
            monkeypatch,
            ENDPOINT=endpoint,
            HUGGINGFACE_CO_URL_TEMPLATE=endpoint + "/{repo_id}/resolve/{revision}/{filename}",
            HF_HUB_OFFLINE=False,
            **settings,
        )
        monkeypatch.setenv("HF_ENDPOINT", endpoint)
        monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
        for name in settings:
            monkeypatch.setenv(name, "1")
        fsspec.get_filesystem_class("hf").clear_instance_cache()
        yield server
        fsspec.get_filesystem_class("hf").clear_instance_cache()


def test_a_dataset_on_the_hub(hub):
    hub.troubles = itertools.cycle([522, None, None])
    check_reading(CORPUS)


@pytest.mark.parametrize("branch", ["", "@main", "@refs/pr/1", "@refs%2Fpr%2F1", f"@{OLD}"])
def test_a_pinned_location_keeps_its_name_and_its_commit(hub, branch):
    hub.branches["refs/pr/1"] = OLD
    [root] = pin_revisions([CORPUS + branch])
    hub.commits[NEW], hub.branches = {}, dict.fromkeys(hub.branches, NEW)
    file = pickle.loads(pickle.dumps(root / "data" / "part 10.jsonl"))
    assert str(file) == f"{CORPUS}{branch}/data/part 10.jsonl"
    assert file.url == f"{CORPUS}@{OLD}/data/part 10.jsonl"
    assert file.content() == JSONL.encode()
    assert root.filesystem.handler.fs.isdir(f"{root.path}/data/sub")


@pytest.mark.parametrize("backend", ["threads", pytest.param("processes", marks=pytest.mark.slow)])
@pytest.mark.parametrize("names", [[""], ["/*/*.txt"], [f"/{i}/a.txt" for i in range(2)]])
def test_a_run_lists_once_and_reads_one_commit(hub, names, backend):
    for commit, text in (OLD, b"old\n"), (NEW, b"new\n"):
        hub.commits[commit] = {f"{i}/a.txt": text + b"%d\n" % i for i in range(20)}
    hub.pushes, tok = {"main": NEW}, arrowtok.load(tokenizer_file("gpt2"))
    inputs = [CORPUS + name for name in names]
    arrowtok.encode_files(inputs, "out", tok, backend=backend, n_jobs=2, shard_bytes=8)
    texts = {tok.decode(row.tolist()) for row in arrowtok.read("out")}
    assert "old" in texts and "new" not in texts
    assert sum(path.startswith("/api/") for path in hub.requests) <= 4
    assert "new" in read(*inputs).texts


def test_a_revision_follows_the_content_and_not_the_commit(hub):
    hub.commits = {OLD: {"a.txt": b"a", "b.txt": b"b"}, NEW: {"a.txt": b"a", "b.txt": b"B"}}
    before = pin_revisions([CORPUS])[0].children()
    hub.branches["main"] = NEW
    after = pin_revisions([CORPUS])[0].children()
    assert after["a.txt"].state.revision == before["a.txt"].state.revision
    assert after["b.txt"].state.revision != before["b.txt"].state.revision


@pytest.mark.parametrize("name", ["hf://datasets/owner/other", f"{CORPUS}@other/data", "hf://"])
def test_what_the_hub_does_not_have_is_named(hub, name):
    with pytest.raises(StorageError, match=f"cannot read '{name}'"):
        pin_revisions([name])
