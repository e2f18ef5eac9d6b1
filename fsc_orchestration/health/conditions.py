"""The conditions that a schedule can be in."""

from datetime import datetime
from enum import StrEnum

from msgspec import Struct

from fsc_orchestration.ledger.records import Slot


class Condition(StrEnum):
    """Worst first."""

    DISABLED_ON_GITHUB = "disabled on GitHub"
    FAILED = "failed"
    CANCELLED = "cancelled"
    REFUSED = "refused"
    MISSED = "missed"
    LOST = "lost"
    FLAPPING = "flapping"
    OVERDUE = "past its timeout"
    STUCK = "stuck in the queue"
    HELD_UP = "held up"
    SKIPPED = "keeps being skipped"

    PAUSED = "paused"
    OFF = "off"
    DISABLED = "disabled"
    NEW = "new"
    OK = "ok"


RANK = {condition: rank for rank, condition in enumerate(Condition)}

RESULTS = frozenset(
    {Condition.FAILED, Condition.CANCELLED, Condition.REFUSED, Condition.MISSED, Condition.LOST}
)
"""How a slot ended. Only a later success mends these."""

SYMPTOMS = frozenset({Condition.OVERDUE, Condition.STUCK, Condition.HELD_UP, Condition.SKIPPED})
"""These also appear, falsely, while we cannot see GitHub."""


class Trouble(Struct, frozen=True, kw_only=True):
    """One thing that is wrong with a schedule."""

    condition: Condition
    why: str
    since: datetime
    slot: Slot | None = None
    failures: int = 1
    """What `alert_after` is compared with: how many came in a row or, when flapping, how many lately."""
    work: str | None = None
    """That of the row which it is about. None: it is about the workflow, or a run that no row asks for."""
    is_shared: bool = False
    """Its cause is one that many schedules have in common, and that has an incident of its own."""
