"""A system and `eval` give the figures of this file, these weights and this precision."""

import csv
import json
import shutil
import tracemalloc

import pytest
import torch
from safetensors.torch import load_file, save_file

from numeval_nb import System
from numeval_nb.core import Example, Prediction
from numeval_nb.data.question_sets import read_questions
from numeval_nb.data.user_files import UserFile
from numeval_nb.engine.specs import ModelSpec
from numeval_nb.files.columns import Reading
from numeval_nb.models.mamet.experts import Expert
from numeval_nb.models.mamet.prompts import ExpertConfig
from numeval_nb.models.system_folder import Member, save_system
from numeval_nb.runs.marking import mark, summarise
from numeval_nb.runs.store import Store
from numeval_nb.scoring.scorers import Labels

PLANS = ["Plan (a) costs 5 dollars.", "Hypothesis: it is\nless than plan (b) at 7."]
MIXED = [str(n) for n in range(101, 107)] + ["1/2", "3 kg", "So 2 * 9 = 18\n#### 18", "Paris"]


def write(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    return path


def answers(folder, golds):
    rows = ([f"Question {'abcdefghij'[n % 10]}?", gold] for n, gold in enumerate(golds))
    return write(folder / "mine.csv", [["question", "label"], *rows])


@pytest.fixture
def options(tiny_profile, no_data, tmp_path):
    return "--profile", tiny_profile, "--data", no_data, "--runs", tmp_path / "runs", "--json"


@pytest.fixture
def system(tiny, tmp_path):
    """An untuned QNLI expert, on a copy of the model in `base`."""
    base = shutil.copytree(tiny.name, tmp_path / "base")
    (base / "LICENSE").write_text("Free")
    model = ModelSpec(name=str(base)).pinned()
    save_system(tmp_path / "system", model, [Member(ExpertConfig(task="qnli"))], {"qnli": []})
    write(tmp_path / "a.csv", [["premise", "hypothesis", "label"], [*PLANS, "neutral"]])
    return tmp_path / "system"


@pytest.fixture
def prompts(monkeypatch):
    seen = []
    make = Expert._prompt

    def noted(expert, id, inputs):
        prompt = make(expert, id, inputs)
        seen.append(prompt.text)
        return prompt

    monkeypatch.setattr(Expert, "_prompt", noted)
    return seen


def test_columns_reach_the_model_as_they_are(system, options, prompts, numeval, tmp_path):
    numeval("eval", f"qnli={tmp_path / 'a.csv'}", "--system", system, *options)
    numeval("ask", tmp_path / "a.csv", "--system", system)
    shown = f"Premise: {PLANS[0]}\nHypothesis: Hypothesis: it is less than plan (b) at 7."
    assert [shown in prompt for prompt in prompts] == [True, True]


@pytest.mark.parametrize("fingerprints", [True, False])
def test_the_base_model_is_checked(fingerprints, system, options, numeval, tmp_path):
    def errors():
        evaluated = numeval("eval", f"qnli={tmp_path / 'a.csv'}", "--system", system, *options)
        asked = numeval("ask", tmp_path / "a.csv", "--system", system)
        return [error if status else "" for status, _, error in (evaluated, asked)]

    if not fingerprints:
        (system / "fingerprints.json").unlink()
    (tmp_path / "base" / "README.md").write_text("Notes")
    assert errors() == ["", ""]
    path = tmp_path / "base" / "model.safetensors"
    save_file({name: torch.randn_like(old) for name, old in load_file(path).items()}, path)
    assert all("weights" in error for error in errors())


def test_a_base_model_that_moved_is_checked(system, models, numeval, tmp_path):
    moved = (tmp_path / "base").rename(tmp_path / "moved")
    (moved / "LICENSE").write_text("Still free")
    asked = "ask", tmp_path / "a.csv", "--system", system, "--model"
    assert numeval(*asked, moved)[0] == 0
    assert "weights" in numeval(*asked, models["qwen2"].name)[2]


def test_each_precision_has_its_own_figures(options, numeval, tmp_path):
    def run(precision):
        printed = numeval("eval", "qnli", "--rows", 2, "--precision", precision, *options)[1]
        record = Store(tmp_path / "runs").record(json.loads(printed)["id"])
        assert record.environment["precision"] == precision
        return record

    first = run("fp32")
    second = run("bf16")
    assert first.id != second.id and first.spec["precision"] is None
    assert [run("fp32"), run("bf16")] == [first, second]


def test_spellings_of_a_label_are_one_label(tmp_path):
    path = answers(tmp_path, ["heavy.", "Heavy", "light", ' "light" '])
    file = UserFile.named(str(path), [], Reading()).defined()
    assert file.labels == read_questions(path).labels == ("Heavy", "light")
    for examples in (file.examples(), read_questions(path).examples):
        assert [example.gold for example in examples] == ["Heavy", "Heavy", "light", "light"]
    file = UserFile.named(str(answers(tmp_path, ["1.0", "1", "0"])), [], Reading()).defined()
    assert (file.labels, [e.gold for e in file.examples()]) == (("0", "1"), ["1", "1", "0"])


@pytest.mark.parametrize("golds", [MIXED, ["101", "102"] * 3, ["Paris", "Rome", "Oslo"]])
def test_no_gold_reaches_an_untuned_prompt(golds, options, prompts, numeval, tmp_path):
    status, _, said = numeval("eval", answers(tmp_path, golds), *options)
    assert status == 0 and "mine writes" in said and len(prompts) == len(golds)
    assert not any(gold in prompt for gold in golds for prompt in prompts)


@pytest.mark.parametrize(
    "rows",
    [
        [["question", "choices", "answer"], ["Pet?", "ox|cat|hen", "B"], ["Bird?", "ox|hen", "B"]],
        [
            ["question", "choices", "answer"],
            ["Pet?", "ox|cat|hen", "cat"],
            ["Bird?", "ox|hen", "hen"],
        ],
        [
            ["question", "option_a", "option_b", "option_c", "answer"],
            ["Pet?", "ox", "cat", "hen", "B"],
        ],
    ],
)
def test_an_expert_is_shown_every_option(rows, options, prompts, numeval, tmp_path):
    path = write(tmp_path / "mine.csv", rows)
    assert numeval("eval", path, *options)[0] == 0
    assert "Pet?" in prompts[0] and "A. ox B. cat C. hen" in prompts[0]
    file = UserFile.named(str(path), [], Reading()).defined(listed=True)
    assert {example.gold for example in file.examples()} == {"B"}
    assert UserFile.named(str(path), [file.fields], Reading()).inputs == file.inputs
    assert UserFile.named(str(path), [("text",)], Reading()).inputs == ("text",)


def test_choices_that_only_list_the_classes_are_no_input(tmp_path):
    rows = [
        ["text", "choices", "label"],
        ["5 kg", "light|heavy", "light"],
        ["9 t", "light|heavy", "heavy"],
    ]
    file = UserFile.named(str(write(tmp_path / "mine.csv", rows)), [], Reading()).defined()
    assert (file.inputs, file.labels) == (("text",), ("heavy", "light"))


def test_mixed_golds_are_each_marked_by_their_kind(tmp_path):
    file = UserFile.named(str(answers(tmp_path, MIXED)), [], Reading()).defined()
    replies = ["101.0", "It is 102", "1030", "", "Paris", "106", "0.5", "3", "18", "paris."]
    lines = mark(
        file.task.scorer, file.examples(), [Prediction("", "ok", reply) for reply in replies]
    )
    assert [n for n, line in enumerate(lines) if not line.right] == [2, 3, 4]
    assert summarise(file.task.scorer, lines)["accuracy"]["value"] == pytest.approx(70)


def test_an_expert_learns_to_write_numbers_and_words(options, numeval, tmp_path):
    path = answers(tmp_path, ["101", "7", "1/2", "Paris", "7"] * 32)
    said = numeval("train", path, "--out", tmp_path / "system", *options)[2]
    assert "numbers are judged by value, words as text" in said
    given = System.load(tmp_path / "system").ask(["Question c?", "Question d?"])
    assert [answer.answer for answer in given] == ["1/2", "Paris"]
    path = answers(tmp_path, ["101.0", "8", "0.5", "paris"])
    printed = numeval("eval", path, "--system", tmp_path / "system", *options)[1]
    assert json.loads(printed)["value"] == 75


def test_scoring_numbers_takes_memory_in_proportion():
    def peak(count):
        examples = [Example(str(n), str(n), {}, str(n)) for n in range(count)]
        lines = mark(
            Labels(), examples, [Prediction("", "ok", str(n + n % 2 * count)) for n in range(count)]
        )
        tracemalloc.start()
        assert summarise(Labels(), lines)["accuracy"]["value"] == 50
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    peak(2)  # pays for imports
    assert peak(2000) < 12 * peak(200)
