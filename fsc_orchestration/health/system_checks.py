"""The checks on the scheduler itself and on its inputs: sensors, downtime, CSVs, manifests and switches."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta

from msgspec import Struct
from sqlalchemy import Connection

from fsc_orchestration.dispatch.planner import MISSED_AFTER
from fsc_orchestration.health.cache import HealthCache
from fsc_orchestration.health.github_checks import OUTAGE_AFTER
from fsc_orchestration.health.model import DOWNTIME, Condition, Finding
from fsc_orchestration.health.schedule_checks import ScheduleHealth
from fsc_orchestration.ledger import stored_schedules, system_state
from fsc_orchestration.ledger.outbox import Event
from fsc_orchestration.ledger.pauses import START_VARIABLE, UI, Action, PauseChange, Pauses
from fsc_orchestration.ledger.slots import missed_since
from fsc_orchestration.ledger.stored_schedules import RemovedRow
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

_NEWS_FOR = timedelta(hours=1)
_ONE_NOTICE_WITHIN = timedelta(minutes=5)
_LONGEST_NOTE = 500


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
    return not next(sensor for sensor in read_sensors(db, now) if sensor.name == "dispatch").is_quiet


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


def vanished_findings(removed: Iterable[RemovedRow], pauses: Pauses, now: datetime) -> Iterator[Finding]:
    by_repo: dict[str, list[RemovedRow]] = defaultdict(list)
    for row in removed:
        if row.with_most_rows and all(pauses.position(row.key, at).is_on for at in (row.removed_at, now)):
            by_repo[row.repo].append(row)
    for repo, rows in by_repo.items():
        names = listed(sorted({row.workflow for row in rows}))
        yield Finding(
            subject=f"vanished {repo}",
            kind="vanished",
            since=min(row.removed_at for row in rows),
            title=f"{count_of(len(rows), 'row')} vanished from the schedules of {repo}",
            detail=f"These no longer run: {names}.\nPut them back, and their slots are caught up as far as"
            " max_late allows. If they were meant to go, this ends by itself at"
            f" {format_instant(max(row.expires_at for row in rows))}.",
            repo=repo,
        )


def switched_off_findings(
    verdicts: Collection[ScheduleHealth], pauses: Pauses, now: datetime
) -> Iterator[Finding]:
    last = pauses.defaults[-1] if pauses.defaults else None
    should_alert = last and last.action is Action.UNDO_START_ALL and now - last.made_at < _NEWS_FOR
    if (
        last
        and should_alert
        and (off := [str(each.key) for each in verdicts if each.condition is Condition.OFF])
    ):
        yield Finding(
            subject=f"switched off {last.id}",
            kind=Event.NOTICE,
            since=last.made_at,
            title=f"{START_VARIABLE}=false has switched off {count_of(len(off), 'schedule')}",
            detail=f"A scheduler was started with it at {format_instant(last.made_at)}. If that was"
            f" not meant, stop that scheduler, and run with {START_VARIABLE}=true."
            f"\nOff: {listed(sorted(off))}",
        )


def overridden_findings(pauses: Pauses, repos: Collection[str], now: datetime) -> Iterator[Finding]:
    """Dagster's switch does not show a pause's note, so whoever flips it may not have seen one."""
    for pause in pauses.by_id.values():
        together: list[list[PauseChange]] = []
        for lift in (lift for lift in pause.lifts if pause.made.note and lift.made_by == UI):
            if not together or lift.made_at - together[-1][0].made_at > _ONE_NOTICE_WITHIN:
                together.append([])
            together[-1].append(lift)
        for lifts in (lifts for lifts in together if now - lifts[0].made_at < _NEWS_FOR):
            names = [lift.scope for lift in lifts]
            their_repos = {name.rpartition("/")[0] for name in names}
            yield Finding(
                subject=f"overridden {lifts[0].id}",
                kind=Event.NOTICE,
                since=lifts[0].made_at,
                title=f"A pause by {pause.made.made_by} was ended in the Dagster UI",
                detail=f"{shorten(str(pause.switch), _LONGEST_NOTE)}\nSwitched on: {listed(names)}",
                repo=their_repos.pop() if len(their_repos) == 1 and their_repos <= set(repos) else None,
            )
