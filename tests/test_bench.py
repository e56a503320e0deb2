"""The benchmark's wiring, and agreement with the peers. No test here asserts a speed."""

import json
import pickle
from collections import Counter
from contextlib import closing
from dataclasses import replace
from shutil import which

import psutil
import pytest

from numeval_nb.bench import encoders
from numeval_nb.bench.jobs import Job
from numeval_nb.bench.llama_cpp import why_not_llama_cpp
from numeval_nb.bench.peers import PEERS
from numeval_nb.bench.timing import Lap
from numeval_nb.bench.work import OURS
from numeval_nb.engine.causal.model import LocalModel
from numeval_nb.engine.loading import settle
from numeval_nb.engine.specs import Runtime
from numeval_nb.engine.tree import Continuation
from numeval_nb.engine.untrained import untrained_model
from numeval_nb.models.edigit.readers import Reader
from numeval_nb.models.msat.solvers import Solver
from numeval_nb.runs.store import Store

pytestmark = pytest.mark.filterwarnings("ignore")  # the peers'
UNSCORED = -100  # the label of a token that carries no loss


@pytest.fixture
def job(tiny, no_data):
    return Job("", 16, tiny, settle(Runtime(precision="fp32")), no_data, "generated")


@pytest.mark.parametrize("workload", ["score", "drop", "generate", "routed"])
def test_a_peer_gives_the_same_answers(job, workload, request):
    if workload == "drop":
        job = replace(job, size=4, data=request.getfixturevalue("benchmarks"))
    if workload == "generate":
        job = request.getfixturevalue("gsm8k_job")
    if workload == "routed":
        job = replace(job, system=request.getfixturevalue("trained") / "system")
    ours = OURS[workload](job).run()
    assert len(ours) >= job.size
    assert len(set(ours)) > 1, "answers that are all alike would agree by accident"
    for name, peer in PEERS[workload].items():
        if not name.startswith("llama.cpp"):
            assert peer(job).run() == ours


@pytest.mark.parametrize("workload", OURS)
def test_every_side_can_be_sent_to_its_process(workload):
    sides = {"ours": OURS[workload], **PEERS.get(workload, {})}
    assert pickle.loads(pickle.dumps(sides)).keys() == sides.keys()


@pytest.fixture
def gsm8k_job(job, benchmarks, tmp_path, monkeypatch):
    for module in ("work", "peers", "llama_cpp"):
        monkeypatch.setattr(f"numeval_nb.bench.{module}.REPLY_TOKENS", 12)
    job = replace(job, size=3, data=benchmarks)
    shots, questions = job.gsm8k()
    model = untrained_model(tmp_path, text=" ".join([*map(" ".join, shots), *questions] * 2))
    return replace(job, model=model.model_copy(update={"quantization": "none"}))


@pytest.mark.skipif(not which("llama-server"), reason="llama.cpp is not installed")
def test_llama_cpp_gives_the_same_replies_and_its_server_ends(gsm8k_job):
    assert why_not_llama_cpp(gsm8k_job) is None
    side = PEERS["generate"]["llama.cpp"](gsm8k_job)
    try:
        side.reset()
        assert side.run() == OURS["generate"](gsm8k_job).run()
    finally:
        side.close()
    assert not psutil.pid_exists(side.process)


@pytest.mark.skipif(not which("llama-server"), reason="llama.cpp is not installed")
@pytest.mark.parametrize(("peer", "weights"), [("llama.cpp", "F16"), ("llama.cpp Q8_0", "Q8_0")])
def test_llama_cpp_gets_its_faster_16_bit_type_or_q8(gsm8k_job, peer, weights, monkeypatch):
    from numeval_nb.bench import llama_cpp

    trial = llama_cpp._trial_seconds
    handicap = {"F16": 0, "BF16": 1000}
    monkeypatch.setattr(
        llama_cpp, "_trial_seconds", lambda job, kind: trial(job, kind) + handicap[kind]
    )
    side = PEERS["generate"][peer](replace(gsm8k_job, runtime=settle(Runtime(precision="bf16"))))
    with closing(side):
        assert side.note.startswith(f"{weights} weights") and all(side.run())


def test_a_workload_is_saved_before_the_next_begins(numeval, tiny_profile, tmp_path, monkeypatch):
    def take_turns(sides, rounds, each_round):
        if sides["ours"][1].workload == "train":
            raise KeyboardInterrupt
        each_round()
        return {name: [Lap(1 + n, ["a"], 1, "", None)] for n, name in enumerate(sides)}

    monkeypatch.setattr("numeval_nb.bench.compare.take_turns", take_turns)
    options = "--profile", tiny_profile, "--data", tmp_path, "--out", tmp_path / "b.json"
    status, _, said = numeval("bench", "score", "train", "--prompts", "bare", *options)
    assert status and "2.00 times the speed of lm-eval" in said
    (row,) = json.loads((tmp_path / "b.json").read_text())["rows"]
    assert (row["workload"], row["ratio"]) == ("score", 2)


def test_llama_cpp_is_left_out_with_the_reason(job, models, monkeypatch):
    monkeypatch.setattr("numeval_nb.bench.llama_cpp.which", lambda name: None)
    assert why_not_llama_cpp(job) == "llama-server is not on the PATH"
    monkeypatch.setattr("numeval_nb.bench.llama_cpp.which", lambda name: name)
    assert why_not_llama_cpp(job) is None
    assert "only a plain Llama" in why_not_llama_cpp(replace(job, model=models["gpt2"]))


@pytest.mark.parametrize("network", encoders.NETWORKS)
def test_the_stock_trainer_has_the_same_loss_at_every_step(job, encoder, network, monkeypatch):
    monkeypatch.setattr(encoders, "RECIPE", encoders.RECIPE.model_copy(update={"dropout": 0}))
    size = 3 * encoders.NETWORKS[network].batch
    job = replace(job, model=encoder, network=network, size=size)
    steps = spy(monkeypatch, Solver if network == "DeductReasoner" else Reader, "loss")
    losses = []
    for make in (OURS["encoder"], PEERS["encoder"]["trainer"]):
        side = make(job)
        steps.clear()
        assert len(side.run()) == size
        losses.append([loss.item() for *_, loss in steps])
    assert len(set(losses[0])) == 3
    assert losses[0] == pytest.approx(losses[1], rel=1e-4)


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
