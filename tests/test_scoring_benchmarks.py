"""Replies to benchmarks in their own layouts are scored with no option."""

import json

import pytest
from test_compare import written

from numeval_nb import NumevalError, compare, number_match, score
from numeval_nb.studies.export import judgement

PROMPT = {"prompt": "Question: What is 1 + 1?\nans = 1 + 1"}


def program(gold, executed):
    cells = {"question": f"What is {gold} + 0?", "answer": gold}
    return cells | {"executed": executed, "generated": [f"ans = {executed}"]}


def test_the_prompts_between_programs_are_no_rows(tmp_path):
    rows = [PROMPT, program(5.0, 5.0), program(6.0, None), PROMPT, program(7.0, 8.0)]
    scores = score(written(tmp_path / "programs.jsonl", rows))
    assert [(item.right, item.answer) for item in scores] == [
        (True, "5"),
        (False, None),
        (False, "8"),
    ]


@pytest.mark.parametrize("rest", [[], [{"prompt": "2 + 2?", "prediction": "4", "gold": 4}]])
def test_any_other_row_with_only_a_prompt_is_refused(rest):
    with pytest.raises(NumevalError, match="row 1: no 'prediction' column"):
        score([PROMPT, *rest])


def test_letters_beside_their_options_are_scored_as_choices():
    row = {"Problem": "What is 4 * 6?", "options": "a ) 10 , b ) 24 , c ) 46", "correct": "b"}
    rows = [row | {"prediction": reply} for reply in ("The answer is B.", "It is 24.", "(a)")]
    scores = score(rows)
    assert (scores.metric, [item.right for item in scores]) == ("choice", [True, True, False])
    assert compare(rows, rows).metric == "choice"
    with pytest.raises(NumevalError, match="'b' is not one number"):
        score(rows, "number")


def test_numbers_beside_options_are_still_scored_as_numbers():
    assert score([{"prediction": "1.2k", "gold": 1200, "choices": "12|1200"}]).metric == "number"


def harness_log(path, samples, replies):
    rows = (
        {"doc": s["metadata"], "target": s["metadata"]["gold"], "resps": [[r]], "arguments": []}
        for s, r in zip(samples, replies, strict=True)
    )
    return written(path, rows)


def inspect_log(path, samples, replies):
    logged = [
        sample | {"epoch": 1, "output": {"choices": [{"message": {"content": reply}}]}}
        for sample, reply in zip(samples, replies, strict=True)
    ]
    log = {"version": 2, "status": "success", "eval": {"dataset": {}}, "samples": logged}
    return written(path, [log])


def exported(numeval, folder, rows):
    assert numeval("export", written(folder / "set.jsonl", rows), "--out", folder / "set")[0] == 0
    return list(map(json.loads, (folder / "set" / "samples.jsonl").read_text().splitlines()))


@pytest.mark.parametrize("log", [harness_log, inspect_log])
def test_the_log_of_a_mixed_set_is_scored_as_its_task_scored_it(log, numeval, tmp_path):
    cases = [
        ("Purple", "The answer is purple.", True),
        ("Rug B", "Rug A", False),
        ("Sara", "Sara", True),
        ("1200", "It is 1.2 thousand.", True),
        ("7", "-7", False),
        ("yes", "Yes, she can.", True),
    ]
    rows = [{"question": f"Riddle {n}?", "answer": case[0]} for n, case in enumerate(cases)]
    samples = exported(numeval, tmp_path, rows)
    replies = [reply for _, reply, _ in cases]
    scores = score(log(tmp_path / "log.json", samples, replies))
    theirs = [judgement(s["metadata"], r).right for s, r in zip(samples, replies, strict=True)]
    assert [item.right for item in scores] == theirs == [right for *_, right in cases]
    assert (scores.metric, scores.skipped) == ("mixed", 0)


def test_the_scale_asked_for_comes_after_a_table_with_another():
    question = "Sales (in thousands): 140,800\nWhat were the sales? Give the answer in millions."
    assert number_match("The answer is 140.8 million.", "140.8", question)
    assert not number_match("The answer is 140.8 thousand.", "140.8", question)


def test_a_figure_copied_from_a_table_may_have_its_scale(numeval, tmp_path):
    asked = {"question": "What were the sales?", "answer_type": "span", "scale": "million"}
    answers = ["$1,496.5"], ["795", "772"]
    row = {"table": {"table": [["Sales", "$1,496.5"]]}, "paragraphs": []}
    row["questions"] = [asked | {"answer": answer} for answer in answers]
    one, two = (sample["metadata"] for sample in exported(numeval, tmp_path, [row]))
    replies = "They were $1,496.5 million.", "1496.5", "$1,496.5 billion"
    assert [judgement(one, reply).right for reply in replies] == [True, True, False]
    assert "add no unit" in two["prompt"] and judgement(two, "795, 772").right
