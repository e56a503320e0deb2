"""The records of the leak experiment say what the chapter does, and why its one miss stays."""

import json
import random

import pytest

from numeval_nb.studies.contamination import Design, plan_doses
from numeval_nb.studies.contamination_tables import read_doses, verdict_on


@pytest.fixture
def records(root):
    folder = root / "book" / "results" / "contamination"
    return {path.stem: json.loads(path.read_text()) for path in folder.glob("*.json")}


def test_every_leak_costs_points_and_the_largest_is_not_called_memory(records):
    found = {key: verdict_on(marks) for key, marks in read_doses().items()}
    losses = [key for key, own in found.items() if own.same_length.finding == "loss"]
    assert len(found) == 8 and losses == [(1, "leaked"), (4, "leaked"), (16, "leaked")]
    assert [key for key, own in found.items() if own.verdict == "memorised"] == losses[:2]
    for (dose, half), own in found.items():
        assert own.verdict == records[f"dose-{dose}"][half]["verdict"]
    largest = found[16, "leaked"]
    assert (largest.originals.value, round(largest.same_length.accuracy.value)) == (100, 61)
    unseen = [round(own.originals.value) for (_, half), own in found.items() if half == "unseen"]
    assert (round(records["untuned"]["unseen"]["value"]), min(unseen), max(unseen)) == (15, 39, 53)


def test_the_recipe_still_plans_the_recorded_trainings(records, benchmarks, tmp_path):
    for dose, training in plan_doses(Design(), benchmarks, tmp_path).items():
        assert training.id == records[f"dose-{dose}"]["trainings"][-1]["id"]
    unseen = set((tmp_path / "unseen.jsonl").read_text().splitlines())
    assert len(unseen) == 300
    assert not unseen & set((tmp_path / "dose-16.jsonl").read_text().splitlines())


def honest_marks(rng):
    """A model that slips on 5% of the originals and 30% of the variants; we mend nine in ten."""
    marks = {}
    plans = [rng.random() < 0.8 for _ in range(300)]
    for name, slips, variants in (("originals", 0.05, 1), ("same_length", 0.3, 2)):
        draws = [[rng.random() * plan for _ in range(variants)] for plan in plans]
        for key, wrong in ((name, slips), (f"{name}, redone", slips / 10)):
            marks[key] = {
                str(n): "".join(str(int(draw > wrong)) for draw in own)
                for n, own in enumerate(draws)
            }
    return marks


def test_slips_that_the_interpreter_misses_are_not_called_memory():
    found = [verdict_on(honest_marks(random.Random(seed))) for seed in range(60)]
    assert all(own.same_length.finding == "loss" for own in found)
    assert sum(own.verdict == "memorised" for own in found) <= 3
