"""The running service, as a command reaches it: through its ledger."""

from datetime import datetime

from fsc_orchestration.config import Config, current_config
from fsc_orchestration.dispatch.csv_sync import with_stored_spelling
from fsc_orchestration.health.system_checks import scheduler_is_up
from fsc_orchestration.ledger import system_state
from fsc_orchestration.ledger.address import follow_address
from fsc_orchestration.ledger.database import Ledger, open_ledger
from fsc_orchestration.times import utc_now


def open_service() -> tuple[Config, Ledger]:
    config = follow_address(current_config())
    ledger = open_ledger(config)
    return with_stored_spelling(ledger, config), ledger


def is_up(ledger: Ledger) -> bool:
    with ledger.read() as db:
        return scheduler_is_up(db, utc_now())


def last_heard(ledger: Ledger) -> datetime | None:
    """When a scheduler last dispatched from this ledger. None: none ever has."""
    with ledger.read() as db:
        return system_state.heartbeats(db)["dispatch"].worked_at
