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

_MAY_STILL_COME = timedelta(hours=1)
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
    # Two runs between the same two slots: one of them is later than the interval.
    ambiguous = len(set(indexes)) < len(indexes) or any(
        later - earlier <= _OFTEN_LATER_THAN for earlier, later in pairwise(slots)
    )
    settled = bisect_right(slots, now - max(_MAY_STILL_COME, timedelta(seconds=max(delays, default=0))))
    # Newest first, each run takes the latest slot that is free, which leaves the fewest without one. Where
    # runs may be that late, the newest may also be for settled slots.
    taken, free = set(), settled if ambiguous else len(slots)
    for index in reversed(indexes):
        free = min(index, free - 1)
        taken.add(free)
    return Match(settled, [slots[own] for own in range(settled) if own not in taken], delays, ambiguous)


def summarize(delays: Sequence[float]) -> Lateness | None:
    ascending = sorted(delays)
    if not ascending:
        return None
    return Lateness(*(ascending[ceil(share * len(ascending)) - 1] for share in (0.5, 0.95, 1)))
