"""The screen that `numeval reproduce` ends with."""

import json
import re
import shlex
from collections import Counter

import pytest

from numeval_nb.runs.runner import Runner
from numeval_nb.runs.store import Store
from numeval_nb.studies.catalogue import TABLES, reading_of, verdicts
from numeval_nb.studies.registry import STUDIES
from numeval_nb.studies.reproduce import Work
from numeval_nb.studies.summary import summary

BASELINES = "reproduce", "baselines", "--row", "majority"


@pytest.fixture
def options(no_data, tmp_path):
    return "--data", no_data, "--runs", tmp_path / "my runs"


@pytest.fixture(scope="module")
def screen():
    return summary(Work(2, 3, 0, 4, 3725.4), TABLES, reading_of(Store()))


def test_every_paper_fits_one_screen(screen):
    assert len(screen.splitlines()) <= 40
    assert (
        "1:02:05 (h:mm:ss). Trainings: 2, evaluations: 3, earlier evaluations reused: 4" in screen
    )
    assert "The laptop profile is no replication" in screen


def test_the_headline_figures_are_those_of_the_records(screen):
    headlines = [study.headline for study in STUDIES.values() if study.headline]
    assert all(TABLES[name].title in screen for name in headlines)
    for cell in reading_of(Store()).table("mamet-routed"):
        figures = rf"{cell.value:.1f} \({cell.low:.1f} to {cell.high:.1f}\)"
        assert re.search(rf"{figures} +published: {cell.published:g}\n", screen)


def test_each_verdict_is_counted_and_each_undecided_one_has_a_reason(screen):
    found = verdicts([], reading_of(Store()))
    kinds = {kind: int(count) for count, kind in re.findall(r"(?m)^ {2,3}(\d+)  (.+)$", screen)}
    assert kinds == Counter(verdict.shown for verdict in found)
    reasons = {why: int(count) for count, why in re.findall(r"(\d+)  for want of (.+)", screen)}
    assert sum(reasons.values()) == sum(bool(verdict.reason) and verdict.run for verdict in found)
    unrun = sum(verdict.reason.startswith("Not run") for verdict in found)
    assert kinds["not run"] == unrun


def test_work_is_counted_once_and_the_commands_shown_run(numeval, options):
    first = numeval(*BASELINES, *options)[1]
    assert "Trainings: 0, evaluations: 3, earlier evaluations reused: 0." in first
    assert "The quick profile is no replication" in first
    again = numeval(*BASELINES, *options)[1]
    assert "Trainings: 0, evaluations: 0, earlier evaluations reused: 3." in again
    tables, judged, _ = (shlex.split(line.split("numeval ")[1]) for line in again.splitlines()[-3:])
    cells = json.loads(numeval(*tables, "--json")[1])
    assert sum(cell["status"] == "measured" for cell in cells if cell["table"] == "baselines") == 3
    assert numeval(*judged)[0] == 0


def test_a_table_is_printed_only_if_it_is_named(numeval, options, monkeypatch):
    assert TABLES["baselines"].title in numeval(*BASELINES, *options)[1]
    monkeypatch.setattr("numeval_nb.studies.reproduce.plan", lambda *_: [])
    assert numeval("reproduce", *options)[1].startswith("Summary of the quick profile\n")


def test_json_has_every_cell(numeval, options, monkeypatch):
    monkeypatch.setattr("numeval_nb.studies.reproduce.plan", lambda *_: [])
    cells = json.loads(numeval("reproduce", *options, "--json")[1])
    assert len(cells) == sum(len(table.cells) for table in TABLES.values())


def test_failed_runs_are_counted(numeval, options, monkeypatch):
    def refuse(self, spec):
        raise OSError("no space left")

    monkeypatch.setattr(Runner, "evaluate", refuse)
    status, printed, error = numeval(*BASELINES, *options)
    assert "evaluations: 0, failed: 3," in printed and "Table cells measured: 0 of 3." in printed
    assert status == 2 and "3 of 3 runs failed" in error.splitlines()[-1]
