"""Alerts that some sink has yet to receive. One leaves only after every sink of its route has taken it."""

from collections.abc import Collection
from datetime import datetime
from enum import StrEnum
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict
from sqlalchemy import Connection, delete, func, insert, select, update

from fsc_orchestration.ledger import incidents
from fsc_orchestration.ledger.schema import outbox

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
    """Names the incident in all of its alerts, and in a pager."""
    title: str
    body: str
    created_at: datetime
    sent_to: frozenset[str] = frozenset()
    """The fingerprints of the sinks that have it."""
    subject: str = ""
    """Its incident's subject, filled in by `waiting`. A relapse is a new incident with the same one."""


class Backlog(Struct, frozen=True):
    count: int
    oldest: datetime | None


def add(db: Connection, alert: Alert) -> None:
    values = asdict(alert) | {"sent_to": ""}
    del values["id"], values["subject"]
    db.execute(insert(outbox), values)


def waiting(db: Connection) -> list[Alert]:
    """Oldest first."""
    rows = db.execute(_ALL).mappings().all()
    if not rows:
        return []
    oldest = min(row["created_at"] for row in rows)
    subjects = {
        each.name: each.subject for each in incidents.still_open(db) + incidents.closed_since(db, oldest)
    }
    return [
        Alert(
            **{**row, "event": Event(row["event"]), "sent_to": frozenset(row["sent_to"].split())},
            subject=subjects.get(row["incident"], row["incident"]),
        )
        for row in rows
    ]


def backlog(db: Connection) -> Backlog:
    row: Any = db.execute(_BACKLOG).one()
    return Backlog(*row)


def mark_sent(db: Connection, ids: Collection[int], sink: str) -> dict[int, frozenset[str]]:
    """Record that a sink took these alerts, and give the sinks that now have each."""
    marking = update(outbox).where(outbox.c.id.in_(ids)).values(sent_to=outbox.c.sent_to + f" {sink}")
    marked = db.execute(marking.returning(outbox.c.id, outbox.c.sent_to))
    return {row.id: frozenset(row.sent_to.split()) for row in marked}


def remove(db: Connection, ids: Collection[int]) -> None:
    db.execute(delete(outbox).where(outbox.c.id.in_(ids)))
