"""Run records with no model behind them, so that rules meet worlds whose truth is known."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from numeval_nb.data.specs import DataSpec
from numeval_nb.engine.specs import ModelSpec, Recipe
from numeval_nb.models.mamet.prompts import ExpertConfig
from numeval_nb.runs.keys import BaselineKey, ExpertKey
from numeval_nb.runs.specs import EvaluationSpec, ExpertRef, TrainingSpec
from numeval_nb.runs.store import Record, Scored, Store, now
from numeval_nb.tables.cells import Cell, Table
from numeval_nb.tables.claims import Arm, Claim
from numeval_nb.tables.results import Catalogue, Reading

_MAJORITY = BaselineKey("majority", "x")
_TRIVIAL = {"the majority baseline": _MAJORITY}
_UNTRAINED = ("zero-shot", "majority:x")
_GAINS = [
    Cell("", str(rival), "items", "accuracy", (ExpertKey("new"), rival), paired=True)
    for rival in (*map(ExpertKey, ("old", "other", "zero-shot")), _MAJORITY)
]
NEW_BEATS_OLD = Claim(
    "New beats old",
    Table("ours", "simulated", "", _GAINS),
    [("", "old", "items")],
    margin=5,
    arms=[
        Arm("the new model", _GAINS[0].side(0), _TRIVIAL),
        Arm("the old model", _GAINS[0].side(1), _TRIVIAL, baseline=True),
    ],
    sides=["for the new model", "for the old one"],
)

_LABELS = "abcde"


def _predictions(accuracy: float | None, difficulty: NDArray[np.float64]) -> list[Scored]:
    ranks = np.argsort(np.argsort(difficulty))
    lines = []
    for n, rank in enumerate(ranks):
        gold = _LABELS[n % 5]
        if accuracy is None:
            answer = _LABELS[0]
        elif rank < accuracy * len(ranks) / 100:
            answer = gold
        else:
            answer = _LABELS[(n + 1) % 5]
        lines.append(Scored(id=str(n), group=str(n), gold=gold, status="ok", answer=answer))
    return lines


def _publish(store: Store, name: str, seed: int, lines: Sequence[Scored], shared: bool) -> None:
    data = DataSpec(source="qqa", split="test", checksum="")
    training = TrainingSpec(
        model=ModelSpec(name="simulated", revision=name),
        config=ExpertConfig(task="qqa"),
        recipe=Recipe(seed=seed),
        data=(data,),
    )
    first = training.model_copy(update={"model": ModelSpec(name="simulated", revision="shared")})
    stages = [first, training] if shared else [training]
    spec = EvaluationSpec(predictor=ExpertRef.after(training), data=data)
    record = Record(
        id=spec.id,
        kind="evaluation",
        spec=spec.model_dump(mode="json"),
        model="a made-up model",
        data="simulated",
        generated=False,
        parents=[] if name in _UNTRAINED else [stage.id for stage in stages],
        environment={},
        finished=now(),
        seconds=0,
        examples=len(lines),
        tokens=0,
        metrics={},
    )
    own = [{"id": stage.id, "spec": stage.model_dump(mode="json")} for stage in stages]
    trained = [record.model_copy(update=o | {"kind": "training", "parents": []}) for o in own]
    for run in (run for run in (*trained, record) if not store.has(run.id)):
        with store.working_on(run.id) as work:
            store.publish(work, run, lines)
    store.label(record.id, "quick", name, name)


def simulate(
    folder: str | Path,
    accuracies: Mapping[str, Sequence[float | None]],  # in percent, for each seed of each system
    items: int = 1000,
    draw: int = 0,
    shared: bool = False,  # whether all systems of one seed start from one training
) -> Reading:
    """Write and read runs with these `accuracies`. None is a model that gives one answer."""
    usual: dict[str, Sequence[float | None]] = {
        **{f"{arm}~{end}": [60] * 3 for arm in ("old", "new") for end in ("dev", "doubled")},
        "majority:x": [None],
    }
    store = Store(folder)
    rng = np.random.default_rng(draw)
    difficulty = rng.permutation(items) / items
    for name, seeds in {**usual, **accuracies}.items():
        for seed, accuracy in enumerate(seeds):
            luck = 0 if "~" in name else rng.normal(0, 0.1, items)
            _publish(store, name, seed, _predictions(accuracy, difficulty + luck), shared)
    return Reading(Catalogue(), store)
