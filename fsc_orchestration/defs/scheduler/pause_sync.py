"""Keeping Dagster's switches and the ledger's pauses in step, whichever was changed."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial

from dagster import DagsterInstance
from sqlalchemy import Connection

from fsc_orchestration.defs.asset_keys import asset_key, repo_switch_names
from fsc_orchestration.defs.internals.asset_events import observe_workflow
from fsc_orchestration.defs.internals.schedules import Automations
from fsc_orchestration.defs.resources import OURS
from fsc_orchestration.ledger import pauses, stored_schedules, system_state
from fsc_orchestration.ledger.database import Ledger
from fsc_orchestration.ledger.pauses import Pause, Pauses
from fsc_orchestration.ledger.stored_schedules import StoredSchedule
from fsc_orchestration.schedules.model import Key
from fsc_orchestration.times import LONG_AGO, utc_now

_JUST_DUE = timedelta(seconds=5)
_MOST_CHANGES_AT_ONCE = 600
_DISPATCH_SENSOR = "fsc_dispatch"


@dataclass(frozen=True)
class Toggle:
    """The switch in Dagster of a workflow or, without `entry`, of a repo."""

    name: str
    repo: str
    entry: StoredSchedule | None
    shown_on: bool | None
    """The position in which we last saw it, or put it."""
    shown_at: datetime | None
    due_at: datetime | None

    @property
    def scope(self) -> str:
        return pauses.scope_of(self.entry.key) if self.entry else f"{self.repo}/*"

    @property
    def is_disabled(self) -> bool:
        return self.entry is not None and not self.entry.schedule.enabled


def position_of(toggle: Toggle, known: Pauses, keys: Iterable[Key], at: datetime) -> tuple[bool, str]:
    """Say whether the ledger has a switch on, and why. `keys` are its repo's workflows."""
    if toggle.is_disabled:
        return False, "Its row has enabled set to false, which only an edit of the CSV changes."
    if toggle.entry:
        switch = known.position(toggle.entry.key, at)
        return switch.is_on, str(switch)
    for pause in known.live(at):
        is_lifted = any(pauses.covers(lift.scope, toggle.scope) for lift in pause.lifts)
        if pauses.covers(pause.made.scope, toggle.scope) and not is_lifted:
            return False, str(pause.switch)
    if known.default(at).is_on or any(known.is_started(key, at) for key in keys):
        return True, "No pause covers the whole repo."
    return False, "None of its workflows has been started. Switching it on starts them."


