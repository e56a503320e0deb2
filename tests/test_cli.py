import csv
import io
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from numeval_nb import System
from numeval_nb.commands.options import grid, show_rows
from numeval_nb.data.generated import generate
from numeval_nb.data.tasks import raw_text, tasks_that_are

NUMEVAL = Path(sys.executable).with_name("numeval")


def test_text_commands(numeval, tmp_path):
    found = json.loads(numeval("find", "-1,200.50 or 4e2", "--json")[1])
    assert found[0] == {"text": "-1,200.50", "start": 0, "end": 9, "value": "-1200.50"}
    (tmp_path / "in.txt").write_text("a 12\n\nb 3.5\n")
    written = numeval("encode", tmp_path / "in.txt", "--form", "char")[1]
    assert written == "a 1 2\n\nb 3 . 5\n"
    command = [NUMEVAL, "decode", "-", "--form", "char"]
    assert subprocess.check_output(command, input=written, text=True) == "a 12\n\nb 3.5\n"


@pytest.mark.parametrize("count", [0, 1, 1000, 2001])
def test_rows_printed_in_blocks_are_one_list_or_grid(count, capsys):
    rows = [{"n": f"{n:04}"} for n in range(count)]
    show_rows(rows, as_json=True, nothing="none")
    assert capsys.readouterr().out == json.dumps(rows, indent=2) + "\n"
    show_rows(rows, as_json=False, nothing="none")
    assert capsys.readouterr().out == grid(rows, "none") + "\n"


@pytest.mark.parametrize(
    "arguments", [["--help"], ["find", "7"], ["score", "-", "--metric", "number"], ["tables"]]
)
def test_light_commands_do_not_import_torch(arguments):
    script = "import sys, numeval_nb.cli as c; sys.exit(c.main() or 'torch' in sys.modules)"
    command = [sys.executable, "-c", script, *arguments]
    assert subprocess.check_output(command, input=b"prediction,gold\n1,1\n")


