"""The parts of `fsc serve` that can run alone."""

from enum import StrEnum


class Role(StrEnum):
    ALL = "all"
    SCHEDULER = "scheduler"
    """The daemon, the code servers and the watchdog."""
    UI = "ui"
    """Dagster's webserver and the board. It borrows the code servers of the scheduler with its FSC_HOME."""
