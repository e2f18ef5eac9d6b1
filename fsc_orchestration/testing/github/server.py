"""A request's way through the fake GitHub: the socket, faults, the token, the budget, the endpoint."""

import re
import socket
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import format_datetime
from hashlib import sha1
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from random import Random
from threading import Event, Thread
from urllib.parse import parse_qsl

from fsc_orchestration.testing.github.endpoints import answer_repo, answer_web, list_repos
from fsc_orchestration.testing.github.faults import Chaos, Fault, Faults, Injection, Target
from fsc_orchestration.testing.github.model import Refusal, Reply, Repo, Request, Site, moved, not_found
from fsc_orchestration.testing.github.state import Access, World
from fsc_orchestration.times import utc_now

_REPO_PATH = re.compile(r"/(?:repos/(?P<name>[^/]+/[^/]+)|repositories/(?P<id>\d+))(?P<rest>/.*|)")
_TOKEN_PATH = re.compile(r"/app/installations/(\d+)/access_tokens")
_UNSERVED = Site("http://127.0.0.1", "")


@dataclass(frozen=True, slots=True)
class SeenRequest:
    """`path` has no prefix and no query. `at` is by our clock, unskewed. A dropped reply has status 0."""

    method: str
    path: str
    query: Mapping[str, str]
    at: datetime
    status: int

    @property
    def is_dispatch(self) -> bool:
        return _kind(self.method, self.path) == "dispatch"


class FakeGitHub(World, Access):
    """GitHub in memory. It is safe across threads, and starts none and never sleeps.

    `keep_requests` bounds the record of requests, and `keep_runs` the runs of each workflow.
    """

    def __init__(
        self,
        clock: Callable[[], datetime] = utc_now,
        *,
        keep_requests: int | None = None,
        keep_runs: int | None = None,
    ) -> None:
        World.__init__(self, clock, keep_runs)
        Access.__init__(self)
        self.latency = 0.0
        """Seconds added to the delay of every reply."""
        self.most_in_flight = 0
        """The most requests that the server has held at once."""
        self._in_flight = 0
        self._requests: deque[SeenRequest] = deque(maxlen=keep_requests)
        self._faults = Faults()

    @property
    def requests(self) -> list[SeenRequest]:
        with self._lock:
            return list(self._requests)

    def inject(
        self,
        fault: Fault,
        *,
        times: int | None = 1,
        repo: str | None = None,
        on: Target = "dispatch",
        seconds: float | None = None,
    ) -> None:
        """Spoil the next `times` matching requests, or with None all of them until `clear_faults`.

        `seconds` is the length of a hang (120) or a slow reply (2), or a limit's `retry-after` (60).
        """
        with self._lock:
            if times is None or times > 0:
                repo_id = self._repo(repo).id if repo else None
                self._faults.injections.append(Injection(fault, times, repo_id, on, seconds))

    def chaos(
        self, random: Random, rate: float, *, on: Target = "any", faults: Sequence[Fault] = tuple(Fault)
    ) -> None:
        """Spoil that share of requests, each with a fault drawn from `faults`, until `clear_faults`."""
        self._faults.chaos = Chaos(random, rate, on, faults)

    def clear_faults(self) -> None:
        self._faults = Faults()

    @contextmanager
    def in_flight(self) -> Iterator[None]:
        with self._lock:
            self._in_flight += 1
            self.most_in_flight = max(self.most_in_flight, self._in_flight)
        try:
            yield
        finally:
            with self._lock:
                self._in_flight -= 1

    def handle(
        self, method: str, target: str, headers: Mapping[str, str], body: bytes = b"", site: Site = _UNSERVED
    ) -> Reply:
        """Answer at once. Waiting out the reply's `delay`, and dropping it, are left to the caller."""
        arrived_at = self.clock()
        path, _, query = target.partition("?")
        lowered = {name.lower(): value for name, value in headers.items()}
        with self._lock:
            self._create_due_runs()
            api_path = path.removeprefix(site.prefix)
            request = Request(method, api_path, dict(parse_qsl(query)), lowered, body, site, self.now())
            reply = _or_refusal(lambda: self._route(request, in_api=path.startswith(site.prefix)))
            self._requests.append(SeenRequest(method, api_path, request.query, arrived_at, reply.status))
        reply.headers["date"] = format_datetime(request.now.astimezone(UTC), usegmt=True)
        reply.delay += self.latency
        return reply

    def _route(self, request: Request, *, in_api: bool) -> Reply:
        if reply := answer_web(self, request):
            return reply
        if not in_api:
            raise not_found()
        address = _REPO_PATH.fullmatch(request.path)
        repo = self._find_repo(address) if address else None

        def answer() -> Reply:
            reply = _or_refusal(lambda: self._answer(request, repo, address))
            if request.actor:
                reply.headers.update(self._budget_headers(request))
            return reply

        injection = self._faults.draw(_kind(request.method, request.path), repo.id if repo else None)
        return injection.spoil(answer) if injection else answer()

    def _find_repo(self, address: re.Match[str]) -> Repo | None:
        if address["id"]:
            return self.repos_by_id.get(int(address["id"]))
        return self.repos_by_name.get(address["name"].lower())

    def _answer(self, request: Request, repo: Repo | None, address: re.Match[str] | None) -> Reply:
        self._identify(request)
        match request.method, request.path:
            case "GET", "/rate_limit":
                return self._rate_limit(request)
            # An App makes these three as itself, outside its installation's budget.
            case "GET", "/app":
                return self._app()
            case "GET", _ if repo and address and address["rest"] == "/installation":
                return self._installation(repo)
            case "POST", path if installation := _TOKEN_PATH.fullmatch(path):
                return self._mint_token(request, int(installation[1]))
        if self._budget(request).get("remaining") == 0:
            raise Refusal(403, f"API rate limit exceeded for {request.actor}.")
        reply = _conditional(request, _or_refusal(lambda: self._answer_counted(request, repo, address)))
        if reply.status != 304:
            self._charge(request)
        return reply

    def _answer_counted(self, request: Request, repo: Repo | None, address: re.Match[str] | None) -> Reply:
        if (request.method, request.path) == ("GET", "/user"):
            return self._user(request)
        if address is None and (listed := list_repos(self, request)):
            return listed
        if repo is None or address is None:
            raise not_found()
        if address["name"] and address["name"].lower() != repo.name.lower():
            return moved(request, repo, address["rest"])
        self._check_access(request, repo, address["rest"])
        return answer_repo(self, request, repo, address["rest"])


def _kind(method: str, path: str) -> Target:
    if method == "GET":
        return "read"
    return "dispatch" if path.endswith("/dispatches") else "any"


def _or_refusal(answer: Callable[[], Reply]) -> Reply:
    try:
        return answer()
    except Refusal as refusal:
        return refusal.reply


def _conditional(request: Request, reply: Reply) -> Reply:
    if request.method != "GET" or reply.status != 200:
        return reply
    token = request.headers.get("authorization", "").encode()  # An ETag belongs to one token.
    etag = reply.headers["etag"] = f'W/"{sha1(token + reply.body, usedforsecurity=False).hexdigest()}"'
    return Reply(304, {"etag": etag}) if request.headers.get("if-none-match") == etag else reply


@contextmanager
def serve(stand_in: FakeGitHub, port: int = 0, prefix: str = "") -> Iterator[str]:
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

    def __init__(self, stand_in: FakeGitHub, port: int, prefix: str) -> None:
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
