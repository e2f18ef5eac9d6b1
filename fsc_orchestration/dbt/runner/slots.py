"""Taking a native slot from before its instant to its end, by what Dagster shows of its run."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from enum import Enum, auto
from itertools import islice
from typing import Literal

from msgspec import Struct
from sqlalchemy import Connection

from fsc_orchestration.dispatch.planner import new_slot
from fsc_orchestration.dispatch.rules import KEEPS_ITS_TURN, Facts, decide, lapsed
from fsc_orchestration.ledger import pauses, slots, stored_schedules, transitions
from fsc_orchestration.ledger.model import UNDER_WAY, Cause, Diagnosis, Reason, Slot, State
from fsc_orchestration.runs.results import RunStatus, record_status
from fsc_orchestration.runs.retry_and_cancel import claim_retry, wants_command
from fsc_orchestration.schedules.due_times import slots_between
from fsc_orchestration.schedules.model import Key

BEAT_EVERY = timedelta(seconds=20)
SILENT_AFTER = 3 * BEAT_EVERY
# A worker may have an image to pull, or a queue to wait in.
START_WITHIN = timedelta(minutes=15)
# After a laptop's sleep or a database's restart, a live worker needs time to be heard again.
GRACE = 2 * BEAT_EVERY

# Dagster takes up to 15 s to start a worker, and the rest is for the parse.
STANDBY_AHEAD = timedelta(seconds=45)
# A standby waits this long after the instant for its slot's claim, and a claimed slot for its standby.
STANDBY_PATIENCE = timedelta(seconds=15)
MOST_STANDBYS = 4

Stage = Literal["queued", "starting", "running", "stopping", "success", "failure", "cancelled"]
_CONCLUSIONS = {"success", "failure", "cancelled"}


class NativeRun(Struct, frozen=True, kw_only=True):
    run_id: str
    stage: Stage
    created_at: datetime
    heard_at: datetime
    started_at: datetime | None = None
    ended_at: datetime | None = None
    terminated_by: str = pauses.UI
    diagnosis: Diagnosis | None = None


class Standby(Struct, frozen=True):
    """A Dagster run that was started before its slot exists, and has yet to be given it."""

    run_id: str
    key: Key
    due_at: datetime
    has_ended: bool = False

    def is_for(self, slot: Slot) -> bool:
        return (self.key, self.due_at) == (slot.key, slot.due_at) and slot.cause is Cause.SCHEDULE

    def may_take(self, slot: Slot, now: datetime) -> bool:
        is_waiting = not self.has_ended and now <= self.due_at + STANDBY_PATIENCE
        return is_waiting and self.is_for(slot) and slot.run_url is None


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


def run_url(run_id: str) -> str:
    return f"/runs/{run_id}"


def taken_by(slot: Slot) -> str | None:
    """Return the id of the Dagster run that has the awaited attempt, if one has."""
    return (
        slot.run_url.removeprefix(run_url("")) if slot.run_url and slot.state is not State.RETRYING else None
    )


def take(db: Connection, slot: Slot, run_id: str, now: datetime) -> bool:
    """Give a slot's awaited attempt to a worker, unless another has it. Only then may it build."""
    if slot.state not in UNDER_WAY or slot.is_cancel_requested or taken_by(slot) not in {None, run_id}:
        return False
    status = RunStatus(
        attempt=awaited_attempt(slot), stage="running", url=run_url(run_id), asked_at=now, started_at=now
    )
    return taken_by(record_status(db, slot, status, now)) == run_id


def wanting_standby(db: Connection, standbys: Sequence[Standby], now: datetime) -> list[Slot]:
    """Return the slots, not yet recorded, that are nearly due and would be claimed as things stand."""
    served = {(each.key, each.due_at) for each in standbys}
    coming = []
    for entry in stored_schedules.due(db, now + STANDBY_AHEAD):
        if (due_at := entry.next_due_at) and due_at > now and (entry.key, due_at) not in served:
            # Rows that share an instant run one after another.
            for _, row in islice(slots_between(entry.schedule, due_at, due_at + timedelta.resolution), 1):
                coming += [new_slot(entry.schedule, row, due_at)] if row.dbt else []
    room = max(MOST_STANDBYS - sum(not each.has_ended for each in standbys), 0)
    return list(islice((slot for slot in coming if _would_be_claimed(db, slot)), room))


def _would_be_claimed(db: Connection, slot: Slot) -> bool:
    situation = Facts(db, [slot.key], [], slot.due_at).situation(slot)
    return decide(slot, situation, slot.due_at).state is State.SENDING


def update_slot(db: Connection, slot: Slot, seen: NativeRun | None, now: datetime) -> Order | None:
    """Bring a slot up to date with its awaited attempt, and say what Dagster should do."""
    if seen is None:
        return _without_a_run(db, slot, now)
    if _is_silent(slot, seen, now):
        slot = transitions.mark_unseen(db, slot, now) or slot
        return Order.GIVE_UP if now - (slot.unseen_since or now) >= GRACE else None
    if (
        seen.stage in {"stopping", "cancelled"}
        and seen.terminated_by != pauses.UI
        and not slot.is_cancel_requested
    ):
        slot = transitions.request_cancel(db, slot, seen.terminated_by, now) or slot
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
        url=run_url(seen.run_id),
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
