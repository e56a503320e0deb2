"""Faults that people report in similar tools: padding, masking, adapters, resuming."""

import json
import subprocess
import sys
from dataclasses import replace

import pytest
import torch
from peft import LoraConfig, PeftModel
from safetensors.torch import load_file

from numeval_nb import NumevalError
from numeval_nb.data.generated import generate
from numeval_nb.engine.causal.model import LocalModel
from numeval_nb.engine.loading import load_weights
from numeval_nb.engine.specs import Recipe, Runtime
from numeval_nb.engine.tokens import Prompt
from numeval_nb.engine.training.loop import Trainable, train
from numeval_nb.models.mamet.experts import Expert, Qlora
from numeval_nb.models.mamet.prompts import ExpertConfig

FP32 = Runtime(precision="fp32")
QP = ExpertConfig(task="qp", prompt="bare")
HEADLINES = generate("qp", "train")[:20]
PROMPTS = [Prompt("a", "Asha has 3 pears\nAnswer:"), Prompt("b", "Who?")]


def scores(lm, adapter):
    lm.adapters.use(adapter)
    return lm.log_likelihoods(PROMPTS, [" 1", " neutral"])


def weights(folder, epoch=1):
    return load_file(folder / f"epoch-{epoch}" / "adapter_model.safetensors")


def test_generation_stops_at_the_end_token_or_a_new_line_and_never_at_a_point(tiny, tmp_path):
    lm = LocalModel(tiny, FP32)
    assert lm.encoder.tokenizer.pad_token_id == lm.encoder.end
    items = lm.encoder.continuations(PROMPTS, [[" 12.75"], [" 8\nmore"]], end=True)
    assert all(item.answer[-1] == lm.encoder.end for (item,) in items)
    recipe = Recipe(rate=1e-2, warmup=0, batch=2)
    lm.adapters.add("a", lm.lora(recipe))
    lm.adapters.use("a", train=True)
    train(Trainable(lm.model, sum(items, []) * 60, lm.loss, lambda _: None), recipe, tmp_path)
    assert lm.generate(PROMPTS, 30) == [" 12.75", " 8"]
    assert lm.generate(PROMPTS, 30, stop=[]) == [" 12.75", " 8\nmore"]


@pytest.mark.parametrize(
    ("prompt", "answer"), [("Answer: ", "neutral"), (" neutra", "l"), ("", "7")]
)
def test_a_token_that_spans_the_join_belongs_to_the_answer(tiny, prompt, answer):
    encoder = LocalModel(tiny).encoder
    [[item]] = encoder.continuations([Prompt("a", prompt)], [[answer]])
    assert item.prompt and encoder.tokenizer.decode(item.answer).endswith(answer)
    assert (
        encoder.tokenizer.decode(item.prompt + item.answer, skip_special_tokens=True)
        == prompt + answer
    )


def test_an_example_with_no_room_for_its_answer_is_reported(tiny):
    lm = LocalModel(tiny)
    item = Expert(lm, QP).items(HEADLINES[:1])[0]
    lm.encoder.limit = len(item.prompt) + 1
    with pytest.raises(NumevalError, match="generated-qp/train/0: the input is too long"):
        Qlora().build(lm, "qp", QP, Recipe(), HEADLINES[:1])


@pytest.mark.filterwarnings("ignore:Model has `tie_word_embeddings")
@pytest.mark.parametrize("path", ["auto", "plain"])
def test_adapters_with_heads_survive_saving_and_switching(tiny, tmp_path, path):
    runtime = Runtime(precision="fp32", path=path)
    lm = LocalModel(tiny, runtime)
    expected = {None: scores(lm, None)}
    for seed, name in enumerate(["qp", "qp.2", "train"]):
        head = ["lm_head"] if name != "train" else None
        lm.adapters.add(name, LoraConfig(target_modules=["q_proj"], modules_to_save=head), seed)
        lm.adapters.use(name, train=True)
        for parameter in (p for p in lm.model.parameters() if p.requires_grad):
            parameter.data += 0.1 * torch.randn_like(parameter)
        expected[name] = scores(lm, name)
        lm.adapters.save(name, tmp_path / name)
    assert len({json.dumps(own) for own in expected.values()}) == 4
    fresh = LocalModel(tiny, runtime)
    for name in ("qp.2", "train", "qp"):
        fresh.adapters.load(name, tmp_path / name)
    for name in ("qp", None, "train", "qp.2", "qp", "train", None):
        for model in (lm, fresh):
            torch.testing.assert_close(scores(model, name), expected[name], atol=1e-4, rtol=0)


