"""Noticing that the scheduler itself was down. It is kept in the ledger, since our process often restarts."""

from datetime import datetime, timedelta

from msgspec import Struct
from sqlalchemy import Connection

from fsc_orchestration.dispatch.planning import MISSED_AFTER
from fsc_orchestration.github.standing import LONG_AGO
from fsc_orchestration.health.blackouts import DOWNTIME
from fsc_orchestration.health.findings import Finding
from fsc_orchestration.health.survey import Survey
from fsc_orchestration.health.tallies import missed_since
from fsc_orchestration.ledger import catalog
from fsc_orchestration.ledger.facts import Fact
from fsc_orchestration.ledger.outbox import Event
from fsc_orchestration.text import count_of
from fsc_orchestration.times import format_instant

_NOTED_EVERY, _ASLEEP_AFTER = timedelta(seconds=30), timedelta(seconds=100)


class Vigil(Struct, frozen=True):
    awake_since: datetime = LONG_AGO
    noted_at: datetime = LONG_AGO
    revision: int = 0
    """Missed slots up to this revision have already been reported."""


VIGIL: Fact[Vigil] = Fact("vigil", Vigil, Vigil())


def keep_vigil(db: Connection, last: Vigil, survey: Survey, now: datetime) -> tuple[Vigil, Finding | None]:
    """Give the updated record of our uptime, and a notice if slots were missed since the last one."""
    awake_since = now if abs(now - last.noted_at) > _ASLEEP_AFTER else last.awake_since
    revision, missed = last.revision, None
    # Long downtime is recorded in pieces. Waiting for the last of them makes it one message.
    if survey.revision > revision and now - (catalog.next_due_at(db) or now) <= MISSED_AFTER:
        missed = missed_since(db, revision, survey.blackouts.downtime_told_until(now) or LONG_AGO)
        revision = survey.revision
    if missed is None:
        return (Vigil(awake_since, now, revision) if abs(now - last.noted_at) >= _NOTED_EVERY else last), None
    return Vigil(awake_since, now, revision), Finding(
        subject=DOWNTIME,
        kind=Event.NOTICE,
        since=missed.first_due_at,
        title=f"The scheduler was down, and missed {count_of(missed.slots, 'slot')}",
        detail=f"They belong to {count_of(missed.schedules, 'schedule')}, and the first was due at"
        f" {format_instant(missed.first_due_at)}. The scheduler is back, and runs each schedule's newest"
        " missed slot, unless that is past its max_late. `fsc history` lists them.",
    )
