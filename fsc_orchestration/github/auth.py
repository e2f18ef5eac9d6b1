"""A token, or a GitHub App whose tokens are renewed before they run out."""

import threading
from collections import defaultdict
from collections.abc import Callable
from datetime import datetime, timedelta
from pathlib import Path
from typing import TypeVar

import msgspec
from github.Auth import AppAuth
from jwt import PyJWTError
from msgspec import Struct

from fsc_orchestration.config import Config
from fsc_orchestration.errors import UserError
from fsc_orchestration.github.model import ANY_BOT, GitHubError, NotSentError, Reply
from fsc_orchestration.github.rate_limit import DEFAULT_CREDENTIAL, owner_scope

Send = Callable[[str, str, str], Reply]
"""Takes a method, a path and a bearer token."""

_RENEW_AHEAD = timedelta(minutes=5)
_WAIT_FOR_MINT_SECONDS = 5
_PERSONAL_PREFIXES = ("ghp_", "github_pat_", "gho_", "ghu_")
_NO_CREDENTIALS = (
    "There are no GitHub credentials. Set GITHUB_TOKEN, or GITHUB_APP_ID and GITHUB_APP_PRIVATE_KEY."
)

T = TypeVar("T")


class _User(Struct):
    login: str


class _App(Struct):
    slug: str


class _Installation(Struct):
    id: int


class _Grant(Struct):
    token: str
    expires_at: datetime


class Token:
    def __init__(self, token: str, account: str) -> None:
        self._token, self.account = token, account

    def name(self, repo: str) -> str:
        """Name the credential that serves a repo. GitHub keeps its limits apart from any other's."""
        return self.account

    def token(self, repo: str, send: Send, now: datetime) -> str:
        return self._token

    def forget(self, repo: str, token: str) -> bool:
        return False

    def login(self, send: Send) -> str | None:
        """Give the login that our runs show as their actor, or None if the server does not say."""
        reply = send("GET", "/user", self._token)
        # The answer is kept, so a proxy's passing 403 must not turn a person's token into a bot's.
        if reply.status == 403 and not self._token.startswith(_PERSONAL_PREFIXES):
            return ANY_BOT
        return None if reply.status == 404 else _body(reply, _User).login


class App:
    account = DEFAULT_CREDENTIAL

    def __init__(self, app_id: str, private_key: str, installation: str | None) -> None:
        self._auth = AppAuth(app_id, private_key)
        self._installation = installation
        self._grants: dict[str, tuple[str, datetime]] = {}
        # A burst must mint one token for each installation, not one for each thread.
        self._locks: dict[str, threading.Lock] = defaultdict(threading.Lock)
        try:
            self._auth.create_jwt()
        except PyJWTError, ValueError, TypeError, AttributeError:
            raise UserError(
                "The GitHub App's private key is not a PEM key. Use the file from GitHub."
            ) from None

    def name(self, repo: str) -> str:
        return DEFAULT_CREDENTIAL if self._installation else owner_scope(repo)

    def token(self, repo: str, send: Send, now: datetime) -> str:
        name = self.name(repo)
        lock = self._locks[name]
        if not lock.acquire(timeout=_WAIT_FOR_MINT_SECONDS):
            raise NotSentError("GitHub is slow to renew the App's token.")
        try:
            if name not in self._grants or self._grants[name][1] <= now:
                self._grants[name] = self._mint(repo, send, now)
            return self._grants[name][0]
        finally:
            lock.release()

    def forget(self, repo: str, token: str) -> bool:
        """Drop a token that GitHub has rejected. Returns True if another can be had."""
        name = self.name(repo)
        with self._locks[name]:
            if self._grants.get(name, ("",))[0] == token:
                del self._grants[name]
        return True

    def login(self, send: Send) -> str | None:
        return f"{_body(send('GET', '/app', self._auth.create_jwt()), _App).slug}[bot]"

    def _mint(self, repo: str, send: Send, now: datetime) -> tuple[str, datetime]:
        jwt = self._auth.create_jwt()
        installation = (
            self._installation or _body(send("GET", f"/repos/{repo}/installation", jwt), _Installation).id
        )
        reply = send("POST", f"/app/installations/{installation}/access_tokens", jwt)
        grant = _body(reply, _Grant)
        lifetime = grant.expires_at - (reply.date or now)
        return grant.token, now + lifetime - min(_RENEW_AHEAD, lifetime / 2)


class Missing:
    """Absent or unusable credentials. Starting works, and each request fails with the reason."""

    def __init__(self, why: str, account: str) -> None:
        self.why, self.account = why, account

    def name(self, repo: str) -> str:
        return self.account

    def token(self, repo: str, send: Send, now: datetime) -> str:
        raise GitHubError(self.why, 401)

    def forget(self, repo: str, token: str) -> bool:
        return False

    def login(self, send: Send) -> str | None:
        raise GitHubError(self.why, 401)


Credential = Token | App | Missing
Credentials = Callable[[str], Credential]
"""Gives a repo's. Its `account` is the variable of a repo's or an owner's own token, if it has one."""


def read_credentials(config: Config) -> Credentials:
    found = {
        account: _read(config, account) for account in {DEFAULT_CREDENTIAL, *config.github.tokens.values()}
    }
    return lambda repo: found[config.github.token_variable(repo) or DEFAULT_CREDENTIAL]


def missing_credentials(config: Config) -> str:
    """Say what is wrong with the credentials that the repos need. Empty: nothing."""
    needed = map(read_credentials(config), [repo.name for repo in config.repos] or [""])
    return " ".join(dict.fromkeys(each.why for each in needed if isinstance(each, Missing)))


def _read(config: Config, account: str) -> Credential:
    try:
        if account != DEFAULT_CREDENTIAL:
            return Token(
                _token(config, account, f"[github.tokens] names {account}, which is not set."), account
            )
        if app_id := config.variable("GITHUB_APP_ID"):
            return App(app_id, _private_key(config), config.variable("GITHUB_APP_INSTALLATION_ID"))
        return Token(_token(config, "GITHUB_TOKEN", _NO_CREDENTIALS), account)
    except UserError as error:
        return Missing(str(error), account)


def _token(config: Config, variable: str, if_unset: str) -> str:
    if not (token := config.variable(variable)):
        raise UserError(if_unset)
    if not (token.isascii() and token.isprintable()):
        raise UserError(f"{variable} holds a character that no token has. Copy it again.")
    return token


def _private_key(config: Config) -> str:
    if key := config.variable("GITHUB_APP_PRIVATE_KEY"):
        return key.replace("\\n", "\n")  # As secret stores that hold one line keep it.
    if not (path := config.variable("GITHUB_APP_PRIVATE_KEY_PATH")):
        raise UserError("GITHUB_APP_ID needs GITHUB_APP_PRIVATE_KEY or GITHUB_APP_PRIVATE_KEY_PATH.")
    try:
        return Path(path).expanduser().read_text(errors="replace") or "empty"
    except OSError as error:
        raise UserError(f"GITHUB_APP_PRIVATE_KEY_PATH cannot be read: {error.strerror}.") from None


def _body[T](reply: Reply, shape: type[T]) -> T:
    if reply.status >= 300:
        raise (NotSentError if reply.status >= 500 else GitHubError)(reply.message, reply.status)
    try:
        return msgspec.json.decode(reply.text, type=shape)
    except msgspec.DecodeError:
        raise NotSentError("GitHub's answer could not be read. Check GITHUB_API_URL.") from None
