"""The four DROP readers, their data and their tables."""

import json
import re
from dataclasses import replace
from decimal import Decimal
from itertools import product

import pytest
from run_keys import KEYS

from numeval_nb import NumevalError, find_numerals
from numeval_nb.core import Prediction, inputs_of
from numeval_nb.data.choosing import choose_data
from numeval_nb.data.downloads import FILES
from numeval_nb.data.drop.examples import perturbed, question
from numeval_nb.data.drop.folds import are_near_copies, wordings
from numeval_nb.data.drop.redrawing import redrawn
from numeval_nb.data.drop.textual_data import textual_data
from numeval_nb.data.importing import import_files
from numeval_nb.data.sources import SPLITS
from numeval_nb.data.tasks import DROP
from numeval_nb.engine.specs import ModelSpec, Recipe, Runtime
from numeval_nb.engine.training.loop import train
from numeval_nb.models.edigit.config import READERS, UNTRAINED, ReaderConfig
from numeval_nb.models.edigit.readers import Reader, Readers
from numeval_nb.numerals.select import RULES
from numeval_nb.runs.marking import mark
from numeval_nb.runs.runner import Runner
from numeval_nb.runs.store import Record, Store, now
from numeval_nb.scoring.drop import best_drop_score
from numeval_nb.studies.catalogue import results, select_tables
from numeval_nb.studies.planner import Planner
from numeval_nb.studies.profiles import load_profile
from numeval_nb.studies.reproduce import plan

KINDS = {
    "naqanet": {"passage", "question", "count", "sum"},
    "numnet": {"passage", "question", "count", "sum"},
    "numnet+": {"passage", "question", "count", "sum", "spans"},
    "genbert": {"passage", "question", "written"},
}
MADE_UP = [
    question("passage", "Lee ran 45 yards, and Kim ran 12.", "Who ran further?", ["Lee"]),
    question("question", "It rose from 31 to 58.", "Up or down?", ["Up"]),
    question("count", "Bo kicked 40, 22 and 51.", "How many kicks?", ["3"]),
    question("sum", "Of 730 men, 18 left.", "How many stayed?", ["712"]),
    question("spans", "Poles and then Danes came by sea.", "Who came?", ["Poles", "Danes"]),
]


@pytest.fixture(scope="module")
def base():
    return Readers().base(ModelSpec(name=UNTRAINED, revision="2x64"), Runtime(precision="fp32"))


def only_way(reader, example):
    """The one kind of answer that can be right for `example`, if there is just one."""
    matches = reader.network.matches(reader.page(example.inputs), example.answers[0])
    ways = {
        "passage": matches.passage,
        "question": matches.question,
        "count": matches.count is not None,
        "sum": matches.sums,
        "written": matches.written and not (matches.passage or matches.question),
    }
    found = [kind for kind, own in ways.items() if own]
    if len(example.answers[0]) > 1:
        whole = found == ["passage"] and len(matches.passage) == len(example.answers[0])
        return "spans" if whole and len(set(example.answers[0])) == matches.spans else None
    return found[0] if len(found) == 1 else None


def fitted(base, config, examples, steps, folder):
    recipe = Recipe(rate=3e-3, batch=min(16, len(examples)), steps=steps, warmup=10)
    train(Readers().build(base, "", config, recipe, examples), recipe, folder)
    found = Readers().load(base, "", config, folder / "epoch-1").predict(inputs_of(examples))
    wrong = [
        (own.answer, example.gold)
        for own, example in zip(found, examples, strict=True)
        if not best_drop_score(own.spans, example.answers, official=True).em
    ]
    assert wrong == []
    return {"spans" if len(own.spans) > 1 else own.tags[0] for own in found}


@pytest.mark.parametrize("signs", ["independent", "joint"])
@pytest.mark.parametrize("kind", ["naqanet", "numnet", "numnet+"])
def test_every_head_learns_and_decodes(kind, signs, base, tmp_path):
    examples = [example for example in MADE_UP if example.id in KINDS[kind]]
    config = ReaderConfig(kind=kind, width=32, blocks=1, signs=signs)
    assert fitted(base, config, examples, 50, tmp_path) == KINDS[kind]


