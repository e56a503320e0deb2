"""The benchmark's workloads for the text commands, on a few rows."""

import pytest

from numeval_nb.bench.jobs import Job, same_answers
from numeval_nb.bench.text import TEXT_PEERS, TEXT_WORK
from numeval_nb.engine.specs import ModelSpec, Runtime


def answers(make, workload, data, size):
    side = make(Job(workload, size, ModelSpec(name="none"), Runtime(), data))
    try:
        side.reset()
        return side.run()
    finally:
        side.close()


def test_three_replies_in_four_are_right(benchmarks):
    ours = answers(TEXT_WORK["answers"], "answers", benchmarks, 16)
    assert ours == ["True", "True", "True", "False"] * 4


def test_math_verify_mostly_agrees(benchmarks):
    pytest.importorskip("math_verify")
    sides = TEXT_WORK["answers"], TEXT_PEERS["answers"]["math-verify"]
    assert same_answers(*(answers(side, "answers", benchmarks, 40) for side in sides)) >= 34


@pytest.mark.parametrize("workload", sorted(TEXT_WORK.keys() - {"answers"}))
def test_a_command_runs_in_python_and_on_the_command_line(workload, benchmarks):
    assert len(answers(TEXT_WORK[workload], workload, benchmarks, 8)) == 8
    assert len(answers(TEXT_PEERS[workload]["command, a tenth"], workload, benchmarks, 80)) == 8
