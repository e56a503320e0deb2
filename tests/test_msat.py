"""Adapters, both backbones, and the MsAT runs, on tiny encoders."""

import json
import shutil
from dataclasses import replace

import pytest
import torch
from run_keys import KEYS
from safetensors.torch import load_file
from transformers import AutoConfig, AutoModel, AutoModelForSequenceClassification

from numeval_nb import NumevalError, System, add_adapters
from numeval_nb.core import inputs_of
from numeval_nb.data.tasks import MWP
from numeval_nb.data.word_problems.problems import generated_problems
from numeval_nb.engine.encoders.base import EncoderBase
from numeval_nb.engine.specs import Recipe, Runtime
from numeval_nb.engine.training.loop import train
from numeval_nb.models.msat.config import SolverConfig
from numeval_nb.models.msat.solvers import Msat
from numeval_nb.runs.runner import Runner
from numeval_nb.runs.store import Store
from numeval_nb.studies.catalogue import results, select_tables
from numeval_nb.studies.planner import Planner
from numeval_nb.studies.profiles import load_profile
from numeval_nb.studies.reproduce import plan

SIZES = {
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 64,
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "family",
    [
        "bert",
        "roberta",
        "xlm-roberta",
        "distilbert",
        "electra",
        "mpnet",
        "albert",
        "deberta-v2",
        "modernbert",
    ],
)
def test_adapters_learn_and_leave_the_encoder_bit_for_bit(family):
    config = AutoConfig.for_model(family, vocab_size=50, pad_token_id=1, **SIZES)
    model, ids = AutoModel.from_config(config).eval(), torch.randint(2, 50, (2, 7))
    before = {name: weight.clone() for name, weight in model.state_dict().items()}
    weights = add_adapters(model, bottleneck=4)
    assert len(weights) == 4 * 2 * (1 if family == "albert" else 2)  # ALBERT's layers are one
    output, optimizer = model(ids).last_hidden_state, torch.optim.AdamW(model.parameters(), lr=0.1)
    output[..., 0].sum().backward()
    optimizer.step()
    assert all(weight.grad.any() for weight in weights)
    assert not torch.allclose(model(ids).last_hidden_state, output)
    assert all(torch.equal(weight, model.state_dict()[name]) for name, weight in before.items())


def test_a_task_head_stays_trainable():
    model = AutoModelForSequenceClassification.from_config(
        AutoConfig.for_model("bert", vocab_size=50, **SIZES)
    )
    add_adapters(model)
    assert (
        model.classifier.weight.requires_grad and not model.bert.pooler.dense.weight.requires_grad
    )


BACKBONES = [
    SolverConfig(kind="writer"),
    SolverConfig(kind="reasoner", loss="softmax", width=32),
    SolverConfig(kind="reasoner", squares=False),
]


@pytest.fixture(scope="module", params=BACKBONES, ids=["writer", "softmax", "perceptron"])
def fitted(request, encoder, tmp_path_factory):
    """Sixteen problems, one with a constant, and the folder of a solver that was fitted to them."""
    examples, folder = list(generated_problems("dev"))[:16], tmp_path_factory.mktemp("solver")
    examples[0] = replace(
        examples[0], inputs={"text": "Half of 7.5?"}, gold="3.75", equation="* number0 0.5"
    )
    base, recipe = (
        EncoderBase(encoder, Runtime(precision="fp32")),
        Recipe(rate=4e-3, batch=16, steps=150),
    )
    train(Msat().build(base, "mwp", request.param, recipe, examples), recipe, folder)
    return examples, lambda weights=folder / "epoch-1": Msat().load(
        base, "mwp", request.param, weights
    )


def test_a_backbone_learns_and_decodes_whatever_its_neighbours(fitted):
    examples, load = fitted
    solver = load()
    together = solver.predict(inputs_of(examples))
    assert all(MWP.scorer.mark(e, p).right for p, e in zip(together, examples, strict=True))
    for example, prediction in zip(examples, together, strict=True):
        (alone,) = solver.predict(inputs_of([example]))
        assert (alone.program, alone.confidence) == (
            prediction.program,
            pytest.approx(prediction.confidence, abs=1e-4),
        )


