"""What a dry run says that a table costs, and the chapters' parameters that ask for it."""

import json
import re
from statistics import median

import pytest

from numeval_nb import NumevalError
from numeval_nb.book.parameters import Parameters
from numeval_nb.data.choosing import choose_data
from numeval_nb.data.specs import DataSpec
from numeval_nb.engine.specs import ModelSpec, Recipe, Runtime
from numeval_nb.models.edigit.config import ReaderConfig
from numeval_nb.models.mamet.prompts import ExpertConfig
from numeval_nb.runs import estimates
from numeval_nb.runs.runner import Runner
from numeval_nb.runs.specs import TrainingSpec
from numeval_nb.runs.store import Store

H100 = json.loads((Store().folder / "machines" / "h100-random-weights.json").read_text())


@pytest.fixture
def dry_run(numeval, no_data, tmp_path, monkeypatch):
    monkeypatch.setattr("numeval_nb.engine.specs._latest_commit", lambda name: name)
    options = "--profile", "paper", "--dry-run", "--data", no_data, "--runs", tmp_path
    return lambda *more: numeval("reproduce", "mamet-2", *options, *more)


def test_runs_whose_data_is_missing_are_estimated(dry_run):
    runs = json.loads(dry_run("--gpu", "h100", "--json")[1])
    assert all(run["examples"] and run["minutes"] and run["memory_gib"] < 80 for run in runs)
    assert 420_000 in [run["examples"] for run in runs]
    printed = dry_run("--gpu", "H100")[1]
    (hours,) = re.findall(r"runs: roughly ([\d.]+) hours .* on one NVIDIA H100", printed)
    assert float(hours) == round(sum(run["minutes"] for run in runs) / 60, 1) > 1
    assert "usual size" in printed


def test_the_estimate_of_the_recorded_training_is_its_measured_time(no_data, tmp_path):
    data = choose_data("qnli", "train", no_data, rows=3000)
    spec = TrainingSpec(
        model=ModelSpec(name="microsoft/Orca-2-7b"),
        config=ExpertConfig(task="qnli"),
        recipe=Recipe(batch=H100["batch"]),
        data=(data,),
    )
    _, minutes, _ = estimates.cost(spec, Runner(Store(tmp_path), no_data), "h100")
    assert 3000 / (60 * minutes) == pytest.approx(median(H100["rows"][0]["speeds"]), rel=0.1)


def recorded_training(name):
    record = Store().record(Store().record(Store().named()[1][name][0]).parents[-1])
    return record, TrainingSpec.model_validate(record.spec)


@pytest.mark.parametrize("reader", ["naqanet", "numnet"])
def test_a_reader_without_pretrained_layers_is_not_charged_for_them(
    reader, no_data, tmp_path, monkeypatch
):
    minilm = estimates._Shape(10_844_928, 11_720_448, 384 * 6, 6)
    as_recorded = Runtime(device="cpu", precision="fp32"), 178e9
    monkeypatch.setattr(estimates, "_shape", lambda model: minilm)
    monkeypatch.setattr(estimates, "measured_rate", lambda runtime: as_recorded)
    record, spec = recorded_training(f"edigit/{reader}/original/drop")
    _, minutes, _ = estimates.cost(spec, Runner(Store(tmp_path), no_data))
    assert 0.5 < 60 * minutes / record.seconds < 2


@pytest.mark.parametrize("reader", ["numnet+", "question-only"])
def test_a_reader_is_charged_for_what_it_sees_of_a_passage(reader, benchmarks, tmp_path):
    record, spec = recorded_training(f"edigit/{reader}/original/drop")
    _, tokens = estimates._size(spec.data[0], spec.config, Runner(Store(tmp_path), benchmarks))
    assert tokens == pytest.approx(record.tokens / record.examples, rel=0.5)


def test_a_gpu_of_your_own_needs_its_record(dry_run, numeval, tmp_path):
    status, _, error = dry_run("--gpu", "a100")
    assert status == 2 and "NVIDIA H100" in error and "bench --random-weights" in error
    yours = H100 | {"environment": H100["environment"] | {"gpu": "NVIDIA A100"}}
    yours["rows"] = [row | {"gflops": (row["gflops"] or 0) / 10} for row in H100["rows"]]
    (tmp_path / "machines").mkdir()
    (tmp_path / "machines" / "bench.json").write_text(json.dumps(yours))
    slow, fast = (json.loads(dry_run("--gpu", gpu, "--json")[1]) for gpu in ("a100", "h100"))
    assert all(a["minutes"] >= b["minutes"] for a, b in zip(slow, fast, strict=True))
    assert slow != fast
    assert "add --dry-run" in numeval("reproduce", "--gpu", "h100")[2]


def test_a_total_says_what_it_leaves_out(dry_run, monkeypatch):
    monkeypatch.setattr(estimates, "_shape", lambda model: None)
    printed = dry_run("--gpu", "h100")[1]
    assert "no estimate" in printed and "roughly" not in printed


@pytest.mark.parametrize(
    "source",
    ["rebuilt-headlines", "equate-remainder", "qqa", "awpnli", "svamp", "drop-part", "drop-fold-1"],
)
def test_a_usual_size_is_near_the_real_one(source, benchmarks, no_data, tmp_path):
    data = DataSpec(source=source, split="train", checksum="")
    real, usual = (
        estimates._size(data, None, Runner(Store(tmp_path), folder))
        for folder in (benchmarks, no_data)
    )
    assert usual == pytest.approx(real, rel=0.35)


@pytest.mark.parametrize("sees", [{"blank": True, "words": 90}, {"words": 90}, {}])
def test_a_readers_usual_size_is_near_the_real_one(sees, benchmarks, no_data, tmp_path):
    data = DataSpec(source="drop-part", split="train", checksum="")
    real, usual = (
        estimates._size(data, ReaderConfig(kind="numnet+", **sees), Runner(Store(tmp_path), folder))
        for folder in (benchmarks, no_data)
    )
    assert usual == pytest.approx(real, rel=0.35)


def test_a_chapter_runs_one_table_or_lists_its_cost(tiny_profile, no_data, tmp_path, capsys):
    values = {"profile": str(tiny_profile), "data": str(no_data), "runs": str(tmp_path / "runs")}
    given = Parameters.of(values | {"table": "mamet-7", "dry_run": True})
    given.reproduce("mamet")
    assert "1 run: roughly" in capsys.readouterr().out
    assert list((tmp_path / "runs").iterdir()) == []
    with pytest.raises(NumevalError, match="unknown table 'mamet-7'"):
        given.reproduce("msat")
    with pytest.raises(NumevalError, match="no `table`"):
        given.benchmark()
    Parameters.of(values | {"dry_run": True}).report()
    assert "would write a report" in capsys.readouterr().out
    Parameters.of(values | {"table": "mamet-7"}).reproduce("mamet")
    assert len(list(tmp_path.glob("runs/*/run.json"))) == 1


def test_the_gpu_workflow_offers_every_chapter_and_cancels_none(root):
    import yaml

    workflow = yaml.safe_load((root / ".github/workflows/chapters.yml").read_text())
    inputs = workflow[True]["workflow_dispatch"]["inputs"]  # YAML reads `on` as true
    chapters = {path.stem for path in root.glob("book/chapters/*.ipynb")}
    assert set(inputs["chapter"]["options"]) == chapters
    assert inputs.keys() - {"chapter"} <= Parameters.model_fields.keys()
    assert "concurrency" not in workflow | workflow["jobs"]["execute"]
