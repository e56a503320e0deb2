"""`score --explain`: why replies are wrong, and the figures that the manual gives for it."""

import gzip
import json

import pytest

from numeval_nb import number_match
from numeval_nb.scoring.replies.statements import answering_text
from numeval_nb.solutions.causes import Cause, cause_of
from numeval_nb.solutions.checking import calculations_in

QUESTION = "Ida packs 6 crates with 145 melons in each, and sells 70. How many are left?"
REPLIES = [
    "6 * 145 = 870, and 870 - 70 = 800.",
    "6 * 145 = <<6*145=860>>860 melons\n860 - 70 = 790\n#### 790",
    "6 * 154 = 924, and 924 - 70 = 854.",
    r"\[6 \times 145 + 70 = \boxed{940}\]",
    "I do not know.",
    "<think>6 * 145 = 870, so",
    "940",
]


@pytest.fixture
def answers(tmp_path):
    rows = [{"question": QUESTION, "prediction": reply, "gold": "800"} for reply in REPLIES]
    path = tmp_path / "answers.jsonl"
    path.write_text("\n".join(map(json.dumps, rows)))
    return path


def test_each_kind_is_told_apart_and_the_score_is_unchanged(numeval, answers):
    plain = json.loads(numeval("score", answers, "--json")[1])
    explained = json.loads(numeval("score", answers, "--explain", "--json")[1])
    assert plain.items() <= explained.items()
    kinds = ["slip", "miscopied", "plan", "no_answer", "cut_off", "cannot_tell"]
    assert [(wrong["row"], wrong["kind"]) for wrong in explained["wrong"]] == [*enumerate(kinds, 1)]
    assert explained["kinds"] == dict.fromkeys(kinds, 1)
    assert explained["right_if_corrected"] == 1
    assert explained["value_if_corrected"] == pytest.approx(200 / 7)


def test_the_text_marks_the_first_wrong_step(numeval, answers):
    printed = " ".join(numeval("score", answers, "--explain")[1].split())
    assert "1 slip of arithmetic 6*145 = 860 870" in printed
    assert "1 more would be right" in printed


def test_only_numbers_are_explained(numeval, answers):
    status, _, error = numeval("score", answers, "--explain", "--metric", "drop")
    assert status != 0
    assert "--metric number" in error


def test_a_gold_answer_is_read_with_the_files_decimal_mark(numeval, tmp_path):
    path = tmp_path / "answers.csv"
    path.write_text("prediction;gold\n3 / 2 = 1.5;1,5\n3 / 2 = 2.5;1,5\n")
    explained = json.loads(numeval("score", path, "--explain", "--decimal", ",", "--json")[1])
    assert [(wrong["row"], wrong["right_if_corrected"]) for wrong in explained["wrong"]] == [
        (1, True)
    ]


@pytest.mark.parametrize(
    "working",
    [
        "100 / 3 = 33.33",
        "22 / 7 ≈ 3.1",
        "0.5 - 0.4 = 0.09999999999999998",
        "2 hours + 30 minutes = 150 minutes",
        "3 * 50 cents = $1.50",
        "15 / 60 = 25%",
        "$200 + 10% = $220",
        "2x + 3 - 1 = 10",
        "5 + 5 = 10 / 2 = 5 + 1 = 6",
        "9:30 + 2 = 11:30",
    ],
)
def test_loose_notation_is_no_slip(working):
    assert cause_of(f"{working}\n#### 7", "8").kind in ("plan", "cannot_tell")


def test_a_slip_in_a_wrong_plan_is_not_counted_as_right_if_corrected():
    cause = cause_of("6 * 145 = 860, and 860 + 70 = 930.", "800", QUESTION)
    assert (cause.kind, cause.right_if_corrected) == ("slip", False)


def test_an_answer_that_its_working_does_not_give_is_miscopied():
    cause = cause_of("6 * 145 - 70 = 800\n#### 880", "800", QUESTION)
    assert cause == Cause("miscopied", "the answer 880", "800")


@pytest.mark.parametrize("working", ["1 / (2 - 2) = 3", "9^9^9^9 = 1", "1e999 * 1e999 = 2"])
def test_what_cannot_be_calculated_is_not_judged(working):
    assert cause_of(f"{working}\n#### 7", "8") == Cause("cannot_tell")


@pytest.fixture
def published(benchmarks):
    files = {}
    for path in (benchmarks / "replies").glob("*.jsonl.gz"):
        with gzip.open(path) as lines:
            files[path.name] = list(map(json.loads, lines))
    return files


@pytest.fixture
def manual(root):
    return " ".join((root / "book/manual/explain.md").read_text("utf-8").split())


def test_the_manual_gives_the_agreement_with_the_labels(root, published, manual):
    record = json.loads((root / "book/results/explain/labels.json").read_text("utf-8"))
    agreed = []
    disagreed = []
    for labelled in record["replies"]:
        row = published[labelled["file"]][labelled["row"]]
        kind = cause_of(row["reply"], row["gold"], row["question"]).kind
        (agreed if kind == labelled["label"] else disagreed).append(kind)
    total = len(record["replies"])
    assert f"{total} wrong replies, the kind agrees with the label in {len(agreed)}." in manual
    assert f"In {agreed.count('cannot_tell')} of those agreements" in manual
    unsure = disagreed.count("cannot_tell")
    assert f'{len(disagreed)} disagreements, the rules say "cannot tell" in {unsure}.' in manual


def test_the_manual_gives_the_right_replies_accused_of_a_slip(published, manual):
    odd = [row for rows in published.values() for row in rows[1::2]]
    right = [row for row in odd if number_match(row["reply"], row["gold"], row["question"])]
    workings = (answering_text(row["reply"], row["question"]) for row in right)
    accused = sum(any(not step.is_right for step in calculations_in(text)) for text in workings)
    share = accused / len(right)
    assert (
        f"{len(right):,} right replies, the check finds a slip in {accused} ({share:.1%})" in manual
    )
