"""Tables in their papers' rows and columns."""

import json
import re
from dataclasses import replace
from xml.etree import ElementTree

import pytest

from numeval_nb.display.cells import lines_in
from numeval_nb.runs.store import Store
from numeval_nb.studies.catalogue import TABLES, reading_of, select_tables
from numeval_nb.tables.cells import Layout
from numeval_nb.tables.rendering import place_of, render_tables, table_sheet

FORMATS = ["text", "markdown", "latex", "html"]


@pytest.fixture(scope="module")
def reading():
    return reading_of(Store())


def line(sheet, labels, source):
    """The figures of `source` in the row that has `labels`, by column."""
    header, *rows = map(lines_in, sheet.rows)
    (row,) = [row for row in rows if labels_of(row, sheet) == tuple(labels)]
    cells = list(zip(header, row, strict=True))[sheet.labels :]
    return {name.text: x for (name,), cell in cells for x in cell if x.source == source}


def labels_of(row, sheet):
    return tuple(cell[0].text for cell in lines_in(row)[: sheet.labels])


def test_every_cell_of_the_long_form_has_one_place(reading):
    for table in TABLES.values():
        sheet = table_sheet(table, reading)
        places = [place_of(cell, table.layout) for cell in table.cells]
        sources = [x.source for row in sheet.rows for cell in lines_in(row) for x in cell]
        assert len(set(places)) == sources.count("measured") == len(table.cells), table.name
        for (labels, column), result in zip(places, reading.results(table), strict=True):
            figure = line(sheet, labels, "measured")[column]
            if result.published is not None:
                assert float(line(sheet, labels, "published")[column].text) == result.published
            if result.value is None:
                assert str(figure) == ("blocked" if result.blocked else "not run")
                continue
            sign = -1 if result.setting in table.layout.turned else 1
            assert float(figure.text) == round(sign * result.value, 2)
            if result.metric != "n_examples":
                ends = [float(end) for end in figure.interval.split(" to ")]
                expected = sorted([sign * result.low, sign * result.high])
                assert ends == pytest.approx(expected, abs=0.051)  # printed to one place


def test_a_layout_may_not_hide_a_cell(reading):
    crowded = replace(TABLES["mamet-4"], layout=Layout({"Model": "{setting}"}))
    with pytest.raises(ValueError, match="two cells"):
        table_sheet(crowded, reading)


# Each paper's header, number of rows, and one of its rows.
PAPERS = {
    "mamet-1": (
        "Model|Mode|QP Comment|QP Headline|QNLI|QQA",
        16,
        4,
        "CN-BERT|Scientific notation|64.87|56.40|99.42|66.63",
    ),
    "mamet-2": (
        "Experiment|Training Mode|QP Comment|QP Headline",
        4,
        3,
        "Experiment 4|FT on QNLI of FT on QP|83.81|82.58",
    ),
    "mamet-3": (
        "Experiment|Training Mode|Accuracy (%)",
        7,
        5,
        "Experiment 6|Baseline Normal Fine Tuning on QP|32.82",
    ),
    "mamet-4": (
        "Model|Accuracy (%)|F1 score (%)|Recall (%)",
        4,
        3,
        "Chain-of-Thoughts Tuning 2 epoch|61.32|55.64|61.32",
    ),
    "mamet-5": (
        "Experiment|Training Mode|Accuracy (%)",
        5,
        2,
        "Experiment 3|Normal Fine Tuning on char-QNLI 1 epoch|96.87",
    ),
    "mamet-6": (
        "Model|Accuracy (%)|F1 score (%)|Recall (%)",
        3,
        2,
        "Normal Fine Tuning on char-QNLI 3 epoch|99.76|99.79|99.76",
    ),
    "mamet-7": ("Experiment|Training Mode|Accuracy (%)", 1, 0, "Experiment|Baseline|100.00"),
    "edigit-forms": ("Model|EM (%)|F1 score (%)", 5, 3, "Digit|44.97|51.76"),
    "edigit-drops": (
        "Model|ADD(10)|ADD(100)|FACTOR(10)|FACTOR(100)",
        4,
        1,
        "NumNet|n/a|n/a|n/a|-37.37",
    ),
    "msat-main": (
        "Model|MAWPS|ASDiv-A|SVAMP|SVAMP-hard",
        4,
        3,
        "DeductReasoner with MsAT|94.30|87.50|48.90|48.20",
    ),
}


