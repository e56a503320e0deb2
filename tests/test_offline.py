"""Fetching for nodes with no network, from a hub and a mirror that this test serves on loopback."""

import hashlib
import io
import json
import os
import subprocess
import sys
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from numeval_nb import NumevalError
from numeval_nb.data.downloads import FILES, DataFile
from numeval_nb.data.importing import import_files

COMMIT = "1234567890" * 4
# The command, in a process where any use of the network fails.
UNPLUGGED = """
import sys
def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        raise OSError(101, "Network is unreachable")
sys.addaudithook(refuse)
from numeval_nb.cli import main
sys.exit(main())
"""


@pytest.fixture
def hub(tiny, encoder):
    folders = {"us/causal": Path(tiny.name), "us/encoder": Path(encoder.name)}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            path = self.path.partition("?")[0]
            name = next((name for name in folders if name in path), None)
            if name is None:
                return self.send_error(404)
            folder = folders[name]
            sizes = {file.name: file.stat().st_size for file in folder.iterdir()} | {
                "tf_model.h5": 1
            }
            if "/resolve/" in path:
                file = folder / path.rpartition("/")[2]
                content = file.read_bytes() if file.exists() else None
            elif "/tree/" in path:
                content = json.dumps(
                    [
                        {"type": "file", "path": f, "size": n, "oid": COMMIT}
                        for f, n in sizes.items()
                    ]
                ).encode()
            else:
                content = json.dumps(
                    {"id": name, "sha": COMMIT, "siblings": [{"rfilename": f} for f in sizes]}
                ).encode()
            self.send_response(404 if content is None else 200)
            self.send_header("X-Repo-Commit", COMMIT)
            self.send_header("ETag", f'"{hashlib.sha1(content or b"").hexdigest()}"')
            self.send_header("Content-Length", str(len(content or b"")))
            if content is None:
                self.send_header("X-Error-Code", "EntryNotFound")
            self.end_headers()
            self.wfile.write(content if content and self.command == "GET" else b"")

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_after_one_fetch_everything_runs_with_the_network_off(
    hub, tiny, encoder, tiny_profile, benchmarks, tmp_path
):
    text = (
        tiny_profile.read_text().replace(tiny.name, "us/causal").replace(encoder.name, "us/encoder")
    )
    (tmp_path / "hub.toml").write_text(
        text.replace('allow = "generated"', "").replace("steps = 40", "steps = 2")
    )
    environment = os.environ | {
        "HF_ENDPOINT": hub,
        "HF_HOME": str(tmp_path),
        "HF_HUB_CACHE": str(tmp_path / "hub"),
    }
    options = {"cwd": tmp_path, "capture_output": True, "text": True}
    profile = "--profile", "hub.toml", "--data", benchmarks
    fetch = [Path(sys.executable).with_name("numeval"), "data", "fetch", "qqa-test", *profile]
    done = subprocess.run(fetch, env=environment, **options)
    assert done.returncode == 0 and done.stdout.count(COMMIT) == 2, done.stderr

    def unplugged(*tables, **more):
        asked = [sys.executable, "-c", UNPLUGGED, "reproduce", *tables, *profile, "--json"]
        done = subprocess.run(asked, env=environment | more, **options)
        assert done.returncode == 0 and "Retrying" not in done.stderr, done.stderr
        return [c["generated"] for c in json.loads(done.stdout) if c["status"] == "measured"]

    assert unplugged("mamet-7", HF_HUB_OFFLINE="1") == [False]
    # A model with a pinned revision needs no such setting.
    pinned = (
        (tmp_path / "hub.toml")
        .read_text()
        .replace('name = "us/', f'revision = "{COMMIT}", name = "us/')
    )
    (tmp_path / "hub.toml").write_text(pinned)
    assert unplugged("mamet-2", "msat-forgetting") == [False] * 10
    (adapter,) = tmp_path.glob("runs/*/weights/*/adapter_config.json")
    assert json.loads(adapter.read_text())["base_model_name_or_path"] == "us/causal"


def test_fetch_lists_what_must_be_had_by_hand(numeval, tmp_path, monkeypatch):
    monkeypatch.setattr("numeval_nb.data.downloads.FILES", {"qp-dev": FILES["qp-dev"]})
    status, _, error = numeval("data", "fetch", "--data", tmp_path)
    assert (
        status == 0
        and "Get Numeracy600K_headline_dev.json from" in error
        and "data import" in error
    )


KNOWN = {
    name: DataFile(f"{name}/dev.csv", "", "", "sha256:" + hashlib.sha256(name.encode()).hexdigest())
    for name in ("one", "two")
}


def archive(path, members):
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w") as out:
            for name, content in members.items():
                out.writestr(name, content)
        return path
    with tarfile.open(path, "w:gz") as out:
        for name, content in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(content)
            out.addfile(info, io.BytesIO(content))
    return path


@pytest.mark.parametrize("name", ["a.zip", "a.tar.gz"])
def test_files_of_one_name_are_told_apart_by_checksum(name, tmp_path):
    source = archive(tmp_path / name, {"x/dev.csv": b"two", "y/DEV.csv": b"one", "README": b""})
    for _ in range(2):
        paths = import_files(source, tmp_path / "data", KNOWN)
        assert [(path.parent.name, path.read_text()) for path in paths] == [
            ("two", "two"),
            ("one", "one"),
        ]


@pytest.mark.parametrize("name", ["a.zip", "a.tar.gz"])
@pytest.mark.parametrize(
    ("member", "cause"),
    [
        ("../dev.csv", "outside"),
        ("/dev.csv", "outside"),
        ("a\\..\\..\\x", "outside"),
        ("y/dev.csv", "wrong checksum"),
        (None, "damaged"),
    ],
)
def test_a_bad_archive_imports_nothing(name, member, cause, tmp_path):
    source = archive(tmp_path / name, {"x/dev.csv": b"one", member or "z": bytes(range(256))})
    if member is None:
        source.write_bytes(source.read_bytes()[:-150])
    with pytest.raises(NumevalError, match=cause):
        import_files(source, tmp_path / "data", KNOWN)
    assert sorted(path.name for path in tmp_path.rglob("*")) == [name, "data"]


def test_import_checks_an_unpinned_file_and_overwrites_nothing(numeval, tmp_path):
    path, data = tmp_path / "Numeracy600K_headline_test.json", ("--data", tmp_path / "data")
    for content, cause in [
        ('[{"title": "x"}]', "row 1: no 'masked' column"),
        ('[{"masked": "[Num]", "magnitude": 1}]', ""),
        ('[{"masked": "[Num]", "magnitude": 2}]', "already there"),
    ]:
        path.write_text(content)
        status, _, error = numeval("data", "import", path, *data)
        assert status == (2 if cause else 0) and cause in error
    assert "1}" in FILES["qp-test"].verified(tmp_path / "data").read_text()
