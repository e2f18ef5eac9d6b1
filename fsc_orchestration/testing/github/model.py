"""Repos, workflows and runs, and the requests and replies about them.

A run holds only instants; its status follows from the time.
"""

import json
import math
from bisect import bisect_left
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any, Literal
from urllib.parse import urlencode

NEVER = datetime.max.replace(tzinfo=UTC)


@dataclass(frozen=True, slots=True)
class Outcome:
    """How one attempt goes. `queued` and `duration` are seconds, and either may be `math.inf`."""

    conclusion: str = "success"
    queued: float = 0.0
    duration: float = 2.0
    log: str = "Completed successfully"
    job: str = "run_dbt_jobs"
    step: str = "Run dbt"
    never_starts: str | None = None
    """The job gets no runner, no steps and no log. Only its annotation has this message."""
    cancelled_sibling: bool = False
    """A second job, which is cancelled before it gets a runner, as in a matrix with fail-fast."""
    not_queued: float = 0.0
    """For this many seconds the run shows as queued, but GitHub refuses to cancel it."""


BILLING_STOP = Outcome(
    "failure",
    duration=3,
    never_starts="The job was not started because recent account payments have failed or your spending limit"
    " needs to be increased. Please check the 'Billing & plans' section in your settings",
)


Script = Outcome | Callable[[int, int], Outcome]
Concurrency = Literal["queue", "cancel"] | None


def _after(instant: datetime, seconds: float) -> datetime:
    return NEVER if instant is NEVER or math.isinf(seconds) else instant + timedelta(seconds=seconds)


@dataclass(slots=True, eq=False)
class Attempt:
    number: int
    outcome: Outcome
    actor: str
    requested_at: datetime
    conclusion: str
    released_at: datetime = NEVER
    starts_at: datetime = NEVER
    ends_at: datetime = NEVER

    def release(self, at: datetime) -> None:
        """Let the attempt out of its concurrency group and into the runners' queue."""
        self.released_at = at
        self.starts_at = _after(at, self.outcome.queued)
        self.ends_at = _after(self.starts_at, self.outcome.duration)

    def has_started(self, now: datetime) -> bool:
        return self.starts_at <= min(now, self.ends_at) and not self.outcome.never_starts

    def status(self, now: datetime) -> str:
        if now >= self.ends_at:
            return "completed"
        if self.has_started(now):
            return "in_progress"
        return "queued" if now >= self.released_at else "pending"


@dataclass(frozen=True, slots=True)
class RunState:
    """A run as it stood when it was looked at."""

    id: int
    repo: str
    file: str
    number: int
    ref: str
    inputs: Mapping[str, Any]
    actor: str
    event: str
    created_at: datetime
    attempt: int
    status: str
    conclusion: str | None
    ended_at: datetime | None


@dataclass(slots=True, eq=False)
class Run:
    id: int
    workflow: Workflow
    number: int
    ref: str
    inputs: Mapping[str, Any]
    actor: str
    event: str
    created_at: datetime
    attempts: list[Attempt] = field(default_factory=list)

    @property
    def latest(self) -> Attempt:
        return self.attempts[-1]

    def state(self, now: datetime) -> RunState:
        ended = now >= self.latest.ends_at
        return RunState(
            id=self.id,
            repo=self.workflow.repo.name,
            file=self.workflow.file,
            number=self.number,
            ref=self.ref,
            inputs=self.inputs,
            actor=self.actor,
            event=self.event,
            created_at=self.created_at,
            attempt=self.latest.number,
            status=self.latest.status(now),
            conclusion=self.latest.conclusion if ended else None,
            ended_at=self.latest.ends_at if ended else None,
        )


class History:
    """Runs, oldest first, with the open ones set apart so that finding them costs no scan."""

    def __init__(self) -> None:
        self.runs: list[Run] = []
        self._maybe_open: dict[int, Run] = {}

    def mark_open(self, run: Run) -> None:
        self._maybe_open[run.id] = run

    def open_runs(self, now: datetime) -> list[Run]:
        self._maybe_open = {run.id: run for run in self._maybe_open.values() if now < run.latest.ends_at}
        return sorted(self._maybe_open.values(), key=lambda run: run.id)

    def remove(self, run: Run) -> None:
        del self.runs[bisect_left(self.runs, run.id, key=lambda run: run.id)]
        self._maybe_open.pop(run.id, None)


