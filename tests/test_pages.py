"""The built book, in `chromium` or the browser that NUMEVAL_CHROMIUM names.

`inspector.js` does the checks. It sees the main pages at 390 and 1280 px, in light and in dark, and
the others at 390 px in dark.
"""

import json
import os
import shutil
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from queue import Queue

import pytest

FLAGS = [
    "--headless",
    "--disable-gpu",
    "--hide-scrollbars",
    "--no-first-run",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
if hasattr(os, "geteuid") and os.geteuid() == 0:
    FLAGS.append("--no-sandbox")  # Chromium does not start as root without it

# Goes first in each page: it keeps the console's errors, and makes a change of theme immediate.
LISTENER = """<head><style>* { transition: none !important; }</style><script>
window.consoleErrors = [];
console.error = (...parts) => consoleErrors.push(parts.join(" "));
addEventListener("unhandledrejection", event => console.error(event.reason));
addEventListener("error", event => {
  console.error(event.message ?? event.target.src ?? event.target.href);
}, true);
</script>"""

PICTURE = "_static/plus.png"
# Pages with one fault each, and how the report of that fault starts and ends.
PLANTED = [
    ('<p style="width: 500px">wide</p>', "overflows", "(390, light)"),
    ('<p style="color: #777">grey</p>', "contrast 4.5", "(1280, light)"),
    ('<p style="opacity: 0.4">faded</p>', "contrast", "(390, light)"),
    ("<style>[data-theme=dark] p { background: #222 }</style><p>a</p>", "contrast 1.3", "dark)"),
    ("<style>div::before { content: 'a'; color: #ccc }</style><div></div>", "contrast", "light)"),
    ('<svg><text y="20" fill="#ccc">axis</text></svg>', "contrast", "(390, light)"),
    (
        '<div style="width: 200px; overflow: auto"><table><td style="min-width: 250px">100.00'
        '<td class="is-measured">51.3</table></div>',
        "off-screen",
        "(1280, light)",
    ),
    ('<img src="none.png" alt="A chart">', "image", "none.png"),
    (f'<img src="{PICTURE}">', "alt", PICTURE),
    (f'<img src="{PICTURE}" alt="{PICTURE}">', "alt", PICTURE),
    (f'<img src="{PICTURE}" alt="A chart">', "unenlargeable", PICTURE),
    ('<i class="math">x</i>', "formula", "x"),
    ('<a href="none.html">a</a>', "link", "none.html"),
    ('<a href="index.html#none">a</a>', "link", "#none"),
    ("<script>console.error('logged')</script>", "console", "logged"),
    ("<script>null.thrown</script>", "console", "'thrown')"),
    ('<script src="none.js"></script>', "console", "none.js"),
]
# What a user might type, and the page that answers it.
SEARCHES = {
    "how do I score my own predictions": "manual/score",
    "is model A really better than model B on my test set": "manual/compare",
    "can I test GPT through the OpenAI API": "manual/endpoints",
    "make a version of GSM8K with different numbers": "manual/perturb",
    "how long will the experiments take on my GPU": "manual/cluster",
    "where do I download the datasets": "manual/data",
    "why did my model get these answers wrong": "manual/explain",
    "fine-tune on my own CSV file": "manual/train",
    "how are the confidence intervals calculated": "manual/runs",
    "is it faster than TRL": "chapters/speed",
    "which papers should I cite": "manual/cite",
    "has my model seen the benchmark before": "manual/harness",
    "my job got killed, can I continue it": "manual/cluster",
    "use the scorer as a reward for GRPO": "manual/mend",
    "read an excel sheet with a decimal comma": "manual/own-data",
    "E-digit": "chapters/edigit",
    "MAMET": "chapters/mamet",
    "drop_score": "manual/api",
}


def inspect(browser, site, pages, added, profile):
    """What `inspector.js` reports on `pages`, which are in the folder `site` or among `added`."""
    script = Path(__file__).with_name("inspector.js").read_text("utf-8")
    given = f"const PAGES = {json.dumps(pages)}, QUERIES = {json.dumps(list(SEARCHES))};"
    inspector = f'<iframe height="800" style="border: 0"></iframe><script>{given}{script}</script>'
    added = added | {"/inspector.html": inspector}
    reports = Queue()

    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            path = self.path.partition("?")[0]
            if path not in added and path not in pages:
                return super().do_GET()
            page = added.get(path) or (site / path[1:]).read_text("utf-8")
            self.send_response(200)
            self.send_header("Content-Type", "text/html; charset=utf-8")
            self.end_headers()
            self.wfile.write(page.replace("<head>", LISTENER, 1).encode())

        def do_POST(self):
            reports.put(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))

        def end_headers(self):
            self.send_header("Cache-Control", "max-age=3600")
            super().end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=site)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}/inspector.html"
        with subprocess.Popen([browser, *FLAGS, f"--user-data-dir={profile}", address]) as process:
            try:
                return reports.get(timeout=1200)
            finally:
                process.terminate()
                server.shutdown()


@pytest.fixture(scope="module")
def report(site, lessons, tmp_path_factory):
    browser = os.environ.get("NUMEVAL_CHROMIUM") or shutil.which("chromium")
    if not browser:
        pytest.skip("chromium is not installed, and NUMEVAL_CHROMIUM names no other browser")
    planted = {
        f"/planted-{n}.html": f"<!doctype html><head></head><body>{body}"
        for n, (body, _, _) in enumerate(PLANTED)
    }
    pages = dict.fromkeys(planted, True)
    for path in sorted(site.glob("[!_]*/**/*.html")) + sorted(site.glob("*.html")):
        name = path.relative_to(site).with_suffix("").as_posix()
        pages[f"/{name}.html"] = name in lessons or not name.startswith("library/")
    return inspect(browser, site, pages, planted, tmp_path_factory.mktemp("browser"))


@pytest.mark.parametrize("n", range(len(PLANTED)))
def test_a_planted_fault_is_found(report, n):
    _, start, end = PLANTED[n]
    found = report["faults"][f"/planted-{n}.html"]
    assert any(fault.startswith(start) and fault.endswith(end) for fault in found), found


def test_no_page_has_a_fault(report):
    pages = {page: found for page, found in report["faults"].items() if "planted" not in page}
    assert len(pages) > 200
    faults = [f"{page}: {fault}" for page, found in pages.items() for fault in found]
    assert not faults, "\n".join(faults)


@pytest.mark.parametrize("chapter", ["mamet", "edigit", "msat", "scale-free"])
def test_a_chapter_marks_the_measured_values_that_must_be_on_screen(site, chapter):
    assert "is-measured" in (site / "chapters" / f"{chapter}.html").read_text("utf-8")


@pytest.mark.parametrize("query", SEARCHES)
def test_a_search_has_the_right_page_among_its_first_three(report, query):
    assert f"/{SEARCHES[query]}.html" in report["results"][query]
