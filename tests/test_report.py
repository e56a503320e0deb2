"""The report, on models whose faults we know."""

import json
import re
from decimal import Context
from html import escape
from pathlib import Path

import pytest
from conftest import rounded
from solvers import exact, needs_e_digit
from transformers import AutoConfig, AutoModelForSeq2SeqLM, AutoTokenizer

from numeval_nb import NumevalError, report
from numeval_nb.diagnosis.grading import Gradebook, Graded, grade
from numeval_nb.diagnosis.probes.probe import Plan
from numeval_nb.diagnosis.probes.registry import asked_by, faults, findings, measure
from numeval_nb.diagnosis.questions import Cell, Question
from numeval_nb.diagnosis.saving import FORMAT, open_report
from numeval_nb.diagnosis.views.page import page
from numeval_nb.diagnosis.views.sentences import summary
from numeval_nb.engine.endpoints import Reply
from numeval_nb.runs.store import Store


@pytest.fixture(autouse=True)
def without_benchmarks(no_data, monkeypatch):
    monkeypatch.setenv("NUMEVAL_DATA", str(no_data))


def up_to_four_digits(question):
    return 0 if re.search(r"\d{5}", question) else exact(question)


def three_significant(question):
    answer = exact(question)
    return (
        f"{Context(prec=3).create_decimal(answer):f}"
        if "Premise" not in question and answer
        else answer
    )


def no_signs(question):
    return exact(re.sub(r"-(?=\d)", "", question))


@pytest.mark.parametrize(
    ("model", "rescaled", "fresh"),
    [(exact, None, None), (up_to_four_digits, 5, 5), (three_significant, None, 4)],
)
def test_a_known_fault_is_found_where_it_is(model, rescaled, fresh):
    (found,) = report(model, only="skills")["models"]
    assert (found["rescaled"]["breaks_at"], found["fresh"]["breaks_at"]) == (rescaled, fresh)
    assert ("no break" in found["summary"][2]) == (fresh is None)
    assert bool(found["failures"]) == bool(fresh) and "helps most" not in found["summary"][4]


def test_signs_forms_and_models_are_compared(tmp_path):
    first, second = report(no_signs, needs_e_digit, rounds=24, out=tmp_path / "a.html")["models"]
    assert first["summary"][3].startswith("It is significantly worse with negatives. Decimals")
    assert second["summary"][4] == "The e-digit form helps most, by 100 points."
    gains = {row["name"]: (row["change"], row["clear"]) for row in second["against_first"]}
    assert gains["comparison"] == (-100, True) and gains["passages"] == (-100, True)
    assert first["skills"][2]["right"] == second["skills"][2]["wrong"] == 24
    assert json.loads((tmp_path / "a.json").read_text())["models"][1] == second
    assert not re.search('<script|(src|href)="(?!data:)', (tmp_path / "a.html").read_text())
    (tuned,) = report(needs_e_digit, form="e-digit", rounds=4, only="skills")["models"]
    assert tuned["skills"][0]["value"] == 100


def test_benchmarks_are_added_when_they_are_there(request, monkeypatch):
    monkeypatch.undo()
    found = report(len, rounds=3, only="benchmarks", data=request.getfixturevalue("benchmarks"))[
        "models"
    ][0]
    names = "Stress Test", "SVAMP", "DROP", "DROP FACTOR(100)"
    assert {row["name"]: row["n"] for row in found["benchmarks"]} == dict.fromkeys(names, 3)


KEY = "a-key-for-this-test"


def test_failed_questions_are_left_out_and_time_stops_the_rest():
    def flaky(question):
        if "minus" in question:
            raise OSError(KEY)
        return exact(question)

    result = report(flaky, rounds=2, only="skills")
    point = result["models"][0]["fresh"]["points"][0]
    assert (point["value"], point["n"], point["failed"]) == (100, 1, 1)
    (hurried,) = report(exact, minutes=1e-9)["models"]
    assert hurried["rounds"] == 1 and hurried["unasked"]["skills"] == 47 * 6
    assert KEY not in json.dumps(result)


