"""Turning schedules into ledger rows: by the clock, after another workflow, or on request."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from itertools import count, groupby, islice
from operator import itemgetter

from msgspec.structs import replace
from sqlalchemy import Connection

from fsc_orchestration.dispatch.joins import note_success
from fsc_orchestration.dispatch.rules import is_caught_up_later, lapsed, pause_on
from fsc_orchestration.ledger import awaited, pauses, slots, stored_schedules
from fsc_orchestration.ledger.model import Cause, Reason, Request, Slot, State
from fsc_orchestration.ledger.pauses import Pauses
from fsc_orchestration.ledger.stored_schedules import StoredSchedule
from fsc_orchestration.schedules.due_times import next_slot, slots_between
from fsc_orchestration.schedules.model import Key, Schedule, Trigger

# Weeks of downtime are written in pieces, so that no transaction holds the ledger for long.
MOST_ROWS_AT_ONCE = 6_000
MISSED_AFTER = timedelta(minutes=1)
# A slot that is taken up any later may have been sent already, if the ledger was restored from a backup.
_PUNCTUAL_WITHIN, _SEEN_WITHIN = timedelta(seconds=5), timedelta(seconds=15)
_YEAR, _ENOUGH_TO_COMPARE = timedelta(days=364), 2_000
_ROW_WAS_MISSING = Reason.ROW_WAS_MISSING, "Its row was missing"
_SCHEDULER_WAS_DOWN = Reason.SCHEDULER_WAS_DOWN, "The scheduler was down"
_INSTANT = timedelta(microseconds=1)


def record_due(db: Connection, entries: Iterable[StoredSchedule], now: datetime) -> int:
    """Give every slot up to `now` its row, and return how many that was."""
    known_pauses = pauses.read(db)
    rows: list[Slot] = []
    planned: dict[Key, datetime | None] = {}
    for start, group in groupby(entries, lambda entry: entry.next_due_at):
        if start is None or len(rows) >= MOST_ROWS_AT_ONCE:
            continue
        schedules = [entry.schedule for entry in group]
        recorded = slots.due_between(db, [schedule.key for schedule in schedules], start, now)
        for schedule in schedules:
            if (room := MOST_ROWS_AT_ONCE - len(rows)) > 0:
                new, upcoming = _due_slots(schedule, start, now, room, recorded[schedule.key])
                rows += _judged(new, schedule, known_pauses, upcoming, now)
                planned[schedule.key] = upcoming
    slots.add(db, rows)
    stored_schedules.set_next_due(db, planned, now)
    return len(rows)


def record_gap(db: Connection, schedule: Schedule, removed_at: datetime, now: datetime) -> None:
    """Record the slots that came due while these rows were missing, and again any that this cancelled."""
    newest = (slots.newest_of_work(db, schedule.key, row.work, 1) for row in schedule.triggers)
    dropped = [slot for found in newest for slot in found if slot.reason_code is Reason.ROW_REMOVED]
    starts = [next_slot(schedule, removed_at), *(s.due_at for s in dropped if s.cause is Cause.SCHEDULE)]
    known_pauses, start = pauses.read(db), min(filter(None, starts), default=None)
    while start and start <= now:
        recorded = slots.due_between(db, [schedule.key], start, now)[schedule.key]
        new, start = _due_slots(schedule, start, now, MOST_ROWS_AT_ONCE, recorded)
        new = [replace(slot, row_was_missing=True) for slot in new]
        slots.add(db, _judged(new, schedule, known_pauses, start, now))
    for upstream in schedule.upstream:
        for succeeded in slots.newest_in(db, upstream, [State.SUCCEEDED]):
            ended_at, own = succeeded.ended_at or now, slots.newest(db, schedule.key, 1)
            # A run that ended just before the row went may have been seen only after.
            is_missed = ended_at > removed_at - _SEEN_WITHIN and not any(s.due_at >= ended_at for s in own)
            if is_missed or any(s.cause is Cause.AFTER and s.due_at >= ended_at for s in dropped):
                _record_after(db, schedule, succeeded, now)


def record_downstream(db: Connection, succeeded: Slot, now: datetime) -> None:
    for entry in stored_schedules.with_after_rows(db):
        _record_after(db, entry.schedule, succeeded, now)


def _record_after(db: Connection, schedule: Schedule, succeeded: Slot, now: datetime) -> None:
    if not (succeeded.request.starts_downstream and schedule.enabled):
        return
    is_old_news = succeeded.search_from or now - (succeeded.ended_at or now) > _SEEN_WITHIN
    rows = {row.join_name: row for row in schedule.triggers if succeeded.key in row.upstream}.values()
    for row in {
        row.work: row for row in rows if note_success(db, schedule.key, row, succeeded.key, now)
    }.values():
        slot = replace(new_slot(schedule, row, now), cause=Cause.AFTER, asked_by=row.after_text)
        _record_unscheduled(db, replace(slot, search_from=succeeded.ended_at if is_old_news else None))


def record_manual(
    db: Connection,
    schedule: Schedule,
    *,
    by: str,
    now: datetime,
    row: Trigger | None = None,
    launched_by: str | None = None,
    starts_downstream: bool = True,
) -> Slot:
    slot = new_slot(schedule, row or usual_row(db, schedule, now), now)
    for join in (each for each in schedule.triggers if each.also_after and each.work == slot.work):
        awaited.remove(db, schedule.key, join)
    # A trial on another branch must not start the rows that build on the usual one.
    starts_downstream &= any(each.ref == slot.request.ref for each in schedule.triggers)
    request = replace(slot.request, launched_by=launched_by, starts_downstream=starts_downstream)
    return _record_unscheduled(db, replace(slot, cause=Cause.MANUAL, asked_by=by, request=request))


def usual_row(db: Connection, schedule: Schedule, now: datetime) -> Trigger:
    """Give the row whose work is done most often, so that nobody starts a full refresh by accident."""
    if len(schedule.triggers) == 1:
        return schedule.triggers[0]
    rates: dict[str, float] = defaultdict(float)
    for row in schedule.triggers:
        rates[row.work] += _slots_per_day(db, schedule, row, now)
    return max(schedule.triggers, key=lambda row: (rates[row.work], -len(row.inputs)))


def _slots_per_day(db: Connection, schedule: Schedule, row: Trigger, now: datetime) -> float:
    if row.after:
        entries = filter(None, (stored_schedules.entry(db, key) for key in row.upstream))
        rates = (
            sum(_slots_per_day(db, e.schedule, each, now) for each in e.schedule.triggers) for e in entries
        )
        return min(rates, default=0)
    alone = replace(schedule, triggers=(row,))
    coming = [at for at, _ in islice(slots_between(alone, now, now + _YEAR), _ENOUGH_TO_COMPARE)]
    return len(coming) / (
        (coming[-1] - now if len(coming) == _ENOUGH_TO_COMPARE else _YEAR) / timedelta(days=1)
    )


def new_slot(schedule: Schedule, trigger: Trigger, due_at: datetime, sequence: int = 0) -> Slot:
    request = Request(
        file=schedule.file, ref=trigger.ref, inputs=trigger.inputs, dbt=trigger.dbt, timezone=trigger.timezone
    )
    return Slot(
        repo=schedule.repo, workflow=schedule.workflow, due_at=due_at, sequence=sequence, request=request
    )


def _comes_again(schedule: Schedule, slot: Slot, by: datetime) -> bool:
    alike = (row for row in schedule.triggers if row.work == slot.work)
    following = next_slot(replace(schedule, triggers=tuple(alike)), slot.due_at)
    return following is not None and following <= by


def _due_slots(
    schedule: Schedule, start: datetime, now: datetime, most: int, recorded: Sequence[Slot]
) -> tuple[list[Slot], datetime | None]:
    """Give the slots of up to `most` instants from `start` to `now`, and the instant after those.

    Some may be `recorded` already: by a scheduler whose clock was ahead, by a backfill, or for other rows.
    """
    kept = (slot for slot in recorded if slot.reason_code is not Reason.ROW_REMOVED)
    done = {(slot.due_at, slot.work) for slot in kept if slot.cause is Cause.SCHEDULE or slot.is_backfill}
    taken = {(slot.due_at, slot.sequence) for slot in recorded}
    new, last = [], now
    for last, sharing in islice(groupby(slots_between(schedule, start, now + _INSTANT), itemgetter(0)), most):
        free = (sequence for sequence in count() if (last, sequence) not in taken)
        new += [new_slot(schedule, row, at, next(free)) for at, row in sharing if (at, row.work) not in done]
    return new, next_slot(schedule, last)


def _judged(
    new: Sequence[Slot], schedule: Schedule, known_pauses: Pauses, upcoming: datetime | None, now: datetime
) -> Iterator[Slot]:
    """Close at once the slots that are paused, and those that a later one of their work stands in for."""
    newest = {slot.work: slot for slot in new}
    has_more = upcoming is not None and upcoming <= now
    for slot in new:
        late = now - slot.due_at
        search_from = slot.due_at if late > _PUNCTUAL_WITHIN else None
        if pause := pause_on(slot, known_pauses, now):
            paused = replace(slot, state=State.PAUSED, reason_code=Reason.PAUSED, reason=str(pause))
            is_kept = newest[slot.work] is slot and is_caught_up_later(slot, known_pauses, now)
            yield replace(paused, state=State.PLANNED, search_from=search_from) if is_kept else paused
        elif newest[slot.work] is slot and not (has_more and _comes_again(schedule, slot, now)):
            yield replace(slot, missed=late > MISSED_AFTER, search_from=search_from)
        else:
            state = State.TOO_LATE if lapsed(slot, schedule.policy, now) else State.SUPERSEDED
            code, why = _ROW_WAS_MISSING if slot.row_was_missing else _SCHEDULER_WAS_DOWN
            reason = f"{why}, and only the newest missed slot is run."
            yield replace(slot, missed=True, state=state, reason_code=code, reason=reason)


def _record_unscheduled(db: Connection, slot: Slot) -> Slot:
    last = max((other.sequence for other in slots.at(db, slot.key, slot.due_at)), default=0)
    slots.add(db, [replace(slot, sequence=last + 1)])
    return slots.at(db, slot.key, slot.due_at)[-1]
