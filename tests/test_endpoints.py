"""Reports on a model behind an endpoint, which is a mock on loopback."""

import json
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from numeval_nb import NumevalError, encode, report
from numeval_nb.diagnosis.questions import generated_round
from numeval_nb.engine.endpoints import Endpoint, Reply

KEY = "a-key-for-this-test"
GOLDS = {
    encode(q.text, q.form or "original"): q.gold for n in range(12) for q in generated_round(n)
}


def question_in(request):
    return request["messages"][-1]["content"].removesuffix("Give only the answer.").strip()


def saying(content, reason="stop", **more):
    return 200, {"choices": [{"message": {"content": content, **more}, "finish_reason": reason}]}


def refusing(message, status=400):
    return status, {"error": {"message": message}}


def right(request):
    return saying(GOLDS[question_in(request)])


@pytest.fixture
def server(monkeypatch, no_data):
    """Its `answer` turns a request into a status and a body."""
    mock = SimpleNamespace(answer=right, requests=[], headers=None, path=None)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            mock.requests.append(request)
            mock.headers = self.headers
            mock.path = self.path
            status, body = mock.answer(request)
            if status is None:  # hang up
                return
            content = (body if isinstance(body, str) else json.dumps(body)).encode()
            self.send_response(status)
            self.send_header("Content-Length", str(len(content)))
            self.send_header("Retry-After-Ms", "1")
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            self.wfile.write(content)

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 64

        def handle_error(self, *_):  # a client that has given up closes its connections
            pass

    monkeypatch.setenv("NUMEVAL_DATA", str(no_data))
    monkeypatch.delenv("NUMEVAL_API_KEY", raising=False)
    with Server(("127.0.0.1", 0), Handler) as running:
        threading.Thread(target=running.serve_forever, args=[0.01], daemon=True).start()
        mock.url = f"http://127.0.0.1:{running.server_port}/v1"
        yield mock
        running.shutdown()


@pytest.fixture
def command(server, numeval, tmp_path):
    def run(*options):
        out = tmp_path / "r.html"
        return numeval(
            "report",
            "<m>",
            "--endpoint",
            server.url,
            "--out",
            out,
            "--only",
            "skills,yours",
            *options,
        )

    return run


def thinks_at_length(gold, request):
    if request.get("max_tokens", 9999) < 3020:
        return saying(None, "length", reasoning_content="Maybe 13? " * 60)
    return saying(gold, reasoning_content="Maybe 13? " * 750)


def in_parts(gold, request):
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "The answer is 13."}]}
    return saying([thinking, {"type": "text", "text": gold}])


def as_openai(gold, request):
    if "max_tokens" in request:
        return refusing("Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
    if "temperature" in request:
        return refusing("Unsupported value: 'temperature' does not support 0 with this model.")
    return saying(gold if request["max_completion_tokens"] > 3020 else "")


def with_a_short_context(gold, request):
    if request.get("max_tokens", 0) > 4096:
        return refusing("This model's maximum context length is 4096 tokens.")
    return saying(gold)


def in_latex(gold, request):
    boxed = rf"\text{{{gold}}}" if gold.isalpha() else f"{float(gold):,.10g}".replace(",", r",\!")
    return saying(f"In 2 steps:\n\\[\n\\boxed{{{boxed}}}\n\\]")


STYLES = {
    "reasoning_content": thinks_at_length,
    "think": lambda gold, _: saying(f"<think>The answer is 13, or neutral.</think>\n\n{gold}"),
    "latex": in_latex,
    "json": lambda gold, _: saying(json.dumps({"answer": gold, "steps": 2, "confidence": 0.99})),
    "bold": lambda gold, _: saying(f"**{gold}**\n\nThis took 2 steps, and I checked it 13 times."),
    "parts": in_parts,
    "openai": as_openai,
    "short context": with_a_short_context,
}


@pytest.mark.parametrize("style", STYLES)
def test_a_model_that_is_always_right_gets_every_question(style, server, command):
    server.answer = lambda request: STYLES[style](GOLDS[question_in(request)], request)
    status, out, _ = command("--rounds", 4, "--json", "--fail-under", 100)
    (found,) = json.loads(out)["models"]
    assert [mark for mark in found["marks"] if mark["outcome"] != "right"] == []
    assert status == 0 and len(found["marks"]) == 140 and len(server.requests) <= 140 + 2 * 4


def test_replies_that_are_always_cut_off_make_no_finding(server, command, tmp_path):
    server.answer = lambda request: saying(GOLDS[question_in(request)], "length")
    status, out, _ = command("--rounds", 12, "--fail-under", 1)
    (found,) = json.loads((tmp_path / "r.json").read_text())["models"]
    assert status == 1 and all("cannot tell" in line for line in found["summary"][:5])
    assert (found["overall"]["n"], found["overall"]["cut_off"]) == (0, 72)
    for shown in (out, (tmp_path / "r.html").read_text()):
        assert "420 of 420 replies were cut off" in shown


def test_long_numbers_that_are_cut_off_are_no_break(server):
    def answer(request):
        return (
            saying("0", "length") if re.search(r"\d{6}", question_in(request)) else right(request)
        )

    server.answer = answer
    (found,) = report("m", endpoint=server.url, rounds=12, only="skills")["models"]
    assert found["fresh"]["breaks_at"] is None and not found["failures"]
    assert "up to 5 digits (from 100% to 100%). Beyond that, cannot tell" in found["summary"][2]


def test_an_endpoints_faults_are_not_wrong_answers(server, monkeypatch):
    monkeypatch.setenv("NUMEVAL_API_KEY", KEY)
    cases = {
        "fine": (saying("7"), Reply("7")),
        "busy": (refusing("Slow down.", 429), Reply("7")),
        "down": ((503, "Try\nlater."), Reply("status 503: Try later.", "failed")),
        "refused": (refusing(f"Not {KEY}."), Reply("status 400: Not [key].", "failed")),
        "moved": ((307, "Go away."), Reply("status 307: Go away.", "failed")),
        "page": ((200, "<html>"), Reply("not a chat completion: <html>", "failed")),
        "empty": (saying(None), Reply("")),
        "echo": (saying(f"<i>{KEY}"), Reply("<i>[key]")),
    }

    def times(prompt):
        return list(map(question_in, server.requests)).count(prompt)

    def answer(request):
        prompt = question_in(request)
        return saying("7") if prompt == "busy" and times(prompt) > 1 else cases[prompt][0]

    server.answer = answer
    endpoint = Endpoint(server.url, "m")
    assert dict(endpoint.replies(list(cases))) == dict(enumerate(r for _, r in cases.values()))
    assert list(map(times, ["busy", "down", "refused", "moved"])) == [2, 4, 1, 1]
    server.answer = lambda request: (time.sleep(0.4), None)
    endpoint.timeout = 0.1
    endpoint.retries = 0
    assert dict(endpoint.replies(["slow"])) == {0: Reply("no reply within 0.1 seconds", "failed")}


@pytest.mark.parametrize("status", [400, 401, 404, 429])
def test_a_refusal_is_shown_in_the_servers_words(status, server, command, monkeypatch):
    monkeypatch.setenv("NUMEVAL_API_KEY", KEY)
    server.answer = lambda request: refusing(f"{KEY} has no credit left.", status)
    code, _, error = command()
    assert code == 2 and f"{status}: [key] has no credit left." in error and KEY not in error


def test_a_limit_that_the_user_set_is_never_dropped(server, command):
    server.answer = lambda request: with_a_short_context("7", request)
    status, _, error = command("--max-new-tokens", 5000)
    assert status == 2 and "context length is 4096" in error


def test_only_our_own_key_is_sent(server, monkeypatch):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "private")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: private\nauthorization: Bearer private")
    server.answer = lambda request: saying("7")
    list(Endpoint(server.url, "m").replies(["?"]))
    assert "private" not in str(server.headers) and "Authorization" not in server.headers
    monkeypatch.setenv("NUMEVAL_API_KEY", KEY)
    list(Endpoint(f"{server.url}/chat/completions?api-version=2024-10-21", "m").replies(["?"]))
    assert server.path == "/v1/chat/completions?api-version=2024-10-21"
    assert (server.headers["api-key"], server.headers["Authorization"]) == (KEY, f"Bearer {KEY}")
    assert "private" not in str(server.headers)


