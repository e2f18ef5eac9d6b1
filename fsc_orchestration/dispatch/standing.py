"""Sharing what each process has heard from GitHub, so that a limit binds them all and outlasts a restart."""

from datetime import datetime, timedelta
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace
from sqlalchemy import Connection

from fsc_orchestration.github.standing import ApiStatus
from fsc_orchestration.ledger.facts import Fact

if TYPE_CHECKING:  # Commands that only read the ledger must not load PyGithub.
    from fsc_orchestration.github.session import Session

_SAVE_AT_LEAST_EVERY = timedelta(seconds=30)


class Denial(Struct, frozen=True):
    since: datetime
    message: str


_STATUSES: Fact[dict[str, ApiStatus]] = Fact("api status", dict[str, ApiStatus], {})
_DENIALS: Fact[dict[str, Denial]] = Fact("denials", dict[str, Denial], {})


def read_api_statuses(db: Connection) -> dict[str, ApiStatus]:
    """By the name of the credential."""
    return _STATUSES.get(db)


def save_api_status(db: Connection, credential: str, status: ApiStatus) -> None:
    _STATUSES.set(db, _STATUSES.get(db) | {credential: status})


def share_api_statuses(db: Connection, session: "Session") -> dict[str, ApiStatus]:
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
    return _DENIALS.get(db)


def note_denial(db: Connection, repo: str, message: str, now: datetime) -> None:
    known = _DENIALS.get(db)
    denial = Denial(known[repo].since if repo in known else now, message)
    if known.get(repo) != denial:
        _DENIALS.set(db, known | {repo: denial})


def clear_denial(db: Connection, repo: str) -> None:
    if repo in (known := _DENIALS.get(db)):
        _DENIALS.set(db, {other: denial for other, denial in known.items() if other != repo})
