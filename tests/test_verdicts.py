"""The rules behind a verdict, on simulated records whose truth is known."""

import json
from dataclasses import replace

import numpy as np
import pytest
import simulated_runs

from numeval_nb.tables.claims import Gate
from numeval_nb.tables.rendering import render_tables
from numeval_nb.tables.verdicts import judge

CLAIM = simulated_runs.NEW_BEATS_OLD
ARMS = CLAIM.arms
(GAIN,) = CLAIM.cells


def simulate(folder, items=1000, draw=0, shared=False, **accuracies):
    runs = {name.replace("__", "~").replace("_", "-"): own for name, own in accuracies.items()}
    return simulated_runs.simulate(folder, runs, items, draw, shared)


def retrain(reading, arm, seeds, **changes):
    for seed in seeds:
        training = reading.store.record(reading.runs[arm][seed]).parents[-1]
        path = reading.store.folder / training / "run.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def verdict_of(reading, claim=CLAIM):
    (found,) = judge("paper", [claim], reading)
    failed = [name for name, passed in found.checks.items() if not passed]
    assert bool(failed) == bool(found.reason) == (found.verdict not in ("holds", "does not hold"))
    return found.verdict.removesuffix(" at this scale"), failed


CASES = {
    "a real effect": ({"new": [70, 71, 69], "old": [60, 61, 59]}, "holds", []),
    "no effect": ({"new": [60, 61, 59], "old": [60, 61, 59]}, "does not hold", []),
    "harm": ({"new": [50, 51, 49], "old": [60, 61, 59]}, "does not hold", []),
    "a constant model": ({"new": [70] * 3, "old": [None] * 3}, "not tested", ["learnt"]),
    "a baseline near chance": ({"new": [70] * 3, "old": [31] * 3}, "not tested", ["learnt"]),
    "a ceiling": ({"new": [99] * 3, "old": [99] * 3}, "not tested", ["room"]),
    "a baseline that is still climbing": (
        {"new": [70] * 3, "old": [60] * 3, "old__doubled": [69] * 3},
        "not tested",
        ["converged"],
    ),
    "a new method that is still climbing": (
        {"new": [60, 61, 59], "old": [60, 61, 59], "new__doubled": [68] * 3},
        "not tested",
        ["converged"],
    ),
    "a gain that survives as both climb": (
        {"new": [70, 71, 69], "old": [60, 61, 59], "new__doubled": [69] * 3}
        | {"old__doubled": [69] * 3},
        "holds",
        [],
    ),
    "no longer training of the new method": (
        {"new": [70] * 3, "old": [60] * 3, "new__doubled": []},
        "not tested",
        ["converged"],
    ),
    "a deficit under a ceiling": ({"new": [85] * 3, "old": [99] * 3}, "does not hold", []),
    "no longer training": (
        {"new": [70] * 3, "old": [60] * 3, "old__doubled": []},
        "not tested",
        ["converged"],
    ),
    "one lucky seed trained for longer": (
        {"new": [70] * 3, "old": [60] * 3, "old__dev": [56, 60, 64], "old__doubled": [60]},
        "not tested",
        ["converged"],
    ),
    "one seed": ({"new": [70], "old": [60] * 3}, "inconclusive", ["seeds"]),
    "seeds that disagree": (
        {"new": [70, 76, 64], "old": [66, 60, 72]},
        "inconclusive",
        ["sensitive", "significant"],
    ),
    "harm that a blunt test sees": (
        {"new": [45, 48, 42], "old": [70, 73, 67]},
        "inconclusive",
        ["sensitive"],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_each_known_truth_gets_its_verdict(case, tmp_path):
    accuracies, verdict, failed = CASES[case]
    assert verdict_of(simulate(tmp_path, **accuracies)) == (verdict, failed)


def test_one_constant_seed_is_not_hidden_by_the_others(tmp_path):
    reading = simulate(tmp_path, new=[70] * 3, old=[60, 60, None])
    assert "learnt" in verdict_of(reading, replace(CLAIM, arms=[]))[1]


def test_a_loss_needs_room_above_the_floor(tmp_path):
    reading = simulate(tmp_path, new=[8] * 3, old=[8] * 3)
    assert verdict_of(reading, replace(CLAIM, arms=[], kind="loss")) == ("not tested", ["room"])


def test_a_missed_gate_is_named_with_its_figure(tmp_path):
    reading = simulate(tmp_path, new=[70] * 3, old=[60] * 3)
    gated = replace(CLAIM, gates=[Gate("matched", "the old model's score", (GAIN.side(1),), 90)])
    (found,) = judge("paper", [gated], reading)
    assert (found.verdict, found.checks["matched"]) == ("not tested", False)
    assert found.reason == "The old model's score is 60.0, where the test needs 90 or more."


@pytest.mark.parametrize(("new", "verdict"), [(60, "holds"), (72, "does not hold")])
def test_a_claim_of_no_effect_goes_either_way(new, verdict, tmp_path):
    reading = simulate(tmp_path, new=[new] * 3, old=[60] * 3)
    assert verdict_of(reading, replace(CLAIM, denied=True)) == (verdict, [])


@pytest.mark.parametrize(
    ("new", "verdict"), [(61, "does not hold"), (66, "inconclusive"), (72, "holds")]
)
def test_a_claim_of_a_large_effect_needs_more_than_its_margin(new, verdict, tmp_path):
    reading = simulate(tmp_path, new=[new] * 3, old=[60] * 3)
    assert verdict_of(reading, replace(CLAIM, sized=True))[0] == verdict


@pytest.mark.parametrize(("other", "verdict"), [(58, "holds"), (70, "does not hold")])
def test_the_best_beats_every_rival(other, verdict, tmp_path):
    reading = simulate(tmp_path, new=[70] * 3, old=[60] * 3, other=[other] * 3)
    best = replace(CLAIM, keys=[*CLAIM.keys, ("", "other", "items")], sides=())
    assert verdict_of(reading, best) == (verdict, [])


def test_a_rival_with_no_room_is_named(tmp_path):
    reading = simulate(tmp_path, new=[95] * 3, old=[60] * 3, other=[95] * 3)
    keys = [*CLAIM.keys, ("", "other", "items")]
    best = replace(CLAIM, keys=keys, sides=["for the new", "for the old", "for the other"])
    (found,) = judge("paper", [best], reading)
    assert not found.checks["room"] and "for the other, too near the limit" in found.reason


def test_a_large_gain_may_shrink_by_a_third(tmp_path):
    runs = {"new": [90] * 3, "old": [60] * 3, "new__dev": [90] * 3, "new__doubled": [90] * 3}
    assert verdict_of(simulate(tmp_path / "a", old__doubled=[68] * 3, **runs))[0] == "holds"
    assert verdict_of(simulate(tmp_path / "b", old__doubled=[72] * 3, **runs))[1] == ["converged"]


def test_equal_training_needs_equal_examples_and_no_doubling(tmp_path):
    reading = simulate(tmp_path, new=[70] * 3, old=[60] * 3, old__doubled=[])
    arms = [replace(arm, baseline=False) for arm in ARMS]
    claim = replace(CLAIM, arms=arms, equal="examples")
    assert verdict_of(reading, claim) == ("holds", [])
    retrain(reading, "new", [0], examples=1100)
    assert verdict_of(reading, claim) == ("not tested", ["matched"])


BF16, FP32 = ({"precision": precision, "path": "tuned"} for precision in ("bf16", "fp32"))
PLAIN = BF16 | {"path": "plain"}


@pytest.mark.parametrize(
    ("new", "old", "model", "mixes"),
    [
        ([BF16] * 3, [BF16] * 3, "a made-up model", None),
        ([BF16, FP32, FP32], [BF16, FP32, FP32], "a made-up model", None),
        ([BF16] * 3, [FP32] * 3, "a made-up model", "bf16 and fp32"),
        ([BF16] * 3, [BF16, BF16, FP32], "another model", "bf16 and fp32"),
        ([BF16] * 3, [PLAIN] * 3, "a made-up model", "the plain and tuned paths"),
        ([BF16] * 3, [PLAIN] * 3, "another model", None),
        ([BF16] * 3, [{}] * 3, "a made-up model", None),
    ],
)
def test_arms_that_were_not_trained_alike_get_no_verdict(new, old, model, mixes, tmp_path):
    reading = simulate(tmp_path, new=[70] * 3, old=[60] * 3)
    for seed in range(3):
        retrain(reading, "new", [seed], environment=new[seed])
        retrain(reading, "old", [seed], environment=old[seed], model=model)
    assert reading.result(CLAIM.table, GAIN).mixes == mixes
    printed = render_tables([CLAIM.table], reading)
    assert (f"mixes {mixes}" in printed) == ("not trained alike" in printed) == bool(mixes)
    assert verdict_of(reading) == (("not tested", ["matched"]) if mixes else ("holds", []))


def test_a_training_that_began_in_another_precision_gets_no_verdict(tmp_path):
    reading = simulate(tmp_path, new=[70] * 3, old=[60] * 3)
    for arm in ("new", "old"):
        retrain(reading, arm, [0, 1, 2], environment=BF16)
    metrics = reading.store.record(reading.store.record(reading.runs["new"][0]).parents[-1]).metrics
    retrain(reading, "new", [0], metrics=metrics | {"precisions": ["fp32", "bf16"]})
    assert reading.result(CLAIM.table, GAIN).mixes == "bf16 and fp32"
    assert verdict_of(reading) == ("not tested", ["matched"])


def test_a_seed_that_a_difference_leaves_out_may_have_another_precision(tmp_path):
    reading = simulate(tmp_path, shared=True, new=[70] * 3, old=[60] * 4)
    retrain(reading, "new", [0, 1, 2], environment=BF16)
    retrain(reading, "old", [0, 1, 2], environment=BF16)
    retrain(reading, "old", [3], environment=FP32)
    assert reading.result(CLAIM.table, GAIN).mixes is None


@pytest.mark.parametrize(("formed", "failed"), [("2000-01-01", []), ("2999-01-01", ["matched"])])
def test_a_claim_taken_from_our_records_needs_later_ones(formed, failed, tmp_path):
    reading = simulate(tmp_path, new=[70] * 3, old=[60] * 3)
    claim = replace(CLAIM, formed=formed)
    assert verdict_of(reading, claim) == ("holds", []), "a user's runs did not suggest it"
    reading.store.is_reference = True
    assert verdict_of(reading, claim)[1] == failed


def test_the_reference_records_get_the_same_verdicts_when_their_folder_is_named(numeval, root):
    named = numeval("verdicts", "edigit", "--json", "--runs", root / "book" / "results")
    assert named == numeval("verdicts", "edigit", "--json")


def test_a_missing_run_is_told_from_one_that_could_not_decide(tmp_path):
    worlds = {"not run": {}, "could not decide": {"new": [99] * 3, "old": [99] * 3}}
    for shown, accuracies in worlds.items():
        (found,) = judge("paper", [CLAIM], simulate(tmp_path / shown, **accuracies))
        assert (found.verdict, found.run) == ("not tested", bool(accuracies))
        assert found.shown == shown


def test_a_family_is_corrected_together(tmp_path):
    reading = simulate(tmp_path, new=[62, 64, 66], old=[59, 60, 61])
    assert verdict_of(reading) == ("holds", [])
    family = [replace(CLAIM, text=str(n), family="one") for n in range(8)]
    assert {found.checks["significant"] for found in judge("paper", family, reading)} == {False}


@pytest.mark.parametrize(("zero_shot", "figure"), [(2, "+50.0"), (40, "+30.0")])
def test_a_zero_shot_model_below_the_majority_is_replaced(zero_shot, figure, tmp_path):
    reading = simulate(tmp_path, new=[70] * 3, zero_shot=[zero_shot])
    keys = [("", "zero-shot", "items")]
    claim = replace(CLAIM, keys=keys, arms=ARMS[:1], majority=("", "majority:x", "items"))
    (found,) = judge("paper", [claim], reading)
    assert (found.verdict, found.figure, found.seeds) == ("holds", figure, 3)
    assert ("20.0% for always giving the commonest label" in found.evidence) == (zero_shot < 20)


def verdicts_on_no_gain(folder, scores, shared=False):
    "Twenty verdicts, each on three seeds of two equal models, as `scores` draws them."
    rng = np.random.default_rng(0)
    claim = replace(CLAIM, arms=[], margin=1)
    found = []
    for draw in range(20):
        new, old = scores(rng).tolist()
        runs = {"new": new, "old": old, "old__dev": [], "old__doubled": []}
        reading = simulate(folder / str(draw), 200, draw, shared=shared, **runs)
        found.append(verdict_of(reading, claim)[0])
    return found


def test_seeds_that_vary_seldom_make_a_gain_of_nothing(tmp_path):
    found = verdicts_on_no_gain(tmp_path, lambda rng: rng.normal(60, 5, (2, 3)))
    assert found.count("holds") <= 2 and "does not hold" not in found


@pytest.mark.parametrize(("shared", "verdict"), [(True, "holds"), (False, "inconclusive")])
def test_a_shared_training_takes_its_seeds_luck_out_of_a_difference(shared, verdict, tmp_path):
    reading = simulate(tmp_path, shared=shared, old=[50, 60, 70], new=[58, 68, 78])
    assert verdict_of(reading)[0] == verdict


def test_models_that_share_a_training_are_compared_on_the_seeds_that_both_have(tmp_path):
    reading = simulate(tmp_path, shared=True, old=[70, 50, 60], new=[70])
    (found,) = judge("paper", [CLAIM], reading)
    assert (found.figure, found.seeds) == ("+0.0", 1)
    assert "70.0% for the old one and 70.0% for the new model" in found.evidence


@pytest.mark.parametrize("together", [0, 5])
def test_seeds_that_share_a_training_seldom_make_a_gain_of_nothing(together, tmp_path):
    found = verdicts_on_no_gain(
        tmp_path, lambda rng: rng.normal(60, together, 3) + rng.normal(0, 3, (2, 3)), shared=True
    )
    assert found.count("holds") <= 2 and found.count("does not hold") <= 1


def test_the_reference_verdicts_pass_their_checks(numeval):
    found = json.loads(numeval("verdicts", "--json")[1])
    assert sum(verdict["central"] for verdict in found) == 4
    for verdict in found:
        decided = verdict["verdict"] in ("holds", "does not hold")
        assert decided == all(verdict["checks"].values()), verdict["claim"]
        if decided:
            assert verdict["model"] and (verdict["seeds"] is None or verdict["seeds"] >= 3)
