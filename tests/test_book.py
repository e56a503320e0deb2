import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest

from numeval_nb import NumevalError
from numeval_nb.book.building import build_book
from numeval_nb.book.executing import execute_chapter, execute_notebook, workers
from numeval_nb.book.pages import write_page
from numeval_nb.book.parameters import Parameters


def test_every_chapter_keeps_its_parameters_through_cleaning(root, tmp_path):
    shutil.copy(root / "settings.ini", tmp_path)
    chapters = sorted(shutil.copytree(root / "book" / "chapters", tmp_path / "nbs").glob("*.ipynb"))
    subprocess.run([Path(sys.executable).with_name("nbdev_clean")], cwd=tmp_path, check=True)
    assert chapters
    for path in chapters:
        cells = nbformat.read(path, 4).cells
        assert sum("parameters" in cell.metadata.get("tags", ()) for cell in cells) == 1


def test_an_injected_folder_shows_beside_the_reference(root, trained, tmp_path):
    chapter, out = root / "book" / "chapters" / "mamet.ipynb", tmp_path / "out.ipynb"
    with pytest.raises(NumevalError, match="no parameter 'rnus'"):
        execute_chapter(chapter, out, {"rnus": "runs"})
    execute_chapter(chapter, out, {"runs": str(trained / "runs")})
    shown = out.read_text()
    assert (
        "our reference records" in shown and "Your runs" in shown and "on generated data" in shown
    )


@pytest.mark.parametrize(
    "chapter", ["mamet", "edigit", "msat", "scale-free", "fresh", "reports", "speed"]
)
def test_plain_papermill_refuses_a_misspelt_parameter(chapter, root, tiny_profile, tmp_path):
    papermill, notebook = (
        Path(sys.executable).with_name("papermill"),
        root / f"book/chapters/{chapter}.ipynb",
    )
    command = [papermill, notebook, "out.ipynb", "-p", "profile", tiny_profile, "-p", "sede", "1"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode and "there is no parameter 'sede'" in done.stderr
    assert not (tmp_path / "runs").exists()


def test_parameters_reach_the_runs(tiny_profile, models, tmp_path, monkeypatch):
    calls = []
    monkeypatch.setattr("numeval_nb.book.parameters.reproduce", lambda *given: calls.append(given))
    monkeypatch.setattr("numeval_nb.bench.compare.bench", lambda *a, **k: calls.append(a) or {})
    monkeypatch.setattr(
        "numeval_nb.diagnosis.examine.report", lambda *a, **k: calls.append((*a, k["seed"]))
    )
    other = models["qwen2"].name
    values = {
        "profile": str(tiny_profile),
        "model": other,
        "seed": 4,
        "data": "d",
        "runs": str(tmp_path),
    }
    for given in (Parameters.of(values | {"run": False}), Parameters.of({"runs": str(tmp_path)})):
        given.reproduce("mamet")
        given.benchmark()
        given.report()
    assert calls == []
    given = Parameters.of(values)
    given.report()
    assert calls.pop() == (other, 4)
    given.reproduce("msat")
    given.benchmark()
    given.benchmark()
    (tables, profile, runner, _), benchmark = calls
    assert "msat-gain" in tables and (profile.msat.model.name, profile.seeds) == (other, (4,))
    assert (runner.folder, runner.store.folder, benchmark[1].model.name) == (
        Path("d"),
        tmp_path,
        other,
    )


def test_a_raising_cell_fails_the_build_and_names_the_page(root, tmp_path):
    (tmp_path / "chapters").mkdir()
    shutil.copy(root / "book" / "_toc.yml", tmp_path)
    notebook = nbformat.read(root / "book" / "chapters" / "speed.ipynb", 4)
    notebook.cells[2:] = [nbformat.v4.new_code_cell("1 / 0")]
    nbformat.write(notebook, tmp_path / "chapters" / "broken.ipynb")
    with pytest.raises(NumevalError, match="broken.ipynb.*ZeroDivisionError"):
        build_book(tmp_path)


def library_notebook(folder, *sources):
    path = folder / "nbs" / "topic" / "example.ipynb"
    path.parent.mkdir(parents=True)
    cells = [nbformat.v4.new_code_cell(source) for source in sources]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), path)
    return path


def test_a_library_page_shows_outputs_and_sees_no_benchmark_files(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMEVAL_DATA", str(tmp_path))
    path = library_notebook(
        tmp_path,
        "#| export\nfrom numeval_nb.data.downloads import data_folder",
        "#| hide\n1 / 0",
        "data_folder(None).exists()",
    )
    with workers(tmp_path) as pool:
        write_page(pool.submit(execute_notebook, path).result(), tmp_path / "page.ipynb")
    exported, example = nbformat.read(tmp_path / "page.ipynb", 4).cells
    assert exported.source.startswith("from") and exported.metadata.tags == ["exported"]
    assert example.outputs[0].data["text/plain"] == "False"


def test_a_raising_library_cell_fails_the_build_and_is_named(root, tmp_path):
    library_notebook(tmp_path, "1 / 1", "1 / 0")
    (tmp_path / "book").mkdir()
    shutil.copy(root / "book" / "_toc.yml", tmp_path / "book")
    with pytest.raises(NumevalError, match="topic/example.ipynb, cell 2: ZeroDivisionError"):
        build_book(tmp_path / "book")
