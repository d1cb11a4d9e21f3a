import pytest

import arrowtok
from tests import support
from tests.transforms.chat.chatting import ALL_ROWS, ROWS, TAGGED, TOOLS, chat, trained_on

pytestmark = pytest.mark.slow
ENDS = {
    "smollm2": "<|im_end|>",
    "llama-3": "<|eot_id|>",
    "qwen3": "<|im_end|>",
    "gemma-3": "<end_of_turn>",
}
CONVERSATIONS = [row["messages"] for row in ROWS] + [
    chat("", "", "a", ""),
    chat("same", "same", "same", "same", system="same"),
    chat(" padded\n", "\n\npadded  ", "Cafe\u0301", "<think>\nhm\n</think>\n\nCafe\u0301"),
]


@pytest.fixture(scope="module", params=ENDS)
def pair(request):
    transformers = pytest.importorskip("transformers")
    name = request.param
    source = support.HUB.get(name) or support.shared(f"tokenizers/{name}")
    return name, arrowtok.load(source), transformers.AutoTokenizer.from_pretrained(source)


@pytest.mark.parametrize("tools", [None, TOOLS])
def test_ids_are_the_references_for_the_text_of_transformers(pair, tools):
    name, tok, theirs = pair
    rows = CONVERSATIONS + [row["messages"] for row in ALL_ROWS[len(ROWS) :] if name == "qwen3"]
    if tools and name != "qwen3":
        with pytest.raises(arrowtok.InputError, match="drops tool 0"):
            tok.encode_chat(rows, tools=tools)
        return
    rendered = theirs.apply_chat_template(rows, tools=tools, tokenize=False)
    table = tok.encode_chat(rows, tools=tools)
    expected = support.reference_ids(name, rendered, add_special_tokens=False)
    assert table["input_ids"].to_pylist() == expected
    assert arrowtok.load(theirs).encode_chat(rows, tools=tools) == table


def test_stock_templates_train_on_content_and_end_tokens(pair):
    name, tok, _ = pair
    table = tok.encode_chat([chat("same", "same", "b", "", "same", "same", system="same")])
    thought = "<think>\n\n</think>\n\n" if name == "qwen3" else ""
    assert trained_on(table, tok=tok) == [
        text + ENDS[name] for text in ("same", "", thought + "same")
    ]


def test_masks_of_tags_are_those_of_transformers(pair):
    name, tok, theirs = pair
    template = TAGGED.replace("<|im_end|>", ENDS[name])
    options = {"chat_template": template, "return_assistant_tokens_mask": True}
    expected = theirs.apply_chat_template(CONVERSATIONS, **options)["assistant_masks"]
    labels = tok.encode_chat(CONVERSATIONS, chat_template=template)["labels"].to_pylist()
    assert [[int(label != -100) for label in row] for row in labels] == expected
