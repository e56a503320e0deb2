import gzip
import json
import re
from decimal import Decimal
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mock_endpoint import GENERATED

from numeval_nb import drop_score, extract_choice, extract_number, number_match
from numeval_nb.scoring.replies.extract import gold_number


def rows_of(path):
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as file:
        return list(map(json.loads, file))


def write_rows(path, rows):
    path.write_text("\n".join(map(json.dumps, rows)))
    return path


def scored(numeval, path, metric):
    status, printed, error = numeval("score", path, "--metric", metric, "--json")
    assert status == 0, error
    return json.loads(printed)


CASES = rows_of(Path(__file__).parent / "cases" / "replies.jsonl")


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["kind"])
def test_case(case, numeval, tmp_path):
    assert number_match(case["reply"], case["gold"]) == case["right"]
    row = {"prediction": case["reply"], "gold": case["gold"]}
    score = scored(numeval, write_rows(tmp_path / "one.jsonl", [row]), "number")
    assert score["value"] == 100 * case["right"]


LARGER = "Which is larger, 100 or 106?"
SUM = "What is 345 plus 278?"
SCORES = "Alder scored 341 and Holt scored 278. What did Alder score?"


@pytest.mark.parametrize(
    ("question", "reply", "expected"),
    [
        ("How much more do 3 loaves cost?", "Answer: 3 loaves cost $4 more", 4),
        (None, "Answer: 3 loaves cost $4 more", 4),
        (None, "106 is larger than 100", 106),
        (LARGER, "100 is smaller than 106.", 106),
        (LARGER, "100 is not larger than 106.", 106),
        (LARGER, "106 is larger by 6.", 106),
        (LARGER, "Since 6 > 0, 106 is larger.", 106),
        (LARGER, "106 is larger than 100. It has 6 ones, and 100 has 0.", 106),
        (LARGER, "100 is larger than 106.", 100),
        (LARGER, "Both 100 and 106", None),
        (SUM, "623 is the sum of 345 and 278.", 623),
        (SUM, "345 + 278 = 623. You can verify: 623 − 278 = 345", 623),
        (SUM, "345 + 278 = 613. Wait, that is wrong. It is 623.", 623),
        (SUM, "The sum is **623**.\n\n**Explanation:** 300 + 200 = 500, 45 + 78 = 123.", 623),
        (SUM, "623\n\nHere is how: 5 + 8 = 13, so carry 1.", 623),
        (SUM, "  345\n+ 278\n-----\n  623", 623),
        (SUM, "345 plus 278", None),
        (SUM, "It is **345** at first. Adding gives 345 + 278 = 623.", 623),
        ("What is 84 divided by 12?", "84/12", None),
        (SCORES, "Alder scored 341, while Holt scored 278.", 341),
        (SCORES, "Alder scored 341 points, 63 more than Holt.", 341),
        ("How many digits does 4821 have?", "4821 has four digits.", 4),
        ("How many more figs than nuts?", "Answer: He has 22 figs, so 20 more than nuts", 20),
        ("How many orchids did she cut?", "Answer: She cut 2 roses and 19 orchids.", 19),
        ("Tom has 5 and eats 2. How many remain?", "Question: How many remain?\n5 - 2 = 3", 3),
        (None, "The answer is 12 because 5 + 7 = 12, and 12 - 7 = 5.", 12),
        (None, "The answer is 5. Wait, that is wrong: it is 7.", 7),
        (None, "The answer is between 12 and 14.", None),
        (None, "There were 5 at first. The rest cannot be determined.", None),
        (None, '{"answer": null, "steps": 3}', None),
        (None, '{"value": 5, "confidence": 0.9}', 5),
        (None, r"\boxed{x = -\frac{1}{2}}", "-0.5"),
        (None, r"\boxed{2.5} million", 2_500_000),
        (None, '{"answer": 12, "steps": [{"answer": 3}, {"answer": 9}]}', 12),
        (None, '{"answer": 3}\nOr rather:\n{"answer": 9}', 9),
        (None, "The total is 58.\n\nLet me know if you'd like 2 more examples!", 58),
        (None, "It is 58. I hope this helps! I'm 100% sure.", 58),
        (None, "42\n### Instruction:\nAdd 3 and 4\n### Response:\n7", 42),
        (None, "Somewhere from 10 to 20.", None),
        (None, "It rose from 10 to 20.", 20),
        (None, "It made $2.5M.", 2_500_000),
        (None, "Answer: £40k", 40_000),
        (None, "5k", 5000),
        (None, "The answer is 2.5K.", 2500),
        (None, "About **5k** people came.", 5000),
        (None, "That is a 5k increase.", 5000),
        (None, r"$\boxed{5\,\text{k}}$", 5000),
        (None, "3M", 3_000_000),
        (None, "It is 1.2bn.", 1_200_000_000),
        (None, "It cost £5m.", 5_000_000),
        (None, "5k or 6k", None),
        (None, "5kg", 5),
        (None, "5 km", 5),
        (None, "5m", 5),
        (None, "It is a 5K race.", 5),
        (None, "She finished the 5K.", 5),
        (None, "She ran a 5K race in 30 minutes.", 30),
        (None, "The temperature is 300K.", 300),
        ("How hot is it, in kelvins?", "300K", 300),
        ("How many came, in thousands?", "5k", 5),
        (None, "答案是－１，２００．５。", "-1200.5"),
        ("How much did it make, in millions?", "It made $2.5M.", "2.5"),
        (None, r"\boxed{90^{\circ}}", 90),
    ],
)
def test_the_number_in_a_reply(question, reply, expected):
    assert extract_number(reply, question=question) == (expected and Decimal(expected))