def test_every_kind_of_folder_is_examined(tiny, encoder, trained, tmp_path):
    with pytest.raises(NumevalError, match="a generative model"):
        report(encoder.name)
    tokenizer = AutoTokenizer.from_pretrained(tiny.name)
    sizes = {"d_model": 16, "d_ff": 16, "d_kv": 4, "num_layers": 1, "num_heads": 2}
    config = AutoConfig.for_model(
        "t5", vocab_size=len(tokenizer), decoder_start_token_id=0, **sizes
    )
    for part in (tokenizer, AutoModelForSeq2SeqLM.from_config(config)):
        part.save_pretrained(tmp_path / "t5")
    models = tiny.name, trained / "system/qp", tmp_path / "t5", trained / "system"
    options = {"rounds": 1, "max_new_tokens": 3, "out": tmp_path / "r.html"}
    base, adapter, t5, system = report(*models, **options)["models"]
    replies = [[mark["reply"] for mark in own["marks"]] for own in (base, adapter, t5)]
    assert replies[0] != replies[1] and len(set(map(len, replies))) == 1 and base["tokenizer"]
    assert [row["name"] for row in system["skills"]] == ["inference"]
    assert system["summary"][4] == "Surface forms: not supported."
    assert "They answer in different ways" in (tmp_path / "r.html").read_text()


def test_a_model_that_gets_nothing_right_is_cleared_of_nothing():
    lines = report(lambda question: 0, rounds=12)["models"][0]["summary"]
    assert all("cannot tell" in line for line in lines[1:7])
    assert not any("reliable up to" in line or "no loss" in line for line in lines)


def test_a_model_that_seldom_adds_rightly_is_not_said_to_be_steady():
    def seldom(question):
        return exact(question) if "plus" in question or "minus" in question else 0

    lines = report(seldom, only="skills")["models"][0]["summary"]
    assert all("cannot tell" in line for line in lines[1:4])


def test_too_few_rounds_cannot_tell():
    lines = report(exact, rounds=4)["models"][0]["summary"]
    assert lines and all("too few replies were usable" in line for line in lines)


@pytest.mark.parametrize("name", ["exp.json", "exp.html", "exp.replies.jsonl"])
def test_a_users_file_is_never_written_over(name, tmp_path):
    content = '{"format": 1, "settings": {"lr": 0.1}, "models": [{"model": "gpt2"}]}\n'
    (tmp_path / name).write_text(content)
    with pytest.raises(NumevalError, match=f"{name}: already exists"):
        report(exact, out=tmp_path / "exp.html")
    assert [path.read_text() for path in tmp_path.iterdir()] == [content]


def test_a_second_models_report_moves_the_first_aside(tmp_path, capsys):
    out = tmp_path / "report.html"
    report(exact, rounds=1, out=out)
    report(exact, rounds=2, out=out)  # it has all that the first had
    assert not (tmp_path / "report.earlier").exists()
    before = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    report(no_signs, rounds=1, out=out)
    report(needs_e_digit, rounds=1, out=out)
    assert {p.name: p.read_bytes() for p in (tmp_path / "report.earlier/1").iterdir()} == before
    assert "no_signs" in (tmp_path / "report.earlier/2/report.html").read_text()
    assert "needs_e_digit" in out.read_text() and "report.earlier/2" in capsys.readouterr().err


def asked_from(path: Path, content: str, replies):
    """The report on a model that gives `replies` in turn to the questions of a file."""
    path.write_text(content)
    left = iter(replies)
    result = report(lambda q: next(left) if "Q:" in q else 0, rounds=1, questions=path)
    marks = [mark for mark in result["models"][0]["marks"] if mark["cell"] == "yours/as given"]
    return result["judging"], [m["question"] for m in marks], [m["outcome"] for m in marks]


@pytest.mark.parametrize("column", ["answer", "label"])
@pytest.mark.parametrize("copies", [1, 10])
def test_each_row_is_judged_by_its_own_kind(column, copies, tmp_path):
    rows = {
        "1200": "It is $1,200.",
        "Paris": "The answer is Paris.",
        "1/2": "0.5",
        "yes": "Yes, so.",
    }
    texts = [f"Q: {'abcdefghij'[n]}{'wxyz'[k]}?" for n in range(copies) for k in range(4)]
    lines = [f"{text},{gold}" for text, gold in zip(texts, [*rows] * copies, strict=True)]
    content = "\n".join([f"question,{column}", *lines])
    judging, prompts, outcomes = asked_from(tmp_path / "a.csv", content, [*rows.values()] * copies)
    assert prompts == texts and set(outcomes) == {"right"}
    assert f"{2 * copies} as numbers, {copies} as text (the first is {tmp_path}" in judging


