"""When GitHub or the scheduler was down. Slots that went wrong then send no alerts of their own."""

from collections.abc import Collection, Container
from datetime import datetime, timedelta

from msgspec import Struct
from msgspec.structs import replace
from sqlalchemy import Connection

from fsc_orchestration.github.standing import owner_scope
from fsc_orchestration.ledger import incidents
from fsc_orchestration.ledger.incidents import Span

GITHUB, PERMISSION, DOWNTIME = "github", "permission", "downtime"
ACCESS, BILLING = "access", "billing"
DISPATCH_SENSOR, FOLLOW_SENSOR = "sensor dispatch", "sensor follow"
_TOTAL = (GITHUB, ACCESS, DOWNTIME, DISPATCH_SENSOR, FOLLOW_SENSOR)
_BY_OWNER = (GITHUB, ACCESS, PERMISSION, BILLING)

# A blackout begins a little before its first sign, and its effects outlast it.
SEEN_WITHIN, CATCHING_UP = timedelta(seconds=30), timedelta(minutes=2)
_REMEMBERED_FOR = timedelta(days=400)


def scoped(subject: str, owner: str) -> str:
    """The subject of an incident that strikes only one owner's repos."""
    return f"{subject} {owner}"


class Blackouts(Struct, frozen=True):
    spans: tuple[Span, ...] = ()

    def of(self, repo: str) -> "Blackouts":
        """As they bear on one repo: its owner's count like those of the whole fleet."""
        own = {scoped(subject, owner_scope(repo)): subject for subject in _BY_OWNER}
        return Blackouts(
            tuple(replace(s, subject=own[s.subject]) if s.subject in own else s for s in self.spans)
        )

    def cover(self, instant: datetime, subjects: Container[str] = _TOTAL) -> bool:
        return any(
            span.subject in subjects
            and span.began_at - SEEN_WITHIN <= instant <= (span.closed_at or instant) + CATCHING_UP
            for span in self.spans
        )

    def downtime_told_until(self, now: datetime) -> datetime | None:
        ours = (span for span in self.spans if span.subject in {DOWNTIME, DISPATCH_SENSOR})
        return max((span.closed_at or now for span in ours), default=None)


def read_blackouts(db: Connection, repos: Collection[str], now: datetime) -> Blackouts:
    owners = set(map(owner_scope, repos))
    subjects = {*_TOTAL, *_BY_OWNER, *(scoped(subject, owner) for subject in _BY_OWNER for owner in owners)}
    return Blackouts(tuple(incidents.spans(db, subjects, now - _REMEMBERED_FOR)))
