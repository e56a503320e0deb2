"""The verdict rule: memorised, weak on long numbers, neither, or cannot tell."""

from collections import Counter

import numpy as np
import pytest

from numeval_nb import NumevalError
from numeval_nb.scoring.memorisation import memorisation, memorisation_sheet


def replies(right, otherwise=False, problems=100, variants=1):
    return {str(n): [True if n < right else otherwise] * variants for n in range(problems)}


@pytest.mark.parametrize(
    ("originals", "same_length", "longer", "verdict"),
    [
        (90, 60, 60, "memorised"),
        (90, 60, 20, "memorised"),
        (90, 60, None, "memorised"),
        (90, 90, 60, "weak on long numbers"),
        (90, 90, 90, "neither"),
        (90, None, 90, "neither"),
        (90, None, 60, "cannot tell"),  # there is no control
        (90, 90, None, "cannot tell"),
        (10, 7, 7, "cannot tell"),
        (0, 0, 0, "cannot tell"),
        (60, 90, 90, "neither"),
    ],
)
def test_the_verdict(originals, same_length, longer, verdict):
    sets = (None if right is None else replies(right) for right in (originals, same_length, longer))
    assert memorisation(*sets).verdict == verdict


def test_cut_off_replies_prove_no_loss_and_rule_none_out():
    found = memorisation(replies(100), replies(60, None), replies(60, None))
    assert (found.verdict, found.same_length.accuracy.value) == ("cannot tell", 60)


def test_variants_of_few_problems_are_little_evidence():
    fresh = replies(1, problems=5, variants=50)
    assert memorisation(replies(5, problems=5), fresh, fresh).verdict == "cannot tell"


def test_a_loss_that_right_arithmetic_wins_back_is_not_memory():
    sets = replies(90), replies(60), replies(60)
    assert memorisation(*sets, corrected=(replies(90), replies(62))).verdict == "memorised"
    assert memorisation(*sets, corrected=(replies(90), replies(90))).verdict == "cannot tell"


def test_every_figure_is_on_the_problems_that_all_sets_have():
    fresh = {"0": [True, True], "1": [True, False], "2": [False, False], "3": []}
    found = memorisation(replies(1, problems=9), fresh, replies(0, problems=2))
    assert (found.problems, found.originals.value) == (2, 50)
    assert found.same_length.accuracy.value == 75
    assert found.same_length.right_in_every_variant.value == 50
    table = memorisation_sheet({"<m>": found})
    assert [row[2] for row in table.rows[1:]] == ["original", "same length", "longer"]
    with pytest.raises(NumevalError, match="no problem has a reply"):
        memorisation(replies(1), {"other": [True]}, None)


@pytest.mark.parametrize(("shape", "variants"), [((0.3, 0.3), 1), ((9, 1), 5), ((1, 6), 5)])
def test_a_sound_model_is_seldom_accused(shape, variants):
    rng = np.random.default_rng(0)
    verdicts = Counter()
    for _ in range(200):
        ease = rng.beta(*shape, (60, 1))
        marks = ((rng.random((60, count)) < ease).tolist() for count in (1, variants, variants))
        verdicts[memorisation(*(dict(enumerate(rows)) for rows in marks)).verdict] += 1
    assert verdicts["memorised"] + verdicts["weak on long numbers"] <= 10
