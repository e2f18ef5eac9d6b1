"""Noticing another scheduler that fires the same workflows, such as a task that a deploy re-armed."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from sqlalchemy import Connection

from fsc_orchestration.github.replies import Run
from fsc_orchestration.ledger import slots
from fsc_orchestration.ledger.records import IN_DOUBT, Cause, Slot
from fsc_orchestration.schedules.model import Key

# A task fires within seconds of the minute. GitHub's cron can be hours late, but names itself.
_BEFORE, _AFTER = timedelta(seconds=2), timedelta(seconds=45)
_CRON_LATE_BY = timedelta(hours=6)
RIVALS_SHOW_WITHIN = timedelta(hours=1)


def rivalled(run: Run, recent: Sequence[Slot], skew: timedelta) -> Slot | None:
    """Give the slot that a run which is not ours doubles. `recent` is newest first."""
    within = {"workflow_dispatch": _AFTER, "schedule": _CRON_LATE_BY}.get(run.event)
    if within is None or any(slot.state in IN_DOUBT for slot in recent):
        return None
    ours = (slot for slot in recent if slot.cause is Cause.SCHEDULE and slot.run_id)
    return next((slot for slot in ours if -_BEFORE <= run.created_at - skew - slot.due_at <= within), None)


def note_rivals(db: Connection, repo: str, strangers: Sequence[Run], skew: timedelta, now: datetime) -> None:
    recent: dict[str, list[Slot]] = {}
    for run in strangers:
        is_scheduler = run.event in {"schedule", "workflow_dispatch"}
        if not is_scheduler or now - run.created_at > RIVALS_SHOW_WITHIN:
            continue
        if run.workflow not in recent:
            recent[run.workflow] = slots.newest(db, Key(repo, run.workflow), 10)
        slot = rivalled(run, recent[run.workflow], skew)
        if slot and not slot.rival_url:
            slots.change(db, slot, rival_url=run.html_url or str(run.id))
            del recent[run.workflow]
