"""`perturb --solutions`, and the numbers that move only as a last resort."""

import json
from math import gcd

import pytest
from test_fresh import final, numbers, problem

from numeval_nb import NumevalError, perturb_dataset

FIGS = "Ida and Bo have 46 figs, and Ida has 12 more than Bo. How many has Bo?"
ALGEBRA = problem(FIGS, "Let x be Bo's figs, so 2x + 12 = 46.", "x = 17")
PROGRAM = "total = 46\nlead = 12\nans = (total - lead) / 2"
WORKING = "Take off the lead: 46 - 12 = 34.\nHalf of that is 34 / 2 = 17."


@pytest.mark.parametrize(
    "cells",
    [
        {"generated": [PROGRAM], "answer": 17},
        {"code": PROGRAM},
        {"solution": PROGRAM},
        {"reply": f"Here is a program:\n```python\n{PROGRAM}\n```"},
        {"reply": f"<think>Is it 46 / 2 = 23?</think>{WORKING}\n#### 17"},
        {"responses": ["46 - 12 = 34", WORKING]},
        {"answer": f"{WORKING}\n#### 17"},
    ],
)
@pytest.mark.parametrize("fresh", [0, 3])
def test_another_solution_stands_in_for_algebra(cells, fresh):
    other = [{"question": f" {FIGS.upper()}\n"} | cells]
    rows = perturb_dataset([ALGEBRA], fresh=fresh, variants=3, solutions=other).rows
    assert len(rows) == 3
    for row in rows:
        total, lead = numbers(row["question"])
        assert final(row) == (total - lead) / 2 != 17
        assert total in numbers(row["answer"]) and "Let x" not in row["answer"]


def test_a_benchmark_with_only_answers_keeps_its_layout():
    other = [{"question": FIGS, "reply": WORKING}]
    (row,) = perturb_dataset([{"question": FIGS, "answer": 17}], fresh=1, solutions=other)
    total, lead = numbers(row["question"])
    assert row["answer"] == (total - lead) / 2


def test_a_solution_with_another_answer_is_not_used():
    with pytest.raises(NumevalError, match="uses algebra"):
        perturb_dataset([ALGEBRA], fresh=0, solutions=[{"question": FIGS, "code": "ans = 46 - 12"}])


def test_a_solution_that_is_right_by_luck_is_caught():
    question = "Ida has 2 red boxes and 2 blue ones, with 15 pens in each. How many pens is that?"
    lucky = problem(question, "<<2*2=4>>4 boxes hold <<4*15=60>>60 pens.")

    def are_right(rows):
        return [final(row) == sum(n[:2]) * n[2] for row in rows for n in [numbers(row["question"])]]

    assert not all(are_right(perturb_dataset([lucky], fresh=0, variants=5)))
    other = [{"question": question, "code": "ans = (2 + 2) * 15"}]
    assert are_right(perturb_dataset([lucky], fresh=0, variants=5, solutions=other)) == [True] * 5


def test_solutions_that_agree_on_no_number_drop_their_problem():
    given = problem("Ida has 2 red and 2 blue boxes. How many is that?", "<<2*2=4>>4")
    other = [{"question": given["question"], "code": "ans = 2 + 2"}]
    with pytest.raises(NumevalError, match="disagree"):
        perturb_dataset([given], fresh=0, solutions=other)


def test_solutions_that_agree_change_no_draw():
    given = [problem(FIGS, *WORKING.splitlines())]
    other = [{"question": FIGS, "code": PROGRAM}]
    alone = perturb_dataset(given, fresh=0, variants=4).rows
    assert perturb_dataset(given, fresh=0, variants=4, solutions=other).rows == alone


def test_no_program_stands_in_for_a_choice():
    question = "Which is more, 5 rows of 9 or 6 rows of 8?"
    given = problem(question, "<<5*9=45>>45", "<<6*8=48>>48")
    with pytest.raises(NumevalError, match="may choose"):
        perturb_dataset([given], fresh=0, solutions=[{"question": question, "code": "ans = 6 * 8"}])


@pytest.fixture
def files(tmp_path):
    rows = {
        "given": ALGEBRA,
        "programs": {"question": FIGS, "code": PROGRAM},
        "unrelated": {"question": "What is 3 and 4?", "reply": "3 + 4 = 7"},
        "empty": {"question": FIGS, "model": "big"},
        "nested": {"question": FIGS, "reply": {"text": WORKING}},
    }
    for name, row in rows.items():
        (tmp_path / f"{name}.jsonl").write_text(json.dumps(row))
    return {name: tmp_path / f"{name}.jsonl" for name in [*rows, "out", "missing"]}


def test_the_command_takes_several_files(numeval, files):
    others = ["--solutions", files["unrelated"], "--solutions", files["programs"]]
    status, out, _ = numeval(
        "perturb", files["given"], "--fresh", 0, "--out", files["out"], *others
    )
    assert status == 0 and "from 1 of 1 problems\n--solutions has 1 of" in out


@pytest.mark.parametrize(
    "name, option, cause",
    [
        ("unrelated", "--fresh=0", "none of its questions is in --solutions"),
        ("empty", "--fresh=0", "empty.jsonl, line 1"),
        ("nested", "--fresh=0", "nested.jsonl, line 1"),
        ("missing", "--fresh=0", "missing.jsonl"),
        ("programs", "--distract", "need --fresh"),
    ],
)
def test_bad_solutions_write_nothing(numeval, files, name, option, cause):
    options = option, "--solutions", files[name], "--out", files["out"]
    status, _, error = numeval("perturb", files["given"], *options)
    assert status == 2 and cause in error and not files["out"].exists()


SHARES = {
    "a percentage": (
        problem(
            "Of five dozen eggs, 25% crack. How many are whole?", "<<60*.25=15>>15", "60-15=45"
        ),
        lambda cracked: 60 - 60 * cracked / 100,
    ),
    "two parts of a whole": (
        problem(
            "Of five dozen eggs, 45% are brown and 50% are white. How many are brown or white?",
            "60 * 45% = 27",
            "60 * .5 = 30",
            "27 + 30 = 57",
        ),
        lambda brown, white: brown + white < 100 and 60 * (brown + white) / 100,
    ),
    "a fraction": (
        problem("Of five dozen eggs, 2/5 crack. How many crack?", "<<60*2/5=24>>24"),
        lambda above, below: gcd(int(above), int(below)) == 1 and 60 * above / below,
    ),
}


@pytest.mark.parametrize("case", SHARES)
def test_a_share_moves_where_nothing_else_can(case):
    given, solve = SHARES[case]
    for row in perturb_dataset([given], fresh=0, variants=8):
        assert final(row) == solve(*numbers(row["question"])) != final(given)
        assert final(row) < 60
    with pytest.raises(NumevalError, match="must stay"):
        perturb_dataset([given], fresh=1)


@pytest.mark.parametrize(
    "given",
    [
        problem("Of five dozen eggs, 10% crack. How many crack?", "<<60/10=6>>6"),
        problem("Of five dozen eggs, 1/2 crack. How many are whole?", "<<60*1/2=30>>30"),
        problem("Of five dozen eggs, 50% crack. How many are whole?", "<<60*.5=30>>30"),
    ],
)
def test_a_share_that_may_stand_for_another_number_stays(given):
    with pytest.raises(NumevalError, match="must stay"):
        perturb_dataset([given], fresh=0)
