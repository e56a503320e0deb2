"""Files of outputs as tools write them: samples, chats, cut-offs, odd golds and decimal commas."""

import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from test_compare import ORIGINALS, asked, inspect_log, row, variants, written

from numeval_nb import NumevalError, compare, score

FOLDER = Path(__file__).parent / "cases" / "results"
CASES = map(json.loads, (FOLDER / "cases.jsonl").read_text("utf-8").splitlines())


@pytest.mark.parametrize("case", [c for c in CASES if "file" in c], ids=lambda case: case["kind"])
def test_a_file_case(case, numeval):
    paths = {name: FOLDER / case.get(name, "") for name in ("file", "other")}
    status, printed, error = numeval(*(word.format(**paths) for word in case["command"]))
    assert status == 0, error
    found = json.loads(printed)
    expected = dict(case["expect"])
    assert found["high"] - found["low"] >= expected.pop("width_at_least", 0)
    assert found.get("p", 1) >= expected.pop("p_at_least", 0)
    assert {key: round(found[key], 2) for key in expected} == expected


@pytest.mark.parametrize(
    ("name", "options", "n", "at_least"),
    [
        ("tora_gsm8k.jsonl", {}, 1319, 84.3),
        ("tora_gsm8k.jsonl", {"columns": {"prediction": "code"}}, 1319, 84.2),
        ("financemath_gpt-4o.json", {"tolerance": 0.01}, 200, 43),
        ("nemo_gym_rollouts.jsonl", {}, 3, 33),
        ("mgsm_es.jsonl", {"columns": {"gold": "origin.answer"}}, 250, 73),
        ("mgsm_ru.jsonl", {"columns": {"gold": "origin.answer"}}, 250, 62),
        ("mgsm_ja.jsonl", {"columns": {"gold": "origin.answer"}}, 250, 52),
    ],
)
def test_a_real_file_needs_no_conversion(name, options, n, at_least, benchmarks):
    scores = score(benchmarks / "results" / f"{name}.gz", **options)
    assert scores.n == scores.groups == n and scores.value >= at_least


def test_copies_add_nothing_wherever_they_come_from(tmp_path):
    six = ORIGINALS[:6]
    once = score(six)
    assert round(once.low) == 61
    for copies in (
        six * 3,
        [row(n, id=n) for n in range(6)] * 3,
        [row(n, problem_id=n, sample_id=k) for n in range(6) for k in range(3)],
        [row(n % 6, id=n, question_id=n % 6) for n in range(18)],
        [cells | {"id": number} for number, cells in enumerate(six * 3)],
        [row(n) | {"prediction": [str(n + 10)] * 3} for n in range(6)],
        inspect_log(tmp_path / "a.eval", six, epochs=3),
    ):
        found = score(copies)
        assert (found.n, found.groups, found.low) == (18, 6, once.low)
        assert "on 18 replies to 6 questions" in str(found)


def test_a_question_counts_once_however_many_samples_it_has():
    rows = [row(0, id="easy")] * 9 + [row(1, False, id="hard")]
    assert score(rows).value == 50 and compare(rows, rows[8:]).difference == 0


def test_an_instruction_that_every_row_has_makes_no_samples():
    rows = [row(n, n > 0, gold=5 + n % 2, prompt="Add up the table.") for n in range(5)]
    assert (score(rows).groups, score(rows).value) == (5, 80)


def test_a_few_repeats_under_their_own_ids_keep_a_benchmarks_score():
    rows = [row(0, False, question=asked(0)), *ORIGINALS[:7], row(7, question=asked(7))]
    assert score(cells | {"id": n} for n, cells in enumerate(rows)).value == pytest.approx(800 / 9)


def test_ids_that_start_again_are_no_group_and_variants_under_one_id_are():
    shards = [cells | {"id": n % 4} for n, cells in enumerate(ORIGINALS)]
    assert score(shards).groups == 8
    assert (compare(shards, shards[::-1]).paired_by, compare(shards, shards).n) == ("question", 8)
    scaled = [row(n * k, id=n, question=asked(n, k)) for n in range(1, 8) for k in (1, 10, 100)]
    assert (score(scaled).groups, score(scaled).majority) == (7, None)


