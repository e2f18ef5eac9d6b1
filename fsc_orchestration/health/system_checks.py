"""The checks on the scheduler itself and on its inputs: sensors, downtime, CSVs and manifests."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta

from msgspec import Struct
from sqlalchemy import Connection

from fsc_orchestration.dispatch.planner import MISSED_AFTER
from fsc_orchestration.health.cache import HealthCache
from fsc_orchestration.health.github_checks import OUTAGE_AFTER
from fsc_orchestration.health.model import DOWNTIME, Finding
from fsc_orchestration.ledger import stored_schedules, system_state
from fsc_orchestration.ledger.outbox import Event
from fsc_orchestration.ledger.slots import missed_since
from fsc_orchestration.ledger.system_state import UNREACHABLE, Heartbeat, Uptime
from fsc_orchestration.schedules.model import Problem
from fsc_orchestration.text import count_of, listed, shorten
from fsc_orchestration.times import LONG_AGO, format_instant

# A long tick leaves up to 50 s between two beats, and reloading beats least often.
QUIET_AFTER = {
    "dispatch": timedelta(minutes=2),
    "follow": timedelta(minutes=2),
    "health": timedelta(minutes=2),
    "reload": timedelta(minutes=5),
}

_KEEPS_RUNNING = "What worked before keeps running as it was."
_LONGEST_ERROR = 500

_NOTED_EVERY, _ASLEEP_AFTER = timedelta(seconds=30), timedelta(seconds=100)


class Sensor(Struct, frozen=True):
    name: str
    beat: Heartbeat
    is_quiet: bool

    @property
    def complaint(self) -> str:
        worked_at = self.beat.worked_at
        last = f"last worked at {format_instant(worked_at)}" if worked_at else "has never worked"
        why = self.beat.error or "Check that the scheduler is running, and that the sensor is on in Dagster."
        return f"The {self.name} sensor {last}. {why}"


def read_sensors(db: Connection, now: datetime) -> list[Sensor]:
    heard = system_state.heartbeats(db)
    beats = {name: heard[name] for name in QUIET_AFTER}
    return [
        Sensor(name, beat, beat.worked_at is None or abs(now - beat.worked_at) > QUIET_AFTER[name])
        for name, beat in beats.items()
    ]


def scheduler_is_up(db: Connection, now: datetime) -> bool:
    return is_dispatching(read_sensors(db, now))


def is_dispatching(sensors: Sequence[Sensor]) -> bool:
    return not next(sensor for sensor in sensors if sensor.name == "dispatch").is_quiet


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
                should_alert=awake_for > QUIET_AFTER[sensor.name],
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
            should_alert=not out_of_reach,  # A file that cannot be fetched is not known to be bad, or mended.
        )
    if unread:
        yield Finding(
            subject="unread",
            kind="csv",
            since=now,
            title=f"The schedules of {count_of(len(unread), 'repo')} cannot be read from GitHub",
            detail=listed([f"{problem.what} {problem.fix}" for problem in unread], "\n"),
            should_alert=not all(github_is_out(problem.repo) for problem in unread),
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


def update_uptime(
    db: Connection, last: Uptime, health_cache: HealthCache, now: datetime
) -> tuple[Uptime, Finding | None]:
    """Give the updated record of our uptime, and a notice if slots were missed since the last one."""
    awake_since = now if abs(now - last.noted_at) > _ASLEEP_AFTER else last.awake_since
    revision, missed = last.revision, None
    # Long downtime is recorded in pieces. Waiting for the last of them makes it one message.
    if health_cache.revision > revision and now - (stored_schedules.next_due_at(db) or now) <= MISSED_AFTER:
        missed = missed_since(db, revision, health_cache.outages.downtime_notified_until(now) or LONG_AGO)
        revision = health_cache.revision
    if missed is None:
        return (
            Uptime(awake_since, now, revision) if abs(now - last.noted_at) >= _NOTED_EVERY else last
        ), None
    return Uptime(awake_since, now, revision), Finding(
        subject=DOWNTIME,
        kind=Event.NOTICE,
        since=missed.first_due_at,
        title=f"The scheduler was down, and missed {count_of(missed.slots, 'slot')}",
        detail=f"They belong to {count_of(missed.schedules, 'schedule')}, and the first was due at"
        f" {format_instant(missed.first_due_at)}. The scheduler is back, and runs each schedule's newest"
        " missed slot, unless that is past its max_late. `fsc history` lists them.",
    )
