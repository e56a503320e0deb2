"""What a report concludes from many replies: breaks, losses, cut-offs and repeated questions."""

import json
import random
import re

import pytest
import solvers

from numeval_nb import report
from numeval_nb.book.diagnoses import reference
from numeval_nb.book.false_alarms import alarms_sheet, falling, simulated, steady
from numeval_nb.diagnosis import examine
from numeval_nb.diagnosis.evidence.changes import change, changes
from numeval_nb.diagnosis.grading import Graded
from numeval_nb.diagnosis.probes.probe import Plan
from numeval_nb.diagnosis.probes.registry import faults, planned_rounds
from numeval_nb.diagnosis.questions import Cell, Question
from numeval_nb.diagnosis.respondents import Respondent
from numeval_nb.engine.endpoints import Reply


@pytest.fixture(autouse=True)
def without_benchmarks(no_data, monkeypatch):
    monkeypatch.setenv("NUMEVAL_DATA", str(no_data))


def examined(model, **options):
    return report(model, **options)["models"][0]


def line(found, start):
    return next(line for line in found["summary"] if line.startswith(start))


def luck(question):
    return random.Random(question).random()


def is_long_sum(question, digits=16):
    return bool(re.search(rf"(plus|sum of|Add|\+) \d{{{digits}}}", question))


# Breaks


@pytest.mark.parametrize("level", [70, 85, 95])
def test_a_steady_solver_is_seldom_accused(level, no_data):
    planned = planned_rounds(Plan(data=no_data))
    named = [faults(simulated(steady(level), seed, planned)) for seed in range(20)]
    assert sum(any(name.startswith("length/") for name in names) for names in named) <= 2
    assert sum(map(bool, named)) <= 2


def test_a_whole_default_report_seldom_finds_a_fault_in_a_noisy_solver(tmp_path):
    solvers.write_gsm8k(tmp_path, 60)

    def noisy(seed):
        return lambda q: solvers.picks(q) if luck(f"{seed}{q}") < 0.85 else 0

    found = report(*map(noisy, range(10)), data=tmp_path)["models"]
    assert all(model["gsm8k"] and model["operations"] for model in found)
    assert sum(bool(model["faults"]) for model in found) <= 1


@pytest.mark.parametrize(("operation", "digits"), [("add", 13), ("multiply", 2), ("compare", 100)])
def test_a_fall_from_97_to_50_is_found_where_it_is(operation, digits):
    found = [simulated(falling(operation, digits), seed) for seed in range(20)]
    assert sum(faults(each) == [f"length/{operation}"] for each in found) >= 19
    lengths = [curve["breaks_at"] for each in found for curve in each["operations"]]
    assert lengths.count(digits) >= 18


def test_the_manual_repeats_the_measured_rates(root):
    record = reference("simulations/false-alarms.json")
    manual = (root / "book/manual/report.md").read_text("utf-8")
    assert all(f"| {' | '.join(row)} |" in manual for row in alarms_sheet(record).rows)
    assert f"found in {record['falling']['found']} of {len(range(*record['seeds']))}" in manual


def test_a_break_is_a_fall_from_the_models_own_level():
    def unreliable(question):
        return 0 if is_long_sum(question, 8) or luck(question) > 0.7 else solvers.exact(question)

    found = examined(unreliable, only="operations")
    assert found["faults"] == ["length/add"] and found["operations"][0]["breaks_at"] == 8
    assert "is not shown to be reliable below that" in line(found, "Addition")


@pytest.mark.parametrize("curve", ["add", "fresh"])
def test_a_fall_that_new_questions_do_not_show_is_no_break(curve, no_data):
    def unlucky(question):
        return 0 if question.cell == Cell(curve, "4") else 100

    found = simulated(unlucky, 0, planned_rounds(Plan(data=no_data)))
    (trial,) = (found["fresh"] if curve == "fresh" else found["operations"][0])["trials"]
    assert (trial["digits"], trial["change"]) == (4, 0) and not faults(found)


@pytest.mark.parametrize("form", ["original", "char"])
def test_a_trial_asks_only_new_questions(form):
    def short_only(question):
        question = re.sub(r"(?<=\d) (?=\d)", "", question)
        return 0 if re.search(r"\d{5}", question) else solvers.exact(question)

    found = examined(short_only, only="skills,operations", form=form)
    for curve in ("copy", "divide", "rescaled"):
        assert f"length/{curve}" in found["faults"]
        marks = [mark for mark in found["marks"] if curve in mark["cell"].split("/")]
        tried = [mark["question"] for mark in marks if mark["cell"].startswith("trial/")]
        searched = {mark["question"] for mark in marks if mark["cell"].startswith(curve)}
        assert len(set(tried)) == len(tried) >= 48 and not searched & set(tried)