def test_the_vote_and_pass_at_k():
    rows = [
        {"gold": 5, "reply": ["5", "5.0", "6", "No idea"]},  # a win
        {"gold": 5, "reply": ["5", "1,200", "1200.0", "7"]},  # a loss to one value, spelt two ways
        {"gold": 5, "reply": ["5", "6", "No idea", "No idea"]},  # a tie
        {"gold": 5, "reply": ["No idea"] * 4},
    ]
    found = score(rows)
    assert found.majority == 100 * 1.5 / 4
    assert found.pass_at == pytest.approx({1: 25, 2: 100 * (5 / 6 + 1 / 2 + 1 / 2) / 4, 4: 75})
    assert "Majority vote 37.50%; pass@1 25.00%, pass@2 45.83%, pass@4 75.00%" in str(found)
    assert "majority" not in score(ORIGINALS).to_dict()
    letters = [{"gold": "A", "reply": ["A", "(A)", "B"]}, {"gold": "B", "reply": ["C", "C.", "B"]}]
    assert score(letters, "choice").majority == 50
    spans = [{"gold": '["Jo", "Al"]', "reply": [["Al", "Jo"], ["Jo", "Al"], ["Jo"]]}]
    assert (score(spans, "drop").n, score(spans, "drop").majority) == (3, 100)


def test_samples_are_paired_in_any_order_and_number():
    greedy = [row(n, n > 3, question=asked(n)) for n in range(8)]
    rollouts = [row(n, k > 0, question=asked(n)) for k in range(4) for n in reversed(range(8))]
    numbered = [cells | {"uuid": f"r{k}"} for k, cells in enumerate(rollouts)]
    for a, b in (
        (greedy, rollouts),
        ([cells | {"uuid": cells["gold"]} for cells in greedy], numbered),
    ):
        found = compare(a, b)
        assert (found.paired_by, found.n, found.groups) == ("question", 32, 8)
        assert (found.a, found.b, found.gained, found.lost) == (50, 75, 12, 4)
    assert compare(rollouts, rollouts[::-1]).flipped == []
    repeated = [cells for cells in ORIGINALS for _ in range(3)]
    assert compare(repeated, variants(2)).difference == compare(ORIGINALS, variants(2)).difference


def chat(*texts):
    return [{"role": ("user", "assistant")[n % 2], "content": t} for n, t in enumerate(texts)]


def completion(text, reason="stop"):
    return {"choices": [{"message": {"content": text}, "finish_reason": reason}]}


def response(text, **fields):
    message = {"type": "message", "content": [{"type": "output_text", "text": text}]}
    output = [{"type": "reasoning", "summary": []}, message]
    return {"object": "response", "status": "completed", "output": output} | fields


THOUGHT = [{"type": "thinking", "thinking": "Is it 4?"}, {"type": "text", "text": "5"}]
STOPPED = {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "parquet"])
@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([chat("3 + 1?", "4", "One more?", "5"), chat("2 + 3?")], (100, 1, 0, 1)),
        ([[chat("?", "5"), chat("?", "6")]], (50, 2, 0, 0)),
        ([completion("5"), completion("5", "length"), completion("5", "aborted")], (50, 2, 1, 1)),
        ([response("5"), response("5", **STOPPED), response("", status="failed")], (50, 2, 1, 1)),
        ([{"role": "assistant", "content": THOUGHT, "stop_reason": "end_turn"}], (100, 1, 0, 0)),
        (
            [{"status_code": 200, "body": completion("5")}, {"status_code": 429, "body": None}],
            (100, 1, 0, 1),
        ),
        ([[5, 6]], (50, 2, 0, 0)),
    ],
)
def test_a_reply_inside_a_cell(cells, expected, suffix, tmp_path):
    frame = pd.DataFrame({"response": cells, "gold": 5})
    path = tmp_path / f"a.{suffix}"
    if suffix == "jsonl":
        written(path, frame.to_dict("records"))
    else:
        getattr(frame, f"to_{suffix}")(path, index=False)
    found = score(path)
    assert (found.value, found.n, found.cut_off, found.unusable) == expected


