"""Every published template in the optional test data, with `transformers` as the reference."""

import re

import pytest
import tokenizers

import arrowtok
from tests import support
from tests.chat.chatting import learned

pytestmark = pytest.mark.slow

FOLDER = support.SHARED / "templates"
MARKER = re.compile(r"<[|｜][^<>\s'\"{}]+>|<[a-z_]+\|>|<(?:start|end)_of_\w+>|</s>|\[/?INST\]")
PARAMETERS = {"type": "object", "properties": {"city": {"type": "string", "description": "Name."}}}
FUNCTION = {
    "name": "weather",
    "description": "Forecasts.",
    "parameters": PARAMETERS | {"required": []},
}
CALL = {
    "id": "call00001",
    "type": "function",
    "function": {"name": "weather", "arguments": {"city": "Own9"}},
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
            return theirs(text, add_special_tokens=False)["input_ids"]
    return None


@pytest.mark.parametrize("name", sorted(path.stem for path in FOLDER.glob("*.jinja")) or ["none"])
def test_ids_masks_and_stop_tokens(name):
    theirs, markers = tokenizer_for(support.shared(f"templates/{name}.jinja").read_text())
    tok, compared = arrowtok.load(theirs), 0
    for kind, messages in CONVERSATIONS.items():
        needs_tools = CALLING in messages or "tool_use" in name
        tools = [{"type": "function", "function": FUNCTION}] if needs_tools else None
        if (expected := reference(theirs, messages, tools)) is None:
            continue
        table = tok.encode_chat([messages], tools=tools)
        ids, runs = table["input_ids"][0].as_py(), learned(table, tok=tok)
        assert expected in (ids, ids[:-1]), kind
        text = theirs.decode(ids)
        assert re.findall(r"(?:Own|Foreign)\d", "".join(runs)) == re.findall(r"Own\d", text), kind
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
