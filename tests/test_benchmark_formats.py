"Benchmarks as they are distributed: perturbed, exported and scored with no option."

import json
import re
from contextlib import suppress
from fractions import Fraction

import pytest
from datasets import load_from_disk

from numeval_nb import NumevalError, perturb_dataset
from numeval_nb.data.downloads import FILES
from numeval_nb.data.formats.base import Columns
from numeval_nb.data.formats.registry import format_of, signatures
from numeval_nb.data.question_sets import read_questions
from numeval_nb.files.reading import iter_rows
from numeval_nb.solutions.steps import Dropped


def numbers(text):
    return [Fraction(n.replace(",", "")) for n in re.findall(r"\d+(?:[,.]\d+)*", str(text))]


def asdiv(body, kind, formula, answer):
    cells = {"body": body, "question": "How many?", "solution_type": kind}
    return cells | {"answer": f"{answer} (figs)", "formula": formula}


def mathqa(problem, formula, right):
    options = f"a ) 7 km , b ) {right} km , c ) 900 km , d ) 35 km , e ) none of these"
    cells = {"Problem": problem, "Rationale": f"it is {right}", "options": options}
    return cells | {"correct": "b", "annotated_formula": formula}


def tatqa(table, derivation, answer, text="Amounts are in thousands."):
    asked = {"question": "What was the change?", "answer": answer, "derivation": derivation}
    span = {"question": "What is sold?", "answer": ["Figs"], "answer_type": "span"}
    questions = [span, asked | {"answer_type": "arithmetic", "scale": "thousand"}]
    return {"table": {"table": table}, "paragraphs": [{"text": text}], "questions": questions}


SALES = [
    ["", "2019", "2018"],
    ["Figs", "$4,310", "$3,150"],
    ["Plums", "815", "640"],
    ["Total", "5,125", "3,790"],
    ["Costs", "(2,017)", "(1,904)"],
    ["Profit", "$3,108", "$1,886"],
]
BOXES = "Ida has 47 figs, and a box holds 6."
MULTIARITH = {
    "lAlignments": [9, 25],
    "lEquations": ["X=(98.0+16.0)"],
    "lSolutions": [114.0],
    "sQuestion": " Ida has 98 figs and got 16 more. How many has she? ",
}
ROWS = {  # a row, its new question and answer, and how to solve it
    "an equation with its result": (
        asdiv("Ida has 1,200 figs and buys 300.", "Addition", "1,200+300=1,500", "1,500"),
        lambda row: (row["body"], row["answer"]),
        lambda a, b: a + b,
    ),
    "a ceiling": (
        asdiv(BOXES, "Ceil-Division", "47/6=7 r5", 8),
        lambda row: (row["body"], row["answer"]),
        lambda a, b: -(-a // b),
    ),
    "a remainder": (
        asdiv(BOXES, "Surplus", "47/6=7 r5", 5),
        lambda row: (row["body"], row["answer"]),
        lambda a, b: a % b,
    ),
    "MultiArith": (
        MULTIARITH,
        lambda row: (row["sQuestion"], row["lSolutions"][0]),
        lambda a, b: a + b,
    ),
    "placeholders": (
        {"Question": "Of number0 figs , number1 go .", "Numbers": "30.0 14.0"}
        | {"Equation": "- number0 number1", "Answer": 16.0},
        lambda row: (row["Numbers"], row["Answer"]),
        lambda a, b: a - b,
    ),
    "PAL": (
        {"input": "Ida packs 6 crates of 14 figs.", "target": 84.0}
        | {"code": 'def solution():\n    """6 of 14"""\n    crates = 6\n    return crates * 14'},
        lambda row: (row["input"], row["target"]),
        lambda a, b: a * b,
    ),
    "MathQA": (
        mathqa("a road has 48 parts of 5 km . how long is it ?", "multiply(48, 5)", 240),
        lambda row: (row["Problem"], row["options"].split(f"{row['correct']} ) ")[1]),
        lambda a, b: a * b,
    ),
    "TAT-QA": (
        tatqa(SALES, "$3,108 - $1,886", 1222),
        lambda row: (row["table"]["table"][-1], row["questions"][0]["answer"]),
        lambda a, b: a - b,
    ),
    "FinanceMath": (
        {"question": "What is the margin?", "tables": ["|Sales|3,500|\n|Costs|1,400|"]}
        | {"python_solution": "def solution():\n    s = 3500\n    return 1 - 1400 / s"}
        | {"ground_truth": 0.6},
        lambda row: (row["tables"][0], row["ground_truth"]),
        lambda a, b: round(1 - b / a, 3),
    ),
}


def write(path, rows):
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return path


@pytest.mark.parametrize("fresh", [0, 2])
@pytest.mark.parametrize("case", ROWS)
def test_new_answers_are_right_and_can_be_perturbed_again(case, fresh):
    given, parts, solve = ROWS[case]
    rows = perturb_dataset([given], fresh=fresh, variants=3).rows
    assert len(rows) == 3 and all(given.keys() <= row.keys() for row in rows)
    again = [] if fresh else perturb_dataset(rows, fresh=0).rows
    for row in rows + again:
        question, answer = parts(row)
        assert question != parts(given)[0] or row not in rows
        assert numbers(answer)[0] == solve(*numbers(question))


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "parquet"])
@pytest.mark.parametrize("case", ROWS)
def test_a_new_file_is_asked_as_its_original_is(case, suffix, numeval, tmp_path):
    given = write(tmp_path / "given.jsonl", [ROWS[case][0]])
    out = tmp_path / f"new.{suffix}"
    status, _, error = numeval("perturb", given, "--fresh", 0, "--out", out)
    assert status == 0, error
    old, new = (read_questions(path) for path in (given, out))
    before, after = old.examples[-1], new.examples[0]
    assert old.kind(before) == new.kind(after) == ("choice" if case == "MathQA" else "number")
    assert before.inputs.keys() == after.inputs.keys() and before.gold != after.gold
    assert "number0" not in new.prompt(after)


