"""`compare` pairs rows only where it knows how, and `score` takes any table or log."""

import json
import random
import subprocess
import sys
import zipfile
import zlib

import numpy as np
import pandas as pd
import pyarrow
import pytest
from datasets import ClassLabel, Dataset, DatasetDict
from scipy.stats import binomtest

from numeval_nb import NumevalError, compare, score
from numeval_nb.scoring.paired import paired_difference

WORDS = "apples boats cows doors eggs figs goats hats".split()


def row(n, right=True, gold=None, **cells):
    gold = n + 10 if gold is None else gold
    return {"prediction": f"It is {gold if right else 1}.", "gold": gold} | cells


def asked(n, scale=1):
    word = WORDS[n]
    return f"{word} {scale * (n + 10)} {word}ing {word}er?"


def written(path, rows):
    path.write_text("\n".join(map(json.dumps, rows)))
    return path


def test_the_command_pairs_by_id_and_lists_what_flipped(numeval, tmp_path):
    a = written(tmp_path / "a.jsonl", [row(n, n >= 18, id=n) for n in range(101)])
    rows = [row(n, not 18 <= n < 26, ID=float(n)) for n in reversed(range(100))]
    pd.DataFrame(rows).to_csv(b := tmp_path / "b.csv", index=False)
    found = json.loads(numeval("compare", a, b, "--json")[1])
    assert (found["n"], found["difference"], found["a"], found["b"]) == (100, 10, 82, 92)
    assert found["low"] < 0 < 19 < found["high"] < 21
    assert found["p"] == pytest.approx(binomtest(18, 26).pvalue, abs=0.01)
    changes = {int(pair["id"]): pair["change"] for pair in found["flipped"]}
    assert changes == {n: 1 if n < 18 else -1 for n in range(26)}
    printed = numeval("compare", a, b)[1]
    for part in ("+10.00 points", "not significant", "only A has them: 1", "6 more flipped"):
        assert part in printed


def test_compare_does_not_import_torch(tmp_path):
    path = written(tmp_path / "a.jsonl", [row(0)])
    script = "import sys, numeval_nb.cli as c; sys.exit(c.main() or 'torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script, "compare", path, path])


def test_rows_without_ids_are_paired_where_their_golds_agree():
    found = compare([row(0), row(1190)], [row(0, False), row(0, gold="1,200.0")])
    assert (found.paired_by, found.difference, found.different_golds) == ("position", -50, 0)


def test_an_id_column_may_have_any_name():
    a = [row(n, n > 0, key=WORDS[n]) for n in range(3)]
    assert compare(a, a[::-1], columns={"id": "Key"}).flipped == []
    with pytest.raises(NumevalError, match="A, row 1: no 'name' column"):
        compare(a, a, columns={"id": "name"})


@pytest.mark.parametrize(
    ("a", "b", "cause"),
    [
        ([row(0), row(1)], [row(1), row(0)], "A, row 1 and B, row 1: their gold answers differ"),
        ([row(0), row(1)], [row(0)], "A has 2 rows to pair and B has 1"),
        ([row(0, question="Why?")], [row(0, question="How?")], "their questions differ"),
        ([row(0, id=7), row(1, id=7)], [row(0, id=7)], "row 2: it has the same id as A, row 1"),
        ([row(0, id=7), row(1, id="")], [row(0, id=7)], "A, row 2: it has no id"),
        ([row(0, id="x")], [row(0, id="y")], "no row of A has a partner"),
        ([row(0, id=0, question=asked(0))], [row(1, id=0, question=asked(1))], "not the same"),
        ([row(n, id=n) for n in range(5)], [row(n, id=n + 1) for n in range(5)], "may not agree"),
        ([row(0)], [row(n, source_row=0, variant=1) for n in (0, 1)], "same source_row and"),
        ([row(0)], [row(0, source_row=-1)], "source_row must be a row's number"),
        ([row(1, id=1), row(0, id=0)], [row(5, source_row=0)], "not be in their first order"),
        ([row(1, question=asked(1))], [row(0, question=asked(0), source_row=0)], "not the same"),
        ([row(0)], [], "B: no rows"),
        ([row(0)], ["7"], "B, row 1: expected a dictionary"),
    ],
)
def test_rows_are_never_paired_by_guesswork(a, b, cause):
    with pytest.raises(NumevalError, match=cause):
        compare(a, b)


