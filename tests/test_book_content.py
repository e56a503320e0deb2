"""What the library's pages hold: outputs on most, and enough prose in the lessons."""

import re

import nbformat
import pytest
from bs4 import BeautifulSoup, SoupStrainer

from numeval_nb.book.pages import write_page

# What differs from one machine or build to the next.
ACCIDENTS = re.compile(r"/tmp/|/home/|site-packages| at 0x[0-9a-f]+|\w+Warning:|\dit/s|\d%\|")


@pytest.fixture(scope="module")
def outputs(root, site):
    """The text of each output, by notebook."""
    found = {}
    for notebook in (root / "nbs").glob("**/[!.]*.ipynb"):
        page = site / "library" / notebook.relative_to(root / "nbs").with_suffix(".html")
        article = SoupStrainer("article")
        parsed = BeautifulSoup(page.read_text("utf-8"), "html.parser", parse_only=article)
        found[str(page.relative_to(site))] = [cell.text for cell in parsed.select(".cell_output")]
    return found


def test_nine_in_ten_library_pages_show_an_output(outputs):
    bare = [page for page, shown in outputs.items() if not shown]
    assert len(bare) <= len(outputs) / 10, bare


def test_no_output_shows_a_path_an_address_a_warning_or_a_progress_bar(outputs):
    assert ACCIDENTS.search(repr(object()))
    found = {page: ACCIDENTS.findall("".join(shown)) for page, shown in outputs.items()}
    assert {page: accidents for page, accidents in found.items() if accidents} == {}


def test_no_page_shows_what_a_package_wrote_to_standard_error(site):
    noisy = [path for path in site.rglob("*.html") if '"output stderr' in path.read_text("utf-8")]
    assert noisy == []


def words_for_a_line_of_code(notebook, tmp_path):
    write_page(nbformat.read(notebook, 4), tmp_path / "page.ipynb")
    cells = nbformat.read(tmp_path / "page.ipynb", 4).cells
    prose = " ".join(cell.source for cell in cells if cell.cell_type == "markdown")
    code = "\n".join(cell.source for cell in cells if cell.cell_type == "code")
    return len(prose.split()) / sum(bool(line.strip()) for line in code.splitlines())


def test_a_lesson_has_three_words_of_prose_for_a_line_of_code(root, lessons, tmp_path):
    notebooks = [root / "nbs" / f"{page.removeprefix('library/')}.ipynb" for page in lessons]
    ratios = {path: words_for_a_line_of_code(path, tmp_path) for path in notebooks}
    assert len(ratios) >= 15
    assert {name: ratio for name, ratio in ratios.items() if ratio < 3} == {}
