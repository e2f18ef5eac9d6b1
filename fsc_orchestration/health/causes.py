"""Causes that reach beyond one schedule. Each is one finding, however many schedules feel it."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import datetime, timedelta

from fsc_orchestration.github.standing import RESERVE, Standing
from fsc_orchestration.health.blackouts import GITHUB, PERMISSION
from fsc_orchestration.health.conditions import Condition
from fsc_orchestration.health.findings import Finding
from fsc_orchestration.health.sensors import QUIET_AFTER, Sensor
from fsc_orchestration.health.troubles import github_resisted
from fsc_orchestration.health.verdicts import ScheduleHealth
from fsc_orchestration.ledger.facts import UNREACHABLE
from fsc_orchestration.ledger.records import Slot, State
from fsc_orchestration.schedules.model import Problem
from fsc_orchestration.text import count_of, listed, shorten
from fsc_orchestration.times import format_instant

OUTAGE_AFTER = timedelta(minutes=2)
# With no run to follow we ask every five minutes, so one bad answer is not corrected any sooner.
IDLE_OUTAGE_AFTER = timedelta(minutes=11)
KEEPS_RUNNING = "What worked before keeps running as it was."
_LONG_LIMIT = timedelta(minutes=5)
_HELD_TOGETHER = 3
_LONGEST_ERROR = 500


def github_finding(standing: Standing, verdicts: Collection[ScheduleHealth], now: datetime) -> Finding | None:
    """Bad credentials, an outage and a spent budget share a subject, since one often turns into another."""
    if not any(verdict.is_on for verdict in verdicts):
        return None  # We ask GitHub nothing, so what we last heard says nothing.
    if standing.rejected and standing.failing_since:
        return _rejected(
            f"{standing.failure} Replace GITHUB_TOKEN, or the App's key.", standing.failing_since
        )
    # Credentials that are missing or malformed never reach GitHub, and show only in the slots.
    refusals = _standing_refusals(verdicts, 401, by_repo=False)
    if refusals and refusals[0].active_since > standing.heard_at:
        return _rejected(refusals[0].reason, refusals[-1].due_at)
    if (since := standing.failing_since) and now - since >= OUTAGE_AFTER:
        open_slots = (slot for verdict in verdicts for slot in verdict.recent if slot.is_open)
        if now - since >= IDLE_OUTAGE_AFTER or any(now - slot.due_at >= OUTAGE_AFTER for slot in open_slots):
            return _outage(standing.failure or "", since)
    if (until := _limited_until(standing, now)) and until - standing.heard_at > _LONG_LIMIT:
        detail = f"Until {format_instant(until)} runs are not followed, and slots may have to wait."
        title = "GitHub's rate limit is used up"
        return Finding(subject=GITHUB, kind="rate limit", since=now, title=title, detail=detail)
    troubles = (
        each for verdict in verdicts for each in verdict.troubles if each.condition is Condition.HELD_UP
    )
    held = [(each.since, each.slot) for each in troubles if each.slot and github_resisted(each.slot)]
    if len(held) >= _HELD_TOGETHER:
        why = f"Dispatches of {count_of(len(held), 'schedule')} keep failing. {held[0][1].reason}"
        return _outage(why, min(since for since, _ in held))
    return None


def permission_findings(verdicts: Collection[ScheduleHealth]) -> Iterator[Finding]:
    if refusals := _standing_refusals(verdicts, 403, by_repo=True):
        repos = sorted({slot.repo for slot in refusals})
        yield Finding(
            subject=PERMISSION,
            kind="permission",
            since=refusals[-1].due_at,
            title="GitHub does not let us start workflows",
            detail=f"{refusals[0].reason}\nRepos: {listed(repos)}",
        )


def sensor_findings(sensors: Sequence[Sensor], awake_for: timedelta, now: datetime) -> Iterator[Finding]:
    for sensor in sensors:
        if sensor.is_quiet and sensor.name != "health":
            yield Finding(
                subject=f"sensor {sensor.name}",
                kind="sensor",
                since=sensor.beat.worked_at or now,
                title=f"The {sensor.name} sensor {'is failing' if sensor.beat.error else 'has stopped'}",
                detail=shorten(sensor.complaint, _LONGEST_ERROR),
                # After downtime every beat is old, until its sensor has had a turn.
                is_news=awake_for > QUIET_AFTER[sensor.name],
            )


def csv_findings(
    problems: Mapping[str, Sequence[Problem]], now: datetime, *, github_is_out: bool
) -> Iterator[Finding]:
    unread: list[Problem] = []
    for repo, found in problems.items():
        errors = [problem for problem in found if problem.severity == "error"]
        if not errors:
            continue
        out_of_reach = [problem for problem in errors if problem.file == UNREACHABLE]
        unread += out_of_reach
        yield Finding(
            subject=f"csv {repo}",
            kind="csv",
            since=now,
            title=csv_title(repo, errors),
            detail=f"{_lines(errors)}\n{KEEPS_RUNNING}",
            repo=repo,
            is_news=not out_of_reach,  # A file that cannot be fetched is not known to be bad, or mended.
        )
    if unread:
        yield Finding(
            subject="unread",
            kind="csv",
            since=now,
            title=f"The schedules of {count_of(len(unread), 'repo')} cannot be read from GitHub",
            detail=listed([f"{problem.what} {problem.fix}" for problem in unread], "\n"),
            is_news=not github_is_out,
            patience=OUTAGE_AFTER,
        )


def csv_errors(problems: Mapping[str, Sequence[Problem]]) -> dict[str, list[Problem]]:
    """Give each repo's errors. That a CSV cannot be fetched is a finding of its own, and is left out."""
    by_repo = {
        repo: [each for each in found if each.severity == "error" and each.file != UNREACHABLE]
        for repo, found in problems.items()
    }
    return {repo: errors for repo, errors in by_repo.items() if errors}


