"""A run's id follows what its model is shown, and its marks follow the scorer."""

import hashlib
import json
import shutil
from dataclasses import replace

import pytest
from run_keys import KEYS

from numeval_nb import FORMS
from numeval_nb.data.generated import generate
from numeval_nb.data.sources import SOURCES
from numeval_nb.data.specs import DataSpec
from numeval_nb.data.user_files import checksum_of
from numeval_nb.engine.causal.model import LocalModel
from numeval_nb.engine.specs import ModelSpec
from numeval_nb.models.mamet.prompts import ExpertConfig, prompt_text
from numeval_nb.runs import specs
from numeval_nb.runs.runner import Runner
from numeval_nb.runs.store import Store
from numeval_nb.scoring.scorers import Mark, WordProblems
from numeval_nb.studies.edigit.survey import OPERATIONS
from numeval_nb.studies.planner import Planner
from numeval_nb.studies.profiles import load_profile


@pytest.fixture
def pinned(root):
    """Check what a version of some code shows against `shown.json`."""
    pins = json.loads((root / "tests" / "shown.json").read_text())

    def check(name, version, shown):
        key = f"{name} {version}"
        checksum = hashlib.sha256(json.dumps(shown).encode()).hexdigest()[:12]
        assert key in pins, f'add "{key}": "{checksum}" to tests/shown.json'
        assert pins[key] == checksum, f"{name} now shows other examples: raise its version"

    return check


def sample(folder, source, split, **more):
    return checksum_of(DataSpec(source=source, split=split, checksum="", **more).load(folder))


@pytest.mark.parametrize("name", SOURCES)
def test_a_sources_examples_change_only_with_its_version(name, pinned, benchmarks):
    source = SOURCES[name]
    if not all(source.present(split, benchmarks) for split in source.files):
        pytest.skip("the data folder lacks its files")
    more = {"rows": 200, "difficulty": 2.4} if source.generate_at else {}
    more |= {"rows": 200} if source.generate else {}
    pinned(name, source.version, [sample(benchmarks, name, s, **more) for s in source.files])


def test_perturbed_and_redrawn_examples_change_only_with_their_versions(pinned, benchmarks):
    perturbed = [sample(benchmarks, "drop-part", "test", operation=op) for op in OPERATIONS[::3]]
    pinned("perturbation", specs._VERSIONS["perturbation"], perturbed)
    views = "sums", "phrases", "passages"
    redrawn = [sample(benchmarks, "drop-part", "dev", redrawn=view, rows=500) for view in views]
    pinned("redrawing", specs._VERSIONS["redrawing"], redrawn)


def test_prompts_change_only_with_their_versions(pinned, tiny, tmp_path):
    folder = shutil.copytree(tiny.name, tmp_path / "thinker")
    (folder / "chat_template.jinja").write_text(
        "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}assistant: <think>\n"
    )
    plain, thinker = (
        LocalModel(ModelSpec(name=str(name), quantization="none")).encoder
        for name in (tiny.name, folder)
    )

    def prompts(encoder, **config):
        return [
            prompt_text(ExpertConfig(task=task, **config), example.inputs, encoder)
            for task in ("qp", "qnli", "qqa")
            for example in generate(task, "dev")[:20]
        ]

    assert "</think>" in prompts(thinker)[0]
    shown = {
        "prompts": [prompts(plain, prompt="bare", rationale=flag) for flag in (False, True)],
        "forms": [prompts(plain, prompt="bare", form=form) for form in FORMS],
        "chat": [prompts(plain), prompts(thinker)],
    }
    for component, texts in shown.items():
        pinned(component, specs._VERSIONS[component], texts)


@pytest.mark.parametrize(
    ("component", "new", "same"),
    [
        ("chat", "qqa", "qp"),
        ("perturbation", "edigit/numnet+/original/ADD(10)", "edigit/numnet+/original/drop"),
        ("redrawing", "edigit/genbert/digit/drop", "edigit/numnet/original/drop"),
    ],
)
def test_a_new_version_renames_just_the_runs_that_it_touches(
    component, new, same, no_data, monkeypatch
):
    planner = Planner(load_profile("laptop"), no_data)
    before = [planner.evaluation(KEYS[name]).id for name in (new, same)]
    monkeypatch.setitem(specs._VERSIONS, component, 99)
    assert (
        planner.evaluation(KEYS[new]).id != before[0]
        and planner.evaluation(KEYS[same]).id == before[1]
    )


def test_the_chat_run_that_an_earlier_release_stored_is_not_handed_back(root):
    store = Store(root / "tests" / "formats" / "runs-1")
    ((id,),) = store.named()[1].values()
    spec = specs.EvaluationSpec.model_validate(store.record(id).spec)
    assert spec.predictor.config.prompt == "chat" and spec.id != id


@pytest.fixture
def baseline(no_data, tmp_path):
    spec = Planner(load_profile("quick"), no_data).evaluation(KEYS["msat/commonest/0/svamp"])
    runner = Runner(Store(tmp_path), no_data)
    return runner, spec, runner.evaluate(spec)


def test_a_new_scorer_marks_the_stored_answers_again(baseline, numeval, no_data, monkeypatch):
    runner, spec, first = baseline
    answers = [line.answer for line in runner.store.predictions(spec.id)]
    assert first.metrics["accuracy"]["value"] < 100
    monkeypatch.setattr(WordProblems, "mark", lambda *_, **__: Mark(True))
    monkeypatch.setattr(Runner, "_predictor", None)
    options = "--data", no_data, "--runs", runner.store.folder, "--json"
    cells = json.loads(numeval("reproduce", "msat-baseline", *options)[1])
    assert {cell["value"] for cell in cells if spec.id in cell.get("runs", ())} == {100}
    again = runner.store.record(spec.id)
    assert (again.metrics["accuracy"]["value"], again.finished) == (100, first.finished)
    assert [line.answer for line in runner.store.predictions(spec.id)] == answers


def test_a_run_on_other_examples_is_not_handed_back(baseline):
    runner, spec, _ = baseline
    examples = runner.examples(spec.data)
    examples[0] = replace(examples[0], gold="123456")
    with pytest.raises(ValueError, match="scored on other examples"):
        runner.evaluate(spec)
