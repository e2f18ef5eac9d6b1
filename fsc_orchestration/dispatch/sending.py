"""The two ledger writes around a dispatch: the claim before it, and the answer after."""

from datetime import datetime, timedelta

from sqlalchemy import Connection

from fsc_orchestration.github.replies import Accepted, Answer, Deferred, Refused, Unknown
from fsc_orchestration.ledger import slots
from fsc_orchestration.ledger.records import IN_DOUBT, Slot, State

# A claim is used at once or not at all, and is abandoned once its request must have timed out.
SEND_WITHIN = timedelta(seconds=10)
ABANDONED_AFTER = timedelta(seconds=30)
_SOONEST_RESEND, _LATEST_RESEND = timedelta(seconds=2), timedelta(minutes=1)


def claim(db: Connection, slot: Slot, now: datetime) -> Slot | None:
    """Take the right to send a slot. None: another dispatcher has it, or it has changed since its review."""
    return slots.change(
        db,
        slot,
        # A native slot needs no request: the dbt code location takes it from the ledger.
        state=State.QUEUED if slot.is_native else State.SENDING,
        sent_at=now,
        first_sent_at=slot.first_sent_at if slot.unclear_replies else now,
        http_status=None,
        not_before=None,
        reason="",
    )


def record_answer(db: Connection, claimed: Slot, answer: Answer, now: datetime) -> None:
    values = _consequence(claimed, answer, now) | {"http_status": answer.status}
    if slots.change(db, claimed, **values):
        return
    # It changed while the request was out: cancelled, or given up for abandoned. The answer still counts.
    for slot in slots.by_ids(db, [claimed.id]):
        resend_pending = slot.state is State.WAITING and isinstance(answer, Accepted)
        if slot.sent_at == claimed.sent_at and (slot.state in IN_DOUBT or resend_pending):
            slots.change(db, slot, **values)


def _consequence(slot: Slot, answer: Answer, now: datetime) -> dict[str, object]:
    match answer:
        case Accepted(run_id=None):
            return {
                "state": State.UNCLEAR,
                "reason": "GitHub accepted it without naming the run. Looking for it.",
            }
        case Accepted(sent_earlier_at=datetime() as at):
            reason = "Its run was on GitHub already, so it was not sent again."
            link = {"run_id": answer.run_id, "run_url": answer.url}
            return {"state": State.QUEUED, "sent_at": at, "reason": reason, **link}
        case Accepted():
            return {"state": State.QUEUED, "run_id": answer.run_id, "run_url": answer.url, "reason": ""}
        case Refused():
            return {"state": State.REFUSED, "reason": answer.reason}
        case Deferred():
            wait = min(max((now - slot.due_at) / 4, _SOONEST_RESEND), _LATEST_RESEND)
            return {
                "state": State.WAITING,
                "reason": answer.reason,
                "not_before": now + wait,
                "sent_at": None,
            }
        case Unknown():
            return in_doubt(slot, answer.reason)


def in_doubt(slot: Slot, why: str) -> dict[str, object]:
    reason = f"{why} Looking for its run before sending again."
    return {"state": State.UNCLEAR, "reason": reason, "unclear_replies": slot.unclear_replies + 1}
