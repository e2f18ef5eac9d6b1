"""The last good version of every schedule, and how far each has been planned."""

import hashlib
import re
from collections.abc import Collection, Container, Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict
from sqlalchemy import Connection, Executable, bindparam, delete, func, insert, select, update

from fsc_orchestration.ledger.model import Slot
from fsc_orchestration.ledger.schema import removed_rows, repo_lists, schedules
from fsc_orchestration.schedules.model import Key, Schedule, Trigger

# GitHub ends a hosted job after six hours.
TIMEOUT_WITHOUT_HISTORY = timedelta(hours=6)
_LISTS_LAST_FOR = timedelta(minutes=2)

_ALL = select(
    schedules.c.definition,
    schedules.c.name,
    schedules.c.next_due_at,
    schedules.c.learnt_timeouts,
    schedules.c.runs_checked_at,
    schedules.c.shown_on,
    schedules.c.shown_at,
)
_IS_ONE = (schedules.c.repo == bindparam("of_repo")) & (schedules.c.workflow == bindparam("of_workflow"))
_ONE = _ALL.where(_IS_ONE)
_SOME = _ALL.where(schedules.c.repo.in_(bindparam("repos")), schedules.c.workflow.in_(bindparam("workflows")))
_SET = update(schedules).where(_IS_ONE)
_DUE = _ALL.where(schedules.c.next_due_at <= bindparam("by")).order_by(schedules.c.next_due_at)
_COUNT_DUE = select(func.count()).where(schedules.c.next_due_at <= bindparam("by"))
_WITH_AFTER_ROWS = _ALL.where(schedules.c.follows)
_NEXT_DUE = select(func.min(schedules.c.next_due_at))


class StoredSchedule(Struct, frozen=True):
    schedule: Schedule
    name: str
    """Its name in Dagster. Given once, so that a later, similar workflow never renames it."""
    next_due_at: datetime | None
    """Every slot before this has been recorded."""
    learnt_timeouts: dict[str, float]
    """In seconds, for each work."""
    runs_checked_at: datetime | None
    """When GitHub was last asked about its open runs. Kept up only while one of its slots waits."""
    shown_on: bool | None
    """The position in which we last saw, or put, its switch in Dagster."""
    shown_at: datetime | None

    @property
    def key(self) -> Key:
        return self.schedule.key

    def timeout_of(self, slot: Slot) -> timedelta:
        return self._timeout(self.learnt_timeouts.get(slot.work, 0))

    @property
    def longest_timeout(self) -> timedelta:
        return self._timeout(max(self.learnt_timeouts.values(), default=0))

    def _timeout(self, learnt_seconds: float) -> timedelta:
        return self.schedule.policy.timeout or timedelta(seconds=learnt_seconds) or TIMEOUT_WITHOUT_HISTORY


class RemovedRow(Struct, frozen=True, kw_only=True):
    id: int = 0
    repo: str
    workflow: str
    trigger: Trigger
    removed_at: datetime
    expires_at: datetime
    """If it is back by then, its slots are caught up."""
    with_most_rows: bool
    """Most of its repo's rows went at once, which is seldom meant."""

    @property
    def key(self) -> Key:
        return Key(self.repo, self.workflow)


def _fetch(db: Connection, query: Executable, **parameters: object) -> list[StoredSchedule]:
    rows: Sequence[Any] = db.execute(query, parameters).all()
    return [StoredSchedule(*row) for row in rows]


def _which(key: Key) -> dict[str, str]:
    return {"of_repo": key.repo, "of_workflow": key.workflow}


def entries(db: Connection, repos: Iterable[str] | None = None) -> dict[Key, StoredSchedule]:
    query = _ALL if repos is None else _ALL.where(schedules.c.repo.in_(set(repos)))
    return dict(sorted((entry.key, entry) for entry in _fetch(db, query)))


def some(db: Connection, keys: Collection[Key]) -> dict[Key, StoredSchedule]:
    """Give the entries of `keys`, and perhaps a few more."""
    repos, workflows = ({key[part] for key in keys} for part in (0, 1))
    return {entry.key: entry for entry in _fetch(db, _SOME, repos=list(repos), workflows=list(workflows))}


def entry(db: Connection, key: Key) -> StoredSchedule | None:
    return next(iter(_fetch(db, _ONE, **_which(key))), None)


