"""Taking back what was written while the clock was ahead."""

from datetime import datetime
from itertools import takewhile

from sqlalchemy import Connection, bindparam, exists, or_, select, update

from fsc_orchestration.ledger import pauses, schema, slots, stored_schedules, system_state, transitions
from fsc_orchestration.ledger.model import Cause, Slot, State
from fsc_orchestration.schedules.due_times import next_slot
from fsc_orchestration.times import CLOCKS_MAY_DIFFER_BY

_MOST_SLOTS, _MOST_SLOTS_BACK = 10_000_000, 2_000

# Each says when something happened, so none can lie in the future.
_PAST_TIMES = (
    schema.schedules.c.planned_at,
    schema.schedules.c.shown_at,
    schema.repo_switches.c.shown_at,
    schema.schedules.c.runs_checked_at,
    schema.pause_changes.c.made_at,
    schema.removed_rows.c.removed_at,
    schema.repo_lists.c.seen_at,
    schema.dispatches.c.sent_at,
    schema.incidents.c.began_at,
    schema.incidents.c.opened_at,
    schema.incidents.c.notified_at,
    schema.incidents.c.closed_at,
    schema.outbox.c.created_at,
)
_IS_AHEAD = select(or_(*(exists().where(column > bindparam("limit")) for column in _PAST_TIMES)))


def is_ahead(db: Connection, now: datetime) -> bool:
    return bool(db.scalar(_IS_AHEAD, {"limit": now + CLOCKS_MAY_DIFFER_BY}))


def rewind(db: Connection, now: datetime) -> None:
    """Plan again from the true time. A slot that was sent stays, so that it is never sent twice."""
    limit = now + CLOCKS_MAY_DIFFER_BY
    doomed, revision = [], slots.last_revision(db)
    for entry in stored_schedules.planned_after(db, limit):
        future = slots.history(db, [entry.key], start=now, limit=_MOST_SLOTS)
        past = slots.history(db, [entry.key], end=now, limit=_MOST_SLOTS_BACK)
        unsent = [*filter(_is_unsent, future), *takewhile(lambda s: s.missed and _is_unsent(s), past)]
        starts = [next_slot(entry.schedule, now), *(slot.due_at for slot in unsent)]
        stored_schedules.set_next_due(db, {entry.key: min(filter(None, starts), default=None)}, now)
        doomed += [slot.id for slot in unsent]
    if doomed:
        slots.remove(db, doomed)
        _keep_revisions_rising(db, revision)
    for slot in slots.in_states(db):
        transitions.forget_times_after(db, slot, limit, now)
    _rewind_pause_ends(db, limit, now)
    for column in _PAST_TIMES:
        db.execute(update(column.table).where(column > limit).values({column: now}))
    system_state.note_new_schedules_version(db)


def _rewind_pause_ends(db: Connection, limit: datetime, now: datetime) -> None:
    """A pause that began at once keeps its length."""
    changes = schema.pause_changes
    for pause in pauses.read(db).log:
        if pause.made_at > limit and pause.until:
            until = now + (pause.until - pause.made_at)
            db.execute(update(changes).where(changes.c.id == pause.id).values(until=until))


def _is_unsent(slot: Slot) -> bool:
    return slot.cause is Cause.SCHEDULE and not (slot.sent_at or slot.state is State.CANCELLED)


def _keep_revisions_rising(db: Connection, last_given: int) -> None:
    """Readers keep their place by revision, so none may be given out twice."""
    newest = schema.slots.c.revision == slots.last_revision(db)
    if not db.execute(update(schema.slots).where(newest).values(revision=last_given + 1)).rowcount:
        system_state.reset_cursors(db)
