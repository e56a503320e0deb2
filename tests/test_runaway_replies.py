"""A model stuck in a loop gives a wrong answer. It neither stops a file nor slows it."""

import json
import time

import pytest

from numeval_nb import drop_score, extract_choice
from numeval_nb.solutions.causes import cause_of

LONG = 60_000  # a reader that is quadratic in this takes minutes
LOOPS = [*"1.0[{( \n-$a", "1.", "1,", "1=", "1 000 ", "1万", "\\boxed{", '{"answer":', "<<"]


@pytest.mark.parametrize("loop", LOOPS)
def test_a_loop_is_read_in_linear_time(loop):
    run = loop * (LONG // len(loop))
    start = time.process_time()
    for reply in (f"2 + 3 = {run}x = 7", f"So 2 + 3 = 6. Answer: {run} * 2 = 7"):
        assert not cause_of(reply, "-5", "Bo has 3 figs. How many?").right_if_corrected
        assert extract_choice(reply, ["red", "green"]) in (None, "red")
        assert drop_score(reply, "Kim") == (0, 0)
    assert time.process_time() - start < 8


@pytest.mark.parametrize("metric", ["number", "choice", "drop"])
@pytest.mark.parametrize(
    "reply", ["[" * 1000, "[" * 200 + "]" * 200, '{"a":' * 1000, '[{"a": 1, "a": 2}]'], ids=len
)
@pytest.mark.parametrize("suffix", ["jsonl", "csv"])
def test_nesting_is_one_wrong_reply(numeval, tmp_path, metric, reply, suffix):
    path = tmp_path / f"replies.{suffix}"
    if suffix == "csv":
        quoted = reply.replace('"', '""')
        path.write_text(f'prediction,gold\n"{quoted}",7\n7,7\n')
    else:
        path.write_text("\n".join(json.dumps({"prediction": p, "gold": "7"}) for p in (reply, "7")))
    status, printed, error = numeval("score", path, "--metric", metric, "--json")
    assert status == 0, error
    assert (json.loads(printed)["value"], json.loads(printed)["n"]) == (50, 2)