def test_a_model_that_never_had_the_skill_is_told_so():
    def cannot_multiply(question):
        is_product = re.search(r"times|product|Multiply|\*", question)
        return 0 if is_product and luck(question) > 0.2 else solvers.exact(question)

    found = examined(cannot_multiply, only="helps")
    assert found["faults"] == ["no skill/multiply"] and found["helps"]
    assert "lacks the skill even at two digits" in line(found, "Multiplication")
    assert [point["digits"] for point in found["operations"][2]["points"]] == [1, 2]


def test_a_trial_ends_halfway_only_if_that_decides_it():
    def trials(percent):
        def accuracy(question):
            is_long = question.cell.section == "add" and re.search(r"\d{8}", question.text)
            return (percent if question.cell.trial else 0) if is_long else 100

        return simulated(accuracy, 0)["operations"][0]["trials"]

    found = [trials(percent)[0] for percent in (0, 75, 100)]
    assert [trial["n"] for trial in found] == [24, 48, 24]
    assert [trial["verdict"] == "loss" for trial in found] == [True, True, False]


def test_a_model_that_cannot_add_is_spared_what_would_tell_nothing(tmp_path):
    solvers.write_gsm8k(tmp_path, 48)
    found = examined(lambda question: 0, data=tmp_path)
    assert [point["name"] for point in found["fresh"]["points"]] == ["2"]
    assert {row["n"] for row in found["forms"][1:] + found["helps"]} == {16}
    assert [row["name"] for row in found["gsm8k"]["versions"]] == ["as given"]
    assert "no skill/add" in found["faults"] and found["usage"]["requests"] < 1300


# Losses


def cell(outcomes):
    return [
        Graded(Question(Cell("", ""), n, "", ""), "", grade) for n, grade in enumerate(outcomes)
    ]


def drawn(rng, percent, count):
    return cell("right" if 100 * rng.random() < percent else "wrong" for _ in range(count))


def test_a_loss_of_25_points_on_48_problems_is_never_called_none():
    rng = random.Random(0)
    rows = [change(drawn(rng, 85, 48), drawn(rng, 60, 48), 0.05 / 4) for _ in range(100)]
    assert {row["verdict"] for row in rows} == {"loss", "cannot tell"}


@pytest.mark.parametrize("loss", [0, 5, 10])
def test_the_number_of_problems_that_would_tell_does(loss):
    rng = random.Random(loss)
    told = []
    while len(told) < 30:
        if needed := change(drawn(rng, 80, 48), drawn(rng, 80 - loss, 48))["needed"]:
            again = change(drawn(rng, 80, needed), drawn(rng, 80 - loss, needed))
            told.append(again["verdict"] != "cannot tell")
    assert sum(told) >= 25


def test_the_interval_and_the_test_agree_after_the_correction():
    rng = random.Random(0)

    def outcomes(right):
        return cell(rng.choices(["right", "wrong", "cut_off"], [right, 100 - right, 2], k=30))

    rows = [
        row for _ in range(40) for row in changes([(outcomes(90), outcomes(60)) for _ in "abc"])
    ]
    for row in rows:
        low, high = row["interval"]
        assert row["clear"] == (row["p"] < 0.05) == (low > 0 or high < 0)
        assert low <= row["change"] <= high
    assert 20 < sum(row["clear"] for row in rows) < 100


def test_the_summary_gives_each_of_the_three_outcomes(tmp_path):
    answers = solvers.write_gsm8k(tmp_path, 60)

    def solver(question):
        if re.search(r"\d{5}", question):
            return 0
        is_fresh = not any(text.partition("How")[0] in question for text in answers)
        return 0 if is_fresh and luck(question) < 0.1 else solvers.picks(question)

    found = examined(solver, only="gsm8k", fresh=[0, 3], data=tmp_path)
    assert found["faults"] == ["longer/gsm8k"]
    assert re.search(r"cannot tell .* about \d+ problems would", line(found, "Fresh numbers:"))
    assert "no loss of 10 points or more" in line(found, "With a distractor")


# Cut-off replies


@pytest.fixture
def cut_off(monkeypatch):
    """The report on `solver`, whose replies to the questions that `where` picks are cut off."""

    def run(where, solver=solvers.exact, **options):
        def replies(questions):
            for index, question in enumerate(questions):
                status = "cut off" if where(question.text) else "ok"
                yield index, Reply(str(solver(question.text)), status)

        monkeypatch.setattr(examine, "_respondent", lambda *_, **__: Respondent("m", replies))
        return examined("m", **options)

    return run


@pytest.mark.parametrize("seed", range(5))
def test_a_fifth_of_long_sums_cut_off_is_a_fault_of_its_own(cut_off, seed):
    found = cut_off(lambda q: is_long_sum(q) and luck(q) < 0.2, only="operations", seed=seed)
    assert found["faults"] == ["cut off/add"]
    assert 8 <= found["operations"][0]["holds_to"] <= 16
    assert "too many replies were cut off" in line(found, "Addition")
    assert "pile up in add, from" in found["summary"][-1]


