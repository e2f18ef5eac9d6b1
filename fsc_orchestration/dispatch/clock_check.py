"""Making sure of the time before acting on it, whenever the ledger or GitHub casts doubt on the clock."""

from datetime import UTC, datetime, timedelta

from fsc_orchestration.dispatch.planner import MISSED_AFTER
from fsc_orchestration.errors import UserError
from fsc_orchestration.github.client import GitHub
from fsc_orchestration.github.model import GitHubError
from fsc_orchestration.ledger import pauses, stored_schedules
from fsc_orchestration.ledger.database import Ledger
from fsc_orchestration.ledger.rewind import is_ahead, rewind
from fsc_orchestration.times import CLOCKS_MAY_DIFFER_BY, format_duration

_AFTER_ANY_CHANGE = datetime.max.replace(tzinfo=UTC)


class ClockError(UserError):
    """This machine's clock is wrong. Nothing is sent until it is right."""


def check_clock(ledger: Ledger, github: GitHub, now: datetime) -> None:
    """Raise ClockError if the clock is wrong. Once it is right again, mend the ledger."""
    with ledger.read() as db:
        ledger_is_ahead = is_ahead(db, now)
        has_gap = now - (stored_schedules.next_due_at(db) or now) > MISSED_AFTER
    if not (ledger_is_ahead or has_gap or -github.session.skew > CLOCKS_MAY_DIFFER_BY):
        return
    # When GitHub cannot be asked, our own clock is all that there is to go by.
    skew = _ask_github(ledger, github) or timedelta(0)
    if _is_wrong(skew, ledger_is_ahead):
        side = "behind" if skew > timedelta(0) else "ahead of"
        raise ClockError(
            f"This machine's clock is {format_duration(skew)} {side} GitHub's."
            " Correct it. Nothing is sent meanwhile, and work resumes by itself."
        )
    if ledger_is_ahead:
        with ledger.write() as db:
            rewind(db, now)


def is_clock_wrong(ledger: Ledger, skew: timedelta, now: datetime) -> bool:
    """`skew` is how far GitHub's clock is ahead of ours."""
    if abs(skew) <= CLOCKS_MAY_DIFFER_BY:
        return False
    with ledger.read() as db:
        return _is_wrong(skew, is_ahead(db, now))


def _is_wrong(skew: timedelta, ledger_is_ahead: bool) -> bool:
    """A clock that has always been behind only makes us late."""
    return -skew > CLOCKS_MAY_DIFFER_BY or (ledger_is_ahead and skew > CLOCKS_MAY_DIFFER_BY)


def _ask_github(ledger: Ledger, github: GitHub) -> timedelta | None:
    with ledger.read() as db:
        known_pauses, entries = pauses.read(db), stored_schedules.entries(db).values()
    on = (
        e.key
        for e in entries
        if e.schedule.uses_github and known_pauses.position(e.key, _AFTER_ANY_CHANGE).is_on
    )
    try:
        if key := next(on, None):
            github.ping(key.repo)
            return github.session.skew
    except GitHubError:
        pass
    return None
