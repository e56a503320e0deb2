"`perturb` and `encode` on people's own files: a row is right afterwards, or is not written."

import json

import pytest

from numeval_nb import FORMS, Example, encode, perturb
from numeval_nb.files.reading import read_rows

SOLVED = "--inputs", "question", "--equation", "equation"


@pytest.fixture
def run(numeval, tmp_path):
    "Run a command on `rows`. Gives the rows written and what was printed, or None and the error."

    def run(command, rows, *options):
        source = tmp_path / "in.jsonl"
        out = tmp_path / "out.jsonl"
        out.unlink(missing_ok=True)
        source.write_text("".join(json.dumps(row) + "\n" for row in rows))
        status, printed, error = numeval(command, source, *options, "--out", out)
        if status:
            assert status == 2 and list(tmp_path.iterdir()) == [source]
            return None, error
        return [json.loads(line) for line in out.read_text().splitlines()], printed

    return run


def problem(question, equation, answer):
    return {"question": question, "equation": equation, "answer": answer}


SHEEP = problem("A farmer has 1500 sheep and sells 300. How many are left?", "1500 - 300", 1200)


def test_sheep_are_no_year(run):
    (row,), _ = run("perturb", [SHEEP], *SOLVED, "--factor", 100)
    assert row["answer"] == 120000 and "150,000 sheep and sells 30,000" in row["question"]


@pytest.mark.parametrize(
    ("question", "equation", "answer", "reason"),
    [
        ("Of 26 buns, 9 and 8 went.", "26 - 9 - 8", 9, "answer would be negative"),
        ("Put 12 in groups of 4.", "12 / 4", 3, "answer would not be whole"),
        ("Of 26, 9 and 8 went, and 50 came.", "26-9-8+50", 59, "step of its equation would be neg"),
        ("Share 5 kg among 2.", "5 / 2", 2.5, "no exact decimal"),
        ("A file is 5 Mb. 1 Mb has 1000 kb.", "5 * 1000", 5000, "conversion of units"),
        ("There are 7 days in a week. And in 3?", "7 * 3", 21, "conversion of units"),
        ("1 crate holds 15. And 6 crates?", "15 * 6", 90, "a number that it lacks"),
        ("Al and 3 friends get 20 each.", "20 * 4", 80, "cannot be traced"),
        ("Al has 2 dogs and 9 cats. Bo has twice the cats.", "9 * 2", 18, "may be a constant"),
        ("Add 2 and 3.", "2 + * 3", 5, "cannot be evaluated"),
        ("Add 2 and 3.", "", 5, "cannot be evaluated"),
        ("Add 2 and 3.", "2 / (3 - 3)", 5, "cannot be evaluated"),
        ("Add 2 and 3.", "2 + 3", "many", "not a number"),
    ],
)
def test_one_row_is_dropped_with_its_reason(question, equation, answer, reason, run):
    bad = problem(question, equation, answer)
    rows, printed = run("perturb", [SHEEP, bad, SHEEP], *SOLVED, "--add", 137)
    assert [row["answer"] for row in rows] == [1200, 1200]
    assert reason in printed.partition("in.jsonl, line 2: ")[2]


def test_no_row_kept_is_an_error(run):
    rows, error = run("perturb", [SHEEP], *SOLVED, "--add", -400)
    assert rows is None and "line 1: a number in its text would be negative" in error


def test_svamp_keeps_whole_answers_that_are_not_negative(benchmarks, numeval, tmp_path):
    options = "--inputs", "body,question", "--equation", "equation", "--add", 137
    out = tmp_path / "out.json"
    numeval("perturb", benchmarks / "mwp/svamp/SVAMP.json.gz", *options, "--out", out)
    answers = [float(row.text("answer")) for row in read_rows(out, [])]
    assert len(answers) > 700 and all(a >= 0 and a.is_integer() for a in answers)


@pytest.mark.parametrize(
    ("premise", "hypothesis", "after"),
    [
        ("He has 1500 cows.", "He has more than 900.", ("150,000 cows", "than 90,000")),
        ("It weighs 5kg.", "It weighs 5 kg.", ("500kg", "500 kg")),
        ("In 1990 he had 5 cows.", "He had over 4 cows.", ("1990 he had 500", "over 400")),
        ("He has twelve cows.", "He has 12 cows.", None),
        ("He has 12 cows.", "He has more than ten.", None),
        ("He has one cow.", "He has 1 cow.", None),
        ("He has a dozen.", "He has 12.", None),
        ("It costs $5/kg.", "It costs 5 dollars a kilo.", None),
        ("She is 12 years old.", "She is more than 10.", None),
        ("He came in 1995.", "He came in less than 2995.", None),
    ],
)
def test_both_sides_change_or_neither_is_kept(premise, hypothesis, after, run):
    texts = {"premise": premise, "hypothesis": hypothesis}
    options = "--inputs", "premise,hypothesis", "--keep-label", "--factor", 100
    rows, printed = run("perturb", [texts | {"label": "entailment"}], *options)
    example = perturb(Example("a", "", texts, "entailment"), "FACTOR(100)", keep_label=True)
    if after:
        assert after[0] in rows[0]["premise"] and after[1] in rows[0]["hypothesis"]
        assert example.inputs["premise"] == rows[0]["premise"]
    else:
        assert example is None and "no row could be kept" in printed


