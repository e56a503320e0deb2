"""The experiment on training with fresh numbers compares like with like."""

import re
from statistics import fmean

import pytest

from numeval_nb.data.choosing import choose_data
from numeval_nb.data.drop.folds import are_near_copies
from numeval_nb.numerals.programs import evaluate, read_infix
from numeval_nb.studies.fresh.claims import TESTS
from numeval_nb.studies.registry import STUDIES

TRAININGS = ["worked", "worked-0", "worked-mixed"]


@pytest.fixture
def load(benchmarks):
    assert STUDIES["fresh"].sources.keys() == {*TRAININGS, *TESTS.values(), "generated-worked"}
    return lambda name, split: choose_data(name, split, benchmarks).load(benchmarks)


def longest(example):
    return max(map(len, re.findall(r"\d+", example.inputs["question"].replace(",", ""))))


def test_the_trainings_differ_only_in_their_numbers(load):
    given, fresh, mixed = (load(name, "train") for name in TRAININGS)
    assert [e.id for e in given] == [e.id for e in fresh] == [e.id for e in mixed]
    distinct = [len({e.inputs["question"] for e in examples}) for examples in (given, fresh, mixed)]
    assert distinct[0] == 800 and min(distinct[1:]) > 2390
    assert max(longest(new) - longest(old) for old, new in zip(given, fresh, strict=True)) == 0
    assert max(longest(new) - longest(old) for old, new in zip(given, mixed, strict=True)) == 2
    for example in fresh + mixed:
        steps = re.findall(r"(\d+ \S \d+) = (\d+)", example.solution)
        assert all(evaluate(read_infix(step), {}) == int(result) for step, result in steps)
        assert steps[-1][1] == example.gold


def test_the_tests_are_the_same_unseen_problems_with_ever_longer_numbers(load):
    def words(example):
        return set(re.findall("[a-z]+", example.inputs["question"].lower()))

    given, *versions = (load(name, "test") for name in TESTS.values())
    trained = list(map(words, load("worked", "train")[:800]))
    assert not any(are_near_copies(new, old) for new in map(words, given) for old in trained)
    for digits, examples in enumerate(versions):
        assert [e.id for e in examples] == [e.id for e in given] and len(examples) == 300
        growth = fmean(map(longest, examples)) - fmean(map(longest, given))
        assert growth == pytest.approx(digits, abs=0.3)
