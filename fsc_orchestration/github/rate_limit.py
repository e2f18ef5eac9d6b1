"""Each credential's rate limit and API status, shared through the ledger so that they bind every process."""

from datetime import datetime, timedelta
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import asdict, replace
from sqlalchemy import Connection, delete, select

from fsc_orchestration.github.model import Reply
from fsc_orchestration.ledger.schema import api_statuses, denials
from fsc_orchestration.ledger.system_state import upsert
from fsc_orchestration.times import LONG_AGO

SERIAL_FOR = timedelta(minutes=2)
# Below this share of the hourly budget, only dispatches and what settles them are sent.
RESERVE = 0.1
_CLOCKS_DIFFER_BY = timedelta(minutes=1)
# Even an idle repo is polled every five minutes. A longer silence may hide an outage.
_LONGEST_SILENCE = timedelta(minutes=6)

DEFAULT_CREDENTIAL = "default"
"""The token, or the App itself. An installation is named as in "acme/*", another token by its variable."""

if TYPE_CHECKING:  # Commands that only read the ledger must not load PyGithub.
    from fsc_orchestration.github.session import Session

_SAVE_AT_LEAST_EVERY = timedelta(seconds=30)
_STATUSES, _DENIALS = select(api_statuses), select(denials)


def owner_scope(repo: str) -> str:
    return f"{repo.partition('/')[0].lower()}/*"


class ApiStatus(Struct, frozen=True, kw_only=True):
    heard_at: datetime = LONG_AGO
    blocked_until: datetime = LONG_AGO
    serial_until: datetime = LONG_AGO
    strikes: int = 0
    remaining: int | None = None
    limit: int | None = None
    resets_at: datetime = LONG_AGO
    working_since: datetime | None = None
    failing_since: datetime | None = None
    failure: str | None = None
    rejected: bool = False
    """The failure is that GitHub rejects our credentials."""

    def share_left(self, now: datetime) -> float:
        known = self.remaining is not None and self.limit and now < self.resets_at
        return (self.remaining or 0) / (self.limit or 1) if known else 1.0

    def can_spare(self, share: float, now: datetime) -> bool:
        """Whether there is room for requests that can wait: no recent limit, and this share of the budget."""
        return now >= self.serial_until and self.share_left(now) >= share

    def merged(self, other: ApiStatus) -> ApiStatus:
        """Combine with what another process has heard. A limit that either met binds both."""
        return replace(
            max(self, other, key=lambda status: status.heard_at),
            blocked_until=max(self.blocked_until, other.blocked_until),
            serial_until=max(self.serial_until, other.serial_until),
        )

    def rewound(self, now: datetime) -> ApiStatus:
        """Move back what was heard while a clock was ahead, so that a wait is no longer than GitHub asked."""
        if (ahead := self.heard_at - now) <= _CLOCKS_DIFFER_BY:
            return self
        return replace(
            self, **{name: at - ahead for name, at in asdict(self).items() if isinstance(at, datetime)}
        )

    def after_failure(self, message: str, now: datetime, *, rejected: bool = False) -> ApiStatus:
        since = self.failing_since or now
        return replace(
            self, heard_at=now, working_since=None, failing_since=since, failure=message, rejected=rejected
        )

    def after_reply(self, reply: Reply, now: datetime) -> ApiStatus:
        if reply.status == 401 or reply.status >= 500:
            return self.after_failure(reply.message, now, rejected=reply.status == 401)
        since = self.working_since if now - self.heard_at <= _LONGEST_SILENCE else None
        heard = replace(
            self,
            heard_at=now,
            working_since=since or now,
            failing_since=None,
            failure=None,
            rejected=False,
        )
        remaining, limit, reset = (
            _number(reply, f"x-ratelimit-{n}") for n in ("remaining", "limit", "reset")
        )
        if reset is not None:
            # Measured on GitHub's clock, in case ours is off.
            wait = timedelta(seconds=reset - (reply.date or now).timestamp())
            heard = replace(heard, remaining=remaining, limit=limit, resets_at=now + wait)
        if not is_rate_limit(reply):
            return heard
        # Requests that were in flight together meet one limit, and count as one strike.
        strikes = self.strikes + (now >= self.blocked_until) if now < self.serial_until else 1
        if (seconds := _number(reply, "retry-after")) is not None:
            until = now + timedelta(seconds=seconds)
        elif remaining == 0 and heard.resets_at > now:
            until = heard.resets_at
        else:
            until = now + timedelta(minutes=2 ** min(strikes - 1, 4))
        until = max(until, self.blocked_until, now + timedelta(seconds=1))
        return replace(heard, blocked_until=until, serial_until=until + SERIAL_FOR, strikes=strikes)


def is_rate_limit(reply: Reply) -> bool:
    if reply.status != 403:
        return reply.status == 429
    by_header = "retry-after" in reply.headers or _number(reply, "x-ratelimit-remaining") == 0
    return by_header or any(hint in reply.text.lower() for hint in ("rate limit", "abuse"))


def _number(reply: Reply, header: str) -> int | None:
    value = reply.headers.get(header, "")
    return int(value) if value.isdecimal() else None


class Denial(Struct, frozen=True):
    since: datetime
    message: str


def read_api_statuses(db: Connection) -> dict[str, ApiStatus]:
    """By the name of the credential."""
    fields = ApiStatus.__struct_fields__
    rows = db.execute(_STATUSES).mappings()
    return {row["credential"]: ApiStatus(**{name: row[name] for name in fields}) for row in rows}


def save_api_status(db: Connection, credential: str, status: ApiStatus) -> None:
    upsert(db, api_statuses, credential=credential, **asdict(status))


def share_api_statuses(db: Connection, session: Session) -> dict[str, ApiStatus]:
    """Merge the ledger's statuses with the session's, in both directions."""
    stored = read_api_statuses(db)
    merged = session.learn(stored)
    for credential, status in merged.items():
        old = stored.get(credential, ApiStatus())
        is_same = replace(status, heard_at=old.heard_at) == old
        if not is_same or abs(status.heard_at - old.heard_at) >= _SAVE_AT_LEAST_EVERY:
            save_api_status(db, credential, status)
    return merged


def read_denials(db: Connection) -> dict[str, Denial]:
    """The repos whose runs GitHub forbids us to read."""
    return {row.repo: Denial(row.since, row.message) for row in db.execute(_DENIALS)}


def note_denial(db: Connection, repo: str, message: str, now: datetime) -> None:
    known = read_denials(db)
    denial = Denial(known[repo].since if repo in known else now, message)
    if known.get(repo) != denial:
        upsert(db, denials, repo=repo, **asdict(denial))


def clear_denial(db: Connection, repo: str) -> None:
    db.execute(delete(denials).where(denials.c.repo == repo))
