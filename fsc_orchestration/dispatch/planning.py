"""Turning schedules into ledger rows: by the clock, after another workflow, or on request."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from itertools import groupby, islice
from operator import itemgetter

from msgspec.structs import replace
from sqlalchemy import Connection

from fsc_orchestration.dispatch.rules import lapsed, pause_on
from fsc_orchestration.ledger import catalog, slots
from fsc_orchestration.ledger.catalog import Entry
from fsc_orchestration.ledger.records import Cause, Request, Slot, State
from fsc_orchestration.ledger.switches import Switchboard, switchboard
from fsc_orchestration.schedules.due_times import next_slot, slots_between
from fsc_orchestration.schedules.model import Key, Schedule, Trigger

# Weeks of downtime are written in pieces, so that no transaction holds the ledger for long.
MOST_ROWS_AT_ONCE = 6_000
MISSED_AFTER = timedelta(minutes=1)
_INSTANT = timedelta(microseconds=1)


def record_due(db: Connection, entries: Iterable[Entry], now: datetime) -> int:
    """Give every slot up to `now` its row, and return how many that was."""
    board = switchboard(db)
    rows: list[Slot] = []
    planned: dict[Key, dict[str, object]] = {}
    for entry in entries:
        room = MOST_ROWS_AT_ONCE - len(rows)
        if room <= 0 or entry.next_due_at is None:
            continue
        instants = groupby(slots_between(entry.schedule, entry.next_due_at, now + _INSTANT), itemgetter(0))
        new = [
            _slot(entry.schedule, trigger, due_at, _free_sequence(db, entry.key, due_at, n) if n else 0)
            for due_at, sharing in islice(instants, room)
            for n, (_, trigger) in enumerate(sharing)
        ]
        upcoming = next_slot(entry.schedule, new[-1].due_at if new else now)
        last = {slot.request.work: slot for slot in new}
        for slot in new:
            is_newest = last[slot.request.work] is slot and not (
                upcoming and upcoming <= now and _comes_again(entry.schedule, slot, now)
            )
            rows.append(_judged(slot, entry.schedule, board, now, is_newest=is_newest))
        planned[entry.key] = {"next_due_at": upcoming}
    slots.add(db, rows)
    catalog.set_columns(db, planned)
    return len(rows)


def record_followers(db: Connection, succeeded: Slot, now: datetime) -> None:
    if not succeeded.request.starts_followers:
        return
    for entry in catalog.followers(db):
        schedule = entry.schedule
        rows = (row for row in schedule.triggers if schedule.enabled and row.after == succeeded.key)
        asked = (_slot(schedule, row, now) for row in rows)
        for slot in {slot.request.work: slot for slot in asked}.values():
            _record_unscheduled(db, replace(slot, cause=Cause.AFTER, asked_by=str(succeeded.key)))


def record_manual(
    db: Connection,
    schedule: Schedule,
    *,
    by: str,
    now: datetime,
    launched_by: str | None = None,
    starts_followers: bool = True,
) -> Slot:
    slot = _slot(schedule, schedule.triggers[0], now)
    request = replace(slot.request, launched_by=launched_by, starts_followers=starts_followers)
    return _record_unscheduled(db, replace(slot, cause=Cause.MANUAL, asked_by=by, request=request))


def _slot(schedule: Schedule, trigger: Trigger, due_at: datetime, sequence: int = 0) -> Slot:
    request = Request(file=schedule.file, ref=trigger.ref, inputs=trigger.inputs, dbt=trigger.dbt)
    return Slot(
        repo=schedule.repo, workflow=schedule.workflow, due_at=due_at, sequence=sequence, request=request
    )


def _free_sequence(db: Connection, key: Key, due_at: datetime, nth: int = 1) -> int:
    return max((slot.sequence for slot in slots.at(db, key, due_at)), default=0) + nth


def _comes_again(schedule: Schedule, slot: Slot, by: datetime) -> bool:
    alike = (row for row in schedule.triggers if row.work == slot.work)
    following = next_slot(replace(schedule, triggers=tuple(alike)), slot.due_at)
    return following is not None and following <= by


def _judged(slot: Slot, schedule: Schedule, board: Switchboard, now: datetime, *, is_newest: bool) -> Slot:
    if pause := pause_on(slot, board, now):
        return replace(slot, state=State.PAUSED, reason=str(pause))
    slot = replace(slot, missed=now - slot.due_at > MISSED_AFTER)
    if is_newest:
        return slot
    state = State.TOO_LATE if lapsed(slot, schedule.policy, now) else State.SUPERSEDED
    return replace(
        slot, state=state, reason="The scheduler was down, and only the newest missed slot is run."
    )


def _record_unscheduled(db: Connection, slot: Slot) -> Slot:
    slots.add(db, [replace(slot, sequence=_free_sequence(db, slot.key, slot.due_at))])
    return slots.at(db, slot.key, slot.due_at)[-1]
