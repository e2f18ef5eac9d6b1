"""What the audit reads from GitHub, at a pace that GitHub allows."""

import builtins
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import count
from typing import TypeVar
from urllib.parse import quote

from msgspec import Struct

from fsc_orchestration.config import Repo
from fsc_orchestration.github.client import GitHub
from fsc_orchestration.github.model import GitHubError, NotSentError, Workflow
from fsc_orchestration.github.rate_limit import RESERVE
from fsc_orchestration.github.remote_csv import GitHubFiles
from fsc_orchestration.times import format_instant

T = TypeVar("T")

MAX_RUNS = 20_000
"""For one workflow, of any event."""
READS_PER_MINUTE = 800
"""For one endpoint. GitHub allows 900, and others may use the same token."""

_PAGE = 100
_TRIES = 4
_MINUTE = timedelta(minutes=1)
_LONGEST_WAIT = timedelta(minutes=5)


class PastRun(Struct, frozen=True, gc=False):
    id: int
    created_at: datetime
    event: str
    conclusion: str | None = None
    head_sha: str | None = None


class _Runs(Struct):
    workflow_runs: list[PastRun]


class _Listed(Struct):
    full_name: str
    archived: bool = False


class _Parent(Struct):
    sha: str


class _Signature(Struct):
    date: datetime


class _Details(Struct):
    committer: _Signature


class Commit(Struct):
    commit: _Details
    parents: list[_Parent]


class Reader:
    """Safe to share between threads. It sends nothing but GET."""

    def __init__(self, github: GitHub, sleep: Callable[[float], object] | None = None) -> None:
        self._stopped = threading.Event()
        self._github, self._session, self._sleep = github, github.session, sleep or self._stopped.wait
        self._sent: dict[str, deque[datetime]] = defaultdict(lambda: deque(maxlen=READS_PER_MINUTE))
        self._turn = threading.Lock()

    def stop(self) -> None:
        """End every thread's reading, so that Ctrl-C need not wait for it."""
        self._stopped.set()

    def repos_of(self, owner: str) -> list[str]:
        """Return the owner's repos that the token can see. An archived one runs no cron."""
        try:
            listed = list(self._repo_pages(owner, f"/orgs/{owner}/repos?type=all"))
        except GitHubError as error:
            if error.status != 404:
                raise
            # A person's private repos are listed only among the token's own.
            listed = [*self._repo_pages(owner, f"/users/{owner}/repos?type=owner")]
            listed += self._repo_pages(owner, "/user/repos?visibility=private")
        names = {repo.full_name for repo in listed if not repo.archived}
        return sorted(name for name in names if name.lower().startswith(f"{owner.lower()}/"))

    def _repo_pages(self, owner: str, path: str) -> Iterator[_Listed]:
        # The session picks its credential by repo, so name one of the owner's.
        for page in count(1):
            listed = self._get(
                "repos", f"{owner}/.github", f"{path}&per_page={_PAGE}&page={page}", list[_Listed]
            )
            yield from listed
            if len(listed) < _PAGE:
                return

    def workflows(self, repo: str) -> list[Workflow]:
        return self.call("workflows", repo, lambda: self._github.workflows(repo))

    def files(self, repo: str, commit: str | None = None) -> _Files:
        return _Files(self, repo, GitHubFiles(self._github, Repo(name=repo, ref=commit)))

    def commits(self, repo: str, path: str, since: datetime) -> list[Commit]:
        """Return the newest commits that changed a file, newest first."""
        query = f"path={quote(path)}&since={since:%Y-%m-%dT%H:%M:%SZ}&per_page={_PAGE}"
        try:
            return self._get("commits", repo, f"/repos/{repo}/commits?{query}", list[Commit])
        except GitHubError as error:
            if error.is_gone:  # The runs' own commits still show most edits.
                return []
            raise

    def runs(self, repo: str, file: str, since: datetime) -> list[PastRun]:
        """Return a workflow's runs, oldest first, from a little before `since`."""
        # No filter: a filtered list ends at 1,000 runs, and comes from an index that can lack some for days.
        runs: dict[int, PastRun] = {}
        for page in range(1, MAX_RUNS // _PAGE + 1):
            query = f"exclude_pull_requests=true&per_page={_PAGE}&page={page}"
            path = f"/repos/{repo}/actions/workflows/{quote(file, safe='')}/runs?{query}"
            listed = self._get("runs", repo, path, _Runs).workflow_runs
            runs |= {run.id: run for run in listed}
            if len(listed) < _PAGE or listed[-1].created_at < since:
                break
        return sorted(runs.values(), key=lambda run: run.created_at)

    def _get(self, endpoint: str, repo: str, path: str, shape: type[T]) -> T:
        return self.call(endpoint, repo, lambda: self._session.get(repo, path, shape))

    def call(self, endpoint: str, repo: str, request: Callable[[], T]) -> T:
        """Make a request in its turn, and again after a rate limit or a passing fault."""
        for attempt in range(1, _TRIES):
            try:
                return self._in_turn(endpoint, repo, request)
            except GitHubError as error:
                if not isinstance(error, NotSentError) and error.status and error.status < 500:
                    raise
                self._sleep(attempt)
        return self._in_turn(endpoint, repo, request)

    def _in_turn(self, endpoint: str, repo: str, request: Callable[[], T]) -> T:
        with self._turn:
            self._wait(endpoint, repo)
            if self._session.clock() < self._session.status(repo).serial_until:
                return request()  # After a limit, GitHub asks for one request at a time.
        return request()

    def _wait(self, endpoint: str, repo: str) -> None:
        status, sent, now = self._session.status(repo), self._sent[endpoint], self._session.clock()
        until = max(status.blocked_until, sent[0] + _MINUTE if len(sent) == sent.maxlen else now)
        if status.share_left(now) < RESERVE:  # The rest is left for whatever else uses the token.
            until = max(until, status.resets_at)
        if until - now > _LONGEST_WAIT:
            raise GitHubError(
                f"The token's rate limit is nearly or fully used until {format_instant(until)}.", 429
            )
        if until > now:
            self._sleep((until - now).total_seconds())
        if self._stopped.is_set():
            raise CancelledError
        sent.append(self._session.clock())


@dataclass(frozen=True)
class _Files:
    reader: Reader
    repo: str
    files: GitHubFiles

    def read(self, path: str) -> bytes | None:
        return self.reader.call("contents", self.repo, lambda: self.files.read(path))

    def list(self, folder: str) -> builtins.list[str]:
        return self.reader.call("contents", self.repo, lambda: self.files.list(folder))