@pytest.mark.parametrize("case", [case for case in ROWS if case != "placeholders"])
def test_a_distractor_leaves_the_answer(case):
    given, parts, _ = ROWS[case]
    (plain,) = perturb_dataset([given], fresh=0).rows
    (row,) = perturb_dataset([given], fresh=0, distract=True).rows
    assert row != plain and parts(row)[1] == parts(plain)[1]


@pytest.mark.parametrize("offsets", [[9, 25], ["9.0", 25.0]])
def test_offsets_follow_their_numbers(offsets):
    for row in perturb_dataset([MULTIARITH | {"lAlignments": offsets}], fresh=3, variants=3):
        pointed = [numbers(row["sQuestion"][offset - 1 :])[0] for offset in row["lAlignments"]]
        assert pointed == numbers(row["sQuestion"]) == numbers(row["lEquations"][0])


def test_the_right_option_moves_and_stands_alone():
    rows = perturb_dataset([ROWS["MathQA"][0]], fresh=0, variants=10).rows
    assert len({row["correct"] for row in rows}) > 2
    for row in rows:
        assert len(set(numbers(row["options"]))) == 4 and row["Rationale"] == ""
        assert row["options"].endswith("e ) none of these")


def test_totals_and_repeats_follow_a_cell():
    given = tatqa(SALES, "4,310 - 3,150", 1160, "Figs brought in $4,310.")
    for row in perturb_dataset([given], fresh=0, variants=5):
        assert row["source_row"] == 1 and len(row["questions"]) == 1
        for column in (1, 2):
            figs, plums, total, costs, profit = (
                numbers(line[column])[0] for line in row["table"]["table"][1:]
            )
            assert figs + plums == total == costs + profit
        assert numbers(row["paragraphs"][0]["text"]) == numbers(row["table"]["table"][1][1])


WITH_CHANGE = [["", "2019", "2018", "%"], ["Figs", "4,310", "3,150", "37%"]]
NOT_ADDING_UP = [*SALES[:3], ["Total", "5,126", "3,791"]]
PER_SHARE = [
    ["", "2019", "2018"],
    ["Income", "4,310", "3,150"],
    ["Shares", "1,700", "1,600"],
    ["Per share", "2.54", "1.97"],
]


