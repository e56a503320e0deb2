"Benchmarks' layouts: one reader of solutions behind them all, and a new one in one class."

import re

import pytest

from numeval_nb import perturb_dataset
from numeval_nb.data.formats.base import Format
from numeval_nb.data.formats.registry import FORMATS
from numeval_nb.solutions.checking import calculations_in
from numeval_nb.solutions.steps import read_formula, read_prose


def whole_numbers(text):
    return [int(n) for n in re.findall(r"\d+", text)]


class Riddles(Format):
    "All that a new format's file has to hold."

    signature = ("riddle", "working", "result")
    solution_column = "working"
    answer_column = "result"

    @property
    def texts(self):
        return {"riddle": self.row.text("riddle")}

    @property
    def gold(self):
        return self.row.text("result")

    def solution(self):
        return read_formula(self.row.text("working"), self.question)


@pytest.fixture
def riddles():
    FORMATS.insert(0, Riddles)  # its line in the registry
    yield [{"riddle": "Ida has 30 figs and eats 14.", "working": "30 - 14", "result": 16}]
    FORMATS.remove(Riddles)


def test_a_new_format_is_one_class_and_one_line(riddles):
    rows = perturb_dataset(riddles, fresh=3, variants=3).rows
    assert len(rows) == 3
    for row in rows:
        had, eaten = whole_numbers(row["riddle"])
        assert had > 1000 and (row["working"], row["result"]) == (f"{had} - {eaten}", had - eaten)


@pytest.mark.parametrize(
    "step",
    [
        r"$6 \times 14 = 84$",
        r"\[ \frac{6 \cdot 14}{1} = \boxed{84} \]",
        "6 crates x 14 melons/crate = 84 melons",
        "6 times 14 equals 84",
        "6(14) = 84",
        "1. **6 * 14** = <<6*14=84>>84",
    ],
)
def test_fresh_numbers_and_explain_read_the_same_steps(step):
    assert {found.stated for found in calculations_in(step) if found.is_right} == {84}
    assert [found.result.value for found in read_prose(step).steps] == [84]
    question = "Ida packs 6 crates with 14 melons in each. How many melons is that?"
    (row,) = perturb_dataset([{"question": question, "answer": f"{step}\n#### 84"}], fresh=3)
    crates, melons = whole_numbers(row["question"])
    assert row["answer"].endswith(f"#### {crates * melons}")
    assert {found.stated for found in calculations_in(row["answer"])} == {crates * melons}


def test_scaling_and_drawing_doubt_the_same_operand():
    question = "A quarter of 80 eggs crack. The rest sell for 20 cents each. How many cents?"
    rows = [
        {"question": question, "equation": "(80 - 20) * 20", "answer": 1200},
        {"question": "Ida has 30 figs, and Bo 8 more.", "equation": "30 + 30 + 8", "answer": 68},
    ]
    added = perturb_dataset(rows, "ADD(10)", inputs="question", equation="equation")
    assert [row["answer"] for row in added] == [40 + 40 + 18]
    assert added.reasons == perturb_dataset(rows, fresh=0).reasons
