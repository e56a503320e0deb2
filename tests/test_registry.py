"""A new study is one file and one line of the registry."""

import json
import os
import shutil
import subprocess
import sys

TOY = """
from numeval_nb.data.sources import Source
from numeval_nb.data.tasks import Task
from numeval_nb.runs.keys import BaselineKey, RunKey
from numeval_nb.runs.specs import BaselineRef, EvaluationSpec
from numeval_nb.studies.planner import Section
from numeval_nb.studies.study import Study
from numeval_nb.tables.cells import Cell, Table
from numeval_nb.tables.claims import Claim

SIZE = Task("size", "Large or small?", ("text",), ("large", "small"), "an amount")


def amounts(split, paths):
    sizes = [("million", "large"), ("dozen", "small")] * 100
    names = [f"{chr(97 + n % 26)}{chr(97 + n // 26)}{split}" for n in range(200)]
    return [
        SIZE.example(name, [f"{name} has a {word} sheep"], label)
        for name, (word, label) in zip(names, sizes)
    ]


class WordsKey(RunKey):
    name = "toy/words"


class ToySection(Section, frozen=True):
    key = "toy"
    plans = (WordsKey,)
    always = True

    def evaluation(self, key, planner, split):
        baseline = BaselineRef(baseline="tfidf", train=planner.data("size", "train"))
        return EvaluationSpec(predictor=baseline, data=planner.data("size", split))


TABLE = Table("toy", "1", "Sizes", [
    Cell("Words", "alone", "sizes", "accuracy", (WordsKey(),)),
    Cell("Words", "minus majority", "sizes", "accuracy",
         (WordsKey(), BaselineKey("majority", "size")), paired=True),
])
STUDY = Study(
    "toy", "Toy", ToySection, [TABLE],
    [Claim("Words tell size", TABLE, [("Words", "minus majority", "sizes")], 10)],
    published={("toy", "1", "Words", "alone", "sizes", "accuracy"): 99.0},
    tasks=[SIZE],
    sources={"sizes": Source("size", "sizes", "official", {"train": (), "test": ()}, amounts)},
)
"""


def test_a_toy_study_is_reproduced_tabled_and_judged(root, tmp_path):
    studies = shutil.copytree(root / "numeval_nb", tmp_path / "numeval_nb") / "studies"
    (studies / "toy.py").write_text(TOY)
    registry = studies / "registry.py"
    registry.write_text(registry.read_text().replace("_MODULES = [", '_MODULES = [\n    "toy",'))

    def numeval(*arguments):
        script = "import sys, numeval_nb.cli as cli; sys.exit(cli.main())"
        command = [sys.executable, "-c", script, *arguments, "--runs", "runs", "--json"]
        environment = os.environ | {"PYTHONPATH": str(tmp_path)}
        return json.loads(subprocess.check_output(command, cwd=tmp_path, env=environment))

    reproduced = numeval("reproduce", "toy", "--profile", "laptop", "--workers", "1")
    assert [(cell["published"], cell["value"]) for cell in reproduced] == [(99, 100), (None, 50)]
    assert numeval("tables", "toy") == reproduced
    (verdict,) = [found for found in numeval("verdicts") if found["paper"] == "toy"]
    assert (verdict["claim"], verdict["verdict"]) == ("Words tell size", "holds")
