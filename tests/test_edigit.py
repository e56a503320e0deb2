"""Perturbing, DROP's scorer, the selectors and the probe."""

import csv
import gzip
import json
import os
import re
from decimal import Decimal

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from numeval_nb import (
    FORMS,
    Example,
    NumevalError,
    drop_score,
    encode,
    encode_with_offsets,
    find_numerals,
    load_selector,
    perturb,
)
from numeval_nb.data.drop.examples import drop_dev
from numeval_nb.data.perturbation.examples import Perturber
from numeval_nb.data.perturbation.files import flattened_changes
from numeval_nb.numerals.find import rewrite
from numeval_nb.numerals.operations import read_operation
from numeval_nb.numerals.select import RULES
from numeval_nb.runs.store import Store
from numeval_nb.scoring.drop import best_drop_score
from numeval_nb.studies.edigit.figures import edigit_record

PIECES = "7 12 0.50 1,200 1999 -3 % May yards /km $ - , . : th".split() + [" "] * 8
texts = st.lists(st.sampled_from(PIECES), max_size=14).map("".join)


def question(passage, gold="yes"):
    return Example("a", "", {"passage": passage, "question": "How many?"}, gold)


@given(texts, st.sampled_from(["FACTOR(1)", "ADD(0)"]), st.sampled_from(["7", "19", "7 yards"]))
def test_a_neutral_operation_changes_nothing(text, op, gold):
    assert perturb(question(text, gold), op) in (question(text, gold), None)
    assert perturb(question(text), op) == question(text)


@given(texts, st.sampled_from(["FACTOR(100)", "ADD(10)", "FACTOR(0.3)", "ADD(-8.25)"]))
def test_only_the_chosen_numerals_change(text, op):
    changed = perturb(question(text), op)
    chosen = RULES(text)
    assume(changed and chosen)  # the test fails if no text gets this far
    new = changed.inputs["passage"]
    pairs = list(zip(find_numerals(text), find_numerals(new), strict=True))
    assert all(b.value == read_operation(op)(a.value) for a, b in pairs if a in chosen)
    back = {b: a.text for a, b in pairs if a in chosen}
    assert rewrite(new, back, back.get) == text


@given(texts, st.sampled_from(FORMS))
def test_offsets_follow_every_character(text, form):
    encoded, numerals = encode_with_offsets(text, form), find_numerals(text)
    assert encoded.text == encode(text, form) and encoded.offsets[-1] == len(encoded.text)
    for n, character in enumerate(text):
        if not any(own.start <= n < own.end for own in numerals):
            assert encoded.text[encoded.offsets[n]] == character
    for own in numerals:
        assert encoded.text[slice(*encoded.span(own.start, own.end))] == encode(own.text, form)


@pytest.mark.parametrize(
    ("asked", "gold", "new"),
    [
        ("How many yards longer was the first?", "26", "26"),
        ("How many yards in all?", "64", "84"),
        ("How many points were scored?", "40", "60"),
        ("How many percent left?", "87.5", "87.5"),
        ("How many points were scored?", "64", None),
        ("How many years passed?", "64", None),
        ("How many kicks were there?", "1", None),
    ],
)
def test_an_answer_is_recomputed_or_dropped(asked, gold, new):
    passage = "Kicks of 45 yards and 19 yards made it 27-13, and 12.5% stayed."
    changed = perturb(Example("a", "", {"passage": passage, "question": asked}, gold), "ADD(10)")
    assert (changed and changed.gold) == new


PASSAGE, LARGER = "In 1990, 250 men met 40.", "In 1990, 25,000 men met 4,000."
ANSWERS = [("number", "290"), ("number", "77"), ("span", "250 men"), ("date", "1990")]


def official(passage, answers):
    def answer(kind, text):
        date = {"day": "", "month": "", "year": text * (kind == "date")}
        return {
            "number": text * (kind == "number"),
            "spans": [text] * (kind == "span"),
            "date": date,
        }

    pairs = [
        {
            "question": "Who?",
            "answer": answer(*a),
            "validated_answers": [answer(*a)],
            "query_id": "q",
        }
        for a in answers
    ]
    return [{"p": {"passage": passage, "qa_pairs": pairs, "wiki_url": "kept"}}]