@pytest.mark.parametrize("form", ["original", "10-based", "e-digit"])
def test_genbert_learns_to_write_numbers_and_several_spans(form, base, tmp_path):
    kinds = fitted(base, ReaderConfig(kind="genbert", form=form), MADE_UP, 100, tmp_path)
    assert {"written", "spans"} <= kinds


@pytest.mark.parametrize("form", ["original", "digit", "10-based", "10e-based", "e-digit"])
def test_genbert_may_point_at_a_number_or_write_it_in_every_form(form, base):
    reader = Reader(base, ReaderConfig(kind="genbert", form=form, writes="numbers"), None)
    page = reader.page({"passage": "Bo kicked 22 yards, then a 4,500-yard goal.", "question": "?"})
    matches = reader.network.matches(page, ["4500"])
    spans = [page.passage.span(span.first, span.last) for span in matches.passage]
    assert [page.passage.text[start:end] for start, end in spans] == ["4,500"]
    assert reader.network.speller.text(matches.written[:-1]) == "4500"


@pytest.mark.parametrize("form", ["original", "10e-based", "e-digit"])
def test_genbert_on_a_small_budget_writes_numbers_and_marks_operands(form, base, tmp_path):
    config = ReaderConfig(kind="genbert", form=form, writes="numbers", operands=True)
    asked = question("", "Of 730 men in 5 ships, 18 left.", "How many did not leave?", ["712"])
    examples = [*redrawn([asked], "passages", 2), *redrawn([asked], "sums", 1), MADE_UP[0]]
    assert fitted(base, config, examples, 100, tmp_path) == {"written", "passage"}
    network = Reader(base, config, tmp_path / "epoch-1").network
    assert network.encoder.get_input_embeddings().words.weight.equal(
        Reader(base, config, None).network.encoder.get_input_embeddings().words.weight
    )
    page = network.layout.page(examples[0].inputs)
    scores = network([page])
    signs = network.signs(scores.source[0, scores.passage_at[0]]).argmax(1) - 1
    marked = {
        token.start: int(sign) for token, sign in zip(page.passage.tokens, signs, strict=False)
    }
    assert [marked[n.start] for n in find_numerals(page.passage.text)] == [1, 0, -1]


def test_redrawing_shows_no_longer_number_and_every_answer_is_right(benchmarks):
    taught = choose_data("drop-whole", "train", benchmarks).load(benchmarks)[:2000]
    templates = {re.sub(r"\d", "0", example.inputs["question"]) for example in taught}
    sentences = " ".join({re.sub(r"\d", "0", example.inputs["passage"]) for example in taught})
    for example in redrawn(taught, "passages", 300):
        passage, asked = (re.sub(r"\d", "0", text) for text in example.inputs.values())
        assert asked in templates
        words = re.sub(r"(?<!\S)0\.", ".", passage).split()  # .24 is redrawn as 0.76
        assert all(word in sentences for word in words if "0" in word)
        operator, *operands = example.equation.split()
        first, second = map(Decimal, operands)
        assert Decimal(example.gold) == (first + second if operator == "+" else first - second) >= 0
        assert second in {n.value for n in find_numerals(example.inputs["passage"])}


def test_readers_train_apart_from_all_of_the_dev_set(benchmarks):
    train, dev, test = (choose_data("drop-whole", s, benchmarks).load(benchmarks) for s in SPLITS)
    assert len(train) > 13_000 and not {e.group for e in train} & {e.group for e in dev}
    assert len({example.inputs["passage"] for example in test}) == 579
    pairs = product(wordings(train + dev).values(), wordings(test).values())
    assert not any(are_near_copies(*pair) for pair in pairs)
    after = perturbed(test, "FACTOR(100)", RULES)
    assert sum("arithmetic" in example.tags for example in after) > 2000


def test_the_authors_file_is_imported_under_any_name_and_then_planned(numeval, tmp_path):
    pair = {"question": "How many?", "answer": {"number": "4300"}}
    given, data = tmp_path / "dev_mul100.json", tmp_path / "data"
    given.write_text(json.dumps({"p": {"passage": "4,300 came.", "qa_pairs": [pair]}}))

    def planned():
        tables = select_tables(["edigit-authors"], "NAQANet")
        return plan(tables, load_profile("laptop"), Runner(Store(tmp_path), data))

    assert planned() == [] and numeval("data", "import", given, "--data", data)[0] == 2
    assert numeval("data", "import", given, "--as", "drop-authors", "--data", data)[0] == 0
    assert [example.gold for example in planned()[0].spec.data.load(data)] == ["4300"]


