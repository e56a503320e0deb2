import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest

from numeval_nb import NumevalError
from numeval_nb.studies.book import build_book, execute_chapter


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
    assert not out.exists()
    execute_chapter(chapter, out, {"runs": str(trained / "runs")})
    shown = out.read_text()
    assert (
        "our reference records" in shown and "Your runs" in shown and "on generated data" in shown
    )


def test_a_raising_cell_fails_the_build_and_names_the_page(root, tmp_path):
    (tmp_path / "chapters").mkdir()
    shutil.copy(root / "book" / "_toc.yml", tmp_path)
    notebook = nbformat.read(root / "book" / "chapters" / "speed.ipynb", 4)
    notebook.cells[2:] = [nbformat.v4.new_code_cell("1 / 0")]
    nbformat.write(notebook, tmp_path / "chapters" / "broken.ipynb")
    with pytest.raises(NumevalError, match="broken.ipynb.*ZeroDivisionError"):
        build_book(tmp_path)
