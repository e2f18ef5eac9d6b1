"""Seeing slots through from a shell, with GitHub credentials of its own or through the running scheduler."""

import time
from collections.abc import Callable, Collection
from datetime import timedelta

import typer

from fsc_orchestration.cli.slot_view import as_line
from fsc_orchestration.config import Config
from fsc_orchestration.dispatch.manual import escort
from fsc_orchestration.errors import UserError
from fsc_orchestration.github.client import connect
from fsc_orchestration.github.credentials import Missing, read_credentials
from fsc_orchestration.ledger import facts, slots
from fsc_orchestration.ledger.database import Ledger
from fsc_orchestration.ledger.records import Slot
from fsc_orchestration.times import utc_now

_QUIET_AFTER = timedelta(minutes=1)


def scheduler_is_up(ledger: Ledger) -> bool:
    with ledger.read() as db:
        worked_at = facts.beat("dispatch").get(db).worked_at
    return worked_at is not None and utc_now() - worked_at < _QUIET_AFTER


def require_github(config: Config, ledger: Ledger) -> None:
    credentials = read_credentials(config)
    if isinstance(credentials, Missing) and not scheduler_is_up(ledger):
        raise UserError(f"{credentials.why} Or start the scheduler, which would then do this for you.")


def attend(
    config: Config, ledger: Ledger, ids: Collection[int], *, until: Callable[[Slot], bool]
) -> list[Slot]:
    """Report each slot's progress until all meet `until`, and return them as they then stand."""
    if not isinstance(read_credentials(config), Missing):
        for slot in escort(ledger, connect(config), config.github, ids, until=until):
            if not until(slot):
                typer.echo(as_line(slot), err=True)
    while True:
        with ledger.read() as db:
            current = slots.by_ids(db, ids)
        if all(map(until, current)):
            return current
        require_github(config, ledger)
        time.sleep(1)