def csv_title(repo: str, errors: Sequence[Problem]) -> str:
    return f"The schedules of {repo} have {count_of(len(errors), 'error')}"


def manifest_findings(problems: Sequence[Problem], now: datetime) -> Iterator[Finding]:
    by_repo: dict[str, list[Problem]] = defaultdict(list)
    for problem in problems:
        if problem.severity == "error":
            by_repo[problem.repo].append(problem)
    for repo, errors in by_repo.items():
        yield Finding(
            subject=f"manifest {repo}",
            kind="manifest",
            since=now,
            title=f"The dbt project{f' of {repo}' if repo else ''} has {count_of(len(errors), 'error')}",
            detail=_lines(errors),
            repo=repo or None,
        )


def job_findings(failed_jobs: Mapping[str, str], now: datetime) -> Iterator[Finding]:
    for job, error in failed_jobs.items():
        title, detail = f"The Dagster job {job} failed", shorten(error, _LONGEST_ERROR)
        yield Finding(subject=f"job {job}", kind="job", since=now, title=title, detail=detail)


def _lines(problems: Sequence[Problem]) -> str:
    return listed([str(problem) for problem in problems], "\n")


def _rejected(why: str, since: datetime) -> Finding:
    title, detail = "GitHub does not accept our credentials", f"{why}\nNo workflow starts until then."
    return Finding(subject=GITHUB, kind="credentials", since=since, title=title, detail=detail)


def _outage(why: str, since: datetime) -> Finding:
    detail = f"{why}\nSince {format_instant(since)}. Slots wait, and are sent when it is back."
    return Finding(subject=GITHUB, kind="outage", since=since, title="GitHub is not answering", detail=detail)


def _limited_until(standing: Standing, now: datetime) -> datetime | None:
    if now < standing.blocked_until:
        return standing.blocked_until
    return standing.resets_at if standing.share_left(now) < RESERVE else None


def _standing_refusals(verdicts: Collection[ScheduleHealth], status: int, *, by_repo: bool) -> list[Slot]:
    """Refusals with no accepted dispatch after them, in their repo or anywhere. Newest first."""
    troubled = (slot for verdict in verdicts if verdict.troubles for slot in verdict.recent)
    refused = [slot for slot in troubled if slot.state is State.REFUSED and slot.http_status == status]
    if not refused:
        return []
    accepted: dict[str, datetime] = {}
    for verdict in verdicts:
        if sent_at := next((slot.sent_at for slot in verdict.recent if slot.run_id), None):
            scope = verdict.key.repo if by_repo else ""
            accepted[scope] = max(sent_at, accepted.get(scope, sent_at))
    standing = (
        s for s in refused if s.active_since >= accepted.get(s.repo if by_repo else "", s.active_since)
    )
    return sorted(standing, key=lambda slot: slot.active_since, reverse=True)
