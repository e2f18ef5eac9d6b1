"""Whether a waiting slot is sent, held or closed: pauses, lateness and overlap."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from datetime import datetime, timedelta

from msgspec import Struct
from sqlalchemy import Connection

from fsc_orchestration.config import Overlap, Policy
from fsc_orchestration.ledger import pauses, slots, stored_schedules, transitions
from fsc_orchestration.ledger.model import IN_DOUBT, UNDER_WAY, Cause, Reason, Slot, State
from fsc_orchestration.ledger.pauses import Pauses, Switch
from fsc_orchestration.ledger.stored_schedules import TIMEOUT_WITHOUT_HISTORY
from fsc_orchestration.schedules.model import Key
from fsc_orchestration.times import CLOCKS_MAY_DIFFER_BY, format_duration, format_instant

# Even a punctual slot is a moment late, so a max_late of zero still allows this much.
SHORTEST_MAX_LATE = timedelta(seconds=30)
# A slot that a rate limit or a resend has held up keeps its turn this long, then yields to a newer one.
KEEPS_ITS_TURN = timedelta(minutes=5)
# Time for a native run's end to reach the ledger.
CONFIRM_OVERLAP = timedelta(seconds=15)
# Keeps two requests of one workflow far enough apart to tell whose a run is.
APART_WHILE_IN_DOUBT = timedelta(seconds=10)
WAIT_FOR_CANCEL = timedelta(minutes=5)
NEW_RUNS_SHOW_WITHIN = timedelta(minutes=2)
# A backfill keeps this far ahead of its workflow's next slot, so that their runs can be told apart.
_LIVE_SLOT_IS_NEAR = timedelta(seconds=15)


class Situation(Struct, frozen=True, kw_only=True):
    policy: Policy
    timeout_of: Callable[[Slot], timedelta]
    is_scheduled: bool = True
    pause: Switch | None = None
    newer: Slot | None = None
    """A later slot that asks for the same work."""
    going: Sequence[Slot] = ()
    """The workflow's slots that have, or may have, an unfinished run."""
    looked_at: datetime | None = None
    """When GitHub was last asked about those runs."""
    previous_end: datetime | None = None
    """When the last run of the same work ended."""
    catches_up: bool = False
    """Every pause that withholds it asks for a catch-up."""
    is_live_slot_near: bool = False
    """A slot of the workflow that is no backfill is waiting, or about to come due."""


class Decision(Struct, frozen=True):
    state: State
    """SENDING to send it now, WAITING to hold it, or the state to close it in."""
    code: Reason | None = None
    reason: str = ""
    cancel: Sequence[Slot] = ()


SEND = Decision(State.SENDING)


def decide(slot: Slot, situation: Situation, now: datetime) -> Decision:
    policy, late = situation.policy, now - slot.ready_at
    if slot.is_replaced:
        return Decision(
            State.SUPERSEDED,
            Reason.REPLACED,
            f"A newer slot replaced it before it ran. {slot.reason}".strip(),
        )
    if slot.cancelled_by:
        return Decision(
            State.CANCELLED, Reason.CANCELLED_ON_REQUEST, f"Cancelled by {slot.cancelled_by} before it ran."
        )
    if not situation.is_scheduled and slot.cause is not Cause.MANUAL:
        return Decision(State.CANCELLED, Reason.ROW_REMOVED, "Its row was removed or disabled before it ran.")
    if slot.is_backfill:
        return _backfill_turn(slot, situation, now)
    # Before lateness, so that a deliberate pause is never reported as a miss.
    if situation.pause:
        return Decision(
            State.PLANNED if situation.catches_up else State.PAUSED, Reason.PAUSED, str(situation.pause)
        )
    if lapsed(slot, policy, now):
        absence = "Its row was missing." if slot.row_was_missing else "The scheduler was down."
        why = slot.reason or (absence if slot.missed else "Other slots were ahead of it.")
        limit = format_duration(policy.max_late)
        return Decision(
            State.TOO_LATE,
            Reason.PAST_MAX_LATE,
            f"{format_duration(late)} late, and max_late is {limit}. {why}",
        )
    if situation.newer and (policy.overlap is not Overlap.ALLOW or late > KEEPS_ITS_TURN):
        newer = format_instant(situation.newer.due_at)
        return Decision(
            State.SUPERSEDED, Reason.NEWER_SLOT, f"The slot at {newer} took its place. {slot.reason}".strip()
        )
    if decision := _overlap(slot, situation, now):
        return decision
    crowded = any(
        o.state in IN_DOUBT and now - o.active_since < APART_WHILE_IN_DOUBT for o in situation.going
    )
    if crowded or (slot.resend_at and now < slot.resend_at):
        return Decision(State.WAITING, slot.reason_code, slot.reason)
    return SEND