@pytest.mark.parametrize("name", PAPERS)
def test_a_table_has_its_papers_rows_and_columns(reading, name):
    header, count, index, expected = PAPERS[name]
    sheet = table_sheet(TABLES[name], reading)
    rows = [row for row in sheet.rows[1:] if any(labels_of(row, sheet))]
    labels = labels_of(rows[index], sheet)
    assert "|".join(sheet.rows[0]) == header
    assert len(rows) == count
    assert "|".join([*labels, *map(str, line(sheet, labels, "published").values())]) == expected


def test_a_row_keeps_its_name_when_it_is_chosen_by_the_name_shown(reading):
    (table,) = select_tables(["mamet-3"], row="Experiment 6").values()
    sheet = table_sheet(table, reading)
    assert labels_of(sheet.rows[1], sheet) == ("Experiment 6", "Baseline Normal Fine Tuning on QP")


def test_a_loss_is_negative_in_every_table(reading):
    changes = table_sheet(TABLES["edigit-changed-drops"], reading)
    differences = table_sheet(TABLES["edigit-differences"], reading)
    (loss,) = line(differences, ["NumNet+"], "measured").values()
    change = line(changes, ["NumNet+"], "measured")["FACTOR(100)"]
    assert (loss.text, loss.interval) == (change.text, change.interval)
    assert float(loss.text) < 0
    printed = render_tables(TABLES.values(), reading)
    assert not re.search(r"original minus perturbed  |-0\.00 ", printed)


@pytest.mark.parametrize("format", FORMATS)
def test_both_models_are_named_and_no_key_is_shown(reading, format):
    printed = (
        render_tables(TABLES.values(), reading, format).replace("\\_", "_").replace("-{}", "-")
    )
    assert "Published: Orca 2. Measured: SmolLM2-135M-Instruct." in printed
    assert "NumNet+ on ms-marco-MiniLM-L6-v2" in printed
    keys = r"em_change|n_examples|QP_[CH]|ScientificNotation|routed:q|tfidf|\bem\b|macro-f1"
    assert not re.search(keys, printed)


def test_a_table_spells_out_the_abbreviations_that_it_uses(reading):
    for table in TABLES.values():
        sheet = table_sheet(table, reading)
        for term in re.findall(r"\b(?:QP|QNLI|QQA|EM)\b", f"{sheet.heading} {sheet.text_rows}"):
            assert f"{term}: " in sheet.notes[0], table.name


def test_a_subset_is_named(reading):
    def labels(name):
        return [" ".join(place_of(cell, TABLES[name].layout)[0]) for cell in TABLES[name].cells]

    for name in ("scale-free", "scale-free-differences"):
        for cell, label in zip(TABLES[name].cells, labels(name), strict=True):
            assert (cell.only == "changed") == ("answers that change" in label)


def test_just_linkbert_and_the_comments_are_blocked_among_the_published_cells(reading):
    published = [cell for cell in reading.results(*TABLES.values()) if cell.published is not None]
    blocked = [cell for cell in published if cell.blocked]
    assert len(blocked) == 35 and all(cell.reason for cell in blocked)
    assert all("LinkBERT" in cell.system or cell.dataset == "QP_Comment" for cell in blocked)


def test_in_html_only_measured_values_are_marked_so(reading):
    page = ElementTree.fromstring(table_sheet(TABLES["mamet-2"], reading).render("html"))
    values = [cell.value for cell in reading.table("mamet-2") if cell.value is not None]
    marked = page.findall(".//*[@class='is-measured']//*[@class='value']")
    assert [element.text for element in marked] == [f"{value:.2f}" for value in values]
    unrun = ["".join(found.itertext()) for found in page.findall(".//*[@class='is-not-run']")]
    assert unrun == ["blocked"] * 4


def test_the_long_form_keeps_its_keys_and_signs(reading):
    cells = json.loads(render_tables([TABLES["edigit-differences"]], reading, "json"))
    losses = [c for c in cells if c["setting"] == "original minus perturbed" and "value" in c]
    assert losses and all(cell["value"] > 0 for cell in losses)


@pytest.fixture
def hostile(reading):
    text = "<b>50% & $x_1 #\\input"
    layout = Layout({text: text}, text, theirs=text, notes=(text,))
    return table_sheet(replace(TABLES["mamet-7"], title=text, layout=layout), reading)


def test_labels_stay_text(hostile):
    assert "<b>50%" not in hostile.render("html")
    assert "\\input" not in hostile.render("latex")