def test_a_solver_says_what_it_cannot_take(fitted, tmp_path):
    solver = fitted[1]()
    assert solver.predict({}) == []
    none, one = solver.predict({"a": {"text": "How many?"}, "b": {"text": "Just 5."}})
    assert (none.status, one.id) == ("failed", "b")
    with pytest.raises(NumevalError, match="long: the input is too long"):
        solver.predict({"long": {"text": "7 pears " * 300}})
    (tmp_path / "solver.safetensors").write_text("cut")
    with pytest.raises(NumevalError, match="solver.safetensors: cannot be loaded"):
        fitted[1](tmp_path)


def test_an_equation_that_cannot_be_expressed_is_left_out(encoder):
    first, second = list(generated_problems("dev"))[:2]
    examples = [first, replace(second, equation="* number0 31")]
    assert len(Msat().build(EncoderBase(encoder), "", BACKBONES[1], Recipe(), examples).items) == 1


def test_a_causal_model_is_no_encoder(tiny):
    with pytest.raises(NumevalError, match="not a BERT-family encoder"):
        EncoderBase(tiny)


@pytest.fixture
def cells(trained):
    def of(table):
        found = results(select_tables([table]), Store(trained / "runs"))
        return {(c.setting, c.dataset): c for c in found if c.system != "RoBERTaGen"}

    return of


def test_checkpoints_are_chosen_on_dev_and_best_on_test_stands_apart(trained, cells):
    store, key = Store(trained / "runs"), ("with MsAT", "SVAMP")
    for table, split in [("msat-main", "dev"), ("msat-best-on-test", "test")]:
        record = store.record(cells(table)[key].runs[0])
        scores = record.metrics["chosen_among"]
        assert (
            record.spec["predictor"]["on"]["split"] == split
            and record.spec["data"]["split"] == "test"
        )
        assert len(scores) == 2 and scores[record.metrics["epoch"] - 1] == max(scores)
    assert (
        cells("msat-best-on-test")[key].value == max(scores) >= cells("msat-main")[key].value > 80
    )


def test_a_gain_is_the_difference_of_its_two_cells(cells):
    main, gain = cells("msat-main"), cells("msat-gain")["with MsAT minus without", "SVAMP"]
    without = main["without MsAT", "SVAMP"]
    assert gain.value == pytest.approx(main["with MsAT", "SVAMP"].value - without.value)
    assert (
        (without.seeds, without.n, gain.n) == (3, 40, 40)
        and without.spread >= 0
        and 0 < gain.p <= 1
    )


def test_fine_tuning_starts_from_the_pre_training(trained, tiny_profile, no_data):
    pretraining, tuning = (
        Planner(load_profile(tiny_profile), no_data)
        .evaluation(KEYS["msat/reasoner/100/svamp"])
        .trainings
    )
    store = Store(trained / "runs")
    start, end = (
        load_file(store.weights(t.id, t.recipe.epochs) / "solver.safetensors")
        for t in (pretraining, tuning)
    )
    assert (
        all(name.startswith("backbone.") or ".adapter." in name for name in start)
        and start.keys() < end.keys()
    )
    scratch = (
        Planner(load_profile(tiny_profile), no_data)
        .evaluation(KEYS["msat/reasoner/0/svamp"])
        .trainings[0]
    )
    assert store.record(tuning.id).parents == [pretraining.id]
    assert (
        store.record(tuning.id).metrics["losses"][0]
        != store.record(scratch.id).metrics["losses"][0]
    )


def test_forgetting_is_measured_on_the_same_masks(cells):
    loss = {key[0]: c.value for key, c in cells("msat-forgetting").items() if c.metric == "loss"}
    assert loss["all weights minus adapters"] == pytest.approx(
        loss["all weights"] - loss["adapters only"]
    )
    ways = "adapters only", "all weights", "all weights at a fifth of the rate"
    assert len({loss[way] for way in ("before pre-training", *ways)}) == 4