@pytest.mark.parametrize("kind", READERS)
def test_each_reader_fits_cropped_stories_with_all_its_kinds_of_answer(kind, encoder, tmp_path):
    base = Readers().base(encoder, Runtime(precision="fp32"))
    config = ReaderConfig(kind=kind, words=15, width=32, blocks=1)
    reader = Reader(base, config, None)
    chosen = {way: [] for way in KINDS[kind]}
    for example in [*textual_data("train", 300), *MADE_UP]:  # no story asks for several spans
        way = only_way(reader, example)
        if way in chosen and len(chosen[way]) < 4:
            chosen[way].append(example)
    examples = [example for way in sorted(chosen) for example in chosen[way]]
    assert len(examples) >= 10
    assert fitted(base, config, examples, 60, tmp_path) == KINDS[kind]


@pytest.mark.parametrize("kind", READERS)
def test_a_long_passage_is_cut_off_and_counted(kind, base):
    long = question("long", "Lee ran 45 yards. " * 400, "Who ran?", ["Lee"])
    config = ReaderConfig(kind=kind, width=16, blocks=1)
    assert Readers().build(base, "", config, Recipe(), [long, MADE_UP[0]]).counts["truncated"] == 1
    (whole,) = Reader(base, config, None).predict(inputs_of([long]))
    (cropped,) = Reader(base, config.model_copy(update={"words": 8}), None).predict(
        inputs_of([long])
    )
    assert (whole.tags[1:], cropped.tags[1:]) == (("truncated",), ("cropped",))


def test_the_question_only_baseline_cannot_see_the_passage(base):
    reader = Reader(base, ReaderConfig(kind="numnet+", width=16, blank=True), None)
    other = replace(MADE_UP[0], inputs=MADE_UP[0].inputs | {"passage": "Kim ran 99."})
    assert reader.predict(inputs_of(MADE_UP[:1])) == reader.predict(inputs_of([other]))


def test_frozen_layers_keep_their_weights_and_the_others_learn(base, tmp_path):
    config = ReaderConfig(kind="numnet+", width=16, frozen=1)
    recipe = Recipe(rate=3e-3, batch=4, steps=3, warmup=0, decay=0.1)
    trainable = Readers().build(base, "", config, recipe, MADE_UP)
    before = {name: w.clone() for name, w in trainable.model.encoder.named_parameters()}
    train(trainable, recipe, tmp_path)
    after = Readers().load(base, "", config, tmp_path / "epoch-1").network.encoder
    moved = {name for name, w in after.named_parameters() if not w.equal(before[name])}
    assert moved and all(name.startswith("encoder.layer.1.") for name in moved)


def test_the_judged_reader_is_asked_every_changed_question_and_taught_their_kind(benchmarks):
    def ids(data, tag=None):
        return [e.id for e in data.load(benchmarks) if tag is None or tag in e.tags]

    planner = Planner(load_profile("laptop"), benchmarks, fold=1)
    before, after, whole = (
        planner.evaluation(KEYS[f"edigit/{name}"])
        for name in (
            "judged/original/drop",
            "judged/original/FACTOR(100)",
            "numnet+/original/FACTOR(100)",
        )
    )
    assert ids(before.data) == ids(after.data, "changed") == ids(whole.data, "changed") != []
    given = before.data.model_copy(update={"changed_by": None}).load(benchmarks)
    assert all(example in given for example in before.data.load(benchmarks))
    (taught,), (everything,) = (spec.trainings[-1].data for spec in (before, whole))
    changed = everything.model_copy(update={"changed_by": "FACTOR(100)"})
    assert set(ids(changed)) < set(ids(taught)) < set(ids(everything))


def test_no_passage_is_in_two_splits(benchmarks):
    splits = [choose_data("drop", split, benchmarks).load(benchmarks) for split in SPLITS]
    passages = [{example.inputs["passage"] for example in own} for own in splits]
    assert sum(map(len, passages)) == len(set().union(*passages)) == 579


