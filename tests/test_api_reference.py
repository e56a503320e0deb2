"""The manual's API reference: its entries, their links and their examples."""

import doctest
import pkgutil
import re
from pathlib import Path

import pytest

import numeval_nb
from numeval_nb.engine.untrained import untrained_encoder
from numeval_nb.models.mamet.prompts import ExpertConfig
from numeval_nb.models.system_folder import Member, save_system

PAGE = (Path(__file__).parent.parent / "book" / "manual" / "api.md").read_text("utf-8")
_, *PIECES = re.split(r"^\.\. (?:auto\w+|data):: (\S+)$", PAGE, flags=re.MULTILINE)
ENTRIES = dict(zip(PIECES[::2], PIECES[1::2], strict=True))


def test_every_public_name_has_an_entry():
    assert set(numeval_nb.__all__) <= ENTRIES.keys()


@pytest.mark.parametrize("name", ENTRIES)
def test_an_entry_has_an_example_and_links_to_its_notebook(name):
    assert "```pycon\n>>> " in ENTRIES[name]
    (notebook,) = re.findall(r"Notebook: \[\]\(\.\./library/(.+)\)", ENTRIES[name])
    module = "numeval_nb." + notebook.replace("/", ".")
    defined = pkgutil.resolve_name(f"{module}:{name.rpartition('.')[2]}")
    assert getattr(defined, "__module__", module) == module


def test_the_examples_print_what_the_page_shows(tiny, tmp_path, monkeypatch):
    """Tiny untrained models stand in for the two that the examples load."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NUMEVAL_DATA", str(tmp_path))
    untrained_encoder(tmp_path / "google-bert" / "bert-base-uncased")
    save_system(tmp_path / "system", tiny, [Member(ExpertConfig(task="qqa"))], {"qqa": []})
    session = "\n".join(re.findall(r"```pycon\n(.*?)```", PAGE, re.DOTALL))
    examples = doctest.DocTestParser().get_doctest(session, {}, "api.md", None, 0)
    results = doctest.DocTestRunner().run(examples)
    assert results.failed == 0 and results.attempted > len(ENTRIES)
