"""Counts over a short stretch of the ledger's slots."""

from datetime import datetime, timedelta

from msgspec import Struct
from sqlalchemy import Connection, bindparam, func, select

from fsc_orchestration.ledger.records import Cause, State
from fsc_orchestration.ledger.tables import slots

# Only the revision is given to the database as a range, which keeps it on that index.
_MISSED = (
    select(slots.c.repo, slots.c.workflow, slots.c.due_at)
    .where(slots.c.revision > bindparam("revision"), slots.c.missed, ~slots.c.row_was_missing)
    .execution_options(yield_per=5_000)
)
_DUE_SINCE = slots.c.due_at >= bindparam("start")
# The concatenation keeps SQLite off the state's index, which it would walk from end to end.
_STATE = slots.c.state.concat("")
_OUTCOMES = select(_STATE, func.count()).where(_DUE_SINCE).group_by(_STATE)
_LAGS = select(slots.c.due_at, slots.c.sent_at, slots.c.started_at, slots.c.attempt).where(
    _DUE_SINCE, slots.c.cause == Cause.SCHEDULE, slots.c.sent_at.is_not(None)
)


class Missed(Struct, frozen=True):
    slots: int
    schedules: int
    first_due_at: datetime


def missed_since(db: Connection, revision: int, due_after: datetime) -> Missed | None:
    """Count the slots that came due while no dispatcher ran, among those that changed after `revision`."""
    count, keys, first = 0, set(), None
    for row in db.execute(_MISSED, {"revision": revision}):
        if row.due_at > due_after:
            count, first = count + 1, min(first or row.due_at, row.due_at)
            keys.add((row.repo, row.workflow))
    return Missed(count, len(keys), first) if first else None


def outcomes_since(db: Connection, start: datetime) -> dict[State, int]:
    counts = {State(state): count for state, count in db.execute(_OUTCOMES, {"start": start})}
    return {state: counts.get(state, 0) for state in State}


def lags_since(db: Connection, start: datetime) -> tuple[list[timedelta], list[timedelta]]:
    """Give the times from due to dispatched, and from due to started."""
    rows = db.execute(_LAGS, {"start": start}).all()
    started = [row.started_at - row.due_at for row in rows if row.started_at and row.attempt == 1]
    return [row.sent_at - row.due_at for row in rows], started