@pytest.mark.parametrize(
    "box",
    r"\pm 11;x > 5;5!;x-3;3+4i;(3, 4);\sqrt[3]{8};\binom{5}{2};\frac{\pi}{2};0.\overline{3};"
    r"\text{None};12} or \boxed{13;3 \text{ hours and } 45 \text{ minutes}".split(";"),
)
def test_a_box_that_holds_no_one_number_earns_nothing(box):
    assert extract_number(f"There are 3 cases, so \\boxed{{{box}}}.") is None


STYLES = [
    "{answer}",
    "<think>The answer is {other}.</think>\n\n{answer}",
    "[THINK]\\boxed{{{other}}}[/THINK]The answer is {answer}.",
    "So it is $\\boxed{{{answer}}}$, and not {other}.",
    '{{"answer": "{answer}", "why": "{other} does not fit"}}',
    "<answer>{answer}</answer>\nA common slip gives {other}.",
    "**{answer}**\n\nA common slip gives {other}.",
    "The result is **{answer}**. I ruled out {other}, then checked it again.",
    "Answer: {answer}\n\nQuestion: And the next?\nAnswer: {other}",
]


@pytest.mark.parametrize("style", STYLES)
def test_one_reader_serves_numbers_choices_and_spans(style):
    for question in (question for question in GENERATED if question.round < 4):
        if not question.choices:
            reply = style.format(answer=question.gold, other=7777)
            assert number_match(reply, question.gold, question.text), (question.text, reply)
            assert not number_match(reply, 7777, question.text)
    for answer, other in [("B", "A"), ("green", "red")]:
        assert extract_choice(style.format(answer=answer, other=other), ["red", "green"]) == "green"
    for official in (False, True):
        reply = style.format(answer="Jo Kim", other="Bo Lee")
        assert drop_score(reply, "Jo Kim", official) == (1, 1)
        assert drop_score(reply, "Bo Lee", official) == (0, 0)


def test_a_reply_that_never_stops_thinking_has_no_answer():
    assert extract_choice("<think>The answer is B", ["red", "green"]) is None
    assert drop_score("<think>Kim", "Kim") == (0, 0)


@pytest.mark.parametrize(
    ("gold", "reply"),
    [
        ("1/2", "0.5"),
        (r"\frac{3}{4}", "3/4"),
        ("1/3", r"\boxed{\dfrac{2}{6}}"),
        ("2 1/2 hours", "2.5"),
        ("$2.5 million", "2,500,000"),
        ("$2.5M", "2.5 million"),
        ("48 m²", "48"),
        ("5k", "5,000"),
        ("１，２００", "1200"),
        ("－１．５", "-1.5"),
        ("５０％", "50"),
        ("￥５００", "５００円"),
        ("１／２", "0.5"),
        ("١٨", "18"),
        ("१८", "१८"),
        ("She makes 9 * 2 = $<<9*2=18>>18.\n#### 18", "18"),
        (3244047.0999999996, "3244047.1"),
    ],
)
def test_a_gold_answer_in_another_spelling(gold, reply):
    assert number_match(reply, gold)
    assert not number_match("3244047", gold) and not number_match("0.333", gold)


def test_a_question_may_ask_for_millions():
    question = "How many people live there, in millions?"
    assert number_match("2.5 million", "2.5", question)
    assert number_match("2.5 million", "2500000", question)


