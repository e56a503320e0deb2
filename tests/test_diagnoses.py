"""Models with planted faults are diagnosed rightly, and sound ones are accused of nothing."""

import json
import re

import pytest
import solvers

from numeval_nb import NumevalError, find_numerals, report


@pytest.fixture(autouse=True)
def without_benchmarks(no_data, monkeypatch):
    monkeypatch.setenv("NUMEVAL_DATA", str(no_data))


def examined(model, **options):
    return report(model, **{"rounds": 24} | options)["models"][0]


def test_dropped_carries_are_found_at_their_length():
    found = examined(solvers.drops_carries)
    assert found["faults"] == ["length/add"]
    addition, *others = found["operations"]
    assert (addition["holds_to"], addition["breaks_at"]) == (12, 13)
    assert addition["dropped_carries"] == addition["wrong"] > 10
    assert {curve["holds_to"] for curve in others} == {100}
    assert any("Addition: reliable up to 12 digits" in line for line in found["summary"])


@pytest.mark.parametrize(
    ("model", "fault"),
    [
        (solvers.compares_versions, "decimals as versions"),
        (solvers.uses_every_number, "distractor/word problems"),
    ],
)
def test_one_fault_gives_one_finding(model, fault):
    assert examined(model)["faults"] == [fault]


def test_an_exact_solver_gets_no_finding_and_a_noisy_one_seldom():
    found = examined(solvers.exact, rounds=48)
    assert found["replies"]["right"] == len(found["marks"]) and not found["helps"]
    assert not found["faults"]
    noisy = (examined(solvers.noisy(seed), seed=seed, rounds=16) for seed in range(20))
    assert sum(bool(found["faults"]) for found in noisy) <= 1


def helpful(found):
    return {
        (row["name"], row["on"]) for row in found["helps"] if row["clear"] and row["change"] > 0
    }


def test_the_remedy_that_works_is_named():
    commas = examined(solvers.reads_commas, only="helps")
    assert helpful(commas) == {("grouping commas", "calculations")}
    slips = examined(solvers.slips_in_its_working, only="Helps", template="Q: {question}")
    assert helpful(slips) == {("our interpreter doing its sums", "word problems")}


def test_memory_magnitude_and_distraction_are_told_apart(tmp_path):
    answers = solvers.write_gsm8k(tmp_path)

    def memorised(question):
        unchanged = (text for text in answers if text.partition("How")[0] in question)
        return answers.get(next(unchanged, None), 0)

    def adds_everything(question):
        return sum(numeral.value for numeral in find_numerals(question))

    def small_numbers_only(question):
        return 0 if re.search(r"\d{5}", question) else solvers.picks(question)

    def slips_on_what_is_new(question):
        a, b = map(int, re.findall(r"picks (\d+)", question))
        total = memorised(question) or a + b + 7
        return f"{a} + {b} = {total}. The answer is {total}."

    models = solvers.picks, memorised, adds_everything, small_numbers_only, slips_on_what_is_new
    found = report(*models, only="gsm8k", problems=30, data=tmp_path)["models"]
    assert [model["faults"] for model in found] == [
        [],
        ["memorised/gsm8k"],
        ["distractor/gsm8k"],
        ["longer/gsm8k"],
        ["fresh/gsm8k"],
    ]
    assert {row["value"] for row in found[4]["gsm8k"]["interpreter"]} == {100}
    assert set(found[4]["gsm8k"]["causes"]["fresh numbers"]) == {"slip"}
    assert {mark["cell"].partition("/")[0] for mark in found[0]["marks"]} == {"gsm8k"}


def test_your_worked_problems_get_versions_and_models_are_compared_on_them(tmp_path):
    answers = solvers.write_gsm8k(tmp_path)
    file = tmp_path / "gsm/gsm8k_test.jsonl"
    options = {"only": "yours", "questions": file, "problems": 20, "fresh": [0]}
    sound, memorised = report(solvers.picks, lambda q: answers.get(q, 0), **options)["models"]
    assert [row["right"] for row in sound["your_versions"]["versions"]] == [20, 20, 20]
    assert "memorised/yours" in memorised["faults"] and not sound["faults"]
    changes = {row["name"]: row["change"] for row in memorised["against_first"]}
    assert changes["your questions, as given"] == 0 > changes["your questions, fresh numbers"]


def test_your_questions_are_grouped_and_judged_within_a_tolerance(tmp_path):
    file = tmp_path / "a.csv"
    file.write_text("question,answer,Topic\na?,3.14,<pi>\nb?,1/3,thirds\nc?,3.2,<pi>\n")
    out = tmp_path / "a.html"
    options = {"only": "yours", "questions": file, "group_by": "topic", "out": out}
    replies = {"a?": 3.141, "b?": 0.333, "c?": 3.141}
    found = examined(replies.get, tolerance=0.01, **options)
    groups = {row["name"]: (row["right"], row["n"]) for row in found["your_groups"]}
    assert groups == {"<pi>": (1, 2), "thirds": (1, 1)} and "<pi>" not in out.read_text()
    assert found["summary"] == ["It got 2 of your 3 questions right."]
    assert examined(replies.get, **options)["yours"][0]["right"] == 0
    with pytest.raises(NumevalError, match=r"a\.csv.*no 'level' column"):
        examined(replies.get, **options | {"group_by": "level"})


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"only": "sums"}, "unknown part"),
        ({"only": "yours"}, "--questions"),
        ({"only": "gsm8k"}, "data fetch"),
        ({"fresh": [-1]}, "--fresh"),
        ({"tolerance": "1%"}, "a number like"),
    ],
)
def test_bad_settings_are_refused(options, cause):
    with pytest.raises(NumevalError, match=cause):
        report(solvers.exact, **options)


def test_a_local_model_ranks_choices_and_its_page_can_be_cited(tiny, tmp_path):
    file = tmp_path / "a.csv"
    file.write_text("question,choices,answer\nWhich?,B|A|12,12\nAnd now?,7|9,7\n")
    out = tmp_path / "a.html"
    found = examined(tiny.name, only="yours", questions=file, out=out)
    first, second = (mark["reply"] for mark in found["marks"])
    assert first in ("B", "A", "12") and second in ("7", "9") and "likelihood" in found["mode"]
    page = out.read_text()
    assert "Give only the answer." in found["prompts"]["brief"] and "{question}" in page
    assert found["run"]["environment"]["revision"] in page and "data-latex" in page
    assert json.loads(out.with_suffix(".json").read_text())["settings"]["only"] == ["yours"]
