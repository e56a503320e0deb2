"""Reports on a model behind an endpoint, which is a mock on loopback."""

import json
import re
import threading
import time

import pytest
from mock_endpoint import GOLDS, KEY, TRIVIAL, question_in, refusing, right, saying

from numeval_nb import NumevalError, report
from numeval_nb.engine.endpoints import Endpoint, Reply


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
    return saying(gold) if request["max_completion_tokens"] > 3020 else saying("", "length")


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
def test_a_model_that_is_always_right_gets_every_question(style, server, report_on_server):
    server.answer = lambda request: STYLES[style](GOLDS[question_in(request)], request)
    status, out, _ = report_on_server("--rounds", 4, "--json", "--fail-under", 100)
    (found,) = json.loads(out)["models"]
    assert [mark for mark in found["marks"] if mark["outcome"] != "right"] == []
    assert status == 0 and len(found["marks"]) == 140 and len(server.requests) <= 140 + 3 * 4


def test_replies_that_are_always_cut_off_make_no_finding(server, report_on_server, tmp_path):
    server.answer = lambda request: saying(GOLDS[question_in(request)], "length")
    status, out, _ = report_on_server("--rounds", 12, "--fail-under", 1)
    (found,) = json.loads((tmp_path / "r.json").read_text())["models"]
    assert status == 1 and all("cannot tell" in line for line in found["summary"][:5])
    assert (found["overall"]["n"], found["overall"]["cut_off"]) == (72, 72)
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
    assert "cannot tell, as too many replies were cut off" in found["summary"][2]


def test_an_endpoints_faults_are_not_wrong_answers(server, monkeypatch):
    monkeypatch.setenv("NUMEVAL_API_KEY", KEY)
    cases = {
        "fine": (saying("7"), Reply("7")),
        "busy": (refusing("Slow down.", 429), Reply("7")),
        "down": ((503, "Try\nlater."), Reply("status 503: Try later.", "failed")),
        "refused": (refusing(f"Not {KEY}."), Reply("status 400: Not [key].", "failed")),
        "moved": ((307, "Go away."), Reply("status 307: Go away.", "failed")),
        "page": ((200, "<html>"), Reply("status 200: not a chat completion: <html>", "failed")),
        "empty": (saying(None), Reply("")),
        "echo": (saying(f"<i>{KEY}"), Reply("<i>[key]")),
    }

    def times(prompt):
        return list(map(question_in, server.requests)).count(prompt)

    def answer(request):
        prompt = question_in(request)
        passes = prompt == TRIVIAL or (prompt == "busy" and times(prompt) > 1)
        return saying("7") if passes else cases[prompt][0]

    server.answer = answer
    endpoint = Endpoint(server.url, "m")
    assert dict(endpoint.replies(list(cases))) == dict(enumerate(r for _, r in cases.values()))
    assert list(map(times, ["busy", "down", "refused", "moved"])) == [2, 4, 1, 1]
    server.answer = lambda request: (
        saying("2") if question_in(request) == TRIVIAL else (time.sleep(2), None)
    )
    endpoint.timeout = 1
    endpoint.retries = 0
    assert dict(endpoint.replies(["slow"])) == {0: Reply("no reply within 1 seconds", "failed")}


@pytest.mark.parametrize("status", [400, 401, 404, 429])
def test_a_refusal_is_shown_in_the_servers_words(status, server, report_on_server, monkeypatch):
    monkeypatch.setenv("NUMEVAL_API_KEY", KEY)
    server.answer = lambda request: refusing(f"{KEY} has no credit left.", status)
    code, _, error = report_on_server()
    assert code == 2 and f"{status}: [key] has no credit left." in error and KEY not in error


def test_a_limit_that_the_user_set_is_never_dropped(server, report_on_server):
    server.answer = lambda request: with_a_short_context("7", request)
    status, _, error = report_on_server("--max-new-tokens", 5000)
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
    assert len(server.headers.get_all("Authorization")) == 1


def test_options_reach_the_server(server, report_on_server):
    together = threading.Barrier(6, timeout=20)

    def six_at_once(request):
        if request in server.requests[:6]:
            together.wait()
        return right(request)

    server.answer = six_at_once
    fields = '{"seed": 1, "temperature": null, "max_completion_tokens": 9}'
    options = "--system-prompt", "Be exact.", "--extra-body", fields, "--concurrency", 6
    assert (
        report_on_server("--rounds", 1, "--timeout", 30, *options)[0] == 0 and not together.broken
    )
    request = server.requests[0]
    assert request.pop("messages")[0] == {"role": "system", "content": "Be exact."}
    assert request == {"model": "<m>", "seed": 1, "max_completion_tokens": 9}
    assert "is a JSON object" in report_on_server("--extra-body", "seed=1")[2]
    with pytest.raises(NumevalError, match="timeout is for an endpoint"):
        report(str, timeout=5)


def test_a_finished_report_asks_again(server, report_on_server, tmp_path, monkeypatch):
    monkeypatch.setenv("NUMEVAL_API_KEY", KEY)
    assert report_on_server("--rounds", 1, "--fail-under", 100)[0] == 0
    server.answer = lambda request: saying("banana")
    status, out, error = report_on_server("--rounds", 1, "--fail-under", 1)
    assert status == 1 and "0 of 6" in out
    written = [path.read_text() for path in tmp_path.rglob("*") if path.is_file()]
    assert KEY not in "".join([out, error, *written])
    assert "<m>" not in (tmp_path / "r.html").read_text()


def test_an_unfinished_report_is_resumed(server, tmp_path):
    options = {"rounds": 2, "only": "skills", "out": tmp_path / "r.html"}
    server.answer = lambda request: (None, "") if len(server.requests) > 10 else right(request)
    with pytest.raises(NumevalError, match="does not answer: no connection.*to resume"):
        report(Endpoint(server.url, "m", concurrency=1, retries=0), **options)
    answered = set(map(question_in, server.requests[:10]))
    with (tmp_path / "r.replies.jsonl").open("a") as file:
        file.write('\n["half a li')
    server.answer = right
    server.requests.clear()
    (found,) = report("m", endpoint=server.url, **options)["models"]
    assert found["run"]["stored_replies"] == 10 and found["replies"]["right"] == 70
    assert not answered & set(map(question_in, server.requests))


def test_running_out_of_time_passes_no_gate(server, report_on_server, tmp_path):
    rows = [f"Say {n}.,{n}" for n in range(400)]
    (tmp_path / "mine.csv").write_text("\n".join(["question,answer", *rows]))

    def slowly(request):
        time.sleep(0.1)
        return saying(question_in(request))

    server.answer = slowly
    options = "--questions", tmp_path / "mine.csv", "--minutes", 0.01, "--fail-under", 50
    status, out, error = report_on_server(*options)
    assert status == 1 and "of all 400" in error and "Time ran out" in out
    assert re.search(r"got (\d+) of your \1 questions", out) and "400 as numbers" in out
