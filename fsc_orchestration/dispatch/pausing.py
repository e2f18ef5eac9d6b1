"""Pausing and resuming by name, and saying what came of it. The commands and the board both do it here."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta

from msgspec import Struct
from sqlalchemy import Connection

from fsc_orchestration.errors import UserError
from fsc_orchestration.ledger import pauses, stored_schedules
from fsc_orchestration.ledger.pauses import Pause, Pauses, Switch
from fsc_orchestration.ledger.stored_schedules import StoredSchedule
from fsc_orchestration.schedules.model import Key
from fsc_orchestration.schedules.names import select
from fsc_orchestration.text import listed, without_terminal_codes
from fsc_orchestration.times import format_instant

_LONGEST_NOTE = 1_000


class Paused(Struct, frozen=True):
    keys: list[Key]
    begins_at: datetime
    lines: list[str]


def pause(
    db: Connection,
    names: Sequence[str],
    *,
    by: str,
    now: datetime,
    note: str = "",
    span: timedelta | None = None,
    begins_at: datetime | None = None,
    catches_up: bool = False,
) -> Paused:
    if span == timedelta(0):
        raise UserError("A pause of no length would do nothing. Leave the length out to pause until resumed.")
    note, (starts_at, until) = _checked(note), pauses.window(begins_at, span, now)
    scopes, keys = select(names, _pausable(db, stored_schedules.entries(db), now))
    replaced = []
    for scope in scopes:
        replaced += pauses.pause(
            db, scope, by=by, now=now, note=note, until=until, starts_at=starts_at, catches_up=catches_up
        )
    end = f" until {format_instant(until)}" if until else ""
    lines = [f"Paused {_named(keys)}{end}."]
    if starts_at:
        lines = [f"Will pause {_named(keys)} from {format_instant(starts_at)}{end}. A resume calls it off."]
    if catches_up:
        lines.append("When it ends, each row's newest paused slot runs.")
    lines += [f"That replaces your own earlier pause. {earlier.switch}" for earlier in replaced]
    if until:
        lines += _still_paused(pauses.read(db), keys, until, "Stays paused after that")
    return Paused(keys, starts_at or now, lines)


def resume(
    db: Connection,
    names: Sequence[str],
    *,
    by: str,
    now: datetime,
    note: str = "",
    narrower_too: bool = False,
    to_end_all: str,
) -> list[str]:
    """`to_end_all` tells the person how to ask for `narrower_too`."""
    note, before, entries = _checked(note), pauses.read(db), stored_schedules.entries(db)
    # A pause may outlive the rows that it was made for.
    scopes = [each.made.scope for each in (*before.live(now), *before.planned(now))]
    exact = {Key(*scope.rsplit("/", 1)) for scope in scopes if pauses.is_name(scope)}
    scopes, keys = select(names, _pausable(db, entries, now) | exact)
    for scope in scopes:
        own = [key for key in keys if pauses.covers(scope, pauses.scope_of(key))]
        pauses.resume(db, scope, own, by=by, now=now, note=note, narrower_too=narrower_too)
    after = pauses.read(db)
    lines = list(_describe_changes(before, after, keys, now))
    if held := _still_paused(after, keys, now, "Still paused"):
        lines += [*held, f"Resume those by the name that they were paused with, or {to_end_all}."]
    if never := [key for key in keys if not after.is_started(key, now)]:
        how = "A resume that ends no pause starts them."
        lines.append(f"Never started, and so still off: {_named(never)}. {how}")
    disabled = (key for key in keys if key in entries and not entries[key].schedule.enabled)
    return [*lines, *(f"{key} stays off: its row has enabled=false." for key in disabled)]


def _describe_changes(before: Pauses, after: Pauses, keys: Sequence[Key], now: datetime) -> Iterator[str]:
    on = [key for key in keys if after.position(key, now).is_on and not before.position(key, now).is_on]
    if resumed := [key for key in on if before.is_started(key, now)]:
        yield f"Resumed {_named(resumed)}."
    if started := [key for key in on if not before.is_started(key, now)]:
        yield f"Started {_named(started)} for the first time."
    were_coming = _by_pause(keys, lambda key: before.planned(now, key))
    coming = _by_pause(keys, lambda key: after.planned(now, key))
    called_off = {switch: names for switch, names in were_coming.items() if switch not in coming}
    yield from (f"Called off for {listed(names)}: {switch}" for switch, names in called_off.items())
    yield from (f"Still planned for {listed(names)}: {switch}" for switch, names in coming.items())
    if not on and not called_off:
        yield "Nothing was switched on."


def _still_paused(known: Pauses, keys: Sequence[Key], at: datetime, heading: str) -> list[str]:
    held = _by_pause(keys, lambda key: known.holding(key, at))
    return [f"{heading}: {listed(names)}. {switch}" for switch, names in held.items()]


def _by_pause(keys: Sequence[Key], pauses_of: Callable[[Key], list[Pause]]) -> dict[Switch, list[str]]:
    names = defaultdict(list)
    for key in keys:
        for each in pauses_of(key):
            names[each.switch].append(str(key))
    return names


def _pausable(db: Connection, entries: Mapping[Key, StoredSchedule], now: datetime) -> set[Key]:
    """Rows that were removed a short while ago may yet come back."""
    return {*entries, *(row.key for row in stored_schedules.removed(db, now))}


def _named(keys: Sequence[Key]) -> str:
    return str(keys[0]) if len(keys) == 1 else f"{len(keys):,} schedules"


def _checked(note: str) -> str:
    if len(note) > _LONGEST_NOTE:
        raise UserError(f"The note is longer than {_LONGEST_NOTE:,} characters. Shorten it.")
    return without_terminal_codes(" ".join(note.split()))
