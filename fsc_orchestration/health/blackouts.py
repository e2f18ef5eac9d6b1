"""The times when GitHub, or the scheduler itself, was out. What went wrong in one has that one cause."""

from datetime import datetime, timedelta

from msgspec import Struct
from sqlalchemy import Connection

from fsc_orchestration.ledger import incidents
from fsc_orchestration.ledger.incidents import Span

GITHUB, DOWNTIME = "github", "downtime"
DISPATCH_SENSOR, FOLLOW_SENSOR = "sensor dispatch", "sensor follow"
SUBJECTS = (GITHUB, DOWNTIME, DISPATCH_SENSOR, FOLLOW_SENSOR)

CATCHING_UP = timedelta(minutes=2)
_REMEMBERED_FOR = timedelta(days=400)


class Blackouts(Struct, frozen=True):
    spans: tuple[Span, ...] = ()

    def cover(self, instant: datetime) -> bool:
        return any(
            span.began_at <= instant and (span.closed_at is None or instant <= span.closed_at + CATCHING_UP)
            for span in self.spans
        )

    def downtime_told_until(self, now: datetime) -> datetime | None:
        ours = (span for span in self.spans if span.subject in {DOWNTIME, DISPATCH_SENSOR})
        return max((span.closed_at or now for span in ours), default=None)


def read_blackouts(db: Connection, now: datetime) -> Blackouts:
    return Blackouts(tuple(incidents.spans(db, SUBJECTS, now - _REMEMBERED_FOR)))
