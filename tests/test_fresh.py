"""Fresh numbers, on problems whose answers are worked out here by other means."""

import json
import re
import subprocess
import sys
from fractions import Fraction

import pytest

from numeval_nb import NumevalError, perturb_dataset
from numeval_nb.data.downloads import FILES
from numeval_nb.files.reading import read_rows


def read(path):
    return [json.loads(line) for line in path.read_text("utf-8").splitlines()]


def numbers(text):
    return [Fraction(n.replace(",", "")) for n in re.findall(r"\d+(?:[,.]\d+)*", text)]


def final(row):
    return numbers(row["answer"])[-1]


def problem(question, *lines):
    answer = re.findall(r"[\d,]*\d", lines[-1])[-1]
    return {"question": question, "answer": "\n".join([*lines, f"#### {answer}"])}


@pytest.fixture
def perturb(numeval, tmp_path):
    def run(rows, *options):
        given = tmp_path / "given.jsonl"
        given.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
        out = tmp_path / "out.jsonl"
        out.unlink(missing_ok=True)
        status, _, error = numeval("perturb", given, "--out", out, *options)
        assert status == 0, error
        return read(out)

    return run


SHOPPING = problem(
    "Ida has $90 and buys 6 melons at $4.50 each. How much has she left?",
    "The melons cost 6 x $4.50 = $<<6*4.5=27>>27.",
    "That leaves $90 - $27 = $63.",
)
SOLVED = {
    "a step in prose": (SHOPPING, lambda money, count, price: money - count * price),
    "a percentage": (
        problem(
            "Of 1,200 seeds, 15% fail. The rest go in 6 beds. How many go in a bed?",
            "<<1200*.85=1020>>1,020 grow.",
            "A bed gets <<1020/6=170>>170.",
        ),
        lambda seeds, failing, beds: seeds * (100 - failing) / 100 / beds,
    ),
    "a number that is also a constant": (
        problem(
            "Ida reads 7 pages a day for a week, then 30 pages. How many is that?",
            "<<7*7=49>>49",
            "<<49+30=79>>79",
        ),
        lambda daily, more: daily * 7 + more,
    ),
    "a number that is also a count of people": (
        problem(
            "Al, Bo and Cy each buy 3 pens and 20 clips. How many things is that?",
            "<<3+20=23>>23",
            "<<23*3=69>>69",
        ),
        lambda pens, clips: 3 * (pens + clips),
    ),
    "a result that is also given": (
        problem(
            "Ida has 3 bags of 20 figs, and 5 bags of 4 plums. How many fruits has she?",
            "She has 3 * 20 = <<3*20=60>>60 figs.",
            "She has 5 * 4 = <<5*4=20>>20 plums.",
            "In all 60 + 20 = <<60+20=80>>80.",
        ),
        lambda a, figs, b, plums: a * figs + b * plums,
    ),
}


@pytest.mark.parametrize("fresh", [0, 3])
@pytest.mark.parametrize("case", SOLVED)
def test_new_answers_are_right(perturb, case, fresh):
    given, solve = SOLVED[case]
    rows = perturb([given], "--fresh", fresh, "--variants", 5)
    assert [row["variant"] for row in rows] == list(range(5))
    assert len({row["question"] for row in rows}) == 5
    for row in rows:
        new = numbers(row["question"])
        assert final(row) == solve(*new) != final(given)
        assert final(row) > 0 and final(row).denominator == 1
        pairs = zip(new, numbers(given["question"]), strict=True)
        growth = {len(str(int(a))) - len(str(int(b))) for a, b in pairs}
        assert fresh in growth and growth <= {0, fresh}


def test_a_rewritten_solution_can_be_perturbed_again(perturb):
    first = perturb([SHOPPING], "--fresh", 2, "--variants", 5)
    for row in perturb(first, "--fresh", 0):
        money, count, price = numbers(row["question"])
        assert final(row) == money - count * price


def test_ages_times_and_spellings_stay(perturb):
    given = problem(
        "At 9:30 Ida, who is 14 years old, has 2,500 stamps and sells 40 stamps. How many stay?",
        "<<2500-40=2460>>2,460",
    )
    (row,) = perturb([given], "--fresh", 3)
    assert re.match(r"At 9:30 Ida, who is 14 .* \d,\d{3},\d{3} .* \d{5} stamps", row["question"])


