"""Taking a native slot from its claim to its end, by what Dagster shows of its run."""

from datetime import datetime, timedelta
from enum import Enum, auto
from typing import Literal

from msgspec import Struct
from sqlalchemy import Connection

from fsc_orchestration.dispatch.rules import KEEPS_ITS_TURN, lapsed
from fsc_orchestration.ledger import slots, stored_schedules, transitions
from fsc_orchestration.ledger.model import UNDER_WAY, Diagnosis, Reason, Slot, State
from fsc_orchestration.runs.results import RunStatus, record_status
from fsc_orchestration.runs.retry_and_cancel import claim_retry, wants_command

BEAT_EVERY = timedelta(seconds=20)
SILENT_AFTER = 3 * BEAT_EVERY
# A worker may have an image to pull, or a queue to wait in.
START_WITHIN = timedelta(minutes=15)
# After a laptop's sleep or a database's restart, a live worker needs time to be heard again.
GRACE = 2 * BEAT_EVERY

Stage = Literal["queued", "starting", "running", "stopping", "success", "failure", "cancelled"]
_CONCLUSIONS = {"success", "failure", "cancelled"}


class NativeRun(Struct, frozen=True, kw_only=True):
    run_id: str
    stage: Stage
    created_at: datetime
    heard_at: datetime
    started_at: datetime | None = None
    ended_at: datetime | None = None
    diagnosis: Diagnosis | None = None


class Order(Enum):
    LAUNCH = auto()
    STOP = auto()
    GIVE_UP = auto()
    """Its worker is gone, so the Dagster run will never end by itself."""


def native_slots(db: Connection) -> list[Slot]:
    return [slot for slot in slots.in_states(db, UNDER_WAY) if slot.is_native]


def native_repos(db: Connection) -> frozenset[str]:
    entries = stored_schedules.entries(db).values()
    scheduled = {entry.key.repo for entry in entries if any(row.dbt for row in entry.schedule.triggers)}
    return frozenset(scheduled | {slot.repo for slot in slots.in_states(db) if slot.is_native})


def awaited_attempt(slot: Slot) -> int:
    return slot.attempt + (slot.state is State.RETRYING)


def launch_key(slot: Slot) -> str:
    """Names the awaited attempt's one Dagster run."""
    return f"{slot.label} {slot.due_at.isoformat()} {awaited_attempt(slot)}"


def update_slot(db: Connection, slot: Slot, seen: NativeRun | None, now: datetime) -> Order | None:
    """Bring a slot up to date with its awaited attempt, and say what Dagster should do."""
    if seen is None:
        return _without_a_run(db, slot, now)
    if _is_silent(slot, seen, now):
        slot = transitions.mark_unseen(db, slot, now) or slot
        return Order.GIVE_UP if now - (slot.unseen_since or now) >= GRACE else None
    slot = record_status(db, slot, _status(slot, seen), now)
    if seen.stage == "failure" and slot.conclusion:
        transitions.add_diagnosis(db, slot, seen.diagnosis, now)
    return (
        Order.STOP if slot.is_cancel_requested and seen.stage in {"queued", "starting", "running"} else None
    )


def _is_silent(slot: Slot, seen: NativeRun, now: datetime) -> bool:
    patience = START_WITHIN if seen.stage == "starting" and not slot.is_cancel_requested else SILENT_AFTER
    return seen.stage in {"starting", "running", "stopping"} and now - seen.heard_at > patience


def _status(slot: Slot, seen: NativeRun) -> RunStatus:
    has_ended = seen.stage in _CONCLUSIONS
    return RunStatus(
        attempt=awaited_attempt(slot),
        stage="ended" if has_ended else "running" if seen.started_at else "queued",
        conclusion=seen.stage if has_ended else None,
        url=f"/runs/{seen.run_id}",
        asked_at=seen.started_at,
        started_at=seen.started_at,
        ended_at=seen.ended_at,
    )


def _without_a_run(db: Connection, slot: Slot, now: datetime) -> Order | None:
    if slot.state is State.RETRYING:
        return Order.LAUNCH if wants_command(slot, now) and claim_retry(db, slot, now) else None
    if slot.run_url:
        transitions.close(db, slot, State.LOST, Reason.RUN_GONE, "Its Dagster run was deleted.", now)
    elif slot.is_cancel_requested:
        record_status(db, slot, RunStatus(attempt=slot.attempt, stage="ended", conclusion="cancelled"), now)
    elif state := _overtaken(db, slot, now):
        reason = "The dbt code location was down, so it was never started."
        transitions.close(db, slot, state, Reason.DBT_LOCATION_WAS_DOWN, reason, now)
    else:
        return Order.LAUNCH
    return None


def _overtaken(db: Connection, slot: Slot, now: datetime) -> State | None:
    """After an outage of this code location, only the newest slot is run, as after one of the scheduler."""
    if now - slot.active_since <= KEEPS_ITS_TURN:
        return None
    entry = stored_schedules.entry(db, slot.key)
    if entry and lapsed(slot, entry.schedule.policy, now):
        return State.TOO_LATE
    newest = slots.newest_of_work(db, slot.key, slot.work, 1, UNDER_WAY)
    newer = any(other.due_at > slot.due_at for other in newest)
    return State.SUPERSEDED if newer and slot.is_automatic else None
