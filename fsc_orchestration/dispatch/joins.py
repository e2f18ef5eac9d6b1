"""Rows whose `after` is `a & b`: they run once when all have succeeded since they last ran."""

from datetime import datetime

from sqlalchemy import Connection

from fsc_orchestration.ledger import awaited, slots, stored_schedules
from fsc_orchestration.ledger.awaited import Awaited
from fsc_orchestration.ledger.model import State
from fsc_orchestration.schedules.due_times import next_slot
from fsc_orchestration.schedules.model import Key, Trigger


def note_success(db: Connection, key: Key, row: Trigger, upstream: Key, now: datetime) -> bool:
    """Note that one of a row's workflows has succeeded, and say whether the row is to run now.

    It is kept in a table, and not worked out from the runs' times, which are on GitHub's clock.
    """
    if not row.also_after:
        return True
    if missing := awaited.by_row(db, key, row):
        awaited.remove(db, key, row, upstream)
        return missing == {str(upstream)}
    awaited.add(
        db,
        (
            Awaited(
                **key._asdict(),
                join_name=row.join_name,
                upstream=str(other),
                since=now,
                expected_by=_expected_by(db, other, now),
            )
            for other in row.upstream
            if other != upstream
        ),
    )
    return False


def _expected_by(db: Connection, key: Key, now: datetime) -> datetime:
    """When a workflow's next success is overdue: at its next slot, plus as long as a run may take."""
    entry = stored_schedules.entry(db, key)
    if entry is None:
        return now
    last = next(iter(slots.newest_in(db, key, [State.SUCCEEDED])), None)
    timeout = entry.longest_timeout
    starts = [
        max(_expected_by(db, each, now) for each in row.upstream)
        for row in entry.schedule.triggers
        if row.after
    ]
    if own := next_slot(entry.schedule, last.due_at if last else now):
        starts.append(own)
    return max(min(starts, default=now), now) + timeout
