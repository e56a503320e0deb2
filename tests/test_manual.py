"""Every `numeval` command in the manual, in the order that its page gives.

Models and profiles are swapped for tiny ones, downloads and endpoints are servers that the test
starts on loopback, and what needs GPUs or a cluster is a dry run.
"""

import hashlib
import json
import re
import shlex
import shutil
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from mock_endpoint import chat_server, saying

from numeval_nb.data.downloads import FILES, DataFile

ROOT = Path(__file__).parent.parent
PAGES = sorted((ROOT / "book" / "manual").glob("*.md"))


def commands(page):
    blocks = "".join(re.findall(r"```sh\n(.*?)```", page.read_text("utf-8"), re.S))
    lines = re.findall(
        r"\bnumeval ((?:[^\n\"()]|\"[^\"]*\")+?)(?:\)|$)", blocks.replace("\\\n", ""), re.M
    )
    return [shlex.split(line, comments=True) for line in lines]


def table(header, row, rows=16):
    return "\n".join(
        [header, *(row.format(n=n, more=n + 1, label="ab"[n % 2]) for n in range(rows))]
    )


PAIR = {"question": "How many yards in all?", "answer": {"number": "57", "spans": []}}
DROP = json.dumps({"p": {"passage": "Lee ran 45 yards and Kim 12 yards.", "qa_pairs": [PAIR]}})
ANSWER = '{"prediction": "12", "gold": "12"}\n'
SUM = json.dumps({"question": "Add 30 and 14.", "answer": "30+14=44\n#### 44"})
USERS_FILES = {
    "drop_dataset_dev.json": DROP,
    "problems.csv": table("body,question,equation,answer", "Al has {n} and 1.,Sum?,{n}+1,{more}"),
    "gsm8k_test.jsonl": SUM,
    "gsm8k-test": SUM,  # a path comes before the fetched file of that name
    "SVAMP.json": '[{"Body": "Add 3 and 4.", "Question": "Sum?", "Equation": "3+4", "Answer": 7}]',
    "pairs.jsonl": '{"premise": "Al has 3", "hypothesis": "Al has 4", "label": "no"}\n',
    "answers.jsonl": ANSWER,
    "logs/MODEL/samples_numeval_larger_DATE.jsonl": ANSWER,
    "logs/MODEL/samples_numeval_kept_DATE.jsonl": ANSWER,
    "logs/MODEL/samples_numeval_fresh_DATE.jsonl": ANSWER,
}


@pytest.fixture
def mirror(tmp_path):
    """The address of a mirror, and the one file that is to be fetched from it."""
    served = tmp_path / "mirror"
    served.mkdir()
    (served / "notes.txt").write_bytes(b"fetched")
    handler = partial(SimpleHTTPRequestHandler, directory=served)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        address = f"http://127.0.0.1:{server.server_port}"
        checksum = f"sha256:{hashlib.sha256(b'fetched').hexdigest()}"
        file = DataFile("notes.txt", f"{address}/notes.txt", "us", checksum)
        threading.Thread(target=server.serve_forever).start()
        yield address, file
        server.shutdown()


@pytest.fixture
def endpoint():
    with chat_server() as mock:
        mock.answer = lambda request: saying("7")
        yield mock.url


def furnish(folder, listed):
    """The files that a page's commands read and do not write."""
    shutil.copytree(ROOT / "book" / "manual" / "samples", folder, dirs_exist_ok=True)
    given = " ".join(word for command in listed for word in command)
    written = {command[command.index("--out") + 1] for command in listed if "--out" in command}
    for name, text in (USERS_FILES | {"larger.json": DROP}).items():
        if name in given and name not in written:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)
    with zipfile.ZipFile(folder / "Quantitative-101.zip", "w") as archive:
        archive.writestr(FILES["qp-dev"].path, '[{"masked": "Top [Num]", "magnitude": 2}]')


# test_mending runs the page on mending, whose commands need a model with a known fault.
@pytest.mark.parametrize(
    "page", [page for page in PAGES if commands(page) and page.stem != "mend"], ids=lambda p: p.stem
)
def test_the_commands_of_a_page_run(
    page, numeval, trained, tiny, encoder, tiny_profile, mirror, request, tmp_path, monkeypatch
):
    address, served = mirror
    monkeypatch.chdir(tmp_path)
    shutil.copytree(trained / "runs", "runs")
    furnish(tmp_path, commands(page))
    profile = tmp_path / "tiny.toml"
    profile.write_text(tiny_profile.read_text() + "[scalefree]\ntables = false\ncomparer.steps = 2")
    swaps = dict.fromkeys(["quick", "laptop", "paper", "zero-shot.toml"], profile) | {
        "HuggingFaceTB/SmolLM2-135M-Instruct": tiny.name,
        "google-bert/bert-base-uncased": encoder.name,
        "sentence-transformers/all-MiniLM-L6-v2": encoder.name,
        "ib0": "lo",
        "http://localhost:8000/v1": request.getfixturevalue("endpoint"),
        "tcp://head-node:8786": address,
    }
    for given in commands(page):
        command = [swaps.get(word, word) for word in given]
        if given[0] in ("train", "eval") and "--profile" not in given:
            command += ["--profile", profile]
        if given[0] == "reproduce" and "paper" in given and "--dry-run" not in given:
            command += ["--dry-run"]
        command += {"report": ["--rounds", 1, "--max-new-tokens", 2]}.get(given[0], [])
        with monkeypatch.context() as patch:
            if given[:2] == ["data", "fetch"]:
                patch.setattr("numeval_nb.data.downloads.FILES", {"gsm8k-test": served})
                command += ["--mirror", address]
            real = given[:2] == ["export", "controlled-4"]
            patch.setenv(
                "NUMEVAL_DATA",
                str(request.getfixturevalue("benchmarks") if real else tmp_path / "data"),
            )
            status, _, error = numeval(*command)
        assert status == 0, (given, error)


def test_a_command_that_is_mentioned_in_passing_exists(numeval):
    mentioned = {
        own for page in PAGES for own in re.findall(r"`numeval ([^`]+)`", page.read_text("utf-8"))
    }
    assert len(mentioned) > 15
    for text in mentioned:
        assert numeval(*shlex.split(text), "--help")[0] == 0, text