def test_labels_are_listed_only_where_a_file_classifies(tmp_path):
    rows = "".join(f"Q: {n} kg,{'heavy' if n > 3 else 'light'}\n" for n in range(8))
    judging, prompts, _ = asked_from(tmp_path / "a.csv", f"text,label\n{rows}", "a" * 8)
    assert prompts[0] == "Q: 0 kg\nAnswer one of: heavy, light." and "lists heavy, light" in judging
    assert asked_from(tmp_path / "a.csv", f"text,answer\n{rows}", "a" * 8)[1][0] == "Q: 0 kg"


@pytest.mark.parametrize(
    ("header", "choices", "gold"),
    [
        ("choices", "7|12|5", "A"),
        ("choices", '"[7, 12, 5]"', "7"),
        ("choices", "\"['7', '12', '5']\"", "(a)"),
        ("options", "A) 7|B) 12|C) 5", "0"),
        ("A,B,C", "7,12,5", "A"),
        ("option_a,option_b,option_c", "7,12,5", "Option 1"),
    ],
)
def test_choices_are_shown(header, choices, gold, tmp_path):
    rows = [f"Q: 3 plus 4{mark},{choices},{gold}" for mark in "?.!"]
    content = "\n".join([f"question,{header},answer", *rows])
    _, prompts, outcomes = asked_from(tmp_path / "a.csv", content, ["**A**", "It is 7.", "B"])
    assert prompts[0] == "Q: 3 plus 4?\nA. 7\nB. 12\nC. 5"
    assert outcomes == ["right", "right", "wrong"]


def graded_again(mark):
    """A stored reply, with what its record says of its question."""
    match mark["cell"].split("/"):
        case ["trial", section, side, name]:
            cell = Cell(section, name, side)
        case [section, name]:
            cell = Cell(section, name)
    question = Question(cell, mark["round"], mark["question"], mark["gold"], chance=mark["chance"])
    return Graded(question, mark["reply"], mark["outcome"], mark["redone"], mark["cause"])


def test_the_reference_reports_say_what_their_replies_show():
    for path in (Store().folder / "reports").glob("*.json.gz"):
        stored = open_report(path)
        probes = asked_by(Plan(only=stored["settings"]["only"]))
        for model in stored["models"]:
            found = measure(Gradebook(map(graded_again, model["marks"]))) | {"unasked": {}}
            assert summary(findings(found, probes), found) == model["summary"]
            assert faults(found) == model["faults"] == faults(model)
            for key in ("skills", "operations"):
                assert rounded(found[key], ".9f") == rounded(model[key], ".9f")
            for key in ("versions", "redone", "interpreter") if model["gsm8k"] else ():
                assert rounded(found["gsm8k"][key], ".9f") == rounded(model["gsm8k"][key], ".9f")


def test_the_reference_replies_to_gsm8k_are_graded_as_the_code_grades_them():
    (found,) = open_report(Store().folder / "reports/gsm8k.json.gz")["models"]
    for kept in map(graded_again, found["marks"]):  # the record has no question's text
        reply = Reply(kept.reply, "cut off" if kept.grade == "cut_off" else "ok")
        assert grade(kept.question, reply).right == kept.right


@pytest.mark.parametrize("format", range(1, FORMAT + 1))
def test_a_report_of_each_format_still_makes_a_whole_page(format, root):
    stored = open_report(root / f"tests/formats/report-{format}.json")
    shown = page(stored)
    for found in stored["models"]:
        assert all(escape(line) in shown for line in found["summary"])
        assert all(f"{row['right']} of {row['n']}" in shown for row in found["skills"])
    assert ("earlier rules" in shown) == (format == 1)


def test_a_page_shows_wrong_answers_before_any_fold_and_names_its_model():
    result = report(no_signs, only="skills", rounds=12)
    shown = page(result)
    wrong = next(mark for mark in result["models"][0]["marks"] if mark["outcome"] == "wrong")
    assert shown.index(escape(wrong["question"])) < shown.index("<details")
    assert 'download="no_signs-sums-of-fresh-digits.svg"' in shown
    assert shown.count('<p class="subtitle">no_signs</p>') == shown.count("<table")
