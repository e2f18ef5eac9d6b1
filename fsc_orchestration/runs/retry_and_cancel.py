"""The cancels and re-runs that slots ask of GitHub."""

from datetime import datetime, timedelta

from sqlalchemy import Connection

from fsc_orchestration.config import Overlap
from fsc_orchestration.dispatch.rules import REPLACED, pause_on
from fsc_orchestration.github.client import GitHub
from fsc_orchestration.github.model import GitHubError, NotCancellableYetError, NotSentError
from fsc_orchestration.ledger import pauses, slots, stored_schedules
from fsc_orchestration.ledger.database import Ledger
from fsc_orchestration.ledger.model import IN_DOUBT, UNDER_WAY, Cause, Slot, State
from fsc_orchestration.ledger.stored_schedules import StoredSchedule
from fsc_orchestration.runs.results import LONGEST_BACK_OFF
from fsc_orchestration.times import format_duration

# Long enough to see the effect of the last request before making another.
ASK_AGAIN_AFTER = timedelta(seconds=90)
_SOONEST_CANCEL_AGAIN = timedelta(seconds=5)


def is_time(slot: Slot, now: datetime) -> bool:
    return slot.not_before is None or slot.not_before <= now


def wants_command(slot: Slot, now: datetime) -> bool:
    if slot.state is State.RETRYING:
        return bool(slot.cancelled_by) or is_time(slot, now)
    return slot.state in {State.QUEUED, State.RUNNING} and bool(slot.cancelled_by) and is_time(slot, now)


def claim_retry(db: Connection, slot: Slot, now: datetime) -> Slot | None:
    """Take the right to start a slot's retry, or close the slot if the retry is no longer wanted."""
    entry = stored_schedules.entry(db, slot.key)
    if slot.cancelled_by == REPLACED or _is_overtaken(db, slot, entry):
        slots.change(db, slot, state=State.FAILED, reason="The run failed. A newer slot replaced its retry.")
    elif slot.cancelled_by:
        slots.change(
            db, slot, state=State.CANCELLED, reason=f"Its retry was cancelled by {slot.cancelled_by}."
        )
    elif why := _why_not_retry(db, slot, entry, now):
        slots.change(db, slot, state=State.FAILED, reason=f"The run failed. {why}, so it was not retried.")
    else:
        return slots.change(db, slot, not_before=now + ASK_AGAIN_AFTER)
    return None


def _why_not_retry(db: Connection, slot: Slot, entry: StoredSchedule | None, now: datetime) -> str | None:
    if entry is None or not (entry.schedule.enabled or slot.cause is Cause.MANUAL):
        return "Its row was removed or disabled"
    if pause_on(slot, pauses.read(db), now):
        return "It is paused"
    # A re-run uses the old commit, and after a long outage would land on top of newer work.
    max_late = entry.schedule.policy.max_late
    if slot.ended_at and now - slot.ended_at > max_late + LONGEST_BACK_OFF:
        age = format_duration(now - slot.ended_at)
        return f"That was {age} ago, and max_late is {format_duration(max_late)}"
    return None


def _is_overtaken(db: Connection, slot: Slot, entry: StoredSchedule | None) -> bool:
    """A retry that was held up past its timeout has let a newer slot go, and must not overlap it."""
    if entry is None or entry.schedule.policy.overlap is Overlap.ALLOW:
        return False
    going = slots.in_states(db, (*IN_DOUBT, *UNDER_WAY))
    return any(other.key == slot.key and other.due_at > slot.due_at for other in going)


def send_command(ledger: Ledger, github: GitHub, slot: Slot) -> None:
    """Send the cancel or re-run that a slot wants. A re-run must rest on a fresh look at the run."""
    now, is_retry = github.session.clock(), slot.state is State.RETRYING
    with ledger.write() as db:
        claimed = (
            claim_retry(db, slot, now)
            if is_retry
            else slots.change(db, slot, not_before=now + ASK_AGAIN_AFTER)
        )
    if claimed is None or slot.run_id is None:
        return
    try:
        (github.rerun_failed_jobs if is_retry else github.cancel)(slot.repo, slot.run_id)
    except NotSentError:
        with ledger.write() as db:
            slots.change(db, claimed, not_before=now)
    except NotCancellableYetError as error:
        # It is mostly queued within seconds, but some runs never are.
        age = now - slot.active_since
        wait = min(max(age / 4, _SOONEST_CANCEL_AGAIN), ASK_AGAIN_AFTER)
        outlook = "It could not be cancelled." if age > ASK_AGAIN_AFTER else "Waiting to cancel it."
        with ledger.write() as db:
            slots.change(db, claimed, not_before=now + wait, reason=f"{outlook} {error}")
    except GitHubError as error:
        if error.status and error.status < 500:
            with ledger.write() as db:
                if is_retry:
                    slots.change(
                        db,
                        claimed,
                        state=State.FAILED,
                        reason=f"The run failed, and could not be retried. {error}",
                    )
                else:
                    slots.change(db, claimed, reason=f"It could not be cancelled. {error}")
