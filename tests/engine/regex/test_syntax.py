import pytest

from arrowtok.engine import regex
from arrowtok.engine.regex import fallback
from arrowtok.errors import TokenizerError
from arrowtok.loading import spec
from tests.engine.regex.oracle import check_matches, spans_found

TEXTS = [
    "",
    "aaaaa{,}b{1}c aab abab",
    "Bc\r\né\x018]i\0\x06\bpLQ-&[:+,^²$\n\n",
    "ss,SS,ß,ẞ,ſs,sß,ßs,\u212a,İ,ı,i\u0307,ﬆ,ﬅ,St,ssx,ſx,\u212ax,ßx,À,ﬃ,ﬀi,fﬁ,FFIx",
]
SYNTAX = r"""
    ^ $ \A \z \Z \b \B a| \R \R\n \N \O (?m). a{2}? a{2,2}? a{1,2}+ a{3,1}a a{,2} a{,} a{ a{0} a**
    a+?+ a{1}{2} a(?i)B|c (?i-i)b ] } \pL \u0061 \x61 \x6 \x{61} \xc3\xa9 \141 \0 \18 \o{141} \ca \i
    a(?#x)+ (?<n>a)\k<n> (a)(b)\k<-2> (ab)\1 \p{^L} \P{^L} \w [\w] \p{Word} [\p{Word}] [[:punct:]]
    []a] [^]a] [a-] [-a] [a-c-e] [\d-] [--a] [a&&] [a-c&&b&&b] [a-&&-] [:alpha:] [\b] [\1] [\8]
    [^a&&b] [a&b] [[:^alpha:]] [a-c--e] [+--] (?<=a+)b (?<=^a)a (?>a|aa)b (?:|a)* (?:a*)+b
    (?i)ss (?i)ß (?i)[ß] (?i)[^ß] (?i)[s]s (?i)s\x73 (?i)ss+ (?i)s{2} (?i)sss (?i)\p{Lu} (?i)k
    (?i)[\p{Lu}] (?i)[^a-z] (?i)İ (?i)st (?i)[\S]x (?i)[[^s]] (?i)(?<=k)x (?i)ffi (?i)ﬃ (?i)[ﬀﬃ]x?
    ^.*a (?<=a).+ \B.+a|c \B[^\n]+a
"""


@pytest.mark.parametrize("source", [*SYNTAX.split(), "", "(?x) a + #c\n b", "(?x)a+ ?", "(?x)[ a]"])
def test_syntax_is_read_as_the_reference_reads_it(source):
    check_matches(regex.from_regex(source), source, TEXTS)


@pytest.mark.parametrize(
    ("source", "construct"),
    [
        (r"a\Kb", "match reset"),
        (r"\X", "text segment"),
        (r"(a)\g<1>", "subexpression call"),
        ("(?~a)", "absent group"),
        ("(?s).", "unsupported group or flag"),
        ("(a", r"unclosed \("),
        ("[a", r"unclosed \["),
        ("a)", "closes nothing"),
        ("+", "nothing to repeat"),
        ("a\\", "escape"),
        (r"\xe9", "not UTF-8"),
        (r"\p{Klingon}", "unknown property 'Klingon'"),
        ("[c-a]", "backwards"),
        (r"\1(a)", "backreference"),
        ("(?i)s(?:s)", "case fold"),
        ("(?:a?){3}", "can be empty"),
        (r"\B.+a", "assertion before"),
        ("a{100001}", "repeat count"),
        ("(?:a{9999}){9999}", "multiply"),
        pytest.param("(?:a" * 40 + ")+" * 40, "multiply", id="doubling"),
        pytest.param("(" * 9999, "nesting", id="groups"),
        pytest.param("[" * 9999, "nesting", id="classes"),
        pytest.param("a" + "*" * 9999, "nesting", id="quantifiers"),
    ],
)
def test_refusals_name_the_construct(source, construct):
    with pytest.raises(TokenizerError, match=f"has .*{construct}"):
        regex.from_regex(source)


@pytest.mark.parametrize(
    "source",
    ["[ab]*a[ab]{30}", "a{1,90000}", "|".join(chr(0x4E00 + n) + "a" for n in range(300)) + "|b"],
    ids=["states", "steps", "classes"],
)
def test_patterns_too_large_for_a_table_fall_back(source):
    pattern = regex.from_regex(source)
    assert (pattern.path, pattern.at_boundary("a", " ")) == ("regex", None)
    check_matches(pattern, source, ["ab" * 40 + "一a"])


def test_the_deepest_nesting_allowed_runs():
    source = "(?:b|a" * 48 + ")?" * 48
    check_matches(regex.from_regex(source), source, ["aaab"])


def test_runaway_backtracking_is_an_error(monkeypatch):
    monkeypatch.setattr(fallback, "SECONDS", 0.05)
    with pytest.raises(TokenizerError, match="backtracks too much"):
        spans_found(regex.from_regex(r"(a|aa)+\1[bc]"), ["a" * 200])


def test_spellings_of_one_pattern_have_one_tree():
    assert regex.parse(r"(?:[\r\n]){1,}|([\p{L}])") == regex.parse("[\n\r]+|\\p{Letter}")


def test_literals_and_sets():
    dots = regex.from_spec(spec.Pattern(string="a."))
    assert spans_found(dots, ["aba.", "a", "."]) == [[(2, 4)], [], []]
    runs = regex.from_regex("a+|é+")
    assert spans_found(runs, ["aaéé-a"]) == [[(0, 2), (2, 6), (7, 8)]]


@pytest.mark.parametrize(
    "source", ["(aa)+b", "(a{7})+b|(aaa)+c", "(?:(aa)+b)?", "(éa)+c|(aéa|aa)+b"]
)
def test_attempts_that_fail_periodically_do_not_read_a_run_again(source):
    pattern = regex.from_regex(source)
    runs = [unit * count for unit in ("a", "éa", "aéa") for count in range(45)]
    check_matches(pattern, source, [run + end + run for run in runs for end in "bc "])
    # Read again from every letter, this would take hours.
    (spans,) = spans_found(pattern, ["a" * 1_000_001 + "b"])
    assert max(end for _, end in spans) >= 1_000_001
