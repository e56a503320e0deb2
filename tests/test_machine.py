"""The doctor, the benchmark on random weights, fp16, and models that do not fit."""

import json
from dataclasses import replace

import pytest
import torch
from torch import nn
from torch.optim.optimizer import register_optimizer_step_pre_hook

from numeval_nb import NumevalError
from numeval_nb.bench import random_weights
from numeval_nb.bench.machines import machine_sheets
from numeval_nb.data.generated import generate
from numeval_nb.doctor import checks
from numeval_nb.engine import loading, placement, specs
from numeval_nb.engine.causal import attention
from numeval_nb.engine.causal.model import LocalModel
from numeval_nb.engine.encoders import unpadded
from numeval_nb.engine.specs import Recipe, Runtime
from numeval_nb.engine.tokens import Prompt
from numeval_nb.engine.training.loop import Trainable, train
from numeval_nb.engine.untrained import weightless_model
from numeval_nb.models.mamet.experts import Qlora
from numeval_nb.models.mamet.prompts import ExpertConfig
from numeval_nb.runs.store import Store

NO_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
DEVICES = ["cpu", pytest.param("cuda", marks=NO_GPU)]
PROMPTS = [Prompt("a", "Asha has 3 pears\nAnswer:"), Prompt("b", "Who?")]


@pytest.fixture
def unquantized(tiny):
    return tiny.model_copy(update={"quantization": "none"})


@pytest.fixture
def without_bitsandbytes(monkeypatch):
    monkeypatch.setattr(specs, "find_spec", lambda name: None)


def expert(lm, recipe, rows=16):
    config = ExpertConfig(task="qp", prompt="bare")
    return Qlora().build(lm, "qp", config, recipe, generate("qp", "train")[:rows])


def test_the_doctor_passes_and_its_record_is_shown(numeval, tmp_path):
    status, printed, _ = numeval("doctor", "--json", "--out", tmp_path / "machines" / "here.json")
    found = json.loads(printed)
    assert (status, [check for check in found if check["status"] == "failed"]) == (0, [])
    assert all(list(check) == ["check", "status", "detail"] for check in found)
    passed = {check["check"].split()[0] for check in found if check["status"] == "ok"}
    assert passed > {*checks.KINDS, "tuned", "versions", "memory"}
    (sheet,) = machine_sheets(Store(tmp_path))
    assert len(sheet.rows) == len(found) + 1


@pytest.mark.usefixtures("without_bitsandbytes")
def test_the_doctor_fails_on_a_fault_in_the_tuned_path(numeval, monkeypatch):
    additive = attention.additive

    def leaky(visible, dtype):  # each node also sees the key after one that it should
        return additive(visible | visible.roll(1, -1), dtype)

    monkeypatch.setattr(attention, "additive", leaky)
    attend = unpadded._attend

    def across_texts(layer, x, texts):
        return attend(layer, x, [(len(x), 1)])

    monkeypatch.setattr(unpadded, "_attend", across_texts)
    monkeypatch.setattr(checks, "KINDS", {})
    status, printed, _ = numeval("doctor", "--json")
    found = {check["check"]: check["status"] for check in json.loads(printed)}
    assert (status, found["tuned path in fp32"]) == (1, "failed")
    assert found["tuned path in bf16"] != "ok"
    assert found["tuned encoders"] == ("skipped" if torch.cuda.is_available() else "failed")
    assert (found["nf4"], found["masked words"]) == ("skipped", "ok")


@pytest.mark.usefixtures("without_bitsandbytes")
def test_nf4_without_bitsandbytes_is_refused_before_any_run(numeval, tiny_profile, tmp_path):
    options = "--profile", tiny_profile, "--data", tmp_path, "--runs", tmp_path / "runs"
    status, _, error = numeval("reproduce", *options)
    assert status == 2 and "pip install bitsandbytes" in error
    assert not (tmp_path / "runs").exists()


@pytest.mark.usefixtures("without_bitsandbytes")
def test_random_weights_are_measured_and_each_side_fails_alone(numeval, monkeypatch, tmp_path):
    def broken(job):
        raise NumevalError("this peer is broken")

    monkeypatch.setitem(random_weights.PEERS, "score", {"lm-eval": broken})
    monkeypatch.setattr(random_weights, "_PACKAGES", {"train": "no_trl", "score": "pytest"})
    out = tmp_path / "machines" / "here.json"
    options = "--shape", "tiny", "--examples", 8, "--prompts", "bare", "--precision", "fp32"
    status, printed, _ = numeval(
        "bench", "score", "train", "--random-weights", *options, "--data", tmp_path, "--out", out
    )
    rows = json.loads(out.read_text())["rows"]
    assert [row["status"] for row in rows] == "ok ok failed ok ok skipped skipped".split()
    assert (status, rows[1]["same_answers"], len(rows[3]["speeds"])) == (1, 8, 3)
    assert "Unquantized weights" in printed and "this peer is broken" in printed
    assert machine_sheets(Store(tmp_path))[0].render() == printed.rstrip("\n")


@pytest.mark.skipif(not specs.has_nf4(), reason="bitsandbytes is not installed")
def test_random_weights_are_rounded_and_the_same_at_every_load(tmp_path):
    spec = weightless_model(tmp_path, "tiny")
    packed = LocalModel(spec, Runtime(precision="fp32", weights="4-bit"))
    expanded = LocalModel(spec, Runtime(precision="fp32", weights="expanded", path="plain"))
    assert packed.describe()["weights"] == "nf4, 4-bit" and not [*tmp_path.glob("*.safetensors")]
    scores = [lm.log_likelihoods(PROMPTS, [" 1"]) for lm in (packed, expanded)]
    torch.testing.assert_close(*scores, atol=1e-3, rtol=0)


