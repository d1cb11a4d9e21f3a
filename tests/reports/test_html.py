import shutil

import pytest

from tests.reports.naive import load, views_and_reports

pytestmark = pytest.mark.slow

QUIET = [
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
    *("--disable-gpu", "--disable-quic", "--no-first-run"),
]
MARKUP = [
    "<script>ran=1</script>",
    "<img src=x onerror=ran=1>",
    '"><svg onload=ran=1>',
    "' onmouseover=ran=1 '",
    "</title></style><i id=ran>",
]
OUR_TAGS = "html head meta title style body div span b bdi table thead tbody tr th td"


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs chromium on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture
def page(browser):
    with browser.new_page() as page:
        page.requested = []
        page.route("**", lambda route: (page.requested.append(route.request.url), route.abort()))
        yield page


def test_markup_would_run_if_it_were_not_escaped(page):
    page.set_content(MARKUP[0])
    assert page.evaluate("window.ran") == 1


@pytest.mark.parametrize("markup", MARKUP)
def test_markup_stays_text(page, markup):
    for view in views_and_reports(markup):
        # A notebook gets the fragment, which has no content security policy to rely on.
        for html in view._repr_html_(), view.to_html():
            page.set_content(html)
            assert page.evaluate("window.ran") is None
            tags = page.eval_on_selector_all("*", "all => all.map(e => e.localName)")
            names = page.eval_on_selector_all("*", "all => all.flatMap(e => e.getAttributeNames())")
            assert set(tags) <= set(OUR_TAGS.split())
            assert not [name for name in names if name.startswith("on") or name in ("src", "href")]
        shown = page.locator(".at-text, .at-title, .at-name").all_text_contents()
        assert markup in "".join(shown).replace("·", " ") or markup in page.inner_text("body")
    assert page.requested == []


@pytest.mark.parametrize(
    ("text", "from_the_left"),
    [
        ("שלום עולם 12345 Windows 10 טוב", ["טוב", "Windows", "10", "12345", "עולם", "שלום"]),
        ("say مرحبا بالعالم now", ["say", "بالعالم", "مرحبا", "now"]),
    ],
)
def test_words_are_in_reading_order(page, text, from_the_left):
    page.set_content(load("gpt2").show(text).to_html())
    cells = page.locator(".at-text").all()
    cells.sort(key=lambda cell: cell.bounding_box()["x"])
    assert [cell.text_content().strip("·") for cell in cells] == from_the_left


def test_arabic_letters_join_across_tokens(page):
    page.set_content(load("gpt2").show("عليكم").to_html())
    widths = page.evaluate(
        """() => {
        const word = document.querySelector(".at-text"), range = document.createRange();
        const width = () => (range.selectNodeContents(word), range.getBoundingClientRect().width);
        const pieces = word.children.length, colored = width();
        word.textContent = word.textContent;
        return [pieces, colored, width()];
        }"""
    )
    assert widths[0] > 1
    assert widths[1] == pytest.approx(widths[2], abs=1)


def test_colors_follow_the_system_or_the_notebook(page):
    def color():
        return page.eval_on_selector(".at-text, td", "e => getComputedStyle(e).color")

    for view in views_and_reports("text"):
        page.set_content(view.to_html())
        page.emulate_media(color_scheme="light")
        light = color()
        page.emulate_media(color_scheme="dark")
        assert color() != light
        page.set_content(f'<body style="color: rgb(1, 2, 3)">{view._repr_html_()}')
        assert color() == "rgb(1, 2, 3)"
