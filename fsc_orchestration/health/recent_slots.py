"""Choosing the slots that each row is judged by. They are counted, never timed, so any cadence will do."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime
from itertools import groupby

from sqlalchemy import Connection

from fsc_orchestration.ledger import slots
from fsc_orchestration.ledger.model import Cause, Reason, Slot, State
from fsc_orchestration.schedules.model import Schedule

STRIP = 10
UNPROCESSABLE = 422
STEADY = 4
"""After this many successes in a row, or failures, what came before says nothing about flapping."""
FLAPPING_WINDOW = 18
"""This many results hold three separate failures, however slowly a row flaps without being steady."""
_GROUP_WINDOW = 30
_DEPTHS = (STRIP, 30, 300)
RESULT_STATES = frozenset({State.SUCCEEDED, State.FAILED, State.REFUSED, State.TOO_LATE, State.LOST})


def is_result(slot: Slot) -> bool:
    """Whether it says how the workflow is doing. One that we passed over or cancelled does not."""
    if slot.state is State.CANCELLED:
        return slot.sent_at is not None and not slot.is_cancel_requested
    if slot.cause is Cause.MANUAL and slot.http_status == UNPROCESSABLE:
        return False  # Its ref or inputs were mistyped, and whoever typed them has been told.
    return slot.state in RESULT_STATES


def settled_at(slot: Slot) -> datetime:
    return slot.ended_at or slot.sent_at or slot.due_at


def since_clean_stretch(ordered: Sequence[Slot]) -> Sequence[Slot]:
    """Give the newest slots, back to a stretch in which no concurrency group cancelled any."""
    end = 0
    for count, slot in enumerate(ordered[:_GROUP_WINDOW], 1):
        if slot.reason_code is Reason.CONCURRENCY_GROUP:
            end = count
        elif count - end >= STRIP - 2:
            break
    return ordered[:end]


def works_of(schedule: Schedule) -> list[str]:
    """Rows that ask for the same work, at different times, are judged as one."""
    return list(dict.fromkeys(trigger.work for trigger in schedule.triggers))


def by_work(found: Iterable[Slot]) -> defaultdict[str, list[Slot]]:
    grouped = defaultdict[str, list[Slot]](list)
    for request, same in groupby(found, key=lambda slot: slot.request):  # Naming a work costs a hash.
        grouped[request.work] += same
    return grouped


def read_evidence(db: Connection, schedule: Schedule, open_slots: Sequence[Slot]) -> list[Slot]:
    """Read the workflow's newest slots and, by its own index, as many of each row's as it takes."""
    newest = slots.newest(db, schedule.key, STRIP)
    found, at_hand = list(newest), by_work(newest)
    for work in works_of(schedule) if len(newest) == STRIP else ():
        own = at_hand[work]
        for depth in _DEPTHS:
            if len(own) < depth:
                own = slots.newest_of_work(db, schedule.key, work, depth)
            if len(own) < depth or _slots_needed(own, schedule):
                break
        found += own
    # A backfill's success may have mended a row's last result.
    for own in by_work(found).values():
        if bad := _bad_last_result(sorted(own, key=lambda slot: slot.due_at, reverse=True)):
            found += slots.at(db, schedule.key, bad.due_at)
    return merge_evidence(schedule, open_slots, found)


def merge_evidence(schedule: Schedule, known: Iterable[Slot], changed: Iterable[Slot]) -> list[Slot]:
    """Add newer readings of slots, and drop the slots that no longer count. Newest first."""
    by_id = {slot.id: slot for slot in (*known, *changed)}
    ordered = sorted(by_id.values(), key=lambda slot: (slot.due_at, slot.sequence), reverse=True)
    ordered = _without_old_backfills(ordered)
    if len(ordered) <= STRIP:
        return ordered
    kept, grouped = _ids_of_newest(ordered, STRIP), by_work(ordered)
    for work in works_of(schedule):
        kept |= _ids_of_newest(grouped[work], _slots_needed(grouped[work], schedule) or _DEPTHS[-1])
    return [slot for slot in ordered if slot.id in kept]


def _bad_last_result(ordered: Sequence[Slot]) -> Slot | None:
    last = next((slot for slot in ordered if is_result(slot) and not slot.is_backfill), None)
    return last if last and last.state is not State.SUCCEEDED else None


def _without_old_backfills(ordered: list[Slot]) -> list[Slot]:
    """A backfill counts only where it made good its row's last result. An older one says nothing of now."""
    if not any(slot.is_backfill for slot in ordered):
        return ordered
    bad = {slot.due_at for own in by_work(ordered).values() if (slot := _bad_last_result(own))}
    return [s for s in ordered if not s.is_backfill or (s.state is State.SUCCEEDED and s.due_at in bad)]


def _ids_of_newest(ordered: Sequence[Slot], count: int) -> set[int]:
    """Take the newest slots, and any older one whose run has outlasted them."""
    kept, older = list(ordered[:count]), ordered[count:]
    if older:
        last_end = max((slot.ended_at for slot in kept if slot.ended_at), default=kept[-1].due_at)
        kept += [slot for slot in older if slot.is_open or (slot.ended_at and slot.ended_at > last_end)]
    return {slot.id for slot in kept}


def _slots_needed(ordered: Sequence[Slot], schedule: Schedule) -> int | None:
    """Count how many of a row's slots settle `alert_after` and flapping. None: these are too few."""
    outcomes: list[bool] = []
    is_steady = False
    fewest = _GROUP_WINDOW if since_clean_stretch(ordered) else STRIP
    for count, slot in enumerate(ordered, 1):
        if is_result(slot):
            outcomes.append(slot.state is State.SUCCEEDED)
            is_steady = is_steady or outcomes[-STEADY:] == outcomes[-1:] * STEADY
        is_enough = len(outcomes) > schedule.policy.alert_after and (
            is_steady or len(outcomes) >= FLAPPING_WINDOW
        )
        if (is_enough and (fewest == STRIP or count >= fewest)) or slot.state is State.PAUSED:
            return max(count, STRIP)
    return None
