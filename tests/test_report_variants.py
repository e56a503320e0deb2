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


def on_server(server, path, answer):
    """The findings on a model that gives `answer` to each prompt, with three variants."""
    server.answer = lambda request: saying(answer(request["messages"][-1]["content"]))
    (found,) = report("m", endpoint=server.url, only="yours", questions=path, variants=3)["models"]
    return found


def write_equations(path, count):
    """Sums of round numbers in MultiArith's layout, which has spaces around each question."""
    rows = [
        {
            "sQuestion": f" Ida picks {a} figs, and Bo picks 200 figs. How many figs in all? ",
            "lEquations": [f"X=({a}.0+200.0)"],
            "lSolutions": [a + 200.0],
        }
        for a in range(310, 310 + 10 * count, 10)
    ]
    path.write_text(json.dumps(rows))
    return path


def test_slips_are_not_taken_for_memory_where_the_solutions_are_equations(server, tmp_path):
    file = write_equations(tmp_path / "a.json", 30)

    def adds_only_round_numbers(prompt):
        a, b = map(int, re.findall(r"picks (\d+)", prompt))
        total = a + b if a % 10 == 0 and b == 200 else a + b + 7
        working = f"{a} + {b} = {total}. " if "step by step" in prompt else ""
        return f"{working}The answer is {total}."

    found = on_server(server, file, adds_only_round_numbers)
    assert found["memorisation"]["same_length"]["finding"] == "loss"
    assert "Slips of arithmetic" in found["memorisation"]["reason"]
    assert "memorised/yours" not in found["faults"]
    (found,) = report("m", endpoint=server.url, only="yours", questions=file, fresh=[0])["models"]
    assert found["faults"] == ["fresh/yours"]
    assert any("may be memory or slips" in line for line in found["summary"])


def test_a_variant_differs_from_its_original_only_in_its_numbers(tmp_path):
    file = write_equations(tmp_path / "a.json", 3)
    (found,) = report(solvers.picks, only="yours", questions=file, variants=3)["models"]
    wordings = {re.sub(r"\d+", "", mark["question"]) for mark in found["marks"]}
    assert len(found["marks"]) == 21 and len(wordings) == 1


def test_a_verdict_on_a_few_problems_does_not_blame_the_replies(tmp_path):
    file = write_equations(tmp_path / "a.json", 7)
    (found,) = report(solvers.picks, only="yours", questions=file, variants=3)["models"]
    assert found["memorisation"]["verdict"] == "cannot tell"
    assert found["memorisation"]["reason"].endswith(
        "10 problems with variants, and it was asked 7."
    )


def write_choices(path):
    """Problems in MathQA's layout. Returns the letter that is right for each."""
    letters = {}
    rows = []
    for n in range(30):
        a, b = 131 + 7 * n, 517 + 11 * n
        question = f"ida picks {a} figs , and bo picks {b} figs . how many figs is that in all ?"
        options = [f"{letter} ) {a + b + 20 * (k - n % 5)}" for k, letter in enumerate("abcde")]
        letters[question] = "abcde"[n % 5]
        row = {"Problem": question, "options": " , ".join(options), "correct": letters[question]}
        rows.append(row | {"annotated_formula": f"add({a}, {b})"})
    path.write_text(json.dumps(rows))
    return letters


def test_problems_with_options_tell_an_exact_model_from_a_memoriser(server, tmp_path):
    file = tmp_path / "a.json"
    letters = write_choices(file)

    def exact(prompt):
        (letter,) = re.findall(rf"(?m)^([A-E])\. {solvers.picks(prompt)}$", prompt)
        return letter

    found = on_server(server, file, exact)
    assert {mark["outcome"] for mark in found["marks"]} == {"right"}
    assert len(found["marks"]) == 30 * 7
    assert (found["memorisation"]["verdict"], found["faults"]) == ("neither", [])
    found = on_server(server, file, lambda p: letters.get(p.split("\n")[0], "a").upper())
    assert found["faults"] == ["memorised/yours"]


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
