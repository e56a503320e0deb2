"""MAMET's training modes, the data behind its experiments, and the audit."""

import json
from dataclasses import replace

import pytest
import torch

from numeval_nb.core import NumevalError, inputs_of
from numeval_nb.data.choosing import choose_data
from numeval_nb.data.downloads import FILES
from numeval_nb.data.generated import generate
from numeval_nb.data.sources import SPLITS
from numeval_nb.engine.causal.model import LocalModel
from numeval_nb.engine.encoders.base import EncoderBase
from numeval_nb.engine.specs import Recipe
from numeval_nb.engine.training.loop import train
from numeval_nb.files.reading import read_rows
from numeval_nb.models.mamet.classifiers import Classifier
from numeval_nb.models.mamet.experts import Expert, Qlora
from numeval_nb.models.mamet.prompts import ClassifierConfig, ExpertConfig
from numeval_nb.numerals.reframing import by_search_and_replace
from numeval_nb.runs.runner import Runner
from numeval_nb.runs.store import Store
from numeval_nb.scoring.baselines import BASELINES
from numeval_nb.studies.audit import audit_benchmark
from numeval_nb.studies.catalogue import TABLES, reading_of, results, select_tables
from numeval_nb.studies.profiles import load_profile
from numeval_nb.studies.reproduce import reproduce
from numeval_nb.tables.rendering import table_sheet


def test_a_rationale_is_written_at_test_time_and_only_what_follows_it_counts(tiny, monkeypatch):
    lm, example = LocalModel(tiny), generate("qnli", "dev")[0]
    expert = Expert(lm, ExpertConfig(task="qnli", rationale=True))
    (item,) = expert.items([example])
    taught = lm.encoder.tokenizer.decode(item.answer)
    assert "The premise says" in taught and f"Answer: {example.gold}" in taught
    for written, answer in [("Not neutral. Answer: entailment", "entailment"), ("neutral", None)]:
        monkeypatch.setattr(lm, "generate", lambda *_, written=written: [written])
        assert expert.predict(inputs_of([example]))[0].answer == answer


def test_a_mixed_adapter_gets_each_task_in_its_own_prompt(tiny):
    lm, tasks = LocalModel(tiny), ("qp", "qnli", "qqa")
    data = [generate(task, "dev")[0] for task in tasks]
    mixed = Qlora().build(lm, "mixed", ExpertConfig(task="mixed"), Recipe(), data).items
    alone = zip(tasks, data, strict=True)
    assert mixed == [Expert(lm, ExpertConfig(task=task)).items([e])[0] for task, e in alone]


def test_a_second_task_starts_from_the_first_ones_adapter(tiny, tmp_path):
    def built(task, start=None):
        config, data = ExpertConfig(task=task), generate(task, "dev")[:8]
        return Qlora().build(LocalModel(tiny), task, config, Recipe(), data, start)

    def weights(trainable):
        return [weight for weight in trainable.model.parameters() if weight.requires_grad]

    first = built("qp")
    train(first, Recipe(warmup=0), tmp_path)
    torch.testing.assert_close(weights(built("qnli", tmp_path / "epoch-1")), weights(first))
    assert not all(map(torch.equal, weights(built("qnli")), weights(first)))


def test_comments_are_read_in_the_official_schema_without_their_leaks(tmp_path, any_count):
    row = {"id": 1, "comment": "UP 2.5 PCT", "masked": "UP [Num] PCT", "number": "2.5"}
    row |= {"offset": 3, "length": 3, "magnitude": 1}
    for split in SPLITS:
        path = tmp_path / FILES[f"qp-comments-{split}"].path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps([row]))
    (example,) = choose_data("qp-comments", "test", tmp_path).load(tmp_path)
    assert (example.inputs, example.gold) == ({"text": "UP [Num] PCT"}, "1")


def load(name, split, folder):
    return choose_data(name, split, folder).load(folder)


@pytest.mark.parametrize(
    ("baseline", "data", "low", "high"),
    [("shortcut", "qnli", 99, 100), ("shortcut", "controlled", 0, 45)]
    + [("hypothesis", "controlled", 0, 40)],
)
def test_the_controlled_test_defeats_the_shortcuts(baseline, data, low, high, benchmarks):
    test = load(data, "test", benchmarks)
    given = BASELINES[baseline](load(data, "train", benchmarks)).predict(inputs_of(test))
    right = sum(p.answer == e.gold for p, e in zip(given, test, strict=True))
    assert low <= 100 * right / len(test) <= high


@pytest.mark.parametrize("name", ["controlled", "awpnli"])
def test_our_own_splits_share_no_premise(name, benchmarks):
    train, test = (load(name, split, benchmarks) for split in ("train", "test"))
    assert not {e.group for e in train} & {e.group for e in test}
    assert len(train) == {"controlled": 6000, "awpnli": 190}[name]


def test_the_unseen_score_counts_the_test_predictions_whose_premise_is_new(benchmarks):
    seen = {e.group for e in load("qnli", "train", benchmarks)}
    new = {e.id for e in load("qnli", "test", benchmarks) if e.group not in seen}
    whole, unseen = results(select_tables(["mamet-unseen"], "expert"), Store())
    lines = [line for run in whole.runs for line in Store().predictions(run)]
    right = [p.answer == p.gold for p in lines if p.id in new]
    assert unseen.n == len(new) < whole.n
    assert unseen.value == pytest.approx(100 * sum(right) / len(right), abs=0.01)
    assert unseen.model == whole.model


