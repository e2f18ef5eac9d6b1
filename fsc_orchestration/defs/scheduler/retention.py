"""Deleting old history, in slices short enough for a tick."""

import time
from collections.abc import Iterator
from datetime import datetime, timedelta

from dagster import DagsterInstance

from fsc_orchestration.config import Retention
from fsc_orchestration.defs.internals import events
from fsc_orchestration.defs.internals.location import Location
from fsc_orchestration.defs.internals.schedules import Automations
from fsc_orchestration.defs.resources import OURS
from fsc_orchestration.defs.scheduler.dispatch_priority import wait_for_dispatches
from fsc_orchestration.defs.scheduler.display import OURS_TAG
from fsc_orchestration.ledger import slots
from fsc_orchestration.ledger.database import Ledger

_ROUND_EVERY = timedelta(hours=1)
_BUDGET_SECONDS = 5


def prune(
    ledger: Ledger, instance: DagsterInstance, location: Location, keep: Retention, now: datetime
) -> Iterator[int]:
    """Delete all that is too old, in small steps. Each yields how many records it deleted."""
    before = now - keep.dagster
    checks = [(key.asset_key, key.name) for key in location.repository.asset_checks_defs_by_key]
    yield from events.prune_runs(instance, OURS, ["true", "workflow"], before)
    for tag, value in OURS_TAG.items():
        yield from events.prune_runs(instance, tag, [value], before)
    # Dagster deletes a schedule's old ticks only as it makes a new one, and it makes none in a pause.
    automations = Automations(instance, location)
    for name in automations.defaults:
        automations.prune_ticks(name, before)
        yield 0
    yield from events.prune_runless_events(instance, OURS, before)
    yield from events.prune_checks(instance, checks, before)
    while keep.ledger:
        with ledger.write() as db:
            count = slots.prune(db, now - keep.ledger, limit=1_000)
        if not count:
            return
        yield count


class Pruner:
    def __init__(self, ledger: Ledger, keep: Retention, now: datetime) -> None:
        self._ledger, self._keep = ledger, keep
        self._round: Iterator[int] = iter(())
        # Not at once: start-up is busy enough.
        self._next_round_at = now + _ROUND_EVERY / 12

    def run(self, instance: DagsterInstance, location: Location, now: datetime) -> int:
        deadline, pruned = time.monotonic() + _BUDGET_SECONDS, 0
        for count in self._round:
            pruned += count
            wait_for_dispatches()
            if time.monotonic() > deadline:
                return pruned
        if now >= self._next_round_at:
            self._round = prune(self._ledger, instance, location, self._keep, now)
            self._next_round_at = now + _ROUND_EVERY
        return pruned
