import json
import re
import shutil
import subprocess
import sys

import pytest
from conftest import rounded
from run_keys import KEYS

from numeval_nb import FORMS, System
from numeval_nb.core import inputs_of
from numeval_nb.data.generated import generate
from numeval_nb.engine.causal.model import LocalModel
from numeval_nb.models.mamet.experts import Expert
from numeval_nb.models.mamet.prompts import ExpertConfig
from numeval_nb.runs.runner import Runner
from numeval_nb.runs.specs import EvaluationSpec
from numeval_nb.runs.store import Store
from numeval_nb.scoring.baselines import Majority, TfIdf
from numeval_nb.studies.catalogue import TABLES, read_everything, reading_of, results, select_tables
from numeval_nb.studies.planner import Planner
from numeval_nb.studies.profiles import load_profile
from numeval_nb.studies.reproduce import plan
from numeval_nb.tables.rendering import table_sheet


@pytest.mark.parametrize("kind", ["majority", "tfidf", "likelihood", "generate", "system"])
def test_predictor_contract(kind, tiny, trained):
    train = generate("qqa", "train")[:50]
    predictor = {
        "majority": lambda: Majority(train),
        "tfidf": lambda: TfIdf(train),
        "likelihood": lambda: Expert(LocalModel(tiny), ExpertConfig(task="qqa")),
        "generate": lambda: Expert(LocalModel(tiny), ExpertConfig(task="qqa", answer="generate")),
        "system": lambda: System.load(trained / "system"),
    }[kind]()
    inputs = inputs_of(generate("qqa", "dev")[:7][::-1])
    predictions = predictor.predict(inputs)
    assert [prediction.id for prediction in predictions] == list(inputs)
    assert all(p.answer in ("Option 1", "Option 2") for p in predictions if p.status == "ok")
    assert all(p.answer is None for p in predictions if p.status != "ok")
    assert predictor.predict(inputs) == predictions and predictor.predict({}) == []


def test_the_router_sees_no_field_names_or_line_breaks(trained, monkeypatch):
    system, seen = System.load(trained / "system"), []
    rank = system.lm.rank
    monkeypatch.setattr(system.lm, "rank", lambda p, *rest: seen.append(p) or rank(p, *rest))
    system.ask(["Premise: Noor has 4 mugs\nHypothesis: Noor has 5 mugs"])
    assert seen[0][0].text == "\nNoor has 4 mugs Noor has 5 mugs\nAnswer:"


def test_every_form_reaches_the_prompt(tiny):
    lm, example = LocalModel(tiny), generate("qnli", "dev")[0]
    items = {Expert(lm, ExpertConfig(task="qnli", form=f)).items([example])[0] for f in FORMS}
    assert len(items) == len(FORMS) - 1  # char and digit differ only in commas


def test_tables_come_from_the_records(trained):
    store = Store(trained / "runs")
    cells = {(c.system, c.setting, c.dataset, c.metric): c for c in results(TABLES, store)}
    router = cells["Orca2 router", "task assignment", "QP+QQA+QNLI", "accuracy"]
    assert router.n == 90 and router.value > 90 and router.generated and router.records == "yours"
    routed = cells["MAMET", "routed end to end", "QP", "accuracy"]
    lines = store.predictions(routed.runs[0])
    assert routed.value == pytest.approx(100 * sum(x.answer == x.gold for x in lines) / 40)
    assert routed.value > 80 and routed.published == 96.13
    third = cells["Orca2", "Normal Fine Tuning on char-QNLI 3 epoch", "QNLI", "f1"]
    assert third.status == "not run"
    assert third.command == "numeval reproduce mamet-6 --profile laptop"


@pytest.fixture
def again(trained, tiny_profile, no_data, tmp_path, numeval):
    shutil.copytree(trained / "runs", tmp_path / "runs")
    options = "--profile", tiny_profile, "--data", no_data, "--runs", tmp_path / "runs"
    return lambda *arguments: numeval(*arguments, *options)


def records(folder):
    return {path: path.read_text() for path in folder.glob("runs/*/run.json")}


def test_finished_runs_are_skipped_and_lost_weights_are_retrained(again, tmp_path):
    before = records(tmp_path)
    for folder in tmp_path.glob("runs/*/weights"):
        shutil.rmtree(folder)
    assert json.loads(again("reproduce", "--dry-run", "--json")[1]) == []
    assert again("reproduce")[0] == 0 and not [*tmp_path.glob("runs/*/weights")]
    assert again("train", "qnli", "--out", tmp_path / "system")[0] == 0
    assert len([*tmp_path.glob("runs/*/weights")]) == 1 and records(tmp_path) == before


