"""Conversations, and model-written templates in the manner of well-known families."""

import functools
import json

import arrowtok
from tests import support

_LINES = (support.ROOT / "data/chat.jsonl").read_bytes().splitlines()
ROWS = [row for row in map(json.loads, _LINES) if "tools" not in row]
END = "<|im_end|>"

CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}"
    "{% for call in m.tool_calls %}{{ call.function | tojson }}{% endfor %}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
TAGGED = (
    "{% for m in messages %}<|im_start|>{{ m.role }}:{% if m.role == 'assistant' %}"
    "{% generation %}{{ m.content }}<|im_end|>\n{% endgeneration %}"
    "{% else %}{{ m.content }}<|im_end|>\n{% endif %}{% endfor %}"
)
PROMPT = "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
DUMPING = "{{ tools | tojson }}{{ messages | tojson }}{% generation %}.{% endgeneration %}"


@functools.cache
def smollm():
    return arrowtok.load(support.HUB["smollm2"])


def chat(*contents, system=None):
    """The user and the assistant speak in turn."""
    opening = [{"role": "system", "content": system}] if system else []
    roles = ["user", "assistant"]
    return opening + [{"role": roles[i % 2], "content": c} for i, c in enumerate(contents)]


def call(arguments, **fields):
    function = {"name": "f", "arguments": arguments}
    return {
        "role": "assistant",
        "tool_calls": [{"type": "function", "function": function}],
        **fields,
    }


def tool(name, **properties):
    schemas = {key: {"type": kind, "description": "A value."} for key, kind in properties.items()}
    parameters = {"type": "object", "properties": schemas, "required": [*properties]}
    function = {"name": name, "description": "A tool.", "parameters": parameters}
    return {"type": "function", "function": function}


def _using(number, tools, arguments):
    asked, answer = chat("How far?", "Not far, é.")
    result = {"role": "tool", "content": "9 km"}
    return {
        "id": number,
        "messages": [asked, call(arguments, content=""), result, answer],
        "tools": tools,
    }


SUM = chat("Two and two?", "Four.")
TOOLS = [tool("f", city="string")]
ALL_ROWS = [
    *ROWS,
    _using(8, TOOLS, {"city": "Oslo"}),
    _using(9, [tool("f", amount="integer", unit="string")], {"amount": 3, "unit": "mile"}),
]


def encoded(messages, template, **options):
    return smollm().encode_chat([messages], chat_template=template, **options)


def texts(table, tok=None):
    return (tok or smollm()).decode(table["input_ids"]).to_pylist()


def trained_on(table, row=0, tok=None):
    """The text of each run of tokens in the loss mask."""
    runs, last = [], -100
    for id, label in zip(
        table["input_ids"][row].as_py(), table["labels"][row].as_py(), strict=True
    ):
        assert label in (id, -100)
        if label != -100:
            runs += [[]] if last == -100 else []
            runs[-1].append(id)
        last = label
    return (tok or smollm()).decode(runs).to_pylist() if runs else []
