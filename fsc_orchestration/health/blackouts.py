"""The times when GitHub, or the scheduler itself, was out. What went wrong in one has that one cause."""

from collections.abc import Container
from datetime import datetime, timedelta

from msgspec import Struct
from sqlalchemy import Connection

from fsc_orchestration.ledger import incidents
from fsc_orchestration.ledger.incidents import Span

GITHUB, PERMISSION, DOWNTIME = "github", "permission", "downtime"
DISPATCH_SENSOR, FOLLOW_SENSOR = "sensor dispatch", "sensor follow"
_TOTAL = (GITHUB, DOWNTIME, DISPATCH_SENSOR, FOLLOW_SENSOR)

# A blackout begins a little before its first sign, and its effects outlast it.
SEEN_WITHIN, CATCHING_UP = timedelta(seconds=30), timedelta(minutes=2)
_REMEMBERED_FOR = timedelta(days=400)


class Blackouts(Struct, frozen=True):
    spans: tuple[Span, ...] = ()

    def cover(self, instant: datetime, subjects: Container[str] = _TOTAL) -> bool:
        return any(
            span.subject in subjects
            and span.began_at - SEEN_WITHIN <= instant <= (span.closed_at or instant) + CATCHING_UP
            for span in self.spans
        )

    def downtime_told_until(self, now: datetime) -> datetime | None:
        ours = (span for span in self.spans if span.subject in {DOWNTIME, DISPATCH_SENSOR})
        return max((span.closed_at or now for span in ours), default=None)


def read_blackouts(db: Connection, now: datetime) -> Blackouts:
    return Blackouts(tuple(incidents.spans(db, (*_TOTAL, PERMISSION), now - _REMEMBERED_FOR)))
