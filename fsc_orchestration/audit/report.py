"""Auditing repos: which workflows have a cron, since when, and what became of their slots."""

import posixpath
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from functools import cache, partial
from itertools import pairwise
from typing import TypeVar

from msgspec import Struct

from fsc_orchestration.audit.lateness import Lateness, match_runs, summarize
from fsc_orchestration.audit.reader import PastRun, Reader
from fsc_orchestration.github.model import GitHubError
from fsc_orchestration.github.refusals import advice
from fsc_orchestration.migrate.github_crons import doubt_about, plan_move
from fsc_orchestration.schedules.cron import parse_cron
from fsc_orchestration.schedules.csv_columns import read_timezone
from fsc_orchestration.schedules.model import Mistake
from fsc_orchestration.schedules.repo_files import WORKFLOWS_FOLDER
from fsc_orchestration.schedules.workflow_file import WorkflowFile, Workflows, read_workflow

T = TypeVar("T")
Item = TypeVar("Item")
Progress = Callable[[str, int, int], None]
"""Takes what is being read, how many are done, and how many there are."""

_FAILURES = {"failure", "timed_out", "startup_failure"}
_MOST_VERSIONS = 20
_LONG_GAP = timedelta(days=1)
_SLOTS_IN_A_GAP = 3
_END_OF_TIME = datetime.max.replace(tzinfo=UTC)
_FIXES = {
    None: "Check the network and GITHUB_API_URL.",
    401: "Check GITHUB_TOKEN.",
    403: "Give the token read access to Actions and Contents.",
    429: "Run it again then, with fewer --days or repos.",
    404: "Check the name, and that the token may read Actions and Contents there.",
}


class Note(StrEnum):
    DISABLED_BY_GITHUB = "disabled by GitHub"
    SWITCHED_OFF = "switched off"
    NO_RUNS = "no runs"
    EDITED = "cron edited"
    SHORTER = "shorter period"
    LONG_GAP = "long gap"
    AMBIGUOUS = "ambiguous"
    UNCLEAR_CRON = "unclear cron"
    STAYS = "stays on cron"


class WorkflowAudit(Struct, kw_only=True):
    repo: str
    workflow: str
    crons: list[str]
    since: datetime | None = None
    """From when its slots are counted. None if none are."""
    slots: int | None = None
    never_ran: int | None = None
    runs: int = 0
    failed: int = 0
    lateness: Lateness | None = None
    notes: list[Note] = []
    obstacle: str | None = None
    """Why `fsc migrate` would leave it alone."""


class Unread(Struct):
    name: str
    reason: str


class Audit(Struct, kw_only=True):
    since: datetime
    until: datetime
    repos: int
    lateness: Lateness | None
    would_move: int
    workflows: list[WorkflowAudit]
    """Worst first."""
    unread: list[Unread]


@dataclass(frozen=True)
class _Scheduled:
    repo: str
    file: WorkflowFile
    state: str
    obstacle: str | None

    def __str__(self) -> str:
        return f"{self.repo}/{posixpath.basename(self.file.path)}"


def explained(error: GitHubError) -> str:
    return f"{error} {advice(str(error), _FIXES.get(error.status, 'Try again later.'))}"


def audit_repos(
    reader: Reader, repos: Sequence[str], since: datetime, now: datetime, pool: Executor, progress: Progress
) -> Audit:
    unread: list[Unread] = []

    def each(noun: str, items: Sequence[Item], work: Callable[[Item], T]) -> Iterable[T]:
        futures = [pool.submit(work, item) for item in items]
        for done, (item, future) in enumerate(zip(items, futures, strict=True), 1):
            try:
                yield future.result()
            except GitHubError as error:
                unread.append(Unread(str(item), explained(error)))
            progress(noun, done, len(items))

    found = list(each("repos", repos, lambda repo: _scheduled_in(reader, repo, now)))
    scheduled = [own for in_repo in found for own in in_repo]
    audited = list(each("workflows", scheduled, lambda own: _audit_workflow(reader, own, since, now)))
    return Audit(
        since=since,
        until=now,
        repos=len(found),
        lateness=summarize([delay for _, delays in audited for delay in delays]),
        would_move=sum(workflow.obstacle is None for workflow, _ in audited),
        workflows=sorted((workflow for workflow, _ in audited), key=_badness, reverse=True),
        unread=unread,
    )


def _badness(own: WorkflowAudit) -> tuple[bool, int, float]:
    return (
        Note.DISABLED_BY_GITHUB in own.notes,
        own.never_ran or 0,
        own.lateness.p95_seconds if own.lateness else 0,
    )


def _scheduled_in(reader: Reader, repo: str, now: datetime) -> list[_Scheduled]:
    listed = (own for own in reader.workflows(repo) if own.path.startswith(WORKFLOWS_FOLDER))
    # GitHub runs no cron in a fork until somebody allows it.
    states = {own.path: own.state for own in listed if own.state not in ("deleted", "disabled_fork")}
    if not states:
        return []
    workflows = Workflows(reader.files(repo))
    scheduled = []
    for file in workflows.on_cron():
        if file.path in states:
            obstacles = plan_move(file, workflows, {}, now).obstacles
            obstacle = next((f"{path}:{why.line}: {why.what}" for path, why in obstacles), None)
            scheduled.append(_Scheduled(repo, file, states[file.path], obstacle))
    return scheduled


