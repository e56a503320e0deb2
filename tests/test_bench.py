"""The benchmark's wiring, and agreement with the peers. No test here asserts a speed."""

import json
from collections import Counter
from dataclasses import replace

import pytest

from numeval_nb.bench.jobs import Job
from numeval_nb.bench.peers import PEERS
from numeval_nb.bench.work import OURS
from numeval_nb.engine.causal.model import LocalModel
from numeval_nb.engine.loading import settle
from numeval_nb.engine.specs import Runtime
from numeval_nb.engine.tree import Continuation
from numeval_nb.runs.store import Store

pytestmark = pytest.mark.filterwarnings("ignore")  # the peers'
UNSCORED = -100  # the label of a token that carries no loss


@pytest.fixture
def job(tiny, no_data):
    return Job("", 16, tiny, settle(Runtime(precision="fp32")), no_data, "generated")


@pytest.mark.parametrize("workload", [name for name in PEERS if name != "train"])
def test_a_peer_gives_the_same_answers(job, workload, request):
    if workload == "drop":
        job = replace(job, size=4, data=request.getfixturevalue("benchmarks"))
    if workload == "routed":
        job = replace(job, system=request.getfixturevalue("trained") / "system")
    ours = OURS[workload](job).run()
    assert len(ours) >= job.size
    assert len(set(ours)) > 1, "answers that are all alike would agree by accident"
    for peer in PEERS[workload].values():
        assert peer(job).run() == ours


def spy(monkeypatch, owner, method):
    """A list that gets the positional arguments and the result of each call of a method."""
    calls = []
    original = getattr(owner, method)

    def recorded(*arguments, **options):
        result = original(*arguments, **options)
        calls.append((*arguments, result))
        return result

    monkeypatch.setattr(owner, method, recorded)
    return calls


def continuations(batch):
    """The prompt and answer tokens of each row of one of TRL's batches."""
    for ids, labels, mask in zip(
        batch["input_ids"], batch["labels"], batch["attention_mask"].bool(), strict=True
    ):
        scored = labels != UNSCORED
        yield Continuation(tuple(ids[mask & ~scored].tolist()), tuple(labels[scored].tolist()))


def trained_weights(model):
    return sum(weight.numel() for weight in model.parameters() if weight.requires_grad)


@pytest.mark.parametrize("peer", PEERS["train"])
def test_trl_trains_on_the_same_tokens_with_the_same_loss(job, peer, monkeypatch):
    from trl import SFTTrainer

    our_steps = spy(monkeypatch, LocalModel, "loss")
    OURS["train"](job).run()
    (lm, _, _), *our_timed = our_steps
    ours = Counter(item for _, batch, _ in our_timed for item in batch)

    their_steps = spy(monkeypatch, SFTTrainer, "compute_loss")
    PEERS["train"][peer](job).run()
    (_, model, warm_up, their_loss), *their_timed = their_steps
    theirs = Counter(item for _, _, batch, _ in their_timed for item in continuations(batch))

    assert ours.total() == job.size
    assert theirs == ours
    assert len(their_timed) == len(our_timed)
    assert trained_weights(model) == trained_weights(lm.model)

    # A new adapter changes nothing, so TRL's first loss is the base model's. It is a mean over
    # the answers' tokens, and ours is a mean over the answers.
    batch = list(continuations(warm_up))
    lm.adapters.use(None)
    our_loss = lm.loss(batch) * len(batch) / sum(len(item.answer) for item in batch)
    assert their_loss.item() == pytest.approx(our_loss.item(), rel=1e-5)


def test_the_command_reports_a_ratio(numeval, tiny_profile, no_data, tmp_path):
    options = "--profile", tiny_profile, "--data", no_data, "--precision", "fp32", "--examples", 8
    asked = "bench", "score", "--shape", "tiny", "--prompts", "chat", "--out", tmp_path / "b.json"
    (row,) = json.loads(numeval(*asked, *options, "--json")[1])
    assert (row["workload"], row["peer"], row["same_answers"]) == ("score", "lm-eval", 8)
    assert 0 < row["low"] <= row["ratio"] <= row["high"]
    assert json.loads((tmp_path / "b.json").read_text())["rows"] == [row]


def test_the_recorded_chat_prompt_shares_at_most_fifty_tokens():
    rows = [row for record in Store().benchmarks() for row in record["rows"]]
    notes = [row["note"] for row in rows if (row["workload"], row["prompt"]) == ("train", "chat")]
    assert notes and all(int(note.split(", ")[1].split()[0]) <= 50 for note in notes)
