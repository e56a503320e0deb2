"""Three mock models are told apart from the logs that the manual's recipes make."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import zlib
from pathlib import Path

import pytest
from datasets import load_from_disk
from mock_endpoint import chat_server, saying

from numeval_nb import score

PAGE = (Path(__file__).parent.parent / "book/manual/harness.md").read_text("utf-8")
SECTION = PAGE.partition("## Is the score memorised?")[2].replace("\\\n", "")
MAKE, RUN, TABLE = re.findall(r"(?s)```\w+\n(.*?)```", SECTION)
VERDICTS = {"exact": "neither", "memoriser": "memorised", "weak": "weak on long numbers"}
PROBLEMS = [
    {
        "question": f"Ida has {n} figs and picks {n + 31} more. How many figs does she have now?",
        "answer": f"She has {n} + {n + 31} = <<{n}+{n + 31}={2 * n + 31}>>{2 * n + 31} figs."
        f"\n#### {2 * n + 31}",
    }
    for n in range(21, 51)
]
AGES = {
    "question": "Al is 30 years old. How old was he 14 years ago?",
    "answer": "30-14=16\n#### 16",
}


def reply(model, question):
    numbers = [int(n.replace(",", "")) for n in re.findall(r"\d[\d,]*", question)]
    is_new = not any(problem["question"] in question for problem in PROBLEMS)
    guesses_wrong = is_new and zlib.crc32(question.encode()) % 2
    fails = {"memoriser": guesses_wrong, "weak": max(numbers) > 999}.get(model, False)
    return f"The answer is {sum(numbers) + fails}."


def write(path, rows):
    Path(path).parent.mkdir(exist_ok=True, parents=True)
    Path(path).write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return path


def read(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


@pytest.fixture
def sets(numeval, tmp_path, monkeypatch):
    """The recipe's files and tasks. The first problem has fresh numbers, but no longer ones."""
    monkeypatch.chdir(tmp_path)
    write("gsm8k-test", [AGES, *PROBLEMS])
    for line in MAKE.splitlines()[1:]:
        status, _, error = numeval(*shlex.split(line)[1:])
        assert status == 0, error


def run_tool(name, models, *more):
    program = shutil.which(name, path=f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    if not program:
        pytest.skip(f"{name} is not installed")
    (line,) = (line for line in RUN.splitlines() if line.startswith(name))
    with chat_server() as mock:

        def answer(request):
            status, body = saying(
                reply(request["model"], request["messages"][-1]["content"]), role="assistant"
            )
            body["choices"][0]["index"] = 0
            return status, body | {"model": request["model"]}, {"Content-Type": "application/json"}

        mock.answer = answer
        for model in models:
            words = shlex.split(line.replace("MODEL", model).replace("URL", mock.url))[1:]
            settings = os.environ | {"LOCAL_API_KEY": "none", "INSPECT_DISPLAY": "none"}
            subprocess.run([program, *words, *more], check=True, env=settings)


@pytest.mark.parametrize("tool", ["lm_eval", "inspect"])
def test_three_mocks_are_told_apart(tool, sets, numeval):
    run_tool(tool, VERDICTS)
    command = shlex.split(RUN.splitlines()[-1])[1:]
    status, printed, error = numeval(*command, "--json")
    assert status == 0, error
    found = {one["model"]: one["memorisation"] for one in json.loads(printed)["models"]}
    assert {name: one["verdict"] for name, one in found.items()} == VERDICTS
    assert {one["problems"] for one in found.values()} == {len(PROBLEMS)}
    assert found["exact"]["longer"]["right_in_every_variant"]["value"] == 100


@pytest.mark.parametrize("tool", ["lm_eval", "inspect"])
def test_a_tools_limit_leaves_nothing_unpaired(tool, sets, numeval):
    run_tool(tool, ["exact"], "--limit", "4")
    logs = [path for path in Path("logs/exact").iterdir() if not path.name.startswith("results")]
    assert [[item.source_row for item in score(log)] for log in logs] == [[1, 2, 3, 4]] * 3


def answered(model, name):
    rows = read(f"{name}.jsonl")
    rows = [row | {"prediction": reply(model, row["question"])} for row in rows]
    return write(f"{model}/{name}.jsonl", rows)


def test_the_files_may_come_in_any_order_and_give_the_manuals_table(sets, numeval):
    printed = numeval("compare", *(answered("weak", n) for n in ("longer", "given", "fresh")))[1]
    assert printed.startswith(TABLE.removesuffix("…\n"))


@pytest.mark.parametrize(
    ("model", "variants", "verdict"),
    [
        ("memoriser", "fresh", "memorised"),
        ("memoriser", "longer", "cannot tell"),
        ("weak", "longer", "cannot tell"),
    ],
)
def test_two_files_give_a_verdict_only_with_the_control(model, variants, verdict, sets, numeval):
    files = answered(model, "given"), answered(model, variants)
    found = json.loads(numeval("compare", *files, "--json")[1])
    assert found["memorisation"]["verdict"] == verdict and found["p"] < 0.05
    flip = next(pair for pair in found["flipped"] if pair["id"] != "0")
    assert flip["prediction_b"] == f"The answer is {flip['answer_b']}."
    assert "The answer is" not in numeval("compare", *files)[1]


def test_slips_of_arithmetic_on_fresh_numbers_are_not_memory(sets, numeval):
    def slipping(row):
        a, b = map(int, re.findall(r"\d+", row["question"]))
        return row | {"prediction": f"{a} + {b} = {a + b + 10}. The answer is {a + b + 10}."}

    fresh = write("fresh-replies.jsonl", map(slipping, read("fresh.jsonl")))
    found = json.loads(numeval("compare", answered("exact", "given"), fresh, "--json")[1])
    assert found["b"] == 0 and found["memorisation"]["verdict"] == "cannot tell"


def test_sets_that_cannot_be_told_apart_are_refused(sets, numeval):
    given, fresh, longer = (answered("exact", name) for name in ("given", "fresh", "longer"))
    mixed = write("exact/mixed.jsonl", read(fresh)[:80] + read(longer)[80:])
    assert "of its variants have longer numbers" in numeval("compare", given, fresh, mixed)[2]
    assert "one file of originals" in numeval("compare", fresh, longer, mixed)[2]
    assert "two files or more" in numeval("compare", given)[2]


def test_rows_counts_problems_and_keeps_all_their_variants(sets, numeval):
    numeval("export", "gsm8k-test", "longer.jsonl", "--rows", 2, "--out", "two")
    assert list(load_from_disk("two/gsm8k-test")["source_row"]) == [1, 2]
    assert list(load_from_disk("two/longer")["source_row"]) == [1] * 5 + [2] * 5
    numeval("export", "longer.jsonl", "--rows", 1, "--out", "one")
    assert list(load_from_disk("one")["variant"]) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(
    ("cells", "metric", "right"),
    [
        (
            {"body": "Al has 7 figs.", "question": "And 12 more?", "answer": "19 (figs)"},
            "number",
            19,
        ),
        ({"sQuestion": "What is 32 + 7?", "lSolutions": [39.0]}, "number", 39),
        ({"question": "What is 32 + 7?", "answer": "[39.0]"}, "number", 39),
        ({"Problem": "4 + 2?", "options": "a ) 5 , b ) 6 , c ) 7", "correct": "b"}, "choice", 6),
    ],
)
def test_answers_are_scored_as_benchmarks_write_them(cells, metric, right):
    rows = [cells | {"prediction": f"It is {answer}."} for answer in (right, right + 1)]
    assert [item.right for item in score(rows, metric)] == [True, False]
