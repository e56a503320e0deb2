"Whole data sets, perturbed from Python, and fresh files as tasks of lm-evaluation-harness."

import csv
import gzip
import hashlib
import json
import re
from copy import deepcopy

import pandas as pd
import pytest
from datasets import Dataset, load_from_disk

from numeval_nb import NumevalError, compare, perturb_dataset, score
from numeval_nb.data.downloads import FILES, DataFile


def figs(had, eaten):
    return {
        "question": f"Ida has {had} figs and eats {eaten}. How many are left?",
        "answer": f"<<{had}-{eaten}={had - eaten}>>{had - eaten} are left.\n#### {had - eaten}",
    }


AGES = {
    "question": "Ida is 30 years old. How old was she 14 years ago?",
    "answer": "<<30-14=16>>16\n#### 16",
}
PROBLEMS = [figs(30, 14), AGES, figs(75, 21), figs(480, 130)]
SUMS = [
    {"Text": "Ida has 30 figs and eats 14.", "Sum": "30 - 14", "Answer": 16},
    {"Text": "Ida has 9 figs and eats 4.", "Sum": "9 - 4", "Answer": 6},
]
TABLES = {"rows": list, "iterator": iter, "pandas": pd.DataFrame, "datasets": Dataset.from_list}


def write(path, rows):
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return path


def read(path):
    return [json.loads(line) for line in path.read_text("utf-8").splitlines()]


def left(question):
    had, eaten = map(int, re.findall(r"\d+", question))
    return had - eaten


CALLS = {
    "fresh": (
        PROBLEMS,
        "--fresh 3 --variants 2 --seed 5 --distract",
        {"fresh": 3, "variants": 2, "seed": 5, "distract": True},
    ),
    "operation": (
        SUMS,
        "--factor 100 --inputs Text --equation Sum",
        {"op": "FACTOR(100)", "inputs": ["Text"], "equation": "Sum"},
    ),
}


@pytest.mark.parametrize("table", ["path", *TABLES])
@pytest.mark.parametrize("call", CALLS)
def test_python_gives_the_rows_that_the_command_writes(call, table, numeval, tmp_path, monkeypatch):
    rows, options, arguments = CALLS[call]
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "in.jsonl", rows)
    outputs = "--out new.jsonl --originals old.jsonl --dropped why.jsonl"
    assert numeval("perturb", "in.jsonl", *options.split(), *outputs.split())[0] == 0
    given = deepcopy(rows)
    result = perturb_dataset("in.jsonl" if table == "path" else TABLES[table](given), **arguments)
    assert result.rows == read(tmp_path / "new.jsonl")
    assert result.originals == read(tmp_path / "old.jsonl")
    assert result.dropped == read(tmp_path / "why.jsonl")
    (dropped,) = result.dropped
    assert dropped["source_row"] == 1 and result.reasons == {dropped["reason"]: 1}
    assert result.kept == len(rows) - 1 and given == rows
    assert result.to_pandas().to_dict("records") == result.rows
    assert pd.DataFrame(result).equals(result.to_pandas())


def test_a_long_answer_is_an_exact_integer():
    (row,) = perturb_dataset(pd.DataFrame(SUMS[:1]), fresh=30, inputs="Text", equation="Sum")
    assert type(row["Answer"]) is int and row["Answer"] == left(row["Text"]) > 10**20


@pytest.mark.parametrize("table", TABLES)
def test_drop_is_known_by_its_columns(table):
    passage = "Lee ran 45 yards and Kim 12 yards."
    rows = [
        {"passage": passage, "question": "How far?", "answers_spans": spans}
        for spans in ({"spans": [gold], "types": ["number"]} for gold in ("57", "999"))
    ]
    given = Dataset.from_list(rows).to_pandas() if table == "pandas" else TABLES[table](rows)
    result = perturb_dataset(given, "ADD(10)")
    assert [row["answers_spans"]["spans"] for row in result] == [["77"]]
    assert str(result) == "1 rows, from 1 of 2 questions\n1 dropped: no derivation"


def test_an_official_passage_lists_its_dropped_questions(numeval, tmp_path):
    pairs = [{"question": "How far?", "answer": {"number": gold}} for gold in ("57", "999")]
    passage = {"passage": "Lee ran 45 yards and Kim 12 yards.", "qa_pairs": pairs}
    given = tmp_path / "drop.json"
    given.write_text(json.dumps({"game": passage}))
    why = tmp_path / "why.json"
    numeval("perturb", given, "--add", 10, "--out", tmp_path / "new.json", "--dropped", why)
    lost = passage | {"qa_pairs": [pairs[1] | {"reason": "no derivation"}], "source_row": 0}
    assert json.loads(why.read_text()) == {"game": lost}
    assert perturb_dataset(given, "ADD(10)").dropped == [lost]


@pytest.mark.parametrize(
    "data, arguments, cause",
    [
        (PROBLEMS, {}, "in Python, op"),
        (PROBLEMS, {"op": 100}, "'100' is not like ADD"),
        (PROBLEMS, {"op": "ADD(1)", "fresh": 0}, "take no --factor"),
        (PROBLEMS, {"op": "ADD(1)"}, "data: not DROP"),
        (PROBLEMS, {"fresh": 3, "variants": 2.5}, "whole numbers"),
        ([AGES], {"fresh": 3}, "data: no row could be kept .*row 1: none of its numbers can"),
        ([PROBLEMS[0], {"question": "?"}], {"fresh": 3}, "data, row 2: no 'answer' column"),
        ({"test": PROBLEMS}, {"fresh": 3}, "one split of a data set"),
        ([], {"fresh": 3}, "data: no rows"),
    ],
)
def test_bad_input_is_explained(data, arguments, cause):
    with pytest.raises(NumevalError, match=cause):
        perturb_dataset(data, **arguments)


