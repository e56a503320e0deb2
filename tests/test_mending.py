"""From a report's faults to an adapter and a second report; and what TRL is given."""

import json
import re
import shlex
import shutil
from collections import Counter
from decimal import Decimal
from fractions import Fraction
from itertools import islice

import pytest
from hypothesis import given
from hypothesis import strategies as st
from solvers import exact, numbers

import numeval_nb
from numeval_nb.core import NumevalError
from numeval_nb.data.specs import DataSpec
from numeval_nb.data.tuning.solutions import with_solutions
from numeval_nb.data.tuning.working import working
from numeval_nb.data.user_files import UserFile
from numeval_nb.diagnosis.exercises import WORDINGS, Drill, exercises
from numeval_nb.diagnosis.questions import WORDINGS as ASKED
from numeval_nb.diagnosis.saving import open_report
from numeval_nb.engine.training.reinforcement import fresh_problems, number_reward
from numeval_nb.files.columns import Reading
from numeval_nb.numerals.programs import evaluate, read_infix
from numeval_nb.runs.store import Store

PENS = {"question": "Ana has 12 pens and buys 35. How many has she?", "answer": "12+35=47\n#### 47"}
RIDDLE = {"question": "How many legs has a spider?", "answer": "It has eight.\n#### 8"}


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def short_sums(question):
    """Exact, except that it cannot add numbers of four digits or more."""
    is_long_sum = re.search(r"plus|sum of|Add| \+ ", question) and max(numbers(question)) >= 1000
    return 1 if is_long_sum else exact(question)


@pytest.fixture(scope="module")
def first_report(tmp_path_factory):
    page = tmp_path_factory.mktemp("report") / "report.html"
    numeval_nb.report(short_sums, exact, only=["operations"], rounds=24, out=page)
    return page.with_suffix(".json")


def test_exercises_practise_the_break_and_repeat_no_question(first_report, numeval, tmp_path):
    status, printed, _ = numeval("exercises", first_report, "--out", tmp_path / "e.jsonl")
    assert status == 0 and printed.startswith("5,000 for length/add\n1,000 for operations to keep")
    rows = lines(tmp_path / "e.jsonl")
    kept = [row for row in rows if row["fault"] != "length/add"]
    wordings = {re.sub(r"\d+", "{}", row["question"]) for row in kept}
    assert {name for name in WORDINGS if WORDINGS[name][0] in wordings} == set(WORDINGS) - {"add"}
    rows = [row for row in rows if row["fault"] == "length/add"]
    assert all(sum(numbers(row["question"])) == int(row["answer"]) for row in rows)
    lengths = Counter(len(str(max(numbers(row["question"])))) for row in rows)
    assert lengths == dict.fromkeys([3, 4, 5, 6], 1250)
    assert sum(bool(row["solution"]) for row in rows) == 1252
    marks = json.loads(first_report.read_text())["models"][0]["marks"]
    asked = {tuple(sorted(numbers(mark["question"]))) for mark in marks}
    practised = {tuple(sorted(numbers(row["question"]))) for row in rows}
    assert len(practised) == 5000 and not asked & practised
    assert all(not set(WORDINGS[name]) & set(ASKED[name]) for name in ASKED)


def test_a_small_drill_avoids_what_was_asked_and_runs_out():
    asked = {(Decimal(n),) for n in range(2, 7)}
    rows = list(exercises([Drill("", "copy", 1)], asked))
    assert sorted(row["answer"] for row in rows) == ["7", "8", "9"]


@pytest.mark.parametrize(
    ("options", "error"),
    [
        (["--model", "exact"], "no fault of arithmetic in exact"),
        (["--model", "other"], "choose from: short_sums, exact"),
        (["--out", "e.csv"], "must end in .jsonl"),
    ],
)
def test_exercises_are_refused_with_the_cause(first_report, numeval, options, error):
    status, _, said = numeval("exercises", first_report, *options)
    assert status == 2 and error in said


OPERATORS = {
    "add": sum,
    "subtract": lambda pair: max(pair, key=abs) - min(pair, key=abs),
    "multiply": lambda pair: pair[0] * pair[1],
    "divide": lambda pair: max(pair) / min(pair),
    "compare": max,
    "copy": max,
}
DRILLS = [Drill("", name, digits) for name in OPERATORS for digits in (2, 5, 40)]
DRILLS += [Drill("", op, 3, Decimal(x)) for op in ("add", "subtract") for x in ("0.1", -1, 1000)]
DRILLS += [Drill("", "compare", 4, Decimal("0.01"))]


