"""What today's chat models need: their end tokens, room to think, their own tokenizers."""

import json
import shutil

import pytest
import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

from numeval_nb import NumevalError, report
from numeval_nb.engine.causal.foreign_adapters import use_adapter
from numeval_nb.engine.causal.model import LocalModel
from numeval_nb.engine.causal.paths import PlainPath
from numeval_nb.engine.specs import ModelSpec, Runtime
from numeval_nb.engine.tokens import Prompt
from numeval_nb.engine.tree import Continuation
from numeval_nb.models.mamet.experts import Expert
from numeval_nb.models.mamet.prompts import ExpertConfig

FP32 = Runtime(precision="fp32")
TURNS = "{% for m in messages %}{{ m.content }}\n{% endfor %}<|im_start|>assistant\n"


@pytest.fixture
def folder(tiny, tmp_path, monkeypatch, no_data):
    monkeypatch.setenv("NUMEVAL_DATA", str(no_data))
    return shutil.copytree(tiny.name, tmp_path / "model")


def loaded(folder, runtime=FP32):
    return LocalModel(ModelSpec(name=str(folder), quantization="none").pinned(), runtime)


def rewrite(path, **values):
    path.write_text(json.dumps(json.loads(path.read_text()) | values))


@pytest.fixture
def script(folder, monkeypatch):
    """Make the model write `text` after any prompt. Returns the prompts that it then sees."""

    def skipped(model):  # probing the tokenizer takes seconds
        raise NumevalError("not probed")

    monkeypatch.setattr("numeval_nb.diagnosis.tokenizers.probe", skipped)

    def follow(text, template=TURNS):
        (folder / "chat_template.jinja").write_text(template)
        rewrite(folder / "config.json", max_position_embeddings=8192)
        tokenizer = AutoTokenizer.from_pretrained(folder)
        tokens = tokenizer.encode(text)
        prompts = []

        def stream(self, sequences, ended):
            prompts.extend(map(tokenizer.decode, sequences))
            for index in range(len(sequences)):
                starts = (tokens[:n] for n in range(1, len(tokens) + 1))
                yield index, next(new for new in starts if ended(index, new))

        monkeypatch.setattr(LocalModel, "stream", stream)
        return prompts

    return follow


def outcomes(folder, **options):
    """What becomes of the question whose answer is 77."""
    marks = report(folder, rounds=1, only="skills", **options)["models"][0]["marks"]
    return next(mark["outcome"] for mark in marks if mark["cell"] == "fresh/2")


@pytest.mark.parametrize("path", ["auto", "plain"])
def test_generation_stops_at_a_token_that_only_its_configuration_lists(folder, path):
    runtime = Runtime(precision="fp32", path=path)
    lm = loaded(folder, runtime)
    prompts = [Prompt("a", "Asha has 3 pears")]
    ((_, tokens),) = lm.stream(lm.encoder.prompts(prompts, 8), lambda _, new: len(new) == 8)
    rewrite(folder / "generation_config.json", eos_token_id=[lm.encoder.end, tokens[4]])
    expected = lm.encoder.tokenizer.decode(tokens[: tokens.index(tokens[4])])
    assert loaded(folder, runtime).generate(prompts, 8, stop=()) == [expected]


THOUGHT = "The answer is 13.\n" + "Let me see. " * 300 + "</think>\n\n77<|im_end|>"


@pytest.mark.parametrize(
    ("template", "text", "ending"),
    [
        (TURNS + "<think>\n\n", THOUGHT, "assistant\n<think>\n"),
        (
            TURNS + "{% if enable_thinking is false %}.{% endif %}",
            "<think>" + THOUGHT,
            "assistant\n",
        ),
        (TURNS, " First, 42 + 30 = 72.\nThen 72 + 5 = 77.<|im_end|>", "Answer:"),
    ],
    ids=["opens thinking", "may think", "works over lines"],
)
def test_a_chat_model_is_left_to_finish(folder, script, template, text, ending):
    prompts = script(text, template)
    assert outcomes(folder) == "right" and all(prompt.endswith(ending) for prompt in prompts)
    assert outcomes(folder, max_new_tokens=9) == "cut_off"


