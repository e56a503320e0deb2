"""Families whose configuration or habits differ from Llama's, as tiny models of random weights."""

import json

import pytest
import torch
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    AutoModelForSeq2SeqLM,
    AutoTokenizer,
)

from numeval_nb import NumevalError, report
from numeval_nb.diagnosis.local import load
from numeval_nb.diagnosis.questions import Question
from numeval_nb.diagnosis.respondents import Asking
from numeval_nb.engine.causal.model import LocalModel
from numeval_nb.engine.specs import ModelSpec, Recipe, Runtime
from numeval_nb.engine.tokens import Prompt
from numeval_nb.engine.tree import Continuation
from numeval_nb.models.mamet.experts import Expert
from numeval_nb.models.mamet.prompts import ExpertConfig

FP32 = Runtime(device="cpu", precision="fp32")
PROMPTS = [Prompt("a", "Asha has 3 pears and 14 figs.\nAnswer:"), Prompt("b", "Who?")]
SIZES = {
    "hidden_size": 64,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
}


@pytest.fixture
def tokenizer(tiny, monkeypatch, no_data):
    monkeypatch.setenv("NUMEVAL_DATA", str(no_data))
    return AutoTokenizer.from_pretrained(tiny.name)


def text_settings(tokenizer, **more):
    ids = dict.fromkeys(["bos_token_id", "eos_token_id", "pad_token_id"], tokenizer.eos_token_id)
    sizes = {"vocab_size": len(tokenizer), "num_key_value_heads": 2, "initializer_range": 0.2}
    return SIZES | ids | sizes | {"max_position_embeddings": 300} | more


def saved(folder, model, tokenizer, quantization="none"):
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return ModelSpec(name=str(folder), quantization=quantization).pinned()


def greedy(model, prompt, count):
    """Each token from a whole forward pass of that sequence alone."""
    tokens = list(prompt)
    for _ in range(count):
        tokens.append(int(model(input_ids=torch.tensor([tokens])).logits[0, -1].argmax()))
    return tokens[len(prompt) :]


def assert_agrees_with_each_alone(lm, model, prompts, count):
    with torch.no_grad():
        alone = torch.cat([model(input_ids=torch.tensor([p])).logits[0, -1:] for p in prompts])
        together = lm.path.logits([Continuation(prompt, (5,)) for prompt in prompts])
        torch.testing.assert_close(together, alone, atol=1e-4, rtol=0)
        expected = [greedy(model, prompt, count) for prompt in prompts]
    assert dict(lm.stream(prompts, lambda _, new: len(new) == count)) == dict(enumerate(expected))


VISION = {
    "mistral3": SIZES | {"model_type": "pixtral", "image_size": 28, "head_dim": 16},
    "qwen3_vl": {"depth": 1, "hidden_size": 64, "intermediate_size": 64, "num_heads": 4}
    | {"out_hidden_size": 64, "deepstack_visual_indexes": [0]},
    "gemma3": SIZES | {"image_size": 28, "patch_size": 14},
}


def wrapper(family, tokenizer):
    text = text_settings(tokenizer, head_dim=16)
    if family == "qwen3_vl":
        text["rope_parameters"] = {"rope_theta": 1e4, "mrope_section": [4, 2, 2]}
    more = {"mm_tokens_per_image": 4} if family == "gemma3" else {}
    config = AutoConfig.for_model(family, text_config=text, vision_config=VISION[family], **more)
    return AutoModelForImageTextToText.from_config(config).eval()


@pytest.mark.parametrize("family", VISION)
def test_a_model_that_reads_pictures_too_is_asked_in_text(family, tokenizer, tmp_path):
    model = wrapper(family, tokenizer)
    lm = LocalModel(saved(tmp_path, model, tokenizer), FP32)
    assert_agrees_with_each_alone(lm, model, lm.encoder.prompts(PROMPTS, 6), 6)
    with pytest.raises(NumevalError, match="long: the input is too long.* takes 300"):
        lm.rank([Prompt("long", "7 " * 400)], [" yes", " no"])
    (found,) = report(tmp_path, rounds=1, only="skills", max_new_tokens=2, runtime=FP32)["models"]
    assert found["marks"] and not found["replies"]["failed"]


@pytest.mark.parametrize("family", ["mistral3", "qwen3_vl"])
def test_such_a_model_takes_an_adapter_in_nf4(family, tokenizer, tmp_path):
    lm = LocalModel(saved(tmp_path, wrapper(family, tokenizer), tokenizer, "nf4"), FP32)
    lm.adapters.add("a", lm.lora(Recipe(dropout=0)))
    lm.adapters.use("a", train=True)
    batch = [item for (item,) in lm.encoder.continuations(PROMPTS, [[" 17"], [" Asha"]])]
    optimizer = torch.optim.Adam([w for w in lm.model.parameters() if w.requires_grad], 1e-3)
    before = lm.loss(batch)
    before.backward()
    optimizer.step()
    assert lm.loss(batch) < before