def test_no_run_is_planned_for_half_a_difference(tiny_profile, no_data, tmp_path):
    tables = select_tables(["mamet-differences"], "char minus original")
    assert plan(tables, load_profile(tiny_profile), Runner(Store(tmp_path), no_data)) == []


def test_seeds_are_averaged(again, tmp_path):
    asked = "reproduce", "mamet-5", "--row", "char-QNLI 1", "--seeds", "0,1", "--json"
    assert [run["examples"] for run in json.loads(again(*asked, "--dry-run")[1])] == [128, 30]
    (cell,) = json.loads(again(*asked)[1])
    each = [Store(tmp_path / "runs").record(id).metrics["accuracy"]["value"] for id in cell["runs"]]
    assert (cell["seeds"], cell["n"], cell["value"]) == (2, 30, pytest.approx(sum(each) / 2))


def test_two_processes_do_a_run_once(tiny_profile, no_data, tmp_path):
    script = (
        "import sys, time, numeval_nb.cli as cli; from numeval_nb.runs.runner import Runner\n"
        "work = Runner._evaluate\n"
        "Runner._evaluate = lambda *a: print('WORK') or time.sleep(1) or work(*a)\n"
        "sys.exit(cli.main())"
    )
    command = [sys.executable, "-c", script, "reproduce", "baselines", "--row", "majority"]
    command += ["--profile", tiny_profile, "--data", no_data, "--runs", tmp_path]
    both = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(2)]
    assert sum(process.communicate()[0].count("WORK") for process in both) == 3
    assert [process.returncode for process in both] == [0, 0]


def test_the_reference_records_have_the_ids_that_the_laptop_profile_gives(no_data):
    # Without files, planning picks the official QNLI training file, which we did not have.
    planners = [Planner(load_profile("laptop"), no_data, seed=seed) for seed in range(3)]
    profile, runs = Store().named()
    assert profile == "laptop"
    for name in ("qp", "qqa", "tfidf:qp", "majority:qqa", "msat/reasoner/100/svamp"):
        seeds = 3 if name == "qp" else 1
        assert runs[name] == [planner.evaluation(KEYS[name]).id for planner in planners[:seeds]]
    for id in (id for ids in runs.values() for id in ids):
        assert EvaluationSpec.model_validate(Store().record(id).spec).id == id


NOT_RUN = [  # of the laptop profile; the chapters say so
    "msat/reasoner/100/.*/best-on-test",
    "msat/full-size(/0/.*|/100/msat|-writer/.*)",
    "(?!msat/control/copying/).*~.*",
    "edigit/genbert/(?!original|e-digit).*",
    ".*(qp-comments|drop-authors)",
    "encoder/BERT/plain/scientific/qnli",
    "encoder/(BERT|RoBERTa)/cn/scientific/.*",
    ".* by spacy",
]


def test_the_reference_records_cover_the_laptop_profile_on_real_data():
    laptop, cells = load_profile("laptop"), [c for t in TABLES.values() for c in t.cells]

    def is_run(key):
        return laptop.has(key) and not re.fullmatch("|".join(NOT_RUN), str(key))

    for cell, result in zip(cells, results(select_tables(), Store()), strict=True):
        assert (result.status == "measured") == cell.covered(is_run), cell
        assert not result.generated


def test_a_count_has_no_interval_and_a_row_shows_its_seeds():
    counts, seeds = (
        table_sheet(TABLES[n], reading_of(Store())) for n in ("mamet-text", "mamet-awpnli")
    )
    assert "190" in counts.text_rows[-1]
    assert ["3 seeds" in str(row) for row in seeds.text_rows[1:4]] == [True, False, False]
    assert "1 seed unless a cell says otherwise" in seeds.render()


def test_the_figures_that_ship_are_those_of_the_records():
    reading = reading_of(Store())
    shipped, reading.memo.kept = reading.memo.kept, {}
    read_everything(reading)
    assert reading.memo.used.keys() == shipped.keys(), "run `make figures`"
    assert rounded(reading.memo.used, ".6g") == rounded(shipped, ".6g")


def test_reproduce_keeps_the_figures_of_its_tables(trained, monkeypatch):
    monkeypatch.setattr("numeval_nb.tables.results.scorings_of", None)
    assert any(cell.value for cell in results(TABLES, Store(trained / "runs")))
