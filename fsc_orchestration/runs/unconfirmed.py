"""A dispatch that got no clear answer: adopt its run, or show that there is none and send it again."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from sqlalchemy import Connection

from fsc_orchestration.dispatch.dispatcher import ABANDONED_AFTER
from fsc_orchestration.dispatch.run_search import (
    LONGEST_LAG,
    PATIENCE,
    ROUNDING,
    first_asked,
    match_runs,
    patience,
    was_accepted,
)
from fsc_orchestration.github.client import GitHub
from fsc_orchestration.github.model import GitHubError, NotSentError, Run
from fsc_orchestration.ledger import slots, transitions
from fsc_orchestration.ledger.database import Ledger
from fsc_orchestration.ledger.model import IN_DOUBT, Reason, Slot, State
from fsc_orchestration.times import CLOCKS_MAY_DIFFER_BY, format_duration

GIVE_UP_AFTER = timedelta(days=1)
# Lists are trusted again no sooner than this after they should have caught up.
_LAG_MARGIN = timedelta(seconds=30)
_LONGEST_GAP = timedelta(seconds=20)


def slots_with_known_runs(db: Connection, slot: Slot) -> list[Slot]:
    """Give slots with a known run, sent near this one: its workflow's, its repo's and anyone's."""
    end = slot.active_since + PATIENCE / 2
    found = (slots.last_sent(db, end - LONGEST_LAG, end, *slot.key[:parts]) for parts in (2, 1, 0))
    return list({other.id: other for other in found if other}.values())


def soonest_listed(github: GitHub, slot: Slot, runs: Sequence[Run], known: Sequence[Slot]) -> datetime | None:
    """Say when the slot's run could show at the soonest, if a run that we know of is not listed yet.

    Raises NotSentError when GitHub cannot be asked just now.
    """
    now = github.session.clock()
    for other in known:
        listed = runs if other.key == slot.key else _runs_of(github, other, now)
        if listed is None or not other.run_id or any(run.id >= other.run_id for run in listed):
            continue
        if not _is_deleted(github, other.repo, other.run_id):
            return now + max(slot.active_since - (other.sent_at or now), timedelta(0))
    return None


def _runs_of(github: GitHub, other: Slot, now: datetime) -> Sequence[Run] | None:
    try:
        return github.runs_back_to(*other.key, other.request.file, now)
    except NotSentError:
        raise
    except GitHubError:
        return None  # Another workflow's trouble must not hold this one for a day.


def _is_deleted(github: GitHub, repo: str, run_id: int) -> bool:
    try:
        github.run(repo, run_id)
    except GitHubError as error:
        return error.is_gone  # Lists lag most when GitHub is unwell, so any other error clears nothing.
    return False


def mark_abandoned(db: Connection, now: datetime) -> None:
    for slot in slots.in_states(db, [State.SENDING]):
        if now - slot.active_since > ABANDONED_AFTER:
            transitions.mark_unclear(db, slot, None, "The scheduler stopped while sending it.", now)


def is_due_a_search(slot: Slot, last_search: datetime, now: datetime) -> bool:
    """Poll often just after the dispatch and when its wait ends, and at most every 20 s in between."""
    has_ripened = last_search < _trusted_from(slot) <= now
    return has_ripened or abs(now - last_search) >= min((now - slot.active_since) / 2, _LONGEST_GAP)


def settle(ledger: Ledger, github: GitHub, unclear: Sequence[Slot]) -> None:
    """Settle one workflow's unclear slots, as far as the evidence goes."""
    asked_at = github.session.clock()
    try:
        runs, without_a_run = _adopt(ledger, github, unclear)
    except GitHubError:  # They stay unclear, and the next poll tries again.
        for slot in unclear:
            _give_up_if_old(ledger, slot, asked_at)
        return
    if -github.session.skew > CLOCKS_MAY_DIFFER_BY:
        return  # With our clock ahead, it only seems that we have waited long enough.
    for slot in without_a_run:
        waited = asked_at - slot.active_since
        if was_accepted(slot):
            # GitHub said yes, so it is never sent again.
            if waited > LONGEST_LAG:
                _give_up(
                    ledger,
                    slot,
                    Reason.NO_RUN_APPEARED,
                    "GitHub accepted it, but no run has appeared.",
                    asked_at,
                )
            continue
        with ledger.read() as db:
            known = slots_with_known_runs(db, slot)
        trusted_from = _trusted_from(slot)
        try:
            soonest = soonest_listed(github, slot, runs, known)
        except NotSentError:  # The next poll tries again.
            continue
        if soonest:
            if not _give_up_if_old(ledger, slot, asked_at) and soonest + _LAG_MARGIN > trusted_from:
                with ledger.write() as db:
                    transitions.wait_for_lists(db, slot, soonest + 2 * _LAG_MARGIN, asked_at)
        elif asked_at >= trusted_from:
            reason = f"GitHub's answer was unclear, and no run appeared in {format_duration(waited)}."
            with ledger.write() as db:
                transitions.hold(db, slot, Reason.NO_RUN_APPEARED, reason, asked_at)


def _adopt(ledger: Ledger, github: GitHub, unclear: Sequence[Slot]) -> tuple[list[Run], list[Slot]]:
    """Give the workflow's runs, and the slots that surely have none among them."""
    session, key = github.session, unclear[0].key
    login = session.login(key.repo)
    refs = {slot.id: slot.request.ref or github.default_branch(key.repo) for slot in unclear}
    start = min(map(first_asked, unclear)) + session.skew - 2 * ROUNDING
    runs = github.runs_back_to(*key, unclear[-1].request.file, start)
    with ledger.write() as db:
        doubts = {slot.id: slot.revision for slot in slots.in_states(db, IN_DOUBT) if slot.key == key}
        # Any run in the list may belong to a request that is out now, or that was not in view.
        if doubts != {slot.id: slot.revision for slot in unclear}:
            return runs, []
        taken = slots.taken_runs(db, key.repo, [run.id for run in runs])
        found = match_runs(unclear, runs, taken=taken, login=login, refs=refs, skew=session.skew)
        for slot in unclear:
            if run := found.get(slot.id):
                transitions.adopt_run(db, slot, run.id, run.html_url, session.clock())
    return runs, [slot for slot in unclear if slot.id not in found]


def _trusted_from(slot: Slot) -> datetime:
    return slot.trust_lists_at or slot.active_since + patience(slot)


def _give_up_if_old(ledger: Ledger, slot: Slot, now: datetime) -> bool:
    if is_old := now - slot.active_since > GIVE_UP_AFTER:
        reason = "A day on, GitHub's runs still cannot be listed, so it is not known whether it ran."
        _give_up(ledger, slot, Reason.LISTS_BEHIND, reason, now)
    return is_old


def _give_up(ledger: Ledger, slot: Slot, code: Reason, reason: str, now: datetime) -> None:
    with ledger.write() as db:
        transitions.close(db, slot, State.LOST, code, reason, now)
