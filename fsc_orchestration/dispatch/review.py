"""Applying the rules to every waiting slot."""

from collections import defaultdict
from collections.abc import Collection
from datetime import datetime

from sqlalchemy import Connection

from fsc_orchestration.config import Overlap, Policy
from fsc_orchestration.dispatch.rules import REPLACED, Situation, decide, is_early, pause_on
from fsc_orchestration.ledger import catalog, pauses, slots
from fsc_orchestration.ledger.catalog import TIMEOUT_WITHOUT_HISTORY
from fsc_orchestration.ledger.facts import Fact
from fsc_orchestration.ledger.records import IN_DOUBT, UNDER_WAY, Cause, Slot, State
from fsc_orchestration.schedules.model import Key


def last_look(key: Key) -> Fact[datetime | None]:
    """When the workflow's open runs were last read. Kept only while one of its slots waits."""
    return Fact(f"look {key}", datetime | None, None)


def review(db: Connection, now: datetime, only: Collection[int] | None = None) -> list[Slot]:
    """Close or hold the slots that must not be sent now, and return the others, oldest first."""
    waiting = [slot for slot in slots.in_states(db, [State.WAITING]) if only is None or slot.id in only]
    waiting = [slot for slot in waiting if not is_early(slot, now)]
    if not waiting:
        return []
    entries = catalog.some(db, {slot.key for slot in waiting})
    known_pauses = pauses.read(db)
    going: dict[Key, list[Slot]] = defaultdict(list)
    for slot in slots.in_states(db, (*IN_DOUBT, *UNDER_WAY)):
        if not is_early(slot, now):
            going[slot.key].append(slot)
    latest = {(slot.key, slot.request.work): slot for slot in waiting if slot.cause is not Cause.MANUAL}

    ready = []
    spoken_for: set[Key | tuple[Key, str | datetime]] = set()
    for slot in waiting:
        entry = entries.get(slot.key)
        policy = entry.schedule.policy if entry else Policy()
        skips = policy.overlap is Overlap.SKIP
        situation = Situation(
            policy=policy,
            timeout_of=entry.timeout_of if entry else lambda _: TIMEOUT_WITHOUT_HISTORY,
            is_scheduled=bool(entry and entry.schedule.enabled),
            pause=pause_on(slot, known_pauses, now),
            newer=_newer(db, slot, latest.get((slot.key, slot.request.work))),
            going=going[slot.key],
            looked_at=last_look(slot.key).get(db) if skips else None,
            previous_end=_previous_end(db, slot) if skips else None,
        )
        verdict = decide(slot, situation, now)
        for replaced in verdict.cancel:
            slots.change(db, replaced, cancelled_by=REPLACED, not_before=None)
        if verdict.state is not State.SENDING:
            slots.change(db, slot, state=verdict.state, reason=verdict.reason)
        elif not spoken_for & {slot.key, (slot.key, slot.work), (slot.key, slot.due_at)}:
            ready.append(slot)
        # A workflow's slots go one at a time and in order, so each is judged with the last one in view.
        if verdict.state is State.WAITING and policy.overlap is Overlap.ALLOW:
            spoken_for |= {(slot.key, slot.work), (slot.key, slot.due_at)}
        elif verdict.state in {State.SENDING, State.WAITING}:
            spoken_for.add(slot.key)
    return ready


def _newer(db: Connection, slot: Slot, latest_waiting: Slot | None) -> Slot | None:
    if slot.cause is Cause.MANUAL:
        return None
    # While a slot was unclear, later ones may have been sent ahead of it.
    recent = slots.newest(db, slot.key, 5) if slot.unclear_replies else []
    alike = (other for other in recent if other.request.work == slot.request.work)
    sent = (other for other in alike if other.sent_at and other.cause is not Cause.MANUAL)
    return next((other for other in (latest_waiting, *sent) if other and other.due_at > slot.due_at), None)


def _previous_end(db: Connection, slot: Slot) -> datetime | None:
    # A slot missed in an outage is judged by what runs now, or a long run would cost it its catch-up.
    if slot.missed:
        return None
    return slots.last_end(db, slot.key, slot.work)
