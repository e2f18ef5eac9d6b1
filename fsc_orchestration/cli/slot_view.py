"""A slot as the commands print it."""

from fsc_orchestration.cli.output import plain
from fsc_orchestration.ledger.records import Cause, Slot, State
from fsc_orchestration.text import shorten
from fsc_orchestration.times import format_duration

HEADINGS = ("DUE (UTC)", "SCHEDULE", "STATE", "LAG", "TOOK", "REASON", "RUN")
_LONGEST_INPUTS = 40
_COLOURS = {
    State.FAILED: "red",
    State.REFUSED: "red",
    State.TOO_LATE: "red",
    State.UNCLEAR: "yellow",
    State.RETRYING: "yellow",
    State.LOST: "yellow",
}


def as_row(slot: Slot) -> tuple[str, ...]:
    lag, took = (format_duration(span) if span is not None else "" for span in (slot.lag, slot.duration))
    due = f"{slot.due_at:%Y-%m-%d %H:%M:%S}"
    name = f"{slot.key} {shorten(what_is_sent(slot), _LONGEST_INPUTS)}".strip()
    return due, name, _state(slot), lag, took, _reason(slot), slot.run_url or ""


def what_is_sent(slot: Slot) -> str:
    request = slot.request
    inputs = (f"{name}={value}" for name, value in request.inputs_at(slot.due_at).items())
    if request.dbt:
        return f"dbt {request.dbt}"
    return "; ".join([*([f"ref {request.ref}"] if request.ref else []), *inputs])


def colour(slot: Slot) -> str:
    return _COLOURS.get(slot.state, "")


def as_line(slot: Slot) -> str:
    return plain(" ".join(filter(None, [f"{slot.key}: {_state(slot)}.", slot.reason, slot.run_url])))


def as_json(slot: Slot) -> dict[str, object]:
    return {
        "repo": slot.repo,
        "workflow": slot.workflow,
        "due_at": slot.due_at,
        "state": slot.state,
        "reason": _reason(slot),
        "cause": slot.cause,
        "asked_by": slot.asked_by,
        "ref": slot.request.ref,
        "inputs": slot.request.inputs_at(slot.due_at),
        "sent_at": slot.sent_at,
        "started_at": slot.started_at,
        "ended_at": slot.ended_at,
        "lag_seconds": slot.lag.total_seconds() if slot.lag is not None else None,
        "duration_seconds": slot.duration.total_seconds() if slot.duration is not None else None,
        "run_id": slot.run_id,
        "run_url": slot.run_url,
        "attempt": slot.attempt,
        "conclusion": slot.conclusion,
        "diagnosis": slot.diagnosis,
    }


def _state(slot: Slot) -> str:
    return slot.state.replace("_", " ")


def _reason(slot: Slot) -> str:
    origin = {Cause.MANUAL: f"Started by {slot.asked_by}.", Cause.AFTER: f"After {slot.asked_by}."}
    said = " ".join(filter(None, [slot.reason, origin.get(slot.cause)]))
    return said or ("Ran on schedule." if slot.run_url else "")
