"""Keeping the ledger's schedules in step with the CSVs. What cannot be read keeps its last good version."""

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from datetime import datetime, timedelta

from msgspec.structs import replace
from sqlalchemy import Connection

from fsc_orchestration.config import Config
from fsc_orchestration.dispatch.planner import record_due, record_gap
from fsc_orchestration.ledger import pauses, stored_schedules, system_state
from fsc_orchestration.ledger.database import Ledger
from fsc_orchestration.ledger.stored_schedules import RemovedRow, StoredSchedule
from fsc_orchestration.schedules.due_times import next_slot
from fsc_orchestration.schedules.lint import check_order
from fsc_orchestration.schedules.loader import SEED_NAME, read_repo
from fsc_orchestration.schedules.model import Key, LoadedCsv, Problem, Schedule
from fsc_orchestration.schedules.repo_files import FolderFiles

# Long enough for somebody to hear of it, however short max_late is.
_REMEMBERED_AT_LEAST = timedelta(hours=1)


def with_stored_spelling(ledger: Ledger, config: Config) -> Config:
    """GitHub's names ignore case, so a repo keeps the spelling that its pauses and history are under."""
    with ledger.read() as db:
        spellings = stored_schedules.repo_spellings(db)
    repos = tuple(replace(repo, name=spellings.get(repo.name.lower(), repo.name)) for repo in config.repos)
    names = {repo.name.lower(): repo.name for repo in repos}
    routes = {names.get(name.lower(), name): variable for name, variable in config.alerts.routes.items()}
    return dataclasses.replace(config, repos=repos, alerts=replace(config.alerts, routes=routes))


def read_folders(config: Config) -> dict[str, LoadedCsv]:
    return {repo.name: read_repo(repo, FolderFiles(repo.path)) for repo in config.repos if repo.path}


def reload(
    ledger: Ledger, config: Config, readings: Mapping[str, LoadedCsv], clock: Callable[[], datetime]
) -> None:
    """Put `readings` in force. A repo without one stays as it is; one that left fsc.toml is dropped."""
    with ledger.write() as db:
        now = clock()  # Under the lock, or a dispatcher could have planned past it.
        pauses.record_start_variable(db, config.start_on, now)
        known = stored_schedules.entries(db)
        own = frozenset(repo.name for repo in config.repos)
        repos = own | stored_schedules.share_repo_list(db, own, now)
        wanted = _merge({key: e.schedule for key, e in known.items() if key.repo in repos}, readings)
        _respell_afters(wanted, repos)
        order_problems = _put_in_order(wanted, known, readings, repos)
        _store(db, known, wanted, now, repos)
        stored = system_state.csv_problems(db)
        problems = {repo: found for repo, found in stored.items() if repo in repos}
        for repo, reading in readings.items():
            problems[repo] = (*reading.problems, *(found for found in order_problems if found.repo == repo))
            if not reading.exists and _is_paused(db, [key for key in wanted if key.repo == repo], now):
                # A rollback pauses the repo and then reverts the commit that brought its CSV.
                problems[repo] = tuple(replace(found, severity="warning") for found in problems[repo])
        system_state.save_csv_problems(db, problems)
        _start_planning(db, now)


def _is_paused(db: Connection, keys: Collection[Key], now: datetime) -> bool:
    held = pauses.read(db)
    return bool(keys) and all(held.holding(key, now) for key in keys)


def known_schedules(ledger: Ledger, config: Config) -> dict[Key, StoredSchedule]:
    """Give the schedules for a command to act on, even before the scheduler's first start.

    It only fills gaps: a laptop's checkout must never overwrite what production is running.
    """
    with ledger.read() as db:
        known = stored_schedules.entries(db)
    seen = {key.repo for key in known}
    unseen = [(repo, repo.path) for repo in config.repos if repo.path and repo.name not in seen]
    readings = {repo.name: read_repo(repo, FolderFiles(path)) for repo, path in unseen}
    if not any(reading.schedules for reading in readings.values()):
        return known
    with ledger.write() as db:
        known = stored_schedules.entries(db)
        wanted = _merge({}, readings) | {key: entry.schedule for key, entry in known.items()}
        _put_in_order(
            wanted, known, readings, {repo.name for repo in config.repos} | {key.repo for key in known}
        )
        stored_schedules.add(db, [schedule for key, schedule in wanted.items() if key not in known])
        system_state.note_new_schedules_version(db)
        return stored_schedules.entries(db)


def _merge(known: Mapping[Key, Schedule], readings: Mapping[str, LoadedCsv]) -> dict[Key, Schedule]:
    wanted = {schedule.key: schedule for reading in readings.values() for schedule in reading.schedules}
    for key, last_good in known.items():
        reading = readings.get(key.repo)
        if reading is None or key.workflow in reading.broken or (not reading.complete and key not in wanted):
            wanted[key] = last_good
    return wanted


def _respell_afters(wanted: dict[Key, Schedule], repos: Collection[str]) -> None:
    names = {name.lower(): name for name in repos}
    for key, schedule in wanted.items():
        if any(upstream.repo not in repos for upstream in schedule.upstream):
            rows = (
                row.with_upstream(
                    each._replace(repo=names.get(each.repo.lower(), each.repo)) for each in row.upstream
                )
                for row in schedule.triggers
            )
            wanted[key] = replace(schedule, triggers=tuple(rows))