@pytest.mark.parametrize(
    "question",
    [
        "A book is 29 mm thick. How thick are 14 books?",
        "A book costs $29. What do 14 books cost?",
        "Each roll is broken into 29 pieces. How many come from 14 rolls?",
        "Ida packs 29 ripe figs per box. How many fill 14 boxes?",
    ],
)
def test_the_count_grows_and_not_what_one_thing_has(perturb, question):
    for row in perturb([problem(question, "<<29*14=406>>406")], "--fresh", 3, "--variants", 3):
        each, count = numbers(row["question"])
        assert each == 29 and count > 10_000


def test_a_plausible_price_gains_one_digit_at_most():
    given = [problem("A hat costs $12 and a scarf costs $20. What do both cost?", "12+20=32")]
    assert final(perturb_dataset(given, fresh=2).rows[0]) > 1000
    assert final(perturb_dataset(given, fresh=1, plausible=True).rows[0]) > 100
    with pytest.raises(NumevalError, match="none of its numbers can grow"):
        perturb_dataset(given, fresh=2, plausible=True)


@pytest.mark.parametrize(
    "question, who",
    [
        ("Ida has 30 figs. She eats 14. How many are left?", "Ida"),
        ("Bo left. Mrs. Lee has 30 figs and eats 14. How many has she left?", "Mrs. Lee"),
        ("Twelve birds see 30 figs. Twelve birds eat 14. How many are left?", "Someone"),
        ("Baskets hold 30 figs, and 14 rot. Nobody sees him. How many are left?", "Someone"),
    ],
)
def test_a_distractor_is_about_the_same_people_and_things(question, who):
    for row in perturb_dataset([problem(question, "30-14=16")], distract=True, variants=6):
        story, _, asked = question.rpartition(". ")
        added = row["question"].removeprefix(f"{story}. ").removesuffix(asked)
        assert added.startswith(f"{who} ") and re.search(r"\d (figs|birds)", added)


def test_dropped_rows_are_listed_with_reasons(perturb, tmp_path):
    question = "Ida has 30 figs and eats 14. How many are left?"
    rows = [
        problem(question, "Let x be the rest.", "<<30-14=16>>16"),
        problem(question, "<<30-14=17>>17"),
        SHOPPING,
        problem(question, "<<25-9=16>>16"),
        problem(question, "<<30-__import__(14)=16>>16"),
        problem("Ida is 30 years old. How old was she 14 years ago?", "<<30-14=16>>16"),
        problem("Which is more, 5 rows of 9 or 6 rows of 8?", "<<5*9=45>>45", "<<6*8=48>>48"),
    ]
    why = tmp_path / "why.jsonl"
    kept = tmp_path / "kept.jsonl"
    (row,) = perturb(rows, "--fresh", 3, "--dropped", why, "--originals", kept)
    assert row["source_row"] == 2 and read(kept) == [SHOPPING | {"source_row": 2}]
    reasons = {row["source_row"]: row["reason"].split()[-1] for row in read(why)}
    assert reasons == {0: "algebra", 1: "read", 3: "traced", 4: "read", 5: "grow", 6: "results"}


def test_a_problems_numbers_depend_only_on_the_seed(perturb):
    other = SOLVED["a percentage"][0]
    alone = perturb([SHOPPING], "--fresh", 3)[0]["question"]
    assert perturb([other, SHOPPING], "--fresh", 3, "--variants", 2)[2]["question"] == alone
    assert perturb([SHOPPING], "--fresh", 3, "--seed", 1)[0]["question"] != alone


@pytest.mark.parametrize("options", [(), ("--fresh", 3)])
def test_a_distractor_adds_one_number_and_keeps_the_answer(perturb, options):
    plain = perturb([SHOPPING], *options)[0] if options else SHOPPING
    (row,) = perturb([SHOPPING], *options, "--distract")
    *kept, added = numbers(row["question"])
    assert kept == numbers(plain["question"]) and row["answer"] == plain["answer"]
    assert added not in numbers(row["answer"])


