"""`perturb --fresh` writes a right answer or none, when a number is not what it seems."""

import pytest
from test_fresh import SHOPPING, final, numbers, problem

from numeval_nb import NumevalError, perturb_dataset

EGGS = "A quarter of 80 eggs crack. The rest sell for 20 cents each."
UNWRITTEN = "a number may be the result of an unwritten step"
LISTED = "a number may count things that its question lists"
MISLEADING = {
    "a share": (
        problem(f"{EGGS} How many cents?", "<<80-20=60>>60", "<<60*20=1200>>1200"),
        UNWRITTEN,
    ),
    "a share, and the price in dollars": (
        problem(f"{EGGS} How many dollars?", "<<80-20=60>>60", "<<60*0.20=12>>12"),
        UNWRITTEN,
    ),
    "a share, and a price that does not matter": (
        problem(f"{EGGS} How many are whole?", "<<80-20=60>>60"),
        UNWRITTEN,
    ),
    "a share in an equation": (
        {"question": f"{EGGS} How many cents?", "equation": "(80 - 20) * 20", "answer": 1200},
        UNWRITTEN,
    ),
    "a percentage": (
        problem(
            "Of 60 cups, 25% break. The rest sell at $15 each. How much is that?",
            "<<60-15=45>>45",
            "<<45*15=675>>675",
        ),
        UNWRITTEN,
    ),
    "a multiple": (
        problem(
            "Al has 15 pens and Bo twice as many. A pen costs 30 cents. What did theirs cost?",
            "<<15+30=45>>45",
            "<<45*30=1350>>1350",
        ),
        UNWRITTEN,
    ),
    "a difference": (
        problem(
            "Ida has fifty figs and eats thirty. She sells the rest at $20 each, for how much?",
            "<<20*20=400>>400",
        ),
        UNWRITTEN,
    ),
    "players who are named": (
        problem(
            "A team has 3 players. Ann scored 12 points, Bo scored 20 and Cy scored 40. "
            "What is each player's share?",
            "<<12+20+40=72>>72",
            "<<72/3=24>>24",
        ),
        LISTED,
    ),
    "players who are named in a list": (
        problem("The 3 players are Ann, Bo and Cy. Each pays $14. How much?", "<<3*14=42>>42"),
        LISTED,
    ),
    "a divisor that counts the scores": (
        problem(
            "In 2 weeks Ida played for 80 points and for 90 points. What is her average?",
            "<<(80+90)/2=85>>85",
        ),
        LISTED,
    ),
}


@pytest.mark.parametrize("fresh", [0, 3])
@pytest.mark.parametrize("case", MISLEADING)
def test_a_number_that_only_looks_like_an_operand_drops_its_row(case, fresh):
    row, reason = MISLEADING[case]
    with pytest.raises(NumevalError, match=reason):
        perturb_dataset([row], fresh=fresh)


def test_the_same_step_written_out_is_followed():
    row = problem(
        "A quarter of 80 eggs crack. The rest sell for 30 cents each. How many cents?",
        "<<80/4=20>>20",
        "<<80-20=60>>60",
        "<<60*30=1800>>1800",
    )
    for new in perturb_dataset([row], fresh=0, variants=5).rows:
        eggs, price = numbers(new["question"])
        assert final(new) == eggs * 3 / 4 * price


@pytest.mark.parametrize("fresh", [0, 3])
@pytest.mark.parametrize(
    "heading", ["2. ", "2) ", "(2) ", "**2.** ", "Problem 2: ", "Q2. ", "2.\n"]
)
def test_a_heading_is_no_operand(heading, fresh):
    question = f"{heading}Ida sold 80 figs and Bo sold 90 figs. What is their average?"
    row = problem(question, "<<80+90=170>>170", "<<170/2=85>>85")
    for new in perturb_dataset([row], fresh=fresh, variants=5).rows:
        assert new["question"].startswith(heading)
        assert final(new) == sum(numbers(new["question"])[1:]) / 2


def test_the_steps_of_a_solution_keep_their_numbers():
    row = problem(
        "Ida has 2 bags of 30 figs, and eats 14 figs. How many are left?",
        "1. She has <<2*30=60>>60.",
        "2. That leaves <<60-14=46>>46.",
    )
    for new in perturb_dataset([row], fresh=3, variants=5).rows:
        bags, figs, eaten = numbers(new["question"])
        assert final(new) == bags * figs - eaten and "\n2. That leaves" in new["answer"]


@pytest.mark.parametrize("options", [{"fresh": 3}, {"op": "FACTOR(10)", "inputs": ["question"]}])
@pytest.mark.parametrize(
    "question",
    [
        "Anna ist 35 Jahre alt. Wie alt ist sie in 14 Jahren?",
        "Ana tiene 35 años. ¿Cuántos tendrá en 14 años?",
        "Анне 35 лет. Сколько ей будет через 14 лет?",
        "Ida walks 35 km and 14 km, at 4,5 km an hour. How far is that?",
    ],
)
def test_text_that_the_rules_cannot_read_is_refused(question, options):
    row = {"question": question, "equation": "35 + 14", "answer": 49}
    with pytest.raises(NumevalError, match="not in English|decimal comma"):
        perturb_dataset([row], equation="equation", **options)


@pytest.mark.parametrize(
    "cells",
    [
        {"table": "money|90\nmelons|6"},
        {"table": "<tr><td>90</td><td>6</td></tr>"},
        {"table": "90,6"},
        {"table": {"Item": ["money", "melons"], "Amount": ["$90", "6"]}},
        {"table": [{"item": "money", "amount": 90}]},
        {"table": '[["money", 90], ["melons", 6]]'},
        {"table": {"money": 90, "melons": 6}},
        {"table_money": 90, "table_melons": 6},
    ],
)
def test_a_table_of_the_old_numbers_is_refused(cells):
    with pytest.raises(NumevalError, match="'table.* depends on the text"):
        perturb_dataset([SHOPPING | cells], fresh=3)


def test_a_coincidence_in_another_column_is_kept():
    cells = {"id": 90, "grade": 6, "batch": 6, "source": "test-90-6", "ratings": [6, 5]}
    (new,) = perturb_dataset([SHOPPING | cells], fresh=3).rows
    assert cells.items() <= new.items()
