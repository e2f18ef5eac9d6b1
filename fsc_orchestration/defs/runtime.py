"""What a code server keeps between ticks: its settings, the ledger and warm connections to GitHub."""

from functools import cache

from fsc_orchestration.config import Config
from fsc_orchestration.demo.project import config_or_demo
from fsc_orchestration.github.client import GitHub, connect
from fsc_orchestration.ledger.database import Ledger, open_ledger

OURS = "fsc/managed"
"""Tags every job of ours, so that health and pruning never touch a team's other runs."""


@cache
def config() -> Config:
    return config_or_demo()


@cache
def ledger() -> Ledger:
    return open_ledger(config())


@cache
def github() -> GitHub:
    return connect(config())
