"""The GitHub API client: dispatches, runs, jobs, logs, cancels and re-runs."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from urllib.parse import quote, urlsplit

import requests
from msgspec import Struct

from fsc_orchestration.config import Config
from fsc_orchestration.errors import UserError
from fsc_orchestration.github.auth import missing_credentials, read_credentials
from fsc_orchestration.github.model import (
    Answer,
    Deferred,
    GitHubError,
    Job,
    NotCancellableYetError,
    NotSentError,
    Reply,
    Run,
    Unknown,
    Workflow,
)
from fsc_orchestration.github.refusals import answer_to, without_a_run
from fsc_orchestration.github.session import TIMEOUT_SECONDS, PyGithubTransport, Session
from fsc_orchestration.times import utc_now

PAGE = 50
_MOST_PAGES = 100
_BRANCH_FRESH_FOR = timedelta(minutes=15)


class _Repo(Struct):
    default_branch: str


class _Runs(Struct):
    workflow_runs: list[Run]


class _Jobs(Struct):
    jobs: list[Job]


class _Annotation(Struct):
    annotation_level: str | None = None
    message: str | None = None


class _Workflows(Struct):
    workflows: list[Workflow]


class GitHub:
    """Safe to share between threads. Every method but `dispatch` raises GitHubError."""

    def __init__(self, session: Session, *, verify: str | bool = True) -> None:
        self.session = session
        self._verify = verify
        self._ask_for_details = True
        self._branches: dict[str, tuple[str, datetime]] = {}
        self._files: dict[tuple[str, str], str] = {}

    def dispatch(
        self,
        repo: str,
        workflow: str,
        *,
        file: str | None,
        ref: str | None,
        inputs: Mapping[str, str],
        by: datetime,
    ) -> Answer:
        """Send one dispatch, but not after `by`, from when other schedulers treat the claim as abandoned."""
        try:
            branch = ref or self.default_branch(repo)
        except GitHubError as error:
            return without_a_run(error)
        try:
            for name in self._names(repo, workflow, file):
                reply = self._post_dispatch(repo, name, {"ref": branch, "inputs": dict(inputs)}, by)
                if reply.status != 404:
                    self._files[repo, workflow] = name
                    break
        except GitHubError as error:
            unanswered = error.status is None and not isinstance(error, NotSentError)
            return Unknown(None, str(error)) if unanswered else without_a_run(error)
        if reply.status == 422 and ref is None and self._default_branch_moved(repo, branch):
            return Deferred(reply.status, "The repo's default branch has changed.")
        return answer_to(reply)

    def default_branch(self, repo: str, *, refresh: bool = False) -> str:
        now = self.session.clock()
        if repo not in self._branches or (refresh and now - self._branches[repo][1] > _BRANCH_FRESH_FOR):
            self._branches[repo] = self.session.get(repo, f"/repos/{repo}", _Repo).default_branch, now
        return self._branches[repo][0]

    def ping(self, repo: str) -> None:
        """Open a connection and try the credentials, at no cost to the budget."""
        self.session.request("GET", repo, "/rate_limit")

    def newest_runs(self, repo: str) -> list[Run]:
        # No filters: filtered lists come from a search index that can lag for days.
        return self.session.get(repo, f"/repos/{repo}/actions/runs?per_page={PAGE}", _Runs).workflow_runs

    def runs_back_to(self, repo: str, workflow: str, file: str | None, start: datetime) -> list[Run]:
        """Give a workflow's runs, far enough back to include all since `start`."""
        # A file renamed from .yml to .yaml leaves its old runs behind, so every name is asked for.
        runs: list[Run] = []
        names, absent = self._names(repo, workflow, file), 0
        for name in names:
            try:
                runs += self._runs_back_to(repo, name, start)
            except GitHubError as error:
                absent += 1
                if error.status != 404 or absent == len(names):
                    raise
        return runs

    def run(self, repo: str, run_id: int) -> Run:
        return self.session.get(repo, f"/repos/{repo}/actions/runs/{run_id}", Run)

    def jobs(self, repo: str, run_id: int) -> list[Job]:
        return self.session.get(repo, f"/repos/{repo}/actions/runs/{run_id}/jobs?per_page=100", _Jobs).jobs

    def failure_annotations(self, repo: str, job_id: int) -> list[str]:
        """Give GitHub's own notes on why a job failed. This takes read access to Checks."""
        notes = self.session.get(repo, f"/repos/{repo}/check-runs/{job_id}/annotations", list[_Annotation])
        return [note.message for note in notes if note.message and note.annotation_level == "failure"]

    def workflows(self, repo: str) -> list[Workflow]:
        found: list[Workflow] = []
        for page in range(1, _MOST_PAGES):
            path = f"/repos/{repo}/actions/workflows?per_page=100&page={page}"
            found += (listed := self.session.get(repo, path, _Workflows).workflows)
            if len(listed) < 100:
                break
        return found

    def log(self, repo: str, job_id: int) -> Iterator[bytes]:
        return self._download(repo, f"/repos/{repo}/actions/jobs/{job_id}/logs", "log")

    def artifact(self, repo: str, artifact_id: int) -> Iterator[bytes]:
        return self._download(repo, f"/repos/{repo}/actions/artifacts/{artifact_id}/zip", "artifact")

    def cancel(self, repo: str, run_id: int) -> None:
        """Ask for a run to be cancelled. That it has ended already is no error."""
        reply = self.session.request("POST", repo, f"/repos/{repo}/actions/runs/{run_id}/cancel")
        if reply.status not in {202, 409}:
            raise GitHubError(reply.message, reply.status)
        if reply.status == 409 and self.run(repo, run_id).status != "completed":
            raise NotCancellableYetError(reply.message, reply.status)

    def rerun_failed_jobs(self, repo: str, run_id: int) -> None:
        reply = self.session.request("POST", repo, f"/repos/{repo}/actions/runs/{run_id}/rerun-failed-jobs")
        if reply.status != 201:
            raise GitHubError(reply.message, reply.status)

    def _download(self, repo: str, path: str, what: str) -> Iterator[bytes]:
        """Stream a file in chunks. Its link lives for a minute, and is fetched without the token."""
        reply = self.session.request("GET", repo, path)
        if reply.status != 302:
            raise GitHubError(reply.message, reply.status)
        try:
            link = reply.headers["location"]
            with requests.get(link, stream=True, timeout=TIMEOUT_SECONDS, verify=self._verify) as response:
                if not response.ok:
                    status = response.status_code
                    raise GitHubError(f"The {what} could not be fetched (status {status}).", status)
                yield from response.iter_content(1 << 18)
        except requests.RequestException as error:
            raise GitHubError(f"The {what} could not be fetched ({type(error).__name__}).") from None

    def _names(self, repo: str, workflow: str, file: str | None) -> list[str]:
        """The file's possible names, likeliest first."""
        names = (file, self._files.get((repo, workflow)), f"{workflow}.yml", f"{workflow}.yaml")
        return [file] if file else list(dict.fromkeys(name for name in names if name))

    def _post_dispatch(self, repo: str, file: str, body: dict[str, object], by: datetime) -> Reply:
        path = f"/repos/{repo}/actions/workflows/{quote(file, safe='')}/dispatches"
        details = {"return_run_details": True} if self._ask_for_details else {}
        reply = self.session.request("POST", repo, path, body | details, by=by)
        if details and reply.status in {400, 422} and "return_run_details" in reply.text:
            self._ask_for_details = False  # Enterprise Server before 3.21.
            return self._post_dispatch(repo, file, body, by)
        return reply

    def _default_branch_moved(self, repo: str, tried: str) -> bool:
        self._branches.pop(repo, None)
        with suppress(GitHubError):
            return self.default_branch(repo) != tried
        return False

    def _runs_back_to(self, repo: str, file: str, start: datetime) -> list[Run]:
        runs: dict[int, Run] = {}
        for page in range(1, _MOST_PAGES):
            path = f"/repos/{repo}/actions/workflows/{quote(file, safe='')}/runs?per_page={PAGE}&page={page}"
            listed = self.session.get(repo, path, _Runs).workflow_runs
            runs |= {run.id: run for run in listed}
            if len(listed) < PAGE or min(run.created_at for run in listed) < start:
                return list(runs.values())
        raise GitHubError(f"{file} has too many runs to search.")


def _is_url(text: str) -> bool:
    try:
        url = urlsplit(text)
        return url.scheme in {"http", "https"} and bool(url.hostname) and url.port != 0
    except ValueError:
        return False


def connect(config: Config) -> GitHub:
    base_url = (config.variable("GITHUB_API_URL") or "https://api.github.com").rstrip("/")
    if not _is_url(base_url):
        raise UserError("GITHUB_API_URL is not a URL. For Enterprise Server, write https://HOST/api/v3.")
    if (bundle := config.github.ca_bundle) and not bundle.exists():
        raise UserError(f"ca_bundle is {bundle}, which does not exist. Correct it under [github].")
    session = Session(base_url, PyGithubTransport(base_url, config.github), read_credentials(config), utc_now)
    return GitHub(session, verify=str(bundle) if bundle else True)


def connect_if_possible(config: Config) -> GitHub | None:
    return None if missing_credentials(config) else connect(config)
