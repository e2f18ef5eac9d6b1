"""A slot in words, the same for the commands and the board."""

from fsc_orchestration.ledger.model import Cause, Reason, Slot, SlotEvent

ALREADY_RAN = "Its run was on GitHub already, so it was not sent again."


def what_is_sent(slot: Slot) -> str:
    request = slot.request
    inputs = (f"{name}={value}" for name, value in request.inputs_at(slot.due_at).items())
    if request.dbt:
        return f"dbt {request.dbt}"
    return "; ".join([*([f"ref {request.ref}"] if request.ref else []), *inputs])


def full_reason(slot: Slot) -> str:
    origin = {
        Cause.MANUAL: f"Started by {slot.asked_by}.",
        Cause.AFTER: f"After {slot.asked_by}.",
        Cause.BACKFILL: f"Backfill by {slot.asked_by}.",
    }
    caught_up = "Caught up after a pause." if slot.released_at and slot.is_automatic else ""
    adopted = ALREADY_RAN if slot.was_adopted and slot.reason_code is not Reason.ALREADY_RAN else ""
    said = " ".join(filter(None, [slot.reason, origin.get(slot.cause), caught_up, adopted]))
    return said or ("Ran on schedule." if slot.run_url else "")


def attempt_url(slot: Slot, attempt: SlotEvent) -> str | None:
    if slot.is_native or not attempt.run_url:
        return attempt.run_url
    return f"{attempt.run_url}/attempts/{attempt.attempt}"
