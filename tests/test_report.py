"""The report, on models whose faults we know. The endpoint is a mock on loopback."""

import json
import re
import threading
import time
from decimal import Context
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from transformers import AutoConfig, AutoModelForSeq2SeqLM, AutoTokenizer

from numeval_nb import NumevalError, decode, find_numerals, report
from numeval_nb.engine.endpoints import Endpoint, Reply


@pytest.fixture(autouse=True)
def without_benchmarks(no_data, monkeypatch):
    monkeypatch.setenv("NUMEVAL_DATA", str(no_data))


def exact(question):
    """Right on the curves' questions and on comparison; silent on the rest."""
    values = [numeral.value for numeral in find_numerals(question)]
    if len(values) == 2:
        a, b = values
        copied = a if question.endswith(f"{question.split()[0]} score?") else b
        ways = {"plus": a + b, "minus": a - b, "larger": max(a, b), "scored": copied}
        return next((f"{value:f}" for word, value in ways.items() if word in question), None)


def up_to_four_digits(question):
    return 0 if re.search(r"\d{5}", question) else exact(question)


def three_significant(question):
    answer = exact(question)
    return answer and f"{Context(prec=3).create_decimal(answer):f}"


def no_signs(question):
    return exact(question.replace("-", ""))


def needs_e_digit(question):
    return exact(decode(question, "e-digit")) if " e " in question else 0


@pytest.mark.parametrize(
    ("model", "rescaled", "fresh"),
    [(exact, None, None), (up_to_four_digits, 5, 5), (three_significant, None, 4)],
)
def test_a_known_fault_is_found_where_it_is(model, rescaled, fresh):
    (found,) = report(model, rounds=24)["models"]
    assert (found["rescaled"]["breaks_at"], found["fresh"]["breaks_at"]) == (rescaled, fresh)
    assert len(found["summary"]) == 5 and ("no break" in found["summary"][2]) == (fresh is None)
    assert bool(found["failures"]) == bool(fresh) and "No surface form" in found["summary"][4]


def test_signs_forms_and_models_are_compared(tmp_path):
    first, second = report(no_signs, needs_e_digit, rounds=24, out=tmp_path / "a.html")["models"]
    assert first["summary"][3] == "It is clearly worse with negatives."
    assert second["summary"][4] == "The e-digit form helps most, by 100 points."
    gains = {row["name"]: (row["change"], row["clear"]) for row in second["against_first"]}
    assert gains["comparison"] == (-100, True) and gains["magnitude"] == (0, False)
    assert first["skills"][2]["unparsable"] == second["skills"][2]["wrong"] == 24
    assert json.loads((tmp_path / "a.json").read_text())["models"][1] == second
    assert not re.search("<script|src=|href=", (tmp_path / "a.html").read_text())
    (tmp_path / "mine.json").write_text("[]")
    with pytest.raises(NumevalError, match="mine.json: already exists"):
        report(exact, out=tmp_path / "mine.html")
    (tuned,) = report(needs_e_digit, form="e-digit", rounds=4)["models"]
    assert tuned["skills"][0]["value"] == 100


def test_benchmarks_are_added_when_they_are_there(request, monkeypatch):
    monkeypatch.undo()
    found = report(exact, rounds=3, data=request.getfixturevalue("benchmarks"))["models"][0]
    names = "Stress Test", "SVAMP", "DROP", "DROP FACTOR(100)"
    assert {row["name"]: row["n"] for row in found["benchmarks"]} == dict.fromkeys(names, 3)


KEY = "a-key-for-this-test"


