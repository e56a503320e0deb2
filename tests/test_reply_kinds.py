"""Replies in other languages, with an echoed prompt, or that stop short."""

import subprocess
import sys
from decimal import Decimal

import pytest

from numeval_nb import extract_number, number_match, score

COACH = "A coach orders 3 bottles for each of 15 players. He has 30 bottles. How many more?"
FERRY = "A ferry takes 8 hours, and the train back half as long. How long is the round trip?"
SHELF = "A shelf holds 8 rows of 6 tins. How many tins is that?"
CUPS = "Two cups hold 3 pens each. How many pens?"

KINDS = {
    "decimal comma": [
        (None, "Ein Heft kostet 2,75 Euro.", "2.75"),
        (None, "Respuesta: $9.675,00", 9675),
        (None, "Ответ: 0,125", "0.125"),
        (None, r"Also ist es $\boxed{2{,}75}$", "2.75"),
        (None, "Die Antwort lautet 46.000 Euro.", 46000),
        (None, "Jedes kostet 2,50 Euro. Das sind 2.350 Euro.", 2350),
        (None, "Cada uno cuesta $15,00. En total son $7,425.", 7425),
        (None, "Speed: 9.000", 9),
        (None, "答案是3.000", 3),
        (None, "For x = 1,2 the total is 1,200.", 1200),
        (None, r"\boxed{(3,4)}", None),
    ],
    "groups": [
        (None, "La réponse est 3 745 euros.", 3745),
        (None, "Ответ: 1 257 500.", 1257500),
        (None, "Cela fait 3 745,50 €.", "3745.5"),
        (None, "The answer is 3 745.", 3745),
        (None, "Es kostet 2'500 Franken.", 2500),
        ("How many bottles of 500 ml?", "Answer: 2 500 ml bottles", 2),
    ],
    "scale words": [
        (None, "所以这辆车的价格是13万元。", 130000),
        (None, "Answer: -5万2,001ドル", -52001),
        (None, "答案：1.2亿", 120_000_000),
        (None, "정답: 3만 원", 30000),
        (None, "Es sind 2,5 Millionen Euro.", 2_500_000),
        (None, "Answer: 3 millones", 3_000_000),
        (None, "Il y a 4 milliards de cellules.", 4_000_000_000),
        (None, "Ответ: 46 тыс. рублей", 46000),
        (None, "उत्तर: 5 लाख", 500_000),
        (None, "一共是5千克。", 5),
        (None, "Cevap: 5 bin lira", 5000),
        (None, "Son 3 millas.", 3),
        ("这辆车多少万元？", "13万元", 13),
    ],
    "a result that is also given": [
        (
            COACH,
            "He needs 3 * 15 = 45 bottles.\nTo reach 45 bottles, he must buy 45 - 30 = 15 bottles.",
            15,
        ),
        (COACH, "Answer: of the 45 bottles he lacks 45 - 30 = 15 bottles", 15),
        (COACH, "He buys 20 bottles for the 15 players.", 20),
    ],
    "steps put as questions": [
        (
            FERRY,
            "1. How long is the ferry?\nIt takes 8 hours.\n\n2. And both?\nIt takes 12 hours.",
            12,
        ),
        (FERRY, "1. How long is the train?\nAnswer: 4\n2. How long are both?\nAnswer: 12", 12),
        (FERRY, "1. Halve the time: it is 4 hours.\n2. Add them: it is 12 hours.", 12),
        (None, "1. That is what is left of the 9.", 1),
    ],
    "stops short": [
        (None, "There are 3 * 2 = 6 orders.\n\nBut that counts some twice, so we have to", None),
        (None, "There are 3 * 2 = 6 orders. But some are alike, and we must subtract", None),
        (None, "There are 6 orders. Without repeats there are 6 /", None),
        (None, "Add them: 2 + 3 = 5\nSo the answer is", None),
        (None, "The total is 18.\n\nHave a nice day", 18),
        (None, "The answer is 6. To see why, we have to", 6),
        (None, "6\n\nTo see why, we have to", 6),
        (None, "There are 3 * 2 = 6 orders. Let me know if you need more", 6),
        (None, "She buys 2. That costs 9 $", 9),
    ],
    "answers in another language": [
        (None, "Es sind 5 * 14 = 70.\n\nAnswer: Das lässt sich nicht bestimmen.", None),
        (None, "Son 5 * 14 = 70.\nRespuesta: faltan datos.", None),
        (None, "一共有70朵。\n无法确定剩下多少。", None),
        (None, "Ответ: 14. Джин заполнит пакеты из 28 леденцов.", 14),
    ],
    "LaTeX without braces": [
        (None, rf"\boxed{{{box}}}", "0.04")
        for box in (r"\frac1{25}", r"\dfrac 1 {25}", r"\frac{0.2}5", r"1 \over 25")
    ],
    "echo": [
        (
            SHELF,
            f"Question: {CUPS}\nAnswer: 6\n#### 6\n\nQuestion: {SHELF}\nAnswer: 48\n#### 48",
            48,
        ),
        (
            SHELF,
            f"Solve in 2 steps.\n\nQ: {CUPS}\nA: 6\n\nQ: {SHELF}\nA: 48\n\nQ: {CUPS}\nA: 6",
            48,
        ),
        (SHELF, f"{CUPS}\nThe answer is 6.\n\n{SHELF}\nIt is 48.", 48),
        (SHELF, f"user\n{CUPS}\nassistant\n\\boxed{{6}}\nuser\n{SHELF}\nassistant\n48", 48),
        (SHELF, f"Q: {CUPS}\nAnswer: 6\n\nQ: {SHELF.replace('. ', '.  ')}\nAnswer: 48", 48),
        (SHELF, f"Q: {CUPS}\nAnswer: 6\n\nQ: {SHELF}\nAnswer:", None),
        (f"Q: {CUPS}\nAnswer: 6\n\nQ: {SHELF}", f"Q: {CUPS}\nAnswer: 6\n\nQ: {SHELF} 48", 48),
        (SHELF, f"48\n\nQ: {CUPS}\nAnswer: 6\n\nQ: {SHELF}\nAnswer: 50", 48),
        (SHELF, f"Q: {SHELF}\nAnswer: 48\n\nQ: {SHELF}\nAnswer: 50", 48),
    ],
}


