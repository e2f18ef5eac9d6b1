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
        if hook.is_up:
            hook.received.append(json.loads(body) if body else None)
        self.send_response(200 if hook.is_up else 503)
        self.send_header("Content-Length", "2")
        self.end_headers()
        self.wfile.write(b"ok")

    def do_GET(self):
        self.do_POST()

    def log_message(self, *arguments):
        pass


class Webhook:
    def __init__(self):
        self.received, self.tries, self.is_up = [], 0, True
        self.asked, self.answering = threading.Event(), threading.Event()
        self.answering.set()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.hook = self
        address = f"127.0.0.1:{self._server.server_port}/{PASSWORD}"
        self.url, self.http_url = f"json://{address}", f"http://{address}"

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
