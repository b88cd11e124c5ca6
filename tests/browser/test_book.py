"""The book, built as `make book` builds it, and read with no network."""

import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def book(tmp_path_factory):
    out = tmp_path_factory.mktemp("build") / "book"
    options = ["--fail-on-warning", "--quiet", "--conf-dir", "docs"]
    subprocess.run([sys.executable, "-m", "sphinx", *options, ".", out], cwd=ROOT, check=True)
    return out


def test_every_page_renders_its_formulas_and_describes_its_figures(book, offline):
    page, refused = offline
    sources = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("notebooks/*.ipynb")]
    formulas = figures = 0
    for source in [*sources, *ROOT.glob("notebooks/exercises/*.ipynb")]:
        page.goto((book / source.relative_to(ROOT)).with_suffix(".html").as_uri())
        if count := page.locator("article .math").count():
            expect(page.locator("article .math mjx-container")).to_have_count(count)
        assert page.locator("mjx-merror").count() == 0, source.name
        assert "$" not in " ".join(page.locator("article p").all_inner_texts()), source.name
        for image in page.locator("article img").all():
            assert len(image.get_attribute("alt").split()) > 3, source.name  # not a file's name
            assert image.evaluate("image => image.naturalWidth") > 0, source.name
            figures += 1
        formulas += count
    assert formulas > 100 and figures > 30 and refused == []


@pytest.mark.parametrize("words, title", [("teacher", "The MACSO loss"), ("fit_vector", "posthoc")])
def test_search_finds_the_course_and_the_api(book, offline, words, title):
    page, _ = offline
    page.goto((book / "index.html").as_uri())
    page.locator("input.sidebar-search").fill(words)
    page.keyboard.press("Enter")
    expect(page.locator("#search-results li a", has_text=title).first).to_be_visible()