def hugging_face(passage, answers):
    return [
        {"passage": passage, "question": "Who?", "answers_spans": {"spans": [t], "types": [k]}}
        for k, t in answers
    ]


def flattened(passage, answers):
    context = f"Passage: {passage}\nQuestion: Who?\nAnswer:"
    return [{"context": context, "completion": f" {t}", "ref_text": t} for _, t in answers]


@pytest.mark.parametrize("layout", [official, hugging_face, flattened])
def test_a_file_comes_back_in_its_layout(layout, numeval, tmp_path):
    def read(text):
        flags = []

        def unflagged(item):
            flags.extend([item.pop("answer_changed")] if "answer_changed" in item else [])
            return item

        documents = [text] if layout is official else text.splitlines()
        return [json.loads(own, object_hook=unflagged) for own in documents], flags

    (tmp_path / "in.json").write_text("\n".join(map(json.dumps, layout(PASSAGE, ANSWERS))))
    asked = "perturb", tmp_path / "in.json", "--factor", 100, "--out", tmp_path / "new.json.gz"
    tally = json.loads(numeval(*asked, "--originals", tmp_path / "old.json", "--json")[1])
    assert (tally["kept"], tally["selector"], tally["dropped"]) == (
        3,
        "rules",
        {"no derivation": 1},
    )
    new = [("number", "29000"), ("span", "25,000 men"), ("date", "1990")]
    written = gzip.decompress((tmp_path / "new.json.gz").read_bytes()).decode()
    assert read(written) == (layout(LARGER, new), [True, True, False])
    assert read((tmp_path / "old.json").read_text())[0] == layout(
        PASSAGE, ANSWERS[:1] + ANSWERS[2:]
    )
    assert "already exists" in numeval(*asked)[2]


def test_a_declared_label_stays_and_other_columns_survive(numeval, tmp_path):
    (tmp_path / "in.tsv").write_text("ID\tText\tLabel\n007\tOver 15 cats\t3\n")
    options = "--inputs", "Text", "--keep-label", "--add", "0.5", "--out", tmp_path / "out.tsv"
    assert numeval("perturb", tmp_path / "in.tsv", *options)[0] == 0
    written = (tmp_path / "out.tsv").read_text()
    assert written == "ID\tText\tLabel\tanswer_changed\n007\tOver 15.5 cats\t3\tFalse\n"


def test_the_reviewed_answers_are_those_that_we_give(benchmarks):
    review, rows = edigit_record("review", Store()), drop_dev(benchmarks)
    perturber = Perturber(read_operation(review["operation"]))
    for item in review["items"]:
        assert flattened_changes(perturber, rows[item["line"] - 1])["completion"][1:] == item["new"]
    assert len(review["items"]) == 100


def test_every_drop_case_in_both_modes(root):
    cases = map(json.loads, (root / "tests/cases/scoring.jsonl").read_text("utf-8").splitlines())
    cases = [case for case in cases if case["kind"] == "drop"]
    for case in cases:
        for official, prefix in ((False, ""), (True, "official_")):
            expected = case[f"{prefix}em"], case[f"{prefix}f1"]
            assert drop_score(case["prediction"], case["gold"], official) == expected, case["why"]
    assert len(cases) == 14


def test_the_official_scorer_gives_nt5s_recorded_scores(benchmarks):
    paths, count = sorted(benchmarks.glob("predictions/nt5-drop/errors_*.csv")), 0
    if not paths:
        pytest.skip("the data folder lacks NT5's predictions")
    for path in paths:
        for row in csv.DictReader(path.read_text("utf-8").splitlines(keepends=True)):
            answers = [row["answer"], *row["validated_answers"].split("<sv>")]
            given = row["prediction"]
            given = given if path.stem == "errors_span" else given.split("<ss>")
            score = best_drop_score(given, [own.split("<ss>") for own in answers], official=True)
            assert score == (float(row["exact_match"]), float(row["f1"])), row
            count += 1
    assert count == 3158


