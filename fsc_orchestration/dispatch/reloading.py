"""Keeping the ledger's schedules in step with the CSVs. What cannot be read keeps its last good version."""

from collections.abc import Callable, Collection, Mapping
from datetime import datetime

from msgspec.structs import replace
from sqlalchemy import Connection

from fsc_orchestration.config import Config
from fsc_orchestration.dispatch.planning import record_due
from fsc_orchestration.ledger import catalog, facts, switches
from fsc_orchestration.ledger.catalog import Entry
from fsc_orchestration.ledger.database import Ledger
from fsc_orchestration.schedules.files import FolderFiles
from fsc_orchestration.schedules.model import Key, Problem, Reading, Schedule
from fsc_orchestration.schedules.order import check_order
from fsc_orchestration.schedules.repo import read_repo
from fsc_orchestration.schedules.slots import next_slot


def read_folders(config: Config) -> dict[str, Reading]:
    return {repo.name: read_repo(repo, FolderFiles(repo.path)) for repo in config.repos if repo.path}


def reload(
    ledger: Ledger, config: Config, readings: Mapping[str, Reading], clock: Callable[[], datetime]
) -> None:
    """Put `readings` in force. A repo without one stays as it is; one that left fsc.toml is dropped."""
    with ledger.write() as db:
        now = clock()  # Under the lock, or a dispatcher could have planned past it.
        switches.record_start(db, is_on=config.start_on, now=now)
        known = catalog.entries(db)
        repos = {repo.name for repo in config.repos}
        wanted = _merge({key: e.schedule for key, e in known.items() if key.repo in repos}, readings)
        order_problems = _check_order(wanted, readings, repos)
        for problem in order_problems:
            _undo_order(Key(problem.repo, problem.workflow or ""), wanted, known)
        _store(db, known, wanted, now)
        stored = facts.PROBLEMS.get(db)
        problems = {repo: found for repo, found in stored.items() if repo in repos}
        for repo, reading in readings.items():
            problems[repo] = (*reading.problems, *(found for found in order_problems if found.repo == repo))
        if problems != stored:
            facts.PROBLEMS.set(db, problems)
        _start_planning(db, now)


def known_schedules(ledger: Ledger, config: Config) -> dict[Key, Entry]:
    """Give the schedules for a command to act on, even before the scheduler's first start.

    It only fills gaps: a laptop's checkout must never overwrite what production is running.
    """
    with ledger.read() as db:
        known = catalog.entries(db)
    seen = {key.repo for key in known}
    unseen = [(repo, repo.path) for repo in config.repos if repo.path and repo.name not in seen]
    new = [schedule for repo, path in unseen for schedule in read_repo(repo, FolderFiles(path)).schedules]
    if not new:
        return known
    with ledger.write() as db:
        catalog.add(db, [schedule for schedule in new if not catalog.entry(db, schedule.key)])
        return catalog.entries(db)


def _merge(known: Mapping[Key, Schedule], readings: Mapping[str, Reading]) -> dict[Key, Schedule]:
    wanted = {schedule.key: schedule for reading in readings.values() for schedule in reading.schedules}
    for key, last_good in known.items():
        reading = readings.get(key.repo)
        if reading is None or key.workflow in reading.broken or (not reading.complete and key not in wanted):
            wanted[key] = last_good
    return wanted


def _check_order(
    wanted: Mapping[Key, Schedule], readings: Mapping[str, Reading], repos: Collection[str]
) -> list[Problem]:
    by_repo: dict[str, list[Schedule]] = {repo: [] for repo in repos}
    for key, schedule in wanted.items():
        by_repo[key.repo].append(schedule)
    unread = Reading(file="github_actions__workflows.csv")
    return check_order([replace(readings.get(r, unread), schedules=tuple(s)) for r, s in by_repo.items()])


def _undo_order(key: Key, wanted: dict[Key, Schedule], known: Mapping[Key, Entry]) -> None:
    """Fall back from an `after` that is unknown or in a cycle."""
    if key in known:
        wanted[key] = known[key].schedule
    elif key in wanted:
        timed = tuple(row for row in wanted[key].triggers if not row.after)
        wanted[key] = replace(wanted[key], triggers=timed)
        if not timed:
            del wanted[key]


def _store(db: Connection, known: Mapping[Key, Entry], wanted: Mapping[Key, Schedule], now: datetime) -> None:
    outdated = {key for key, entry in known.items() if wanted.get(key) != entry.schedule}
    added = [schedule for key, schedule in wanted.items() if key not in known]
    if not outdated and not added:
        return
    # The old version answers for every slot until now, and the new one only from now on.
    while record_due(db, [entry for entry in catalog.due(db, now) if entry.key in outdated], now):
        pass
    catalog.remove(db, outdated - wanted.keys())
    catalog.edit(db, [wanted[key] for key in outdated & wanted.keys()])
    catalog.set_columns(db, {key: {"next_due_at": None} for key in outdated & wanted.keys()})
    catalog.add(db, added)
    facts.CATALOG_VERSION.set(db, facts.CATALOG_VERSION.get(db) + 1)


def _start_planning(db: Connection, now: datetime) -> None:
    unplanned = (entry for entry in catalog.unplanned(db) if entry.schedule.enabled)
    firsts = {entry.key: next_slot(entry.schedule, now) for entry in unplanned}
    catalog.set_columns(db, {key: {"next_due_at": first} for key, first in firsts.items() if first})
