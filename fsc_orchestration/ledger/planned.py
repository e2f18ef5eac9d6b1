"""Queries on the slots that run later: those of backfills, and those kept for the end of a pause."""

from collections import Counter
from datetime import datetime

from msgspec import Struct
from sqlalchemy import Connection, bindparam, func, select

from fsc_orchestration.ledger.model import Cause, Slot, State
from fsc_orchestration.ledger.schema import slots
from fsc_orchestration.ledger.slots import ALL, fetch
from fsc_orchestration.schedules.model import Key

_IS_PLANNED, _IS_BACKFILL = slots.c.state == State.PLANNED, slots.c.cause == Cause.BACKFILL
# The concatenation keeps SQLite on the state's index, and off the key's.
_KEY = (slots.c.repo.concat("").label("repo"), slots.c.workflow.concat("").label("workflow"))
_TURN = func.row_number().over(partition_by=_KEY, order_by=(slots.c.due_at, slots.c.sequence))
_TURNS = select(slots.c.id, _TURN.label("turn")).where(_IS_PLANNED, _IS_BACKFILL).subquery()
_NEXT = ALL.where(slots.c.id.in_(select(_TURNS.c.id).where(_TURNS.c.turn == 1)))
_KEPT = ALL.where(_IS_PLANNED, ~_IS_BACKFILL)
_LEFT = select(*_KEY).where(_IS_PLANNED, _IS_BACKFILL)
_REST = ALL.where(
    _IS_PLANNED, _IS_BACKFILL, _KEY[0] == bindparam("of_repo"), _KEY[1] == bindparam("of_workflow")
)
_LAST_SENT = (
    select(slots.c.sent_at)
    .where(slots.c.repo == bindparam("repo"), slots.c.workflow == bindparam("workflow"), _IS_BACKFILL)
    .where(slots.c.due_at <= bindparam("due_at"), slots.c.sent_at >= bindparam("asked_at"))
    .order_by(slots.c.due_at.desc(), slots.c.sequence.desc())
    .limit(1)
)


class Progress(Struct, frozen=True):
    """What is left of one workflow's backfill."""

    next: Slot
    left: int


def next_in_backfills(db: Connection) -> list[Slot]:
    """Give each workflow's next slot, the oldest first."""
    return sorted(fetch(db, _NEXT), key=lambda slot: (slot.due_at, slot.id))


def rest_of_backfill(db: Connection, key: Key) -> list[Slot]:
    return fetch(db, _REST, of_repo=key.repo, of_workflow=key.workflow)


def backfills(db: Connection) -> list[Progress]:
    left = Counter(Key(row.repo, row.workflow) for row in db.execute(_LEFT))
    return [Progress(slot, left[slot.key]) for slot in next_in_backfills(db)]


def last_sent_before(db: Connection, slot: Slot) -> datetime | None:
    """When the slot before this one in its backfill was sent."""
    sent_at: datetime | None = db.scalar(
        _LAST_SENT, {**slot.key._asdict(), "due_at": slot.due_at, "asked_at": slot.asked_at}
    )
    return sent_at


def kept_for_catch_up(db: Connection) -> list[Slot]:
    """Oldest first."""
    return sorted(fetch(db, _KEPT), key=lambda slot: (slot.due_at, slot.id))