def test_options_reach_the_server(server, command):
    together = threading.Barrier(6, timeout=20)

    def six_at_once(request):
        if request in server.requests[:6]:
            together.wait()
        return right(request)

    server.answer = six_at_once
    fields = '{"seed": 1, "temperature": null, "max_completion_tokens": 9}'
    options = "--system-prompt", "Be exact.", "--extra-body", fields, "--concurrency", 6
    assert command("--rounds", 1, "--timeout", 30, *options)[0] == 0 and not together.broken
    request = server.requests[0]
    assert request.pop("messages")[0] == {"role": "system", "content": "Be exact."}
    assert request == {"model": "<m>", "seed": 1, "max_completion_tokens": 9}
    assert "is a JSON object" in command("--extra-body", "seed=1")[2]
    with pytest.raises(NumevalError, match="timeout is for an endpoint"):
        report(str, timeout=5)


def test_a_finished_report_asks_again(server, command, tmp_path, monkeypatch):
    monkeypatch.setenv("NUMEVAL_API_KEY", KEY)
    assert command("--rounds", 1, "--fail-under", 100)[0] == 0
    server.answer = lambda request: saying("banana")
    status, out, error = command("--rounds", 1, "--fail-under", 1)
    assert status == 1 and "0 of 6" in out
    written = [path.read_text() for path in tmp_path.rglob("*") if path.is_file()]
    assert KEY not in "".join([out, error, *written])
    assert "<m>" not in (tmp_path / "r.html").read_text()


def test_an_unfinished_report_is_resumed(server, tmp_path):
    options = {"rounds": 2, "only": "skills", "out": tmp_path / "r.html"}
    server.answer = lambda request: (None, "") if len(server.requests) > 10 else right(request)
    with pytest.raises(NumevalError, match="the endpoint has gone"):
        report(Endpoint(server.url, "m", concurrency=1, retries=0), **options)
    answered = set(map(question_in, server.requests[:10]))
    with (tmp_path / "r.replies.jsonl").open("a") as file:
        file.write('\n["half a li')
    server.answer = right
    server.requests.clear()
    (found,) = report("m", endpoint=server.url, **options)["models"]
    assert found["run"]["stored_replies"] == 10 and found["replies"]["right"] == 70
    assert not answered & set(map(question_in, server.requests))


def test_running_out_of_time_passes_no_gate(server, command, tmp_path):
    rows = [f"Say {n}.,{n}" for n in range(400)]
    (tmp_path / "mine.csv").write_text("\n".join(["question,answer", *rows]))

    def slowly(request):
        time.sleep(0.1)
        return saying(question_in(request))

    server.answer = slowly
    options = "--questions", tmp_path / "mine.csv", "--minutes", 0.01, "--fail-under", 50
    status, out, error = command(*options)
    assert status == 1 and "of all 400" in error and "Time ran out" in out
    assert re.search(r"got (\d+) of your \1 questions", out) and "400 as numbers" in out
