"""The stand-in behind a real socket."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Event, Thread

from fsc_orchestration.demo.github.messages import Site
from fsc_orchestration.demo.github.stand_in import StandIn


@contextmanager
def serve(stand_in: StandIn, port: int = 0, prefix: str = "") -> Iterator[str]:
    """Listen on loopback and give the API's base URL. `prefix="/api/v3"` plays Enterprise Server."""
    with _Server(stand_in, port, prefix) as server:
        Thread(target=server.serve_forever, args=(0.05,), name="github-stand-in", daemon=True).start()
        try:
            yield server.site.api
        finally:
            server.stop()


class _Server(ThreadingHTTPServer):
    # With the default of 5, a burst's connections would wait a second for the kernel to try again.
    request_queue_size = 1024

    def __init__(self, stand_in: StandIn, port: int, prefix: str) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.stand_in = stand_in
        self.site = Site(f"http://127.0.0.1:{self.server_port}", prefix)
        self.stopping = Event()
        self.connections: set[socket.socket] = set()

    def stop(self) -> None:
        """Also cut kept-alive and hanging connections, which would otherwise go on being answered."""
        self.shutdown()
        self.stopping.set()
        for connection in self.connections.copy():
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        self.server.connections.add(self.connection)
        try:
            # Clients time out and get killed; that is what many tests are about.
            with suppress(ConnectionError):
                super().handle()
        finally:
            self.server.connections.discard(self.connection)

    def _answer(self) -> None:
        stand_in = self.server.stand_in
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        with stand_in.in_flight():
            reply = stand_in.handle(self.command, self.path, dict(self.headers), body, self.server.site)
            stopping = self.server.stopping.wait(reply.delay)
        if reply.drop or stopping:
            self.close_connection = True
            return
        self.send_response_only(reply.status)
        for name, value in reply.headers.items():
            self.send_header(name, value)
        if reply.status not in (204, 304):
            self.send_header("content-length", str(len(reply.body)))
        self.end_headers()
        self.wfile.write(reply.body)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = _answer

    def log_message(self, format: str, *args: object) -> None:
        """Stay silent: the stand-in keeps its own record."""
