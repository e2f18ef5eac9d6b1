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
"""The conditions that come from how a slot ended. They last until a later run succeeds."""

SYMPTOMS = frozenset({Condition.OVERDUE, Condition.STUCK, Condition.HELD_UP, Condition.SKIPPED})
"""The conditions that stale data can fake, so they send no alert while GitHub is unreachable."""


class Trouble(Struct, frozen=True, kw_only=True):
    """One thing that is wrong with a schedule."""

    condition: Condition
    why: str
    since: datetime
    slot: Slot | None = None
    failures: int = 1
    """What `alert_after` is compared with: how many came in a row or, when flapping, how many lately."""
    work: str | None = None
    """Which row is affected. None: the whole workflow, or a run that matches no row."""
    is_shared: bool = False
    """It comes from a wider problem, such as an outage, which has its own incident."""