@pytest.mark.parametrize(("has_bf16", "precision"), [(True, "bf16"), (False, "fp16")])
def test_a_gpu_without_bf16_uses_fp16(has_bf16, precision, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation: has_bf16)
    assert loading.settle(Runtime()).precision == precision


@pytest.mark.parametrize(("factor", "scale"), [(1e-8, 2**16), (1, 2**15)])
def test_fp16_gradients_neither_vanish_nor_overflow(factor, scale, tmp_path):
    line = nn.Linear(1, 1, bias=False)
    nn.init.zeros_(line.weight)

    def loss(batch):  # its gradient is `factor`, and passes through fp16
        return line.weight.half().float().sum() * factor

    seen = []
    trainable = Trainable(line, [0], loss, lambda folder: None, precision="fp16")
    recipe = Recipe(rate=0.1, warmup=0, batch=1, clip=10)
    with register_optimizer_step_pre_hook(lambda *_: seen.append(line.weight.grad.item())):
        log = train(trainable, recipe, tmp_path)
    assert (seen, log.loss_scale) == ([pytest.approx(factor, rel=1e-3, abs=0)], scale)


@pytest.mark.parametrize("device", DEVICES)
def test_fp16_trains_as_fp32_does(unquantized, device, tmp_path):
    recipe = Recipe(warmup=0, batch=4)
    losses = []
    for precision in ("fp32", "fp16"):
        lm = LocalModel(unquantized, Runtime(device=device, precision=precision))
        losses.append(train(expert(lm, recipe), recipe, tmp_path / precision).losses)
    assert losses[1] == pytest.approx(losses[0], rel=0.01)


@pytest.mark.parametrize("path", ["auto", "plain"])
@pytest.mark.parametrize("device", DEVICES)
def test_an_overflow_in_fp16_is_an_error_and_no_answer(unquantized, device, path):
    lm = LocalModel(unquantized, Runtime(device=device, precision="fp16", path=path))
    lm.model.model.layers[0].post_attention_layernorm.weight.data.mul_(1e4)
    with pytest.raises(NumevalError, match="overflow in fp16; use --precision fp32"):
        lm.generate(PROMPTS, 2)


def test_running_out_of_memory_says_what_to_change(unquantized, monkeypatch, tmp_path):
    def full(*arguments, **options):
        raise torch.OutOfMemoryError

    lm = LocalModel(unquantized)
    monkeypatch.setattr(lm.path, "distinct_logits", full)
    with pytest.raises(NumevalError, match="while scoring.*shorter inputs"):
        lm.rank(PROMPTS, [" 1", " 2"])
    with pytest.raises(NumevalError, match="while training.*lower rank"):
        train(expert(lm, Recipe()), Recipe(), tmp_path)
    monkeypatch.setattr(loading.AutoModelForCausalLM, "from_pretrained", full)
    with pytest.raises(NumevalError, match="while loading.*NF4"):
        LocalModel(unquantized)


@pytest.mark.parametrize("device", DEVICES)
def test_a_step_that_does_not_fit_is_the_same_in_pieces(unquantized, device, tmp_path):
    recipe = Recipe(warmup=0)
    logs = []
    for most in (8, 2):
        trainable = expert(
            LocalModel(unquantized, Runtime(device=device, precision="fp32")), recipe
        )

        def loss(batch, most=most, true_loss=trainable.loss):
            if len(batch) > most and device == "cuda":
                torch.empty(2**42, dtype=torch.uint8, device=device)  # more than any GPU has
            elif len(batch) > most:
                raise torch.OutOfMemoryError
            return true_loss(batch)

        logs.append(train(replace(trainable, loss=loss), recipe, tmp_path / str(most)))
    assert (logs[1].micro_batch, logs[1].gradient_checkpointing) == (2, True)
    assert logs[1].losses == pytest.approx(logs[0].losses, abs=1e-3)


@pytest.mark.parametrize("device", DEVICES)
def test_a_model_too_large_is_spread_for_scoring_only(unquantized, device, monkeypatch, tmp_path):
    runtime = Runtime(device=device, precision="fp32")
    lm = LocalModel(unquantized, runtime)
    size = 4 * lm.model.num_parameters()
    read = loading.load_pretrained

    def on_a_small_device(kind, spec, **options):
        if options.get("device_map") == "auto":
            most = int(0.8 * size)
            room = {0: most, "cpu": size} if device == "cuda" else {"cpu": most}
            options |= {"max_memory": room, "offload_folder": tmp_path / "offloaded"}
        return read(kind, spec, **options)

    monkeypatch.setattr(loading, "load_pretrained", on_a_small_device)
    monkeypatch.setattr(placement, "_free_bytes", lambda: size)
    if device == "cpu":  # main memory and the disk stand in for a GPU and main memory
        monkeypatch.setattr(loading, "must_spread", lambda *arguments, **options: True)
    spread = LocalModel(unquantized, runtime)
    assert spread.describe()["weights"] == "unquantized, spread over devices"
    assert spread.generate(PROMPTS, 4) == lm.generate(PROMPTS, 4)
    scores = [model.log_likelihoods(PROMPTS, [" 1", " neutral"]) for model in (lm, spread)]
    torch.testing.assert_close(*scores, atol=1e-3, rtol=0)
    with pytest.raises(NumevalError, match="too large for this machine's GPUs"):
        spread.adapters.add("qp", spread.lora(Recipe()))
    with pytest.raises(NumevalError, match="scored but not trained"):
        train(Trainable(spread.model, [0], spread.loss, print), Recipe(), tmp_path)