def _audit_workflow(
    reader: Reader, own: _Scheduled, since: datetime, now: datetime
) -> tuple[WorkflowAudit, list[float]]:
    """Return a workflow's figures, and the delay of each of its runs."""
    name = posixpath.basename(own.file.path)
    listed = reader.runs(own.repo, name, since)
    earlier = [run for run in listed if run.event == "schedule" and run.created_at < since]
    runs = [run for run in listed if run.event == "schedule" and since <= run.created_at <= now]
    audit = WorkflowAudit(
        repo=own.repo,
        workflow=name,
        crons=[entry.cron for entry in own.file.crons],
        runs=len(runs),
        failed=sum(run.conclusion in _FAILURES for run in runs),
        obstacle=own.obstacle,
    )
    is_active = own.state == "active"
    if not is_active:
        audit.notes.append(
            Note.DISABLED_BY_GITHUB if own.state == "disabled_inactivity" else Note.SWITCHED_OFF
        )
    history = [*earlier[-1:], *runs]
    current, is_edited = _under_todays_crons(reader, own, history, since)
    audit.notes += [Note.EDITED] * is_edited
    delays: list[float] = []
    try:
        if current:
            delays = _match(audit, own.file, current, since, now if is_active else None)
        if not runs and is_active and _slots(own.file, since, now):
            audit.notes.append(Note.NO_RUNS)
    except Mistake:
        audit.notes.append(Note.UNCLEAR_CRON)
    if audit.since and audit.since > since and not is_edited:
        audit.notes.append(Note.SHORTER)
    audit.notes += [Note.STAYS] * bool(own.obstacle)
    return audit, delays


def _under_todays_crons(
    reader: Reader, own: _Scheduled, runs: list[PastRun], since: datetime
) -> tuple[list[PastRun], bool]:
    """Return the runs since the crons last changed, and whether that was within the period."""

    @cache
    def has_todays_crons(commit: str | None, *, if_absent: bool = False) -> bool:
        try:
            then = read_workflow(reader.files(own.repo, commit), own.file.path)
        except Mistake:  # It was not there, or was broken.
            return if_absent
        return {(e.cron, e.timezone) for e in then.crons} == {(e.cron, e.timezone) for e in own.file.crons}

    commits = reader.commits(own.repo, own.file.path, since)
    edits = (
        commit.commit.committer.date
        for number, commit in enumerate(commits)
        if number == _MOST_VERSIONS or not commit.parents or not has_todays_crons(commit.parents[0].sha)
    )
    edited_at = next(edits, None)
    later = [run for run in runs if not edited_at or run.created_at > edited_at]
    # A commit may be merged long after its date, but each run names the commit that it was started from.
    # Its file was there then, so if it cannot be read now, the commit was dropped from the history.
    is_current = partial(has_todays_crons, if_absent=True)
    if later and not is_current(later[0].head_sha):
        return later[bisect_left(later, True, key=lambda run: is_current(run.head_sha)) :], True
    return later, bool(edited_at)


def _match(
    audit: WorkflowAudit, file: WorkflowFile, runs: list[PastRun], since: datetime, now: datetime | None
) -> list[float]:
    """Fill in the figures that need slots. `now` is None for a workflow that has been disabled.

    Only a run shows that GitHub knew of the cron, so no slot counts before the first run, or after the last
    one of a disabled workflow.
    """
    times = [run.created_at for run in runs]
    slots = _slots(file, since, (now or times[-1]) + timedelta(seconds=1))
    first = max(bisect_right(slots, times[0]) - 1, 0)
    start, slots = slots[first] if first else since, slots[first:]
    match = match_runs(slots, times, now or _END_OF_TIME)
    audit.since, audit.lateness = start, summarize(match.delays)
    if any(doubt_about(entry.cron, since) for entry in file.crons):
        audit.notes.append(Note.UNCLEAR_CRON)
        return match.delays
    audit.slots, audit.never_ran = match.slots, len(match.never_ran)
    audit.notes += [Note.AMBIGUOUS] * match.ambiguous
    for earlier, later in pairwise([start, *times, now or times[-1]]):
        missed = bisect_left(match.never_ran, later) - bisect_left(match.never_ran, earlier)
        if later - earlier > _LONG_GAP and missed >= _SLOTS_IN_A_GAP:
            audit.notes.append(Note.LONG_GAP)
            break
    return match.delays


def _slots(file: WorkflowFile, start: datetime, end: datetime) -> list[datetime]:
    crons = ((parse_cron(entry.cron), read_timezone(entry.timezone)) for entry in file.crons)
    return sorted({slot for cron, timezone in crons for slot in cron.instants(timezone, start, end)})