def test_a_benchmark_file_is_found_by_its_name(numeval, tmp_path, monkeypatch):
    content = json.dumps(PROBLEMS[0]).encode()
    checksum = f"sha256:{hashlib.sha256(content).hexdigest()}"
    monkeypatch.setitem(FILES, "gsm8k-test", DataFile("test.jsonl", "", "", checksum))
    out = tmp_path / "new.jsonl"
    command = "perturb", "gsm8k-test", "--fresh", 3, "--out", out, "--data", tmp_path
    assert "run `numeval data fetch`" in numeval(*command)[2]
    (tmp_path / "test.jsonl.gz").write_bytes(gzip.compress(content))
    assert numeval(*command)[0] == 0
    monkeypatch.setenv("NUMEVAL_DATA", str(tmp_path))
    assert perturb_dataset("gsm8k-test", fresh=3).rows == read(out)


def test_frames_go_from_perturbing_to_scoring_and_comparing():
    result = perturb_dataset(pd.DataFrame(PROBLEMS), fresh=3, variants=2)
    before = pd.DataFrame(result.originals)
    after = result.to_pandas()
    before["prediction"] = before["question"].map(left)
    after["prediction"] = after["question"].map(left) + after["variant"]
    assert list(score(after).to_pandas()["right"]) == [True, False] * 3
    pairs = compare(before, after).to_pandas()
    assert list(pairs["id"]) == list("002233") and list(pairs["change"]) == [0, -1] * 3


def test_an_export_says_where_each_row_came_from(numeval, tmp_path):
    rows = perturb_dataset(PROBLEMS, fresh=20, variants=2).rows
    with (tmp_path / "new.csv").open("w", newline="") as file:
        csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
    numeval("export", tmp_path / "new.csv", "--out", tmp_path / "set")
    docs = load_from_disk(tmp_path / "set")
    assert [(doc["source_row"], doc["variant"], doc["gold"]) for doc in docs] == [
        (row["source_row"], row["variant"], str(left(row["question"]))) for row in rows
    ]


def test_the_harness_scores_fresh_problems_and_its_logs_pair(numeval, tmp_path, monkeypatch):
    harness = pytest.importorskip("lm_eval")
    from lm_eval.loggers import EvaluationTracker
    from lm_eval.models.dummy import DummyLM
    from lm_eval.tasks import TaskManager

    class OffByOne(DummyLM):
        "Right but for the answers of over 22 digits."

        def generate_until(self, requests):
            answers = [left(request.args[0]) for request in requests]
            return [f" That leaves {answer + (answer > 10**22):,} figs." for answer in answers]

    monkeypatch.chdir(tmp_path)
    write(tmp_path / "in.jsonl", PROBLEMS)
    options = "--fresh 20 --variants 3 --out fresh.jsonl --originals kept.jsonl"
    numeval("perturb", "in.jsonl", *options.split())
    for name in ("kept", "fresh"):
        numeval("export", f"{name}.jsonl", "--out", f"sets/{name}")
    results = harness.simple_evaluate(
        OffByOne(),
        tasks=["numeval_kept", "numeval_fresh"],
        task_manager=TaskManager(include_path="sets", include_defaults=False),
    )
    samples = results.pop("samples")
    tracker = EvaluationTracker(output_path="logs")
    tracker.general_config_tracker.log_experiment_args("dummy", "", None, None, False)
    tracker.save_results_aggregated(results, samples)
    for task, logged in samples.items():
        tracker.save_results_samples(task, logged)

    wrong = [row for row in read(tmp_path / "fresh.jsonl") if left(row["question"]) > 10**22]
    assert 0 < len(wrong) < 9
    accuracies = {task: found["exact_match,none"] for task, found in results["results"].items()}
    assert accuracies == {"numeval_kept": 1, "numeval_fresh": pytest.approx(1 - len(wrong) / 9)}
    paired = compare(*(next(tmp_path.rglob(f"samples_*_{name}_*")) for name in ("kept", "fresh")))
    assert (paired.paired_by, paired.n, paired.groups) == ("source_row", 9, 3)
    assert [(pair.id, pair.variant) for pair in paired.flipped] == [
        (str(row["source_row"]), str(row["variant"])) for row in wrong
    ]


def test_the_manual_shows_what_its_sample_gives(numeval, root, tmp_path, monkeypatch, capsys):
    page = (root / "book/manual/perturb.md").read_text("utf-8")
    sample = (root / "book/manual/samples/word-problems.jsonl").read_text("utf-8")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "word-problems.jsonl").write_text(sample)
    _, printed, _ = numeval(*re.search("```sh\nnumeval (.*)", page)[1].split())
    first = (tmp_path / "more.jsonl").read_text().splitlines(keepends=True)[0]
    assert re.findall("(?s)```text\n(.*?)```", page) == [sample, printed, first]
    code = re.search("(?s)```python\n(.*?)```", page)[1]
    exec(code, {})
    assert capsys.readouterr().out.splitlines() == re.findall("  # (.*)", code)


def test_a_1_of_the_text_moves_with_its_equation():
    rows = [
        {"text": "Al has 5 figs and gets 1 more.", "sum": "5 + 1", "answer": 6},
        {"text": "Al has 5 figs, gets 1 more, and then another.", "sum": "5 + 1 + 1", "answer": 7},
    ]
    (row,) = perturb_dataset(rows, "ADD(10)", inputs="text", equation="sum")
    assert (row["sum"], row["answer"]) == ("15 + 11", 26)