def _put_in_order(
    wanted: dict[Key, Schedule],
    known: Mapping[Key, StoredSchedule],
    readings: Mapping[str, LoadedCsv],
    repos: Collection[str],
) -> list[Problem]:
    """Undo each bad `after`, and look again: an old row that comes back can close a cycle with a new one."""
    problems: list[Problem] = []
    undone: set[Key] = set()
    while new := [p for p in _check_order(wanted, readings, repos) if _key_of(p) not in undone]:
        problems += new
        for key in map(_key_of, new):
            undone.add(key)
            _undo_order(key, wanted, known)
    return problems


def _key_of(problem: Problem) -> Key:
    return Key(problem.repo, problem.workflow or "")


def _check_order(
    wanted: Mapping[Key, Schedule], readings: Mapping[str, LoadedCsv], repos: Collection[str]
) -> list[Problem]:
    by_repo: dict[str, list[Schedule]] = {repo: [] for repo in repos}
    for key, schedule in wanted.items():
        by_repo[key.repo].append(schedule)
    return check_order(
        [
            replace(readings.get(repo) or _unread(repo, own), schedules=tuple(own))
            for repo, own in by_repo.items()
        ]
    )


def _unread(repo: str, known: Collection[Schedule]) -> LoadedCsv:
    """Until a repo has been read once, its workflows are taken on trust."""
    pending = Problem(file=SEED_NAME, line=0, what="It has not been read yet.", fix="", repo=repo)
    return LoadedCsv(file=SEED_NAME, problems=(pending,), complete=bool(known))


def _undo_order(key: Key, wanted: dict[Key, Schedule], known: Mapping[Key, StoredSchedule]) -> None:
    """Fall back from an `after` that is unknown or in a cycle."""
    if key in known:
        wanted[key] = known[key].schedule
    elif key in wanted:
        timed = tuple(row for row in wanted[key].triggers if not row.after)
        wanted[key] = replace(wanted[key], triggers=timed)
        if not timed:
            del wanted[key]


def _store(
    db: Connection,
    known: Mapping[Key, StoredSchedule],
    wanted: Mapping[Key, Schedule],
    now: datetime,
    repos: Collection[str],
) -> None:
    outdated = {key for key, entry in known.items() if wanted.get(key) != entry.schedule}
    added = [schedule for key, schedule in wanted.items() if key not in known]
    if not outdated and not added:
        return
    # The old version answers for every slot until now, and the new one only from now on.
    while record_due(db, [entry for entry in stored_schedules.due(db, now) if entry.key in outdated], now):
        pass
    stored_schedules.remove(db, outdated - wanted.keys())
    stored_schedules.edit(db, [wanted[key] for key in outdated & wanted.keys()])
    stored_schedules.set_columns(db, {key: {"next_due_at": None} for key in outdated & wanted.keys()})
    stored_schedules.add(db, added)
    _catch_up_returned_rows(db, wanted, now)
    stored_schedules.remember_removed(db, _removed_rows(known, wanted, sorted(outdated), repos, now))
    system_state.note_new_schedules_version(db)


def _removed_rows(
    known: Mapping[Key, StoredSchedule],
    wanted: Mapping[Key, Schedule],
    outdated: Collection[Key],
    repos: Collection[str],
    now: datetime,
) -> Iterator[RemovedRow]:
    """A row that was disabled, or given another cron, was not removed: its work is still in the file."""
    before, after = (
        Counter(each.repo for each in side for _ in (*each.triggers, *each.disabled_triggers))
        for side in ([entry.schedule for entry in known.values()], wanted.values())
    )
    for key in outdated:
        old, new = known[key].schedule, wanted.get(key)
        kept = {row.work for row in (*new.triggers, *new.disabled_triggers)} if new else set()
        is_edited = new is not None and len(new.triggers) >= len(old.triggers)
        for row in old.triggers if old.enabled and not is_edited else ():
            if row.work not in kept:
                yield RemovedRow(
                    repo=key.repo,
                    workflow=key.workflow,
                    trigger=row,
                    removed_at=now,
                    expires_at=now + max(old.policy.max_late, _REMEMBERED_AT_LEAST),
                    with_most_rows=key.repo in repos and after[key.repo] * 2 < before[key.repo],
                )


def _catch_up_returned_rows(db: Connection, wanted: Mapping[Key, Schedule], now: datetime) -> None:
    returned: dict[tuple[Key, datetime], list[RemovedRow]] = defaultdict(list)
    for row in stored_schedules.removed(db, now):
        schedule = wanted.get(row.key)
        if schedule and row.trigger.work in {
            t.work for t in (*schedule.triggers, *schedule.disabled_triggers)
        }:
            returned[row.key, row.removed_at].append(row)
    for (key, removed_at), rows in returned.items():
        unchanged = tuple(row.trigger for row in rows if row.trigger in wanted[key].triggers)
        if unchanged and wanted[key].enabled:
            record_gap(db, replace(wanted[key], triggers=unchanged), removed_at, now)
        stored_schedules.forget_removed(db, rows)


def _start_planning(db: Connection, now: datetime) -> None:
    unplanned = (entry for entry in stored_schedules.unplanned(db) if entry.schedule.enabled)
    firsts = {entry.key: next_slot(entry.schedule, now) for entry in unplanned}
    stored_schedules.set_next_due(db, {key: first for key, first in firsts.items() if first}, now)