def test_a_list_or_object_that_the_model_wrote_is_one_reply(tmp_path):
    for replies in (["[5, 6]", "5"], ['{"answer": 6}', '{"answer": 5}']):
        pd.DataFrame({"reply": replies, "gold": 5}).to_csv(tmp_path / "a.csv", index=False)
        assert [item.right for item in score(tmp_path / "a.csv")] == [False, True]
    with pytest.raises(NumevalError, match="row 1: .* like --column prediction=reply.final"):
        score([{"reply": {"final": "5"}, "gold": 5}])


def test_one_odd_cell_does_not_hide_a_column_of_lists():
    rows = [{"replies": "['5', '6']", "gold": 5}] * 2
    assert score([*rows, {"replies": "Timed out", "gold": 5}]).n == 5
    with pytest.raises(NumevalError, match="row 3: the list in 'replies' is damaged"):
        score([*rows, {"replies": "['5', 'It is", "gold": 5}])


def test_a_column_may_be_a_path(numeval, tmp_path):
    rows = [{"out": [{"Text": "4"}, {"Text": "5"}], "origin": {"q": "2 + 3?", "answer": 5}}]
    rows.append({"out": [{"Text": "5"}], "origin": None})
    pd.DataFrame(rows).to_csv(tmp_path / "a.csv", index=False)
    for source in (rows, written(tmp_path / "a.jsonl", rows), tmp_path / "a.csv"):
        for reply in ("out.-1.text", "out[-1].Text"):
            found = score(source, columns={"prediction": reply, "gold": "origin.answer"})
            assert (found.value, found.n, found.skipped) == (100, 1, 1)
    with pytest.raises(NumevalError, match=r"row 1: no 'gold' in 'origin.gold' \(found: q, answer"):
        score(rows, columns={"prediction": "out.0.text", "gold": "origin.gold"})
    assert score([{"a.b": 5, "a": {"b": 6}, "reply": "5"}], columns={"gold": "a.b"}).value == 100
    path = written(tmp_path / "b.jsonl", rows[:1])
    named = ["--column", "question=origin.q", "--column", "answer=origin.answer"]
    assert numeval("export", path, *named, "--out", tmp_path / "set")[0] == 0
    assert "cannot be written back" in numeval("encode", path, *named, "--form", "char")[2]


def test_a_less_usual_name_gives_way_to_a_usual_one():
    cells = {"response": "5", "reply": "6", "messages": chat("?", "7"), "answer": 5, "gt": 6}
    assert score([cells]).value == 100


def ending(right, cut_off, wrong=0):
    reasons = ["stop"] * (right + wrong) + ["length"] * cut_off
    return [
        row(n, n < right or end == "length", finish_reason=end) for n, end in enumerate(reasons)
    ]


def test_a_cut_off_reply_is_not_right_even_if_it_holds_the_gold(numeval, tmp_path):
    path = written(tmp_path / "a.jsonl", ending(40, 60))
    found = json.loads(numeval("score", path, "--explain", "--json")[1])
    assert (found["value"], found["n"], found["cut_off"], found["unparsable"]) == (40, 100, 60, 0)
    assert found["kinds"]["cut_off"] == 60
    listed = {"gold": 5, "responses": ["5"] * 3, "finish_reasons": ["stop", "length", "refusal"]}
    assert (score([listed]).value, score([listed]).unusable) == (50, 1)
    assert score([row(0, stop_reason=stop) for stop in ("</s>", 128009, None)]).n == 3


def test_a_difference_must_hold_whichever_way_cut_off_replies_would_have_gone():
    unsure = compare(ending(100, 0), ending(40, 60))
    assert (unsure.difference, unsure.cut_off_b, unsure.p) == (-60, 60, 1)
    assert unsure.low < -60 and unsure.high > 0 and "cannot tell" in str(unsure)
    sure = compare(ending(100, 0), ending(40, 30, wrong=30))
    assert sure.difference == -60 and sure.p < 0.05 and -30 < sure.high < 0
    assert compare(ending(40, 60), ending(70, 0, wrong=30)).p == 1


def test_a_failed_row_keeps_the_places_of_the_others():
    a = [row(n, finish_reason="stop" if n else "content_filter") for n in range(4)]
    found = compare(a, [row(n, n < 3) for n in range(4)])
    assert (found.n, found.lost, found.unusable_a, found.unmatched_b) == (3, 1, 1, 1)


