"""Runs and cancels that a person asks for. They work whether or not the scheduler is up."""

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress

from fsc_orchestration.config import GitHubSettings
from fsc_orchestration.dispatch.dispatcher import Dispatcher
from fsc_orchestration.github.client import GitHub
from fsc_orchestration.github.model import GitHubError
from fsc_orchestration.github.rate_limit import RESERVE
from fsc_orchestration.ledger import slots, transitions
from fsc_orchestration.ledger.database import Ledger, LedgerError
from fsc_orchestration.ledger.model import Slot, State
from fsc_orchestration.runs.poller import RepoPoller
from fsc_orchestration.runs.unconfirmed import mark_abandoned
from fsc_orchestration.times import utc_now

_FIRST_NAP_SECONDS, _LONGEST_NAP_SECONDS = 0.5, 5.0


def ask_to_cancel(ledger: Ledger, ids: Collection[int], *, by: str) -> list[Slot]:
    """Mark open slots. A waiting one closes at once; a run is cancelled at the next poll."""
    with ledger.write() as db:
        open_slots = (slot for slot in slots.by_ids(db, ids) if slot.is_open)
        return [
            asked for slot in open_slots if (asked := transitions.request_cancel(db, slot, by, utc_now()))
        ]


def poll_once(ledger: Ledger, repo_poller: RepoPoller, watched: Collection[Slot]) -> None:
    by_repo = defaultdict(list)
    keys = {slot.key for slot in watched if slot.is_open}
    with ledger.write() as db:
        mark_abandoned(db, repo_poller.clock())
        for slot in slots.in_states(db):
            if slot.key in keys and not slot.is_native:
                by_repo[slot.repo].append(slot)
    for repo, open_slots in by_repo.items():
        with suppress(GitHubError):  # The next poll tries again.
            repo_poller.poll(repo, open_slots)


def run_and_wait(
    ledger: Ledger,
    github: GitHub,
    settings: GitHubSettings,
    ids: Collection[int],
    *,
    until: Callable[[Slot], bool],
    sleep: Callable[[float], None] = time.sleep,
) -> Iterator[Slot]:
    """Send and follow slots until each meets `until`, yielding each change of state or reason."""
    dispatcher = Dispatcher(ledger, github, settings, only=ids, sleep=sleep)
    repo_poller = RepoPoller(ledger, github)
    told: dict[int, tuple[State, str]] = {}
    nap = _FIRST_NAP_SECONDS
    dispatcher.run()
    while True:
        with suppress(LedgerError):  # A run must not be abandoned because the database restarts.
            with ledger.read() as db:
                current = slots.by_ids(db, ids)
            for slot in current:
                if told.get(slot.id) != (slot.state, slot.reason):
                    told[slot.id] = slot.state, slot.reason
                    yield slot
            if all(until(slot) for slot in current):
                return
        sleep(nap)
        nap = min(nap * 1.5, _LONGEST_NAP_SECONDS)
        with suppress(LedgerError):
            dispatcher.run()
            now, status = repo_poller.clock(), github.session.status
            poll_once(ledger, repo_poller, [s for s in current if status(s.repo).share_left(now) >= RESERVE])
