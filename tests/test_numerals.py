import json
import re
from decimal import Decimal
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from numeval_nb import FORMS, NumevalError, decode, encode, find_numerals

LINES = (Path(__file__).parent / "cases" / "numerals.jsonl").read_text("utf-8").split("\n")
CASES = [json.loads(line) for line in LINES if line]
REVERSIBLE = [form for form in FORMS if form != "mask"]


def values(text):
    return [numeral.value for numeral in find_numerals(text)]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["why"])
def test_case(case):
    found = find_numerals(case["text"])
    expected = [(numeral["text"], Decimal(numeral["value"])) for numeral in case["numerals"]]
    assert [(numeral.text, numeral.value) for numeral in found] == expected
    assert all(case["text"][n.start : n.end] == n.text for n in found)


@pytest.mark.parametrize("form", REVERSIBLE)
def test_cases_survive_a_round_trip(form):
    for text in (case["text"] for case in CASES):
        if "scientific" not in form or all(abs(value) < 10**11 for value in values(text)):
            assert values(decode(encode(text, form), form)) == values(text), text


def numerals(most_digits):
    whole = st.integers(0, 99) | st.integers(0, 10 ** (most_digits - 4) - 1)
    written = st.builds(format, whole, st.sampled_from(["d", ",", "03d"]))
    fraction = st.text("0123456789", min_size=1, max_size=4).map(".".__add__)
    ending = st.just("") | fraction | st.sampled_from(["e3", "E-2"])
    body = st.builds(str.__add__, written, ending) | fraction
    return st.builds(str.__add__, st.sampled_from(["", "", "-", "+", "−"]), body)


GAPS = [" ", "  ", ", ", " , ", ". ", " . ", " - ", " e ", " E + ", "\n", "% ", "kg ", " and "]
GAPS += [" (", ") ", "/", ":", "–", " $", " H1N1 ", " v1.2.3 ", " km² ", " - - ", " x "]


@pytest.mark.parametrize("form", REVERSIBLE)
@settings(max_examples=300)
@given(data=st.data())
def test_decoding_keeps_every_value(form, data):
    numeral = numerals(8 if "scientific" in form else 40)  # " 000" may add three digits
    pieces = data.draw(st.lists(st.tuples(st.sampled_from(GAPS), numeral), max_size=6))
    text = "".join(gap + written for gap, written in pieces) + data.draw(st.sampled_from(GAPS))
    assert values(decode(encode(text, form), form)) == values(text)


@given(st.integers(-(10**11) + 1, 10**11 - 1), st.integers(0, 8))
def test_scientific_is_the_c_format(digits, places):
    value = Decimal(digits).scaleb(-places)
    assert encode(f"{value:f}", "scientific") == f"{float(value):.10E}"


@given(st.text("0123456789 ,.-+eEx３a\n", max_size=30), st.sampled_from(REVERSIBLE))
def test_any_text_can_be_decoded_and_keeps_its_letters(text, form):
    try:
        assert decode(encode(text, form), form).count("a") == decode(text, form).count("a")
    except NumevalError as error:
        assert "exponent" in str(error)


def test_the_manual_shows_what_each_form_writes(root):
    page = (root / "book" / "manual" / "numerals.md").read_text("utf-8")
    shown = dict(re.findall(r"^\| `([\w-]+)` \| `(.+)` \|$", page, re.MULTILINE))
    assert shown == {form: encode("-1,203.5", form) for form in FORMS}


def test_mask_cannot_be_decoded():
    with pytest.raises(NumevalError, match="keeps no digits"):
        decode("[Num]", "mask")
