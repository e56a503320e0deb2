"""The tuned path against the plain one, and the plain one against transformers itself."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from numeval_nb.engine.causal import streaming
from numeval_nb.engine.causal.model import LocalModel
from numeval_nb.engine.causal.streaming import Stream
from numeval_nb.engine.specs import Recipe, Runtime, has_nf4
from numeval_nb.engine.tokens import Prompt
from numeval_nb.engine.tree import Continuation

CLOSE = {"atol": 1e-4, "rtol": 0}
NO_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
DEVICES = ["cpu", pytest.param("cuda", marks=NO_GPU)]


def with_adapter(spec, **runtime):
    if not has_nf4():
        if runtime.get("weights") == "4-bit":
            pytest.skip("bitsandbytes is not installed")
        spec = spec.model_copy(update={"quantization": "none"})
    lm = LocalModel(spec, Runtime(**{"precision": "fp32"} | runtime))
    config = lm.lora(Recipe(rank=4, alpha=2))
    config.init_lora_weights = False  # or B is zero, and so is the gradient of A
    lm.adapters.add("a", config)
    return lm


@pytest.fixture(scope="module", params=DEVICES)
def device(request):
    return request.param


@pytest.fixture(scope="module", params=["llama", "qwen2", "gpt2"])
def pair(request, models, device):
    both = [with_adapter(models[request.param], path=p, device=device) for p in ("auto", "plain")]
    assert [lm.path.name for lm in both] == ["tuned", "plain"]
    return both


def tokens(least, most):
    sizes = st.integers(least, most)
    return sizes.flatmap(lambda n: st.lists(st.integers(0, 5), min_size=n, max_size=n)).map(tuple)


@st.composite
def batches(draw):
    """Prompts of any length that share all, some or none of a stem; token 0 is pad and end."""
    stem, items = draw(tokens(0, 70)), []
    for _ in range(draw(st.integers(1, 6))):
        prompt = stem[: draw(st.integers(0, 70))] + draw(tokens(1, 40))
        items.append(Continuation(prompt, draw(tokens(1, 4))))
    return items


def loss_and_gradients(lm, batch):
    lm.adapters.use("a", train=True)
    loss, trained = lm.loss(batch), [p for p in lm.model.parameters() if p.requires_grad]
    return loss, torch.autograd.grad(loss, trained)


@settings(max_examples=20)
@given(batches())
def test_loss_and_gradients_agree(pair, batch):
    tuned, plain = (loss_and_gradients(lm, batch) for lm in pair)
    assert max(gradient.abs().max() for gradient in plain[1]) > 1e-2
    torch.testing.assert_close(tuned, plain, **CLOSE)


@settings(max_examples=20)
@given(batches())
def test_log_probabilities_agree_and_ignore_neighbours(pair, batch):
    with torch.no_grad():
        model = pair[1].model
        outputs = [model(torch.tensor([c.context], device=model.device)).logits[0] for c in batch]
        alone = torch.cat([own[-len(c.answer) :] for own, c in zip(outputs, batch, strict=True)])
        for lm in pair:
            together = lm.path.logits(batch).log_softmax(-1)
            torch.testing.assert_close(together, alone.log_softmax(-1), **CLOSE)


@settings(max_examples=10)
@given(batches())
def test_generations_agree_and_ignore_neighbours(pair, batch):
    def ended(index, new):
        return new[-1] % 5 == 0 or len(new) == 6

    prompts = [item.prompt for item in batch]
    alone = {n: dict(pair[1].stream([prompt], ended))[0] for n, prompt in enumerate(prompts)}
    assert [dict(lm.stream(prompts, ended)) for lm in pair] == [alone, alone]


@pytest.mark.parametrize("budget", [100, 2048])
def test_questions_on_shared_passages_get_the_replies_that_they_would_alone(pair, budget):
    passages = [(3, 4, *range(start, start + 80)) for start in (10, 20, 30)]
    prompts = [(*passage, 5, n) for n in (6, 7, 7, 8) for passage in passages]
    prompts += [passages[0], (3, *[9] * 600), (3,)]

    def ended(index, new):
        return len(new) == 3 + index

    pair[0].path.budget = budget
    assert dict(pair[0].stream(prompts, ended)) == dict(pair[1].stream(prompts, ended))


def test_replies_go_on_in_smaller_batches_when_memory_runs_out(pair, monkeypatch):
    tuned, plain = pair
    tuned.path.budget = 2048
    advance = Stream._advance

    def within_two_rows(stream):
        advanced = advance(stream)
        if len(advanced) > 2:
            raise torch.OutOfMemoryError
        return advanced

    monkeypatch.setattr(Stream, "_advance", within_two_rows)
    assert tuned.generate(PROMPTS, 5) == plain.generate(PROMPTS, 5)
    assert tuned.path.budget == 64


@settings(max_examples=10)
@given(batches(), st.sampled_from([1, 3, 64]), st.sampled_from([1, 4, None]))
def test_streamed_replies_do_not_depend_on_rows_or_pages(pair, batch, rows, pages):
    prompts = [item.prompt for item in batch]
    lengths = [1 + 11 * item.answer[0] for item in batch]

    def ended(index, written):
        return len(written) == lengths[index]

    streamed = dict(Stream(pair[0].model, prompts, rows, pages).replies(ended))
    assert streamed == dict(pair[1].stream(prompts, ended))
    assert [len(streamed[n]) for n in range(len(prompts))] == lengths


@pytest.mark.parametrize("right", [0, 2, 8])
def test_replies_do_not_depend_on_how_much_of_a_guess_is_right(pair, monkeypatch, right):
    prompts = [(5, 6, 7 + n) for n in range(8)]  # the last outlives the rest, on scattered pages

    def ended(index, written):
        return len(written) == (90 if index == 7 else 40)

    wanted = dict(pair[1].stream(prompts, ended))
    steps = []

    def guessed(tokens, most):
        steps.append(tokens[0])
        coming = wanted[tokens[0] - 7][len(tokens) - 1 :]
        return [*coming[:right], 3, 4][:most]

    monkeypatch.setattr(streaming, "guessed", guessed)
    assert dict(Stream(pair[0].model, prompts, 64).replies(ended)) == wanted
    assert steps.count(14) <= 3 + 90 / (1 + right) + 3 * bool(right)


def test_the_loss_is_on_the_answer_only(pair):
    item, model = Continuation((3, 4, 5, 6), (7, 0)), pair[1].model
    ids = torch.tensor([item.prompt + item.answer], device=model.device)
    labels = torch.tensor([[-100] * 4 + [7, 0]], device=model.device)
    for lm in pair:
        torch.testing.assert_close(lm.loss([item]), 2 * model(ids, labels=labels).loss, **CLOSE)


PROMPTS = [Prompt(str(n), "Asha has " + "40 pears and " * n + "\nAnswer:") for n in (3, 0, 9, 0, 1)]
LABELS = [" entailment", " neutral", " not at all"]


@pytest.mark.parametrize("budget", [1, 40, 4096])
def test_results_do_not_depend_on_batching(pair, budget):
    for lm in pair:
        lm.path.budget = budget
    alone = [pair[1].log_likelihoods([prompt], LABELS)[0] for prompt in PROMPTS]
    torch.testing.assert_close(pair[0].log_likelihoods(PROMPTS, LABELS), alone, **CLOSE)
    assert pair[0].generate(PROMPTS, 5) == [pair[1].generate([p], 5)[0] for p in PROMPTS]


def test_long_answers_do_not_depend_on_batching(pair):
    pair[0].path.budget = 40
    assert pair[0].generate(PROMPTS, 40) == [pair[1].generate([p], 40)[0] for p in PROMPTS]


@pytest.mark.parametrize("runtime", [{"weights": "4-bit"}, {"precision": "bf16"}])
def test_other_runtimes_give_nearly_the_same_gradients(tiny, device, runtime):
    batch = [Continuation((3, 4, 5, 6), (7, 0)), Continuation((3, 4, 9), (8,))]
    both = (
        with_adapter(tiny, device=device, **runtime),
        with_adapter(tiny, device=device, path="plain"),
    )
    ours, plain = (
        torch.cat([g.flatten() for g in loss_and_gradients(lm, batch)[1]]) for lm in both
    )
    assert torch.cosine_similarity(ours, plain, 0) > 0.98


def test_another_architecture_takes_the_plain_path(models):
    lm = with_adapter(models["gpt_neox"])
    assert lm.describe()["path"] == "plain"
    assert lm.generate(PROMPTS, 4) == [lm.generate([prompt], 4)[0] for prompt in PROMPTS]
