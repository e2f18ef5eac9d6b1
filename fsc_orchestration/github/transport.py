"""One request to GitHub through PyGithub, sent at most once."""

import logging
from collections.abc import Mapping
from queue import Empty, LifoQueue
from typing import Any, Protocol

import requests
from github import Github
from urllib3.exceptions import ConnectTimeoutError, MaxRetryError, ProxyError

from fsc_orchestration.config import GitHubSettings
from fsc_orchestration.github.replies import GitHubError, NotSentError, Reply

TIMEOUT_SECONDS = 15  # GitHub gives up on a request after 10.
_WAIT_FOR_CONNECTION_SECONDS = 5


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
