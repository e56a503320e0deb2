"""The encoders' tuned path against the stock layers."""

from dataclasses import replace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from transformers import AutoConfig, AutoModel

from numeval_nb.core import inputs_of
from numeval_nb.doctor.agreement import encoder_gradients
from numeval_nb.doctor.kinds import KINDS
from numeval_nb.engine.encoders.unpadded import unpadded_states
from numeval_nb.engine.specs import Runtime
from numeval_nb.models.methods import METHODS

CLOSE = {"atol": 1e-4, "rtol": 1e-3}
SIZES = {"hidden_size": 16, "intermediate_size": 32, "num_attention_heads": 2, "vocab_size": 30}


@pytest.mark.parametrize("family", ["bert", "roberta"])
@settings(max_examples=15)
@given(lengths=st.lists(st.integers(1, 9), min_size=1, max_size=6), last=st.integers(1, 4))
def test_states_agree_for_any_lengths(family, lengths, last):
    config = AutoConfig.for_model(family, num_hidden_layers=2, initializer_range=0.3, **SIZES)
    encoder = AutoModel.from_config(config).eval()
    mask = torch.arange(10) < torch.tensor(lengths)[:, None]
    ids = torch.randint(2, 30, mask.shape).where(mask, config.pad_token_id)
    stock = encoder(ids, mask, output_hidden_states=True).hidden_states[-last:]
    ours = unpadded_states(encoder, encoder.embeddings(ids), mask, last)
    torch.testing.assert_close([x[mask] for x in ours], [x[mask] for x in stock], **CLOSE)

    read = mask & (ids % 2 == 0)
    (narrow,) = unpadded_states(encoder, encoder.embeddings(ids), mask, read=read)
    torch.testing.assert_close(narrow[read], stock[-1][read], **CLOSE)


ON_AN_ENCODER = ["classifier", "inference", "writer", "reasoner", "numnet+", "genbert"]


@pytest.mark.parametrize("name", ON_AN_ENCODER)
def test_every_model_has_the_same_gradients(name, encoder):
    def gradients(precision, path="auto"):
        runtime = Runtime(device="cpu", precision=precision, path=path)
        return encoder_gradients(name, encoder, runtime)

    plain = gradients("fp32", "plain")
    assert plain.abs().max() > 1e-2
    torch.testing.assert_close(gradients("fp32"), plain, **CLOSE)
    assert torch.cosine_similarity(gradients("bf16"), plain, 0) > 0.95


@pytest.mark.parametrize("name", ON_AN_ENCODER)
def test_every_model_predicts_the_same(name, encoder):
    kind = KINDS[name]
    method = METHODS[kind.config.kind]()
    both = []
    for path in ("auto", "plain"):
        base = method.base(encoder, Runtime(device="cpu", precision="fp32", path=path))
        assert base.describe()["path"] == path.replace("auto", "tuned")
        both.append(method.load(base, "", kind.config, None).predict(inputs_of(kind.examples())))
    for tuned, plain in zip(*both, strict=True):
        assert tuned.confidence == pytest.approx(plain.confidence, abs=1e-4)
        assert replace(tuned, confidence=None) == replace(plain, confidence=None)
