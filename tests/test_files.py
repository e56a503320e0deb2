"""One reader for users' files: every format and dress gives what the clean file gives."""

import csv
import gzip
import io
import json

import numpy as np
import pandas as pd
import pytest
from datasets import ClassLabel, Dataset, DatasetDict, load_from_disk
from hypothesis import example, given, settings
from hypothesis import strategies as st
from openpyxl import Workbook, load_workbook

from numeval_nb.cli import main
from numeval_nb.files.columns import Reading
from numeval_nb.files.reading import read_rows
from numeval_nb.files.rows import Row
from numeval_nb.files.writing import row_writer
from numeval_nb.studies.export import judged

HEADER = ["question", "equation", "answer", "prediction"]
ROWS = [
    ["A café sold 12 buns, then 30. How many?", "12 + 30", 42, "It is 42."],
    ["Of 7.5 kg, 5 kg went; how much is left?", "7.5 - 5", 2.5, "2.5 kg"],
    ['=Add "3" and 4', "3 + 4", 7, "8"],
]


def table(rows, **options):
    text = io.StringIO()
    csv.writer(text, **options).writerows(rows)
    return text.getvalue()


def workbook(path, *sheets):
    book = Workbook()
    book.active.append(["Notes on this run"])
    for number, rows in enumerate(sheets):
        sheet = book.create_sheet(f"Run {number}")
        for row in rows:
            sheet.append(row)
        for cell in (cell for row in sheet for cell in row if cell.data_type == "f"):
            cell.data_type = "s"
    book.save(path)


