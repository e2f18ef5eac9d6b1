"""Recording a run's progress and result on its slot, and noticing runs that another scheduler started."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Literal

from msgspec import Struct
from sqlalchemy import Connection

from fsc_orchestration.dispatch.planner import record_downstream
from fsc_orchestration.github.model import Run
from fsc_orchestration.ledger import slots, stored_schedules, transitions
from fsc_orchestration.ledger.model import IN_DOUBT, Cause, Reason, Slot, State
from fsc_orchestration.schedules.model import Key

FIRST_BACK_OFF, LONGEST_BACK_OFF = timedelta(seconds=30), timedelta(minutes=15)
SHORTEST_LEARNT_TIMEOUT = timedelta(minutes=30)
_SIBLINGS = 20
_LEARN_FROM, _LEARN_FROM_AT_LEAST, _HEADROOM = 20, 3, 3
# A concurrency group cancels as the newer run arrives, though a running job takes a while to stop.
_CANCELS_WITHIN, _DROPS_PENDING_WITHIN = timedelta(seconds=60), timedelta(seconds=3)

_ENDINGS = {
    "success": (State.SUCCEEDED, None, ""),
    "neutral": (State.SUCCEEDED, None, "The run ended as neutral."),
    "failure": (State.FAILED, Reason.RUN_FAILED, "The run failed."),
    "timed_out": (State.FAILED, Reason.RUN_FAILED, "The run timed out."),
    "startup_failure": (
        State.FAILED,
        Reason.NEVER_STARTED,
        "The run could not start. Check the workflow file.",
    ),
    "skipped": (
        State.SKIPPED,
        Reason.JOBS_SKIPPED,
        "GitHub skipped every job. Check their `if:` conditions.",
    ),
    "cancelled": (
        State.CANCELLED,
        Reason.RUN_CANCELLED,
        "The run was cancelled, by a person or by a job's timeout-minutes.",
    ),
}

# A task fires within seconds of the minute. GitHub's cron can be hours late, but names itself.
_BEFORE, _AFTER = timedelta(seconds=2), timedelta(seconds=45)
_CRON_LATE_BY = timedelta(hours=6)
DUPLICATES_SHOW_WITHIN = timedelta(hours=1)


class RunStatus(Struct, frozen=True, kw_only=True):
    """How one attempt stands, whether GitHub or Dagster runs it."""

    attempt: int
    stage: Literal["queued", "running", "ended"]
    conclusion: str | None = None
    url: str | None = None
    asked_at: datetime | None = None
    started_at: datetime | None = None
    ended_at: datetime | None = None
    was_displaced: bool = False
    """Its concurrency group cancelled it in favour of a newer run."""


def record_github_run(
    db: Connection, slot: Slot, run: Run, now: datetime, neighbours: Sequence[Run], skew: timedelta
) -> Slot:
    """`neighbours` are the repo's other recent runs."""
    was_displaced = False
    if run.conclusion == "cancelled" and run.updated_at:
        # The run that displaced it may be missing from the list, and known only to the ledger.
        siblings = slots.newest(db, slot.key, _SIBLINGS)
        later = (s.sent_at for s in siblings if s.state in IN_DOUBT or (s.run_id or 0) > run.id)
        was_displaced = _displaced(slot, run, run.updated_at, neighbours, [at + skew for at in later if at])
    status = RunStatus(
        attempt=run.run_attempt,
        stage="ended"
        if run.status == "completed"
        else "running"
        if run.status == "in_progress"
        else "queued",
        conclusion=run.conclusion,
        url=run.html_url,
        asked_at=run.run_started_at or run.updated_at,
        started_at=run.started_at,
        ended_at=run.updated_at,
        was_displaced=was_displaced,
    )
    return record_status(db, slot, status, now)


def record_status(db: Connection, slot: Slot, status: RunStatus, now: datetime) -> Slot:
    """Bring a slot up to date with its run."""
    if status.attempt > slot.attempt:
        slot = transitions.begin_attempt(db, slot, status.attempt, status.asked_at, now) or slot
    if status.attempt != slot.attempt or slot.state not in {State.QUEUED, State.RUNNING, State.LOST}:
        return slot
    if not (seen := transitions.mark_seen(db, slot, status.url, now)):
        return slot
    started_at = seen.started_at if seen.state is State.RUNNING else status.started_at
    if status.stage == "ended":
        return _finish(db, seen, status, started_at, now) or seen
    return (status.stage == "running" and transitions.mark_running(db, seen, started_at, now)) or seen