def test_an_equation_column_is_rewritten(perturb):
    given = {
        "Body": "Ida has 30 figs and 8 plums. If she sells 12 figs",
        "Question": "How many more than 5 figs are left?",
        "Equation": "( ( 30.0 - 12.0 ) - 5.0 )",
        "Answer": 13.0,
    }
    for row in perturb([given], "--fresh", 3, "--variants", 5):
        figs, plums, sold, least = numbers(f"{row['Body']} {row['Question']}")
        assert figs > sold > plums > least > 1000
        assert numbers(row["Equation"]) == [figs, sold, least]
        assert row["Answer"] == figs - sold - least > 0


def test_a_copy_of_the_question_follows_it(perturb):
    (row,) = perturb(
        [SHOPPING | {"asked": f"Q: {SHOPPING['question']}"}], "--fresh", 1, "--distract"
    )
    assert row["asked"] == f"Q: {row['question']}"


@pytest.mark.parametrize(
    "options, cause",
    [
        ("--fresh -1", "from 0 to 100"),
        ("--fresh 1 --variants 0", "1 or more"),
        ("--fresh 1 --factor 10", "take no --factor"),
        ("--factor 10 --variants 2", "need --fresh"),
        ("--fresh 1", "no row could be kept"),
    ],
)
def test_bad_input_writes_nothing(numeval, tmp_path, options, cause):
    given = tmp_path / "given.jsonl"
    given.write_text('{"question": "What is 3 and 4?", "answer": "7"}')
    status, _, error = numeval("perturb", given, "--out", tmp_path / "out.jsonl", *options.split())
    assert status == 2 and cause in error
    assert list(tmp_path.iterdir()) == [given]


def test_another_process_writes_the_same_file_without_torch(perturb, tmp_path):
    rows = perturb([given for given, _ in SOLVED.values()], "--fresh", 3, "--variants", 3)
    script = (
        "import sys; from numeval_nb.cli import main; "
        "main('perturb given.jsonl --fresh 3 --variants 3 --out again.jsonl'.split()); "
        "sys.exit('torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert read(tmp_path / "again.jsonl") == rows


def test_gsm8k_is_a_pinned_source(benchmarks):
    for split, size in (("train", 7473), ("test", 1319)):
        assert len(read_rows(FILES[f"gsm8k-{split}"].verified(benchmarks), ["question"])) == size


@pytest.mark.parametrize("fresh", [0, 3])
def test_most_of_svamp_is_kept(numeval, benchmarks, tmp_path, fresh):
    svamp = FILES["svamp-json"].verified(benchmarks)
    _, out, _ = numeval("perturb", svamp, "--fresh", fresh, "--out", tmp_path / "a.json", "--json")
    assert json.loads(out)["kept"] >= 900


def review(root):
    return json.loads((root / "book/results/fresh/review.json").read_text("utf-8"))["samples"]


@pytest.mark.parametrize("sample, at_least", [(0, 800), (1, 800), (2, 400), (3, 1100)])
def test_the_labelled_answers_are_those_of_the_code(benchmarks, root, sample, at_least):
    labelled = review(root)[sample]
    gsm8k = FILES["gsm8k-test"].verified(benchmarks)
    others = [FILES[name].verified(benchmarks) for name in labelled.get("solutions", [])]
    plausible = labelled.get("plausible", False)
    rows = perturb_dataset(
        gsm8k, fresh=labelled["fresh"], plausible=plausible, solutions=others
    ).rows
    assert len(rows) == labelled["kept"] >= at_least
    answers = {(row["source_row"], row["answer"].split("#### ")[1]) for row in rows}
    assert {(item["row"], item["answer"]) for item in labelled["items"]} <= answers
    assert sum(item["right"] for item in labelled["items"]) >= 0.96 * len(labelled["items"])
    given = read_rows(gsm8k, ["answer"])
    for row in rows:
        old = Fraction(given[row["source_row"]].text("answer").split("#### ")[1].replace(",", ""))
        new = Fraction(row["answer"].split("#### ")[1].replace(",", ""))
        assert new != old and new.denominator == 1 and new * old > 0


def test_the_manual_repeats_how_many_are_kept(root):
    manual = (root / "book/manual/perturb.md").read_text("utf-8")
    for sample in review(root)[:4]:
        right = sum(item["right"] for item in sample["items"])
        assert f"| {sample['kept']:,} of 1,319 | {right} of {len(sample['items'])}" in manual
