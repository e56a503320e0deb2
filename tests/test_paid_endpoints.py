"""Quotas, rate limits, filters, keys and proxies, on a mock endpoint on loopback."""

import json
import re
import shlex
import shutil
import socket
import ssl
import subprocess
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate

import pytest
from mock_endpoint import (
    GOLDS,
    KEY,
    TRIVIAL,
    chat_server,
    question_in,
    refusing,
    right,
    saying,
    serving,
)

from numeval_nb import NumevalError, report
from numeval_nb.engine.endpoints import Endpoint, Reply
from numeval_nb.engine.serving.connection import Connection


def replies(server, prompts, **options):
    found = dict(Endpoint(server.url, "m", **options).replies(prompts))
    return [found[index] for index in range(len(prompts))]


def rooms(server):
    return [r.get("max_tokens") for r in server.requests if question_in(r) != TRIVIAL]


def first_model(folder):
    return json.loads((folder / "r.json").read_text())["models"][0]


def questions_in_two_rounds(server):
    report("m", endpoint=server.url, rounds=2, only="skills")
    return len(server.requests)


class Account:
    """Answers as many requests as it has `credit` for, and notes the questions paid for."""

    def __init__(self, credit, spent, answer=right):
        self.credit, self.spent, self.answer = credit, spent, answer
        self.paid = Counter()
        self.refused = 0
        self.lock = threading.Lock()

    def __call__(self, request):
        with self.lock:
            if self.paid.total() >= self.credit:
                self.refused += 1
                return self.spent
            self.paid[question_in(request)] += 1
        time.sleep(0.02 * (self.paid.total() >= self.credit))  # these are in flight at the stop
        return self.answer(request)


SPENT = {
    "402": refusing("Insufficient Balance", 402),
    "402, fewer tokens": refusing("This requires more credits, or fewer max_tokens.", 402),
    "429, quota": (429, {"error": {"message": "Check your plan.", "code": "insufficient_quota"}}),
    "429, lasting": refusing("Resource has been exhausted.", 429),
    "429, for a day": (*refusing("Come back tomorrow.", 429), {"Retry-After": "86400"}),
    "400": refusing("Your credit balance is too low."),
    "403": refusing("Key limit exceeded.", 403),
    "503": (503, "Service unavailable"),
    "200": (200, {"error": {"message": "Insufficient credits.", "code": 402}}),
    "no reply is finished": saying("", "insufficient_system_resource"),
}


@pytest.mark.parametrize("short", [30, 1], ids=["midway", "at the last question"])
@pytest.mark.parametrize("spent", SPENT)
def test_a_report_stopped_by_its_quota_pays_for_no_reply_twice(
    spent, short, server, report_on_server, tmp_path
):
    credit = questions_in_two_rounds(server) - short
    account = server.answer = Account(credit, SPENT[spent])
    status, out, error = report_on_server("--rounds", 2)
    assert status == 2 and not out and "run the same command to resume" in error
    assert account.refused < 50 and not (tmp_path / "r.html").exists()
    assert report_on_server("--rounds", 2)[0] == 2  # trying too early loses nothing
    account.credit = 1000
    assert report_on_server("--rounds", 2, "--concurrency", 2)[0] == 0
    found = first_model(tmp_path)
    assert found["replies"]["right"] == 70 and found["run"]["stored_replies"] == credit
    assert set(account.paid.values()) == {1}


