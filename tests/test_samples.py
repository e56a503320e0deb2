"""The outputs that the manual shows are those of its commands, on its sample files.

A `text` block straight after an `sh` or `python` block is that block's output. In it, `…` stands
for any text.
"""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from numeval_nb.runs.store import Store

MANUAL = Path(__file__).parent.parent / "book" / "manual"
PAGES = {page.stem: page.read_text("utf-8") for page in sorted(MANUAL.glob("*.md"))}
BODY = r"((?:(?!```).*\n)+)```"
NEEDS_A_MODEL = re.compile(r"numeval (report|eval|ask|probe) ")


def examples(page):
    found = re.findall(rf"```(sh|python)\n{BODY}\n\n```text\n{BODY}", PAGES[page])
    return [example for example in found if not NEEDS_A_MODEL.search(example[1])]


def matches(shown, printed):
    pattern = ".*".join(map(re.escape, shown.strip().split("…")))
    return re.fullmatch(pattern, printed.strip(), re.DOTALL) is not None


@pytest.fixture
def shell(numeval, no_data, request, tmp_path, monkeypatch):
    """Run a block of commands among the sample files, and return what they print."""
    shutil.copytree(MANUAL / "samples", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NUMEVAL_DATA", str(no_data))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)

    def run_line(program, *words):
        if program == "export":
            return use_dask_settings(words[0].removeprefix("DASK_CONFIG="), request)
        assert program == "numeval"
        if words[0] == "train":
            words += ("--profile", request.getfixturevalue("tiny_profile"))
        if words[:2] == ("reproduce", "mamet-7"):  # our own record of the run spares the model
            (id,) = Store().named()[1]["qqa"]
            shutil.copytree(Store().folder / id, tmp_path / "runs" / id)
        status, printed, error = numeval(*words)
        assert status == 0, error
        return printed

    def run(block):
        lines = block.replace("\\\n", "").splitlines()
        return "".join(run_line(*shlex.split(line, comments=True)) for line in lines)

    return run


def use_dask_settings(path, request):
    """dask reads DASK_CONFIG only when it is imported."""
    import dask
    import dask_jobqueue  # noqa: F401 (it registers the defaults)

    settings = dask.config.collect([path])["jobqueue"]["slurm"]
    changed = dask.config.set({f"jobqueue.slurm.{key}": value for key, value in settings.items()})
    request.addfinalizer(lambda: changed.__exit__(None, None, None))
    return ""


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)])
def test_a_page_shows_what_its_commands_print(page, shell, capsys):
    for language, code, shown in examples(page):
        if language == "sh":
            printed = shell(code)
        else:
            exec(code, {})
            printed = capsys.readouterr().out
        assert matches(shown, printed), f"{code}prints:\n{printed}"


@pytest.mark.parametrize("page", ["score", "compare", "train", "reproduce", "cluster"])
def test_a_task_page_opens_with_a_sample_and_an_output(page):
    opening = PAGES[page].partition("\n## ")[0]
    last_link_of_a_paragraph = r"\(samples/([\w.-]+)\)(?:(?!\n\n|samples/).)*\n\n"
    quoted = re.findall(rf"{last_link_of_a_paragraph}```\w+\n(.*?)```", opening, re.DOTALL)
    assert quoted and examples(page)[0][1] in opening
    for name, start in quoted:
        assert (MANUAL / "samples" / name).read_text("utf-8").startswith(start)


def test_every_sample_can_be_downloaded_from_a_page():
    linked = set(re.findall(r"samples/([\w.-]*\w)", "".join(PAGES.values())))
    assert linked == {path.name for path in (MANUAL / "samples").iterdir()}
