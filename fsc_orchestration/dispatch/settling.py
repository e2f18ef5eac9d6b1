"""Settling a dispatch that got no clear answer: find its run, or show that there is none."""

from collections.abc import Container, Sequence
from datetime import datetime, timedelta

from sqlalchemy import Connection

from fsc_orchestration.dispatch.sending import ABANDONED_AFTER, in_doubt
from fsc_orchestration.github.client import GitHub
from fsc_orchestration.github.replies import Run
from fsc_orchestration.ledger import slots
from fsc_orchestration.ledger.database import Ledger
from fsc_orchestration.ledger.records import IN_DOUBT, Slot, State
from fsc_orchestration.schedules.model import Key
from fsc_orchestration.times import format_duration

# How long a run may take to be created and listed. It doubles with each unclear reply, since a GitHub
# that keeps failing is also likely to be slow.
PATIENCE = timedelta(seconds=90)
_MOST_PATIENCE = timedelta(minutes=24)
# GitHub's times have whole seconds.
_ROUNDING = timedelta(seconds=1)
_LONGEST_LAG = timedelta(hours=1)
GIVE_UP_AFTER = timedelta(days=1)


def patience(slot: Slot) -> timedelta:
    return min(PATIENCE * (1 << min(max(slot.unclear_replies - 1, 0), 8)), _MOST_PATIENCE)


def find_run(
    slot: Slot, runs: Sequence[Run], *, taken: Container[int], login: str | None, ref: str, skew: timedelta
) -> Run | None:
    """Pick the earliest run that this slot's request could have made."""
    earliest = (slot.first_sent_at or slot.due_at) + skew - _ROUNDING
    latest = slot.active_since + skew + patience(slot)
    branch = ref.removeprefix("refs/heads/").removeprefix("refs/tags/")
    possible = (
        run
        for run in runs
        if run.event == "workflow_dispatch"
        and run.id not in taken
        and earliest <= run.created_at <= latest
        and run.head_branch in {None, branch}
        and (run.actor is None or (run.actor.login == login if login else run.actor.type == "Bot"))
    )
    return min(possible, key=lambda run: run.id, default=None)


def is_lagging(runs: Sequence[Run], recent: Sequence[Slot], now: datetime) -> bool:
    """A list that lacks a run we know of proves nothing."""
    newest_listed = max((run.id for run in runs), default=0)
    return any(s.run_id and s.run_id > newest_listed and now - s.active_since < _LONGEST_LAG for s in recent)


def mark_abandoned(db: Connection, now: datetime) -> None:
    for slot in slots.in_states(db, IN_DOUBT):
        if slot.state is State.SENDING and now - slot.active_since > ABANDONED_AFTER:
            slots.change(db, slot, **in_doubt(slot, "The scheduler stopped while sending it."))
        elif now - slot.active_since > GIVE_UP_AFTER:
            reason = "GitHub's runs could not be listed for a day, so it is not known whether it ran."
            slots.change(db, slot, state=State.LOST, reason=reason)


def settle(ledger: Ledger, github: GitHub, key: Key, unclear: Sequence[Slot], login: str | None) -> None:
    session = github.session
    start = min(slot.first_sent_at or slot.due_at for slot in unclear)
    refs = {slot.id: slot.request.ref or github.default_branch(key.repo) for slot in unclear}
    asked_at = session.clock()
    runs = github.runs_back_to(*key, unclear[-1].request.file, start + session.skew - _ROUNDING)
    with ledger.write() as db:
        doubts = {slot.id: slot for slot in slots.in_states(db, IN_DOUBT) if slot.key == key}
        # Any run in the list may belong to a request that is out now, or that was not in view.
        if doubts != {slot.id: slot for slot in unclear}:
            return
        taken = {s.run_id for s in slots.by_runs(db, key.repo, [run.id for run in runs]) if s.run_id}
        recent = slots.newest(db, key, 20)
        # The latest request chooses first: an earlier one's window takes in its run too.
        for slot in sorted(unclear, key=lambda slot: slot.active_since, reverse=True):
            if run := find_run(slot, runs, taken=taken, login=login, ref=refs[slot.id], skew=session.skew):
                taken.add(run.id)
                reason = "GitHub's answer was unclear, but its run was found." if slot.unclear_replies else ""
                slots.change(db, slot, state=State.QUEUED, run_id=run.id, run_url=run.html_url, reason=reason)
            else:
                earlier = [
                    other for other in recent if other.active_since < slot.active_since + patience(slot) / 2
                ]
                _conclude_absent(db, slot, asked_at, trusted=not is_lagging(runs, earlier, asked_at))


def _conclude_absent(db: Connection, slot: Slot, asked_at: datetime, *, trusted: bool) -> None:
    waited = asked_at - slot.active_since
    if slot.http_status and slot.http_status < 300:
        # GitHub said yes, so it is never sent again.
        if waited > _LONGEST_LAG:
            slots.change(db, slot, state=State.LOST, reason="GitHub accepted it, but no run has appeared.")
    elif trusted and waited >= patience(slot):
        reason = f"GitHub's answer was unclear, and no run appeared in {format_duration(waited)}."
        slots.change(db, slot, state=State.WAITING, reason=reason)
