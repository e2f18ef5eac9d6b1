"""What exists on the fake GitHub, who may ask for it, and the methods by which a test sets both up."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from io import BytesIO
from itertools import count
from operator import itemgetter
from threading import RLock
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile

from fsc_orchestration.testing.github.model import (
    Artifact,
    Commit,
    Concurrency,
    Outcome,
    Refusal,
    Reply,
    Repo,
    Request,
    Run,
    RunState,
    Script,
    Workflow,
    json_reply,
    not_found,
)
from fsc_orchestration.testing.github.payloads import account, timestamp

_PASSES = Outcome()


class World:
    def __init__(self, clock: Callable[[], datetime], keep_runs: int | None) -> None:
        self.clock = clock
        self.clock_skew = 0.0
        """Seconds by which GitHub's clock, and so each time that it reports, is ahead of ours."""
        self.list_lag = 0.0
        """Seconds before a new run shows in lists. It can be read by id at once."""
        self.create_lag = 0.0
        """Seconds between a dispatch and the creation of its run. Such a dispatch is answered with 204."""
        self.refuses_run_details = False
        """Refuse `return_run_details`, as Enterprise Server before 3.21 does."""
        self.people: set[str] = set()
        """The owners that are users. All others are organizations."""
        self.repos_by_name: dict[str, Repo] = {}
        self.repos_by_id: dict[int, Repo] = {}
        self.runs_by_id: dict[int, Run] = {}
        self._keep_runs = keep_runs
        self._to_create: list[tuple[datetime, Callable[[datetime], int]]] = []
        self._lock = RLock()
        self._ids = count(1001)
        # Past 32 bits, as real ids are, and taken from the clock so that a restarted demo repeats none.
        self._run_ids = count(int(clock().timestamp() * 100))

    def now(self) -> datetime:
        return self.clock() + timedelta(seconds=self.clock_skew)

    def add_repo(self, name: str, default_branch: str = "main", *, refs: Iterable[str] = ()) -> None:
        """Create `owner/name`. Only its default branch and `refs` can be dispatched."""
        with self._lock:
            repo = Repo(next(self._ids), name, default_branch, {default_branch, *refs})
            self.repos_by_name[name.lower()] = self.repos_by_id[repo.id] = repo

    def rename_repo(self, old: str, new: str) -> None:
        """The old name goes on to answer with redirects."""
        with self._lock:
            repo = self.repos_by_name[new.lower()] = self._repo(old)
            repo.name = new

    def add_workflow(
        self,
        repo: str,
        file: str,
        *,
        script: Script = _PASSES,
        inputs: Mapping[str, Mapping[str, Any]] | None = None,
        state: str = "active",
        dispatchable: bool = True,
        concurrency: Concurrency = None,
    ) -> Workflow:
        """Create a workflow, or replace its settings and keep its runs.

        `inputs` are declared as in YAML: `{"target": {"required": True, "options": ["dev", "prod"]}}`.
        """
        with self._lock:
            home = self._repo(repo)
            workflow = home.workflows.setdefault(file, Workflow(next(self._ids), home, file))
            workflow.script, workflow.inputs, workflow.state = script, inputs or {}, state
            workflow.dispatchable, workflow.concurrency = dispatchable, concurrency
            return workflow

    def put_file(self, repo: str, path: str, content: str | bytes, *, branch: str | None = None) -> None:
        with self._lock:
            home = self._repo(repo)
            files = home.branch_files.setdefault(branch, {}) if branch else home.files
            files[path] = content.encode() if isinstance(content, str) else content

    def upload_artifact(
        self, run_id: int, name: str, files: Mapping[str, bytes], *, days: int = 90, from_fork: bool = False
    ) -> None:
        """Zip the files as upload-artifact does. `from_fork` makes the run that of a fork's pull request."""
        with ZipFile(archive := BytesIO(), "w", ZIP_DEFLATED) as zipped:
            for path, content in files.items():
                zipped.writestr(path, content)
        with self._lock:
            run, now, id = self.runs_by_id[run_id], self.now(), next(self._ids)
            artifact = Artifact(id, name, run, archive.getvalue(), now, now + timedelta(days), from_fork)
            run.workflow.repo.artifacts[id] = artifact

    def commit_file(
        self, repo: str, path: str, content: str, at: datetime, *, merged_at: datetime | None = None
    ) -> None:
        """Put a file, and keep it in the history. Commit in the order of merging."""
        with self._lock:
            self.put_file(repo, path, content)
            home = self._repo(repo)
            home.commits.append(
                Commit(f"{next(self._ids):040x}", path, at, merged_at or at, dict(home.files))
            )

    def start_run(
        self,
        repo: str,
        file: str,
        *,
        actor: str = "someone",
        event: str = "workflow_dispatch",
        ref: str | None = None,
        inputs: Mapping[str, Any] | None = None,
        at: datetime | None = None,
    ) -> int:
        """Start a run as a person or another scheduler would, and give its id. Past runs go oldest first."""
        with self._lock:
            self._create_due_runs()
            home = self._repo(repo)
            return self._create_run(
                home.workflows[file], actor, event, ref or home.default_branch, inputs or {}, at or self.now()
            )

    def start_run_later(self, workflow: Workflow, *, actor: str, ref: str, inputs: Mapping[str, Any]) -> None:
        create = partial(self._create_run, workflow, actor, "workflow_dispatch", ref, inputs)
        self._to_create.append((self.now() + timedelta(seconds=self.create_lag), create))
        self._to_create.sort(key=itemgetter(0))

    def _create_due_runs(self) -> None:
        while self._to_create and self._to_create[0][0] <= self.now():
            at, create = self._to_create.pop(0)
            create(at)

    def _create_run(
        self,
        workflow: Workflow,
        actor: str,
        event: str,
        ref: str,
        inputs: Mapping[str, Any],
        at: datetime,
        id: int = 0,
    ) -> int:
        workflow.run_count += 1
        run = Run(id or next(self._run_ids), workflow, workflow.run_count, ref, inputs, actor, event, at)
        workflow.begin_attempt(run, actor, at)
        self.runs_by_id[run.id] = run
        workflow.history.runs.append(run)
        workflow.repo.history.runs.append(run)
        if self._keep_runs is not None and len(workflow.history.runs) > self._keep_runs:
            self.delete_run(workflow.history.runs[0].id)
        return run.id

    def rerun(self, run_id: int, *, actor: str = "someone") -> None:
        with self._lock:
            run, now = self.runs_by_id[run_id], self.now()
            if now < run.latest.ends_at:
                raise ValueError(f"Run {run_id} is still open. Finish it before running it again.")
            run.workflow.begin_attempt(run, actor, now)

    def finish(self, run_id: int, conclusion: str = "success") -> None:
        """End an open run now, whatever its script says."""
        with self._lock:
            run, now = self.runs_by_id[run_id], self.now()
            if now >= run.latest.ends_at:
                raise ValueError(f"Run {run_id} has ended. Give it a longer duration, such as math.inf.")
            run.workflow.end_attempt(run.latest, conclusion, now)

    def finish_with(self, run_id: int, outcome: Outcome) -> bool:
        """End a run now, with this conclusion and log. False: it had ended already."""
        with self._lock:
            run, now = self.runs_by_id[run_id], self.now()
            if is_open := now < run.latest.ends_at:
                run.latest.outcome = outcome
                run.workflow.end_attempt(run.latest, outcome.conclusion, now)
            return is_open

    def restore_run(self, repo: str, file: str, run_id: int, at: datetime, outcome: Outcome) -> None:
        """Put back a run of an earlier stand-in, under its own id. Restore the oldest first."""
        with self._lock:
            workflow = self._repo(repo).workflows[file]
            script, workflow.script = workflow.script, outcome
            self._create_run(
                workflow, "scheduler", "workflow_dispatch", workflow.repo.default_branch, {}, at, run_id
            )
            workflow.script = script

    def delete_run(self, run_id: int) -> None:
        with self._lock:
            run, now = self.runs_by_id.pop(run_id), self.now()
            if now < run.latest.ends_at:
                run.workflow.end_attempt(run.latest, "cancelled", now)
            run.workflow.history.remove(run)
            run.workflow.repo.history.remove(run)

    def runs(self, repo: str | None = None, file: str | None = None) -> list[RunState]:
        """Give the runs as they stand now, oldest first, whether or not lists show them yet."""
        with self._lock:
            self._create_due_runs()
            now = self.now()
            runs = self._repo(repo).history.runs if repo else self.runs_by_id.values()
            return [run.state(now) for run in runs if file in (None, run.workflow.file)]

    def _repo(self, name: str) -> Repo:
        if name.lower() not in self.repos_by_name:
            raise LookupError(f'The stand-in has no repo "{name}". Call add_repo first.')
        return self.repos_by_name[name.lower()]