def test_a_search_and_a_second_model_are_resumed_too(server, tmp_path):
    def report_on_two():
        options = {"rounds": 2, "only": "operations", "out": tmp_path / "r.html"}
        return report("a", "b", endpoint=server.url, **options)

    server.answer = lambda request: saying("0")
    report_on_two()
    whole = len(server.requests)
    account = server.answer = Account(3 * whole // 4, SPENT["402"], server.answer)
    with pytest.raises(NumevalError, match="out of credit"):
        report_on_two()
    account.credit = 10 * whole
    report_on_two()
    assert account.paid.total() == whole


def test_a_filtered_reply_is_not_bought_again_on_resuming(server, report_on_server):
    account = server.answer = Account(
        questions_in_two_rounds(server) - 1,
        SPENT["402"],
        lambda r: saying("", "refusal") if "%" in question_in(r) else right(r),
    )
    assert report_on_server("--rounds", 2, "--concurrency", 1)[0] == 2
    assert any("%" in question for question in account.paid)
    account.credit = 1000
    assert report_on_server("--rounds", 2)[0] == 0
    del account.paid[TRIVIAL]
    assert set(account.paid.values()) == {1}


@pytest.mark.parametrize("header", ["seconds", "date", "milliseconds"])
def test_a_long_retry_after_is_waited_out(header, server, monkeypatch, capsys):
    headers = {
        "seconds": {"Retry-After": "900"},
        "date": {"Retry-After": formatdate(time.time() + 900, usegmt=True)},
        "milliseconds": {"Retry-After-Ms": "900000"},
    }
    waits = []
    wait = Connection._wait

    def at_once(self, seconds, refusal):
        self.stopping.wait = waits.append
        wait(self, seconds, refusal)

    monkeypatch.setattr(Connection, "_wait", at_once)
    server.answer = lambda _: saying("7") if waits else (*refusing("Busy.", 429), headers[header])
    assert replies(server, ["?"]) == [Reply("7")] and waits == [pytest.approx(900, abs=20)]
    assert re.search(r"Waiting \d+ seconds \(status 429: Busy", capsys.readouterr().err)


def test_a_rate_limit_fails_no_question_while_others_get_through(server):
    def answer(request):
        if question_in(request) != "unlucky":
            time.sleep(0.01)
        elif server.asked().count("unlucky") <= 12:
            return refusing("Slow down.", 429)
        return saying("7")

    server.answer = answer
    assert replies(server, ["unlucky", *map(str, range(80))], concurrency=2) == [Reply("7")] * 81


def test_no_request_fails_at_30_000_tokens_a_minute(server):
    charged = Counter()

    def answer(request):
        minute = time.monotonic() // 0.1  # on the clock of the fixture's short waits
        charged[minute] += request["max_tokens"]
        return saying("7") if charged[minute] <= 30_000 else refusing("Rate limit reached.", 429)

    server.answer = answer
    assert replies(server, ["?"] * 60) == [Reply("7")] * 60 and set(rooms(server)) == {1024}


def needing(tokens, most=None, refusal=None):
    """A model whose replies take `tokens`, or as many as the question says."""

    def answer(request):
        room = request.get("max_tokens")
        if room and most and room > most:
            return refusal
        room = room or most
        needed = 1 if question_in(request) == TRIVIAL else tokens or int(question_in(request))
        status, body = saying("7") if needed <= room else saying("Let me", "length")
        return status, body | {"usage": {"completion_tokens": min(needed, room)}}

    return answer


def test_a_reply_that_is_cut_off_is_asked_again_with_more_room(server):
    server.answer = needing(None)
    found = replies(server, ["9", "9", "9", "9", "5000", "9", "20000"], concurrency=1)
    assert [reply.status for reply in found] == ["ok"] * 6 + ["cut off"]
    assert rooms(server) == [1024] * 4 + [1024, 4096, 16_384, 1024, 1024, 4096, 16_384]


def test_a_model_that_always_thinks_is_not_cut_off_every_time(server):
    server.answer = needing(3000)
    assert replies(server, ["?"] * 20, concurrency=1) == [Reply("7")] * 20
    assert rooms(server) == [1024] + [4096] * 20


def test_a_users_limit_is_not_raised(server):
    server.answer = needing(3000)
    assert dict(Endpoint(server.url, "m").replies(["?"], limit=50))[0].status == "cut off"
    assert replies(server, ["?"], extra_body={"max_tokens": 60})[0].status == "cut off"
    assert rooms(server) == [50, 60]


TOO_MUCH = {
    "groq": refusing("Request too large for model `m` on tokens per minute (TPM).", 413),
    "openai": refusing("Request too large for m on tokens per min (TPM).", 429),
    "openrouter": refusing("This request requires more credits, or fewer max_tokens.", 402),
    "vertex": (400, [{"error": {"message": "It has a maxOutputTokens value that is too high."}}]),
    "vllm": refusing("'max_tokens' is too large. This model's maximum context length is less."),
}


@pytest.mark.parametrize(("needed", "most"), [(20, 600), (8000, 8192)])
@pytest.mark.parametrize("provider", TOO_MUCH)
def test_a_server_that_wants_less_is_asked_for_less(provider, needed, most, server):
    server.answer = needing(needed, most, TOO_MUCH[provider])
    assert replies(server, ["?"] * 10, concurrency=1) == [Reply("7")] * 10
    assert len(server.requests) <= 10 + 4


@pytest.mark.parametrize("most", [600, 1500, 5000])
def test_a_reply_is_cut_off_by_a_servers_limit_but_not_by_our_credit(most, server):
    server.answer = needing(9000, most, TOO_MUCH["groq"])
    assert replies(server, ["?"]) == [Reply("Let me", "cut off")]
    server.answer = needing(9000, most, TOO_MUCH["openrouter"])
    with pytest.raises(NumevalError, match="out of credit"):
        replies(server, ["?"])


def test_a_question_too_long_for_the_context_takes_no_room_from_others(server):
    server.answer = lambda r: TOO_MUCH["vllm"] if question_in(r) == "long" else saying("7")
    found = replies(server, ["long", "short"], concurrency=1)
    assert [reply.status for reply in found] == ["failed", "ok"] and rooms(server)[-1] == 1024


def test_a_thinking_budget_gets_the_room_that_it_needs(server):
    refusal = refusing("`max_tokens` must be greater than `thinking.budget_tokens`.")
    server.answer = lambda request: saying("7") if request["max_tokens"] > 8000 else refusal
    assert replies(server, ["?"]) == [Reply("7")]


ABNORMAL = {
    **{
        reason: saying("The answer is 1", reason)
        for reason in ("aborted", "insufficient_system_resource", "content_filter: RECITATION")
    },
    "refusal": saying("I cannot help with that.", "refusal"),
    "refusal field": saying(None, refusal="I cannot help with that."),
    "moderated": refusing("m requires moderation. Your input was flagged.", 403),
    "server error": (500, "Failed to parse the output"),
}


@pytest.mark.parametrize("failure", ABNORMAL)
def test_one_questions_failure_is_no_mistake_and_ends_nothing(
    failure, server, report_on_server, tmp_path
):
    def answer(request):
        return ABNORMAL[failure] if question_in(request) == server.asked()[0] else right(request)

    server.answer = answer
    assert report_on_server("--rounds", 1)[0] == 0
    outcomes = Counter(mark["outcome"] for mark in first_model(tmp_path)["marks"])
    assert outcomes == {"right": 34, "failed": 1}


def test_a_server_that_answers_only_the_trivial_is_given_up(server, report_on_server):
    server.answer = lambda r: right(r) if question_in(r) == TRIVIAL else (504, "Gateway timeout")
    status, _, error = report_on_server("--rounds", 12)
    assert status == 2 and "504: Gateway timeout" in error and len(set(server.asked())) < 30


@pytest.mark.parametrize("field", ["reasoning_content", "reasoning"])
def test_an_answer_that_comes_only_as_reasoning_is_read(field, server, report_on_server):
    server.answer = lambda r: saying(None, **{field: f"The answer is {GOLDS[question_in(r)]}."})
    assert report_on_server("--rounds", 1, "--fail-under", 100)[0] == 0


def test_thinking_that_fills_its_room_is_no_answer_whatever_the_server_says(server):
    def answer(request):
        status, body = saying("", "stop", reasoning="Maybe 13")
        usage = {"prompt_tokens": 9, "total_tokens": 9 + request["max_tokens"]}
        return status, body | {"usage": usage}

    server.answer = answer
    assert replies(server, ["?"]) == [Reply("", "cut off")]


def test_a_key_in_the_extra_fields_is_sent_and_never_written(server, report_on_server, tmp_path):
    def with_keys(key):
        nested = [{"authentication": {"value": f"{key}-2"}, "user": f"sk-{key}"}]
        fields = {"api_key": key, "data_sources": nested, "reasoning_effort": "low"}
        return report_on_server("--rounds", 1, "--json", "--extra-body", json.dumps(fields))

    def echo(request):
        if "%" in question_in(request):
            return 422, {"detail": [{"input": request["data_sources"]}]}
        return saying(f"Paid by {request['api_key']}")

    account = server.answer = Account(10, refusing(f"{KEY} is spent.", 402), echo)
    shown = [*with_keys(KEY)[1:]]
    account.credit = 1000
    shown += with_keys(f"{KEY}-new")[1:]  # another key resumes the same report
    assert server.requests[-1]["api_key"] == f"{KEY}-new"
    shown += [path.read_text() for path in tmp_path.iterdir()]
    assert KEY not in "".join(shown) and "reasoning_effort" in (tmp_path / "r.html").read_text()
    run = first_model(tmp_path)["run"]
    assert run["stored_replies"] and run["request"]["api_key"] == "[key]"


def test_a_change_of_served_model_stops_the_report(server, report_on_server, tmp_path):
    def answer(request):
        is_swapped = 20 < len(server.requests) <= swapped_until
        return serving("new", saying("0")) if is_swapped else serving("<old>", right(request))

    server.answer = answer
    swapped_until = 1000
    for _ in ("in mid-run", "on resuming"):
        status, _, error = report_on_server("--rounds", 2)
        assert status == 2 and "now serves 'new', but '<old>' gave the earlier replies" in error
    swapped_until = 0
    status, out, _ = report_on_server("--rounds", 2)
    found = first_model(tmp_path)
    assert status == 0 and found["replies"]["right"] == 70 and found["run"]["served"] == "<old>"
    assert "served <old>" in out and "served as &lt;old&gt;" in (tmp_path / "r.html").read_text()
    swapped_until = 1000  # a finished report binds no later one
    assert report_on_server("--rounds", 2)[0] == 0
    assert first_model(tmp_path)["run"]["served"] == "new"


def test_the_manuals_recipe_drops_a_servers_penalty(root, server, numeval, tmp_path):
    def answer(request):  # vLLM reads the first, and llama.cpp the second
        penalties = [request.get(name, 1.1) for name in ("repetition_penalty", "repeat_penalty")]
        return right(request) if penalties == [1, 1] and not request["temperature"] else saying("0")

    server.answer = answer
    manual = (root / "book/manual/endpoints.md").read_text().replace("\\\n", "")
    recipe = re.search(r"(?m)^numeval (report .*)", manual)[1]
    arguments = shlex.split(recipe.replace("http://localhost:8000/v1", server.url))
    options = "--rounds", 1, "--only", "skills", "--fail-under", 100, "--out", tmp_path / "r.html"
    assert numeval(*arguments, *options)[0] == 0
    request = first_model(tmp_path)["run"]["request"]
    assert request.items() >= {"temperature": 0, "repetition_penalty": 1}.items()
    assert "repetition_penalty" in (tmp_path / "r.html").read_text()


def test_two_reports_cannot_share_a_page(server, tmp_path):
    begun, refused = threading.Event(), threading.Event()

    def answer(request):
        begun.set()
        refused.wait(30)
        return right(request)

    server.answer = answer
    options = {"endpoint": server.url, "rounds": 1, "only": "skills", "out": tmp_path / "r.html"}
    with ThreadPoolExecutor() as pool:
        first = pool.submit(report, "first", **options)
        begun.wait(30)
        with pytest.raises(NumevalError, match="r.html: another report is writing it"):
            report("second", **options)
        refused.set()
        first.result()
    assert first_model(tmp_path)["model"] == "first"
    assert {request["model"] for request in server.requests} == {"first"}
    assert {path.name for path in tmp_path.iterdir()} == {"r.html", "r.json", "r.replies.jsonl"}


def why_it_fails(url):
    with pytest.raises(NumevalError) as error:
        list(Endpoint(url, "m", retries=0).replies(["?"]))
    return str(error.value)


@pytest.fixture
def no_proxies(monkeypatch):
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not installed")
def test_a_tls_failure_is_named(server, no_proxies, tmp_path, monkeypatch):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=mock".split()
    request += ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run(request, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with chat_server(tls) as private:
        private.answer = lambda request: saying("7")
        assert re.search("self.signed certificate.*SSL_CERT_FILE", why_it_fails(private.url))
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        assert replies(private, ["?"]) == [Reply("7")]
    assert "TLS failed" in why_it_fails(server.url.replace("http:", "https:"))
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "missing.pem"))
    assert "SSL_CERT_FILE" in why_it_fails(server.url)


def test_a_proxy_failure_is_named(server, no_proxies, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        closed = f"127.0.0.1:{deaf.getsockname()[1]}"
        said = why_it_fails(f"http://{closed}/v1")
        assert "refused" in said and "proxy" not in said
        monkeypatch.setenv("HTTP_PROXY", f"http://me:{KEY}@{closed}")
        said = why_it_fails(server.url)
        assert re.search("refused.*HTTP_PROXY.*NO_PROXY", said) and KEY not in said
        monkeypatch.setenv("HTTPS_PROXY", server.url.removesuffix("/v1"))
        assert re.search("407.*HTTPS_PROXY", why_it_fails(f"https://{closed}/v1"))
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        server.answer = lambda request: saying("7")
        assert replies(server, ["?"]) == [Reply("7")]
        monkeypatch.setenv("HTTP_PROXY", f"gopher://me:{KEY}@{closed}")
        said = why_it_fails(server.url)
        assert "HTTP_PROXY" in said and KEY not in said
