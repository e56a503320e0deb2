"""The README: its length, its links, its figures, and its commands in a clone."""

import hashlib
import re
import shlex
import shutil
import subprocess
import threading
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from numeval_nb.book.stories import claim_called
from numeval_nb.data.downloads import FILES
from numeval_nb.runs.store import Store
from numeval_nb.studies.catalogue import reading_of, verdicts

ROOT = Path(__file__).parent.parent
README = (ROOT / "README.md").read_text("utf-8")


@pytest.fixture
def clone(tmp_path):
    """The files that git tracks, and no others."""
    folder = tmp_path / "clone"
    tracked = subprocess.check_output(["git", "ls-files", "-z"], cwd=ROOT, text=True)
    for name in filter(None, tracked.split("\0")):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    return folder


@pytest.fixture
def gsm8k_on_loopback(tmp_path, monkeypatch):
    """The manual's word problems, served in place of GSM8K's test file."""
    folder = ROOT / "book" / "manual" / "samples"
    digest = hashlib.sha256((folder / "word-problems.jsonl").read_bytes()).hexdigest()
    handler = partial(SimpleHTTPRequestHandler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        url = f"http://127.0.0.1:{server.server_port}/word-problems.jsonl"
        served = replace(FILES["gsm8k-test"], url=url, checksum=f"sha256:{digest}")
        monkeypatch.setitem(FILES, "gsm8k-test", served)
        monkeypatch.setenv("NUMEVAL_DATA", str(tmp_path / "data"))
        threading.Thread(target=server.serve_forever).start()
        yield
        server.shutdown()


def test_the_commands_run_in_a_clone(clone, gsm8k_on_loopback, numeval, models, monkeypatch):
    """A tiny model stands in for each real one, on few questions. `test_install` runs pip."""
    monkeypatch.chdir(clone)
    lines = "".join(re.findall(r"```sh\n(.*?)```", README, re.S)).replace("\\\n", "").splitlines()
    for program, *words in (shlex.split(line, comments=True) for line in lines):
        if program == "make":
            subprocess.run(["make", "--dry-run", *words], check=True, capture_output=True)
        elif program == "numeval":
            tiny = (model.name for model in models.values())
            words = [next(tiny) if word.startswith("HuggingFaceTB/") else word for word in words]
            if words[0] == "report":
                words += ["--rounds", 1, "--max-new-tokens", 2]
            status, _, error = numeval(*words)
            assert status == 0, (words, error)
        else:
            assert [program, *words] == ["pip", "install", "."] and Path("setup.py").is_file()
    assert Path("report.html").is_file() and Path("fresh.jsonl").read_text()


def test_the_python_gives_what_its_comments_say():
    (code,) = re.findall(r"```python\n(.*?)```", README, re.S)
    names = {}
    exec(code, names)
    shown = re.findall(r"(.+)  # (.+)", code)
    assert shown and all(repr(eval(line, names)) == value for line, value in shown)


def test_the_readme_and_the_manual_are_short():
    manual = "".join(page.read_text("utf-8") for page in ROOT.glob("book/manual/*.md"))
    assert len(README.split()) <= 900
    assert len(manual.split()) <= 16_000


def test_every_link_leads_to_a_file():
    links = re.findall(r"\]\(([^)]+)\)", README)
    assert links and [link for link in links if not (ROOT / link).is_file()] == []


def test_the_findings_are_those_of_the_records():
    reading = reading_of(Store())
    listed = set()
    for name, measured, verdict in re.findall(r"(?m)^\| `(.+?)` \|.*\|(.*)\| \*\*(.+)\*\*", README):
        *_, found = claim_called(name, reading)
        assert verdict == found.shown, name
        assert all(score in found.evidence for score in re.findall(r"[\d.]+%", measured)), name
        assert bool(measured.strip()) == found.run, name
        listed.add(found.claim)
    decided = "holds", "does not hold"
    assert listed == {v.claim for v in verdicts([], reading) if v.central or v.verdict in decided}


def test_the_speeds_are_those_of_the_record():
    rows = Store().benchmarks()[0]["rows"]
    bare = {row["peer"]: f"{row['ratio']:.1f}" for row in rows if row["prompt"] == "bare"}
    assert re.findall(r"([\d.]+) times as fast", README) == [bare["trl-tuned"], bare["lm-eval"]]
