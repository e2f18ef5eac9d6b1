"""One request to GitHub through PyGithub, sent at most once."""

import logging
import re
import threading
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Mapping
from datetime import datetime, timedelta
from functools import partial
from queue import Empty, LifoQueue
from typing import Any, Protocol, TypeVar
from urllib.parse import urlsplit

import msgspec
import requests
from github import Github
from urllib3.exceptions import ConnectTimeoutError, MaxRetryError, ProxyError

from fsc_orchestration.config import GitHubSettings
from fsc_orchestration.github.auth import Credentials
from fsc_orchestration.github.model import GitHubError, NotSentError, Reply
from fsc_orchestration.github.rate_limit import DEFAULT_CREDENTIAL, ApiStatus, is_rate_limit
from fsc_orchestration.times import format_instant

TIMEOUT_SECONDS = 15  # GitHub gives up on a request after 10.
_WAIT_FOR_CONNECTION_SECONDS = 5

T = TypeVar("T")

_JSON = "application/vnd.github+json"
_REMEMBERED_REPLIES = 4096
_REDIRECTS = {301, 307, 308}
_REPO = re.compile(r"/repos/[^/?]+/[^/?]+|/repositories/\d+")
_SECOND, _MINUTE = timedelta(seconds=1), timedelta(minutes=1)


class Transport(Protocol):
    def __call__(self, method: str, path: str, headers: Mapping[str, str], body: Any) -> Reply: ...


class PyGithubTransport:
    """A pool of PyGithub clients, which are not thread-safe. Its size caps the requests in flight."""

    def __init__(self, base_url: str, settings: GitHubSettings) -> None:
        self._base_url, self._settings = base_url, settings
        logging.getLogger("github.Requester").setLevel(logging.WARNING)  # Below this it logs tokens.
        # Last in, first out: quiet times reuse one warm connection.
        self._clients: LifoQueue[Github | None] = LifoQueue()
        for _ in range(settings.max_in_flight):
            self._clients.put(None)

    def __call__(self, method: str, path: str, headers: Mapping[str, str], body: Any) -> Reply:
        try:
            client = self._clients.get(timeout=_WAIT_FOR_CONNECTION_SECONDS) or self._new_client()
        except Empty:
            raise NotSentError("Every connection to GitHub was waiting for an answer.") from None
        try:
            return Reply(*client.requester.requestJson(method, path, headers=dict(headers), input=body))
        except (OSError, RuntimeError) as error:
            # An error's own text can quote a header, and so the token. Only its kind is passed on.
            if _never_connected(error):
                raise NotSentError(f"Could not connect to GitHub ({type(error).__name__}).") from None
            raise GitHubError(f"GitHub gave no answer ({type(error).__name__}).") from None
        finally:
            self._clients.put(client)

    def _new_client(self) -> Github:
        return Github(
            base_url=self._base_url,
            user_agent="fsc-orchestration",
            api_version=self._settings.api_version,
            verify=str(self._settings.ca_bundle) if self._settings.ca_bundle else True,
            timeout=TIMEOUT_SECONDS,
            retry=None,  # The default sends a POST up to 11 times.
            seconds_between_requests=None,
            seconds_between_writes=None,
            pool_size=1,
        )


def _never_connected(error: Exception) -> bool:
    cause = error.args[0] if isinstance(error, requests.ConnectionError) and error.args else None
    reason = cause.reason if isinstance(cause, MaxRetryError) else None
    if isinstance(reason, ProxyError):
        # urllib3 also blames the proxy for a connection that breaks after the request has gone out.
        reason = reason.original_error
        if str(reason).startswith("Tunnel connection failed"):
            return True
    # urllib3 files refused connections and unknown hosts under its connect timeout.
    return isinstance(reason, ConnectTimeoutError) or "CERTIFICATE_VERIFY_FAILED" in str(reason)


