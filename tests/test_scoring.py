import json
from pathlib import Path

import pytest

from numeval_nb import Example, NumevalError, drop_score, extract_choice, number_match, score
from numeval_nb.data.choosing import choose_data
from numeval_nb.data.question_sets import read_questions
from numeval_nb.data.tasks import TASKS
from numeval_nb.files.reading import read_rows
from numeval_nb.scoring.baselines import TfIdf
from numeval_nb.scoring.metrics import Labelled, estimate

LINES = (Path(__file__).parent / "cases" / "scoring.jsonl").read_text("utf-8").split("\n")
CASES = [case for case in map(json.loads, filter(None, LINES)) if case["kind"] != "drop"]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["why"])
def test_case(case, tmp_path):
    if case["kind"] == "number":
        assert number_match(case["prediction"], case["gold"]) == case["em"]
    else:
        assert (extract_choice(case["prediction"], case["choices"]) == case["gold"]) == case["em"]
    (tmp_path / "one.jsonl").write_text(json.dumps(case))
    assert score(tmp_path / "one.jsonl", case["kind"]).value == 100 * case["em"]


@pytest.mark.parametrize(
    ("output", "choices", "expected"),
    [
        ("Answer: A\nOn reflection, the answer is B.", ["x", "y"], "y"),
        ("The answer is not neutral. Entailment.", ["entailment", "neutral"], "entailment"),
        ("Option 2: Maria", ["Tina", "Maria"], "Maria"),
        ("Option 1: Maria", ["Tina", "Maria"], None),
        ("A", ["B", "A"], "A"),
        ("(b)", ["x", "y"], "y"),
        ("It is 1.5", ["1", "5"], None),
    ],
)
def test_more_choices(output, choices, expected):
    assert extract_choice(output, choices) == expected


@pytest.mark.parametrize("gold", ["(4)", "4-", "#DIV/0!", "7,5", "1/0", "", "many"])
def test_a_gold_answer_that_could_be_misread_is_refused(gold):
    with pytest.raises(NumevalError, match="is not one number"):
        number_match("4", gold)


@pytest.mark.parametrize(
    "gold", ["-$1,200", "-1200.0 kg", "-1.2 thousand", "-1200%", -1200, -1.2e3]
)
def test_a_gold_answer_may_have_a_unit(gold):
    assert number_match("-1200", gold)


# The counts that these predictions' authors published.
@pytest.mark.parametrize(
    ("task", "name", "counts"),
    [("qqa", "qqa", [85, 87, 85, 85]), ("qnli", "stress", [1598, 1635, 1615, 1638])],
)
def test_accuracy_of_flan_t5(benchmarks, task, name, counts):
    examples = choose_data(task, "test", benchmarks).load(benchmarks)
    paths = sorted((benchmarks / "predictions" / "flan-t5").glob(f"{name}_*"))
    if not paths:
        pytest.skip("the data folder has no predictions/flan-t5")
    for path, count in zip(paths, counts, strict=True):
        answers = [TASKS[task].labels[int(row.text("preds"))] for row in read_rows(path, ["preds"])]
        outcomes = [Labelled(e.group, e.gold, a) for e, a in zip(examples, answers, strict=True)]
        accuracy = estimate([outcomes])
        assert accuracy.value == pytest.approx(100 * count / len(examples))
        assert accuracy.low < accuracy.value < accuracy.high


def test_a_bag_of_words_that_saw_one_label_gives_it():
    train = [Example(text, text, {"text": text}, "yes") for text in ("a cat", "a dog")]
    (prediction,) = TfIdf(train).predict({"q": {"text": "a hen"}})
    assert (prediction.answer, prediction.confidence) == ("yes", 1)


def test_a_question_with_a_fullwidth_gold_is_judged_as_a_number(tmp_path):
    (tmp_path / "a.csv").write_text("question,answer\nHow much?,－１，２００．５\n", "utf-8")
    questions = read_questions(tmp_path / "a.csv")
    assert (questions.metric, questions.examples[0].gold) == ("number", "-1200.5")
    assert drop_score("Answer: 1200 yards", "１，２００ yards").em


CLEAN = 'prediction,gold\n"It is 1,200, café",1200\nAnswer: 318,18\n7,7\n'


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n\r\n").encode(),
        CLEAN.replace("\n", "\r").encode(),
        b"Results\n\nGold ; PREDICTION\n1200;It is 1,200\n18;318\n;\n7; 7\n",
        b"id\tprediction\tgold\n1\t1,200\t1200\n2\t318\t18\n3\t7\t7",
        b'[{"Prediction": 1200, "gold": 1200.0}, {"prediction": null, "gold": 18},\n'
        b'{"prediction": "7", "gold": 7}]',
    ],
)
def test_a_file_in_another_dress_scores_the_same(content, tmp_path):
    (tmp_path / "outputs").write_bytes(content)
    scores = score(tmp_path / "outputs")
    assert (scores.n, scores.value) == (3, pytest.approx(200 / 3))
