"""Everything that the shipped profiles plan is run, for one step on a tiny model."""

import fnmatch
import gc
import json
import math
from collections import defaultdict

import pytest
from pydantic import BaseModel
from run_keys import KEYS

from numeval_nb.data.specs import DataSpec
from numeval_nb.engine.specs import ModelSpec, Recipe
from numeval_nb.models.edigit.config import UNTRAINED
from numeval_nb.runs.runner import Runner
from numeval_nb.runs.specs import BaselineRef, Checkpoint, EvaluationSpec
from numeval_nb.runs.store import Store
from numeval_nb.studies.catalogue import TABLES, reading_of
from numeval_nb.studies.planner import Planner
from numeval_nb.studies.profiles import PROFILES, load_profile
from numeval_nb.studies.reproduce import plan


@pytest.fixture(scope="module")
def shrunk(tiny, encoder):
    """Give a spec tiny models, and one step on a few rows. Many specs then share an id."""

    def shrink(part):
        if isinstance(part, tuple):
            return tuple(map(shrink, part))
        if not isinstance(part, BaseModel):
            return part
        values = {name: shrink(value) for name, value in part}
        if isinstance(part, ModelSpec) and part.name != UNTRAINED:
            is_causal = part.quantization != "none" or "SmolLM" in part.name
            small = tiny if is_causal or part.name == tiny.name else encoder
            values |= {"name": small.name, "revision": small.revision}
        if isinstance(part, Recipe):
            values |= {"steps": 1, "epochs": 1, "batch": 2}
        if isinstance(part, Checkpoint):
            values["epoch"] = 1
        if isinstance(part, DataSpec):
            values["rows"] = 8 if part.task == "drop" else 2
        if isinstance(part, BaselineRef):  # it needs more than one label
            values["train"] = part.train.model_copy(update={"rows": 20})
        return part.model_copy(update=values)

    return shrink


@pytest.fixture(scope="module")
def runner(no_data, tmp_path_factory):
    return Runner(Store(tmp_path_factory.mktemp("runs")), no_data)


@pytest.fixture(scope="module")
def planned(runner, shrunk):
    """The evaluations of all the profiles."""
    specs = []
    for name in PROFILES:
        profile = load_profile(name).changed(allow="generated", seeds=[0]).with_models(shrunk)
        specs += [step.spec for step in plan(TABLES, profile, runner)]
    assert len(specs) > 500
    return specs


@pytest.fixture(autouse=True)
def no_collections(monkeypatch):
    """They free a GPU's memory between runs, and would take a third of the time here."""
    monkeypatch.setattr(gc, "collect", lambda: 0)


def test_the_paper_profile_covers_every_cell_but_our_experiment_on_fresh_numbers():
    profile = load_profile("paper")
    needs = {need for table in TABLES.values() for cell in table.cells for need in cell.needs}
    needs = {need for need in needs if not need.name.startswith("worked-")}
    without_dev_split = {f"awpnli{cot}~{end}" for cot in ("", "-cot") for end in ("dev", "doubled")}
    assert {str(need) for need in needs if not profile.has(need)} == without_dev_split


def test_each_pattern_of_the_laptop_profile_matches_a_run_that_a_cell_reads():
    laptop = load_profile("laptop")
    cells = [cell for table in TABLES.values() for cell in table.cells if cell.covered(laptop.has)]
    names = [key.name for cell in cells for key in cell.given(laptop.has).needs]
    patterns = *laptop.repeat, *laptop.more_seeds, *laptop.converge
    assert [pattern for pattern in patterns if not fnmatch.filter(names, pattern)] == []


def test_a_doubling_has_twice_the_steps_and_the_same_development_data(no_data):
    profile = load_profile("laptop").changed(allow="generated")
    names = [f"msat/control/copying/svamp~{end}" for end in ("dev", "doubled")]
    specs = [Planner(profile, no_data).evaluation(KEYS[name]) for name in names]
    assert [spec.trainings[-1].recipe.steps for spec in specs] == [500, 1000]
    assert [spec.data.split for spec in specs] == ["dev"] * 2
    assert len({(spec.data, spec.trainings[0].id) for spec in specs}) == 1
    assert all(profile.has(KEYS[name]) for name in names)


