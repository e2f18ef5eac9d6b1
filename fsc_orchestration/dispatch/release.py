"""Handing planned slots to the dispatcher: a backfill's one at a time, and a pause's newest when it ends."""

from collections.abc import Collection
from datetime import datetime

from sqlalchemy import Connection

from fsc_orchestration.dispatch.rules import Facts, decide, is_caught_up_later, pause_on
from fsc_orchestration.ledger import pauses, planned, slots, stored_schedules, transitions
from fsc_orchestration.ledger.model import Cause, Reason, Slot, State
from fsc_orchestration.schedules.model import Key

# Half of the jobs that GitHub's smallest plan runs at once, so that live slots still find a runner.
MOST_BACKFILLS_AT_ONCE = 10


def release_backfills(db: Connection, now: datetime, only: Collection[int] | None = None) -> None:
    if not (nexts := [slot for slot in planned.next_in_backfills(db) if only is None or slot.id in only]):
        return
    waiting = slots.in_states(db, [State.WAITING])
    facts = Facts(db, {slot.key for slot in nexts}, waiting, now)
    unsent = {slot.key for slot in waiting if slot.is_backfill}
    busy = unsent | {key for key, going in facts.going.items() if any(slot.is_backfill for slot in going)}
    for slot in nexts:
        if slot.key in unsent:
            continue
        decision = decide(slot, facts.situation(slot), now)
        if decision.state is State.PLANNED:
            transitions.postpone(db, slot, decision.code, decision.reason, now)
        elif decision.state is State.CANCELLED:
            for each in planned.rest_of_backfill(db, slot.key):
                transitions.close(db, each, decision.state, decision.code, decision.reason, now)
        elif len(busy | {slot.key}) > MOST_BACKFILLS_AT_ONCE:
            reason = f"{MOST_BACKFILLS_AT_ONCE} other workflows are being backfilled."
            transitions.postpone(db, slot, Reason.BACKFILL_TURN, reason, now)
        elif _was_mended(db, slot):
            reason = "Its first run was re-run, and succeeded."
            transitions.close(db, slot, State.SUPERSEDED, Reason.ALREADY_RAN, reason, now)
            if slot.search_from:
                doubt_next_in_backfill(db, slot, slot.search_from)
        else:
            transitions.release(db, slot, now)
            busy.add(slot.key)


def _was_mended(db: Connection, slot: Slot) -> bool:
    return any(
        o.state is State.SUCCEEDED and o.work == slot.work for o in slots.at(db, slot.key, slot.due_at)
    )


def doubt_next_in_backfill(db: Connection, slot: Slot, since: datetime) -> None:
    """A ledger that was lost got as far as this slot, so it may have got further."""
    for following in planned.next_in_backfills(db):
        if following.key == slot.key:
            transitions.require_search(db, following, since)


def stop_backfill(db: Connection, refused: Slot, now: datetime) -> None:
    """GitHub would refuse the rest of the row's slots too."""
    reason = f"GitHub refused an earlier slot of this backfill. {refused.reason}"
    for slot in planned.rest_of_backfill(db, refused.key):
        if slot.work == refused.work:
            transitions.close(db, slot, State.CANCELLED, Reason.BACKFILL_STOPPED, reason, now)


def release_catch_ups(db: Connection, now: datetime) -> None:
    """Keep only each row's newest slot while its pause lasts, and then let that one go."""
    if not (kept := planned.kept_for_catch_up(db)):
        return
    known_pauses, newest = pauses.read(db), {(slot.key, slot.work): slot for slot in kept}
    held: set[Key] = set()
    for slot in sorted(kept, key=lambda slot: slot.cause is Cause.AFTER):
        is_wanted = newest[slot.key, slot.work] is slot and is_caught_up_later(slot, known_pauses, now)
        if is_wanted and pause_on(slot, known_pauses, now):
            continue
        if not is_wanted or _has_successor(db, slot):
            transitions.close(db, slot, State.PAUSED, Reason.PAUSED, slot.reason, now)
        elif slot.cause is Cause.AFTER and _upstream_is_catching_up(db, slot, held):
            held.add(slot.key)
        else:
            transitions.release(db, slot, now)


def _upstream_is_catching_up(db: Connection, slot: Slot, held: set[Key]) -> bool:
    """Then the slot would run beside it, and again after it."""
    entry = stored_schedules.entry(db, slot.key)
    going = {other.key for other in slots.in_states(db) if other.released_at and not other.is_backfill}
    return entry is not None and not (going | held).isdisjoint(entry.schedule.upstream)


def _has_successor(db: Connection, slot: Slot) -> bool:
    later = slots.newest_of_work(db, slot.key, slot.work, 5)
    return any(other.is_automatic and other.due_at > slot.due_at for other in later)