@dataclass(eq=False)
class Workflow:
    """A workflow's settings, which a test may change at any time, and its runs."""

    id: int
    repo: Repo
    file: str
    script: Script = field(default_factory=Outcome)
    inputs: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    state: str = "active"
    dispatchable: bool = True
    concurrency: Concurrency = None
    run_count: int = 0
    history: History = field(default_factory=History, repr=False)
    # The concurrency group: the attempt that holds it, then the one that waits.
    _group: list[Attempt] = field(default_factory=list, repr=False)

    @property
    def path(self) -> str:
        return f".github/workflows/{self.file}"

    @property
    def name(self) -> str:
        return self.file.rpartition(".")[0]

    def begin_attempt(self, run: Run, actor: str, now: datetime) -> None:
        number = len(run.attempts) + 1
        outcome = self.script if isinstance(self.script, Outcome) else self.script(run.number, number)
        attempt = Attempt(number, outcome, actor, now, outcome.conclusion)
        run.attempts.append(attempt)
        self.history.mark_open(run)
        self.repo.history.mark_open(run)
        attempt.release(self._join_group(attempt, now) if self.concurrency else now)

    def end_attempt(self, attempt: Attempt, conclusion: str, now: datetime) -> None:
        attempt.ends_at, attempt.conclusion = now, conclusion
        if len(self._group) == 2 and self._group[0] is attempt and now < self._group[1].ends_at:
            self._group[1].release(now)

    def _join_group(self, attempt: Attempt, now: datetime) -> datetime:
        """Cancel whatever the newcomer displaces, and say when its turn comes."""
        unfinished = [other for other in self._group if now < other.ends_at]
        holder = unfinished[:1] if self.concurrency == "queue" else []
        self._group = [*holder, attempt]
        for displaced in unfinished[len(holder) :]:
            self.end_attempt(displaced, "cancelled", now)
        return holder[0].ends_at if holder else now


@dataclass(frozen=True)
class Commit:
    """One file's change on the default branch. A branch's commit is merged later than it was made."""

    sha: str
    path: str
    made_at: datetime
    merged_at: datetime
    files: Mapping[str, bytes]


@dataclass(frozen=True)
class Artifact:
    id: int
    name: str
    run: Run
    archive: bytes = field(repr=False)
    created_at: datetime
    expires_at: datetime
    is_from_fork: bool


@dataclass(eq=False)
class Repo:
    id: int
    name: str
    default_branch: str
    refs: set[str]
    actions_enabled: bool = True
    archived: bool = False
    commits: list[Commit] = field(default_factory=list, repr=False)
    workflows: dict[str, Workflow] = field(default_factory=dict, repr=False)
    files: dict[str, bytes] = field(default_factory=dict, repr=False)
    branch_files: dict[str, dict[str, bytes]] = field(default_factory=dict, repr=False)
    """For the branches that share no file with the default one, as a docs branch does not."""
    artifacts: dict[int, Artifact] = field(default_factory=dict, repr=False)
    history: History = field(default_factory=History, repr=False)

    @property
    def owner(self) -> str:
        return self.name.partition("/")[0].lower()

    def head_at(self, instant: datetime) -> str | None:
        return next((commit.sha for commit in reversed(self.commits) if commit.merged_at <= instant), None)


JSON = "application/json; charset=utf-8"


@dataclass(slots=True)
class Reply:
    """What to send after `delay` seconds. With `drop`, hang up instead. Header names are lower case."""

    status: int
    headers: dict[str, str] = field(default_factory=dict)
    body: bytes = b""
    delay: float = 0.0
    drop: bool = False


@dataclass(frozen=True, slots=True)
class Site:
    origin: str
    prefix: str

    @property
    def api(self) -> str:
        return self.origin + self.prefix


@dataclass(slots=True)
class Request:
    method: str
    path: str
    query: Mapping[str, str]
    headers: Mapping[str, str]
    body: bytes
    site: Site
    now: datetime
    # Filled in once the token has been checked.
    actor: str = ""
    may_write: bool = False
    installed_on: str | None = None
    """The owner that an App's installation token is for."""


class Refusal(Exception):
    """Ends a request with one of GitHub's error replies."""

    def __init__(self, status: int, message: str, headers: Mapping[str, str] | None = None) -> None:
        self.reply = json_reply({"message": message, "status": str(status)}, status)
        self.reply.headers.update(headers or {})


def not_found() -> Refusal:
    return Refusal(404, "Not Found")


def json_reply(payload: object, status: int = 200) -> Reply:
    return Reply(status, {"content-type": JSON}, json.dumps(payload).encode())


def moved(request: Request, repo: Repo, rest: str) -> Reply:
    query = f"?{urlencode(request.query)}" if request.query else ""
    url = f"{request.site.api}/repositories/{repo.id}{rest}{query}"
    reply = json_reply({"message": "Moved Permanently", "url": url}, 301 if request.method == "GET" else 307)
    reply.headers["location"] = url
    return reply
