"""Recording a run's progress and result on its slot, and noticing runs that another scheduler started."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from sqlalchemy import Connection

from fsc_orchestration.dispatch.planner import record_downstream
from fsc_orchestration.dispatch.rules import REPLACED
from fsc_orchestration.github.model import Run
from fsc_orchestration.ledger import slots, stored_schedules
from fsc_orchestration.ledger.model import IN_DOUBT, Cause, Slot, State
from fsc_orchestration.schedules.model import Key

FIRST_BACK_OFF, LONGEST_BACK_OFF = timedelta(seconds=30), timedelta(minutes=15)
SHORTEST_LEARNT_TIMEOUT = timedelta(minutes=30)
_SIBLINGS = 20
_LEARN_FROM, _LEARN_FROM_AT_LEAST, _HEADROOM = 20, 3, 3
# A concurrency group cancels as the newer run arrives, though a running job takes a while to stop.
_CANCELS_WITHIN, _DROPS_PENDING_WITHIN = timedelta(seconds=60), timedelta(seconds=3)

_STATES = {
    "success": State.SUCCEEDED,
    "neutral": State.SUCCEEDED,
    "skipped": State.SKIPPED,
    "cancelled": State.CANCELLED,
}
_REASONS = {
    "success": "",
    "failure": "The run failed.",
    "timed_out": "The run timed out.",
    "startup_failure": "The run could not start. Check the workflow file.",
    "skipped": "GitHub skipped every job. Check their `if:` conditions.",
    "cancelled": "The run was cancelled, by a person or by a job's timeout-minutes.",
}

# A task fires within seconds of the minute. GitHub's cron can be hours late, but names itself.
_BEFORE, _AFTER = timedelta(seconds=2), timedelta(seconds=45)
_CRON_LATE_BY = timedelta(hours=6)
DUPLICATES_SHOW_WITHIN = timedelta(hours=1)


def observe(
    db: Connection,
    slot: Slot,
    run: Run,
    now: datetime,
    neighbours: Sequence[Run] = (),
    skew: timedelta = timedelta(0),
) -> Slot:
    """Bring a slot up to date with its run. `neighbours` are the repo's other recent runs."""
    is_new_attempt = run.run_attempt > slot.attempt
    is_followed = slot.state in {State.QUEUED, State.RUNNING, State.LOST} and run.run_attempt == slot.attempt
    if not (is_new_attempt or is_followed):
        return slot
    if is_new_attempt:
        slot = _begin_attempt(db, slot, run) or slot
    values: dict[str, object] = {"unseen_since": None, "run_url": run.html_url or slot.run_url}
    started_at = slot.started_at if slot.state is State.RUNNING else run.started_at
    if run.status != "completed":
        is_running = run.status == "in_progress" or slot.state is State.RUNNING
        values["state"] = State.RUNNING if is_running else State.QUEUED
        values["started_at"] = started_at if is_running else slot.started_at
        return slots.change(db, slot, **values) or slot

    # The run that displaced a cancelled one may be missing from the list, and known only to the ledger.
    siblings = slots.newest(db, slot.key, _SIBLINGS) if run.conclusion == "cancelled" else []
    later = (s for s in siblings if s.state in IN_DOUBT or (s.run_id or 0) > run.id)
    state, reason = conclude(slot, run, neighbours, [s.sent_at + skew for s in later if s.sent_at])
    if run.conclusion in {"failure", "timed_out"} and not slot.cancelled_by:
        entry = stored_schedules.entry(db, slot.key)
        if entry and slot.retries_used < entry.schedule.policy.retries:
            state = State.RETRYING
            reason += f" Retry {slot.retries_used + 1} of {entry.schedule.policy.retries} follows."
            values["not_before"] = now + min(
                FIRST_BACK_OFF * (1 << min(slot.retries_used, 8)), LONGEST_BACK_OFF
            )
    values |= {"started_at": started_at, "ended_at": run.updated_at or now}
    ended = slots.change(db, slot, state=state, reason=reason, conclusion=run.conclusion, **values)
    if ended and state is State.SUCCEEDED:
        record_downstream(db, ended, now)
        _learn_timeout(db, ended)
    return ended or slot


def conclude(
    slot: Slot, run: Run, neighbours: Sequence[Run], later_sends: Sequence[datetime] = ()
) -> tuple[State, str]:
    conclusion = run.conclusion or "unknown"
    if conclusion == "cancelled":
        if slot.cancelled_by == REPLACED:
            return State.SUPERSEDED, "Cancelled for a newer slot, because overlap is replace."
        if slot.cancelled_by:
            return State.CANCELLED, f"Cancelled by {slot.cancelled_by}."
        if run.updated_at and _displaced(slot, run, run.updated_at, neighbours, later_sends):
            return State.SUPERSEDED, "GitHub's concurrency group cancelled it in favour of a newer run."
    return _STATES.get(conclusion, State.FAILED), _REASONS.get(conclusion, f"The run ended as {conclusion}.")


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
    return slot.state is State.QUEUED and any(abs(ended_at - at) <= _DROPS_PENDING_WITHIN for at in others)


def _arrival(run: Run) -> datetime:
    """When its latest attempt joined its concurrency group."""
    return run.run_started_at if run.run_attempt > 1 and run.run_started_at else run.created_at


def _begin_attempt(db: Connection, slot: Slot, run: Run) -> Slot | None:
    is_our_retry = slot.state is State.RETRYING
    return slots.change(
        db,
        slot,
        state=State.QUEUED,
        attempt=run.run_attempt,
        retries_used=slot.retries_used + is_our_retry,
        cancelled_by=slot.cancelled_by if slot.is_open else None,
        reason=f"Retry {slot.retries_used + 1}." if is_our_retry else "Re-run on GitHub.",
        started_at=run.run_started_at or run.updated_at,
        ended_at=None,
        conclusion=None,
        diagnosis=None,
        not_before=None,
    )


def _learn_timeout(db: Connection, slot: Slot) -> None:
    past = slots.newest_of_work(db, slot.key, slot.work, _LEARN_FROM, [State.SUCCEEDED])
    if len(past) >= _LEARN_FROM_AT_LEAST and (entry := stored_schedules.entry(db, slot.key)):
        longest = max(other.duration or timedelta(0) for other in past)
        learnt = max(longest * _HEADROOM, SHORTEST_LEARNT_TIMEOUT)
        timeouts = entry.learnt_timeouts | {slot.work: learnt.total_seconds()}
        stored_schedules.set_columns(db, {slot.key: {"learnt_timeouts": timeouts}})


def find_duplicated_slot(run: Run, recent: Sequence[Slot], skew: timedelta) -> Slot | None:
    """Give the slot that a run which is not ours doubles. `recent` is newest first."""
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
            recent[run.workflow] = slots.newest(db, Key(repo, run.workflow), 10)
        slot = find_duplicated_slot(run, recent[run.workflow], skew)
        if slot and not slot.rival_url:
            slots.change(db, slot, rival_url=run.html_url or str(run.id))
            del recent[run.workflow]
