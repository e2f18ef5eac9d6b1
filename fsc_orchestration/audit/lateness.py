"""Matching a cron's runs to its slots.

GitHub does not say which slot a run is for. Every figure here is the least that the runs' times allow.
"""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise
from math import ceil

from msgspec import Struct

# How long a slot's run may still come.
_WAIT, _WAIT_WHEN_BEHIND = timedelta(hours=1), timedelta(hours=6)
_RECENT_SLOTS = 50
# GitHub is often later than this, and a steady delay of a whole interval looks like none.
_OFTEN_LATER_THAN = timedelta(minutes=15)


class Lateness(Struct, frozen=True):
    median_seconds: float
    p95_seconds: float
    worst_seconds: float


@dataclass(frozen=True)
class Match:
    slots: int
    """Without the last few, whose runs may still come."""
    never_ran: list[datetime]
    delays: list[float]
    """In seconds, from each run back to the last slot before it."""
    ambiguous: bool
    """Some runs may belong to earlier slots, and be later than they seem."""


def match_runs(slots: Sequence[datetime], runs: Sequence[datetime], now: datetime) -> Match:
    """Both are ascending, and `runs` are the times at which GitHub created them."""
    latest = [(index, run) for run in runs if (index := bisect_right(slots, run) - 1) >= 0]
    delays = [(run - slots[index]).total_seconds() for index, run in latest]
    indexes = [index for index, _ in latest]
    # Of two runs between the same two slots, one is later than the interval.
    doubled = [index for index, following in pairwise(indexes) if index == following]
    is_behind = bool(doubled) and doubled[-1] >= len(slots) - _RECENT_SLOTS
    wait = max(_WAIT_WHEN_BEHIND if is_behind else _WAIT, timedelta(seconds=max(delays, default=0)))
    settled = bisect_right(slots, now - wait)
    # Newest first, each run takes the latest slot that is free, which leaves the fewest without one.
    # While GitHub is behind, the newest runs may all be for settled slots.
    taken, free = set(), settled if is_behind else len(slots)
    for index in reversed(indexes):
        free = min(index, free - 1)
        taken.add(free)
    ambiguous = bool(doubled) or any(
        later - earlier <= _OFTEN_LATER_THAN for earlier, later in pairwise(slots)
    )
    return Match(settled, [slots[own] for own in range(settled) if own not in taken], delays, ambiguous)


def summarize(delays: Sequence[float]) -> Lateness | None:
    ascending = sorted(delays)
    if not ascending:
        return None
    return Lateness(*(ascending[ceil(share * len(ascending)) - 1] for share in (0.5, 0.95, 1)))
