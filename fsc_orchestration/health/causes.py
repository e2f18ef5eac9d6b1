"""Checks for problems that affect many schedules. Each gives one finding for all of them."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta

from fsc_orchestration.health.findings import Finding
from fsc_orchestration.health.github_checks import OUTAGE_AFTER
from fsc_orchestration.health.sensors import QUIET_AFTER, Sensor
from fsc_orchestration.ledger.facts import UNREACHABLE
from fsc_orchestration.schedules.model import Problem
from fsc_orchestration.text import count_of, listed, shorten

_KEEPS_RUNNING = "What worked before keeps running as it was."
_LONGEST_ERROR = 500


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
    problems: Mapping[str, Sequence[Problem]], now: datetime, *, github_is_out: Callable[[str], bool]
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
            title=_csv_title(repo, errors),
            detail=f"{_lines(errors)}\n{_KEEPS_RUNNING}",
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
            is_news=not all(github_is_out(problem.repo) for problem in unread),
            patience=OUTAGE_AFTER,
        )


def is_unfetched(problems: Sequence[Problem]) -> bool:
    return any(problem.file == UNREACHABLE for problem in problems)


def describe_csv_errors(repo: str, problems: Sequence[Problem]) -> str | None:
    """List every error, where an alert lists the first few."""
    errors = [problem for problem in problems if problem.severity == "error"]
    return "\n".join([_csv_title(repo, errors), *map(str, errors), _KEEPS_RUNNING]) if errors else None


def _csv_title(repo: str, errors: Sequence[Problem]) -> str:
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
