"""Finding the run that a slot already has, which a ledger restored from a backup has forgotten."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from sqlalchemy import Connection

from fsc_orchestration.dispatch.matching import PROMPTLY, ROUNDING, first_asked, our_free_runs, patience
from fsc_orchestration.github.answers import without_a_run
from fsc_orchestration.github.client import GitHub
from fsc_orchestration.github.replies import Accepted, Answer, Deferred, GitHubError, Run
from fsc_orchestration.ledger import slots
from fsc_orchestration.ledger.database import Ledger, LedgerError
from fsc_orchestration.ledger.records import IN_DOUBT, Cause, Slot, State

_BACK = timedelta(minutes=30)


def doubt_unsent_slots(db: Connection) -> None:
    """A scheduler that starts cannot know whether its ledger is an old copy."""
    for slot in slots.in_states(db, (State.WAITING, *IN_DOUBT)):
        slots.change(db, slot, search_from=slot.search_from or slot.due_at)


def find_earlier_run(ledger: Ledger, github: GitHub, slot: Slot, since: datetime) -> Answer | None:
    """Give its run as GitHub would have, or why GitHub cannot tell. None: it has no run."""
    try:
        runs = github.runs_back_to(*slot.key, slot.request.file, since - _BACK)
        branch, login = slot.request.ref or github.default_branch(slot.repo), github.session.login
        with ledger.read() as db:
            taken = slots.taken_runs(db, slot.repo, [run.id for run in runs])
            around = slots.due_between(db, [slot.key], since - _BACK, slot.active_since)[slot.key]
            in_doubt = [s for s in slots.in_states(db, IN_DOUBT) if s.key == slot.key and s.id != slot.id]
    except GitHubError as error:
        # For a missing workflow, the dispatch's own refusal says more.
        return None if error.status == 404 else without_a_run(error)
    except LedgerError as error:
        return Deferred(None, str(error))
    skew, free = github.session.skew, our_free_runs(runs, taken, login)
    run = _earliest(slot, since, [run for run in free if run.is_on(branch)], around, in_doubt, skew)
    return Accepted(200, run.id, run.html_url, max(run.created_at - skew, slot.due_at)) if run else None


def _earliest(
    slot: Slot,
    since: datetime,
    free: Sequence[Run],
    around: Sequence[Slot],
    in_doubt: Sequence[Slot],
    skew: timedelta,
) -> Run | None:
    # An upstream run's end is on GitHub's clock already.
    start = since + (min(skew, timedelta(0)) if slot.cause is Cause.AFTER else skew)
    # Lists do not show inputs, so a run made after another row came due may be that row's.
    others = [other for other in around if other.work != slot.work]
    end = (
        min(
            (o.due_at for o in others if o.due_at > slot.due_at),
            default=slot.active_since + timedelta(minutes=1),
        )
        + skew
        - ROUNDING
    )

    def may_be_anothers(run: Run) -> bool:
        at = run.created_at - skew
        return any(first_asked(o) - 2 * ROUNDING <= at <= o.active_since + patience(o) for o in in_doubt)

    possible = (
        run for run in free if start - 2 * ROUNDING <= run.created_at < end and not may_be_anothers(run)
    )
    in_order = sorted(possible, key=lambda run: run.id)
    # The first runs may be those of slots that were ahead of it, and that nobody will look for now.
    passed_over = (o for o in others if o.state in {State.SUPERSEDED, State.TOO_LATE} and not o.run_id)
    was_late = bool(in_order) and in_order[0].created_at - start > PROMPTLY
    ahead = sum(
        o.due_at == slot.due_at or (was_late and bool(o.search_from)) for o in passed_over if o.id < slot.id
    )
    return next(iter(in_order[ahead:]), None)