def test_the_score_command_takes_spans_and_alternatives(numeval, tmp_path):
    rows = [
        {"prediction": ["b", "c"], "gold": ["c", "b"]},
        {"prediction": "-7", "gold": 7},
        {"prediction": "Kim", "gold": "Jo Kim", "alternatives": [["Lee"], "Kim"]},
        {"prediction": None, "gold": "x"},
    ]
    (tmp_path / "a.json").write_text(json.dumps(rows))
    for flags, value in (((), 50), (("--official",), 75)):
        asked = "score", tmp_path / "a.json", "--metric", "drop", *flags, "--json"
        score = json.loads(numeval(*asked)[1])
        assert (score["value"], score["f1"], score["unparsable"]) == (value, value, 1)


CENSUS = "By 2000 it had 49,927 people.  They paid $12.50 for the 3rd map."


def test_the_real_stanza_pipeline_maps_tags_back_to_numerals(tmp_path, monkeypatch):
    """A tagger that needs no weights stands in for Stanza's own, inside its pipeline."""
    from stanza.pipeline.processor import Processor
    from stanza.pipeline.registry import NAME_TO_PROCESSOR_CLASS

    class Listed(Processor):
        PROVIDES_DEFAULT, REQUIRES_DEFAULT = {"ner"}, {"tokenize"}

        def process(self, doc):
            tags = {"2000": "S-DATE", "49,927": "S-CARDINAL", "$": "B-MONEY", "12.50": "E-MONEY"}
            doc.set("ner", [tags.get(t.text, "O") for t in doc.iter_tokens()], to_token=True)
            assert len(doc.sentences) == 2 and len(doc.build_ents()) == 3
            return doc

    with pytest.raises(NumevalError, match="stanza.download"):
        load_selector("stanza", tmp_path)
    index = {"lang_name": "English", "tokenize": {"any": {}}, "ner": {"any": {}}}
    index["packages"] = {"default": {"tokenize": "any", "ner": "any"}}
    (tmp_path / "resources.json").write_text(json.dumps({"en": index}))
    monkeypatch.setitem(NAME_TO_PROCESSOR_CLASS, "ner", Listed)
    selector = load_selector("stanza", tmp_path)
    assert perturb(question(CENSUS), "FACTOR(10)", selector).inputs["passage"] == (
        "By 2000 it had 499,270 people.  They paid $125 for the 3rd map."
    )
    assert selector.name.startswith("Stanza")


@pytest.mark.parametrize("name", ["stanza", "spacy"])
def test_a_tagger_with_its_weights(name):
    if not (folder := os.environ.get(f"NUMEVAL_{name.upper()}")):
        pytest.skip(f"NUMEVAL_{name.upper()} does not name the model's folder")
    values = [numeral.value for numeral in load_selector(name, folder)(CENSUS)]
    assert values == [49927, Decimal("12.5")]


def test_the_recorded_probe_has_the_posters_example():
    bert = edigit_record("probes", Store())["probes"][0]
    assert bert["examples"] == {"21260": ["212", "##60"], "21262": ["212", "##6", "##2"]}


def test_the_probe_command_draws(numeval, tiny, tmp_path):
    (found,) = json.loads(numeval("probe", tiny.name, "--picture", tmp_path / "a.png", "--json")[1])
    assert "".join(found["examples"]["21260"]).lstrip("Ġ") == "21260"
    assert found["form_tokens"]["e-digit"] > found["form_tokens"]["digit"]
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")


def test_the_manuals_training_loop_runs(root, encoder):
    *_, code = re.findall(
        "```python\n(.*?)```", (root / "book/manual/perturb.md").read_text(), re.S
    )
    names = {}
    exec(code.replace("google-bert/bert-base-uncased", encoder.name), names)
    (start,), (end,) = names["targets"].tolist()
    tokens = names["batch"].tokens()[start : end + 1]
    assert tokens[:8] == "4 10e3 5 10e2 0 10e1 0 10e0".split() and tokens[-1] == "##s"