def test_a_doubling_of_the_forgetting_test_measures_the_masked_word_loss(no_data):
    planner = Planner(load_profile("laptop").changed(allow="generated"), no_data)
    usual, same, longer = (
        planner.evaluation(KEYS[f"msat/forgetting/full/loss{end}"])
        for end in ("", "~dev", "~doubled")
    )
    assert same == usual and type(longer.predictor) is type(usual.predictor)
    assert longer.trainings[-1].recipe.steps == 2 * usual.trainings[-1].recipe.steps


def test_an_expert_may_have_a_model_of_its_own_unless_the_user_names_one(tiny, no_data):
    laptop = load_profile("laptop").changed(allow="generated")
    own, named = (
        Planner(profile, no_data).evaluation(KEYS["qqa-both"]).model
        for profile in (laptop, laptop.changed(model=tiny.name))
    )
    assert "1.7B" in own.name and own in laptop.models and named.name == tiny.name


def test_each_command_under_a_missing_cell_plans_that_cell(numeval, no_data, tmp_path, monkeypatch):
    monkeypatch.setattr("numeval_nb.engine.specs._latest_commit", lambda name: name)
    monkeypatch.setattr("numeval_nb.studies.dry_run.cost", lambda *_: (None, None, None))
    reading = reading_of(Store())
    missing = defaultdict(list)
    for table in TABLES.values():
        for cell, result in zip(table.cells, reading.results(table), strict=True):
            if result.command and not result.blocked:
                missing[result.command].append(cell)
    assert missing
    for command, cells in missing.items():
        _, *arguments = command.split()
        status, out, _ = numeval(
            *arguments, "--dry-run", "--json", "--data", no_data, "--runs", tmp_path
        )
        assert status == 0, command
        scored = {
            run["run"].removeprefix("score ").rpartition(", seed")[0] for run in json.loads(out)
        }
        profile = load_profile(arguments[-1])
        planner = Planner(profile, no_data, strict=False)
        planned = {planner.evaluation(KEYS[name]).id for name in scored & KEYS.keys()}
        for cell in cells:  # two names may be one run
            needs = cell.given(profile.has).needs
            assert {planner.evaluation(key).id for key in needs} <= planned, (command, cell)


def test_every_planned_spec_survives_json(planned):
    for spec in planned:
        assert EvaluationSpec.model_validate_json(spec.model_dump_json()) == spec


def test_every_planned_training_takes_a_step(planned, shrunk, runner):
    trainings = {training.id: training for spec in planned for training in shrunk(spec).trainings}
    assert len(trainings) > 100
    for training in trainings.values():
        runner.train(training)
        (loss,) = runner.store.record(training.id).metrics["losses"]
        assert runner.trained(training), training.title
        assert math.isfinite(loss), training.title


def features(spec):
    """Each setting and data set of an evaluation, with the kind of predictor that gets it."""
    predictor = type(spec.predictor), getattr(spec.predictor, "baseline", None)
    data = spec.data.source, spec.data.operation
    found = {(predictor, data)}
    for expert in spec.experts:
        kind = expert.config.kind
        found |= {(predictor, kind, setting) for setting in [data, *expert.config]}
    return found


def test_every_setting_and_data_set_of_the_planned_evaluations_is_run(planned, shrunk, runner):
    covered = set()
    for spec in map(shrunk, planned):
        if not features(spec) <= covered:
            record = runner.evaluate(spec)
            assert record.examples == len(runner.store.predictions(spec.id)) > 0, spec
            covered |= features(spec)


def test_a_first_task_is_asked_after_a_second_as_it_was_taught(no_data):
    planner = Planner(load_profile("laptop").changed(allow="generated"), no_data)
    before, after = (
        planner.evaluation(KEYS[name]) for name in ("qp-first", "controlled-after-qp>qp")
    )
    assert after.trainings[-1].config.rationale
    assert after.predictor.config == before.predictor.config
    assert after.data == before.data