def test_a_model_that_repeats_itself_is_cut_off_early(folder, script):
    script(" 77" * 200)  # going on to the limit would run off the end of this
    assert outcomes(folder) == "cut_off"


def test_an_untuned_expert_thinks_and_a_ranked_answer_comes_after_the_thinking(folder, script):
    prompts = script("Not entailment.\n" * 30 + "</think>neutral<|im_end|>", TURNS + "<think>")
    lm = loaded(folder)
    pair = {"premise": "3 cats", "hypothesis": "4 cats"}
    (found,) = Expert(lm, ExpertConfig(task="qnli", answer="generate")).predict({"a": pair})
    assert found.answer == "neutral" and prompts[0].endswith("<think>")
    ranked = Expert(lm, ExpertConfig(task="qnli"))._prompt("a", pair)
    assert ranked.text.endswith("<think>\n</think>\n\nAnswer:")


def test_a_local_models_replies_are_kept_until_its_weights_change(folder, script, tmp_path):
    prompts = script(" 77<|im_end|>", "{{ strftime_now('%d %b %Y') }}" + TURNS)
    counts = []
    for note in ("", "", "changed"):
        rewrite(folder / "config.json", note=note)
        assert outcomes(folder, out=tmp_path / "r.html", system_prompt="Be exact.") == "right"
        counts.append(len(prompts))
    assert counts[0] == counts[1] == counts[2] / 2 and prompts[0].startswith("26 Jul 2024Be exact.")


@pytest.mark.filterwarnings("ignore:.*(save_embedding_layers|tie_word_embeddings)")
@pytest.mark.parametrize("trained", [[], ["embed_tokens", "lm_head"]])
def test_an_adapter_is_asked_through_its_own_tokenizer(folder, tmp_path, trained):
    tokenizer = AutoTokenizer.from_pretrained(folder)
    tokenizer.add_special_tokens({"eos_token": "<done>", "additional_special_tokens": ["<ask>"]})
    tokenizer.chat_template = "<ask>{{ messages[-1].content }}<done>"
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    model.resize_token_embeddings(len(tokenizer), pad_to_multiple_of=64, mean_resizing=False)
    config = LoraConfig(target_modules=["q_proj"], init_lora_weights=False, modules_to_save=trained)
    model = get_peft_model(model, config).eval()
    for part in (model, tokenizer):
        part.save_pretrained(tmp_path / "adapter")
    lm = loaded(folder)
    use_adapter(lm, tmp_path / "adapter")
    (prompt,) = lm.encoder.prompts([Prompt("a", lm.encoder.chat("", "7?"))], 1)
    assert list(prompt) == tokenizer.encode("<ask>7?<done>") and tokenizer.eos_token_id in lm.ends
    with torch.no_grad():
        theirs = model(torch.tensor([prompt])).logits[0, -1:]
        ours = lm.path.logits([Continuation(prompt, (0,))])
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=0)
    if not trained:
        (found,) = report(tmp_path / "adapter", rounds=1, max_new_tokens=1)["models"]
        assert found["tokenizer"]["model"] == str(tmp_path / "adapter")


@pytest.mark.parametrize(("family", "pads"), [("rwkv", False), ("bart", False), ("gpt_neox", True)])
def test_a_family_that_padding_disturbs_is_not_padded(family, pads):
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "intermediate_size": 16, "vocab_size": 30}
    if family == "bart":  # it counts positions from the first pad
        sizes = {"d_model": 16, "decoder_layers": 1, "decoder_ffn_dim": 16, "vocab_size": 30}
    elif family == "gpt_neox":
        sizes["num_attention_heads"] = 2
    path = PlainPath(AutoModelForCausalLM.from_config(AutoConfig.for_model(family, **sizes)).eval())
    batch = [Continuation((3, 4), (5,)), Continuation((9, 8, 7, 6, 5), (4, 3, 9))]
    prompts = [item.prompt for item in batch]
    with torch.no_grad():
        torch.testing.assert_close(path.logits(batch), torch.cat([path.logits([c]) for c in batch]))
        alone = [
            dict(path.replies([prompt], lambda _, new: len(new) == 4))[0] for prompt in prompts
        ]
        assert dict(path.replies(prompts, lambda _, new: len(new) == 4)) == dict(enumerate(alone))
        assert path.pads == pads
