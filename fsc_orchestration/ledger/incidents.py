"""Incidents: each is one thing that is wrong, from when it begins until it recovers."""

import hashlib
from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict
from sqlalchemy import Connection, bindparam, delete, insert, select, union_all, update

from fsc_orchestration.ledger.schema import incidents

_OPEN = select(incidents).where(incidents.c.closed_at.is_(None))
_CLOSED_SINCE = select(incidents).where(incidents.c.closed_at >= bindparam("start"))
_SPANS = select(incidents.c.subject, incidents.c.began_at, incidents.c.closed_at).where(
    incidents.c.subject.in_(bindparam("subjects"))
)
# Two halves, so that each is one range of the index.
_RECENT_SPANS = union_all(
    _SPANS.where(incidents.c.closed_at.is_(None)), _SPANS.where(incidents.c.closed_at > bindparam("since"))
)


class Incident(Struct, frozen=True, kw_only=True):
    id: int = 0
    subject: str
    """What it is about. A subject has one open incident at most."""
    kind: str
    repo: str | None = None
    workflow: str | None = None
    route: str
    """The name of the variable that holds its alert URLs."""
    title: str
    detail: str
    began_at: datetime
    opened_at: datetime
    """When we noticed it."""
    notified_at: datetime | None = None
    """When it was last put in the outbox. None: it may yet pass by itself, or wait for its details."""
    closed_at: datetime | None = None

    @property
    def name(self) -> str:
        """The key that all of its alerts carry, and that a pager opens and closes it under."""
        digest = hashlib.sha256(f"{self.subject} {self.opened_at.timestamp()}".encode()).hexdigest()
        return f"fsc-{digest[:24]}"


class Span(Struct, frozen=True):
    subject: str
    began_at: datetime
    closed_at: datetime | None


def still_open(db: Connection) -> list[Incident]:
    found = [Incident(**row) for row in db.execute(_OPEN).mappings()]
    return sorted(found, key=lambda incident: incident.id)


def closed_since(db: Connection, start: datetime) -> list[Incident]:
    return [Incident(**row) for row in db.execute(_CLOSED_SINCE, {"start": start}).mappings()]


def spans(db: Connection, subjects: Collection[str], since: datetime) -> list[Span]:
    """When these subjects had an incident that is open, or that closed after `since`."""
    rows: Sequence[Any] = db.execute(_RECENT_SPANS, {"subjects": list(subjects), "since": since}).all()
    return [Span(*row) for row in rows]


def save(db: Connection, incident: Incident) -> None:
    """Record a new incident, or the new state of a known one."""
    values = asdict(incident)
    if known := values.pop("id"):
        db.execute(update(incidents).where(incidents.c.id == known), values)
    else:
        db.execute(insert(incidents), values)


def forget(db: Connection, incident: Incident) -> None:
    db.execute(delete(incidents).where(incidents.c.id == incident.id))
