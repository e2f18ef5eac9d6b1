"""Taking a native slot from its claim to its end, by what Dagster shows of its run."""

from datetime import datetime, timedelta
from enum import Enum, auto
from typing import Literal

from msgspec import Struct
from sqlalchemy import Connection

from fsc_orchestration.dispatch.rules import KEEPS_ITS_TURN, lapsed
from fsc_orchestration.github.model import Run
from fsc_orchestration.ledger import slots, stored_schedules
from fsc_orchestration.ledger.model import UNDER_WAY, Cause, Diagnosis, Slot, State
from fsc_orchestration.runs.results import observe
from fsc_orchestration.runs.retry_and_cancel import claim_retry, wants_command

BEAT_EVERY = timedelta(seconds=20)
SILENT_AFTER = 3 * BEAT_EVERY
# A worker may have an image to pull, or a queue to wait in.
START_WITHIN = timedelta(minutes=15)
# After a laptop's sleep or a database's restart, a live worker needs time to be heard again.
GRACE = 2 * BEAT_EVERY

Stage = Literal["queued", "starting", "running", "stopping", "success", "failure", "cancelled"]
_CONCLUSIONS = {"success", "failure", "cancelled"}


class RunStatus(Struct, frozen=True, kw_only=True):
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


def update_slot(db: Connection, slot: Slot, seen: RunStatus | None, now: datetime) -> Order | None:
    """Bring a slot up to date with its awaited attempt, and say what Dagster should do."""
    if seen is None:
        return _without_a_run(db, slot, now)
    if _is_silent(slot, seen, now):
        slot = slots.change(db, slot, unseen_since=slot.unseen_since or now) or slot
        return Order.GIVE_UP if now - (slot.unseen_since or now) >= GRACE else None
    slot = observe(db, slot, _as_run(slot, seen), now)
    if seen.stage == "failure" and slot.conclusion:
        slots.change(db, slot, diagnosis=seen.diagnosis)
    elif slot.state is State.CANCELLED and not slot.cancelled_by:
        slots.change(db, slot, reason="Its Dagster run was terminated.")
    return Order.STOP if slot.cancelled_by and seen.stage in {"queued", "starting", "running"} else None


def _is_silent(slot: Slot, seen: RunStatus, now: datetime) -> bool:
    patience = START_WITHIN if seen.stage == "starting" and not slot.cancelled_by else SILENT_AFTER
    return seen.stage in {"starting", "running", "stopping"} and now - seen.heard_at > patience


def _as_run(slot: Slot, seen: RunStatus) -> Run:
    has_ended = seen.stage in _CONCLUSIONS
    return Run(
        id=0,
        run_attempt=awaited_attempt(slot),
        status="completed" if has_ended else "in_progress" if seen.started_at else "queued",
        conclusion=seen.stage if has_ended else None,
        created_at=seen.created_at,
        run_started_at=seen.started_at,
        started_at=seen.started_at,
        updated_at=seen.ended_at,
        html_url=f"/runs/{seen.run_id}",
    )


def _without_a_run(db: Connection, slot: Slot, now: datetime) -> Order | None:
    if slot.state is State.RETRYING:
        return Order.LAUNCH if wants_command(slot, now) and claim_retry(db, slot, now) else None
    if slot.run_url:
        slots.change(db, slot, state=State.LOST, reason="Its Dagster run was deleted.")
    elif slot.cancelled_by:
        observe(db, slot, Run(id=0, created_at=now, status="completed", conclusion="cancelled"), now)
    elif state := _overtaken(db, slot, now):
        slots.change(db, slot, state=state, reason="The dbt code location was down, so it was never started.")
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
    newer = any(other.due_at > slot.due_at for other in slots.newest_in(db, slot.key, UNDER_WAY))
    return State.SUPERSEDED if newer and slot.cause is not Cause.MANUAL else None
