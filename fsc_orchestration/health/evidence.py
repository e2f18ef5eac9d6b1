"""The slots that a schedule is judged by. They are counted, never timed, so any cadence will do."""

from collections.abc import Iterable, Sequence
from datetime import datetime

from sqlalchemy import Connection

from fsc_orchestration.ledger import slots
from fsc_orchestration.ledger.records import Slot, State
from fsc_orchestration.schedules.model import Schedule

STRIP = 10
_DEEPEST = 300
_RESULTS = frozenset({State.SUCCEEDED, State.FAILED, State.REFUSED, State.TOO_LATE, State.LOST})


def is_result(slot: Slot) -> bool:
    """Whether it says how the workflow is doing. One that we passed over or cancelled does not."""
    if slot.state is State.CANCELLED:
        return slot.sent_at is not None and not slot.cancelled_by
    return slot.state in _RESULTS


def settled_at(slot: Slot) -> datetime:
    return slot.ended_at or slot.sent_at or slot.due_at


def read_evidence(db: Connection, schedule: Schedule, open_slots: Sequence[Slot]) -> list[Slot]:
    """Newest first."""
    newest = slots.newest(db, schedule.key, STRIP)
    if len(newest) == STRIP and _enough(newest, schedule) is None:
        newest = slots.newest(db, schedule.key, _DEEPEST)
    return merge_evidence(schedule, open_slots, newest)


def merge_evidence(schedule: Schedule, known: Iterable[Slot], changed: Iterable[Slot]) -> list[Slot]:
    """Add newer readings of slots, and drop the slots that no longer count."""
    by_id = {slot.id: slot for slot in (*known, *changed)}
    ordered = sorted(by_id.values(), key=lambda slot: (slot.due_at, slot.sequence), reverse=True)
    enough = _enough(ordered, schedule) or _DEEPEST
    kept, older = ordered[:enough], ordered[enough:]
    if not older:
        return kept
    # A long run may outlast many later ones.
    last_end = max((slot.ended_at for slot in kept if slot.ended_at), default=kept[-1].due_at)
    return kept + [slot for slot in older if slot.is_open or (slot.ended_at and slot.ended_at > last_end)]


def _enough(ordered: Sequence[Slot], schedule: Schedule) -> int | None:
    """How many of these it takes to fill the strip, and to reach a pause or enough results."""
    results = 0
    for count, slot in enumerate(ordered, 1):
        results += is_result(slot)
        if results > schedule.policy.alert_after or slot.state is State.PAUSED:
            return max(count, STRIP)
    return None
