"""Every table that is offered in LaTeX compiles, within the margins of a plain article."""

import random
import re
import shutil
import subprocess

import pytest
from bs4 import BeautifulSoup, SoupStrainer

from numeval_nb.diagnosis.saving import open_report
from numeval_nb.diagnosis.views.page import page
from numeval_nb.display.cells import Line
from numeval_nb.display.sheets import Sheet
from numeval_nb.runs.store import Store
from numeval_nb.studies.catalogue import TABLES, reading_of
from numeval_nb.tables.rendering import table_sheet

pytestmark = pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")

FAULTS = re.compile(r"^(?:!|Overfull|Missing character|LaTeX Warning: Float too large).*", re.M)


def faults(tables, folder):
    """What pdflatex finds wrong with `tables`, in an article that loads no package."""
    body = "\n\\clearpage\n".join(tables)
    document = f"\\documentclass{{article}}\\begin{{document}}\n{body}\n\\end{{document}}"
    (folder / "tables.tex").write_text(document, "utf-8")
    command = ["pdflatex", "-interaction=batchmode", "-draftmode", "-no-shell-escape", "tables.tex"]
    subprocess.run(command, cwd=folder, capture_output=True)
    return FAULTS.findall((folder / "tables.log").read_text("latin-1"))


def offered_on(html):
    """The LaTeX that the buttons of a page of `html` copy."""
    buttons = SoupStrainer("button", attrs={"data-latex": True})
    return [x["data-latex"] for x in BeautifulSoup(html, "html.parser", parse_only=buttons)]


@pytest.mark.parametrize(
    "table, fault",
    [
        (r"\begin{table}\begin{tabular}{l}" + "362200 " * 20 + r"\end{tabular}\end{table}", "Over"),
        (r"\begin{table}" + r"x\par " * 60 + r"\end{table}", "LaTeX Warning: Float"),
        ("▁12", "! LaTeX Error: Unicode"),
    ],
)
def test_a_planted_fault_is_found(table, fault, tmp_path):
    assert faults([table], tmp_path)[0].startswith(fault)


def test_the_tables_of_the_papers(tmp_path):
    reading = reading_of(Store())
    tables = [table_sheet(table, reading).render("latex") for table in TABLES.values()]
    assert faults(tables, tmp_path) == []


@pytest.mark.parametrize("name", ["mamet-1", "mamet-routed", "edigit-drops", "msat-main"])
def test_a_papers_table_keeps_its_columns_together(name):
    sheet = table_sheet(TABLES[name], reading_of(Store()))
    rows = re.findall(r".*\\tabularnewline", sheet.render("latex"))
    assert {row.count(" & ") + 1 for row in rows} == {len(sheet.text_rows[0])}


def test_every_table_of_the_book(site, tmp_path):
    pages = [path.read_text("utf-8") for path in site.rglob("*.html")]
    tables = [table for html in pages if "data-latex" in html for table in offered_on(html)]
    assert len(tables) == sum(html.count('<div class="sheet ') for html in pages) > 0
    assert faults(dict.fromkeys(tables), tmp_path) == []


@pytest.mark.parametrize("name", ["models", "gsm8k"])
def test_every_table_of_a_reports_page(name, tmp_path):
    html = page(open_report(Store().folder / "reports" / f"{name}.json.gz"))
    assert len(offered_on(html)) == html.count("<table") > 0
    assert faults(offered_on(html), tmp_path) == []


WORDS = [
    *"▁ ▁12 Ġ7 Ċ ##00 <0x0A> 13万 ٣٤ 🙂 é ñ ç ß ą ł € £ ½ ² ° × − ≤ → … — “so” it’s".split(),
    *r"\input{x} $5 50% a_b & # ~ ^ [1] * !` --out \boxed{7} \end{table}".split(),
    *["\x1b[0m", "\u200b", "\n\n", "W" * 30, "9" * 100, "/models/" * 12, "362200", "a", "the"],
]


def test_any_text_in_any_shape_of_table(tmp_path):
    draw = random.Random(0)

    def text(most):
        return " ".join(draw.choices(WORDS, k=draw.randint(0, most)))

    def sheet(rows, columns, words):
        header = [text(3) for _ in range(columns)]
        body = [[text(words) for _ in range(columns)] for _ in range(rows)]
        return Sheet(text(8), [header, *body], [text(40)], text(4), draw.randint(1, 3))

    shapes = [(0, 2, 1), (3, 1, 5), (150, 3, 1), (4, 25, 2), (2, 5, 300), (20, 6, 6)]
    sheets = [sheet(*shape) for shape in shapes for _ in range(2)]
    sheets += [Sheet(word, [[word, word], [word, word]], [word]) for word in WORDS]
    assert faults([sheet.render("latex") for sheet in sheets], tmp_path) == []


def test_no_cell_is_lost_when_a_table_is_cut_up():
    rows = [[f"r{row}", *(f"{row}00{column}999" for column in range(20))] for row in range(1, 90)]
    rows[0][1] = " ".join(f"w{n}" for n in range(900))
    printed = Sheet("", [["Row", *"abcdefghijklmnopqrst"], *rows]).render("latex")
    assert set(" ".join(cell for row in rows for cell in row).split()) <= set(printed.split())
    assert printed.count(r"\begin{table*}") == printed.count("(continued)") + 1 > 2


def test_a_button_copies_its_own_table_with_the_model_in_the_caption():
    cell = [Line("-3.40", "-6.0 to -0.9", source="measured")]
    sheet = Sheet("Skills", [["Skill", "Change"], ['"a" & <b>', cell]], subtitle="my_model")
    (latex,) = offered_on(sheet.render("html"))
    assert latex == sheet.render("latex") and r"\caption{Skills. my\_model}" in latex
    assert r"\textbf{$-$3.40} {[}$-$6.0,\nolinebreak[3] $-$0.9]" in latex
