"""Types for GitHub's replies and errors. It does not import PyGithub, which is slow to load."""

from collections.abc import Mapping
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from pathlib import PurePosixPath

import msgspec
from msgspec import Struct

from fsc_orchestration.errors import UserError

ANY_BOT = "[bot]"
"""Stands for the login of a bot's token, which GitHub does not name."""


class Reply(Struct, frozen=True):
    status: int
    headers: Mapping[str, str]
    """With names in lower case."""
    text: str

    @property
    def message(self) -> str:
        try:
            message = msgspec.json.decode(self.text, type=_ErrorBody).message
        except msgspec.DecodeError:
            message = ""  # A proxy's error page says nothing that the status does not.
        words = "".join(c if c.isprintable() else " " for c in message[:300]).rstrip(". ")
        return f"GitHub answered {self.status}: {words}." if words else f"GitHub answered {self.status}."

    @property
    def date(self) -> datetime | None:
        try:
            return parsedate_to_datetime(self.headers.get("date", "")).replace(tzinfo=UTC)
        except ValueError:
            return None


class _ErrorBody(Struct):
    message: str


class GitHubError(UserError):
    """An error reply, or no reply. With no status, the request may or may not have taken effect."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status

    @property
    def is_gone(self) -> bool:
        """What was asked for is deleted, or hidden from us. A 403 says only that we may not look just now."""
        return self.status in {404, 410}

    @property
    def is_forbidden(self) -> bool:
        return self.status == 403 and not isinstance(self, NotSentError)


class NotSentError(GitHubError):
    """The request certainly had no effect, and may work later: no connection, or a rate limit."""


class NotCancellableYetError(GitHubError):
    """The run has not ended, but GitHub will not cancel it before it is queued."""


class Actor(Struct, frozen=True):
    login: str = ""
    type: str = ""


class Run(Struct, frozen=True, kw_only=True):
    id: int
    created_at: datetime
    path: str = ""
    event: str = ""
    status: str | None = None
    conclusion: str | None = None
    head_branch: str | None = None
    run_attempt: int = 1
    actor: Actor | None = None
    run_started_at: datetime | None = None
    """When the attempt was asked for, despite its name."""
    started_at: datetime | None = None
    """When its first job got a runner. GitHub says so only in the jobs, from which the poller fills it in."""
    updated_at: datetime | None = None
    html_url: str | None = None

    def is_on(self, ref: str) -> bool:
        return self.head_branch in {None, ref.removeprefix("refs/heads/").removeprefix("refs/tags/")}

    @property
    def workflow(self) -> str:
        return PurePosixPath(self.path.partition("@")[0]).stem


class Step(Struct, frozen=True):
    name: str
    conclusion: str | None = None


class Job(Struct, frozen=True):
    id: int
    name: str
    conclusion: str | None = None
    steps: tuple[Step, ...] = ()
    runner_id: int | None = None
    started_at: datetime | None = None

    @property
    def has_started(self) -> bool:
        """Whether it got a runner. `started_at` does not tell: GitHub sets it for a queued job too."""
        return bool(self.runner_id or self.steps)


class Workflow(Struct, frozen=True):
    path: str
    state: str


class Accepted(Struct, frozen=True):
    """A run was created. Old servers do not say which."""

    status: int
    run_id: int | None = None
    url: str | None = None
    sent_earlier_at: datetime | None = None
    """No request was needed: the run was there already."""


class Refused(Struct, frozen=True):
    """No run was created, and asking again would not help."""

    status: int
    reason: str


class Deferred(Struct, frozen=True):
    """No run was created, and it is safe to ask again."""

    status: int | None
    reason: str


class Unknown(Struct, frozen=True):
    """A run may or may not have been created."""

    status: int | None
    reason: str


Answer = Accepted | Refused | Deferred | Unknown
