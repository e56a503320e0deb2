"""Seeded simulations: intervals cover, equal models seldom differ, and tests fit intervals."""

import math

import numpy as np
import pytest

from numeval_nb import compare, score
from numeval_nb.scoring.paired import paired_difference
from numeval_nb.scoring.samples import mean_over_groups


def by_group(table):
    return [(str(group), float(value)) for group, values in enumerate(table) for value in values]


@pytest.mark.parametrize("alpha", [0.05, 0.005, 0.00001])
@pytest.mark.parametrize("limit", [100, math.inf])
def test_the_interval_leaves_out_zero_exactly_when_the_test_is_significant(alpha, limit):
    rng = np.random.default_rng(0)
    verdicts = set()
    for _ in range(100):
        sizes = rng.integers(1, rng.choice([2, 9]), rng.integers(1, 40))
        chances = rng.dirichlet([1, 3, 1])
        table = [rng.choice([-100, 0, 100], size, p=chances) for size in sizes]
        found = paired_difference(by_group(table), limit, alpha, alike=rng.random() < 0.5)
        assert (found.p < alpha) == (found.low > 0 or found.high < 0)
        assert -limit <= found.low <= found.value <= found.high <= limit
        verdicts.add(found.p < alpha)
    assert verdicts == ({True, False} if alpha > 0.0002 else {False})


def test_six_groups_that_each_lose_a_quarter_are_a_loss_by_both():
    found = paired_difference(by_group([[-100, 0, 0, 0]] * 6))
    assert found.value == -25 and found.p < 0.05 and found.high < 0


def test_swapping_the_systems_mirrors_the_result():
    gains = [[100]] * 12 + [[-100]] * 4 + [[0]] * 30
    gain, loss = (paired_difference(by_group(sign * np.array(gains))) for sign in (1, -1))
    assert (gain.p, gain.low, gain.high) == (loss.p, -loss.high, -loss.low)


@pytest.mark.parametrize(("groups", "samples"), [(4, 16), (8, 4), (30, 1), (30, 8), (100, 1)])
@pytest.mark.parametrize("broken", [0, 0.05, 0.3])
def test_the_paired_interval_covers_the_true_difference(groups, samples, broken):
    """B fails a share of the questions outright, and is as good as A on the others."""
    rng = np.random.default_rng(1)
    covered = 0
    for _ in range(200):
        ease = rng.beta(1.2, 0.4, (groups, 1))  # its mean is 0.75
        a = rng.random((groups, samples)) < ease
        b = rng.random((groups, samples)) < ease * (rng.random((groups, 1)) >= broken)
        found = paired_difference(by_group(100 * b - 100 * a))
        covered += found.low <= -75 * broken <= found.high
    assert covered >= 186


@pytest.mark.parametrize("groups", [4, 10, 30, 200])
@pytest.mark.parametrize("samples", [4, 64])
@pytest.mark.parametrize("shape", [(0.3, 0.3), (1, 1), (3, 0.3), (0.9, 0.1), (20, 10)])
def test_a_score_covers_the_truth_with_repeated_samples(groups, samples, shape):
    rng = np.random.default_rng(2)
    truth = 100 * shape[0] / sum(shape)
    covered = 0
    for _ in range(1000):
        shares = rng.binomial(samples, rng.beta(*shape, groups)) / samples
        found = mean_over_groups(shares, np.arange(groups), groups * samples)
        covered += found.low <= truth <= found.high
    assert covered >= 930


def sampled(rng, ease, samples, named_by):
    """Rows of `samples` replies to each question, which are right as often as its `ease` says."""
    return [
        {"prediction": str(n + (rng.random() >= chance)), "gold": n, named_by: f"What is {n}?"}
        for n, chance in enumerate(ease)
        for _ in range(samples)
    ]


@pytest.mark.parametrize("named_by", ["id", "question"])
def test_the_score_of_a_file_covers_the_truth(named_by):
    rng = np.random.default_rng(3)
    scores = [score(sampled(rng, rng.beta(0.5, 0.5, 12), 6, named_by)) for _ in range(100)]
    assert sum(found.low <= 50 <= found.high for found in scores) >= 93


@pytest.mark.parametrize(
    ("shape", "questions", "samples", "named_by"),
    [((0.5, 0.5), 12, (6, 6), "question"), ((38, 2), 25, (1, 6), "id")],
)
def test_equal_models_seldom_differ(shape, questions, samples, named_by):
    """Each model has its own hard questions. One reply against six is no fair coin's toss."""
    rng = np.random.default_rng(4)
    differ = 0
    for _ in range(100):
        a, b = (sampled(rng, rng.beta(*shape, questions), count, named_by) for count in samples)
        found = compare(a, b)
        assert (found.p < 0.05) == (found.low > 0 or found.high < 0)
        differ += found.p < 0.05
    assert differ <= 7


def test_more_samples_find_a_gain_that_one_sample_cannot():
    rng = np.random.default_rng(5)
    ease = rng.uniform(0.2, 0.7, 30)
    few, many = (
        compare(sampled(rng, ease, count, "id"), sampled(rng, ease + 0.1, count, "id"))
        for count in (1, 32)
    )
    assert few.p > 0.05 > many.p and 0 < many.low < 10 < many.high
