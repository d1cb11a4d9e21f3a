import json
import pickle

import pytest
from datasets.fingerprint import Hasher

import arrowtok
from arrowtok.loading import Source
from tests import support
from tests.transforms.chat.chatting import TAGGED, TOOLS, chat, texts


def marked(name):
    return name + " " + TAGGED + "{{ tools or '' }}"


def load(folder, files):
    folder.mkdir(exist_ok=True)
    (folder / "tokenizer.json").write_bytes(support.tokenizer_file("smollm2").read_bytes())
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        content = json.dumps({"chat_template": content}) if "config" in name else content
        (folder / name).write_bytes(content.encode(errors="surrogateescape"))
    return arrowtok.load(folder)


def mark(tok, **options):
    return texts(tok.encode_chat([chat("a", "b")], **options))[0].split()[0]


NAMED = [{"name": name, "template": marked(name)} for name in ("default", "tool_use", "rag")]
SEPARATE = {
    "tokenizer_config.json": marked("stale"),
    "chat_template.jinja": marked("default"),
    "additional_chat_templates/tool_use.jinja": marked("tool_use"),
    "additional_chat_templates/rag.jinja": marked("rag"),
}


@pytest.mark.parametrize(
    "files",
    [
        {"tokenizer_config.json": NAMED},
        SEPARATE,
        {"chat_template.json": json.dumps({"chat_template": NAMED})},
    ],
)
def test_named_templates_are_found_and_travel_in_pickles(tmp_path, files):
    tok = pickle.loads(pickle.dumps(load(tmp_path, files)))
    assert mark(tok) == "default"
    assert mark(tok, tools=TOOLS) == "tool_use"
    assert mark(tok, tools=TOOLS, chat_template="rag") == "rag"
    rows = tok.encode_chat({"messages": [chat("a", "b")] * 2, "tools": [TOOLS, None]})
    assert [text.split()[0] for text in texts(rows)] == ["tool_use", "default"]


def test_a_template_changes_the_pickle_but_not_the_fingerprint(tmp_path):
    one, two = (load(tmp_path / n, {"chat_template.jinja": marked(n)}) for n in ("one", "two"))
    assert one.fingerprint == two.fingerprint == load(tmp_path / "bare", {}).fingerprint
    assert Hasher.hash(one) != Hasher.hash(two)
    assert (mark(one), mark(two)) == ("one", "two")


def test_a_source_from_a_pickle_without_templates_works(tmp_path):
    source = load(tmp_path, {})._encoder.source
    tok = arrowtok.Tokenizer(Source(source.digest, source.content, source.recipe))
    assert mark(tok, chat_template=marked("given")) == "given"


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "has no chat template"),
        ({"chat_template.jinja": "{% if"}, "malformed"),
        ({"chat_template.jinja": "\udcff"}, "not UTF-8"),
        ({"chat_template.json": "{"}, "malformed"),
        ({"tokenizer_config.json": [3]}, "neither text nor"),
        ({"tokenizer_config.json": NAMED[1:]}, "no default template"),
        ({"tokenizer_config.json": "{{ eos_token }}" + TAGGED}, "names none"),
    ],
)
def test_a_fault_in_the_template_stops_only_chats(tmp_path, files, message):
    tok = load(tmp_path, files)
    assert tok.count(["a"]).to_pylist() == [1]
    with pytest.raises(arrowtok.ArrowtokError, match=message):
        mark(tok)
    assert mark(tok, chat_template=marked("given")) == "given"


def test_the_pickle_of_a_source_without_templates_has_three_fields():
    source = Source("digest", b"content", b"recipe", "name")
    assert source.__reduce__() == (Source, ("digest", b"content", b"recipe"))