def test_a_moved_system_answers_in_a_fresh_process(trained, tmp_path):
    examples = {task: generate(task, "dev")[0] for task in tasks_that_are("numeval")}
    texts = [raw_text(example.inputs) for example in examples.values()]
    (tmp_path / "inputs.jsonl").write_text("\n".join(json.dumps({"text": text}) for text in texts))
    shutil.copytree(trained / "system", tmp_path / "moved")
    command = [NUMEVAL, "ask", "inputs.jsonl", "--system", "moved", "--json"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    answers = json.loads(done.stdout)
    here = System.load(trained / "system").ask(texts)
    assert [answer["expert"] for answer in answers] == list(
        tasks_that_are("numeval")
    ) and not done.stderr
    assert answers[0]["answer"] == examples["qp"].gold
    assert [(a["answer"], a["confidence"]) for a in answers] == [
        (a.answer, a.confidence) for a in here
    ]


def test_eval_of_a_folder_equals_the_routed_cell(trained, tiny_profile, no_data, tmp_path, numeval):
    options = "--profile", tiny_profile, "--data", no_data, "--runs", tmp_path, "--json"
    score = json.loads(numeval("eval", "qp", "--system", trained / "system", *options)[1])
    table = numeval("tables", "mamet-routed", "--runs", trained / "runs", "--format", "csv")[1]
    (cell,) = [row for row in csv.DictReader(io.StringIO(table)) if row["dataset"] == "QP"]
    assert (score["value"], score["n"]) == (float(cell["value"]), 40)
    zero_shot = json.loads(numeval("eval", "qqa", "--answer", "generate", *options)[1])
    assert zero_shot["metrics"]["unparsable"]


@pytest.mark.parametrize("format", ["text", "markdown", "latex", "html"])
def test_every_figure_from_generated_data_says_so(trained, numeval, format):
    printed = numeval("tables", "mamet-routed", "--runs", trained / "runs", "--format", format)[1]
    assert printed.partition("<button")[0].count("on generated data") == 4


BAD = {
    "score absent.csv --metric number": "absent.csv: No such file",
    "score bad.csv --metric number": "bad.csv, line 3: the gold answer 'many'",
    "score bad.csv --metric bleu": "unknown metric 'bleu'",
    "score bad.csv --metric number --official": "applies to --metric drop",
    "perturb bad.csv --factor 10 --out system": "not DROP, so its new answers cannot be known",
    "perturb bad.csv --factor 10 --out system --inputs gold": "--equation or --keep-label",
    "perturb bad.csv --add -5 --out system --inputs gold --equation prediction --label gold": (
        "bad.csv, line 3: its answer is not a number"
    ),
    "perturb bad.csv --factor ten --out system": "is not like ADD(10)",
    "perturb bad.csv --out system": "either --factor or --add",
    "perturb bad.csv --add 1 --out bad.csv": "already exists",
    "report empty": "no config.json",
    "report {model} --template Q:": "needs {question}",
    "report {model} --answer-regex (": "not valid",
    "report {model} --out a.json": "must end in .html",
    "report m --endpoint localhost": "is like http",
    "probe empty": "no config.json",
    "probe {model} --picture a.gif": "unknown picture format 'gif'",
    "find absent.txt": "absent.txt: No such file",
    "find 7 --jsno": "--jsno",
    "encode 7 --form roman": "unknown form 'roman'",
    "encode 7": "--form",
    "frobnicate": "frobnicate",
    "train qz": "unknown task 'qz'",
    "train qnli --form roman": "unknown form 'roman'",
    "train qp --model ./no/such/model": "unknown model",
    "train qp --model empty": "no config.json",
    "train qp --model broken --profile quick": "cannot load the model",
    "train qp --model {model} --out empty/..": "already exists",
    "train qp --model {model}": "examiner-date-text.csv: missing; run `numeval data",
    "eval qz": "unknown task 'qz'",
    "eval qqa": "QQA_test.json: missing",
    "eval qp --split valid": "unknown split 'valid'",
    "eval qp --device tpu": "device",
    "eval qp --profile quick --model {short}": "the input is too long",
    "train qnli --model {short} --profile quick --form scientific-char": "the input is too long",
    "reproduce mamet-9": "unknown table 'mamet-9'",
    "reproduce --profile huge": "unknown profile 'huge'",
    "reproduce --profile bad.toml": "bad.toml: ",
    "reproduce --profile laptop": "missing; run `numeval data fetch`",
    "reproduce --profile paper --model {model}": "get it from",
    "reproduce --seeds one": "seeds",
    "reproduce --workers 2 --scheduler tcp://127.0.0.1:1": "leave the other cluster options out",
    "reproduce --sbatch=--partition=gpu": "--sbatch needs --slurm",
    "reproduce baselines --slurm": "--slurm needs --interface",
    "reproduce baselines --interface no-such-0": "no interface 'no-such-0'",
    "data audit qz": "unknown task 'qz'",
    "data audit bad.csv": "or --inputs",
    "data audit bad.csv --label verdict": "no header row with the columns verdict",
    "data audit qnli --label gold": "qnli: no such file",
    "data import bad.csv": "holds no benchmark file",
    "data import absent.zip": "absent.zip: No such file",
    "chapters edgit": "unknown chapter 'edgit'",
    "tables --runs absent": "no such folder",
    "tables --format pdf": "unknown format 'pdf'",
    "data fetch qz": "unknown file 'qz'",
    "msat run Ans=1/0": "statement 1: division by zero",
    "msat generate --difficulty 4": "from 1 to 3",
    "msat generate --format xml --out system": "unknown format 'xml'",
    "msat check bad.csv": "bad.csv: no header row with the columns equation, answer",
    "msat check": "missing; run `numeval data fetch`",
    "eval mwp": "need a trained solver",
    "train mwp --profile quick --encoder {model}": "not a BERT-family encoder",
    "verdicts nobody": "unknown paper 'nobody'",
    "ask hello --system empty": "system.json: missing",
    "ask long.txt --system {system}": "input 1: the input is too long",
}


@pytest.mark.parametrize(("command", "cause"), BAD.items())
def test_bad_input_gets_one_line(command, cause, numeval, tiny, trained, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NUMEVAL_DATA", str(tmp_path / "empty"))
    for name in ("empty", "broken"):
        Path(name).mkdir()
    Path("broken/config.json").write_text("{}")
    Path("bad.csv").write_text("prediction,gold\n1,1\n2,many\n3,few\n")
    Path("bad.toml").write_text("modle = 1")
    Path("long.txt").write_text("Top [Num] " * 2000)
    config = Path(shutil.copytree(tiny.name, "short")) / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"max_position_embeddings": 30}))
    words = command.format(model=tiny.name, short="short", system=trained / "system").split()
    status, out, error = numeval(*words)
    assert (status, out, error.count("\n")) == (2, "", 1) and cause in error
    written = [path for path in Path("runs").rglob("*") if path.is_file()]
    assert [path for path in written if path.suffix != ".lock"] == []
    assert not Path("system").exists()


def test_an_error_after_loading_a_model_is_one_line_in_a_real_process(trained):
    command = [NUMEVAL, "ask", "Top [Num] " * 2000, "--system", trained / "system"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1) and "too long" in done.stderr


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("system.json", '{"format": 99}', "newer format"),
        ("system.json", '{"format": 1', "damaged"),
        ("qp/adapter_model.safetensors", "cut", "cannot add the adapter 'qp'"),
    ],
)
def test_a_damaged_system_is_refused(trained, tmp_path, numeval, file, content, cause):
    (shutil.copytree(trained / "system", tmp_path / "system") / file).write_text(content)
    status, _, error = numeval("ask", "Top [Num]", "--system", tmp_path / "system")
    assert status == 2 and cause in error