@pytest.fixture
def server(monkeypatch):
    """A prompt that names a fault gets that fault. Any other is answered by `exact`."""
    seen = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            prompt = body["messages"][0]["content"]
            seen.append(prompt)
            status = int(prompt) if prompt.isdigit() else 200
            if prompt == "busy once" and seen.count(prompt) == 1:
                status = 429
            if self.headers["Authorization"] != f"Bearer {KEY}":
                status = 401
            time.sleep(0.6 * (prompt == "slow"))
            text = {"empty": None, "echo": f"<i>{KEY}", "cut": "12"}.get(
                prompt, exact(prompt) or "7"
            )
            choice = {"message": {"content": text}, "finish_reason": "length" * (prompt == "cut")}
            content = json.dumps({"choices": [choice]}).encode()
            if prompt != "slow":
                self.send_response(status)
                self.send_header("Content-Length", str(len(content)))
                self.end_headers()
                self.wfile.write(content[:9] if prompt == "broken" else content)

        def log_message(self, *_):
            pass

    monkeypatch.setenv("NUMEVAL_API_KEY", KEY)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as mock:
        threading.Thread(target=mock.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{mock.server_port}/v1", seen
        mock.shutdown()


def test_an_endpoints_faults_are_not_wrong_answers(server):
    url, seen = server
    expected = {
        "busy once": Reply("7"),
        "503": Reply("status 503", "failed"),
        "400": Reply("status 400", "failed"),
        "empty": Reply(""),
        "cut": Reply("12", "cut off"),
        "echo": Reply("<i>[key]"),
    }
    endpoint = Endpoint(url, "m", pause=0)
    assert endpoint.replies(list(expected), 9) == list(expected.values())
    assert [seen.count(prompt) for prompt in ("busy once", "503", "400")] == [2, 4, 1]
    endpoint.timeout = 0.2
    assert [reply.status for reply in endpoint.replies(["slow", "broken"], 9)] == ["failed"] * 2
    with pytest.raises(NumevalError, match="answers no request"):
        Endpoint(url, "m", pause=0).replies(["500"] * 99, 9)
    assert seen.count("500") == 8 * 4


def test_the_command_resumes_gates_and_keeps_the_key_to_itself(
    server, numeval, tmp_path, monkeypatch
):
    url, seen = server
    asked = "report", "<m>", "--endpoint", url, "--out", tmp_path / "r.html", "--rounds"
    status, out, error = numeval(*asked, 2, "--fail-under", 10)
    first = len(seen)
    assert status == 0 and "skill questions" in out
    with (tmp_path / "r.replies.jsonl").open("a") as file:
        file.write('\n["half a li')
    assert numeval(*asked, 3, "--fail-under", 90)[0] == 1
    assert 0 < len(seen) - first < first and not set(seen[first:]) & set(seen[:first])
    written = out + error + "".join(path.read_text() for path in tmp_path.iterdir())
    assert KEY not in written and "<m>" not in (tmp_path / "r.html").read_text()
    monkeypatch.setenv("NUMEVAL_API_KEY", "a-wrong-key")
    status, _, error = numeval(*asked, 9)
    assert status == 2 and "401" in error and "a-wrong-key" not in error


def test_an_interrupted_endpoint_is_not_asked_again(server, tmp_path):
    class Interrupted(Endpoint):
        def replies(self, prompts, limit):
            if seen:
                raise KeyboardInterrupt
            return super().replies(prompts, limit)

    (url, seen), options = server, {"rounds": 1, "out": tmp_path / "r.html", "data": tmp_path}
    with pytest.raises(KeyboardInterrupt):
        report(Interrupted(url, "m"), **options)
    assert len(seen) == 8
    report(Endpoint(url, "m"), **options)
    assert seen[8:] and not set(seen[:8]) & set(seen[8:])


def test_failed_questions_are_left_out_and_time_stops_the_rest():
    def flaky(question):
        if "minus" in question:
            raise OSError(KEY)
        return exact(question)

    result = report(flaky, minutes=1e-9)
    (found,) = result["models"]
    point = found["fresh"]["points"][0]
    assert (found["rounds"], point["value"], point["n"], point["failed"]) == (4, 100, 3, 1)
    assert KEY not in json.dumps(result)


def test_every_kind_of_folder_is_examined(tiny, encoder, trained, tmp_path):
    with pytest.raises(NumevalError, match="a model that writes"):
        report(encoder.name)
    tokenizer = AutoTokenizer.from_pretrained(tiny.name)
    sizes = {"d_model": 16, "d_ff": 16, "d_kv": 4, "num_layers": 1, "num_heads": 2}
    config = AutoConfig.for_model(
        "t5", vocab_size=len(tokenizer), decoder_start_token_id=0, **sizes
    )
    for part in (tokenizer, AutoModelForSeq2SeqLM.from_config(config)):
        part.save_pretrained(tmp_path / "t5")
    models = tiny.name, trained / "system/qp", tmp_path / "t5", trained / "system"
    options = {"rounds": 1, "max_new_tokens": 3, "out": tmp_path / "r.html"}
    base, adapter, t5, system = report(*models, **options)["models"]
    replies = [[mark["reply"] for mark in own["marks"]] for own in (base, adapter, t5)]
    assert replies[0] != replies[1] and len(set(map(len, replies))) == 1 and base["tokenizer"]
    assert [row["name"] for row in system["skills"]] == ["inference"]
    assert system["summary"][4] == "Surface forms: not supported."
    assert "They answer in different ways" in (tmp_path / "r.html").read_text()
