import datetime
import random

import pytest
from jinja2.sandbox import ImmutableSandboxedEnvironment

from arrowtok.errors import RowError, TokenizerError
from arrowtok.transforms.chat.template import RejectedError, Template
from tests.transforms.chat.chatting import CHATML, END, chat, smollm, texts

TAG = (
    "{{ messages[0].content }}"
    "{% generation %}{{ messages[1].content }}<|im_end|>{% endgeneration %}"
)


def rendered(template, **options):
    table = smollm().encode_chat([chat("<é>", "b")], chat_template=template + TAG, **options)
    return texts(table)[0].removesuffix("<é>b" + END)


@pytest.mark.parametrize(
    "expression",
    [
        "''.__class__.__mro__",
        "messages.__globals__",
        "messages[0]['__cla' + 'ss__']",
        "messages | attr('__len__')",
        "messages | map(attribute='__class__') | list",
        "'{0.__class__}'.format(messages)",
        "raise_exception['__globals__']",
        "cycler['__init__']",
        "namespace(a=1)['__dict__']",
        "namespace(__html__=1)",
        "(messages | map('string')).gi_frame",
        "self._TemplateReference__context",
    ],
)
@pytest.mark.parametrize("rest", [CHATML, TAG])
def test_reaching_for_internals_is_refused(expression, rest):
    with pytest.raises(TokenizerError, match="refused as unsafe"):
        smollm().encode_chat([chat("a", "b")], chat_template="{{ " + expression + " }}" + rest)


@pytest.mark.parametrize(
    "change",
    [
        "{{ messages.pop() }}",
        "{{ messages[0].update(a=1) }}",
        "{{ dict.update(messages[0], a=1) }}",
        "{{ dict['alias'].clear(messages[0]) }}",
        "{% for m in messages %}{% set m.role %}assistant{% endset %}{% endfor %}",
        "{% set m = messages[0] %}{% set a, m.role %}xy{% endset %}",
    ],
)
def test_the_data_cannot_be_changed(change):
    with pytest.raises(TokenizerError, match="refused as unsafe"):
        rendered(change)


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("{{ messages[0] | tojson }}", '{"role": "user", "content": "<é>"}'),
        (
            "{{ {'b': 1, 'a': 'é'} | tojson(sort_keys=true, ensure_ascii=true) }}",
            '{"a": "\\u00e9", "b": 1}',
        ),
        ("  {% if true %}\nx\n  {% endif %}\n", "x\n"),
        ("{{ bos_token }}{{ unk_token }}{{ mask_token }}", "<|im_start|><|endoftext|>"),
        ("{{ tools }} {{ documents }} {{ add_generation_prompt }}", "None None False"),
        ("{{ messages[0]['update'] is defined }} {{ messages[0].get('x', 3) }}", "False 3"),
        ("{% set ns = namespace(n=1) %}{% set ns.n = ns.n + 1 %}{{ ns.n }}{{ ns.other }}", "2"),
        ("{% set ns = namespace() %}{% set ns.a %}x{% endset %}{{ ns.a }}", "x"),
        ("{% set n = namespace(a=1) %}{% set n.a %}{{ n.a }}x{% endset %}{{ n.a }}", "1x"),
        ("{{ dict(a=1) }} {{ dict.fromkeys('b') }}", "{'a': 1} {'b': None}"),
        ("{% block opening %}x{% endblock %}", "x"),
        ("{{ '{}-{a}'.format(1, a=2).upper() }}", "1-2"),
    ],
)
def test_the_environment_is_that_of_transformers(template, expected):
    assert rendered(template) == expected


HOLDERS = [
    "m", "m.content", "m.absent", "messages", "messages[0]", "n", "n.a", "loop", "nothing", "'a b'",
    "{'a': nothing, 'split': echo}", "namespace(strip=echo)", "(m.content | safe)",
]  # fmt: skip
READS = [
    "", ".role", "['role']", ".a", "['a']", ".absent", "['{}']", ".absent.a", ".items()",
    "['items'] is defined", ".get('a', 1)", ".split(' ')", ".strip('a')", ".split(maxsplit=1)",
    ".first", ".last", ".index0", ".length", ".previtem", ".absent is sameas m.absent",
]  # fmt: skip
SETTINGS = [
    "{% for m in ITEMS %}BODY{% endfor %}",
    "{% for m in ITEMS if m %}{% set n.a = loop.index %}BODY{% else %}none{% endfor %}",
    "{% for m in ITEMS %}{% for k in m %}BODY{% endfor %}{{ loop.last }}{% endfor %}",
    "{% for m in ITEMS %}{% set n = m %}{% block b scoped %}BODY{% endblock %}{% endfor %}",
    "{% set m = messages[1] %}{% block b %}BODY{% endblock %}",
    "{% macro f(m, n) %}BODY{% endmacro %}{% for m in ITEMS %}{{ f(m) }}{% endfor %}",
]
ITEMS = ["messages", "messages[::-1]", "messages | reverse", "[]", "[messages[1]] * 300"]


def test_the_shortcuts_give_what_jinja_does():
    chance, jinja = random.Random(0), ImmutableSandboxedEnvironment()
    messages = [{"role": "user", "content": "a b a", "a": None}, {"role": "assistant", "items": 1}]
    opening = "{% set n = namespace(a='x') %}{% macro echo(x) %}<{{ x }}>{% endmacro %}"
    for _ in range(500):
        body = "{{ " + chance.choice(HOLDERS) + chance.choice(READS) + " }}"
        text = opening + chance.choice(SETTINGS).replace("BODY", body)
        text = text.replace("ITEMS", chance.choice(ITEMS))
        try:
            expected = jinja.from_string(text).render(messages=messages)
        except Exception as error:
            with pytest.raises(RejectedError) as refusal:
                Template(text).render(messages, {})
            assert str(error).removeprefix("'jinja2.utils") in refusal.value.reason, text
        else:
            assert Template(text).render(messages, {}).text == expected, text


def test_the_date_is_today_unless_given():
    template, before = "{{ strftime_now('%Y-%m-%d %H') }}", datetime.date.today()
    assert rendered(template) in (f"{before} 00", f"{datetime.date.today()} 00")
    assert rendered(template, template_date="2024-02-29") == "2024-02-29 00"


def test_faults_are_named():
    with pytest.raises(TokenizerError, match="malformed at line 2"):
        rendered("\n{% if %}")
    with pytest.raises(RowError, match=r"row 0: .*\(roles must alternate\)"):
        rendered("{{ raise_exception('roles must alternate') }}")