def test_a_template_that_only_the_processor_has_is_used(tokenizer, tmp_path):
    tokenizer.chat_template = None
    spec = saved(tmp_path, wrapper("mistral3", tokenizer), tokenizer)
    parts = "{% for part in m.content if part.type == 'text' %}{{ part.text }}{% endfor %}"
    template = "{% for m in messages %}[{{ m.role }}]" + parts + "{% endfor %}"
    (tmp_path / "chat_template.json").write_text(json.dumps({"chat_template": template}))
    assert LocalModel(spec, FP32).encoder.chat("Be brief.", "7?") == "[system]Be brief.[user]7?"


@pytest.mark.parametrize("family", ["phi3", "llama"])
def test_longrope_leaves_a_prompt_alone_with_its_own_length(family, tokenizer, tmp_path):
    rotary = {"rope_type": "longrope", "rope_theta": 1e4, "original_max_position_embeddings": 24}
    rotary |= {"short_factor": [1.0] * 8, "long_factor": [6.0] * 8, "factor": 12.5}
    more = {"original_max_position_embeddings": 24} if family == "phi3" else {}
    settings = text_settings(tokenizer, rope_parameters=rotary, **more)
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model(family, **settings)).eval()
    lm = LocalModel(saved(tmp_path, model, tokenizer), FP32)
    prompts = [tuple(range(30 + n, 30 + 2 * n)) for n in (5, 9, 17, 18, 21, 24, 25, 40)]
    assert_agrees_with_each_alone(lm, model, prompts, 8)


def reciting(tokenizer, *tokens):
    """A Phi that follows each of `tokens` with the next, whatever came before."""
    config = AutoConfig.for_model("phi3", **text_settings(tokenizer))
    model = AutoModelForCausalLM.from_config(config).requires_grad_(False)
    for layer in model.model.layers:
        layer.self_attn.o_proj.weight.zero_()
        layer.mlp.down_proj.weight.zero_()
    ids = tokenizer.convert_tokens_to_ids(list(tokens))
    model.lm_head.weight.zero_()[ids[1:]] = model.model.embed_tokens.weight[ids[:-1]]
    return model


@pytest.mark.parametrize("thinks", [True, False])
def test_a_model_that_thinks_with_no_marker_in_its_template_is_left_to(thinks, tokenizer, tmp_path):
    tokenizer.add_tokens(["<|assistant|>", "<think>", "Hmm", "</think>", "neutral"])
    tokenizer.chat_template = "{% for m in messages %}{{ m.content }}\n{% endfor %}<|assistant|>"
    thought = ["<think>", "Hmm", "</think>"] if thinks else []
    model = reciting(tokenizer, "<|assistant|>", *thought, "neutral", tokenizer.eos_token)
    spec = saved(tmp_path, model, tokenizer)
    who = load(str(tmp_path), Asking(), FP32, nf4=False, rank=True)
    question = Question("cell", 0, "Which?", "neutral", choices=("entailment", "neutral"))
    assert who.ranks != thinks
    assert who.prompt(question).endswith("<|assistant|>" if thinks else "Answer:")
    if thinks:
        assert dict(who.replies([question]))[0].text == "<think>Hmm</think>neutral"
        expert = Expert(LocalModel(spec, FP32), ExpertConfig(task="qnli", answer="generate"))
        (found,) = expert.predict({"a": {"premise": "3 cats", "hypothesis": "4 cats"}})
        assert found.answer == "neutral"


def test_a_sequence_to_sequence_models_own_penalties_are_dropped(tokenizer, tmp_path):
    sizes = {"d_model": 16, "d_ff": 16, "d_kv": 4, "num_layers": 1, "num_heads": 2}
    config = AutoConfig.for_model(
        "t5", vocab_size=len(tokenizer), decoder_start_token_id=5, **sizes
    )
    model = AutoModelForSeq2SeqLM.from_config(config)
    written = []
    for penalties in ({}, {"repetition_penalty": 9.0, "no_repeat_ngram_size": 1}):
        model.generation_config.update(**penalties)
        saved(tmp_path, model, tokenizer)
        who = load(str(tmp_path), Asking(max_new_tokens=8), FP32, nf4=False, rank=True)
        written += who.replies([Question("cell", 0, "Repeat 7777.", "7777")])
    assert written[0] == written[1] and written[0][1].text
