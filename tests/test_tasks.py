"Tasks: adding one from outside, as a study does, and how their answers are scored."

from dataclasses import replace
from pathlib import Path

import pytest

from numeval_nb import number_match
from numeval_nb.core import Example, NumevalError, Prediction
from numeval_nb.data.choosing import choose_data
from numeval_nb.data.question_sets import QuestionSet
from numeval_nb.data.sources import SOURCES, SPLITS, Source, add_source, task_of
from numeval_nb.data.tasks import MWP, TASKS, Task, add_task
from numeval_nb.data.user_files import UserFile
from numeval_nb.data.word_problems.problems import problem
from numeval_nb.files.columns import Reading
from numeval_nb.models.mamet.prompts import ExpertConfig
from numeval_nb.runs.marking import mark, summarise
from numeval_nb.runs.runner import Runner
from numeval_nb.runs.specs import BaselineRef, EvaluationSpec
from numeval_nb.runs.store import Store
from numeval_nb.scoring.scorers import Numbers
from numeval_nb.studies.export import export, judged

PARITY = Task("parity", "Is it odd or even?", ("text",), ("odd", "even"), "a number")


def parities(split, paths):
    return [PARITY.example(f"{split}/{n}", [str(n)], "odd" if n % 2 else "even") for n in range(5)]


@pytest.fixture(autouse=True)
def forget_what_was_added():
    yield
    TASKS.pop("parity", None)
    SOURCES.pop("parities", None)


def add(task, read, standing="official"):
    add_task(task)
    add_source("parities", Source("parity", "0 to 4", standing, dict.fromkeys(SPLITS, ()), read))


def majority_record(folder):
    baseline = BaselineRef(baseline="majority", train=choose_data("parity", "train", folder))
    spec = EvaluationSpec(predictor=baseline, data=choose_data("parity", "test", folder))
    return Runner(Store(folder / "runs"), folder).evaluate(spec)


def test_an_added_task_is_chosen_loaded_and_scored(tmp_path):
    add(PARITY, parities)
    assert task_of("parity") == "parity"
    assert ExpertConfig(task="parity").to_task() is PARITY
    assert majority_record(tmp_path).metrics["accuracy"]["value"] == 60


def test_a_generated_source_is_used_only_where_it_is_allowed(tmp_path):
    add(PARITY, parities, "generated")
    assert choose_data("parity", "test", tmp_path, allow="generated").generated
    with pytest.raises(NumevalError, match="no source that is official or stand-in"):
        choose_data("parity", "test", tmp_path)


def test_an_added_task_is_scored_by_its_own_scorer(tmp_path):
    numeric = replace(PARITY, labels=(), scorer=Numbers(tolerance="1"))

    def numbers(split, paths):
        return [numeric.example(str(n), [str(n)], gold) for n, gold in enumerate("2239")]

    with pytest.raises(NumevalError, match="needs a scorer"):
        add_task(replace(PARITY, labels=()))
    add(numeric, numbers)
    assert majority_record(tmp_path).metrics["accuracy"]["value"] == 75


@pytest.mark.parametrize(
    ("question", "gold", "answer", "right"),
    [
        ("What is 0.1 plus 0.2?", "0.30000000000000004", "0.3", True),
        ("How many million people live there?", "2500000", "2.5", True),
        ("What is 1 divided by 3?", "0.33333", "0.3333", False),
    ],
)
def test_a_number_is_right_in_one_sense_everywhere(tmp_path, question, gold, answer, right):
    path = tmp_path / "sums.csv"
    others = "".join(f"What is {n}?,{n}\n" for n in range(20))
    path.write_text(f"question,answer\n{question},{gold}\n{others}")
    file = UserFile.named(str(path), [], Reading()).defined()
    (line,) = mark(file.task.scorer, file.examples()[:1], [Prediction("", "ok", answer)])
    assert line.right is right
    assert number_match(answer, gold, question) is right
    assert judged({"gold": gold, "prompt": question}, [answer])["exact_match"] == right


def test_exported_word_problems_keep_their_tolerance(tmp_path):
    datasets = pytest.importorskip("datasets")
    third = problem("a", "Share number0 among number1.", [1, 3], "/ number0 number1")
    export([(Path(), QuestionSet.of_task(MWP, [third]))], tmp_path / "set")
    (doc,) = datasets.load_from_disk(str(tmp_path / "set"))
    assert [judged(doc, [reply])["exact_match"] for reply in ("0.3333", "0.33")] == [1, 0]


@pytest.mark.parametrize("scorer", [MWP.scorer, Numbers()])
def test_the_label_of_a_misrouted_question_is_a_wrong_number(scorer):
    example = Example("a", "", {"text": "Take 2 from 3."}, "1", "- number1 number0")
    lines = mark(scorer, [example], [Prediction("a", "ok", "Option 1")])
    assert summarise(scorer, lines)["accuracy"]["value"] == 0
