"""Sharing what each process has heard from GitHub, so that a limit binds them all and outlasts a restart."""

from typing import TYPE_CHECKING

from msgspec.structs import replace
from sqlalchemy import Connection

from fsc_orchestration.github.standing import Standing
from fsc_orchestration.ledger.facts import Fact

if TYPE_CHECKING:  # Reading commands use STANDING, and must not load PyGithub.
    from fsc_orchestration.github.session import Session

STANDING: Fact[Standing] = Fact("github", Standing, Standing())


def share_standing(db: Connection, session: "Session") -> Standing:
    stored = STANDING.get(db)
    standing = session.learn(stored)
    if replace(standing, heard_at=stored.heard_at) != stored:
        STANDING.set(db, standing)
    return standing
