"""Each claim's story, the links to it, and the failures and figures beside it."""

import json
import re
from functools import cache

import nbformat
import pytest

from numeval_nb.book.cards import Cards
from numeval_nb.book.failures import prediction
from numeval_nb.book.front import filled
from numeval_nb.book.stories import claim_called, judged, story
from numeval_nb.data.specs import DataSpec
from numeval_nb.runs.store import Store
from numeval_nb.studies.catalogue import reading_of
from numeval_nb.studies.registry import STUDIES

PAPERS = [study for study in STUDIES.values() if study.claims]
FIGURES = {name: draw for study in STUDIES.values() for name, draw in study.figures.items()}


@pytest.fixture(scope="module")
def reading():
    return reading_of(Store())


@pytest.mark.parametrize("study", PAPERS, ids=lambda study: study.name)
def test_each_claim_has_a_story_that_types_only_published_figures(study, root):
    cells = nbformat.read(root / "book" / "chapters" / f"{study.name}.ipynb", 4).cells
    published = set(map(abs, study.published.values()))
    for claim in study.claims:
        (n,) = (n for n, cell in enumerate(cells) if f'id="claim-{claim.name}"' in cell.source)
        assert cells[n + 1].source == f'chapter.story("{claim.name}")'
        assert claim.limit and len(claim.sides) == 1 + len(claim.keys)
        prose = re.sub(r"(Section|Appendix) [\w.]+|`.*?`", "", cells[n].source)
        assert set(map(float, re.findall(r"\d+\.\d+", prose))) <= published, claim.name


def test_the_front_page_links_every_verdict_to_its_story(root, reading):
    page = filled((root / "book" / "index.md").read_text("utf-8"), reading)
    for study in PAPERS:
        for claim, found in judged(study, reading):
            link = f'href="chapters/{study.name}.html#claim-{claim.name}">'
            word = found.shown.removesuffix(" at this scale")
            assert page.count(link) == page.count(link + word) >= 1 + claim.central


def test_a_story_gives_the_codes_verdict_and_its_reason(reading):
    for study in PAPERS:
        for claim, found in judged(study, reading):
            (told,) = (part for part in story(claim.name, reading).parts if part.verdict)
            assert told.verdict == found.shown
            lacks_runs = bool(re.search("not been (run|finished)", told.text))
            assert found.evidence.startswith(told.text) or lacks_runs
            assert lacks_runs == (found.model is None)


def test_a_loss_has_the_sign_that_its_table_gives_it(reading):
    before, after, _, loss, _ = reading.table("edigit-judged")
    change = f"{after.value - before.value:.1f}"
    said = f"a change of {change} points (95% interval {-loss.high:.1f} to {-loss.low:.1f})"
    assert loss.value > 0 and said in Cards([story("numnet-plus", reading)]).html()
    assert f"by {change} points" in FIGURES["edigit-changed"](reading).caption
    assert f"NumNet+: {change};" in FIGURES["edigit-losses"](reading).alt


def test_with_no_runs_a_story_has_a_command_and_a_figure_draws_nothing(tmp_path):
    unrun = reading_of(Store(tmp_path))
    told = Cards([story("numnet-plus", unrun)]).html()
    assert "not run" in told and "<code>numeval reproduce " in told
    assert "What came out" not in told
    assert [name for name, draw in FIGURES.items() if draw(unrun)] == []


def test_a_story_counts_the_comparisons_of_an_unfinished_experiment():
    partial = reading_of(Store())
    for name in [name for name in partial.runs if re.match("edigit/genbert/(digit|10)", name)]:
        del partial.runs[name]
    told = Cards([story("best-form", partial)]).html()
    assert "Only 1 of its 4 comparisons" in told and "has not been finished" in told
    assert "<code>numeval reproduce " in told


def test_a_figure_has_a_finding_and_fits_a_phone(reading):
    from matplotlib.text import Text

    drawn = {name: chart for name, draw in FIGURES.items() if (chart := draw(reading))}
    assert FIGURES.keys() == drawn.keys()
    for name, chart in drawn.items():
        assert re.search(r"\d", chart.caption) and chart.alt, name
        points = min(text.get_fontsize() for text in chart.figure.findobj(Text))
        assert points / 72 * 340 / chart.figure.get_figwidth() >= 10, name


def test_stories_and_figures_follow_a_readers_own_runs(trained):
    yours = reading_of(Store(trained / "runs"))
    told = Cards(story(claim.name, yours) for study in PAPERS for claim in study.claims).html()
    assert "What came out" in told and "generated data" in told and "MiniLM" not in told
    captions = {name: found.caption for name, draw in FIGURES.items() if (found := draw(yours))}
    assert "msat-main" not in captions, "these runs have no writer"
    assert "SmolLM2" not in captions["mamet-routed"]


def quotations():
    for path in sorted(Store().folder.glob("quotations/*.json")):
        for item in json.loads(path.read_text("utf-8"))["items"]:
            yield from ((item, evaluation) for evaluation in item["answers"].values())


def test_each_quoted_item_is_one_that_a_model_gets_wrong(reading):
    lines = [prediction(evaluation, item["id"], reading) for item, evaluation in quotations()]
    wrong = {line.id for line in lines if not line.right and line.answer != line.gold}
    assert wrong and wrong == {line.id for line in lines}


def test_the_quotations_are_those_of_the_benchmarks(reading, benchmarks):
    @cache
    def examples(data):
        return {example.id: example for example in data.load(benchmarks)}

    for item, evaluation in quotations():
        records = map(reading.store.record, reading.runs[evaluation])
        folds = (examples(DataSpec(**record.spec["data"])) for record in records)
        example = next(fold[item["id"]] for fold in folds if item["id"] in fold)
        assert example.gold == prediction(evaluation, item["id"], reading).gold
        for field, text in item["inputs"].items():
            whole = example.inputs[field]
            assert text in whole if field == "passage" else text == whole


def test_the_verdicts_and_each_claims_evidence_fit_a_terminal(numeval, reading):
    listed = numeval("verdicts")[1]
    told = numeval("verdicts", "--claim", "sequence")[1]
    assert "What came out:" in told and "What came out:" not in listed
    for study in PAPERS:
        for claim, found in judged(study, reading):
            assert re.search(rf"(?m)^{claim.name} +{found.shown} ", listed)
            told += "\n" + Cards([story(claim.name, reading)]).text()
    assert max(map(len, (listed + told).splitlines())) <= 120
    (only,) = json.loads(numeval("verdicts", "--claim", "sequence", "--json")[1])
    assert only["central"] and only["paper"] == "mamet"
    assert "unknown claim 'sequel'" in numeval("verdicts", "--claim", "sequel")[2]


def test_a_claim_with_several_rivals_is_told_by_the_closest(reading):
    _, claim, found = claim_called("encoders-qnli", reading)
    least = min(reading.result(claim.table, cell).value for cell in claim.cells)
    assert found.evidence.count("Accuracy is") == 1
    assert "the closest of 2" in found.evidence and f"of {least:+z.1f} points" in found.evidence