@pytest.mark.parametrize(
    ("premise", "hypothesis", "kept"),
    [
        ("It costs $2k.", "It costs 2000 dollars.", False),
        ("He ran 3 km.", "He ran 3000 m.", False),
        ("He ran 3 km.", "He ran over 2km.", True),
    ],
)
def test_adding_needs_both_sides_in_one_unit(premise, hypothesis, kept):
    example = Example("a", "", {"premise": premise, "hypothesis": hypothesis}, "entailment")
    assert bool(perturb(example, "ADD(7)", keep_label=True)) == kept
    assert perturb(example, "FACTOR(10)", keep_label=True)


CONTEXT = " In 2004 310 fans saw runs of 7 and 45 yards."
START = CONTEXT.index("45")
SPANS = {
    "flat": (
        {"answer": "45 yards", "answer_start": START, "answer_end": START + 8},
        lambda row: (row["answer"], row["answer_start"], row["answer_end"]),
    ),
    "squad": (
        {"answers": {"text": ["45"], "answer_start": [START]}},
        lambda row: (row["answers"]["text"][0], row["answers"]["answer_start"][0], None),
    ),
    "objects": (
        {"entities": [{"text": "310 fans", "start": 9, "end": 17}]},
        lambda row: tuple(row["entities"][0].values()),
    ),
}


@pytest.mark.parametrize("layout", SPANS)
@pytest.mark.parametrize("form", ["larger", *FORMS[1:]])
def test_a_span_and_its_offsets_follow_the_text(layout, form, run):
    cells, span_of = SPANS[layout]
    before = {"context": CONTEXT, "question": "How far?", **cells}
    old = span_of(before)[0]
    if form == "larger":
        options = "--inputs", "context,question", "--keep-label", "--factor", 100
        (row,), _ = run("perturb", [before], *options)
        expected = old.replace("45", "4,500").replace("310", "31,000")
        assert row["answer_changed"] == (layout != "objects")
    else:
        (row,), _ = run("encode", [before], "--form", form)
        expected = encode(old, form)
    span, start, end = span_of(row)
    assert span == expected and row["context"].startswith(span, start)
    assert end in (None, start + len(span))
    if form in ("char", "e-digit"):
        assert run("decode", [row], "--form", form)[0] == [before]


def test_derived_columns_are_made_again(run):
    text = "Add 12 and 30."
    row = problem(text, "12+30", 42) | {"id": "12", "source": "Grade 12", "Numbers": "12.0 30.0"}
    row |= {"question_char": "Add 1 2 and 3 0.", "prompt": f"Q: {text} A:", "words": text.split()}
    (new,), _ = run("perturb", [row | {"length": 14}], *SOLVED, "--factor", 10)
    assert new == problem("Add 120 and 300.", "120+300", 420) | {
        "id": "12",
        "source": "Grade 12",
        "Numbers": "120 300",
        "question_char": "Add 1 2 0 and 3 0 0.",
        "prompt": "Q: Add 120 and 300. A:",
        "words": ["Add", "120", "and", "300."],
        "length": 16,
        "answer_changed": True,
    }


@pytest.mark.parametrize(
    ("name", "cell", "also_respelt"),
    [
        ("input_ids", [5, 81, 7], True),
        ("answer_start", 2, True),
        ("start", 1, True),
        ("solution", "He ran 45 yards, so far.", False),
        ("choices", ["40 yards", "50 yards"], False),
        ("answer", "45", False),
    ],
)
def test_a_cell_that_cannot_be_recomputed_is_refused(name, cell, also_respelt, run):
    rows = [{"text": "He ran 45 yards.", name: cell}]
    kept, error = run("perturb", rows, "--inputs", "text", "--keep-label", "--factor", 10)
    assert kept is None and f"line 1: '{name}' depends on the text" in error
    kept, error = run("encode", rows, "--form", "char")
    assert f"line 1: '{name}' depends" in error if also_respelt else kept[0][name] == cell


def test_a_class_is_no_span(run):
    rows = [{"text": "Over 3 cats", "label": 3, "start": 1990}]
    (row,), _ = run("perturb", rows, "--inputs", "text", "--keep-label", "--add", 1)
    assert row == {"text": "Over 4 cats", "label": 3, "start": 1990, "answer_changed": False}


@pytest.mark.parametrize(
    "command", ["probe model --out", "probe model --picture", "data survey --out"]
)
def test_no_file_is_replaced(command, numeval, tmp_path):
    (path := tmp_path / "mine.png").write_text("mine")
    status, _, error = numeval(*command.split(), path)
    assert status == 2 and "already exists" in error and path.read_text() == "mine"