def _finish(
    db: Connection, slot: Slot, status: RunStatus, started_at: datetime | None, now: datetime
) -> Slot | None:
    state, code, reason = _ending(slot, status)
    retry_at = None
    if code is Reason.RUN_FAILED and status.conclusion in _ENDINGS and not slot.is_cancel_requested:
        entry = stored_schedules.entry(db, slot.key)
        if entry and slot.retries_used < entry.schedule.policy.retries:
            state, code = State.RETRYING, Reason.RETRY
            reason += f" Retry {slot.retries_used + 1} of {entry.schedule.policy.retries} follows."
            retry_at = now + min(FIRST_BACK_OFF * (1 << min(slot.retries_used, 8)), LONGEST_BACK_OFF)
    ended = transitions.finish_attempt(
        db,
        slot,
        state,
        code,
        reason,
        now,
        conclusion=status.conclusion,
        started_at=started_at,
        ended_at=status.ended_at or now,
        retry_at=retry_at,
    )
    if ended and state is State.SUCCEEDED:
        record_downstream(db, ended, now)
        _learn_timeout(db, ended)
    return ended


def _ending(slot: Slot, status: RunStatus) -> tuple[State, Reason | None, str]:
    conclusion = status.conclusion or "unknown"
    if conclusion == "cancelled":
        if slot.is_replaced:
            return (
                State.SUPERSEDED,
                Reason.REPLACED,
                "Cancelled for a newer slot, because overlap is replace.",
            )
        if slot.cancelled_by:
            return State.CANCELLED, Reason.CANCELLED_ON_REQUEST, f"Cancelled by {slot.cancelled_by}."
        if slot.is_native:
            return State.CANCELLED, Reason.RUN_CANCELLED, "Its Dagster run was terminated."
        if status.was_displaced:
            reason = "GitHub's concurrency group cancelled it in favour of a newer run."
            return State.SUPERSEDED, Reason.CONCURRENCY_GROUP, reason
    return _ENDINGS.get(conclusion, (State.FAILED, Reason.RUN_FAILED, f"The run ended as {conclusion}."))


def _displaced(
    slot: Slot, run: Run, ended_at: datetime, neighbours: Sequence[Run], later_sends: Sequence[datetime]
) -> bool:
    began = _arrival(run)
    newer = [
        o for o in neighbours if o.id != run.id and (_arrival(o), o.run_attempt, o.id) >= (began, 1, run.id)
    ]
    listed = [_arrival(other) for other in newer if other.workflow == run.workflow]
    sent = [at for at in later_sends if at >= began - _DROPS_PENDING_WITHIN]
    # Only the very next run counts. One that outlived it was in no group, and met its timeout-minutes.
    arrival = min(listed + sent, default=None)
    if arrival and -_DROPS_PENDING_WITHIN <= ended_at - arrival <= _CANCELS_WITHIN:
        return True
    # Groups span the repo, but another workflow is blamed only for a run that never started.
    others = (_arrival(other) for other in newer if other.workflow != run.workflow)
    never_started = slot.state is State.QUEUED or run.run_attempt > slot.attempt
    return never_started and any(abs(ended_at - at) <= _DROPS_PENDING_WITHIN for at in others)


def _arrival(run: Run) -> datetime:
    """When its latest attempt joined its concurrency group."""
    return run.run_started_at if run.run_attempt > 1 and run.run_started_at else run.created_at


def _learn_timeout(db: Connection, slot: Slot) -> None:
    past = slots.newest_of_work(db, slot.key, slot.work, _LEARN_FROM, [State.SUCCEEDED])
    if len(past) >= _LEARN_FROM_AT_LEAST and (entry := stored_schedules.entry(db, slot.key)):
        longest = max(other.duration or timedelta(0) for other in past)
        learnt = max(longest * _HEADROOM, SHORTEST_LEARNT_TIMEOUT)
        timeouts = entry.learnt_timeouts | {slot.work: learnt.total_seconds()}
        stored_schedules.set_columns(db, {slot.key: {"learnt_timeouts": timeouts}})


def find_duplicated_slot(run: Run, recent: Sequence[Slot], skew: timedelta) -> Slot | None:
    """Return the slot that another scheduler also started, or None. `recent` is newest first."""
    within = {"workflow_dispatch": _AFTER, "schedule": _CRON_LATE_BY}.get(run.event)
    if within is None or any(slot.state in IN_DOUBT for slot in recent):
        return None
    ours = (slot for slot in recent if slot.cause is Cause.SCHEDULE and slot.run_id)
    return next((slot for slot in ours if -_BEFORE <= run.created_at - skew - slot.due_at <= within), None)


def note_duplicates(
    db: Connection, repo: str, external_runs: Sequence[Run], skew: timedelta, now: datetime
) -> None:
    recent: dict[str, list[Slot]] = {}
    for run in external_runs:
        is_scheduler = run.event in {"schedule", "workflow_dispatch"}
        if not is_scheduler or now - run.created_at > DUPLICATES_SHOW_WITHIN:
            continue
        if run.workflow not in recent:
            key = Key(repo, run.workflow)
            backfills = [
                slot for slot in slots.in_states(db, IN_DOUBT) if slot.key == key and slot.is_backfill
            ]
            recent[run.workflow] = slots.newest(db, key, 10) + backfills
        slot = find_duplicated_slot(run, recent[run.workflow], skew)
        if slot and not slot.duplicate_run_url:
            transitions.mark_duplicated(db, slot, run.html_url or str(run.id))
            del recent[run.workflow]
