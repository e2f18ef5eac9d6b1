"""Pauses. A schedule runs when it has been started and no pause covers it.

They are stored as a log of changes, so that a slot can be judged by what held when it was due.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from datetime import datetime, timedelta
from enum import StrEnum
from fnmatch import fnmatchcase
from functools import partial
from glob import escape, has_magic
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import asdict
from sqlalchemy import Connection, func, insert, select

from fsc_orchestration.errors import UserError
from fsc_orchestration.ledger.schema import pause_changes
from fsc_orchestration.schedules.model import Key
from fsc_orchestration.times import format_instant

START_VARIABLE = "START_GHA_TASKS"
UI = "the Dagster UI"
"""The author of what is done there, unless a proxy names the user."""
_IN_DAGSTER = " (in Dagster)"
_PLANNED_WITHIN = timedelta(days=366)
_JUST_NOW = timedelta(days=3)
_LAST_CHANGE = select(func.max(pause_changes.c.id))
_ALL = select(pause_changes).order_by(pause_changes.c.id)
_ESCAPED = re.compile(r"\[([*?[])\]")

T = TypeVar("T")


class Action(StrEnum):
    PAUSE = "pause"
    END = "end"
    """Ends the pause `pause_id`."""
    EXEMPT = "exempt"
    """Takes `scope` out of the pause `pause_id`."""
    START = "start"
    START_ALL = "start_all"
    """START_GHA_TASKS became true, which counts as a start of every schedule."""
    UNDO_START_ALL = "undo_start_all"


class PauseChange(Struct, frozen=True, kw_only=True):
    id: int = 0
    action: Action
    scope: str = "*"
    """A glob over owner/repo/workflow, which also covers rows added later."""
    pause_id: int | None = None
    made_by: str
    made_at: datetime
    note: str = ""
    until: datetime | None = None
    starts_at: datetime | None = None
    """Set for a pause that was planned ahead."""
    catches_up: bool = False
    """When it ends, each row's newest slot runs."""

    @property
    def begins_at(self) -> datetime:
        return self.starts_at or self.made_at


class Switch(Struct, frozen=True, kw_only=True):
    """Whether a schedule is on, and who or what made it so."""

    scope: str | None
    """None: it is as START_GHA_TASKS has it."""
    is_on: bool
    made_by: str
    made_at: datetime
    note: str = ""
    until: datetime | None = None
    starts_at: datetime | None = None
    catches_up: bool = False

    def __str__(self) -> str:
        if self.scope is None:
            return "On from the start." if self.is_on else f"Off, because {START_VARIABLE} is not true."
        verb = "Resumed" if self.is_on else "Paused"
        end = f" until {format_instant(self.until)}" if self.until else ""
        start = f"{'from' if self.starts_at else 'at'} {format_instant(self.starts_at or self.made_at)}"
        catch_up = ", with catch-up" if self.catches_up else ""
        note = f": {self.note}" if self.note else "."
        return f"{verb} by {self.made_by} {start}{end}{catch_up}{note}"


class Pause(Struct):
    made: PauseChange
    lifts: list[PauseChange] = []
    """Its exemptions, and its end."""

    @property
    def switch(self) -> Switch:
        return _switch(self.made)

    def is_live(self, at: datetime) -> bool:
        return self.made.begins_at <= at and not self._is_over(at)

    def is_planned(self, at: datetime) -> bool:
        return self.made.made_at <= at < self.made.begins_at and not self._is_over(at)

    def has_just_run_out(self, at: datetime) -> bool:
        is_ended = any(lift.action is Action.END for lift in self.lifts)
        return not is_ended and bool(self.made.until and at - _JUST_NOW < self.made.until <= at)

    def _is_over(self, at: datetime) -> bool:
        has_ended = any(lift.action is Action.END and lift.made_at <= at for lift in self.lifts)
        return has_ended or bool(self.made.until and self.made.until <= at)

    def lifts_for(self, key: Key, at: datetime) -> list[PauseChange]:
        return [lift for lift in self.lifts if lift.made_at <= at and fnmatchcase(str(key), lift.scope)]


class _ByScope[T]:
    """Finds what applies to a workflow without trying every other workflow's name on it."""

    def __init__(self) -> None:
        self._exact: dict[str, list[T]] = defaultdict(list)
        self._globs: dict[str, list[T]] = defaultdict(list)

    def add(self, scope: str, value: T) -> None:
        (self._exact if is_name(scope) else self._globs)[scope].append(value)

    def matching(self, key: Key) -> list[T]:
        name = str(key)
        wider = (value for scope, own in self._globs.items() if fnmatchcase(name, scope) for value in own)
        return [*self._exact.get(name, ()), *wider]