@pytest.mark.parametrize(
    "row, reason",
    [
        (tatqa(WITH_CHANGE, "4,310 - 3,150", 1160), "must stay"),
        (tatqa(NOT_ADDING_UP, "4,310 - 3,150", 1160), "must stay"),
        (tatqa(PER_SHARE, "4,310 - 3,150", 1160), "must stay"),
        (tatqa(SALES, "4,310 - 3,150", 1160, "Figs rose by $1.2 million."), "must stay"),
        (asdiv("A box holds 8 figs, and Ida eats 20.", "Surplus", "20/8=2 r4", 4), "unwritten"),
        (
            mathqa("a plot of area 432 is thrice as long as wide .", "divide(432, const_36)", 12),
            "only for its own numbers",
        ),
        (asdiv("Ida saw 3 bugs eat 15 figs each.", "Addition", "15+15+15=45", 45), "must stay"),
        ({"question": "Add 3 and 4.", "code": "ans = __import__('os')", "answer": 7}, "straight"),
    ],
)
def test_a_row_that_could_go_wrong_is_dropped(row, reason):
    with pytest.raises(NumevalError, match=reason):
        perturb_dataset([row], fresh=0)


def test_dropped_rows_are_written_when_none_is_kept(numeval, tmp_path):
    row = {"question": "Add 3 and 4.", "why": "It is 3 + 5 = 8.", "answer": 7}
    given = write(tmp_path / "given.jsonl", [row])
    files = "--out", tmp_path / "new.jsonl", "--dropped", tmp_path / "why.jsonl"
    status, _, _ = numeval("perturb", given, "--fresh", 0, "--column", "solution=why", *files)
    assert status == 2 and not (tmp_path / "new.jsonl").exists()
    assert "does not give" in json.loads((tmp_path / "why.jsonl").read_text())["reason"]


@pytest.mark.parametrize(
    "change, cause",
    [
        ({"table": "none"}, "'table' is not as in TAT-QA"),
        ({"questions": [3]}, "'questions' is not"),
    ],
)
def test_a_damaged_row_is_named(change, cause):
    with pytest.raises(NumevalError, match=f"row 1.*{cause}"):
        perturb_dataset([ROWS["TAT-QA"][0] | change], fresh=0)


def test_each_question_of_a_table_is_exported(numeval, tmp_path):
    given = write(tmp_path / "given.jsonl", [ROWS["TAT-QA"][0]])
    assert numeval("export", given, "--out", tmp_path / "set")[0] == 0
    assert [doc["gold"] for doc in load_from_disk(tmp_path / "set")] == ["Figs", "1222"]


AT_LEAST = {
    "ASDiv": 1600,
    "MultiArith": 590,
    "MAWPS": 350,
    "MathQA": 4475 / 5,
    "Program of Thoughts": 750,
    "TAT-QA": 718 / 2,
    "FinanceMath": 200 / 4,
}


@pytest.fixture(params=AT_LEAST)
def sample(request, root):
    record = json.loads((root / "book/results/fresh/formats.json").read_text("utf-8"))
    return next(sample for sample in record["samples"] if sample["name"] == request.param)


def test_a_benchmark_keeps_what_its_record_says(sample, benchmarks):
    kept = perturb_dataset(FILES[sample["file"]].verified(benchmarks), fresh=0).kept
    assert kept == sample["kept"] >= AT_LEAST[sample["name"]]


def test_the_checked_answers_are_those_of_the_code(sample, benchmarks):
    path = FILES[sample["file"]].verified(benchmarks)
    rows = iter_rows(path, ["question", "answer"], or_else=signatures())
    questions = [one for row in rows for one in format_of(row, Columns()).questions()]
    same = []
    for item in sample["items"]:
        form = format_of(questions[item["row"]], Columns())
        new = {old: Fraction(value) for old, value in item["numbers"].items()}
        with suppress(Dropped):
            same.append(form.new_gold(form.problem.values | new) == item["answer"])
    assert all(same) and len(same) >= 48
    counted = [item["label"] for item in sample["items"] if item["label"] != "original wrong"]
    assert len(counted[:50]) - counted[:50].count("wrong") >= 48
