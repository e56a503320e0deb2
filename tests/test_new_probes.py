"""A probe and a remedy are each one new file, as this one is, and one line of registry."""

import re
from dataclasses import replace

import solvers

from numeval_nb import report
from numeval_nb.diagnosis.evidence.changes import against_first
from numeval_nb.diagnosis.findings import Contrast
from numeval_nb.diagnosis.probes import registry, remedies
from numeval_nb.diagnosis.probes.probe import Probe
from numeval_nb.diagnosis.questions import Cell, Question


class Padding(Probe):
    """Whether zeros before a number put a model off."""

    part = "padding"

    def questions(self, plan):
        for n in range(plan.rounds):
            for name, zeros in (("plain", ""), ("padded", "00")):
                yield Question(Cell("padding", name), n, f"Add {zeros}{n + 1} and 7.", str(n + 8))

    def measure(self, book):
        return {"padding": against_first(book.cells("padding"))}

    def findings(self, results):
        if rows := results["padding"]:
            words = {"subject": "Padded numbers", "meaning": "Zeros put it off."}
            yield Contrast("padding", "Leading zeros", rows, fault="padding", **words)


def politely(question):
    return replace(question, text=f"Please: {question.text}")


def test_a_new_probe_is_asked_and_shown(tmp_path):
    def solver(question):
        return 0 if " 00" in question else solvers.exact(question)

    registry.PROBES.append(Padding())
    try:
        (found,) = report(solver, only="padding", rounds=12, out=tmp_path / "a.html")["models"]
    finally:
        registry.PROBES.pop()
    assert found["summary"] == ["Padded numbers: 0% right, against 100%. Zeros put it off."]
    assert found["faults"] == ["padding"] and found["padding"][1]["change"] == -100
    assert "Leading zeros" in (tmp_path / "a.html").read_text()


def test_a_new_remedy_is_tried_where_a_model_fails(monkeypatch, no_data):
    def solver(question):
        is_refused = re.search(r"\d[\d,]{4}", question) and "Please" not in question
        return 0 if is_refused else solvers.exact(question)

    monkeypatch.setitem(remedies.REMEDIES, "saying please", politely)
    (found,) = report(solver, only="helps", rounds=16, data=no_data)["models"]
    assert found["summary"][-1].startswith("What helps where it fails: saying please on calcul")
