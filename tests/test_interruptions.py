"""Runs that are killed, stopped or short of disk lose nothing."""

import gc
import multiprocessing
import os
import random
import resource
import shutil
import signal
import sys
import time

import pytest
import torch
from conftest import measured
from safetensors.torch import load_file

from numeval_nb.cli import main
from numeval_nb.runs.runner import Runner
from numeval_nb.runs.specs import EvaluationSpec, ExpertRef
from numeval_nb.runs.store import Store
from numeval_nb.studies.planner import Planner
from numeval_nb.studies.profiles import load_profile

# Each start is a real process, forked from one that has done the slow imports.
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(
    [
        "numeval_nb.cli",
        "numeval_nb.models.mamet.experts",
        "numeval_nb.models.msat.solvers",
        "numeval_nb.studies.dry_run",
    ]
    + [f"transformers.models.{name}.modeling_{name}" for name in ("llama", "bert")]
    + ["bitsandbytes", "pytest"]
)


def evaluate(spec, runs, data):
    gc.freeze()  # or each collection would copy all that was imported before the fork
    torch.set_num_threads(1)
    Runner(Store(runs), data, save_every=0, part=8).evaluate(spec)


def command(arguments, log, largest_file=None):
    torch.set_num_threads(1)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.stdout, sys.stderr = open(os.devnull, "w"), open(log, "w", buffering=1)
    if largest_file:
        resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))
    sys.exit(main([*map(str, arguments)]))


def started(target, *arguments):
    process = PROCESSES.Process(target=target, args=arguments, daemon=True)
    process.start()
    return process


def status(process):
    process.join(300)
    return process.exitcode


def wait_for(condition, process):
    while not condition():
        assert process.is_alive(), "it ended before it could be interrupted"
        time.sleep(0.002)


def listed(folder):
    return os.listdir(folder) if folder.is_dir() else []


def saved_step(runs, id):
    names = listed(runs / ".work" / id / "weights" / ".resume")
    return max((int(name[7:]) for name in names if name.startswith("resume-")), default=0)


def weights(runs, id):
    found = {str(p.relative_to(runs)): load_file(p) for p in (runs / id).rglob("*.safetensors")}
    assert found
    return found


@pytest.mark.parametrize("expert", ["qp", "mwp"])
def test_twenty_kills_end_where_an_unbroken_run_does(expert, tiny_profile, no_data, tmp_path):
    planner = Planner(load_profile(tiny_profile), no_data)
    training = planner.expert(expert).checkpoint.training
    changes = {"epochs": 2, "dropout": 0.1} | ({"optimizer": "muon"} if expert == "mwp" else {})
    training = training.model_copy(update={"recipe": training.recipe.model_copy(update=changes)})
    spec = EvaluationSpec(
        predictor=ExpertRef.after(training), data=planner.data(expert, "train", 1000)
    )
    whole, broken, rng = tmp_path / "whole", tmp_path / "broken", random.Random(0)
    assert status(started(evaluate, spec, whole, no_data)) == 0

    def parts():
        return len(listed(broken / ".work" / spec.id / "parts"))

    for progress, last in [(lambda: saved_step(broken, training.id), 65), (parts, 90)]:
        for moment in sorted(rng.sample(range(1, last), 10)):
            process, before = started(evaluate, spec, broken, no_data), progress()
            wait_for(lambda: progress() >= max(moment, before + 1), process)  # noqa: B023
            time.sleep(rng.uniform(0, 0.01 if progress is parts else 0.05))
            process.kill()
            assert status(process) == -signal.SIGKILL and not Store(broken).has(spec.id)
    kept = {
        path: path.stat().st_mtime_ns
        for path in (broken / ".work" / spec.id / "parts").glob("[!.]*")
    }
    assert len(kept) >= 10 and status(started(evaluate, spec, broken, no_data)) == 0

    torch.testing.assert_close(
        weights(broken, training.id), weights(whole, training.id), atol=0, rtol=0
    )
    assert Store(broken).predictions(spec.id) == Store(whole).predictions(spec.id)
    for id in (training.id, spec.id):
        one, other = Store(broken).record(id), Store(whole).record(id)
        assert (one.metrics, one.tokens) == (other.metrics, other.tokens)
        assert sorted(p.name for p in (broken / id).rglob("*")) == sorted(
            p.name for p in (whole / id).rglob("*")
        )


