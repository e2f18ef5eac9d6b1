"""Finding a slot's run on GitHub when we do not have its id: after an unclear reply, or a restored backup."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime, timedelta

from sqlalchemy import Connection

from fsc_orchestration.github.client import GitHub
from fsc_orchestration.github.model import ANY_BOT, Accepted, Actor, Answer, Deferred, GitHubError, Run
from fsc_orchestration.github.refusals import without_a_run
from fsc_orchestration.ledger import planned, slots, transitions
from fsc_orchestration.ledger.database import Ledger, LedgerError
from fsc_orchestration.ledger.model import IN_DOUBT, Cause, Slot, State

# How long a run may take to be created and listed. It doubles with each unclear reply, since a GitHub
# that keeps failing is also likely to be slow.
PATIENCE = timedelta(seconds=90)
_MOST_DOUBLINGS = 4
# How long we go on looking for the run of a dispatch that GitHub accepted.
LONGEST_LAG = timedelta(hours=1)
# A run created this soon after a request is that request's. A workflow's requests are kept this far apart.
PROMPTLY = timedelta(seconds=10)
# GitHub's times have whole seconds.
ROUNDING = timedelta(seconds=1)

_BACK = timedelta(minutes=30)


def patience(slot: Slot) -> timedelta:
    return PATIENCE * (1 << min(max(slot.unclear_replies - 1, 0), _MOST_DOUBLINGS))


def was_accepted(slot: Slot) -> bool:
    return slot.http_status is not None and slot.http_status < 300


def first_asked(slot: Slot) -> datetime:
    return slot.first_sent_at or slot.ready_at


def match_runs(
    unclear: Sequence[Slot],
    runs: Sequence[Run],
    *,
    taken: Collection[int],
    login: str | None,
    refs: Mapping[int, str],
    skew: timedelta,
) -> dict[int, Run]:
    """Give each slot, by its id, the earliest run that its request could have made. `taken` have slots."""
    free = our_free_runs(runs, taken, login)
    asks = [(at, slot) for slot in unclear for at in {slot.active_since, first_asked(slot)}]
    latest_first = sorted(asks, key=lambda ask: ask[0], reverse=True)
    windows = [
        *((slot, at, at + PROMPTLY) for at, slot in latest_first),
        # Each accepted dispatch is owed a run, and a GitHub that is behind makes them in the order asked.
        *(
            (slot, at, at + LONGEST_LAG)
            for at, slot in reversed(latest_first)
            if was_accepted(slot) and at == slot.active_since
        ),
        # The rest may have none. The latest chooses first: an earlier one's window takes in its run too.
        *((slot, at, slot.active_since + patience(slot)) for at, slot in latest_first),
    ]
    found: dict[int, Run] = {}
    for slot, start, end in windows:
        earliest, latest = (start + skew).replace(microsecond=0) - ROUNDING, end + skew
        possible = [r for r in free if earliest <= r.created_at <= latest and r.is_on(refs[slot.id])]
        if possible and slot.id not in found:
            found[slot.id] = min(possible, key=lambda run: run.id)
            free.remove(found[slot.id])
    return found


def our_free_runs(runs: Sequence[Run], taken: Collection[int], login: str | None) -> list[Run]:
    """Give the runs that our account dispatched, and that belong to no slot."""
    # Our last run names us too, for when the token has been changed or GitHub will not say whose it is.
    last = max((run for run in runs if run.id in taken), key=lambda run: run.id, default=None)
    logins = {name for name in (login, last and last.actor and last.actor.login) if name}
    return [
        r for r in runs if r.event == "workflow_dispatch" and r.id not in taken and _is_us(r.actor, logins)
    ]


def _is_us(actor: Actor | None, logins: set[str]) -> bool:
    if actor is None or not logins:
        return True
    return actor.type == "Bot" if logins == {ANY_BOT} else actor.login in logins


def doubt_unsent_slots(db: Connection) -> None:
    """A scheduler that starts cannot know whether its ledger is an old copy."""
    for slot in (*slots.in_states(db, (State.WAITING, *IN_DOUBT)), *planned.kept_for_catch_up(db)):
        transitions.require_search(db, slot, slot.ready_at)
    for slot in planned.next_in_backfills(db):
        transitions.require_search(
            db, slot, planned.last_sent_before(db, slot) or slot.asked_at or slot.due_at
        )


def find_earlier_run(ledger: Ledger, github: GitHub, slot: Slot, since: datetime) -> Answer | None:
    """Give its run as GitHub would have, or why GitHub cannot tell. None: it has no run."""
    try:
        runs = github.runs_back_to(*slot.key, slot.request.file, since - _BACK)
        branch, login = slot.request.ref or github.default_branch(slot.repo), github.session.login(slot.repo)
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
    around = [other for other in around if not other.is_backfill]
    if slot.is_backfill:
        free, around = _not_of_live_slots(free, around, skew), []
    run = _earliest(slot, since, [run for run in free if run.is_on(branch)], around, in_doubt, skew)
    return Accepted(200, run.id, run.html_url, max(run.created_at - skew, slot.due_at)) if run else None


def _not_of_live_slots(free: Sequence[Run], live: Sequence[Slot], skew: timedelta) -> list[Run]:
    """A backfill gives way, so the first run after a live slot came due is that slot's, and not its own."""
    left = sorted(free, key=lambda run: run.id)
    for slot in sorted(live, key=lambda slot: slot.due_at):
        may_have_run = (
            not slot.run_id and (slot.search_from or slot.missed) and slot.state is not State.PAUSED
        )
        start = slot.due_at + skew - 2 * ROUNDING
        end = min(
            (o.due_at + skew - 2 * ROUNDING for o in live if o.work == slot.work and o.due_at > slot.due_at),
            default=None,
        )
        own = (run for run in left if start <= run.created_at and not (end and end <= run.created_at))
        if may_have_run and (run := next(own, None)):
            left.remove(run)
    return left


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

    # A slot that is in doubt has first call on the runs of its time, but on one of them only.
    left = sorted(free, key=lambda run: run.id)
    for other in sorted(in_doubt, key=first_asked):
        first, last = first_asked(other) - 2 * ROUNDING, other.active_since + patience(other)
        if theirs := next((run for run in left if first <= run.created_at - skew <= last), None):
            left.remove(theirs)
    possible = (run for run in left if start - 2 * ROUNDING <= run.created_at < end)
    in_order = sorted(possible, key=lambda run: run.id)
    # The first runs may be those of slots that were ahead of it, and that nobody will look for now.
    passed_over = (o for o in others if o.state in {State.SUPERSEDED, State.TOO_LATE} and not o.run_id)
    was_late = bool(in_order) and in_order[0].created_at - start > PROMPTLY
    ahead = sum(
        o.due_at == slot.due_at or (was_late and bool(o.search_from)) for o in passed_over if o.id < slot.id
    )
    return next(iter(in_order[ahead:]), None)