def test_an_unfinished_log_says_what_is_missing(tmp_path):
    path = inspect_log(tmp_path / "a.json", ORIGINALS)
    log = json.loads(path.read_text()) | {"status": "cancelled"}
    log["eval"]["config"] = {"epochs": 2}
    log["samples"][0]["invalidation"] = {"author": "someone"}
    log["samples"][1]["limit"] = {"type": "token", "limit": 100}
    log["samples"][2]["output"]["choices"][0]["stop_reason"] = "content_filter"
    del log["samples"][6:]
    path.write_text(json.dumps(log))
    found = score(path)
    assert (found.n, found.cut_off, found.unusable, found.missing) == (4, 1, 2, 10)
    assert "10 missing from an unfinished log" in str(found)
    assert "Missing from B, an unfinished log: 10" in str(compare(ORIGINALS, path))


def test_a_row_with_no_gold_number_is_skipped_and_a_file_of_them_refused():
    odd = [row(0) | {"gold": gold} for gold in (None, "", float("nan"), r"\pi", "x + 1", [1, 2])]
    found = score([*odd, *(row(n) for n in range(6))])
    assert (found.value, found.n, found.skipped) == (100, 6, 6) and "6 skipped" in str(found)
    with pytest.raises(NumevalError, match=r"row 1: .*3 of 4 rows cannot be marked.*Math-Verify"):
        score([*odd[3:], row(0)])
    labels = [{"prediction": "yes", "gold": gold} for gold in ("yes", "no", None)]
    assert (score(labels, "choice").skipped, score(labels, "drop").skipped) == (1, 1)
    assert compare([odd[3], row(1)], [odd[3], row(1)]).skipped_b == 1


def test_a_tolerance_is_for_both_commands_and_is_never_stricter(numeval, tmp_path):
    rows = [
        {"reply": "16.667", "gold": 16.67, "question": "What is the mean?"},
        {"reply": "2.5", "gold": 2500000, "question": "How many million are there?"},
    ]
    assert (score(rows).value, score(rows, tolerance=0.01).value) == (50, 100)
    assert compare(rows, rows, tolerance="1e-2").a == 100
    path = written(tmp_path / "a.jsonl", rows)
    assert "A 100.00%" in numeval("compare", path, path, "--tolerance", "0.01")[1]
    assert "Wrong replies: 0" in numeval("score", path, "--tolerance", "0.01", "--explain")[1]
    assert "a number like 0.01" in numeval("score", path, "--tolerance", "-1")[2]
    assert "applies to" in numeval("score", path, "--tolerance", "1", "--metric", "drop")[2]


GERMAN = [
    {"reply": "Ein Heft kostet 2,75 Euro.", "gold": 2.75},
    {"reply": "Die Antwort lautet 46.000 Euro.", "gold": 46000},
    {"reply": "Antwort: 2.350", "gold": 2350},
    {"reply": "1,250", "gold": 1.25},
]


def test_replies_with_a_decimal_comma_are_read_rightly(tmp_path):
    path = written(tmp_path / "a.jsonl", GERMAN)
    for decimal in (None, "comma"):
        for source in (path, GERMAN, iter(GERMAN)):
            assert score(source, decimal=decimal).value == 100
    assert [item.prediction for item in score(GERMAN)][:3] == [c["reply"] for c in GERMAN[:3]]
    assert score(GERMAN[2:], decimal="point").value == 0
    assert score([*GERMAN, {"reply": "Antwort: 2,125", "gold": "2,125"}]).value == 100
    with pytest.raises(NumevalError, match="row 5: the replies write a decimal comma"):
        score([*GERMAN, {"reply": "Antwort: 46000", "gold": "46.000"}])
    command = [Path(sys.executable).with_name("numeval"), "score", "-"]
    assert subprocess.check_output(command, input=path.read_bytes()).startswith(b"100.00%")


def test_a_file_of_empty_replies_is_an_error(numeval, tmp_path):
    rows = [{"reply": reply, "gold": 5} for reply in ("", " ", None)]
    path = written(tmp_path / "a.jsonl", rows)
    for command in (["score", path], ["compare", path, path]):
        status, _, error = numeval(*command)
        assert status == 2 and "a.jsonl: every reply is empty" in error
