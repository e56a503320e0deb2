import gc
import json
import os
from pathlib import Path

import pytest
import torch
import yaml
from hypothesis import HealthCheck, settings
from mock_endpoint import chat_server

from numeval_nb.cli import main
from numeval_nb.engine.untrained import untrained_encoder, untrained_model

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[*HealthCheck]
)
settings.load_profile("seeded")

TINY_PROFILE = """
allow = "generated"
model = {{ name = "{model}" }}
recipe = {{ rate = 5e-3, warmup = 5, batch = 16 }}
rows.train = {{ qp = 640, qnli = 64 }}
rows.dev = {{ mwp = 30 }}
rows.test = {{ qp = 40, qnli = 30, qqa = 20, mwp = 40 }}
repeat = ["msat/reasoner/0/svamp"]

[experts]
qp = {{ config = {{ task = "qp", prompt = "bare" }}, recipe = {{}} }}
qnli-char = {{ config = {{ task = "qnli", form = "char" }}, recipe = {{ epochs = 2 }} }}
qqa = {{ config = {{ task = "qqa" }} }}

[system]
experts = ["qp", "qnli-char", "qqa"]
router = {{ config = {{ task = "router", prompt = "bare" }}, recipe = {{}} }}
router_rows = 300

[msat]
model = {{ name = "{encoder}", quantization = "none" }}
items = 64
recipe = {{ rate = 4e-3, warmup = 5, batch = 8 }}
forgetting.model = {{ name = "{encoder}", quantization = "none" }}
forgetting.config = {{ kind = "reasoner" }}
forgetting.recipe = {{ steps = 3 }}

[msat.backbones.reasoner]
config = {{ loss = "softmax", width = 32 }}
pretraining = {{ epochs = 5, steps = 1 }}
tuning.svamp = {{ epochs = 2, steps = 40 }}
"""


@pytest.fixture(autouse=True)
def quick_collections():
    """Each training collects garbage twice, and need not scan what earlier tests imported."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def root():
    return Path(__file__).parent.parent


@pytest.fixture(scope="session")
def site(root):
    """The built book."""
    folder = root / "book" / "_build" / "html"
    assert (folder / "index.html").is_file(), "run `numeval book` first"
    return folder


@pytest.fixture(scope="session")
def lessons(root):
    """The pages that the book's contents call lessons."""
    parts = yaml.safe_load((root / "book" / "_toc.yml").read_text("utf-8"))["parts"]
    taught = [part for part in parts if part["caption"].startswith("Lessons")]
    return [chapter["file"] for part in taught for chapter in part["chapters"]]


@pytest.fixture(scope="session")
def benchmarks():
    if not os.environ.get("NUMEVAL_DATA"):
        pytest.skip("NUMEVAL_DATA does not name a folder of benchmark files")
    return Path(os.environ["NUMEVAL_DATA"])


@pytest.fixture(scope="session")
def no_data(tmp_path_factory):
    return tmp_path_factory.mktemp("no-data")


@pytest.fixture
def any_count(monkeypatch):
    """Let a few rows stand for an official file."""
    monkeypatch.setattr("numeval_nb.data.official.COUNTS", {})


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    names = ("llama", "qwen2", "gpt2", "gpt_neox")
    return {name: untrained_model(tmp_path_factory.mktemp(name), name) for name in names}


@pytest.fixture(scope="session")
def tiny(models):
    return models["llama"]


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    return untrained_encoder(tmp_path_factory.mktemp("bert"))


@pytest.fixture(scope="session")
def tiny_profile(tiny, encoder, tmp_path_factory):
    path = tmp_path_factory.mktemp("profile") / "tiny.toml"
    path.write_text(TINY_PROFILE.format(model=tiny.name, encoder=encoder.name))
    return path


@pytest.fixture(scope="session")
def trained(tiny_profile, no_data, tmp_path_factory):
    """A folder with the `runs` of every table and the `system` that they trained."""
    folder = tmp_path_factory.mktemp("trained")
    options = ["--profile", tiny_profile, "--data", no_data, "--runs", folder / "runs"]
    for command in (["reproduce"], ["train", "qp", "qnli", "qqa", "--out", folder / "system"]):
        assert main([*map(str, command + options)]) == 0
    return folder


@pytest.fixture
def numeval(capsys):
    """Run a command in this process: its status, standard output and standard error."""

    def run(*arguments):
        capsys.readouterr()
        return main([*map(str, arguments)]), *capsys.readouterr()

    return run


@pytest.fixture
def server(monkeypatch, no_data):
    """A mock endpoint, which is not waited for long."""
    monkeypatch.setenv("NUMEVAL_DATA", str(no_data))
    monkeypatch.delenv("NUMEVAL_API_KEY", raising=False)
    monkeypatch.setattr("numeval_nb.engine.serving.connection._FIRST_WAIT", 0.001)
    with chat_server() as mock:
        yield mock


@pytest.fixture
def report_on_server(server, numeval, tmp_path):
    """Run `numeval report` on that endpoint, with more options."""
    usual = "--endpoint", server.url, "--out", tmp_path / "r.html", "--only", "skills,yours"
    return lambda *options: numeval("report", "<m>", *usual, *options)


def rounded(figures, spec):
    """`figures` with each float rounded by a format spec: last bits differ between machines."""
    return json.loads(json.dumps(figures), parse_float=lambda text: float(f"{float(text):{spec}}"))


def measured(printed):
    """The data sets of the measured cells in a table that was printed as JSON."""
    return [cell["dataset"] for cell in json.loads(printed) if cell["status"] == "measured"]
