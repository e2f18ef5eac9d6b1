"""What exists on the stand-in, and the handles that set it up, change it and look at it."""

from collections.abc import Callable, Iterable, Mapping
from datetime import datetime, timedelta
from itertools import count
from threading import RLock
from typing import Any

from fsc_orchestration.demo.github.model import Concurrency, Outcome, Repo, Run, RunState, Script, Workflow

_PASSES = Outcome()


class World:
    def __init__(self, clock: Callable[[], datetime], keep_runs: int | None) -> None:
        self.clock = clock
        self.clock_skew = 0.0
        """Seconds by which GitHub's clock, and so each time that it reports, is ahead of ours."""
        self.list_lag = 0.0
        """Seconds before a new run shows in lists. It can be read by id at once."""
        self.refuses_run_details = False
        """Refuse `return_run_details`, as Enterprise Server before 3.21 does."""
        self.repos_by_name: dict[str, Repo] = {}
        self.repos_by_id: dict[int, Repo] = {}
        self.runs_by_id: dict[int, Run] = {}
        self._keep_runs = keep_runs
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

    def put_file(self, repo: str, path: str, content: str | bytes) -> None:
        with self._lock:
            self._repo(repo).files[path] = content.encode() if isinstance(content, str) else content

    def delete_file(self, repo: str, path: str) -> None:
        with self._lock:
            del self._repo(repo).files[path]

    def start_run(
        self,
        repo: str,
        file: str,
        *,
        actor: str = "someone",
        event: str = "workflow_dispatch",
        ref: str | None = None,
        inputs: Mapping[str, Any] | None = None,
    ) -> int:
        """Start a run as a person or another scheduler would, and give its id."""
        with self._lock:
            home, now = self._repo(repo), self.now()
            workflow = home.workflows[file]
            workflow.run_count += 1
            branch = ref or home.default_branch
            run = Run(
                next(self._run_ids), workflow, workflow.run_count, branch, inputs or {}, actor, event, now
            )
            workflow.begin_attempt(run, actor, now)
            self.runs_by_id[run.id] = run
            workflow.history.runs.append(run)
            home.history.runs.append(run)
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
            now = self.now()
            runs = self._repo(repo).history.runs if repo else self.runs_by_id.values()
            return [run.state(now) for run in runs if file in (None, run.workflow.file)]

    def _repo(self, name: str) -> Repo:
        if name.lower() not in self.repos_by_name:
            raise LookupError(f'The stand-in has no repo "{name}". Call add_repo first.')
        return self.repos_by_name[name.lower()]
