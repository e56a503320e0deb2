"""Scale-free experts: what rescaling may not change, and a system of them."""

import re
from decimal import Decimal

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from numeval_nb import System, find_numerals
from numeval_nb.core import inputs_of
from numeval_nb.data.choosing import named_data
from numeval_nb.data.generated import generate
from numeval_nb.data.numeval.controlled import controlled
from numeval_nb.engine.encoders.base import EncoderBase
from numeval_nb.engine.specs import Recipe, Runtime
from numeval_nb.engine.training.loop import train
from numeval_nb.models.edigit.config import ReaderConfig
from numeval_nb.models.edigit.readers import Reader
from numeval_nb.models.msat.config import SolverConfig
from numeval_nb.models.msat.solvers import Solver
from numeval_nb.models.scalefree.comparer import Comparer
from numeval_nb.models.scalefree.config import InferenceConfig
from numeval_nb.models.scalefree.inference import Inference
from numeval_nb.numerals.operations import EXACT, written

TEXTS = {
    "mwp": {"text": "Ann has {0} pears and Bo has {1}. They eat {2} of {3}. How many are left?"},
    "qnli": {"premise": "Tim has {0} of {1} pounds", "hypothesis": "Tim has less than {2} of {3}"},
    "drop": {
        "passage": "In 1999 Lee ran {0} yards. It rained. Two men, or 40%, led {1}-{2} on 3 May.",
        "question": "How many more than {3} yards?",
    },
}
amounts = st.one_of(st.integers(0, 9), st.integers(0, 10**7)).map(lambda n: Decimal(n) / 4)
factors = st.sampled_from(["0.01", "3", "100", "1e6", "1e30"]).map(Decimal)


@pytest.fixture(scope="module")
def base(encoder):
    return EncoderBase(encoder, Runtime(precision="fp32"))


def expert_for(task, base, scale_free=True):
    if task == "qnli":
        return Comparer(base, None)
    if task == "mwp":
        numbers = "ranks" if scale_free else "digits"
        return Solver(base, SolverConfig(kind="reasoner", width=32, numbers=numbers))
    config = ReaderConfig(kind="numnet+", width=16, words=16, signs="joint", pointers=scale_free)
    reader = Reader(base, config, None)
    with torch.no_grad():
        reader.network.kind[-1].bias[3] = 9  # always a sum, the kind that uses values
    return reader


@pytest.fixture(scope="module")
def experts(base):
    return {task: expert_for(task, base) for task in TEXTS}


def choice(expert, task, values):
    """What the expert chose, apart from the values that were put in afterwards."""
    inputs = {name: text.format(*map(written, values)) for name, text in TEXTS[task].items()}
    (found,) = expert.predict({"a": inputs})
    assert found.program and found.sources
    places = [re.sub(r"\d[\d,.]*\d|\d", "#", words) for words in found.sources]
    return re.sub(r"(N\d+)=[\d.]+", r"\1", found.program), places, found.confidence


@pytest.mark.parametrize("task", TEXTS)
@settings(max_examples=25)
@given(values=st.lists(amounts, min_size=4, max_size=4), factor=factors)
def test_rescaling_leaves_the_program_unchanged(task, experts, values, factor):
    rescaled = [EXACT.multiply(value, factor) for value in values]
    assert choice(experts[task], task, rescaled) == choice(experts[task], task, values)


@pytest.mark.parametrize("task", ["mwp", "drop"])
def test_the_same_check_fails_for_an_expert_that_reads_digits(task, base):
    expert, values = expert_for(task, base, scale_free=False), list(map(Decimal, (70, 12, 5, 9)))
    assert choice(expert, task, [value * 100 for value in values]) != choice(expert, task, values)


def test_the_comparer_learns_from_labels_what_the_bounds_mean(base, tmp_path):
    sentences, config = generate("qnli", "train"), InferenceConfig(kind="inference")
    recipe = Recipe(rate=3e-3, batch=16, steps=150)
    train(
        Inference().build(base, "", config, recipe, controlled(sentences, "train")[:800]),
        recipe,
        tmp_path,
    )
    comparer = Inference().load(base, "", config, tmp_path / "epoch-1")
    far = controlled(sentences, "test", digits=(7,))[:100]
    found = comparer.predict(inputs_of(far))
    assert sum(own.answer == example.gold for own, example in zip(found, far, strict=True)) >= 95
    (none,) = comparer.predict({"a": {"premise": "Tim has 3", "hypothesis": "Tim has some"}})
    assert (none.status, none.raw) == ("failed", "each sentence needs a number")


def test_no_problem_with_an_awpnli_premise_in_it_is_trained_on(benchmarks):
    def wording(text):
        return " ".join(re.findall("[a-z]+", text.lower()))

    def sources(name):
        texts = [
            wording(e.inputs["text"])
            for e in named_data(name, "train", benchmarks).load(benchmarks)
        ]
        return sum(any(premise in text for premise in premises) for text in texts)

    pairs = named_data("awpnli-all", "test", benchmarks).load(benchmarks)
    premises = {wording(example.inputs["premise"]) for example in pairs}
    assert sources("svamp") > 20 and sources("svamp-less-awpnli") == 0


def test_a_system_shows_each_program_and_where_its_numbers_came_from(
    numeval, tiny_profile, encoder, no_data, tmp_path
):
    profile = tmp_path / "free.toml"
    more = f"""
        [edigit.readers."numnet+"]
        model = {{ name = "{encoder.name}", quantization = "none" }}
        config = {{ width = 16 }}
        recipe = {{ steps = 2 }}
        [scalefree]
        comparer = {{ rate = 3e-3, batch = 16, steps = 100 }}
    """
    profile.write_text(tiny_profile.read_text().replace("qnli = 64", "qnli = 640") + more)
    system, options = tmp_path / "system", ["--data", no_data, "--runs", tmp_path / "runs"]
    command = ["train", "mwp", "qnli", "drop", "--scale-free", "--out", system, *options]
    assert "no [scalefree] section" in numeval(*command, "--profile", tiny_profile)[2]
    assert numeval(*command, "--profile", profile)[0] == 0

    problem = "A shop had 7,000,000 pears and sold 12. How many are left?"
    status, shown, _ = numeval("ask", problem, "--system", system)
    assert status == 0 and "6999988" in shown and "N0=7000000. N1=12. Ans=N0-N1." in shown
    assert "N0: shop had 7,000,000 pears and; N1: and sold 12. How many" in shown

    pair = generate("qnli", "test")[0].inputs
    story = named_data("generated-drop", "test", no_data).load(no_data)[0].inputs
    compared, read = System.load(system).ask(["\n".join(own.values()) for own in (pair, story)])
    assert (compared.expert, read.expert) == ("qnli", "drop") and read.program
    assert compared.program.startswith(f"N0={find_numerals(pair['premise'])[0].value}.")
    labelled = f"Premise: {problem} Hypothesis: Less than 5 are left."
    assert "qnli" in numeval("ask", labelled, "--system", system)[1]

    claims = {
        label: {"premise": "A shop had 70 pears and sold 12", "hypothesis": f"{n} are left"}
        for label, n in (("entailment", 58), ("contradiction", 59))
    }
    checked = System.load(system)._experts["qnli"].predict(claims)
    assert [own.answer for own in checked] == list(claims) and "Is Ans=58?" in checked[0].program
    assert (
        numeval("eval", "drop", "--system", system, "--rows", 5, "--profile", profile, *options)[0]
        == 0
    )
