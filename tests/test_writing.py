"An output appears whole or not at all, when the disk is full and when two commands race for it."

import json
import subprocess
import sys
from pathlib import Path

import pytest

from numeval_nb.core import NumevalError
from numeval_nb.files.writing import drafted

WITH_LITTLE_ROOM = """
import resource, sys
from numeval_nb.cli import main
resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000))
sys.exit(main(sys.argv[1:]))
"""


def fill(draft: Path, kind: str, text: str) -> None:
    if kind == "folder":
        draft.mkdir()
    (draft / "data" if kind == "folder" else draft).write_text(text)


@pytest.mark.parametrize("first", ["file", "folder"])
@pytest.mark.parametrize("second", ["file", "folder"])
def test_the_slower_of_two_writers_fails(tmp_path, first, second):
    out = tmp_path / "out"
    with pytest.raises(NumevalError, match="another program"), drafted(out) as slow:
        fill(slow, second, "slow")
        with drafted(out) as quick:
            fill(quick, first, "quick")
    assert (out / "data" if first == "folder" else out).read_text() == "quick"
    assert list(tmp_path.iterdir()) == [out]


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
@pytest.mark.parametrize(
    ("suffix", "rows"),
    [("xlsx", 1), *((name, 2000) for name in "xlsx csv json jsonl.gz parquet".split())],
)
def test_a_full_disk_is_one_line_that_names_the_file(tmp_path, suffix, rows):
    old = tmp_path / "in.jsonl"
    old.write_text(
        "".join(json.dumps({"text": f"It is {7**20 % (n + 2)}{n}."}) + "\n" for n in range(rows))
    )
    out = tmp_path / f"out.{suffix}"
    command = ["encode", str(old), "--form", "10e-based", "--out", str(out)]
    done = subprocess.run(
        [sys.executable, "-B", "-c", WITH_LITTLE_ROOM, *command], capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (2, f"numeval: {out}: not written: File too large\n")
    assert list(tmp_path.iterdir()) == [old]
