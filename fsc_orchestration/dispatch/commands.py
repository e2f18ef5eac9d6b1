"""The cancels and re-runs that slots ask of GitHub."""

from datetime import datetime, timedelta

from sqlalchemy import Connection

from fsc_orchestration.dispatch.rules import REPLACED, pause_on
from fsc_orchestration.github.client import GitHub
from fsc_orchestration.github.replies import GitHubError, NotSentError
from fsc_orchestration.ledger import slots
from fsc_orchestration.ledger.database import Ledger
from fsc_orchestration.ledger.records import Slot, State
from fsc_orchestration.ledger.switches import switchboard

# Long enough to see the effect of the last request before making another.
ASK_AGAIN_AFTER = timedelta(seconds=90)


def is_time(slot: Slot, now: datetime) -> bool:
    return slot.not_before is None or slot.not_before <= now


def wants_command(slot: Slot, now: datetime) -> bool:
    if slot.state is State.RETRYING:
        return bool(slot.cancelled_by) or is_time(slot, now)
    return slot.state in {State.QUEUED, State.RUNNING} and bool(slot.cancelled_by) and is_time(slot, now)


def claim_retry(db: Connection, slot: Slot, now: datetime) -> Slot | None:
    """Take the right to start a slot's retry, or close the slot if the retry is no longer wanted."""
    if slot.cancelled_by == REPLACED:
        slots.change(db, slot, state=State.FAILED, reason="The run failed. A newer slot replaced its retry.")
    elif slot.cancelled_by:
        slots.change(
            db, slot, state=State.CANCELLED, reason=f"Its retry was cancelled by {slot.cancelled_by}."
        )
    elif pause_on(slot, switchboard(db), now):
        slots.change(
            db, slot, state=State.FAILED, reason="The run failed. It is paused, so it was not retried."
        )
    else:
        return slots.change(db, slot, not_before=now + ASK_AGAIN_AFTER)
    return None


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
