"""Experts, scores and reports from a user's own files; exports through the real harness."""

import csv
import json
import random
import subprocess
import sys
from pathlib import Path

import pytest
from datasets import load_from_disk
from solvers import exact
from test_edigit import ANSWERS, PASSAGE, flattened, hugging_face, official
from test_report import up_to_four_digits

from numeval_nb import System, report
from numeval_nb.cli import main
from numeval_nb.engine.causal.model import LocalModel
from numeval_nb.engine.tokens import Prompt


def write(path, rows, **options):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, **options).writerows(rows)
    return path


def parcels(count, seed):
    rng, sizes = random.Random(seed), {"grams": "light", "tonnes": "light enough"}
    units = rng.choices(list(sizes), k=count)
    return [[f"The parcel weighs {rng.randrange(90)} {unit}", sizes[unit]] for unit in units]


def trips(count, seed):
    rng = random.Random(seed)
    ways = rng.choices(["north", "south"], k=count)
    return [[f"We drove {rng.randrange(90)} miles", f"Heading {way}", way] for way in ways]


@pytest.fixture(scope="module")
def own(tiny_profile, no_data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    write(folder / "parcels.csv", [["Sentence", "Label"], *parcels(160, 0)])
    write(folder / "b.csv", [["log", "note", "label"], *trips(160, 0)])
    files = [folder / "parcels.csv", f"trips={folder / 'b.csv'}", "--inputs", "log,note"]
    options = ["--profile", tiny_profile, "--data", no_data, "--runs", folder / "runs"]
    assert main([*map(str, ["train", *files, *options, "--out", folder / "system"])]) == 0
    return folder, options


def test_own_experts_learn_and_are_routed_to(own, numeval, tmp_path):
    (folder, options), rows = own, [[t, label.upper()] for t, label in parcels(20, 1)]
    write(tmp_path / "a.csv", [["text", "gold"], *rows], delimiter=";")
    write(tmp_path / "b.csv", [["Log", "Note", "label"], *trips(20, 1)])
    for file in (f"parcels={tmp_path / 'a.csv'}", f"trips={tmp_path / 'b.csv'}"):
        score = json.loads(
            numeval("eval", file, "--system", folder / "system", *options, "--json")[1]
        )
        assert (score["n"], score["value"]) == (20, 100)
    answers = json.loads(
        numeval("ask", tmp_path / "b.csv", "--system", folder / "system", "--json")[1]
    )
    assert [(a["expert"], a["answer"], a["fits"]) for a in answers] == [
        ("trips", way, True) for *_, way in trips(20, 1)
    ]
    assert "whose is it?" in numeval("eval", tmp_path / "a.csv", "--system", folder / "system")[2]


def test_an_input_that_fits_no_expert_is_said_to(own, numeval, tmp_path):
    texts = ["The parcel weighs 500 grams", "Which 3 violinists joined the orchestra?"]
    assert [answer.fits for answer in System.load(own[0] / "system").ask(texts)] == [True, False]
    assert not System.load(own[0] / "system").ask("2 + 2 = ?")[0].fits
    (tmp_path / "a.txt").write_text("\n".join(texts))
    *_, first, second = numeval("ask", tmp_path / "a.txt", "--system", own[0] / "system")[
        1
    ].splitlines()
    assert "fits no expert" in second and "fits no expert" not in first


def test_the_same_rows_in_another_dress_reuse_the_training(own, numeval, tmp_path):
    (folder, options), rows = own, [["My parcels"], ["TEXT", "Target"], *parcels(160, 0)]
    file, before = write(tmp_path / "a.tsv", rows, delimiter="\t"), set((folder / "runs").iterdir())
    assert numeval("train", f"parcels={file}", *options, "--out", tmp_path / "system")[0] == 0
    assert set((folder / "runs").iterdir()) == before


def test_numbers_and_word_problems_beside_one_of_our_tasks(own, numeval, tmp_path):
    rows = [[f"Add {n} and 2.", f"{n}+2", n + 2] for n in range(3, 19)]
    file = write(tmp_path / "a.csv", [["question", "equation", "answer"], *rows])
    options = *own[1], "--epochs", 1, "--rows", 16, "--out", tmp_path / "system", "--json"
    printed = numeval("train", f"sums={file}", f"mwp={file}", "qp", *options)[1]
    learnt = json.loads(printed)["trained_on"]
    assert (learnt["sums"], learnt["mwp"][-1], learnt["qp"]) == (
        ["a.csv"],
        "a.csv",
        ["generated items"],
    )
    bare = write(tmp_path / "b.csv", [["question", "answer"], *(row[::2] for row in rows)])
    for name in ("sums", "mwp"):
        printed = numeval(
            "eval", f"{name}={bare}", "--system", tmp_path / "system", *own[1], "--json"
        )
        assert json.loads(printed[1])["n"] == 16
    error = numeval("train", f"mwp={bare}", *own[1], "--out", tmp_path / "other")[2]
    assert "b.csv, line 2: a solver learns from an equation column" in error


def test_a_report_asks_your_questions(own, numeval, no_data, tmp_path):
    rows = [[f"What is {n} plus 11?", f"{n}+11", n + 11] for n in range(100, 112)]
    file = write(tmp_path / "a.csv", [["question", "equation", "answer"], *rows])
    models = exact, lambda question: up_to_four_digits(question.replace(",", ""))
    found = report(*models, rounds=2, questions=file, data=no_data)["models"]
    assert [[row["right"] for row in m["yours"]] for m in found] == [[12, 12], [12, 0]]

    file = write(tmp_path / "b.csv", [["text", "label"], *parcels(8, 2)])
    options = "--questions", file, "--out", tmp_path / "a.html", "--fail-under", 99
    status, printed, _ = numeval("report", own[0] / "system", *options, "--data", no_data)
    assert status == 0 and "8 of your 8 questions" in printed


@pytest.mark.parametrize("layout", [official, hugging_face, flattened])
def test_perturbed_drop_exports_from_any_layout(layout, numeval, tmp_path):
    (tmp_path / "in.json").write_text("\n".join(map(json.dumps, layout(PASSAGE, ANSWERS))))
    numeval("perturb", tmp_path / "in.json", "--factor", 100, "--out", tmp_path / "new.json")
    numeval("export", tmp_path / "new.json", "--out", tmp_path / "set")
    assert list(load_from_disk(tmp_path / "set")["gold"]) == ["29000", "25,000 men", "1990"]


def test_the_harness_runs_our_exports_and_agrees(tiny, numeval, tmp_path):
    pytest.importorskip("lm_eval")
    lm, tasks = LocalModel(tiny.model_copy(update={"quantization": "none"})), tmp_path / "tasks"
    pairs = [[f"{{{{ 7*7 }}}} is {n}", "It is big", "ab"[n % 3 > 0]] for n in range(12)]
    sums = [[f"Double {n}", 2 * n] for n in range(4)]
    sets = {
        "choice": [["premise", "hypothesis", "label"], *pairs],
        "number": [["question", "answer"], *sums],
        "drop": [["question", "answer"], *([f"Who is {n}?", f"Kim {n}"] for n in range(4))],
    }
    for metric, rows in sets.items():
        numeval("export", write(tmp_path / "a.csv", rows), "--out", tasks / metric)
    command = [Path(sys.executable).with_name("lm_eval"), "--model", "hf", "--device", "cpu"]
    command += ["--model_args", f"pretrained={tiny.name},dtype=float32", "--include_path", tasks]
    command += ["--tasks", ",".join(f"numeval_{metric}" for metric in sets), "--batch_size", "4"]
    subprocess.run([*command, "--log_samples", "--output_path", tmp_path / "logs"], check=True)
    theirs = json.loads(next(tmp_path.rglob("results_*.json")).read_text())["results"]
    for metric, name in {"choice": "acc", "number": "exact_match", "drop": "em"}.items():
        log = next(tmp_path.rglob(f"samples_numeval_{metric}_*"))
        ours = json.loads(numeval("score", log, "--metric", metric, "--json")[1])
        assert ours["n"] == len(sets[metric]) - 1
        paired = json.loads(numeval("compare", log, log, "--metric", metric, "--json")[1])
        assert (paired["paired_by"], paired["n"], paired["p"]) == ("id", ours["n"], 1)
        assert ours["value"] == pytest.approx(100 * theirs[f"numeval_{metric}"][f"{name},none"])

    docs = load_from_disk(tasks / "choice")
    ranked = lm.rank([Prompt("", doc["prompt"]) for doc in docs], [" a", " b"])
    right = [own.index(max(own)) == doc["label"] for own, doc in zip(ranked, docs, strict=True)]
    assert 0 < sum(right) < 12 and sum(right) / 12 == theirs["numeval_choice"]["acc,none"]
    first = next(tmp_path.rglob("samples_numeval_choice_*")).read_text().splitlines()[0]
    assert "{{ 7*7 }}" in json.loads(first)["arguments"]["gen_args_0"]["arg_0"]
