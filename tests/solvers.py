"""Functions that answer a report's questions: an exact one, and others with one fault each."""

import json
import random
import re
from fractions import Fraction

from numeval_nb import decode, find_numerals
from numeval_nb.numerals.programs import decimal_text


def numbers(question):
    return [Fraction(numeral.value) for numeral in find_numerals(question)]


def _inference(question, said, claimed):
    premise = question.split("\n")[0]
    possible = [said]
    if "more than" in premise:
        possible = [said + 1, 1000]
    elif "less than" in premise:
        possible = [0, said - 1]
    truths = {n > claimed for n in possible}
    return "neutral" if len(truths) > 1 else "entailment" if True in truths else "contradiction"


def _homes(question):
    counts = dict(re.findall(r"(\w+) has (\d+) homes", question))
    named = [int(n) for town, n in counts.items() if town in question.rpartition(". ")[2]]
    return sum(named) or max(map(int, counts.values()))


RULES = {
    r"\d/\d+ plus": lambda a, b, c, d: a / b + c / d,
    r"\d/\d+ of": lambda a, b, c: a / b * c,
    r"% of": lambda a, b: a * b / 100,
    r"rises by": lambda a, b: a + a * b / 100,
    r"falls by": lambda a, b: a - a * b / 100,
    r"How many digits": lambda a: len(str(a)),
    r"then sells": lambda a, b, c: a * b - c,
    r"then buys": lambda a, b, c: a + b * c,
    r"then found": lambda a, b, c: a - b + c,
    r"Subtract": lambda a, b: b - a,
    r"plus|sum of|Add| \+ |found": lambda a, b: a + b,
    r"minus| - |lost": lambda a, b: a - b,
    r"times|product|Multiply| \* |boxes": lambda a, b: a * b,
    r"[Dd]ivide| / ": lambda a, b: a / b,
    r"larger|greater": max,
    r"Repeat|invoice|Write down": lambda a: a,
}


def exact(question):
    """Right on every generated question in plain digits. It reads them, and has no gold answer."""
    if "Premise" in question:
        return _inference(question, *numbers(question))
    if "survey" in question:
        return _homes(question)
    question = re.sub(r"A shop in .*? else\. ", "", question)
    rule = next((rule for cue, rule in RULES.items() if re.search(cue, question)), None)
    try:
        return decimal_text(Fraction(rule(*numbers(question))))
    except TypeError:  # no rule, or a surface form
        return None


def drops_carries(question):
    """Adds the last 12 columns rightly, and the others each by itself."""
    values = numbers(question)
    if len(values) != 2 or exact(question) != str(sum(values)) or max(values) < 10**12:
        return exact(question)
    a, b = map(int, values)
    upper = sum((a // 10**n + b // 10**n) % 10 * 10**n for n in range(12, 101))
    return upper + (a + b) % 10**12


def compares_versions(question):
    decimals = re.findall(r"\d+\.\d+", question)
    if re.search("larger|greater", question) and decimals:
        return max(decimals, key=lambda text: list(map(int, text.split("."))))
    return exact(question)


def uses_every_number(question):
    if aside := re.search(r"sold (\d+)", question):
        return int(exact(question)) - int(aside[1])
    return exact(question)


def noisy(seed, rate=0.05):
    """The exact solver, with slips that have nothing to do with the question."""

    def solver(question):
        return 0 if random.Random(f"{seed}{question}").random() < rate else exact(question)

    return solver


def reads_commas(question):
    """Fails on seven digits in a row, unless they are grouped."""
    return 0 if re.search(r"\d{7}", question) else exact(question)


def slips_in_its_working(question):
    """Plans two steps rightly, and gets every product of long numbers wrong."""
    values = list(map(int, numbers(question)))
    if "firm" not in question:
        return (
            0 if re.search(r"(?:times|\*|product|Multiply).*\d{3}", question) else exact(question)
        )
    if "sells" in question:
        (crates, each, other), sign = values, "-"
    else:
        (other, crates, each), sign = values, "+"
    product = crates * each + 170
    answer = product - other if sign == "-" else product + other
    working = f"{crates} * {each} = {product}. {product} {sign} {other} = {answer}. "
    return f"{working if 'step by step' in question else ''}The answer is {answer}."


def needs_e_digit(question):
    return exact(decode(question, "e-digit")) if " e " in question else 0


def write_gsm8k(folder, count=40):
    """Problems in GSM8K's layout, as its test file in `folder`. Returns their answers."""
    rng = random.Random(0)
    answers = {}
    lines = []
    for _ in range(count):
        a, b = rng.sample(range(13, 59), 2)
        question = f"Ida picks {a} figs, and Bo picks {b} figs. How many figs is that in all?"
        answers[question] = a + b
        solution = f"They pick {a}+{b}=<<{a}+{b}={a + b}>>{a + b} figs.\n#### {a + b}"
        lines.append(json.dumps({"question": question, "answer": solution}))
    (folder / "gsm").mkdir(exist_ok=True)
    (folder / "gsm/gsm8k_test.jsonl").write_text("\n".join(lines))
    return answers


def picks(question):
    """Solves those problems, with any numbers and any distractor."""
    return sum(map(int, re.findall(r"picks (\d+)", question))) or exact(question)