@pytest.mark.parametrize("earlier", ["all-linear", ["q_proj"]])
def test_a_new_adapter_is_on_every_linear_layer_whatever_came_before(tiny, tmp_path, earlier):
    alone, second = LocalModel(tiny, FP32), LocalModel(tiny, FP32)
    second.adapters.add("earlier", LoraConfig(target_modules=earlier))
    for name, lm in {"alone": alone, "second": second}.items():
        lm.adapters.add("qp", lm.lora(Recipe()))
        lm.adapters.save("qp", tmp_path / name / "epoch-1")
    torch.testing.assert_close(weights(tmp_path / "second"), weights(tmp_path / "alone"))


def test_a_mistyped_adapter_is_an_error(tiny):
    lm = LocalModel(tiny)
    lm.adapters.add("qp", lm.lora(Recipe()))
    with pytest.raises(NumevalError, match="unknown adapter 'pq'; choose from: qp"):
        Expert(lm, QP, "pq").predict({"a": HEADLINES[0].inputs})


@pytest.mark.parametrize("earlier", [[], ["first"]])
def test_an_adapter_that_matches_nothing_is_an_error(tiny, earlier):
    lm = LocalModel(tiny)
    for name in earlier:
        lm.adapters.add(name, lm.lora(Recipe()))
    with pytest.raises(NumevalError, match="cannot add the adapter 'bad'"):
        lm.adapters.add("bad", LoraConfig(target_modules=["q_porj"]))
    assert lm.adapters.names == earlier


@pytest.mark.parametrize("path", ["auto", "plain"])
def test_a_4_bit_model_still_trains_after_evaluation_and_is_never_merged(tiny, tmp_path, path):
    lm, recipe = LocalModel(tiny, Runtime(weights="4-bit", path=path)), Recipe(warmup=0, rate=1e-2)
    untuned = scores(lm, None)
    train(Qlora().build(lm, "qp", QP, recipe, HEADLINES), recipe, tmp_path)
    assert lm.describe()["weights"] == "nf4, 4-bit"
    # B starts at zero. The first layers' can move only by gradients that cross 4-bit layers.
    assert all(tensor.any() for name, tensor in weights(tmp_path).items() if "lora_B" in name)
    assert scores(lm, "qp") != untuned and scores(lm, None) == untuned


def test_plain_peft_gives_the_same_logits_from_a_saved_adapter(tiny, tmp_path):
    lm, recipe = LocalModel(tiny, FP32), Recipe(warmup=0, rate=1e-2)
    trainable = Qlora().build(lm, "qp", QP, recipe, HEADLINES)
    train(trainable, recipe, tmp_path)
    base = load_weights(tiny, lm.runtime.model_copy(update={"weights": "4-bit"}))
    item, stock = trainable.items[0], PeftModel.from_pretrained(base, tmp_path / "epoch-1")
    logits = stock(torch.tensor([item.context], device=base.device)).logits[0, -len(item.answer) :]
    torch.testing.assert_close(lm.path.logits([item]), logits, atol=1e-4, rtol=0)


RELOAD = """
import json, sys
from pathlib import Path
from numeval_nb.engine.causal.model import LocalModel, ModelSpec, Prompt, Runtime
lm = LocalModel(ModelSpec.model_validate_json(sys.argv[1]), Runtime(precision="fp32"))
lm.adapters.load("qp", Path(sys.argv[2]))
lm.adapters.use("qp")
print(json.dumps(lm.log_likelihoods([Prompt("a", "Top [Num]")], [" 1", "[Num]"])))
"""


