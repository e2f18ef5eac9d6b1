"""Authenticated requests that obey rate limits, follow renames, and reuse what has not changed."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Mapping
from datetime import datetime, timedelta
from typing import Any, TypeVar
from urllib.parse import urlsplit

import msgspec

from fsc_orchestration.github.credentials import Credentials
from fsc_orchestration.github.replies import GitHubError, NotSentError, Reply
from fsc_orchestration.github.standing import Standing, is_rate_limit
from fsc_orchestration.github.transport import Transport
from fsc_orchestration.times import format_instant

T = TypeVar("T")

_REMEMBERED_REPLIES = 4096
_REDIRECTS = {301, 307, 308}


class Session:
    def __init__(
        self, base_url: str, transport: Transport, credentials: Credentials, clock: Callable[[], datetime]
    ) -> None:
        self._base_url, self._transport, self._credentials = base_url, transport, credentials
        self.clock = clock
        self.standing = Standing()
        self.skew = timedelta(0)
        """How far GitHub's clock is ahead of ours, to within a second."""
        self._remembered: OrderedDict[tuple[str, type], tuple[str, Any]] = OrderedDict()
        self._lock = threading.Lock()

    def request(
        self, method: str, repo: str, path: str, body: Any = None, headers: Mapping[str, str] | None = None
    ) -> Reply:
        """Ask with the credentials for `repo`. It is repeated only after a reply that proves it had no effect."""
        token = self._token(repo)
        reply = self._send(method, path, token, body, headers)
        if reply.status == 401 and self._credentials.forget(repo, token):
            reply = self._send(method, path, self._token(repo), body, headers)
        return reply

    def get(self, repo: str, path: str, shape: type[T]) -> T:
        """Read conditionally: an unchanged answer costs nothing from the hourly budget."""
        with self._lock:
            etag, value = self._remembered.get((path, shape), ("", None))
        reply = self.request("GET", repo, path, headers={"If-None-Match": etag} if etag else None)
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

    def login(self) -> str | None:
        return self._credentials.login(self._send)

    def learn(self, other: Standing) -> Standing:
        with self._lock:
            self.standing = self.standing.merged(other)
            return self.standing

    def _token(self, repo: str) -> str:
        try:
            return self._credentials.token(repo, self._send, self.clock())
        except GitHubError as error:
            if error.status is None:  # Whatever became of the mint, the request itself was never made.
                raise NotSentError(str(error)) from None
            raise

    def _send(
        self, method: str, path: str, token: str, body: Any = None, headers: Mapping[str, str] | None = None
    ) -> Reply:
        headers = {
            "Authorization": f"Bearer {token}",
            "Accept": "application/vnd.github+json",
            **(headers or {}),
        }
        reply = self._send_once(method, path, headers, body)
        if reply.status in _REDIRECTS and (moved := self._own_path(reply.headers.get("location", ""))):
            reply = self._send_once(method, moved, headers, body)
        return reply

    def _send_once(self, method: str, path: str, headers: Mapping[str, str], body: Any) -> Reply:
        if self.clock() < self.standing.blocked_until:
            raise NotSentError(
                f"GitHub's rate limit holds until {format_instant(self.standing.blocked_until)}."
            )
        try:
            reply = self._transport(method, path, headers, body)
        except GitHubError as error:
            with self._lock:
                self.standing = self.standing.after_failure(str(error), self.clock())
            raise
        now = self.clock()
        with self._lock:
            self.standing = self.standing.after_reply(reply, now)
        if date := reply.date:
            self.skew = date - now
        if is_rate_limit(reply):
            raise NotSentError(reply.message, reply.status)
        return reply

    def _own_path(self, location: str) -> str | None:
        """A renamed repo redirects within the API. The token follows it nowhere else."""
        base, target = urlsplit(self._base_url), urlsplit(location)
        if target.netloc not in {"", base.netloc} or not target.path.startswith(f"{base.path}/"):
            return None
        return target.path.removeprefix(base.path) + (f"?{target.query}" if target.query else "")
