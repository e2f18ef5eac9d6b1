"""Alerts that some sink has yet to receive. One leaves only after every sink of its route has taken it."""

from collections.abc import Collection
from datetime import datetime
from enum import StrEnum
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict
from sqlalchemy import Connection, delete, func, insert, select, update

from fsc_orchestration.ledger.tables import outbox

_ALL = select(outbox).order_by(outbox.c.id)
_BACKLOG = select(func.count(), func.min(outbox.c.created_at))


class Event(StrEnum):
    OPENED = "opened"
    REMINDER = "reminder"
    RECOVERED = "recovered"
    NOTICE = "notice"
    """Told once, with no reminder and no recovery."""
    LAPSED = "lapsed"
    """A notice no longer applies. Only a sink that keeps incidents of its own needs to hear that."""


class Alert(Struct, frozen=True, kw_only=True):
    id: int = 0
    route: str
    event: Event
    incident: str
    """Names the incident in all of its alerts, and in PagerDuty."""
    title: str
    body: str
    created_at: datetime
    sent_to: frozenset[str] = frozenset()
    """The fingerprints of the sinks that have it."""


class Backlog(Struct, frozen=True):
    count: int
    oldest: datetime | None


def add(db: Connection, alert: Alert) -> None:
    values = asdict(alert) | {"sent_to": ""}
    del values["id"]
    db.execute(insert(outbox), values)


def waiting(db: Connection) -> list[Alert]:
    """Oldest first."""
    return [
        Alert(**{**row, "event": Event(row["event"]), "sent_to": frozenset(row["sent_to"].split())})
        for row in db.execute(_ALL).mappings()
    ]


def backlog(db: Connection) -> Backlog:
    row: Any = db.execute(_BACKLOG).one()
    return Backlog(*row)


def mark_sent(db: Connection, ids: Collection[int], sink: str) -> None:
    db.execute(update(outbox).where(outbox.c.id.in_(ids)).values(sent_to=outbox.c.sent_to + f" {sink}"))


def remove(db: Connection, ids: Collection[int]) -> None:
    db.execute(delete(outbox).where(outbox.c.id.in_(ids)))