ORIGINALS = [row(n, question=asked(n)) for n in range(8)]


def variants(count):
    return [
        row(n, n > 2, 100 * (n + 10), question=asked(n, 100), source_row=n, variant=variant)
        for n in range(1, 7)
        for variant in range(count)
    ]


def test_variants_of_a_problem_are_one_group():
    one = compare(ORIGINALS, variants(1))
    five = compare(ORIGINALS, variants(5))
    assert (five.n, five.groups, five.unmatched_a, five.unmatched_b) == (30, 6, 2, 0)
    assert five.difference == pytest.approx(-100 / 3) and five.p == pytest.approx(0.5, abs=0.02)
    assert (five.low, five.high, five.p) == pytest.approx((one.low, one.high, one.p))
    assert compare(variants(5), ORIGINALS).difference == -five.difference
    both = compare(variants(5), variants(5)[::-1])
    assert (both.paired_by, both.n, both.groups, both.p) == ("variant", 30, 6, 1)
    assert score(variants(50)).low < 40


def test_originals_that_were_sorted_are_found_by_their_id_or_source_row():
    named = [cells | {"id": WORDS[cells["source_row"]]} for cells in variants(2)]
    for name, values in (("id", WORDS), ("source_row", range(8))):
        originals = [cells | {name: value} for cells, value in zip(ORIGINALS, values, strict=True)]
        pairs = compare(originals[::-1], named).pairs
        assert len(pairs) == 12 and all(pair.gold_b == f"{pair.gold_a}00" for pair in pairs)


@pytest.mark.parametrize(("groups", "size"), [(20, 1), (200, 1), (30, 5)])
def test_the_interval_covers_the_true_difference(groups, size):
    rng = random.Random(0)
    covered = 0
    for _ in range(400):
        failing = rng.choices([0, 0.8], [3, 1], k=groups)
        changes = [(str(g), -100 * (rng.random() < failing[g])) for g in [*range(groups)] * size]
        found = paired_difference(changes)
        covered += found.low <= -20 <= found.high
    assert 0.92 <= covered / 400 < 1


def test_choices_and_spans_are_judged_as_score_judges_them():
    a = [{"prediction": reply, "gold": gold} for reply, gold in zip("ABAC", "ABBA", strict=True)]
    b = [cells | {"prediction": "The answer is (B)."} for cells in a]
    assert [pair.change for pair in compare(a, b, "choice")] == [-1, 0, 1, 0]
    a, b = ([{"prediction": reply, "gold": "7"}] for reply in ("-7", "7 yards"))
    assert compare(a, b, "drop").difference == 0
    assert compare(a, b, "drop", official=True).difference == -100


def test_score_takes_any_table(tmp_path):
    golds = np.array([0.1, 2, 3], dtype="float32")
    frame = pd.DataFrame({"id": list("abc"), "Output": ["0.1", "5", None], "gold": golds})
    frame.to_parquet(path := tmp_path / "a.parquet")
    rows = frame.assign(gold=[0.1, 2, 3]).to_dict("records")
    dataset = Dataset.from_pandas(frame)
    tables = [path, str(path), rows, iter(rows), frame.set_index("id"), frame.convert_dtypes()]
    for table in (*tables, dataset, dataset.to_iterable_dataset()):
        scores = score(table)
        assert (scores.n, scores.unparsable) == (3, 1)
        assert scores.to_pandas().set_index("id")["right"].to_dict() == dict(
            a=True, b=False, c=False
        )
    assert list(pd.DataFrame(compare(frame, dataset))["change"]) == [0, 0, 0]
    with pytest.raises(NumevalError, match="one split"):
        score(DatasetDict(test=dataset))
    labelled = Dataset.from_dict({"prediction": ["no", "no"], "label": [0, 1]})
    assert (
        score(labelled.cast_column("label", ClassLabel(names=["no", "yes"])), "choice").value == 50
    )