APP_ID = 1
_FIRST_INSTALLATION_ID = 42
_INSTALLATION_PREFIX = "ghs_"


@dataclass(slots=True)
class _Hour:
    resets_at: int
    used: int = 0


class Access:
    def __init__(self) -> None:
        self.login = "scheduler"
        """The user behind every personal token that `users` lacks."""
        self.users: dict[str, str] = {}
        """By token. Each user has an hourly budget of their own."""
        self.app_slug = "fsc-orchestration"
        self.app_key_revoked = False
        self.revoked: set[str] = set()
        self.read_only: set[str] = set()
        self.may_read_checks = True
        """Annotations take the Checks permission, which dispatching does not."""
        self.saml_required: set[str] = set()
        """Owners that enforce single sign-on, for which no token has been authorized."""
        self.address_not_allowed: set[str] = set()
        """Owners whose IP allow list lacks the caller."""
        self.token_lifetime = 3600.0
        """Seconds that a new installation token lasts."""
        self.minted_tokens: dict[str, datetime] = {}
        """Each installation token given out, and when it expires."""
        self.hourly_limit: int | None = 5000
        """Counted requests an hour: one budget for the user, and one for each of the App's installations."""
        self.installation_limits: dict[str, int] = {}
        """By owner: the installations whose budget is not `hourly_limit`."""
        self.counted_requests = 0
        self._hours: dict[str, _Hour] = {}
        self._installations: dict[str, int] = {}
        self._token_owners: dict[str, str] = {}

    def _identify(self, request: Request) -> None:
        token = request.headers.get("authorization", "").partition(" ")[2]
        if not token:
            raise Refusal(401, "Requires authentication")
        if token in self.revoked or (
            token in self.minted_tokens and request.now >= self.minted_tokens[token]
        ):
            raise Refusal(401, "Bad credentials")
        if self.app_key_revoked and token.count(".") == 2:
            raise Refusal(401, "A JSON web token could not be decoded")
        user = self.users.get(token, self.login)
        request.actor = f"{self.app_slug}[bot]" if token.startswith(_INSTALLATION_PREFIX) else user
        request.may_write = token not in self.read_only
        request.installed_on = self._token_owners.get(token)

    def _check_access(self, request: Request, repo: Repo, rest: str) -> None:
        if request.installed_on not in (None, repo.owner):
            raise not_found()
        if repo.owner in self.saml_required:
            raise Refusal(
                403,
                "Resource protected by organization SAML enforcement."
                " You must grant your Personal Access token access to this organization.",
                {"x-github-sso": f"required; url={request.site.origin}/orgs/{repo.owner}/sso"},
            )
        if repo.owner in self.address_not_allowed:
            raise Refusal(
                403,
                f"Although you appear to have the correct authorization credentials, the `{repo.owner}`"
                " organization has an IP allow list enabled,"
                " and your IP address is not permitted to access this resource.",
            )
        if request.method != "GET" and not request.may_write:
            raise self._forbidden(request)
        if rest.startswith("/check-runs/") and not self.may_read_checks:
            raise self._forbidden(request)

    def _forbidden(self, request: Request) -> Refusal:
        holder = "integration" if request.actor.endswith("[bot]") else "personal access token"
        return Refusal(403, f"Resource not accessible by {holder}")

    def _user(self, request: Request) -> Reply:
        if request.actor.endswith("[bot]"):
            raise self._forbidden(request)
        return json_reply(account(request.actor) | {"id": 1})

    def _app(self) -> Reply:
        return json_reply({"id": APP_ID, "slug": self.app_slug, "name": self.app_slug})

    def _installation(self, repo: Repo) -> Reply:
        number = self._installations.setdefault(repo.owner, _FIRST_INSTALLATION_ID + len(self._installations))
        permissions = {"actions": "write", "contents": "read", "metadata": "read"}
        return json_reply(
            {"id": number, "app_id": APP_ID, "app_slug": self.app_slug, "permissions": permissions}
        )

    def _mint_token(self, request: Request, installation: int) -> Reply:
        token = f"{_INSTALLATION_PREFIX}standin{len(self.minted_tokens) + 1}"
        self.minted_tokens[token] = request.now + timedelta(seconds=self.token_lifetime)
        if owner := next((owner for owner, n in self._installations.items() if n == installation), None):
            self._token_owners[token] = owner
        return json_reply({"token": token, "expires_at": timestamp(self.minted_tokens[token])}, 201)

    def _hour(self, request: Request) -> _Hour:
        payer = f"{request.actor} {request.installed_on}"
        hour, now = self._hours.get(payer), int(request.now.timestamp())
        if hour is None or now >= hour.resets_at:
            hour = self._hours[payer] = _Hour(resets_at=now + 3600)
        return hour

    def _budget(self, request: Request) -> dict[str, int]:
        """Give nothing when there is no limit, as Enterprise Server does."""
        limit = self.installation_limits.get(request.installed_on or "", self.hourly_limit)
        if limit is None:
            return {}
        hour = self._hour(request)
        remaining = max(limit - hour.used, 0)
        return {
            "limit": limit,
            "remaining": remaining,
            "used": hour.used,
            "reset": hour.resets_at,
        }

    def _budget_headers(self, request: Request) -> dict[str, str]:
        budget = self._budget(request)
        headers = {f"x-ratelimit-{name}": str(value) for name, value in budget.items()}
        return headers | {"x-ratelimit-resource": "core"} if budget else {}

    def _rate_limit(self, request: Request) -> Reply:
        if not (budget := self._budget(request)):
            raise Refusal(404, "Rate limiting is not enabled.")
        return json_reply({"resources": {"core": budget}, "rate": budget})

    def _charge(self, request: Request) -> None:
        self.counted_requests += 1
        self._hour(request).used += 1