class Pauses:
    def __init__(self, log: Iterable[PauseChange]) -> None:
        self.log = list(log)
        self.by_id: dict[int, Pause] = {}
        self.defaults: list[PauseChange] = []
        """Each change of START_GHA_TASKS, oldest first."""
        self._pauses, self._starts = _ByScope[Pause](), _ByScope[PauseChange]()
        for change in self.log:
            if change.pause_id:
                self.by_id[change.pause_id].lifts.append(change)
            elif change.action is Action.PAUSE:
                self._pauses.add(change.scope, self.by_id.setdefault(change.id, Pause(change)))
            elif change.action is Action.START:
                self._starts.add(change.scope, change)
            else:
                self.defaults.append(change)

    def position(self, key: Key, at: datetime) -> Switch:
        """Of several pauses, give the one that lasts longest."""
        if holding := self.holding(key, at):
            return holding[0].switch
        starts, default = self._starts_of(key, at), self.default(at)
        if not starts and not default.is_on:
            return default
        lifts = (lift for pause in self._pauses.matching(key) for lift in pause.lifts_for(key, at))
        latest = max([*starts, *lifts], key=lambda change: change.id, default=None)
        return _switch(latest) if latest else default

    def holding(self, key: Key, at: datetime) -> list[Pause]:
        """Give the pauses that hold a workflow, longest lasting first."""
        found = (p for p in self._pauses.matching(key) if p.is_live(at) and not p.lifts_for(key, at))
        return sorted(found, key=lambda p: (not p.made.until, p.made.until, p.made.id), reverse=True)

    def live(self, at: datetime) -> list[Pause]:
        return [pause for pause in self.by_id.values() if pause.is_live(at)]

    def planned(self, at: datetime, key: Key | None = None) -> list[Pause]:
        """Give the pauses that have yet to begin, soonest first: all, or those that will hold a workflow."""
        pauses = self._pauses.matching(key) if key else self.by_id.values()
        coming = (p for p in pauses if p.is_planned(at) and not (key and p.lifts_for(key, at)))
        return sorted(coming, key=lambda pause: pause.made.begins_at)

    def next_start(self, at: datetime, key: Key | None = None) -> datetime | None:
        return next((pause.made.begins_at for pause in self.planned(at, key)), None)

    def is_started(self, key: Key, at: datetime) -> bool:
        return self.default(at).is_on or bool(self._starts_of(key, at))

    def default(self, at: datetime) -> Switch:
        last = next((change for change in reversed(self.defaults) if change.made_at <= at), None)
        is_on = last is not None and last.action is Action.START_ALL
        return Switch(scope=None, is_on=is_on, made_by=START_VARIABLE, made_at=last.made_at if last else at)

    def _starts_of(self, key: Key, at: datetime) -> list[PauseChange]:
        return [start for start in self._starts.matching(key) if start.made_at <= at]


def _switch(change: PauseChange) -> Switch:
    return Switch(
        scope=change.scope,
        is_on=change.action is not Action.PAUSE,
        made_by=change.made_by,
        made_at=change.made_at,
        note=change.note,
        until=change.until,
        starts_at=change.starts_at,
        catches_up=change.catches_up,
    )


def read(db: Connection) -> Pauses:
    rows = db.execute(_ALL).mappings()
    return Pauses(PauseChange(**{**row, "action": Action(row["action"])}) for row in rows)


def last_change(db: Connection) -> int | None:
    last: int | None = db.scalar(_LAST_CHANGE)
    return last


def author_in_dagster(user: str | None) -> str:
    return f"{user}{_IN_DAGSTER}" if user else UI


def is_from_dagster(author: str | None) -> bool:
    return author == UI or (author or "").endswith(_IN_DAGSTER)


def scope_of(key: Key) -> str:
    return escape(str(key))


def is_name(scope: str) -> bool:
    return not has_magic(scope)


def covers(wider: str, narrower: str) -> bool:
    """Whether all that `narrower` can ever match is matched by `wider`. When in doubt, it is not."""
    if wider in {narrower, "*", "*/*/*"}:
        return True
    # A wildcard of `narrower` becomes a character that only a star can stand for.
    literal = "".join(
        part if n % 2 else re.sub(r"[*?]|\[.*?\]", "\0", part)
        for n, part in enumerate(_ESCAPED.split(narrower))
    )
    has_wildcard_for_one = "\0" in literal and re.search(r"[?[]", _ESCAPED.sub("", wider))
    return not has_wildcard_for_one and fnmatchcase(literal, wider)