ITEMS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
UNTIDY = [["My run"], [], [" Problem", "FORMULA", "Ground Truth ", "model_output"]]
UNTIDY += [own for row in ROWS for own in ([f" {row[0]} ", *row[1:]], [None] * 4)]
WRITERS = {
    "clean.csv": lambda p: p.write_text(table([HEADER, *ROWS]), "utf-8"),
    "bom.csv": lambda p: p.write_text(table(UNTIDY), "utf-8-sig"),
    "windows.csv": lambda p: p.write_text(table(UNTIDY, delimiter=";"), "cp1252"),
    "wide.tsv": lambda p: p.write_text(table(UNTIDY, delimiter="\t"), "utf-16"),
    "list.json": lambda p: p.write_text(json.dumps(ITEMS, indent=1)),
    "lines.jsonl.gz": lambda p: p.write_bytes(
        gzip.compress("\n".join(map(json.dumps, ITEMS)).encode())
    ),
    "book.xlsx": lambda p: workbook(p, UNTIDY),
    "rows.parquet": lambda p: Dataset.from_list(ITEMS).to_parquet(p),
    "folder": lambda p: DatasetDict(test=Dataset.from_list(ITEMS)).save_to_disk(p),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same(name, numeval, tmp_path):
    WRITERS[name](path := tmp_path / name)
    score = json.loads(numeval("score", path, "--metric", "number", "--json")[1])
    assert (score["n"], score["value"]) == (3, pytest.approx(200 / 3))
    assert numeval("msat", "check", path)[1].startswith("3 of 3")

    larger, spelt, back = (tmp_path / f"{kind}-{name}" for kind in ("larger", "spelt", "back"))
    options = "--inputs", "question", "--equation", "equation", "--factor", 3, "--out", larger
    assert numeval("perturb", path, *options)[0] == 0
    rows = read_rows(larger, HEADER)
    assert rows[0].layout.format == read_rows(path, HEADER)[0].layout.format
    assert [row.text("answer") for row in rows] == ["126", "7.5", "21"]
    assert rows[2].text("question") == '=Add "9" and 12' and rows[2].text("prediction") == "8"

    numeval("encode", path, "--form", "e-digit", "--out", spelt)
    numeval("decode", spelt, "--form", "e-digit", "--out", back)
    assert read_rows(spelt, HEADER)[0].text("text").startswith("A café sold 1 e 1 2 e 0 buns")
    assert [row.text("text") for row in read_rows(back, HEADER)] == [row[0] for row in ROWS]

    assert numeval("export", path, "--out", tmp_path / "set")[0] == 0
    assert list(load_from_disk(tmp_path / "set")["gold"]) == ["42", "2.5", "7"]


def test_windows_1252_is_not_assumed_in_silence(tmp_path, caplog):
    WRITERS["windows.csv"](tmp_path / "a.csv")
    read_rows(tmp_path / "a.csv", HEADER)
    assert "a.csv: read as Windows-1252" in caplog.text


@pytest.mark.parametrize(
    ("text", "option", "value"),
    [
        ("prediction;gold\n1250;1,250\n", "--decimal point", 100),
        ("prediction;gold\nIt is 1.25;1,250\n", "--decimal comma", 100),
        ("prediction;gold\n7,5;5\n", "--decimal comma", 0),
        ('prediction,gold\n"1.234,5","1234,5"\n', "--decimal comma", 100),
        ("prediction,answer,target\n1,1,2\n", "--column gold=target", 0),
        ("prediction,truth\n1,1\n", "--column gold=Truth", 100),
    ],
)
def test_an_open_question_names_the_option_that_settles_it(text, option, value, numeval, tmp_path):
    (path := tmp_path / "a.csv").write_text(text)
    status, _, error = numeval("score", path, "--metric", "number")
    assert status == 2 and "a.csv" in error and option.split("=")[0] in error
    printed = numeval("score", path, "--metric", "number", "--json", *option.split())[1]
    assert json.loads(printed)["value"] == value


def test_decimal_commas_are_written_back(numeval, tmp_path):
    (tmp_path / "a.csv").write_text("text;equation;answer\nHalve 5;5/2;2,5\n")
    options = "--inputs text --equation equation --add 2 --decimal comma --out".split()
    numeval("perturb", tmp_path / "a.csv", *options, tmp_path / "b.csv")
    assert (tmp_path / "b.csv").read_text().splitlines()[1] == "Halve 7;7/2;3,5;True"


def test_workbooks(numeval, tmp_path):
    path, asked = tmp_path / "a.xlsx", ("score", tmp_path / "a.xlsx", "--metric", "number")
    workbook(path, [["prediction", "gold"], ["0.3", 0.1 + 0.2], ["25%", 0.25]], [HEADER, *ROWS])
    book = load_workbook(path)
    book["Run 0"]["B3"].number_format = "0%"
    book["Run 1"]["D2"] = "=40+2"
    book.save(path)
    assert "Run 0 and Run 1 each have rows; choose with --sheet" in numeval(*asked)[2]
    assert json.loads(numeval(*asked, "--sheet", "run 0", "--json")[1])["value"] == 100
    assert "row 2: the formula in D2 has no saved result" in numeval(*asked, "--sheet", "Run 1")[2]
    path.write_bytes(path.read_bytes()[:-300])
    assert "not a valid xlsx workbook" in numeval(*asked)[2]


def test_a_datasets_folder_keeps_its_classes_and_names_its_splits(numeval, tmp_path):
    data = Dataset.from_dict({"text": ["5 m", "7 m"], "label": [1, 0]})
    data = data.cast_column("label", ClassLabel(names=["near", "far"]))
    DatasetDict(train=data, test=data).save_to_disk(tmp_path / "both")
    options = "--inputs", "text", "--keep-label", "--add", 1, "--out", tmp_path / "new"
    assert "several splits; name" in numeval("perturb", tmp_path / "both", *options)[2]
    numeval("perturb", tmp_path / "both" / "test", *options)
    new = load_from_disk(tmp_path / "new")
    assert new.features["label"] == data.features["label"]
    assert new[0] == {"text": "6 m", "label": 1, "answer_changed": False}


@pytest.mark.parametrize("cell", ["=1+1", "@SUM(A1)", "+cmd|' /C calc'!A0", "-2+HYPERLINK(A1)"])
def test_a_formula_stays_text(cell, numeval, tmp_path):
    (tmp_path / "a.jsonl").write_text(json.dumps({"text": "5", cell: cell}))
    for name in ("b.csv", "b.xlsx"):
        numeval("encode", tmp_path / "a.jsonl", "--form", "char", "--out", tmp_path / name)
    assert [row[1] for row in csv.reader((tmp_path / "b.csv").open())] == [f"'{cell}"] * 2
    cells = load_workbook(tmp_path / "b.xlsx").active["B"]
    assert [(own.value, own.data_type) for own in cells] == [(cell, "s")] * 2


@settings(max_examples=60)
@given(st.text("a5 ,;\t\"'=-\r\né{", max_size=8), st.sampled_from(["a.csv", "a.tsv", "a.json"]))
@example(cell="'=", name="a.csv")
@example(cell="''-5", name="a.csv")
def test_what_is_written_is_read_back(tmp_path_factory, cell, name):
    row, path = (
        Row("", {"n": "1", "text": cell}, ["n", "text"]),
        tmp_path_factory.mktemp("a") / name,
    )
    with row_writer(path, row) as write:
        write(row, {})
    assert read_rows(path, ["text"], Reading())[0].cells == row.cells


def test_a_fault_halfway_leaves_no_file(numeval, tmp_path):
    (tmp_path / "a.jsonl").write_text('{"text": "5"}\n{"txet": "6"}\n')
    status, _, error = numeval(
        "encode", tmp_path / "a.jsonl", "--form", "char", "--out", tmp_path / "b"
    )
    assert status == 2 and "a.jsonl, line 2: no input column (found: txet)" in error
    assert [path.name for path in tmp_path.iterdir()] == ["a.jsonl"]


def scored(numeval, path, metric="number"):
    status, printed, error = numeval("score", path, "--metric", metric, "--json")
    return error if status else (json.loads(printed)["n"], json.loads(printed)["value"])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_an_accent_far_down_a_file_is_read(encoding, tmp_path):
    text = "text\n" + ("a" * 999 + "\n") * 300 + "café €5 – 7\n"
    (tmp_path / "a.csv").write_text(text, encoding)
    assert read_rows(tmp_path / "a.csv", ["text"])[-1].text("text") == "café €5 – 7"


@pytest.mark.parametrize("shift", range(4))
def test_a_character_may_straddle_the_start_that_tells_the_encoding(shift, tmp_path, monkeypatch):
    monkeypatch.setattr("numeval_nb.files.text._START", 64)
    cell = "a" * shift + "−5 😊" * 30
    (tmp_path / "a.csv").write_text(f"text\n{cell}", "utf-8")
    assert read_rows(tmp_path / "a.csv", ["text"])[0].text("text") == cell


@pytest.mark.parametrize(
    "content",
    [
        "text\n−5 ".encode() + b"caf\xe9\n",
        "text\nабвгд Ѓ\n".encode("cp1251"),
        "text\n5\n".encode("utf-16-le"),
        b"text\n" + b"a\n" * 40 + b"caf\xe9\n",
    ],
)
def test_bytes_that_fit_no_one_encoding_are_refused(content, numeval, tmp_path, monkeypatch):
    monkeypatch.setattr("numeval_nb.files.text._START", 64)
    (tmp_path / "a.csv").write_bytes(content)
    status, _, error = numeval("encode", tmp_path / "a.csv", "--form", "char")
    assert status == 2 and "save it as UTF-8" in error


@pytest.mark.parametrize(
    "last", ["Total,20,21", "GRAND TOTAL:,,21", "Average,10,10.5", "All,20,21", "Total,1/2,21"]
)
def test_a_row_of_totals_is_not_an_item(last, numeval, tmp_path):
    (path := tmp_path / "a.csv").write_text(f"id,prediction,gold\na,7,7\nb,13,14\n{last}\n\n")
    assert "a.csv, line 4" in scored(numeval, path) and "sum up" in scored(numeval, path)


@pytest.mark.parametrize("last", ["c,3,3", "c,,3", ",4,4"])
def test_a_last_answer_may_be_a_sum_by_chance_or_lack_an_id(last, numeval, tmp_path):
    (path := tmp_path / "a.csv").write_text(f"id,prediction,gold\na,1,1\nb,2,2\n{last}\n")
    assert scored(numeval, path)[0] == 3


def test_a_reply_or_a_label_may_look_like_a_total(numeval, tmp_path):
    (path := tmp_path / "a.csv").write_text("prediction,gold\nTotal: 20,20\n")
    assert scored(numeval, path) == (1, 100)
    path.write_text("prediction,gold\ntotal,total\naverage,average\n")
    assert scored(numeval, path, "choice") == (2, 100)


@pytest.mark.parametrize(
    "replies",
    [
        ['"1', "2", "3", "4", "5"],
        ['"Well" 1', '2"', "3", '"4', "5"],
        ["1", '"2', "3", 'a "b" 4', "5"],
    ],
)
def test_lone_quotes_in_a_tsv_are_text(replies, numeval, tmp_path):
    rows = [f"{reply}\t{gold}\n" for gold, reply in enumerate(replies, 1)]
    (path := tmp_path / "a.tsv").write_text("".join(["prediction\tgold\n", *rows]))
    assert [row.text("prediction") for row in read_rows(path, ["gold"])] == replies
    assert scored(numeval, path) == (5, 100)


def test_quotes_that_pair_up_across_rows_are_refused(numeval, tmp_path):
    (path := tmp_path / "a.tsv").write_text('prediction\tgold\n"1\t1\n2\t2\n3\t3\n4"\t4\n5\t5\n')
    assert "line 2: a lone quote joins the rows up to line 5" in scored(numeval, path)
    rows = [["gold", "prediction"], [1, "def f():\n\treturn 1"], [2, 'So:\n"2"']]
    path.write_text(table(rows, delimiter="\t"))
    assert scored(numeval, path) == (2, 100)


@pytest.mark.parametrize("gold", ["1.23E+11", "1.23457E+11", "1E+15", "2-Jan"])
def test_a_gold_that_excel_changed_is_refused(gold, numeval, tmp_path):
    (path := tmp_path / "a.csv").write_text(f"prediction,gold\nIt is 123456789012,{gold}\n")
    assert f"line 2: {gold!r}" in scored(numeval, path) and "spreadsheet" in scored(numeval, path)


@pytest.mark.parametrize("gold", ["(7)", "7-", "NaN", "#DIV/0!"])
def test_a_gold_in_doubt_is_not_taken_for_a_word(gold, numeval, tmp_path):
    (path := tmp_path / "a.csv").write_text(f"question,answer\n2 + 3?,5\n3 - 10?,{gold}\n")
    status, _, error = numeval("export", path, "--out", tmp_path / "new")
    assert status == 2 and f"line 3: {gold!r}" in error


def test_export_judges_each_gold_by_its_kind_and_lists_none(numeval, tmp_path):
    golds = {"Add 2 and 3": "5", "Halve 1": "1/2", "Where?": "Paris", "Which?": ["Lee", "Kim"]}
    pd.DataFrame({"question": golds.keys(), "answer": golds.values()}).to_csv(tmp_path / "a.csv")
    said = numeval("export", tmp_path / "a.csv", "--out", tmp_path / "set")[2]
    assert "2 as numbers, 2 as text" in said
    docs = load_from_disk(tmp_path / "set")
    assert list(docs["prompt"]) == [f"{question}\nAnswer:" for question in golds]
    for doc, reply in zip(docs, ["It is 5.0", "0.5", "paris", "Lee, Kim"], strict=True):
        assert judged(doc, [reply])["exact_match"] == 1
        assert judged(doc, ["7"])["exact_match"] == 0


def test_long_golds_that_are_whole_are_read(numeval, tmp_path):
    (path := tmp_path / "a.csv").write_text("prediction,gold\n1.23E+11,1.23e11\n1500,1.5E+03\n")
    assert scored(numeval, path) == (2, 100)
    workbook(path := tmp_path / "a.xlsx", [["prediction", "gold"], ["2e18", 2e18]])
    assert scored(numeval, path) == (1, 100)
    workbook(path, [["prediction", "gold"], ["1234567890123456789", 1.23456789012345e18]])
    assert "rounded by a spreadsheet" in scored(numeval, path)


@pytest.mark.parametrize("kind", [list, np.array])
def test_lists_that_pandas_printed_are_lists(kind, numeval, tmp_path):
    spans = {"prediction": [["Rome", "Paris"], ["O'Hare"]], "gold": [["Paris", "Rome"], ["O'Hare"]]}
    frame = pd.DataFrame({name: list(map(kind, cells)) for name, cells in spans.items()})
    frame.to_csv(path := tmp_path / "a.csv")
    assert scored(numeval, path, "drop") == (2, 100)


@pytest.mark.parametrize("orient", [None, "records", "index", "split", "table", "wrapped"])
def test_a_table_in_one_json_object_is_read(orient, numeval, tmp_path):
    if orient == "wrapped":
        (tmp_path / "a.json").write_text(json.dumps({"version": 2, "data": ITEMS}, indent=1))
    else:
        pd.DataFrame(ITEMS).to_json(tmp_path / "a.json", orient=orient)
    assert scored(numeval, tmp_path / "a.json") == (3, pytest.approx(200 / 3))
    numeval("encode", tmp_path / "a.json", "--form", "char", "--out", tmp_path / "b.json")
    assert read_rows(tmp_path / "b.json", HEADER)[0].text("text").startswith("A café sold 1 2 buns")


def test_a_terminals_colours_are_no_numerals(numeval, tmp_path):
    (path := tmp_path / "a.csv").write_text("prediction,gold\n\x1b[32mIt is 42\x1b[0m,42\n")
    assert scored(numeval, path) == (1, 100)


def test_output_is_utf_8_whatever_the_locale(monkeypatch):
    monkeypatch.setattr("sys.stdout", out := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    assert main(["encode", "π ≈ 22", "--form", "char"]) == 0
    out.flush()
    assert out.buffer.getvalue().decode() == "π ≈ 2 2\n"


@pytest.mark.parametrize(
    "rows",
    [
        "heavy,heavy.,\nIt is heavy,heavy,\nｈｅａｖｙ,Heavy,\nheavy,light,",
        "1,1.0,\n1.0,1,\n0,0.0,\n0,1,",
        "heavy,heavy.,heavy|light\n20,20.0,10|20\nB,light,heavy|light\nA,light.,heavy|light",
    ],
)
def test_spellings_of_a_label_score_alike(rows, numeval, tmp_path):
    (path := tmp_path / "a.csv").write_text(f"prediction,gold,choices\n{rows}\n", "utf-8")
    assert scored(numeval, path, "choice") == (4, 75)