@pytest.mark.parametrize("drill", DRILLS, ids=lambda d: f"{d.operation}-{d.digits}-{d.scale}")
def test_every_answer_and_every_step_is_right(drill):
    for row in islice(exercises([drill]), 24):
        given = [Fraction(n) for n in re.findall(r"-?\d+(?:\.\d+)?", row["question"])]
        assert OPERATORS[drill.operation](given) == Fraction(row["answer"])
        assert number_reward([row["messages"]], [row["answer"]]) == [1]
        for left, right in re.findall(
            r"(\d+(?: [-+*] -?\d+(?:\.\d+)?)+) = (-?\d+(?:\.\d+)?)", row["solution"]
        ):
            assert evaluate(read_infix(left), {}) == Fraction(right)


@given(st.integers(1, 10**9), st.integers(1, 10**9))
def test_the_columns_spell_the_result(a, b):
    differences = re.findall(r"= (\d)", working("subtract", a + b, b))
    assert int("".join(reversed(differences))) == a
    *totals, last = re.findall(r"= (\d+)", working("add", a, b))
    assert int(last + "".join(total[-1] for total in reversed(totals))) == a + b


@pytest.fixture
def page(root, tiny, tmp_path, monkeypatch):
    """The manual's page, for the tiny model, in a folder with the samples."""
    shutil.copytree(root / "book" / "manual" / "samples", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    text = (root / "book" / "manual" / "mend.md").read_text("utf-8")
    return text.replace("HuggingFaceTB/SmolLM2-135M-Instruct", tiny.name)


def test_the_manuals_figures_are_the_records(page):
    base, mended = open_report(Store().folder / "reports/mended.json.gz")["models"]

    def state(curve):
        if curve["breaks_at"]:
            return f"breaks at {curve['breaks_at']} digits"
        return "lacks the skill" if curve["lacks_skill"] else "no break confirmed"

    curves = zip(base["operations"], mended["operations"], strict=True)
    recorded = [(state(old), state(new)) for old, new in curves if old["name"] != "compare"]
    assert re.findall(r"(?m)^\| [A-Z]\w+ \| ([a-z].+) \| (.+) \|$", page) == recorded
    clear = {row["name"]: row["change"] > 0 for row in mended["against_first"] if row["clear"]}
    assert clear == {"comparison": True, "arithmetic": True}


def test_the_manuals_commands_run(page, first_report, numeval, tiny_profile, no_data, tmp_path):
    briefly = {
        "report": ["--only", "skills", "--rounds", 1, "--max-new-tokens", 2, "--data", no_data],
        "exercises": ["--rows", 16],
        "train": ["--epochs", 3, "--profile", tiny_profile, "--data", no_data],
    }
    for command in map(shlex.split, re.findall(r"^numeval (.+)", page, re.M)):
        if command[0] == "exercises":  # random weights show no break, so we borrow one
            shutil.copy(first_report, "report.json")
        status, printed, error = numeval(*command, *briefly[command[0]])
        assert status == 0, (command, error)
        assert ("mended minus" in printed) == ("after.html" in command)
    base, mended = json.loads((tmp_path / "after.json").read_text())["models"]
    assert mended["prompts"] == base["prompts"] and mended["against_first"]
    trainings = [json.loads(path.read_text()) for path in tmp_path.glob("runs/*/run.json")]
    (fresh,) = (record for record in trainings if "fresh numbers" in record["data"])
    assert fresh["examples"] == fresh["metrics"]["rows"] == 9


@pytest.mark.filterwarnings("ignore")  # TRL's
def test_grpo_takes_the_reward_and_the_stream_as_they_are(page, monkeypatch):
    for name, value in {"number_reward": number_reward, "fresh_problems": fresh_problems}.items():
        monkeypatch.setattr(numeval_nb, name, value, raising=False)
    (example,) = re.findall(r"```python\n(.*?)```", page, re.S)
    names = {}
    exec(example, names)
    state = names["trainer"].state
    assert state.global_step == 2
    assert 0 <= state.log_history[-1]["rewards/number_reward/mean"] <= 1


@pytest.mark.filterwarnings("ignore")
def test_sft_takes_the_exercises_as_they_are(first_report, numeval, tiny, tmp_path):
    from datasets import Dataset
    from trl import SFTConfig, SFTTrainer

    numeval("exercises", first_report, "--out", tmp_path / "e.jsonl", "--rows", 8)
    rows = lines(tmp_path / "e.jsonl")
    options = SFTConfig(tmp_path / "sft", bf16=False)
    trainer = SFTTrainer(tiny.name, options, train_dataset=Dataset.from_list(rows))
    text = trainer.processing_class.decode(trainer.train_dataset[0]["input_ids"])
    assert all(message["content"] in text for message in rows[0]["messages"])


def said(content, role="assistant"):
    return {"role": role, "content": content}


@pytest.mark.parametrize(
    ("completion", "gold", "reward"),
    [
        ("So it is $1,200.", "1200", 1),
        ([said(r"\boxed{0.5}")], 0.5, 1),
        ([said("It is 18.")], "9 * 2 = 18\n#### 18", 1),
        ([said([{"type": "text", "text": "It is 7."}])], 7, 1),
        ([said("It is 6."), said("7", "tool")], 7, 0),
        ([said(None)], 7, 0),
        ("<think>Perhaps 7", 7, 0),
        ("It is 7 or 8.", 7, 0),
        ("9" * 5000, 7, 0),
        ("", 7, 0),
    ],
)
def test_the_reward(completion, gold, reward):
    assert number_reward(completions=[completion], answer=[gold], prompts=["?"]) == [reward]


@pytest.mark.parametrize("arguments", [("7", "7"), (["7"], [7, 8]), (["7"], ["seven or so"])])
def test_a_reward_that_cannot_be_given_is_an_error(arguments):
    with pytest.raises(NumevalError):
        number_reward(*arguments)


def test_the_stream_never_repeats_and_ends_when_it_must():
    rows = list(fresh_problems([PENS, RIDDLE], fresh=[0, 2]).take(40))
    questions = [row["prompt"][-1]["content"] for row in rows]
    assert len({*questions, PENS["question"]}) == 41
    assert [str(sum(numbers(question))) for question in questions] == [r["answer"] for r in rows]
    assert [len(str(min(numbers(question)))) for question in questions[:4]] == [2, 4, 2, 4]
    assert list(fresh_problems([PENS, RIDDLE], fresh=[0, 2], seed=1).take(40)) != rows
    small = {"question": "Ana has 3 pens and buys 4. How many?", "answer": "3+4=7\n#### 7"}
    assert 5 < len(list(fresh_problems([small]))) < 81
    with pytest.raises(NumevalError, match="no row can be given fresh numbers"):
        list(fresh_problems([RIDDLE]))


def test_each_epoch_has_new_numbers_and_no_problem_is_lost(tmp_path):
    path = tmp_path / "pens.jsonl"
    path.write_text(f"{json.dumps(PENS)}\n{json.dumps(RIDDLE)}\n")
    given = DataSpec.of(
        with_solutions(UserFile.named(str(path), [], Reading()).defined()), "train", worked=True
    )
    *drawn, riddle = given.model_copy(update={"fresh": (1,), "draws": 5}).load(tmp_path)
    assert (riddle.gold, riddle.solution) == ("8", "It has eight.")
    assert len({example.inputs["text"] for example in drawn}) == 5
    for example in drawn:
        a, b = numbers(example.inputs["text"])
        assert (example.solution, example.gold) == (f"{a}+{b}={a + b}", str(a + b)) and a > 99


@pytest.mark.parametrize(
    ("task", "fresh", "error"),
    [
        ("parcels.csv", "0", "an expert of your own that writes numbers"),
        ("qnli", "0", "a file of yours"),
        ("word-problems.jsonl", "one", "numbers of digits"),
        ("word-problems.jsonl", "101", "must be from 0 to"),
    ],
)
def test_fresh_is_refused_with_the_cause(page, numeval, tiny_profile, task, fresh, error):
    status, _, said = numeval("train", task, "--fresh", fresh, "--profile", tiny_profile)
    assert status == 2 and error in said
