"""Against a small fake Hub on the loopback interface."""

import functools
import hashlib
import json
import socket
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import datasets
import pytest
from huggingface_hub import hf_hub_download, hf_hub_url, utils

import arrowtok
from arrowtok.errors import ArrowtokError, StorageError
from arrowtok.loading import load_source
from arrowtok.util import disk_cache
from arrowtok.util import retries as retrying

OLD, NEW, BARE = "a" * 40, "b" * 40, "c" * 40
COMMITS = {
    commit: {
        "tokenizer.json": {"model": {"vocab": {word: 0}, "unk_token": word}},
        "tokenizer_config.json": {"eos_token": word},
    }
    for commit, word in {OLD: "old", NEW: "new"}.items()
}
COMMITS[BARE] = {"tokenizer.json": COMMITS[OLD]["tokenizer.json"]}
TEMPLATE = "{% for m in messages %}{% generation %}{{ m.content }}{% endgeneration %}{% endfor %}"
COMMITS[NEW]["chat_template.jinja"] = TEMPLATE
COMMITS[NEW]["tokenizer_config.json"]["chat_template"] = "{{ overridden }}"
CHAT = [{"role": "assistant", "content": "new"}]


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.requests.append(self.path)
        self.server.awake.wait()
        _, _, repository, _, revision, name = self.path.split("/", 5)
        commit = self.server.branches.get(revision, revision)
        name = name.removeprefix("inner/") if repository == "nested" else name
        if self.server.failures.get(name):
            return self.answer(self.server.failures[name].pop(), {})
        if self.server.hidden is not None:
            return self.answer(404, self.server.hidden)
        if repository == "gated" and self.headers["Authorization"] != "Bearer made-up":
            return self.answer(403, {"X-Error-Code": "GatedRepo"})
        if repository == "unknown":
            return self.answer(401, {"X-Error-Code": "RepoNotFound"})
        if commit not in COMMITS:
            return self.answer(404, {"X-Error-Code": "RevisionNotFound"})
        if name not in COMMITS[commit] and repository == "mirrored":
            return self.answer(404, {})
        if name not in COMMITS[commit] or repository == "bare":
            return self.answer(404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit})
        content = COMMITS[commit][name]
        body = (content if isinstance(content, str) else json.dumps(content)).encode()
        self.answer(200, {"X-Repo-Commit": commit, "ETag": hashlib.sha1(body).hexdigest()}, body)

    do_GET = do_HEAD

    def answer(self, status, headers, body=b""):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body), "Connection": "close"}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body if self.command == "GET" else b"")

    def log_message(self, *arguments):
        pass


def configure(monkeypatch, **settings):
    """Some releases of huggingface_hub copy a constant into other modules, or into a session."""
    modules = [m for name, m in sys.modules.items() if name.startswith("huggingface_hub.")]
    for module in modules:
        for name in settings.keys() & vars(module).keys():
            monkeypatch.setattr(module, name, settings[name])
    forget_sessions()


def forget_sessions():
    getattr(utils, "reset_sessions", lambda: None)()