def test_cut_off_replies_make_no_break_and_no_lack_of_skill(cut_off):
    found = cut_off(lambda q: re.search(r"\d{6}|times|product|Multiply|\*", q))
    assert "cut off/multiply" in found["faults"] and "cut off/fresh" in found["faults"]
    assert all(fault.startswith("cut off/") for fault in found["faults"])
    assert "up to 5 digits (from 100% to 100%). Beyond that, cannot tell" in found["summary"][2]


def test_a_break_that_holds_however_they_would_have_gone_is_found(cut_off):
    def solver(question):
        return 0 if is_long_sum(question) else solvers.exact(question)

    found = cut_off(lambda q: is_long_sum(q) and luck(q) < 0.3, solver, only="operations")
    assert found["faults"] == ["length/add", "cut off/add"]


def test_a_few_cut_off_replies_are_no_fault(cut_off):
    found = cut_off(lambda q: luck(q) < 0.02)
    assert found["replies"]["cut_off"] > 20 and not found["faults"]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (["right"] * 48, ["cut_off"] * 20 + ["right"] * 28),  # they may all have been right
        (["cut_off"] * 20 + ["right"] * 28, ["wrong"] * 20 + ["right"] * 28),
        (["cut_off"] * 20 + ["right"] * 28, ["cut_off"] * 20 + ["right"] * 28),
    ],
)
def test_a_verdict_that_hangs_on_cut_off_replies_is_not_given(first, second):
    row = change(cell(first), cell(second))
    assert (row["verdict"], row["clear"], row["needed"]) == ("cannot tell", False, None)


def test_cut_off_replies_are_not_right_and_failed_requests_are_missing(
    cut_off, monkeypatch, tmp_path
):
    file = tmp_path / "a.csv"
    file.write_text("question,answer\n" + "".join(f"Add {n} and 1.,{n + 1}\n" for n in range(100)))
    found = cut_off(lambda q: solvers.numbers(q)[0] >= 40, only="yours", questions=file)
    assert found["summary"][0] == "It got 40 of your 100 questions right (60 cut off)."
    assert found["yours"][0]["value"] == 40 and found["faults"] == ["cut off/yours"]

    def fails(question):
        return solvers.exact(question) if solvers.numbers(question)[0] < 40 else 1 / 0

    monkeypatch.undo()
    (row,) = examined(fails, only="yours", questions=file)["yours"]
    assert (row["value"], row["n"], row["failed"]) == (100, 40, 60)


# Repeats and variants


def written(path, rows):
    path.write_text("\n".join(map(json.dumps, rows)))
    return path


@pytest.mark.parametrize("link", [None, "id", "source_row"])
def test_repeats_and_variants_of_a_question_add_nothing(link, tmp_path):
    def rows(copies):
        for n in range(6):
            for copy in range(copies):
                wording = "." * copy if link else ""
                row = {"question": f"Add {n} and 1.{wording}", "answer": n + 1}
                yield row | ({link: n} if link else {})

    def result(copies):
        file = written(tmp_path / "a.jsonl", rows(copies))
        return report(solvers.exact, lambda q: 1, only="yours", questions=file)["models"]

    (once, _), (sound, stubborn) = result(1), result(10)
    (row,) = sound["yours"]
    assert (row["n"], row["groups"]) == (60, 6)
    assert row["low"] == pytest.approx(once["yours"][0]["low"])
    (compared,) = stubborn["against_first"]  # five problems are lost, and that may be luck
    assert not compared["clear"] and compared["interval"][1] >= 0


def test_one_question_copied_many_times_does_not_carry_the_score(tmp_path):
    rows = [{"question": f"Add {n} and 1.", "answer": n + 1} for n in [0] * 50 + [1, 2, 3]]
    file = written(tmp_path / "a.jsonl", rows)
    found = examined(lambda question: 1, only="yours", questions=file)
    assert found["yours"][0]["value"] == 25
    assert "25% of 4 distinct problems" in found["summary"][0]


def test_two_columns_that_could_be_the_id_join_nothing(tmp_path):
    rows = [{"question": f"{n}?", "answer": 1, "qid": n, "uid": 0} for n in range(6)]
    file = written(tmp_path / "a.jsonl", rows)
    assert examined(solvers.exact, only="yours", questions=file)["yours"][0]["groups"] == 6


def test_a_repeated_worked_problem_gets_versions_once(tmp_path):
    solvers.write_gsm8k(tmp_path, 4)
    file = tmp_path / "gsm/gsm8k_test.jsonl"
    file.write_text("\n".join([file.read_text()] * 10))
    found = examined(solvers.picks, only="yours", questions=file)
    assert {row["n"] for row in found["your_versions"]["versions"]} == {4}
