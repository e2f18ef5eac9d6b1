"""The conditions that a schedule can be in, and the outages that many schedules share."""

from collections.abc import Collection, Container
from datetime import datetime, timedelta
from enum import StrEnum

from msgspec import Struct
from msgspec.structs import replace
from sqlalchemy import Connection

from fsc_orchestration.github.rate_limit import owner_scope
from fsc_orchestration.ledger import incidents
from fsc_orchestration.ledger.incidents import Span
from fsc_orchestration.ledger.model import Diagnosis, Slot
from fsc_orchestration.text import listed, shorten

GITHUB, PERMISSION, DOWNTIME = "github", "permission", "downtime"
ACCESS, BILLING = "access", "billing"
DISPATCH_SENSOR, FOLLOW_SENSOR = "sensor dispatch", "sensor follow"
_TOTAL = (GITHUB, ACCESS, DOWNTIME, DISPATCH_SENSOR, FOLLOW_SENSOR)
_BY_OWNER = (GITHUB, ACCESS, PERMISSION, BILLING)

# An outage begins a little before its first sign, and its effects outlast it.
SEEN_WITHIN, CATCHING_UP = timedelta(seconds=30), timedelta(minutes=2)
_REMEMBERED_FOR = timedelta(days=400)
_LONGEST_ERROR, _LONGEST_NAME = 500, 100


class Condition(StrEnum):
    """Worst first."""

    DISABLED_ON_GITHUB = "disabled on GitHub"
    FAILED = "failed"
    CANCELLED = "cancelled"
    REFUSED = "refused"
    MISSED = "missed"
    LOST = "lost"
    FLAPPING = "flapping"
    OVERDUE = "past its timeout"
    STUCK = "stuck in the queue"
    HELD_UP = "held up"
    UPSTREAM_MISSING = "waiting for upstream"
    SKIPPED = "keeps being skipped"

    PAUSED = "paused"
    OFF = "off"
    DISABLED = "disabled"
    NEW = "new"
    OK = "ok"


RANK: dict[str, int] = {condition: rank for rank, condition in enumerate(Condition)}

RESULTS = frozenset(
    {Condition.FAILED, Condition.CANCELLED, Condition.REFUSED, Condition.MISSED, Condition.LOST}
)
"""The conditions that come from how a slot ended. They last until a later run succeeds."""

SYMPTOMS = frozenset(
    {Condition.OVERDUE, Condition.STUCK, Condition.HELD_UP, Condition.UPSTREAM_MISSING, Condition.SKIPPED}
)
"""The conditions that stale data can fake, so they send no alert while GitHub is unreachable."""


class Finding(Struct, frozen=True, kw_only=True):
    """Something that is wrong now. If it lasts it becomes an incident, which its subject identifies."""

    subject: str = ""
    """A schedule's checks leave this and the title to be filled in when alerts are worded."""
    kind: str
    """A Condition, for a schedule."""
    since: datetime
    title: str = ""
    detail: str = ""
    repo: str | None = None
    workflow: str | None = None
    work: str | None = None
    """Which row is affected, if it is about one."""
    slot: Slot | None = None
    failures: int = 1
    """What `alert_after` is compared with: how many came in a row or, when flapping, how many lately."""
    owner: str | None = None
    should_alert: bool = True
    """False: it opens no incident and sends no reminder, but keeps an open one from recovering.

    That is so when it comes from a wider problem, such as an outage, which has its own incident.
    """
    patience: timedelta = timedelta(0)
    """How long it must last before an alert is sent."""
    undiagnosed_since: datetime | None = None
    """When the failed run ended, while its log has yet to be read."""


def scoped(subject: str, owner: str) -> str:
    """The subject of an incident that strikes only one owner's repos, or a repo with a token of its own."""
    return f"{subject} {owner}"


def _scopes(repo: str) -> tuple[str, str]:
    return owner_scope(repo), repo.lower()


class Outages(Struct, frozen=True):
    spans: tuple[Span, ...] = ()

    def of(self, repo: str) -> Outages:
        """As they bear on one repo: its own and its owner's count like those of the whole fleet."""
        own = {scoped(subject, scope): subject for subject in _BY_OWNER for scope in _scopes(repo)}
        return Outages(
            tuple(replace(s, subject=own[s.subject]) if s.subject in own else s for s in self.spans)
        )

    def cover(self, instant: datetime, subjects: Container[str] = _TOTAL) -> bool:
        return any(
            span.subject in subjects
            and span.began_at - SEEN_WITHIN <= instant <= (span.closed_at or instant) + CATCHING_UP
            for span in self.spans
        )

    def downtime_notified_until(self, now: datetime) -> datetime | None:
        ours = (span for span in self.spans if span.subject in {DOWNTIME, DISPATCH_SENSOR})
        return max((span.closed_at or now for span in ours), default=None)


def read_outages(db: Connection, repos: Collection[str], now: datetime) -> Outages:
    owners = {scope for repo in repos for scope in _scopes(repo)}
    subjects = {*_TOTAL, *_BY_OWNER, *(scoped(subject, owner) for subject in _BY_OWNER for owner in owners)}
    return Outages(tuple(incidents.spans(db, subjects, now - _REMEMBERED_FOR)))


def diagnosis_lines(diagnosis: Diagnosis) -> list[str]:
    parts = {
        "Job": shorten(diagnosis.job or "", _LONGEST_NAME),
        "Step": shorten(diagnosis.step or "", _LONGEST_NAME),
        "Failed in dbt": listed(diagnosis.failed),
        # For a job that never started, the slot's reason has said it.
        "Error": "" if diagnosis.never_started else shorten(diagnosis.error or "", _LONGEST_ERROR),
        "Not built": listed(diagnosis.stale),
        "Read by": listed(diagnosis.readers),
    }
    return [f"{label}: {text}" for label, text in parts.items() if text]