@pytest.fixture
def options(tiny_profile, no_data, tmp_path):
    return "--profile", tiny_profile, "--data", no_data, "--runs", tmp_path / "runs"


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_saves_and_exits_cleanly(number, options, tiny_profile, no_data, tmp_path):
    asked, log = (
        ("train", "qp", "--epochs", 1000, "--out", tmp_path / "system", *options),
        tmp_path / "log",
    )
    process = started(command, asked, log)
    wait_for(lambda: [*tmp_path.glob("runs/.work/*/weights/epoch-1")], process)
    (work,) = tmp_path.glob("runs/.work/*/weights")
    assert saved_step(tmp_path / "runs", work.parent.name) == 0  # no periodic save is due yet
    os.kill(process.pid, number)
    assert status(process) == 128 + number and saved_step(tmp_path / "runs", work.parent.name) >= 40
    assert (
        log.read_text().endswith("run the same command to resume\n")
        and "Traceback" not in log.read_text()
    )


def finished(runs):
    return {path: path.read_bytes() for path in runs.glob("[!.]*/*") if path.name != "labels.json"}


@pytest.mark.parametrize(("table", "room"), [("mamet-2", 20_000), ("mamet-7", 1500)])
def test_a_full_disk_is_named_and_finished_runs_stay_whole(table, room, options, tmp_path, numeval):
    assert numeval("reproduce", "baselines", "--row", "majority", *options)[0] == 0
    before = finished(tmp_path / "runs")
    assert status(started(command, ("reproduce", table, *options), tmp_path / "log", room)) == 2
    last = (tmp_path / "log").read_text().splitlines()[-1]
    assert "cannot be written" in last or "is the disk full?" in last
    assert finished(tmp_path / "runs") == before
    assert len(measured(numeval("reproduce", table, *options, "--json")[1])) == 1


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("run.json", b'{"format": 1, "id"', "damaged"),
        ("run.json", b'{"format": 1}', "id: Field required"),
        ("run.json", b'{"format": 99}', "newer format"),
        ("predictions.jsonl.gz", b"\x1f\x8b\x08\x00", "damaged gzip"),
        ("predictions.jsonl.gz", b"", "0 lines of 20"),
        ("labels.json", b"[]", "damaged"),
    ],
)
def test_a_damaged_or_newer_record_is_named_and_left_alone(
    file, content, cause, trained, options, tmp_path, numeval
):
    runs = shutil.copytree(trained / "runs", tmp_path / "runs", ignore=lambda *_: ["weights"])
    path = runs / Store(runs).named()[1]["qqa"][0] / file
    path.write_bytes(content)
    before = finished(runs)
    for asked in (["tables", "mamet-7", "--runs", runs], ["reproduce", "mamet-7", *options]):
        code, _, error = numeval(*asked)
        assert code == 2 and str(path) in error.splitlines()[-1] and cause in error
    assert finished(runs) == before


def test_one_failed_run_does_not_stop_the_rest(options, tmp_path, numeval, monkeypatch):
    def refuse(self, spec, weights):
        raise RuntimeError("the device fell off the bus")

    monkeypatch.setattr(Runner, "_fit", refuse)
    code, out, error = numeval("reproduce", "mamet-2", "mamet-7", *options, "--json")
    assert code == 2 and measured(out) == ["QQA"]
    assert (
        "2 of 3 runs failed: train qp on original input, seed 0 (RuntimeError: the device" in error
    )


def test_records_merge_by_copying_folders(tiny_profile, no_data, tmp_path, numeval):
    for row in ("QP", "QQA"):
        asked = (
            "reproduce",
            "baselines",
            "--row",
            f"majority baseline {row}",
            "--runs",
            tmp_path / row,
        )
        assert numeval(*asked, "--profile", tiny_profile, "--data", no_data)[0] == 0
        shutil.copytree(tmp_path / row, tmp_path / "both", dirs_exist_ok=True)
    printed = numeval("tables", "baselines", "--runs", tmp_path / "both", "--json")[1]
    assert measured(printed) == ["QP", "QQA"]