def test_the_folds_test_every_question_once_on_unseen_wording(benchmarks):
    def words(examples):
        passages = {example.inputs["passage"].lower() for example in examples}
        return [set(re.findall("[a-z]+", passage)) for passage in passages]

    tested = []
    for fold in range(3):
        train, test = (
            choose_data(f"drop-fold-{fold}", split, benchmarks).load(benchmarks)
            for split in ("train", "test")
        )
        tested += [example.id for example in test]
        pairs = product(words(train), words(test))
        assert not any(len(a & b) > 0.8 * min(len(a), len(b)) for a, b in pairs)
    whole = [e.id for s in SPLITS for e in choose_data("drop", s, benchmarks).load(benchmarks)]
    assert sorted(tested) == sorted(whole)


@pytest.mark.parametrize("kind", READERS)
def test_no_span_ends_inside_a_numeral(kind, base):
    passage = "4,300 or 1,250.75 or 98765 or 2,000,000"
    asked = [question(str(n), passage, f"{n},100 or {n}.25?", ["1"]) for n in range(1, 5)]
    spans = []
    for seed in range(8):  # untrained readers point anywhere
        reader = Reader(base, ReaderConfig(kind=kind, width=16, blocks=1), None, seed)
        reader.network._kinds = lambda scores, pages: scores.kinds[:, :2].log_softmax(1)
        spans += [span for found in reader.predict(inputs_of(asked)) for span in found.spans]
    whole = {word for e in asked for text in e.inputs.values() for word in text.split()}
    whole |= {word.removesuffix("?") for word in whole} | {"?"}
    assert len(spans) >= 32 and {word for span in spans for word in span.split()} <= whole


def test_the_official_files_give_the_official_splits(tmp_path, any_count):
    def passages(name):
        pair = {"question": "Who?", "answer": {"number": "", "spans": ["Lee", "Kim"]}}
        return {f"p{n}": {"passage": f"{name} {n}", "qa_pairs": [pair]} for n in range(60)}

    given, folder = tmp_path / "drop_dataset", tmp_path / "data"
    given.mkdir()
    for name in ("train", "dev"):
        (given / f"drop_dataset_{name}.json").write_text(json.dumps(passages(name)))
    assert FILES["drop-official-dev"].find(folder) is None and len(import_files(given, folder)) == 2
    train, dev, test = (choose_data("drop", s, folder, "official").load(folder) for s in SPLITS)
    assert dev and {e.inputs["passage"][:5] for e in train + dev} == {"train"}
    assert len(train + dev) == len(test) == 60 and test[0].answers == (("Lee", "Kim"),)
    (given / "drop_dataset_dev.json").write_text('[{"masked": "Top [Num]", "magnitude": 2}]')
    with pytest.raises(NumevalError, match="drop_dataset_dev.json.*passage"):
        import_files(given, tmp_path / "other")


def store_of(folder, runs):
    """A store in which each named run got right just the items whose numbers are listed."""
    store = Store(folder)
    for n, (name, (items, right)) in enumerate(runs.items()):
        examples = [
            replace(question(str(i), f"passage {i}", "", ["7"]), tags=("changed",) * (i < 20))
            for i in items
        ]
        if "FACTOR" not in name:
            examples = [replace(example, tags=()) for example in examples]
        answers = [Prediction(e.id, "ok", "7" if int(e.id) in right else "8") for e in examples]
        blank = {"spec": {}, "model": "m", "data": "d", "generated": False, "environment": {}}
        counts = {"finished": now(), "seconds": 0, "examples": len(items), "tokens": 0}
        with store.working_on(str(n)) as work:
            record = Record(id=str(n), kind="evaluation", metrics={}, **blank, **counts)
            store.publish(work, record, mark(DROP.scorer, examples, answers))
        store.label(str(n), "quick", f"edigit/{name}", name)
    return store


def test_a_change_is_taken_on_the_kept_questions(tmp_path):
    runs = {
        "numnet/original/drop": (range(100), range(10, 80)),
        "numnet/original/FACTOR(100)": (range(50), range(20, 50)),
        "question-only/original/drop": (range(100), range(70, 80)),
    }
    store = store_of(tmp_path, runs)

    def measured(table):
        cells = results(select_tables([table], "NumNet "), store)
        return [(cell.value, cell.n) for cell in cells if cell.value is not None]

    assert measured("edigit-drops") == [(-20, 50)]
    assert measured("edigit-changed-drops") == [(-50, 20)]
    assert measured("edigit-changed") == [(50, 20), (0, 20)]
    assert measured("edigit-readers") == [(70, 100), (70, 100)]
