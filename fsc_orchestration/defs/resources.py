"""What a code server keeps between ticks: its settings, the ledger and warm connections."""

from functools import cache

from fsc_orchestration.config import Config, current_config
from fsc_orchestration.dispatch.csv_sync import with_stored_spelling
from fsc_orchestration.github.client import GitHub, connect
from fsc_orchestration.ledger.database import Ledger, open_ledger

OURS = "fsc/managed"
"""Tags every job of ours, so that health and pruning never touch a team's other runs."""


@cache
def settings() -> Config:
    """The settings as written. `config` opens the ledger, to spell repos as they are stored there."""
    return current_config()


@cache
def config() -> Config:
    return with_stored_spelling(ledger(), settings())


@cache
def ledger() -> Ledger:
    return open_ledger(settings(), takes_over=True)


@cache
def github() -> GitHub:
    return connect(config())