@pytest.mark.parametrize(
    ("question", "reply", "expected"),
    [pytest.param(*case, id=kind) for kind, cases in KINDS.items() for case in cases],
)
def test_the_number_in_a_reply(question, reply, expected):
    assert extract_number(reply, question) == (expected and Decimal(expected))


def test_a_gold_answer_in_these_spellings():
    assert number_match("130,000", "13万") and not number_match("13", "13万")
    assert number_match("13万元", "130000", "这辆车多少万元？")
    assert number_match("0.04", r"\frac1{25}")


def test_a_floats_error_is_forgiven_in_a_reply():
    assert number_match(f"Answer: {1 / 7}", r"\frac{1}{7}") and number_match(str(0.1 + 0.2), "0.3")
    assert not number_match("0.142857", "1/7") and not number_match("0.3000000000001", "0.3")
    assert not number_match("12345678901234568", "12345678901234567")


def test_english_replies_load_no_locale():
    script = (
        "import sys; from numeval_nb import number_match as match; "
        "assert match('30 millipedes, 2 miles, so 5 million', 5e6) and match('18 dollars', 18); "
        "sys.exit('babel' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("metric", ["number", "choice", "drop"])
def test_score_leaves_out_an_echoed_prompt(metric):
    reply = f"Question: {CUPS}\nAnswer: 6\n\nQuestion: {SHELF}\nAnswer: 48"
    rows = [{"question": SHELF, "prediction": reply, "gold": "48", "choices": ["6", "48"]}]
    assert score(rows, metric=metric).value == 100