def window(
    begins_at: datetime | None, span: timedelta | None, now: datetime
) -> tuple[datetime | None, datetime | None]:
    """Give a pause's `starts_at` and `until`. One that should have begun already begins now."""
    if begins_at and begins_at - now > _PLANNED_WITHIN:
        raise UserError(f"{format_instant(begins_at)} is over a year away. Check the date.")
    until = (begins_at or now) + span if span else None
    if until and until <= now:
        raise UserError(
            f"That pause would have ended already, at {format_instant(until)}. Check the date and zone."
        )
    return begins_at if begins_at and begins_at > now else None, until


def pause(
    db: Connection,
    scope: str,
    *,
    by: str,
    now: datetime,
    note: str = "",
    until: datetime | None = None,
    starts_at: datetime | None = None,
    catches_up: bool = False,
) -> list[Pause]:
    """Add a pause. It replaces only its author's own pause of the same scope and start, which is returned."""
    known, same = read(db), (scope, by, starts_at)
    own = [
        p
        for p in (*known.live(now), *known.planned(now))
        if (p.made.scope, p.made.made_by, p.made.starts_at) == same
    ]
    for earlier in own:
        _record(db, Action.END, scope, by, now, pause_id=earlier.made.id)
    _record(
        db, Action.PAUSE, scope, by, now, note=note, until=until, starts_at=starts_at, catches_up=catches_up
    )
    return own


def resume(
    db: Connection,
    scope: str,
    keys: Collection[Key],
    *,
    by: str,
    now: datetime,
    note: str = "",
    narrower_too: bool = False,
    always_start: bool = False,
) -> None:
    """End the pauses of this scope, and exempt it from wider ones. `keys` are the workflows in it today.

    Only when no such pause holds does it call off planned ones and, failing that, start the workflows, so
    that undoing a pause restores what was there.
    """
    pauses = read(db)
    lift = partial(_lift, db, scope, by=by, now=now, note=note, narrower_too=narrower_too)
    are_started = all(pauses.is_started(key, now) for key in keys)
    has_lifted = lift(pauses.live(now), {p.made.id for key in keys for p in pauses.holding(key, now)})
    if not (has_lifted or are_started or always_start):
        # Whoever's pause has just run out means to undo that, and not to cut over.
        ran_out = [p for p in pauses.by_id.values() if p.made.scope == scope and p.has_just_run_out(now)]
        has_lifted = lift(ran_out, ())
    if narrower_too or not (has_lifted or always_start):
        # A cut-over inside somebody's wider window must start the workflows, and leave the window whole.
        coming = [p for p in pauses.planned(now) if are_started or covers(scope, p.made.scope)]
        has_lifted |= lift(coming, {p.made.id for key in keys for p in pauses.planned(now, key)})
    if (always_start or not has_lifted) and not are_started:
        _record(db, Action.START, scope, by, now, note=note)


def _lift(
    db: Connection,
    scope: str,
    candidates: Iterable[Pause],
    holding: Collection[int],
    *,
    by: str,
    now: datetime,
    note: str,
    narrower_too: bool,
) -> bool:
    """End the pauses of this scope among `candidates`, or exempt it. Say whether there were any."""
    has_lifted = False
    for each in candidates:
        theirs = each.made.scope
        is_wider = covers(theirs, scope) and not any(covers(lift.scope, scope) for lift in each.lifts)
        if theirs == scope or (narrower_too and covers(scope, theirs)):
            _record(db, Action.END, theirs, by, now, note=note, pause_id=each.made.id)
        elif is_wider or (narrower_too and each.made.id in holding):
            _record(db, Action.EXEMPT, scope, by, now, note=note, pause_id=each.made.id)
        else:
            continue
        has_lifted = True
    return has_lifted


def check_start_variable(db: Connection, value: bool | None) -> bool:
    """Say whether START_GHA_TASKS has changed. Merely forgetting it must not switch production off."""
    defaults = read(db).defaults
    was_on = bool(defaults) and defaults[-1].action is Action.START_ALL
    if was_on and value is None:
        raise UserError(
            f"This ledger was last run with {START_VARIABLE}=true, and here it is neither true nor false."
            " Set it to true to carry on, or to false to switch off what it had switched on."
        )
    return bool(value) != was_on


def record_start_variable(db: Connection, value: bool | None, now: datetime) -> None:
    """Store the scheduler's START_GHA_TASKS, so that commands run from any shell agree with it."""
    if check_start_variable(db, value):
        _record(db, Action.START_ALL if value else Action.UNDO_START_ALL, "*", START_VARIABLE, now)


def _record(db: Connection, action: Action, scope: str, by: str, now: datetime, **details: Any) -> None:
    change = PauseChange(action=action, scope=scope, made_by=by, made_at=now, **details)
    db.execute(insert(pause_changes), {name: value for name, value in asdict(change).items() if name != "id"})
