"""Every published template in the optional test data, with `transformers` as the reference."""

import json
import re

import pytest
import tokenizers

import arrowtok
from arrowtok.errors import RowError
from tests import support
from tests.transforms.chat.chatting import smollm, texts, trained_on

pytestmark = pytest.mark.slow

FOLDER = support.SHARED / "templates"
MARKER = re.compile(r"<[|｜][^<>\s'\"{}]+>|<[a-z_]+\|>|<(?:start|end)_of_\w+>|</s>|\[/?INST\]")
PARAMETERS = {"type": "object", "properties": {"city": {"type": "string", "description": "Name."}}}
FUNCTION = {
    "name": "weather",
    "description": "Forecasts.",
    "parameters": PARAMETERS | {"required": []},
}
WORD = re.compile(r"(?:Own|Foreign)\d")
ARGUMENTS = {"city": "Own9"}
CALL = {
    "id": "call00001",
    "type": "function",
    "function": {"name": "weather", "arguments": ARGUMENTS},
}


def said(role, number, **more):
    return {
        "role": role,
        "content": f"{'Own' if role == 'assistant' else 'Foreign'}{number}",
        **more,
    }


USER, ANSWER = said("user", 1), said("assistant", 2)
CALLING = {"role": "assistant", "content": "", "tool_calls": [CALL]}
RESULT = said("tool", 5, name="weather", tool_call_id=CALL["id"])
CONVERSATIONS = {
    "plain": [USER, ANSWER, said("user", 3), said("assistant", 4)],
    "system": [said("system", 0), USER, ANSWER],
    "tool": [USER, CALLING, RESULT, ANSWER],
    "two calls": [USER, CALLING, RESULT, CALLING],
    "call": [USER, CALLING],
    "reasoning": [USER, ANSWER | dict.fromkeys(["reasoning_content", "thinking"], "Own8")],
}


def tokenizer_for(template):
    """Each byte is a token, and each of the template's markers a special one."""
    transformers = pytest.importorskip("transformers")
    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    own = tokenizers.Tokenizer(tokenizers.models.BPE({c: i for i, c in enumerate(alphabet)}, []))
    own.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    own.decoder = tokenizers.decoders.ByteLevel()
    markers = sorted({*MARKER.findall(template), "<bos>", "<eos>"})
    own.add_special_tokens(markers)
    roles = {"bos_token": "<bos>", "eos_token": "<eos>", "chat_template": template}
    return transformers.PreTrainedTokenizerFast(tokenizer_object=own, **roles), tuple(markers)


def reference(theirs, messages, tools):
    """None if the template takes the conversation neither as text nor as parts."""
    parts = [m | {"content": [{"type": "text", "text": m["content"]}]} for m in messages]
    for form in messages, parts:
        try:
            text = theirs.apply_chat_template(form, tools=tools, tokenize=False)
        except Exception:
            continue
        if "Foreign1" in text and "'type'" not in text:
            return text
    return None


@pytest.mark.parametrize("name", sorted(path.stem for path in FOLDER.glob("*.jinja")) or ["none"])
def test_ids_masks_and_stop_tokens(name):
    theirs, markers = tokenizer_for(support.shared(f"templates/{name}.jinja").read_text())
    tok, compared = arrowtok.load(theirs), 0
    for kind, messages in CONVERSATIONS.items():
        needs_tools = CALLING in messages or "tool_use" in name
        tools = [{"type": "function", "function": FUNCTION}] if needs_tools else None
        if (theirs_text := reference(theirs, messages, tools)) is None:
            continue
        if tools and "Forecasts." not in theirs_text:
            tools = None
            assert reference(theirs, messages, tools) == theirs_text
        if not all(word in theirs_text for word in WORD.findall(str(messages)) if word != "Own8"):
            continue  # the sweep below sees to these
        table = tok.encode_chat([messages], tools=tools)
        expected = theirs(
            theirs_text.replace(str(ARGUMENTS), json.dumps(ARGUMENTS)), add_special_tokens=False
        )["input_ids"]
        ids, runs = table["input_ids"][0].as_py(), trained_on(table, tok=tok)
        assert expected in (ids, ids[:-1]), kind
        text = theirs.decode(ids)
        assert WORD.findall("".join(runs)) == re.findall(r"Own\d", text), kind
        # Tags decide for themselves, and gpt-oss writes its own header after a thought.
        own = (
            ""
            if name.endswith("_training")
            else "".join(runs).replace("<|end|><|start|>assistant", "")
        )
        assert not re.search("assistant|user\n|model\n|system", own, re.IGNORECASE), kind
        assert runs[-1].rstrip().endswith(markers), kind
        assert kind != "plain" or runs[0].rstrip().endswith(markers)
        compared += 1
    assert compared >= 2


# One assigns to its messages, which Jinja does not allow. The other has variables of its own.
NOT_FOR_JINJA = "MiroThinker"
VARIABLES = {"fireworks-ai-llama-3-firefunction-v2": {"functions": "[]", "datetime": "today"}}
EVERY = sorted(path for path in FOLDER.rglob("*.jinja") if path.stem != NOT_FOR_JINJA)


@pytest.mark.parametrize("path", EVERY or [None], ids=lambda path: path and path.stem)
def test_plain_conversations_are_taken_and_others_whole_or_refused(path):
    support.shared("templates")

    def text_of(messages, **options):
        options |= {"chat_template": path, "chat_template_kwargs": VARIABLES.get(path.stem)}
        [text] = texts(smollm().encode_chat([messages], **options))
        assert set(WORD.findall(str(messages))) <= set(WORD.findall(text))
        return text

    def unless_refused(messages, **options):
        try:
            return text_of(messages, **options)
        except (RowError, arrowtok.TokenizerError):
            return None

    plain = CONVERSATIONS["plain"]
    for messages in plain[:2], plain, plain * 3:
        text_of(messages)
    system = said("system", 0)
    # Gemma's reject it, and Mistral Nemo's writes it only if the user speaks last.
    has_no_system = re.search(r"^gemma(_training)?$|gemma-2|Nemo-Instruct", path.stem)
    assert (unless_refused([system, *plain]) is None) == bool(has_no_system)
    unless_refused([*plain[:2], system, *plain[2:]])
    unless_refused([said("developer", 0), *plain])
    as_text = CALL | {"function": CALL["function"] | {"arguments": '{"city":"Own9"}'}}
    other = CALL | {"function": CALL["function"] | {"arguments": {"city": "Own7"}}}
    for tools in None, [{"type": "function", "function": FUNCTION}]:
        found = [
            unless_refused([USER, CALLING | {"tool_calls": calls}, RESULT, ANSWER], tools=tools)
            for calls in ([CALL], [as_text], [CALL, other])
        ]
        assert found[0] == found[1]
        assert not (tools and found[0]) or "Forecasts." in found[0]
