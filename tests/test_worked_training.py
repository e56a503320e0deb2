"""`numeval train` on worked solutions gives an adapter that answers a report in those words."""

import json

import pytest
from peft import PeftModel
from transformers import AutoModelForCausalLM

from numeval_nb import System, report
from numeval_nb.data.specs import DataSpec
from numeval_nb.data.tuning.solutions import with_solutions, worked_examples
from numeval_nb.data.user_files import UserFile
from numeval_nb.files.columns import Reading
from numeval_nb.models.system_folder import read_system

SUMS = [(3, 4), (12, 5), (6, 20), (41, 8)]
QUESTIONS = [f"Ann has {a} pens and buys {b} more. How many has she?" for a, b in SUMS]
GSM8K = [
    {
        "question": question,
        "answer": f"She has {a} + {b} = <<{a}+{b}={a + b}>>{a + b}.\n#### {a + b}",
    }
    for question, (a, b) in zip(QUESTIONS, SUMS, strict=True)
]
REPLIES = [f"She has {a} + {b} = {a + b}. The answer is {a + b}." for a, b in SUMS]


def write(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def defined(path):
    return UserFile.named(f"pens={path}", [], Reading()).defined()


@pytest.fixture
def train(numeval, tiny_profile, no_data, tmp_path):
    def run(rows, *options, out="out"):
        file = write(tmp_path / "pens.jsonl", rows)
        usual = "--profile", tiny_profile, "--data", no_data, "--runs", tmp_path / "runs"
        status, _, errors = numeval("train", file, "--out", tmp_path / out, *usual, *options)
        assert status == 0, errors
        return tmp_path / out

    return run


def test_the_solutions_are_learnt_by_a_plain_adapter(train, tiny, tmp_path):
    folder = train(GSM8K, "--epochs", 120)
    answers = System.load(folder).ask(QUESTIONS)
    assert [answer.raw for answer in answers] == REPLIES
    assert [answer.answer for answer in answers] == ["7", "17", "26", "49"]
    asked = {"questions": tmp_path / "pens.jsonl", "only": "yours", "fresh": [0], "problems": 1}
    (found,) = report(folder, max_new_tokens=40, **asked)["models"]
    assert [m["reply"] for m in found["marks"] if m["cell"] == "yours/as given"] == REPLIES
    base = AutoModelForCausalLM.from_pretrained(tiny.name)
    assert PeftModel.from_pretrained(base, folder).peft_config["default"].r == 16
    assert read_system(folder)[0].quantization == "none"


def test_solutions_can_be_left_out_and_weights_rounded(train):
    model, (member,) = read_system(train(GSM8K, "--answers-only", "--epochs", 1, out="bare"))
    assert (member.config.prompt, model.quantization) == ("bare", "nf4")
    assert not (member.weights.parent / "adapter_config.json").exists()
    model, (member,) = read_system(train(GSM8K, "--nf4", "--epochs", 1, out="rounded"))
    assert (member.config.prompt, model.quantization) == ("worked", "nf4")


def test_a_solution_column_is_read_and_is_part_of_the_runs_identity(tmp_path):
    rows = [{"question": f"{n} + 1?", "solution": f"{n} + 1.", "answer": n + 1} for n in (1, 2)]
    file = with_solutions(defined(write(tmp_path / "a.jsonl", rows)))
    assert [(e.solution, e.gold) for e in worked_examples(file)] == [
        ("1 + 1.", "2"),
        ("2 + 1.", "3"),
    ]
    before = DataSpec.of(file, "train", worked=True)
    write(tmp_path / "a.jsonl", [rows[0], rows[1] | {"solution": "Count on."}])
    assert DataSpec.of(file, "train", worked=True).checksum != before.checksum


@pytest.mark.parametrize(
    "rows",
    [
        [{"text": f"Parcel {n}", "solution": "Weigh it.", "label": "ab"[n % 2]} for n in range(4)],
        [GSM8K[0], *({"question": f"Add {n} and 1.", "answer": n + 1} for n in range(5))],
    ],
    ids=["classes", "one stray solution"],
)
def test_other_files_are_trained_on_their_answers(rows, tmp_path):
    assert with_solutions(defined(write(tmp_path / "a.jsonl", rows))) is None
