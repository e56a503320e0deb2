"""The manual's recipe for lm-evaluation-harness, run as printed on a real chat model."""

import glob
import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from huggingface_hub import snapshot_download

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PASSAGE = {
    "passage": "The Owls scored 2100 points, and the Hawks scored 1400.",
    "qa_pairs": [
        {
            "question": f"How many points did the {team} score?",
            "query_id": team,
            "answer": {"number": points, "spans": [], "date": {}},
        }
        for team, points in (("Owls", "2100"), ("Hawks", "1400"))
    ],
}


def test_a_chat_model_answers_under_the_manuals_recipe(root, numeval, tmp_path, monkeypatch):
    pytest.importorskip("lm_eval")
    try:
        snapshot_download(MODEL, allow_patterns=["*.json", "*.txt", "model.safetensors"])
    except OSError:
        pytest.skip(f"{MODEL} cannot be downloaded")
    page = (root / "book" / "manual" / "harness.md").read_text("utf-8")
    lines = re.search(r"```sh\n(.*?)```", page, re.DOTALL)[1].replace("\\\n", "").splitlines()
    export, run, score = (shlex.split(line)[1:] for line in lines if "larger" in line)
    monkeypatch.chdir(tmp_path)
    Path("larger.json").write_text(json.dumps({"game": PASSAGE}))
    assert numeval(*export)[0] == 0
    harness = Path(sys.executable).with_name("lm_eval")
    subprocess.run([harness, *(word.replace("MODEL", MODEL) for word in run)], check=True)
    (log,) = glob.glob(score[1].replace("MODEL", "*").replace("DATE", "*"))
    status, printed, error = numeval("score", log, *score[2:], "--json")
    assert status == 0, error
    found = json.loads(printed)
    assert (found["n"], found["unparsable"]) == (2, 0) and found["f1"] > 0
