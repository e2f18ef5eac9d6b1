"""Bringing Dagster's switches and the ledger's pauses into step, when either has moved."""

from collections.abc import Sequence

from dagster import DagsterInstance

from fsc_orchestration.defs.internals.location import Location
from fsc_orchestration.defs.internals.panel import DagsterPanel
from fsc_orchestration.dispatch.handles import show_flips, take_flips
from fsc_orchestration.ledger import catalog, pauses
from fsc_orchestration.ledger.catalog import Entry
from fsc_orchestration.ledger.database import Ledger
from fsc_orchestration.times import utc_now

_MOST_MOVES_AT_ONCE = 600


class Switches:
    def __init__(self, ledger: Ledger, instance: DagsterInstance, location: Location) -> None:
        self._ledger, self._panel = ledger, DagsterPanel(instance, location)
        self.location = location
        self._in_step_at: object = None

    def take(self, entries: Sequence[Entry]) -> None:
        take_flips(self._ledger, self._panel, entries, utc_now())

    def keep_in_step(self) -> None:
        now = utc_now()
        with self._ledger.read() as db:
            # With the minute, because a pause may run out.
            state = self._panel.positions(), pauses.last_change(db), now.minute
            if state == self._in_step_at:
                return
            entries = list(catalog.entries(db).values())
        positions = take_flips(self._ledger, self._panel, entries, now)
        is_done = show_flips(self._ledger, self._panel, entries, positions, now, _MOST_MOVES_AT_ONCE)
        self._in_step_at = state if is_done else None