def _backfill_turn(slot: Slot, situation: Situation, now: datetime) -> Decision:
    """A backfill is never too late and never skipped. It waits until its workflow has nothing else to do."""
    if situation.pause:
        return Decision(State.PLANNED, Reason.PAUSED, str(situation.pause))
    if blockers := [other for other in situation.going if _blocks(other, situation.timeout_of(other), now)]:
        return Decision(State.PLANNED, Reason.BACKFILL_TURN, f"Waiting for the {_run_of(blockers)} to end.")
    if situation.is_live_slot_near:
        return Decision(State.PLANNED, Reason.BACKFILL_TURN, "Giving way to the workflow's next slot.")
    if slot.resend_at and now < slot.resend_at:
        return Decision(slot.state, slot.reason_code, slot.reason)
    return SEND


def is_early(slot: Slot, now: datetime) -> bool:
    """It was recorded while the clock was ahead, and keeps until it is really due."""
    return slot.cause is Cause.SCHEDULE and slot.due_at - now > CLOCKS_MAY_DIFFER_BY


def lapsed(slot: Slot, policy: Policy, now: datetime) -> bool:
    return now - slot.ready_at > max(policy.max_late, SHORTEST_MAX_LATE)


def pause_on(slot: Slot, known_pauses: Pauses, now: datetime) -> Switch | None:
    """Give the pause that withholds a slot. One that held when it was due counts, so nothing is replayed."""
    if slot.cause is Cause.MANUAL:
        return None
    if slot.asked_at:
        # Whoever backfills a paused workflow means it to run. Whoever pauses it later means it to stop.
        later = (p for p in known_pauses.holding(slot.key, now) if p.made.begins_at >= slot.asked_at)
        return next((pause.switch for pause in later), None)
    switches = (known_pauses.position(slot.key, at) for at in _judged_at(slot, now))
    return next((switch for switch in switches if not switch.is_on), None)


def is_caught_up_later(slot: Slot, known_pauses: Pauses, now: datetime) -> bool:
    """Whether nothing withholds a slot but pauses that ask for a catch-up."""
    return all(
        known_pauses.is_started(slot.key, at)
        and all(p.made.catches_up for p in known_pauses.holding(slot.key, at))
        for at in _judged_at(slot, now)
    )


def _judged_at(slot: Slot, now: datetime) -> tuple[datetime, ...]:
    return (now,) if slot.released_at or slot.state is State.PLANNED else (slot.due_at, now)


def _overlap(slot: Slot, situation: Situation, now: datetime) -> Decision | None:
    """A slot skips or replaces only runs of its own work. For another row's, or a backfill's, it waits."""
    blockers = [other for other in situation.going if _blocks(other, situation.timeout_of(other), now)]
    replaced = [other for other in situation.going if other.work == slot.work and not other.is_backfill]
    alike = [other for other in blockers if other in replaced]
    match situation.policy.overlap:
        case Overlap.ALLOW:
            # Rows that share a minute would build the same tables at once, or cancel each other.
            blockers = [o for o in blockers if o.due_at == slot.due_at and o.work != slot.work]
        case Overlap.SKIP if alike and not any(_seen_going(other, slot, situation, now) for other in alike):
            return Decision(
                State.WAITING, Reason.OVERLAP, f"Checking whether the {_run_of(alike)} has ended."
            )
        case Overlap.SKIP if alike or (situation.previous_end or slot.ready_at) > slot.ready_at:
            return Decision(
                State.OVERLAPPED,
                Reason.OVERLAP,
                f"The {_run_of(alike)} was still going, and overlap is skip.",
            )
        case Overlap.REPLACE:
            uncancelled = [other for other in replaced if not other.is_cancel_requested]
            if uncancelled or any(
                now - slot.ready_at < WAIT_FOR_CANCEL or not o.cancel_again_at for o in alike
            ):
                return Decision(
                    State.WAITING,
                    Reason.OVERLAP,
                    f"Cancelling the {_run_of(alike)}, to replace it.",
                    uncancelled,
                )
            blockers = [other for other in blockers if other not in alike]
    return (
        Decision(State.WAITING, Reason.OVERLAP, f"Waiting for the {_run_of(blockers)} to end.")
        if blockers
        else None
    )


def _run_of(going: Sequence[Slot]) -> str:
    return f"run of {format_instant(going[0].due_at)}" if going else "previous run"


def _blocks(other: Slot, timeout: timedelta, now: datetime) -> bool:
    is_gone = other.unseen_since and now - other.unseen_since > NEW_RUNS_SHOW_WITHIN
    return now - other.active_since <= timeout and not is_gone


