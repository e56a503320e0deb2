"""A chat server on loopback, and what it may answer."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from numeval_nb import encode
from numeval_nb.diagnosis.probes.probe import Plan
from numeval_nb.diagnosis.probes.registry import planned_rounds

KEY = "a-key-for-this-test"
GENERATED = [q for round in planned_rounds(Plan(rounds=12, only=["skills"])) for q in round]
GOLDS = {encode(q.text, q.form or "original"): q.gold for q in GENERATED}
TRIVIAL = "What is 1 plus 1?"  # asked after a failure
GOLDS[TRIVIAL] = "2"


def question_in(request):
    return request["messages"][-1]["content"].removesuffix("Give only the answer.").strip()


def saying(content, reason="stop", **more):
    return 200, {"choices": [{"message": {"content": content, **more}, "finish_reason": reason}]}


def refusing(message, status=400):
    return status, {"error": {"message": message}}


def right(request):
    return saying(GOLDS[question_in(request)])


def serving(model, answer):
    """`answer`, from a server that calls its model `model`."""
    return answer[0], answer[1] | {"model": model}


@contextmanager
def chat_server(tls=None):
    """Its `answer` turns a request into a status, a body and perhaps headers."""
    mock = SimpleNamespace(answer=right, requests=[], headers=None, path=None)
    mock.asked = lambda: [q for q in map(question_in, mock.requests) if q != TRIVIAL]

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            mock.requests.append(request)
            mock.headers = self.headers
            mock.path = self.path
            status, body, *headers = mock.answer(request)
            if status is None:  # hang up
                return
            content = (body if isinstance(body, str) else json.dumps(body)).encode()
            self.send_response(status)
            self.send_header("Content-Length", str(len(content)))
            for name, value in dict(*headers, Location="/elsewhere").items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

        def do_CONNECT(self):  # as a proxy, it opens no tunnel
            self.send_error(407)

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 64

        def handle_error(self, *_):  # a client that has given up closes its connections
            pass

    with Server(("127.0.0.1", 0), Handler) as running:
        if tls:
            running.socket = tls.wrap_socket(running.socket, server_side=True)
        threading.Thread(target=running.serve_forever, args=[0.01], daemon=True).start()
        mock.url = f"{'https' if tls else 'http'}://127.0.0.1:{running.server_port}/v1"
        try:
            yield mock
        finally:
            running.shutdown()