class Session:
    def __init__(
        self, base_url: str, transport: Transport, credentials: Credentials, clock: Callable[[], datetime]
    ) -> None:
        self._base_url, self._transport, self._credentials = base_url, transport, credentials
        self.clock = clock
        self._statuses: dict[str, ApiStatus] = {}
        self._least_skew: timedelta | None = None
        self._logins: dict[str, str | None] = {}
        self._renamed: dict[str, str] = {}
        self._remembered: OrderedDict[tuple[str, type], tuple[str, Any]] = OrderedDict()
        self._sent_at: dict[tuple[str, str], deque[datetime]] = defaultdict(deque)
        self._lock = threading.Lock()

    @property
    def skew(self) -> timedelta:
        """How far GitHub's clock is ahead of ours, at the least."""
        return self._least_skew or timedelta(0)

    def login(self, repo: str) -> str | None:
        """Give the login that our runs in `repo` show as their actor."""
        ours = self._credentials(repo)
        if ours.account not in self._logins:
            self._logins[ours.account] = ours.login(partial(self._send, credential=ours.account))
        return self._logins[ours.account]

    def credential(self, repo: str) -> str:
        return self._credentials(repo).name(repo)

    def status(self, repo: str) -> ApiStatus:
        """Give the limits and failures of the credential that serves `repo`."""
        return self._status_of(self.credential(repo))

    def sent_lately(self, credential: str, method: str) -> int:
        """Count this process's requests of the last minute, 304s included."""
        with self._lock:
            sent_at, now = self._sent_at[credential, method], self.clock()
            while sent_at and not now - _MINUTE <= sent_at[0] <= now:
                sent_at.popleft()
            return len(sent_at)

    def learn(self, others: Mapping[str, ApiStatus]) -> dict[str, ApiStatus]:
        """Take in what other processes have heard, and return every credential's status."""
        with self._lock:
            for name in self._statuses.keys() | others.keys():
                other = others.get(name, ApiStatus()).rewound(self.clock())
                self._statuses[name] = self._status_of(name).merged(other)
            return dict(self._statuses)

    def request(
        self,
        method: str,
        repo: str,
        path: str,
        body: Any = None,
        headers: Mapping[str, str] | None = None,
        *,
        by: datetime | None = None,
    ) -> Reply:
        """Send a request with the credential for `repo`, starting no later than `by`.

        It is repeated only after a reply that proves it had no effect.
        """
        if old := _REPO.match(path):
            path = self._renamed.get(old[0], old[0]) + path[old.end() :]
        credential = self.credential(repo)
        self._obey_limit(credential)  # Before a token is minted for nothing.
        token = self._token(repo)
        reply = self._send(method, path, token, body, headers, by, credential)
        if reply.status == 401 and self._credentials(repo).forget(repo, token):
            reply = self._send(method, path, self._token(repo), body, headers, by, credential)
        return reply

    def get(self, repo: str, path: str, shape: type[T], accept: str = _JSON) -> T:
        """Read conditionally: an unchanged answer costs nothing from the hourly budget."""
        with self._lock:
            etag, value = self._remembered.get((path, shape), ("", None))
        headers = {"Accept": accept} | ({"If-None-Match": etag} if etag else {})
        reply = self.request("GET", repo, path, headers=headers)
        if reply.status != 304:
            if reply.status != 200:
                raise GitHubError(reply.message, reply.status)
            try:
                etag, value = reply.headers.get("etag", ""), msgspec.json.decode(reply.text, type=shape)
            except msgspec.DecodeError as error:
                raise GitHubError(f"GitHub's answer could not be read: {error}.") from None
        with self._lock:
            self._remembered[path, shape] = etag, value
            self._remembered.move_to_end((path, shape))
            if len(self._remembered) > _REMEMBERED_REPLIES:
                self._remembered.popitem(last=False)
        return value  # type: ignore[no-any-return]

    def cached(self, shape: type[T]) -> dict[str, tuple[str, T]]:
        """Return the ETag and the answer for each path that `get` has read in this shape."""
        with self._lock:
            return {path: known for (path, kind), known in self._remembered.items() if kind == shape}

    def add_to_cache(self, shape: type[T], answers: Mapping[str, tuple[str, T]]) -> None:
        with self._lock:
            self._remembered.update({(path, shape): known for path, known in answers.items()})

    def _status_of(self, credential: str) -> ApiStatus:
        return self._statuses.get(credential, ApiStatus()).rewound(self.clock())

    def _obey_limit(self, credential: str) -> None:
        if self.clock() < (until := self._status_of(credential).blocked_until):
            raise NotSentError(f"GitHub's rate limit holds until {format_instant(until)}.")

    def _token(self, repo: str) -> str:
        ours = self._credentials(repo)
        try:
            return ours.token(repo, self._send, self.clock())
        except GitHubError as error:
            if error.status is None:  # Whatever became of the mint, the request itself was never made.
                raise NotSentError(str(error)) from None
            if error.status == 401:
                self._note_failure(ours.account, str(error), rejected=True)
            raise

    def _send(
        self,
        method: str,
        path: str,
        token: str,
        body: Any = None,
        headers: Mapping[str, str] | None = None,
        by: datetime | None = None,
        credential: str = DEFAULT_CREDENTIAL,
    ) -> Reply:
        headers = {
            "Authorization": f"Bearer {token}",
            "Accept": _JSON,
            **(headers or {}),
        }
        reply = self._send_once(credential, method, path, headers, body, by)
        if reply.status in _REDIRECTS and (moved := self._own_path(reply.headers.get("location", ""))):
            # Remembered, because each redirect would be counted against the hourly budget.
            if (old := _REPO.match(path)) and (new := _REPO.match(moved)):
                self._renamed[old[0]] = new[0]
            reply = self._send_once(credential, method, moved, headers, body, by)
        return reply

    def _send_once(
        self,
        credential: str,
        method: str,
        path: str,
        headers: Mapping[str, str],
        body: Any,
        by: datetime | None,
    ) -> Reply:
        self._obey_limit(credential)
        asked_at = self.clock()
        if by and asked_at > by:
            raise NotSentError("The claim ran out before the request could be sent.")
        self.sent_lately(credential, method)  # Which also forgets the older ones.
        self._sent_at[credential, method].append(asked_at)
        try:
            reply = self._transport(method, path, headers, body)
        except GitHubError as error:
            self._note_failure(credential, str(error))
            raise
        now = self.clock()
        with self._lock:
            self._statuses[credential] = self._status_of(credential).after_reply(reply, now)
            if date := reply.date:
                self._narrow_skew(least=date - now, most=date + _SECOND - asked_at)
        if is_rate_limit(reply):
            raise NotSentError(reply.message, reply.status)
        return reply

    def _note_failure(self, credential: str, message: str, *, rejected: bool = False) -> None:
        with self._lock:
            self._statuses[credential] = self._status_of(credential).after_failure(
                message, self.clock(), rejected=rejected
            )

    def _narrow_skew(self, *, least: timedelta, most: timedelta) -> None:
        """Keep the tightest lower bound on the clock skew, until a reply's Date header contradicts it."""
        if self._least_skew is None or not least <= self._least_skew <= most:
            self._least_skew = least

    def _own_path(self, location: str) -> str | None:
        """Give a redirect's path if it stays within the API, so that no token goes to another host."""
        base, target = urlsplit(self._base_url), urlsplit(location)
        if target.netloc not in {"", base.netloc} or not target.path.startswith(f"{base.path}/"):
            return None
        return target.path.removeprefix(base.path) + (f"?{target.query}" if target.query else "")