def test_we_garble_as_the_organisers_did(benchmarks):
    rows = read_rows(FILES["stress-dev"].verified(benchmarks), ["statement1"])
    for row in rows:
        made = by_search_and_replace(row.text("statement1"), "sci_10e")
        assert made.split() == row.text("statement1_sci_10e").split()
    assert len(rows) == 970


def test_an_encoder_reads_garbled_input_and_cuts_only_that(encoder):
    base = EncoderBase(encoder)
    plain, garbled = (
        Classifier(base, ClassifierConfig(kind="classifier", task="qnli", reframe=reframe))
        for reframe in (None, "garbled")
    )

    def tokens(model, *texts):
        return model.tokens({"row": dict(zip(model.task.fields, texts, strict=True))})[0]

    text, long = "Tim has 1 hat and 10 caps", "hat " * base.limit
    assert tokens(garbled, text, "hat") == tokens(
        plain, by_search_and_replace(text, "sci_10e"), "hat"
    )
    cut, end = tokens(garbled, long, "caps"), tokens(plain, "", "caps")[1:]
    assert len(cut) == base.limit and cut[-len(end) :] == end
    for model, texts in [(plain, (long, "caps")), (garbled, ("caps", long))]:
        with pytest.raises(NumevalError, match="row: the input is too long"):
            tokens(model, *texts)


def test_the_audit_finds_the_stress_tests_faults(benchmarks):
    flagged = " ".join(f.check for f in audit_benchmark("qnli", benchmarks) if f.flagged)
    for fault in ("numbers aside", "'more than'", "statement1_sci_10e is garbled"):
        assert fault in flagged
    assert "also in training" not in flagged and "away" not in flagged


def test_the_audit_reads_a_users_files(numeval, tmp_path):
    train = generate("qnli", "train")[:90]
    test = [*generate("qnli", "dev")[:28], train[0], replace(train[1], gold="unknown")]
    for name, examples in (("train.csv", train), ("test.csv", test)):
        lines = [";".join([*e.inputs.values(), e.gold, e.gold[0]]) for e in examples]
        (tmp_path / name).write_text("\n".join(["\ufeffA;B;Verdict;Code", *lines]))
    options = "--test", tmp_path / "test.csv", "--inputs", "a,b", "--label", "verdict", "--json"
    printed = numeval("data", "audit", tmp_path / "train.csv", *options)[1]
    found = {finding["check"]: finding["count"] for finding in json.loads(printed)}
    assert (
        found["test rows also in training"] == 2 and found["inputs with more than one label"] == 1
    )
    assert found["right by the column code, which gives the label away"] == 29


def test_a_costly_mode_is_compared_only_with_an_expert_on_its_rows(tiny_profile, no_data, tmp_path):
    profile, runner = load_profile(tiny_profile), Runner(Store(tmp_path), no_data)
    plain = {"config": {"task": "qp"}, "recipe": {}}
    costly = {"config": {"task": "qp", "rationale": True}, "recipe": {}, "rows": 2}
    tables = select_tables(["mamet-differences"], "thought minus normal QP")

    def difference(**experts):
        experts = profile.model_dump()["experts"] | {"qp-cot": costly} | experts
        rows = {"train": {"qp": 4}, "test": {"qp": 2}}
        reproduce(tables, profile.changed(experts=experts, rows=rows), runner)
        return results(tables, runner.store)[0]

    assert "different rows" in difference(qp=plain).reason
    assert difference(qp=plain | {"rows": 2}).status == "measured"
    assert "different rows" in difference(**{"qp-matched": plain | {"rows": 3}}).reason
    matched = difference(qp=plain, **{"qp-matched": plain | {"rows": 2}})
    trainings = [runner.store.record(runner.store.record(id).parents[0]) for id in matched.runs]
    assert [training.metrics["rows"] for training in trainings] == [2, 2]


def test_a_table_shows_training_rows_only_where_they_differ():
    reading = reading_of(Store())
    mixed, even = (str(table_sheet(TABLES[n], reading).text_rows) for n in ("mamet-4", "mamet-6"))
    assert "4,613 training rows" in mixed and "1,500 training rows" in mixed
    assert "training rows" not in even


def test_a_table_on_one_budget_states_it():
    assert "had 1,500 training rows" in table_sheet(TABLES["mamet-6"], reading_of(Store())).render()
    for name in ("mamet-4", "mamet-checks"):
        assert "Each adapter" not in table_sheet(TABLES[name], reading_of(Store())).render()


def test_notations_are_tabled_epoch_by_epoch_on_the_rows_that_a_profile_has():
    def needs(profile):
        return [str(c.given(load_profile(profile).has).needs[0]) for c in TABLES["mamet-5"].cells]

    epochs = [("scientific", 1), ("scientific", 2), ("char", 1), ("char", 2), ("char", 3)]
    assert needs("paper") == [f"qnli-{form}@{n}" for form, n in epochs]
    assert needs("laptop") == [f"qnli-{form}-matched@{n}" for form, n in epochs]