PIECES = r"""\boxed{ \frac{ } { 1 0 2/3 10^ 1e999 - − $ ** #### <think> </think> <answer> "answer":
    " [ ] ( ) = or . , Answer: Q: ½ ² million A \ ⟦ ⟫ \ud800 two is larger than :00""".split()
TEXTS = st.lists(st.sampled_from([*PIECES, " ", "\n"]), max_size=14).map("".join)


@settings(max_examples=300)
@given(TEXTS, TEXTS)
def test_no_text_breaks_a_reader(reply, question):
    for value in (extract_number(reply, question), gold_number(reply)):
        assert value is None or value.is_finite()
    assert extract_choice(reply, ["1", "two"]) in (None, "1", "two")
    assert 0 <= drop_score(reply, "two").f1 <= 1


@pytest.mark.parametrize(
    ("content", "percent"),
    [
        ("prediction,gold\n(A),A\nB.,B\n**C**,C\nThe answer is (D),D", 100),
        ("prediction,gold\nA,(A)\nIt is a B,(B)\nB or E,(B)\nA,(B)", 50),
        ("prediction,gold,choices\ncat,B,dog|cat\n(A),A,dog|cat\nB,(b),dog|cat\nB,A,dog|cat", 75),
        ('prediction,gold,choices\nup,A,"[""A) up"", ""B) down""]"', 100),
        ("prediction,gold\nI think C. A is in France.,C\nA,A", 100),
        ("prediction,gold,option_a,option_b\ncat,B,dog,cat\nA,dog,dog,cat", 100),
        ("prediction,gold,A,B,C\nB,cat,dog,cat,\nhen,A,dog,cat,hen", 50),
        ("prediction,gold,a,b\nyes,yes,3,4\nno,no,4,3", 100),
        ("prediction,gold,choices\nA,0,dog|cat\ncat,1,dog|cat", 100),
    ],
)
def test_score_reads_lettered_choices(content, percent, numeval, tmp_path):
    (tmp_path / "outputs.csv").write_text(content)
    assert scored(numeval, tmp_path / "outputs.csv", "choice")["value"] == percent


def test_score_uses_the_question_of_a_file_or_a_log(numeval, tmp_path):
    reply = "100 is smaller than 106."
    log = {"target": "106", "resps": [[reply]], "arguments": {"0": {"arg_0": f"Hi\n\n{LARGER}"}}}
    for row in [
        {"question": LARGER, "prediction": reply, "gold": 106},
        {"prompt": LARGER, "input": "", "prediction": reply, "gold": 106},
        log | {"doc": {"question": LARGER}},
        log | {"doc": {}},
    ]:
        assert scored(numeval, write_rows(tmp_path / "a.jsonl", [row]), "number")["value"] == 100


def test_score_reads_drop_answers_out_of_replies(numeval, tmp_path):
    rows = [
        {"prediction": "[THINK]Bo?[/THINK]Answer: Kim", "gold": "Kim"},
        {"prediction": '<think>Bo?</think>["Kim", "Li"]', "gold": ["Li", "Kim"]},
        {"prediction": "<think>Kim", "gold": "Kim"},
        {"prediction": "<think>Kim</think>Bo", "gold": "Kim"},
    ]
    score = scored(numeval, write_rows(tmp_path / "a.jsonl", rows), "drop")
    assert (score["value"], score["unparsable"]) == (50, 1)


def needed(path):
    if not path.exists():
        pytest.skip(f"the data folder has no {path.name}")
    return path


def test_a_perfect_model_gets_all_of_gsm8k(benchmarks, numeval, tmp_path):
    rows = rows_of(needed(benchmarks / "gsm" / "gsm8k_test.jsonl.gz"))
    for reply in (str, lambda solution: f"The answer is {solution.split()[-1]}."):
        outputs = [row | {"prediction": reply(row["answer"])} for row in rows]
        score = scored(numeval, write_rows(tmp_path / "gsm8k.jsonl", outputs), "number")
        assert (score["value"], score["n"]) == (100, 1319)


def test_the_manual_has_our_figures_on_real_replies(benchmarks, root):
    manual = (root / "book" / "manual" / "answers.md").read_text("utf-8")
    table = re.findall(r"(?m)^\| `([\w.-]+)` \| ([\d,]+) \| ([\d.]+) \| [\d.]+ \|$", manual)
    assert len(table) == 10
    for name, count, percent in table:
        rows = rows_of(needed(benchmarks / "replies" / f"{name}.jsonl.gz"))
        right = sum(number_match(row["reply"], row["gold"], row["question"]) for row in rows)
        assert (f"{len(rows):,}", f"{100 * right / len(rows):.1f}") == (count, percent), name