@pytest.mark.parametrize("architecture", ["llama", "gpt2"])  # GPT-2 ties its embeddings
def test_added_tokens_reload_in_a_fresh_process(models, tmp_path, architecture):
    spec = models[architecture].model_copy(update={"added_tokens": ("[Num]",)})
    lm, recipe = LocalModel(spec, FP32), Recipe(warmup=0, rate=1e-2)
    token = torch.tensor(lm.encoder.tokenizer.encode("[Num]"), device=lm.model.device)
    before = lm.model.get_input_embeddings()(token)
    train(Qlora().build(lm, "qp", QP, recipe, HEADLINES), recipe, tmp_path)
    assert len(token) == 1 and not torch.equal(lm.model.get_input_embeddings()(token), before)
    command = [sys.executable, "-c", RELOAD, spec.model_dump_json(), tmp_path / "epoch-1"]
    expected = lm.log_likelihoods([Prompt("a", "Top [Num]")], [" 1", "[Num]"])
    torch.testing.assert_close(json.loads(subprocess.check_output(command)), expected)


def run_training(spec, folder, recipe, watch, runtime=FP32, **options):
    lm = LocalModel(spec, runtime)

    def loss(batch):
        watch(batch)
        return lm.loss(batch)

    trainable = Qlora().build(lm, "qp", QP, recipe, HEADLINES)
    return train(replace(trainable, loss=loss), recipe, folder, **options)


@pytest.mark.parametrize("steps", [2, 3, 4])  # an epoch is three steps
def test_a_resumed_training_equals_an_unbroken_one(tiny, tmp_path, steps):
    recipe, unbroken, broken = Recipe(epochs=3, warmup=2, dropout=0.1), [], []
    whole = run_training(tiny, tmp_path / "whole", recipe, unbroken.append)

    def interrupt(batch):
        if len(broken) == steps:
            raise KeyboardInterrupt
        broken.append(batch)

    with pytest.raises(KeyboardInterrupt):
        run_training(tiny, tmp_path / "broken", recipe, interrupt, save_every=0)
    (tmp_path / "broken" / ".resume" / "checkpoint-99").mkdir()  # one that a kill left unfinished
    resumed = run_training(tiny, tmp_path / "broken", recipe, broken.append)
    assert broken == unbroken and resumed.losses == whole.losses and unbroken[0] != unbroken[3]
    assert resumed.precisions == ["fp32"]
    for epoch in (1, 3):
        both = weights(tmp_path / "broken", epoch), weights(tmp_path / "whole", epoch)
        torch.testing.assert_close(*both, atol=0, rtol=0)


def test_a_training_that_is_resumed_in_another_precision_logs_both(tiny, tmp_path):
    recipe, seen = Recipe(warmup=0), []

    def interrupt(batch):
        if seen:
            raise KeyboardInterrupt
        seen.append(batch)

    with pytest.raises(KeyboardInterrupt):
        run_training(tiny, tmp_path, recipe, interrupt, save_every=0)
    resumed = run_training(tiny, tmp_path, recipe, seen.append, Runtime(precision="bf16"))
    assert resumed.precisions == ["fp32", "bf16"]


def test_training_backs_off_when_memory_runs_out(tiny, tmp_path):
    def small_device(batch):
        if len(batch) > 3:
            raise torch.OutOfMemoryError

    recipe = Recipe(warmup=0)
    roomy = run_training(tiny, tmp_path / "roomy", recipe, lambda _: None)
    tight = run_training(tiny, tmp_path / "tight", recipe, small_device)
    assert (tight.micro_batch, tight.gradient_checkpointing, roomy.micro_batch) == (2, True, 8)
    assert tight.losses == pytest.approx(roomy.losses, abs=1e-3)


def test_scoring_backs_off_when_memory_runs_out(tiny, monkeypatch):
    lm = LocalModel(tiny, FP32)
    expected, logits = scores(lm, None), lm.path.distinct_logits

    def small_device(batch, only=()):
        if len(batch) > 1:
            raise torch.OutOfMemoryError
        return logits(batch, only)

    monkeypatch.setattr(lm.path, "distinct_logits", small_device)
    torch.testing.assert_close(scores(lm, None), expected, atol=1e-4, rtol=0)