def due(db: Connection, by: datetime) -> list[StoredSchedule]:
    return _fetch(db, _DUE, by=by)


def count_due(db: Connection, by: datetime) -> int:
    return int(db.execute(_COUNT_DUE, {"by": by}).scalar_one())


def unplanned(db: Connection) -> list[StoredSchedule]:
    return _fetch(db, _ALL.where(schedules.c.next_due_at.is_(None)))


def planned_after(db: Connection, at: datetime) -> list[StoredSchedule]:
    return _fetch(db, _ALL.where(schedules.c.planned_at > at))


def set_next_due(db: Connection, next_due: Mapping[Key, datetime | None], now: datetime) -> None:
    set_columns(db, {key: {"next_due_at": at, "planned_at": now} for key, at in next_due.items()})


def with_after_rows(db: Connection) -> list[StoredSchedule]:
    return _fetch(db, _WITH_AFTER_ROWS)


def next_due_at(db: Connection) -> datetime | None:
    earliest: datetime | None = db.scalar(_NEXT_DUE)
    return earliest


def set_columns(db: Connection, changes: Mapping[Key, Mapping[str, object]]) -> None:
    """Set the same columns, each to its own value, on many schedules."""
    if changes:
        db.execute(_SET, [{**_which(key), **values} for key, values in changes.items()])


def add(db: Connection, new: Iterable[Schedule]) -> None:
    taken: set[str] = set(db.scalars(select(schedules.c.name)))
    rows = []
    # Names that need no cleaning choose first.
    for schedule in sorted(new, key=lambda schedule: not schedule.workflow.isidentifier()):
        taken.add(name := _free_name(schedule.key, taken))
        rows.append({**schedule.key._asdict(), "name": name, **_definition(schedule)})
    if rows:
        db.execute(insert(schedules), rows)


def edit(db: Connection, edited: Iterable[Schedule]) -> None:
    set_columns(db, {schedule.key: _definition(schedule) for schedule in edited})


def remove(db: Connection, keys: Iterable[Key]) -> None:
    for key in keys:
        db.execute(delete(schedules).where(_IS_ONE), _which(key))


def removed(db: Connection, now: datetime) -> list[RemovedRow]:
    query = select(removed_rows).where(removed_rows.c.expires_at >= now)
    return [RemovedRow(**row) for row in db.execute(query).mappings()]


def remember_removed(db: Connection, rows: Iterable[RemovedRow]) -> None:
    if values := [{name: value for name, value in asdict(row).items() if name != "id"} for row in rows]:
        db.execute(insert(removed_rows), values)


def forget_removed(db: Connection, rows: Iterable[RemovedRow]) -> None:
    if ids := [{"row": row.id} for row in rows]:
        db.execute(delete(removed_rows).where(removed_rows.c.id == bindparam("row")), ids)


def repo_spellings(db: Connection) -> dict[str, str]:
    """Give each repo that has or had schedules, by its name in lower case."""
    names: list[str] = []
    for table in (removed_rows, schedules):
        names += db.scalars(select(table.c.repo).distinct())
    return {name.lower(): name for name in names}


def share_repo_list(db: Connection, repos: frozenset[str], now: datetime) -> frozenset[str]:
    """Note this scheduler's repos, and give those that it must leave to the other running schedulers.

    A list that is new comes from a scheduler that has just been deployed, and leaves nothing to others.
    """
    db.execute(delete(repo_lists).where(repo_lists.c.seen_at < now - _LISTS_LAST_FOR))
    lists = {row.repos: row.id for row in db.execute(select(repo_lists))}
    if repos not in lists:
        db.execute(insert(repo_lists), {"repos": repos, "seen_at": now})
        return frozenset()
    db.execute(update(repo_lists).where(repo_lists.c.id == lists[repos]), {"seen_at": now})
    return frozenset().union(*lists) - repos


def _definition(schedule: Schedule) -> dict[str, object]:
    return {"definition": schedule, "follows": any(trigger.after for trigger in schedule.triggers)}


def _free_name(key: Key, taken: Container[str]) -> str:
    name = re.sub(r"\W", "_", f"{key.repo.partition('/')[2]}__{key.workflow}", flags=re.ASCII)
    return f"{name}_{hashlib.sha256(str(key).encode()).hexdigest()[:8]}" if name in taken else name