@pytest.mark.parametrize("profile, rates", [("laptop", (1.5e-4, 3e-5)), ("paper", (None, 6e-6))])
def test_the_gentle_arm_differs_only_in_the_encoders_rate(profile, rates, tmp_path):
    planner = Planner(load_profile(profile), tmp_path, strict=False)
    full, gentle = (
        planner.evaluation(KEYS[f"msat/forgetting/{way}/held-out"]).trainings[0]
        for way in ("full", "gently")
    )
    assert (full.recipe.encoder_rate, gentle.recipe.encoder_rate) == pytest.approx(rates)
    assert gentle.recipe.model_copy(update={"encoder_rate": rates[0]}) == full.recipe
    assert gentle.model_copy(update={"recipe": full.recipe}) == full


def test_folds_are_runs_of_one_cell(benchmarks, encoder, tmp_path, numeval):
    paper = load_profile("paper").changed(encoder=encoder.name, seeds=[0])
    steps = plan(
        select_tables(["msat-main"], "with MsAT"), paper, Runner(Store(tmp_path), benchmarks)
    )
    assert len(steps) == 2 * (5 + 5 + 1 + 1)
    options = "--profile", "paper", "--data", benchmarks, "--runs", tmp_path, "--json"
    (cell,) = json.loads(numeval("reproduce", "msat-baseline", "--row", "MAWPS", *options)[1])
    assert (cell["n"], cell["seeds"], len(cell["runs"])) == (1987, 1, 5) and 15 < cell["value"] < 25


@pytest.fixture(scope="module")
def systems(trained, tiny_profile, no_data, tmp_path_factory):
    from numeval_nb.cli import main

    folder = tmp_path_factory.mktemp("systems")
    options = [
        "--profile",
        tiny_profile,
        "--data",
        no_data,
        "--runs",
        shutil.copytree(trained / "runs", folder / "runs"),
    ]
    for name, tasks in [("routed", ["mwp", "qp"]), ("alone", ["mwp"])]:
        assert main([*map(str, ["train", *tasks, "--out", folder / name, *options])]) == 0
    return folder


@pytest.mark.parametrize("name", ["routed", "alone"])
def test_ask_gives_the_answer_with_its_program(systems, name, numeval):
    text = "A crate holds 24 pears. Six more are put in. How many now?"
    (answer,) = json.loads(numeval("ask", text, "--system", systems / name, "--json")[1])
    assert (answer["expert"], answer["answer"], answer["program"]) == (
        "mwp",
        "30",
        "N0=24. N1=6. Ans=N0+N1.",
    )
    assert "Ans=N0+N1." in numeval("ask", text, "--system", systems / name)[1]


def test_a_solver_shares_a_system_with_an_adapter(
    systems, trained, tiny_profile, no_data, tmp_path, numeval
):
    assert (
        System.load(systems / "routed").ask("Part [Num] of Asha's guide to pears in Cork")[0].expert
        == "qp"
    )
    options = "--profile", tiny_profile, "--data", no_data, "--runs", tmp_path, "--json"
    assert (
        json.loads(numeval("eval", "mwp", "--system", systems / "routed", *options)[1])["value"]
        > 80
    )
    for system in (trained / "system", systems / "routed"):
        assert json.loads((system / "system.json").read_text())["format"] == 5


def test_verdicts_name_their_evidence(trained, numeval):
    found = {
        v["claim"]: v
        for v in json.loads(numeval("verdicts", "--runs", trained / "runs", "--json")[1])
    }
    assert found["MsAT helps the program writer"]["verdict"] == "not tested"
    forgetting = found["Adapters forget less than tuning all weights at the higher of two rates"]
    assert "generated data" in forgetting["evidence"] and not forgetting["checks"]["converged"]
