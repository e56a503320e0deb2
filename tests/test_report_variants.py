"""One command says whether each model's score is memorised, and what asking costs."""

import json
import re

import pytest
import solvers
from mock_endpoint import GOLDS, question_in, refusing, saying

from numeval_nb import NumevalError, report
from numeval_nb.diagnosis.saving import open_report
from numeval_nb.diagnosis.views.page import page

USAGE = {"usage": {"prompt_tokens": 30, "completion_tokens": 4}}


@pytest.fixture
def three_models(server, numeval, tmp_path):
    """Runs the command on a memoriser, a model that is weak on long numbers, and an exact one."""
    known = solvers.write_gsm8k(tmp_path, 60)
    models = {
        "memoriser": lambda q: next((known[text] for text in known if text in q), 0),
        "weak": lambda q: 0 if re.search(r"\d{5}", q) else solvers.picks(q),
        "exact": solvers.picks,
    }

    def answer(request):
        status, body = saying(f"The answer is {models[request['model']](question_in(request))}.")
        return status, body | USAGE

    def run(*options):
        where = "--endpoint", server.url, "--data", tmp_path, "--out", tmp_path / "r.html"
        return numeval("report", *models, *where, *options)

    server.answer = answer
    return run


@pytest.mark.parametrize("source", ["gsm8k", "yours"])
def test_three_models_are_told_apart(source, three_models, server, tmp_path):
    file = ["--questions", tmp_path / "gsm/gsm8k_test.jsonl"] if source == "yours" else []
    status, out, _ = three_models("--only", source, "--variants", 2, *file)
    stored = open_report(tmp_path / "r.json")
    found = [model["memorisation"] for model in stored["models"]]
    assert [each["verdict"] for each in found] == ["memorised", "weak on long numbers", "neither"]
    assert [each["longer"]["right_in_every_variant"]["value"] for each in found] == [0, 0, 100]
    faults = [model["faults"] for model in stored["models"]]
    assert faults == [[f"memorised/{source}"], [f"longer/{source}"], []]
    assert status == 0 and out.count("Is the score memorised?") == 1
    shown = page(stored)
    assert shown.count("as-given-and-with-fresh-numbers.svg") == 1
    assert shown.index("Is the score memorised?") < shown.index("<h2>memoriser")
    for model in stored["models"]:
        sent = sum(request["model"] == model["model"] for request in server.requests)
        tokens = {"prompt_tokens": 30 * sent, "completion_tokens": 4 * sent}
        assert model["usage"] == {"requests": sent} | tokens


def test_a_problem_counts_once_however_many_variants_it_has(tmp_path):
    solvers.write_gsm8k(tmp_path, 20)
    missed = set()

    def misses_one_long_variant(question):
        first_time = re.search(r"\d{5}", question) and not missed
        missed.update([question] if first_time else [])
        return 0 if question in missed else solvers.picks(question)

    (found,) = report(
        misses_one_long_variant, only="gsm8k", problems=12, variants=5, data=tmp_path
    )["models"]
    test = found["memorisation"]
    assert (test["problems"], test["verdict"]) == (12, "cannot tell")
    assert test["longer"]["accuracy"]["value"] == pytest.approx(100 * 59 / 60)
    assert test["longer"]["right_in_every_variant"]["value"] == pytest.approx(100 * 11 / 12)


def test_no_verdict_rests_on_a_few_replies_when_the_others_failed(tmp_path):
    known = solvers.write_gsm8k(tmp_path, 60)
    answered = list(known)[:20]

    def solver(question):
        return known[question] / (question in answered) if question in known else 0

    (found,) = report(solver, only="gsm8k", problems=60, variants=2, data=tmp_path)["models"]
    assert found["memorisation"]["verdict"] == "cannot tell" and not found["faults"]


def test_variants_need_problems_that_can_have_them(tmp_path):
    with pytest.raises(NumevalError, match="--variants needs"):
        report(len, only="skills", variants=2)
    file = tmp_path / "a.csv"
    file.write_text("question,answer\nHow many legs has a cat?,4\n")
    with pytest.raises(NumevalError, match="none of your questions"):
        report(len, only="yours", questions=file, variants=2)


# What it costs


def test_a_dry_run_asks_and_writes_nothing(three_models, server, tmp_path):
    status, out, _ = three_models("--only", "gsm8k", "--variants", 5, "--dry-run", "--json")
    assert status == 0 and json.loads(out) == {"requests": 3 * 48 * 11}
    assert not server.requests and not list(tmp_path.glob("r.*"))


@pytest.mark.parametrize("model", [solvers.drops_carries, solvers.noisy(0, 0.3), len])
def test_a_report_asks_no_more_than_its_dry_run_said(model, no_data):
    options = {"rounds": 12, "data": no_data}
    (found,) = report(model, **options)["models"]
    assert 0 < found["usage"]["requests"] <= report(model, dry_run=True, **options)["requests"]


def test_the_limit_on_requests_is_shared_and_the_same_command_goes_on(three_models, server):
    options = "--only", "gsm8k", "--problems", 10, "--variants", 2, "--max-requests", 96, "--json"
    first = json.loads(three_models(*options)[1])["models"]
    assert len(server.requests) == 96
    assert {model["summary"][-1] for model in first} == {
        "Requests ran out after 30 of 50 questions."
    }
    second = json.loads(three_models(*options)[1])["models"]
    assert len(server.requests) <= 150 and {len(model["marks"]) for model in second} == {50}


def test_retries_count_against_the_limit(server, report_on_server):
    def needs_room(request):
        reason = "length" if request["max_tokens"] < 16_384 else "stop"
        return saying(GOLDS[question_in(request)], reason)

    server.answer = needs_room
    status, _, _ = report_on_server("--rounds", 4, "--max-requests", 70)
    assert status == 0 and len(server.requests) == 70
    server.answer = lambda request: refusing("Down.", 500)
    status, _, said = report_on_server("--rounds", 3, "--max-requests", 2)
    assert status == 2 and len(server.requests) == 72 and "--max-requests ran out" in said


def test_a_model_with_nothing_to_mend_is_asked_no_form_and_no_remedy(no_data):
    sound, flawed = report(solvers.exact, solvers.needs_e_digit, rounds=12, data=no_data)["models"]
    assert [row["name"] for row in sound["forms"]] == ["original"] and not sound["helps"]
    assert sound["summary"][4] == "Surface forms: not tried, as it gets 100% right in plain digits."
    assert len(flawed["forms"]) == 8 and flawed["helps"]