def _seen_going(other: Slot, slot: Slot, situation: Situation, now: datetime) -> bool:
    """The ledger's word is not enough to skip a slot on: after an outage, it is old."""
    if other.is_native:
        return now - slot.ready_at >= CONFIRM_OVERLAP
    is_fresh = situation.looked_at is not None and situation.looked_at >= slot.ready_at
    return is_fresh and other.state not in IN_DOUBT and not other.unseen_since


class Facts:
    """What is needed to judge some slots, read with the same few queries however many they are."""

    def __init__(self, db: Connection, keys: Collection[Key], waiting: Sequence[Slot], now: datetime) -> None:
        self._db, self._now = db, now
        self._entries, self._pauses = stored_schedules.some(db, keys), pauses.read(db)
        self._latest = {(slot.key, slot.work): slot for slot in waiting if slot.is_automatic}
        self._awaiting_live = {slot.key for slot in waiting if not slot.is_backfill}
        self.going: dict[Key, list[Slot]] = defaultdict(list)
        for slot in slots.in_states(db, (*IN_DOUBT, *UNDER_WAY)):
            if not is_early(slot, now):
                self.going[slot.key].append(slot)

    def situation(self, slot: Slot) -> Situation:
        entry, now = self._entries.get(slot.key), self._now
        policy, pause = entry.schedule.policy if entry else Policy(), pause_on(slot, self._pauses, now)
        is_nearly_due = entry and entry.next_due_at and abs(entry.next_due_at - now) < _LIVE_SLOT_IS_NEAR
        return Situation(
            policy=policy,
            timeout_of=entry.timeout_of if entry else lambda _: TIMEOUT_WITHOUT_HISTORY,
            is_scheduled=bool(entry and entry.schedule.enabled),
            pause=pause,
            catches_up=pause is not None and is_caught_up_later(slot, self._pauses, now),
            newer=_newer(self._db, slot, self._latest.get((slot.key, slot.work))),
            going=self.going[slot.key],
            looked_at=entry.runs_checked_at if entry else None,
            previous_end=_previous_end(self._db, slot) if policy.overlap is Overlap.SKIP else None,
            is_live_slot_near=bool(is_nearly_due) or slot.key in self._awaiting_live,
        )


def review(db: Connection, now: datetime, only: Collection[int] | None = None) -> list[Slot]:
    """Close or hold the slots that must not be sent now, and return the others, oldest first."""
    waiting = [slot for slot in slots.in_states(db, [State.WAITING]) if only is None or slot.id in only]
    # One that was recorded while a clock was ahead keeps until it is really due.
    waiting = [slot for slot in waiting if slot.cause is not Cause.SCHEDULE or slot.due_at <= now]
    if not waiting:
        return []
    facts = Facts(db, {slot.key for slot in waiting}, waiting, now)
    ready = []
    spoken_for: set[Key | tuple[Key, str | datetime]] = set()
    for slot in waiting:
        situation = facts.situation(slot)
        decision = decide(slot, situation, now)
        for replaced in decision.cancel:
            transitions.request_replace(db, replaced)
        if decision.state is State.WAITING:
            transitions.hold(db, slot, decision.code, decision.reason, now)
        elif decision.state is State.PLANNED:
            transitions.postpone(db, slot, decision.code, decision.reason, now)
        elif decision.state is not State.SENDING:
            transitions.close(db, slot, decision.state, decision.code, decision.reason, now)
        elif not spoken_for & {slot.key, (slot.key, slot.work), (slot.key, slot.due_at)}:
            ready.append(slot)
        # A workflow's slots go one at a time and in order, so each is judged with the last one in view.
        if decision.state is State.WAITING and situation.policy.overlap is Overlap.ALLOW:
            spoken_for |= {(slot.key, slot.work), (slot.key, slot.due_at)}
        elif decision.state in {State.SENDING, State.WAITING}:
            spoken_for.add(slot.key)
    return ready


def _newer(db: Connection, slot: Slot, latest_waiting: Slot | None) -> Slot | None:
    if not slot.is_automatic:
        return None
    # While a slot was unclear, later ones may have been sent ahead of it.
    recent = slots.newest(db, slot.key, 5) if slot.unclear_replies else []
    alike = (other for other in recent if other.request.work == slot.request.work)
    sent = (other for other in alike if other.sent_at and other.is_automatic)
    return next((other for other in (latest_waiting, *sent) if other and other.due_at > slot.due_at), None)


def _previous_end(db: Connection, slot: Slot) -> datetime | None:
    # A slot missed in an outage is judged by what runs now, or a long run would cost it its catch-up.
    if slot.missed or slot.is_backfill:
        return None
    return slots.last_end(db, slot.key, slot.work)
