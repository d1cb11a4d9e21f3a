import re
import sys
import unicodedata

import pytest
import regex
from hypothesis import given, settings
from hypothesis import strategies as st

import arrowtok
from arrowtok.reports import escaping
from tests import support
from tests.reports.naive import TABLE, load, views_and_reports

FAMILIES = ["gpt2", "roberta", "bert-base-uncased", "t5-base", "llama-2"]
STEERING = "a\x1b[31m\x1b]0;title\x07\x9b2J\r\x08\x00\u202eb\u2066\u200f\u061c\u2028\U000e0041"
ALPHABET = "ab É1 \n\r\t\u0301\u200d\u200b\x00ﬁ…👩👧مرשस्े鬱"


def lines_of(name, text, **options):
    return load(name).show(text, **options)._lay_out(None)[2]


def highlights_of(name, text, **options):
    lines = lines_of(name, text, **options)
    return [highlight for line in lines for cell in line.cells for highlight in cell.highlights]


def check_layout(tok, text):
    """Every token is drawn once and in order, and so is every character."""
    view = tok.show(text, add_special_tokens=False)
    cells = [cell for line in view._lay_out(None)[2] for cell in line.cells]
    assert [token.id for cell in cells for token in cell.tokens] == view.ids
    drawn = "".join(highlight.text for cell in cells for highlight in cell.highlights)
    if "…" not in drawn or "…" in text:
        assert drawn.replace(" ", "") == text.replace(" ", "")


@pytest.mark.parametrize("name", FAMILIES)
def test_ids_and_layout(name):
    tok, texts = load(name), [*TABLE["text"].to_pylist(), "", " ", STEERING]
    assert [tok.show(text).ids for text in texts] == support.reference_ids(name, texts)
    for text in texts:
        check_layout(tok, text)


@pytest.mark.parametrize("name", FAMILIES)
def test_any_text_is_laid_out_whole(name):
    tok = load(name)

    @settings(max_examples=1000 if support.THOROUGH else 40)
    @given(st.text(ALPHABET, max_size=12))
    def check(text):
        check_layout(tok, text)

    check()


@pytest.mark.parametrize("name", ["gpt2", "llama-2"])
@pytest.mark.parametrize("grapheme", ["鬱", "👩‍👩‍👧", "🇯🇵", "e\u0301", "स्ते"])
def test_a_grapheme_stays_whole(name, grapheme):
    (highlight,) = (
        highlight
        for highlight in highlights_of(name, f"x\n{grapheme}\n")
        if grapheme in highlight.text
    )
    assert len(highlight.tokens) > 1
    assert grapheme in str(load(name).show(grapheme))


@pytest.mark.parametrize("name", ["gpt2", "roberta", "t5-base", "llama-2"])
def test_a_space_belongs_to_its_token(name):
    highlights = highlights_of(name, "the red house", add_special_tokens=False)
    assert [highlight.text for highlight in highlights] == ["the", " red", " house"]


def test_changed_dropped_and_unknown_text():
    highlights = highlights_of("bert-base-uncased", "Café\x00 🦜")
    assert [
        (highlight.text, highlight.note, len(highlight.tokens)) for highlight in highlights
    ] == [
        ("[CLS]", "", 1),
        ("Café", "cafe", 1),
        ("\x00 ", "", 0),
        ("🦜", "[UNK]", 1),
        ("[SEP]", "", 1),
    ]
    assert [highlight.is_special for highlight in highlights] == [True, False, False, False, True]
    assert highlights[3].is_unknown


def test_options_cut_and_pad():
    cut = highlights_of("bert-base-uncased", "one two three", max_length=3)
    assert [highlight.text for highlight in cut] == ["[CLS]", "one", "[SEP]", " two three"]
    assert cut[-1].tokens == []
    padded = load("bert-base-uncased").show("one", padding="max_length", max_length=5, pad_token=0)
    assert padded.table["start"].to_pylist() == [None, 0, None, None, None]


def test_right_to_left_words_stay_whole():
    (line,) = lines_of("gpt2", "مرحبا بالعالم 12345 Windows 10")
    words = [("".join(p.text for p in cell.highlights), cell.direction) for cell in line.cells]
    assert line.direction == "rtl"
    assert words == [
        ("مرحبا", "rtl"),
        (" بالعالم", "rtl"),
        (" 12345", "rtl"),
        (" Windows", "ltr"),
        (" 10", "ltr"),
    ]
    assert "بالعالم" in str(load("gpt2").show("مرحبا بالعالم"))


def test_whitespace_shows_above_ids():
    lines = str(load("gpt2").show("a b\t\u200b\nc")).splitlines()
    assert lines[1:] == ["a │·b │⇥  │‹U+200B›│↵  │", "64│275│197│9525    │198│", "c │", "66│"]


def test_a_lone_combining_mark_has_a_base():
    assert escaping.escape("\u0301a\u0301 \u093e❤\ufe0f") == "◌\u0301a\u0301·◌\u093e❤\ufe0f"
    assert str(load("gpt2").show("\u0301")).splitlines()[1].startswith("◌\u0301")


def test_long_text_is_drawn_in_part():
    view = load("bert-base-uncased").show("x" * 50_000 + " word" * 20_000)
    assert len(view.ids) == 20_003
    assert "showing the first 2,000 tokens" in str(view)
    assert len(view._repr_html_()) < 700_000
    assert view.to_text(max_tokens=3).count("word") == 1
    with pytest.raises(arrowtok.ArrowtokError, match="max_tokens"):
        view.to_html(max_tokens=-1)


def test_nothing_steers_a_terminal_or_a_page():
    for view in views_and_reports(STEERING):
        colored = re.sub(r"\x1b\[[0-9;]+m", "", view.to_text(color=True))
        for text in str(view), colored, view.to_html():
            assert "‹U+001B›" in text
            assert set(regex.findall(r"[\p{C}\p{Zl}\p{Bidi_Control}]", text)) == {"\n"}


def test_no_character_that_steers_is_left():
    everything = "".join(map(chr, range(0x3100))) + "\ud800\ufeff\ufff9\U000e0001"
    kinds = {unicodedata.category(character) for character in escaping.escape(everything)}
    assert not kinds & {"Cc", "Cf", "Cs", "Zl", "Zp", "Zs"}


@pytest.mark.parametrize(
    ("is_terminal", "variables", "has_color"),
    [
        (True, {}, True),
        (False, {}, False),
        (True, {"NO_COLOR": "1"}, False),
        (True, {"TERM": "dumb"}, False),
    ],
)
def test_color(monkeypatch, is_terminal, variables, has_color):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: is_terminal)
    for name, value in ({"NO_COLOR": "", "TERM": "xterm"} | variables).items():
        monkeypatch.setenv(name, value)
    assert {"\x1b" in repr(view) for view in views_and_reports("text")} == {has_color}


@pytest.mark.parametrize("text", [["a"], None, b"a", "\ud800"])
def test_only_one_text_is_taken(text):
    with pytest.raises(arrowtok.ArrowtokError, match=r"one str|surrogate"):
        load("gpt2").show(text)
