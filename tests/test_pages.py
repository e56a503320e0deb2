"""The built book in a real browser, at phone width. Set NUMEVAL_CHROMIUM to the browser's path."""

import json
import os
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from queue import Queue

import pytest

# Opens each page in a frame, and posts what is wrong with it.
INSPECTOR = """<iframe style="width: 375px; height: 700px; border: 0"></iframe><script>
const frame = document.querySelector("iframe"), fetched = {};
const text = url => fetched[url] ??= fetch(url).then(reply => reply.ok ? reply.text() : null);
async function faults(page) {
  await new Promise(done => { frame.onload = done; frame.src = page; });
  const view = frame.contentWindow, doc = view.document, found = [];
  await view.MathJax?.startup?.promise;
  if (doc.documentElement.scrollWidth > 375) found.push("overflows");
  for (const image of doc.images) if (!image.naturalWidth) found.push("image " + image.src);
  for (const math of doc.querySelectorAll(".math"))
    if (!math.querySelector("svg") || math.querySelector("[data-mml-node=merror], [fill=red]"))
      found.push("formula " + math.textContent);
  for (const link of doc.querySelectorAll("a[href]")) {
    if (link.origin != location.origin) continue;
    const target = await text(link.pathname), id = decodeURIComponent(link.hash.slice(1));
    if (target === null || (id && !target.includes(`id="${id}"`))) found.push("link " + link.href);
  }
  return found.map(fault => page + ": " + fault);
}
(async () => {
  const all = [];
  for (const page of PAGES) all.push(...await faults(page).catch(error => [page + ": " + error]));
  fetch("/", {method: "POST", body: JSON.stringify(all)});
})();
</script>"""
FAULTY = (
    '<p style="width: 500px"><a href="none.html">a</a><img src="none.png"><i class="math">x</i>'
)


def test_no_page_has_a_broken_link_image_or_formula_or_overflows(root, tmp_path):
    site, browser = root / "book" / "_build" / "html", os.environ.get("NUMEVAL_CHROMIUM")
    if not browser:
        pytest.skip("NUMEVAL_CHROMIUM does not name a browser")
    pages = [f"/{path.relative_to(site)}" for path in sorted(site.rglob("*.html"))]
    pages = [page for page in pages if not page.startswith("/_")]
    assert len(pages) > 100, "run `numeval book` first"
    own = {
        "/inspect": INSPECTOR.replace("PAGES", json.dumps(["/faulty", *pages])),
        "/faulty": FAULTY,
    }
    reports = Queue()

    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            if self.path not in own:
                return super().do_GET()
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(own[self.path].encode())

        def do_POST(self):
            reports.put(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))

        def log_message(self, *_):
            pass

    flags = (
        "headless no-sandbox disable-gpu no-first-run disable-background-networking no-proxy-server"
    )
    flags = [f"--{flag}" for flag in [*flags.split(), f"user-data-dir={tmp_path}"]]
    flags += ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=site)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        with subprocess.Popen(
            [browser, *flags, f"http://127.0.0.1:{server.server_port}/inspect"]
        ) as process:
            try:
                faults = reports.get(timeout=900)
            finally:
                process.terminate()
                server.shutdown()
    assert [fault.split()[1] for fault in faults[:4]] == ["overflows", "image", "formula", "link"]
    assert faults[4:] == []
