"""The cancels and re-runs that slots ask of GitHub."""

from datetime import datetime, timedelta

from sqlalchemy import Connection

from fsc_orchestration.config import Overlap
from fsc_orchestration.dispatch.rules import pause_on
from fsc_orchestration.github.client import GitHub
from fsc_orchestration.github.model import GitHubError, NotCancellableYetError, NotSentError
from fsc_orchestration.ledger import pauses, slots, stored_schedules, transitions
from fsc_orchestration.ledger.database import Ledger
from fsc_orchestration.ledger.model import IN_DOUBT, UNDER_WAY, Cause, Reason, Slot, State
from fsc_orchestration.ledger.stored_schedules import StoredSchedule
from fsc_orchestration.runs.results import LONGEST_BACK_OFF
from fsc_orchestration.times import format_duration

# Long enough to see the effect of the last request before making another.
ASK_AGAIN_AFTER = timedelta(seconds=90)
_SOONEST_CANCEL_AGAIN = timedelta(seconds=5)


def has_come(time: datetime | None, now: datetime) -> bool:
    return time is None or time <= now


def wants_command(slot: Slot, now: datetime) -> bool:
    if slot.state is State.RETRYING:
        return slot.is_cancel_requested or has_come(slot.retry_at, now)
    is_going = slot.state in {State.QUEUED, State.RUNNING}
    return is_going and slot.is_cancel_requested and has_come(slot.cancel_again_at, now)


def claim_retry(db: Connection, slot: Slot, now: datetime) -> Slot | None:
    """Take the right to start a slot's retry, or close the slot if the retry is no longer wanted."""
    entry = stored_schedules.entry(db, slot.key)
    if slot.is_replaced or _is_overtaken(db, slot, entry):
        _call_off_retry(db, slot, "The run failed. A newer slot replaced its retry.", now)
    elif slot.cancelled_by:
        reason = f"Its retry was cancelled by {slot.cancelled_by}."
        transitions.close(db, slot, State.CANCELLED, Reason.CANCELLED_ON_REQUEST, reason, now)
    elif why := _why_not_retry(db, slot, entry, now):
        _call_off_retry(db, slot, f"The run failed. {why}, so it was not retried.", now)
    else:
        return transitions.plan_retry(db, slot, now + ASK_AGAIN_AFTER)
    return None


def _call_off_retry(db: Connection, slot: Slot, reason: str, now: datetime) -> None:
    transitions.close(db, slot, State.FAILED, Reason.RETRY_CALLED_OFF, reason, now)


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
    if slot.run_id is not None:
        (_retry if slot.state is State.RETRYING else _cancel)(ledger, github, slot, slot.run_id)


def _retry(ledger: Ledger, github: GitHub, slot: Slot, run_id: int) -> None:
    now = github.session.clock()
    with ledger.write() as db:
        if not (claimed := claim_retry(db, slot, now)):
            return
    try:
        github.rerun_failed_jobs(slot.repo, run_id)
    except GitHubError as error:
        with ledger.write() as db:
            if isinstance(error, NotSentError):
                transitions.plan_retry(db, claimed, now)
            elif error.status and error.status < 500:
                _call_off_retry(db, claimed, f"The run failed, and could not be retried. {error}", now)


def _cancel(ledger: Ledger, github: GitHub, slot: Slot, run_id: int) -> None:
    now = github.session.clock()
    with ledger.write() as db:
        if not (claimed := transitions.mark_cancel_sent(db, slot, now + ASK_AGAIN_AFTER)):
            return
    try:
        github.cancel(slot.repo, run_id)
    except GitHubError as error:
        age = now - slot.active_since
        with ledger.write() as db:
            if isinstance(error, NotSentError):
                transitions.mark_cancel_sent(db, claimed, now)
            # It is mostly queued within seconds, but some runs never are.
            elif isinstance(error, NotCancellableYetError) and age <= ASK_AGAIN_AFTER:
                reason, again_at = f"Waiting to cancel it. {error}", now + max(age / 4, _SOONEST_CANCEL_AGAIN)
                transitions.mark_cancel_failed(db, claimed, Reason.CANCEL_PENDING, reason, again_at, now)
            elif isinstance(error, NotCancellableYetError) or (error.status and error.status < 500):
                reason, again_at = f"It could not be cancelled. {error}", now + ASK_AGAIN_AFTER
                transitions.mark_cancel_failed(db, claimed, Reason.CANCEL_REFUSED, reason, again_at, now)
