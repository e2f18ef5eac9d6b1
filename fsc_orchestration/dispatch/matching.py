"""Matching runs to the dispatches whose reply named no run."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime, timedelta

from fsc_orchestration.github.replies import ANY_BOT, Actor, Run
from fsc_orchestration.ledger.records import Slot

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


def patience(slot: Slot) -> timedelta:
    return PATIENCE * (1 << min(max(slot.unclear_replies - 1, 0), _MOST_DOUBLINGS))


def was_accepted(slot: Slot) -> bool:
    return slot.http_status is not None and slot.http_status < 300


def first_asked(slot: Slot) -> datetime:
    return slot.first_sent_at or slot.due_at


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
