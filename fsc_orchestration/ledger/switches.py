"""Pauses and resumes: a log of flips, from which any switch's position at any time follows."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from fnmatch import fnmatchcase

from msgspec import Struct
from msgspec.structs import asdict
from sqlalchemy import Connection, func, insert, select

from fsc_orchestration.ledger.tables import flips
from fsc_orchestration.schedules.model import Key
from fsc_orchestration.times import format_instant

START_VARIABLE = "START_GHA_TASKS"
_LAST_FLIP = select(func.max(flips.c.id))
_ALL = select(*(column for column in flips.c if column.name != "id")).order_by(flips.c.id)


class Flip(Struct, frozen=True, kw_only=True):
    scope: str | None
    """A glob over owner/repo/workflow, which also covers rows added later. None: the starting position."""
    is_on: bool
    made_by: str
    made_at: datetime
    note: str = ""
    until: datetime | None = None

    def __str__(self) -> str:
        if self.scope is None:
            return "On from the start." if self.is_on else f"Off, because {START_VARIABLE} is not true."
        verb = "Resumed" if self.is_on else "Paused"
        end = f" until {format_instant(self.until)}" if self.until else ""
        note = f": {self.note}" if self.note else "."
        return f"{verb} by {self.made_by} at {format_instant(self.made_at)}{end}{note}"


class Switchboard:
    def __init__(self, log: Iterable[Flip]) -> None:
        self._starts: list[Flip] = []
        self._exact: dict[str, list[tuple[int, Flip]]] = defaultdict(list)
        self._globs: dict[str, list[tuple[int, Flip]]] = defaultdict(list)
        for order, flip in enumerate(log):
            if flip.scope is None:
                self._starts.append(flip)
            else:
                is_glob = any(character in flip.scope for character in "*?[")
                (self._globs if is_glob else self._exact)[flip.scope].append((order, flip))

    def position(self, key: Key, at: datetime) -> Flip:
        """Give the flip that holds at `at`: the latest that has not run out."""
        name = str(key)
        matching: list[tuple[int, Flip]] = [*self._exact.get(name, ())]
        for scope, made in self._globs.items():
            if fnmatchcase(name, scope):
                matching += made
        ran_out = set()
        for _, flip in sorted(matching, reverse=True):
            if flip.made_at > at:
                continue
            if flip.until and flip.until <= at:
                # Giving a pause an end replaces it. Other people's pauses, of other scopes, still stand.
                ran_out.add(flip.scope)
            elif flip.is_on or flip.scope not in ran_out:
                return flip
        return self.start(at)

    def start(self, at: datetime) -> Flip:
        never_started = Flip(scope=None, is_on=False, made_by=START_VARIABLE, made_at=at)
        return next((flip for flip in reversed(self._starts) if flip.made_at <= at), never_started)


def switchboard(db: Connection) -> Switchboard:
    return Switchboard(Flip(**row) for row in db.execute(_ALL).mappings())


def last_flip(db: Connection) -> int | None:
    last: int | None = db.scalar(_LAST_FLIP)
    return last


def record(db: Connection, flip: Flip) -> None:
    db.execute(insert(flips), asdict(flip))


def record_start(db: Connection, *, is_on: bool, now: datetime) -> None:
    """Keep the scheduler's starting position, so that commands run from any shell agree with it."""
    if switchboard(db).start(now).is_on != is_on:
        record(db, Flip(scope=None, is_on=is_on, made_by=START_VARIABLE, made_at=now))
