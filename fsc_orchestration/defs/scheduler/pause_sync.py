"""Keeping Dagster's schedule switches and the ledger's pauses in step, whichever was changed."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Protocol

from dagster import DagsterInstance

from fsc_orchestration.defs.internals.location import Location
from fsc_orchestration.defs.internals.schedules import ScheduleSwitches
from fsc_orchestration.ledger import pauses, stored_schedules
from fsc_orchestration.ledger.database import Ledger
from fsc_orchestration.ledger.pauses import UI
from fsc_orchestration.ledger.stored_schedules import StoredSchedule
from fsc_orchestration.times import utc_now

_JUST_DUE = timedelta(seconds=5)
_MOST_MOVES_AT_ONCE = 600


class Switches(Protocol):
    """Dagster's switches, by schedule name."""

    def positions(self) -> Mapping[str, bool]:
        """Only those that somebody has set. Dagster may have forgotten the rest."""

    def default(self, name: str) -> bool | None:
        """The position that a switch has until it is set. None: Dagster has no such schedule yet."""

    def moved_after(self, name: str, at: datetime) -> bool:
        """Whether somebody moved it after `at`. A restored backup brings back positions from before."""

    def move(self, entry: StoredSchedule, *, on: bool) -> None: ...


def record_switch_changes(
    ledger: Ledger, switches: Switches, entries: Sequence[StoredSchedule], now: datetime
) -> Mapping[str, bool]:
    """Pause or resume as people did in the UI, and return the positions. Read `entries` before this call."""
    positions = switches.positions()
    moved = [entry for entry in entries if _was_moved(entry, positions.get(entry.name), switches)]
    if moved:
        with ledger.write() as db:
            known_pauses = pauses.read(db)
            for entry in moved:
                current, on = stored_schedules.entry(db, entry.key), positions[entry.name]
                if current is None or current.shown_at != entry.shown_at:
                    continue  # Another scheduler has dealt with it.
                if known_pauses.position(entry.key, now).is_on != on:
                    # Switches are read as a slot comes due, so one found on was turned on in time for it.
                    due_at, scope = current.next_due_at or now, pauses.scope_of(entry.key)
                    at = due_at if now - _JUST_DUE <= due_at < now else now
                    if on:
                        pauses.resume(db, scope, [entry.key], by=UI, now=at, always_start=True)
                    else:
                        pauses.pause(db, scope, by=UI, now=at)
                stored_schedules.set_columns(db, {entry.key: {"shown_on": on, "shown_at": now}})
    return positions


def update_switches(
    ledger: Ledger,
    switches: Switches,
    entries: Collection[StoredSchedule],
    positions: Mapping[str, bool],
    now: datetime,
    most: int,
) -> bool:
    """Move up to `most` switches to where the ledger has them. Returns whether that was all."""
    with ledger.read() as db:
        known_pauses = pauses.read(db)
    shown, moves = {}, 0
    for entry in entries:
        default = switches.default(entry.name)
        if default is None or moves == most:
            continue
        on = entry.schedule.enabled and known_pauses.position(entry.key, now).is_on
        needs_move = positions.get(entry.name, default) != on
        if needs_move:
            switches.move(entry, on=on)
            moves += 1
        if needs_move or entry.shown_on != on:
            shown[entry.key] = {"shown_on": on, "shown_at": now}
    if shown:
        with ledger.write() as db:
            stored_schedules.set_columns(db, shown)
    return moves < most


def _was_moved(entry: StoredSchedule, position: bool | None, switches: Switches) -> bool:
    # A missing switch was never moved, and a disabled row's switch is the CSV's to set.
    if position is None or not entry.schedule.enabled:
        return False
    if entry.shown_at is None:
        return position != switches.default(entry.name)
    return position != entry.shown_on and switches.moved_after(entry.name, entry.shown_at)


class PauseSync:
    def __init__(self, ledger: Ledger, instance: DagsterInstance, location: Location) -> None:
        self._ledger, self._switches = ledger, ScheduleSwitches(instance, location)
        self._in_step_at: object = None

    def read_switches(self, entries: Sequence[StoredSchedule]) -> None:
        record_switch_changes(self._ledger, self._switches, entries, utc_now())

    def sync(self) -> None:
        now = utc_now()
        with self._ledger.read() as db:
            # With the minute, because a pause may run out.
            state = self._switches.positions(), pauses.last_change(db), now.minute
            if state == self._in_step_at:
                return
            entries = list(stored_schedules.entries(db).values())
        positions = record_switch_changes(self._ledger, self._switches, entries, now)
        is_done = update_switches(self._ledger, self._switches, entries, positions, now, _MOST_MOVES_AT_ONCE)
        self._in_step_at = state if is_done else None
