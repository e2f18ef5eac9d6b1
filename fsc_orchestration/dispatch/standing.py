"""Sharing what each process has heard from GitHub, so that a limit binds them all and outlasts a restart."""

from msgspec.structs import replace
from sqlalchemy import Connection

from fsc_orchestration.github.session import Session
from fsc_orchestration.github.standing import Standing
from fsc_orchestration.ledger.facts import Fact

STANDING: Fact[Standing] = Fact("github", Standing, Standing())


def share_standing(db: Connection, session: Session) -> Standing:
    stored = STANDING.get(db)
    standing = session.learn(stored)
    if replace(standing, heard_at=stored.heard_at) != stored:
        STANDING.set(db, standing)
    return standing
