"""A real webhook on loopback, which a test can take down."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PASSWORD = "hook-s3cret-path"


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        hook = self.server.hook
        hook.tries += 1
        hook.asked.set()
        hook.answering.wait()
        message = hook.read(body)
        status, reply = hook.answer(self.path, message) if hook.is_up else (503, "down")
        if status < 300:
            hook.received.append(message)
        self.send_response(status)
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply.encode())

    def do_GET(self):
        self.do_POST()

    def log_message(self, *arguments):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 100


class Webhook:
    """It answers 400 to a message that holds the text in `refuses`."""

    def __init__(self):
        self.received, self.tries, self.is_up = [], 0, True
        self.refuses = None
        self.asked, self.answering = threading.Event(), threading.Event()
        self.answering.set()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.hook = self
        self.address = f"127.0.0.1:{self._server.server_port}"
        self.url, self.http_url = (f"{scheme}://{self.address}/{PASSWORD}" for scheme in ("json", "http"))

    def read(self, body):
        return json.loads(body) if body else None

    def answer(self, path, message):
        return (400, "refused") if self.refuses and self.refuses in str(message) else (200, "ok")

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.answering.set()
        self._server.shutdown()
        self._server.server_close()

    @property
    def titles(self):
        return [message["title"] for message in self.received]

    @property
    def bodies(self):
        return [message["message"] for message in self.received]