def harness_log(rows):
    return [
        {
            "doc_id": n,
            "doc": cells,
            "target": str(cells["gold"]),
            "arguments": {},
            "resps": [[cells["prediction"]]],
            "filter": name,
        }
        for name in ("strict", "flexible")
        for n, cells in reversed(list(enumerate(rows)))
    ]


def inspect_sample(n, cells, epoch):
    stop = cells.get("stop", "stop")
    reply = {"message": {"content": cells["prediction"]}, "stop_reason": stop}
    return {
        "id": n + 1,
        "epoch": epoch,
        "input": [{"role": "user", "content": cells["question"]}],
        "choices": cells.get("choices"),
        "target": str(cells["gold"]),
        "output": {"choices": [reply]},
        "metadata": cells,
    }


def inspect_log(path, rows, epochs=1, zstandard=False):
    dataset = {"sample_ids": list(range(1, len(rows) + 1))}
    header = {"version": 2, "status": "success", "eval": {"dataset": dataset}}
    samples = [inspect_sample(*item, e + 1) for item in enumerate(rows) for e in range(epochs)]
    if path.suffix == ".json":
        path.write_text(json.dumps(header | {"samples": samples}, indent=2))
        return path
    members = {f"samples/{s['id']}_epoch_{s['epoch']}.json": s for s in reversed(samples)}
    with zipfile.ZipFile(path, "w") as archive:
        for name, value in (members | {"header.json": header}).items():
            content = json.dumps(value).encode()
            archive.writestr(
                name, pyarrow.compress(content, "zstd", True) if zstandard else content
            )
            if zstandard:
                member = archive.getinfo(name)
                member.compress_type = 93
                member.file_size = len(content)
                member.CRC = zlib.crc32(content)
    return path


@pytest.mark.parametrize("kind", ["harness", "json", "eval", "zstandard"])
def test_a_log_compares_as_its_rows_do(kind, tmp_path):
    def log(name, rows):
        if kind == "harness":
            return written(tmp_path / name, harness_log(rows))
        suffix = "json" if kind == "json" else "eval"
        return inspect_log(tmp_path / f"{name}.{suffix}", rows, zstandard=kind == "zstandard")

    worse = [row(n, n > 1, question=asked(n)) for n in range(8)]
    for name, rows in (("worse", worse), ("variants", variants(3))):
        expected = compare(ORIGINALS, rows)
        for a in (log("a", ORIGINALS), ORIGINALS):
            found = compare(a, log(name, rows))
            assert (found.n, found.difference, found.p) == (
                expected.n,
                expected.difference,
                expected.p,
            )
    with pytest.raises(NumevalError, match="not the same problem"):
        compare(log("a", ORIGINALS), log("other", ORIGINALS[::-1]))


def test_epochs_are_grouped_and_cut_off_replies_are_not_right(tmp_path):
    rows = [ORIGINALS[0] | {"stop": "max_tokens", "prediction": "So 1"}, *ORIGINALS[1:]]
    a = inspect_log(tmp_path / "a.eval", ORIGINALS, epochs=3)
    b = inspect_log(tmp_path / "b.eval", rows, epochs=3)
    found = compare(a, b)
    assert (found.n, found.groups, found.difference, found.cut_off_b) == (24, 8, -12.5, 3)
    assert score(b).value == 87.5 and "3 cut off" in str(score(b))


def test_a_target_in_an_inspect_log_is_a_letter(tmp_path):
    cells = {"question": "Which vitamin?", "choices": ["C", "D", "E"], "gold": "C"}
    rows = [cells | {"prediction": f"Option {n}"} for n in (1, 3)]
    scores = score(inspect_log(tmp_path / "a.json", rows), "choice")
    assert [item.right for item in scores] == [False, True]


def test_a_damaged_log_is_one_line(numeval, tmp_path):
    path = inspect_log(tmp_path / "a.eval", ORIGINALS, zstandard=True)
    whole = path.read_bytes()
    for content in (whole[:300], whole[:70] + bytes(20) + whole[90:]):
        path.write_bytes(content)
        status, _, error = numeval("compare", path, path)
        assert status == 2 and "a.eval: not a valid Inspect log" in error