class PauseSync:
    def __init__(
        self,
        ledger: Ledger,
        instance: DagsterInstance,
        automations: Automations,
        repos: Iterable[str],
        clock: Callable[[], datetime] = utc_now,
    ) -> None:
        self._ledger, self._instance, self._automations, self._clock = ledger, instance, automations, clock
        self._repo_names = repo_switch_names(repos)
        self._pauses, self._pauses_version = Pauses(()), -1
        self._live: list[Pause] = []
        self._in_step_at: object = None
        self._reasons: dict[str, str] = {}

    def record_clicks(self, due: Sequence[StoredSchedule]) -> None:
        """Record what people did to the switches of schedules that are due. The dispatcher waits for this."""
        with self._ledger.read() as db:
            toggles = self._toggles(db, due, {entry.key.repo for entry in due})
        self._record(toggles, self._automations.positions(), self._clock())

    def sync(self) -> None:
        now = self._clock()
        with self._ledger.read() as db:
            if (version := pauses.last_change(db) or 0) != self._pauses_version:
                self._pauses, self._pauses_version = pauses.read(db), version
            self._live = self._pauses.live(now)
            live = [pause.made.id for pause in self._live]
            state = self._automations.positions(), version, live, system_state.schedules_version(db)
            if state == self._in_step_at:
                return
            entries = list(stored_schedules.entries(db).values())
            toggles = self._toggles(db, entries, self._repo_names)
        positions = self._automations.positions()  # After the toggles, or another's move would seem a click.
        clicked = self._record(toggles, positions, now)
        has_changed = self._show(toggles, [entry.key for entry in entries], positions, clicked, now)
        # After a move, the state that we read is the very one that undoing the move would bring back.
        self._in_step_at = None if has_changed else state

    def next_expiry(self) -> datetime | None:
        """When the next timed pause runs out, or ran out since the switches were last put in step."""
        return min(filter(None, (pause.made.until for pause in self._live)), default=None)

    def _toggles(
        self, db: Connection, entries: Sequence[StoredSchedule], repos: Iterable[str]
    ) -> list[Toggle]:
        toggles = [Toggle(e.name, e.key.repo, e, e.shown_on, e.shown_at, e.next_due_at) for e in entries]
        shown = system_state.repo_switches(db)
        for repo in self._repo_names.keys() & set(repos):
            shown_on, shown_at = shown.get(repo, (None, None))
            due_at = min(
                (e.next_due_at for e in entries if e.next_due_at and e.key.repo == repo), default=None
            )
            toggles.append(Toggle(self._repo_names[repo], repo, None, shown_on, shown_at, due_at))
        return [toggle for toggle in toggles if toggle.name in self._automations.defaults]

    def _record(self, toggles: Sequence[Toggle], positions: Mapping[str, bool], now: datetime) -> set[str]:
        """Turn clicks into pauses and resumes, and give the names of the switches that were clicked."""
        # A missing switch is never a click, and a disabled row's switch is the CSV's to set.
        toggles = [toggle for toggle in toggles if toggle.name in positions and not toggle.is_disabled]
        clicked = {toggle.name for toggle in toggles if self._was_clicked(toggle, positions[toggle.name])}
        if not clicked and all((toggle.due_at or now) >= now - _JUST_DUE for toggle in toggles):
            return clicked
        unwatched_since = self._dispatcher_stopped_at(positions)
        restarts = self._restarts([t for t in toggles if t.name not in clicked], unwatched_since)
        if not clicked and not restarts:
            return clicked
        with self._ledger.write() as db:
            known = pauses.read(db)
            for toggle in (t for t in toggles if t.name in clicked or t.name in restarts):
                if _shown_at(db, toggle) != toggle.shown_at:
                    continue  # Another scheduler has dealt with it.
                keys = [toggle.entry.key] if toggle.entry else [*stored_schedules.entries(db, [toggle.repo])]
                on, was_on = positions[toggle.name], position_of(toggle, known, keys, now)[0]
                # Switches are read as a slot comes due, so one found on was turned on in time for it.
                at = toggle.due_at if toggle.due_at and now - _JUST_DUE <= toggle.due_at < now else now
                stopped_at = max(unwatched_since, toggle.shown_at or LONG_AGO) if unwatched_since else at
                author = partial(self._automations.moved_by, toggle.name, since=toggle.shown_at or LONG_AGO)
                if toggle.name in restarts and was_on:
                    pauses.pause(
                        db, toggle.scope, by=author(on=False), now=stopped_at, until=restarts[toggle.name]
                    )
                elif toggle.name in clicked and on and not was_on:
                    pauses.resume(
                        db, toggle.scope, keys, by=author(on=True), now=at, always_start=bool(toggle.entry)
                    )
                elif was_on and not on:
                    pauses.pause(db, toggle.scope, by=author(on=False), now=stopped_at)
                _save_shown(db, [(toggle, on)], now)
        return clicked

    def _was_clicked(self, toggle: Toggle, position: bool) -> bool:
        if toggle.shown_at is None:
            return position != self._automations.defaults[toggle.name]
        return position != toggle.shown_on and self._automations.moved_after(toggle.name, toggle.shown_at)

    def _dispatcher_stopped_at(self, positions: Mapping[str, bool]) -> datetime | None:
        """The UI's "Stop all" stops our sensors too, so nobody sees the other switches go off with them."""
        if _DISPATCH_SENSOR not in positions:
            return None
        with self._ledger.read() as db:
            worked_at = system_state.heartbeats(db)["dispatch"].worked_at
        started_at = self._automations.started_at(_DISPATCH_SENSOR)
        return worked_at if worked_at and (started_at is None or started_at > worked_at) else None

    def _restarts(self, toggles: Iterable[Toggle], since: datetime | None) -> dict[str, datetime]:
        """Find the switches that went off and on again while nobody looked, and when each came back on."""
        if since is None:
            return {}
        starts = ((toggle, self._automations.started_at(toggle.name)) for toggle in toggles)
        return {toggle.name: at for toggle, at in starts if at and at > max(since, toggle.shown_at or since)}

    def _show(
        self,
        toggles: Sequence[Toggle],
        keys: Sequence[Key],
        positions: Mapping[str, bool],
        clicked: set[str],
        now: datetime,
    ) -> bool:
        """Move switches to where the ledger has them, and say why. False: all were there already."""
        with self._ledger.read() as db:
            known = pauses.read(db)
        shown, changes = [], 0
        for toggle in toggles:
            if changes == _MOST_CHANGES_AT_ONCE:
                break
            name = toggle.name
            on, reason = position_of(toggle, known, (key for key in keys if key.repo == toggle.repo), now)
            needs_move = positions.get(name, self._automations.defaults[name]) != on
            if needs_move:
                self._automations.move(name, on=on, at=now)
            if needs_move or name in clicked or self._reasons.get(name, reason) != reason:
                is_put_back = needs_move and toggle.shown_on == on
                self._explain(toggle, f"{_what_happened(on, is_put_back, name in positions)} {reason}", now)
                changes += 1
            self._reasons[name] = reason
            if needs_move or toggle.shown_on != on:
                shown.append((toggle, on))
        if shown:
            with self._ledger.write() as db:
                _save_shown(db, shown, now)
        return changes > 0

    def _explain(self, toggle: Toggle, text: str, now: datetime) -> None:
        self._automations.add_tick(toggle.name, now, text)
        if toggle.entry:
            observe_workflow(self._instance, asset_key(toggle.entry.key), {"switch": text}, OURS)


def _what_happened(on: bool, is_put_back: bool, is_set: bool) -> str:
    word = "on" if on else "off"
    if not is_put_back:
        return f"Switched {word}."
    if is_set:
        return f"Switched back {word}."
    return f"Switched back {word}: a reset neither pauses nor resumes, but the switch itself does."


def _shown_at(db: Connection, toggle: Toggle) -> datetime | None:
    if toggle.entry is None:
        return system_state.repo_switches(db).get(toggle.repo, (None, None))[1]
    current = stored_schedules.entry(db, toggle.entry.key)
    return current.shown_at if current else LONG_AGO


def _save_shown(db: Connection, shown: Sequence[tuple[Toggle, bool]], now: datetime) -> None:
    stored_schedules.set_columns(
        db, {toggle.entry.key: {"shown_on": on, "shown_at": now} for toggle, on in shown if toggle.entry}
    )
    for toggle, on in shown:
        if toggle.entry is None:
            system_state.save_repo_switch(db, toggle.repo, shown_on=on, shown_at=now)