@pytest.fixture
def only_loopback(monkeypatch):
    """Should a request bypass the fake Hub, it stops here and the test fails."""
    resolve, others = socket.getaddrinfo, []

    def resolve_loopback(host, *arguments, **options):
        if host != "127.0.0.1":
            others.append(host)
            raise socket.gaierror(f"{host} is not the fake Hub")
        return resolve(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", resolve_loopback)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield
    forget_sessions()
    assert not others


@pytest.fixture
def hub(tmp_path, monkeypatch, only_loopback):
    folders, own = disk_cache._usable()[0], tmp_path / "own"
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.branches, server.requests, server.awake = {"main": OLD}, [], threading.Event()
        server.failures = {}  # statuses, by the name of a file
        server.hidden = None  # or the headers of a 404 for everything
        monkeypatch.setattr(disk_cache, "_usable", lambda: ([*folders, own], own))
        monkeypatch.setattr(retrying, "WAITS", [0.001] * 5)
        server.awake.set()
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        endpoint = f"http://127.0.0.1:{server.server_port}"
        configure(
            monkeypatch,
            ENDPOINT=endpoint,
            HUGGINGFACE_CO_URL_TEMPLATE=endpoint + "/{repo_id}/resolve/{revision}/{filename}",
            HF_HUB_CACHE=str(tmp_path / "cache"),
            HF_HUB_OFFLINE=False,
            HF_HUB_DISABLE_IMPLICIT_TOKEN=True,
            HF_HUB_DISABLE_TELEMETRY=True,
        )
        assert hf_hub_url("team/model", "tokenizer.json").startswith(endpoint)
        yield server
        server.awake.set()
        server.shutdown()


def eos_of(id, **options):
    return load_source(id, **options).spec().settings.eos_token


def unplug(server):
    server.shutdown()
    server.server_close()


def test_a_cached_tokenizer_costs_one_request_and_none_if_pinned(hub):
    first = load_source("team/model")
    hub.requests.clear()
    assert load_source("team/model", revision=OLD) == first
    assert not hub.requests
    assert load_source("team/model") == first
    assert len(hub.requests) == 1


def test_a_template_is_fetched_and_missing_files_are_cached(hub):
    assert TEMPLATE.encode() in load_source("team/model", revision=NEW).chat
    hub.requests.clear()
    load_source("team/model", revision=NEW)
    assert not hub.requests


def test_a_moved_branch_is_followed(hub):
    assert eos_of("team/model") == "old"
    hub.branches["main"] = NEW
    assert eos_of("team/model") == "new"
    assert eos_of("team/model", revision=OLD) == "old"


def test_resolving_a_branch_is_retried_and_its_failure_logged(hub, caplog):
    load_source("team/model")
    hub.branches["main"], hub.failures["tokenizer.json"] = NEW, [429] * 7
    assert eos_of("team/model") == "old" and "answered 429" in caplog.text
    assert eos_of("team/model") == "new"


@pytest.mark.parametrize("failure", ["offline mode", "refused", "silent"])
@pytest.mark.parametrize("id", ["team/model", "team/mirrored"])
def test_the_cache_serves_when_the_hub_does_not(hub, monkeypatch, caplog, id, failure):
    first = load_source(id)
    if failure == "offline mode":
        configure(monkeypatch, HF_HUB_OFFLINE=True)
    elif failure == "refused":
        unplug(hub)
    else:
        configure(monkeypatch, HF_HUB_ETAG_TIMEOUT=0.05)
        hub.awake.clear()
    again = load_source(id)
    assert (again, again.chat) == (first, first.chat)
    assert failure != "offline mode" or not caplog.text


def test_with_no_cache_and_no_hub_the_error_says_which(hub, monkeypatch):
    unplug(hub)
    with pytest.raises(StorageError, match=r"'team/model'.*could not be reached"):
        load_source("team/model")
    configure(monkeypatch, HF_HUB_OFFLINE=True)
    with pytest.raises(StorageError, match="unset HF_HUB_OFFLINE"):
        load_source("team/model")


@pytest.mark.parametrize(
    ("id", "options", "message", "requests"),
    [
        ("team/unknown", {}, "check the spelling", 1),
        ("team/gated", {}, "is gated", 1),
        ("team/bare", {}, "has no tokenizer.json", 3),
        ("team/model", {"revision": "v9"}, "has no revision 'v9'", 1),
        ("not an id", {}, "valid Hub id", 0),
        ("", {}, "valid Hub id", 0),
        ("models/tokenizer.json", {}, "No such file", 0),
        ("./model", {}, "No such file", 0),
    ],
)
def test_each_failure_has_its_own_message(hub, id, options, message, requests):
    with pytest.raises(StorageError, match=message):
        load_source(id, **options)
    assert len(hub.requests) == requests


def test_a_mirror_may_answer_with_a_bare_404_for_an_optional_file(hub):
    assert eos_of("team/mirrored") == "old"


def test_a_token_opens_a_gated_repository(hub):
    assert eos_of("team/gated", token="made-up") == "old"


def test_an_unwritable_cache_still_works(hub, tmp_path):
    (tmp_path / "cache").write_text("a file where the folder should be")
    assert eos_of("team/model") == "old"


def test_a_subfolder(hub):
    assert eos_of("team/nested", subfolder="inner") == "old"
    assert all("/inner/" in path for path in hub.requests)
    pinned = load_source("team/nested", subfolder="inner/", revision=OLD)
    assert pinned.spec().settings.eos_token == "old"


@pytest.mark.parametrize("name", COMMITS[NEW])
def test_transient_errors_are_retried(hub, name):
    hub.failures[name] = [429, 503, 500]
    source = load_source("team/model", revision=NEW)
    assert source.spec().settings.eos_token == "new" and TEMPLATE.encode() in source.chat


def test_a_config_that_may_exist_is_never_taken_for_absent(hub, monkeypatch):
    hf_hub_download("team/model", "tokenizer.json")
    configure(monkeypatch, HF_HUB_OFFLINE=True)
    with pytest.raises(StorageError, match=r"tokenizer_config\.json .* not in the cache"):
        load_source("team/model")
    configure(monkeypatch, HF_HUB_OFFLINE=False)
    hub.failures["tokenizer_config.json"] = [503] * 99
    with pytest.raises(StorageError, match="503"):
        load_source("team/model")
    hub.failures = {"tokenizer.json": [503]}  # only resolving the branch fails
    assert eos_of("team/model") == "old"


@pytest.mark.parametrize("headers", [{"X-Error-Code": "RepoNotFound"}, {}], ids=["hub", "mirror"])
def test_a_hidden_repository_leaves_no_trace(hub, tmp_path, headers):
    hf_hub_download("team/model", "tokenizer.json")
    before, hub.hidden = set(tmp_path.rglob("*")), headers
    with pytest.raises(StorageError, match=r"tokenizer_config\.json .* answered 404"):
        load_source("team/model")
    assert set(tmp_path.rglob("*")) == before
    hub.hidden = None
    assert eos_of("team/model") == "old"


def test_a_mirrors_404_is_not_final(hub, tmp_path):
    hub.failures["chat_template.jinja"] = [404]
    assert TEMPLATE.encode() not in load_source("team/mirrored", revision=NEW).chat
    assert not list(tmp_path.rglob(".no_exist"))
    assert TEMPLATE.encode() in load_source("team/mirrored", revision=NEW).chat


def test_a_deleted_branch_is_not_served_from_the_cache(hub):
    load_source("team/model")
    del hub.branches["main"]
    with pytest.raises(StorageError, match="has no revision"):
        load_source("team/model")


def test_a_branch_that_moved_is_followed_though_one_request_fails(hub, monkeypatch):
    load_source("team/model")
    hub.branches["main"] = NEW

    def failing_once(*arguments, **options):
        hub.failures["tokenizer.json"] = [503] * (options["revision"] is None)
        return hf_hub_download(*arguments, **options)

    monkeypatch.setattr("huggingface_hub.hf_hub_download", failing_once)
    assert eos_of("team/model") == "new"


@pytest.mark.parametrize("name", ["special_tokens_map.json", "added_tokens.json"])
def test_a_config_that_could_not_be_fetched_is_an_error(hub, name):
    hub.failures[name] = [503] * 99
    with pytest.raises(StorageError, match=f"{name} .* answered 503.* pass the folder"):
        load_source("team/model")


def test_offline_the_older_configs_need_not_be_known(hub, monkeypatch):
    hub.failures["added_tokens.json"] = [503] * 99
    with pytest.raises(StorageError):
        load_source("team/model")
    configure(monkeypatch, HF_HUB_OFFLINE=True)
    assert eos_of("team/model") == "old"


def test_a_template_that_could_not_be_fetched_stops_only_what_needs_it(hub, tmp_path, caplog):
    hub.failures["chat_template.jinja"] = [503] * 99
    tok = arrowtok.load("team/model", revision=NEW)
    assert tok.encode("new") == [0]
    assert tok.encode_chat([CHAT], chat_template=TEMPLATE)["input_ids"].to_pylist() == [[0]]
    for use in (
        lambda: tok.encode_chat([CHAT]),
        lambda: tok.encode_chat([CHAT], chat_template="default"),
        lambda: tok.chat_template,
        lambda: tok.save(tmp_path / "saved"),
    ):
        with pytest.raises(ArrowtokError, match=r"chat_template\.jinja .* answered 503"):
            use()
    assert not caplog.text


def test_a_tool_template_that_could_not_be_fetched_stops_only_tools(hub):
    hub.failures["additional_chat_templates/tool_use.jinja"] = [503] * 99
    tok, tools = arrowtok.load("team/model", revision=NEW), [{"name": "weather"}]
    assert tok.encode_chat([CHAT])["input_ids"].to_pylist() == [[0]]
    with pytest.raises(ArrowtokError, match=r"tool_use\.jinja"):
        tok.encode_chat([CHAT], tools=tools)
    with pytest.raises(ArrowtokError, match=r"tool_use\.jinja"):
        tok.encode_chat({"messages": [CHAT], "tools": [tools]})


@pytest.mark.parametrize("route", ["map", "stream", "tokenize"])
def test_datasets_follows_a_branch_that_moved(hub, tmp_path, route):
    datasets.Dataset.from_dict({"text": ["new"] * 20}).save_to_disk(tmp_path / "saved")
    data = datasets.load_from_disk(tmp_path / "saved")
    function = functools.partial(arrowtok.encode_batch, tokenizer="team/model", append_eos=True)
    run = {
        "map": lambda: data.map(function),
        "stream": lambda: data.to_iterable_dataset().map(function),
        "tokenize": lambda: arrowtok.tokenize(data, "team/model", append_eos=True),
    }[route]
    assert len(list(run())) == 20
    hub.requests.clear()
    assert len(list(run())) == 20 and len(hub.requests) == 1
    hub.branches["main"] = BARE
    with pytest.raises(ArrowtokError, match="eos_token"):
        list(run())
