"""The figures behind the board's two charts: the coming day's dispatches, and a row's durations."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import datetime, timedelta
from fnmatch import fnmatchcase
from heapq import nlargest
from itertools import pairwise
from math import ceil
from statistics import median

import msgspec
from msgspec import Struct

from fsc_orchestration.ledger.model import Slot, State
from fsc_orchestration.ledger.pauses import Pauses, is_name
from fsc_orchestration.schedules.due_times import slots_between
from fsc_orchestration.schedules.model import Schedule

MINUTE, DAY = timedelta(minutes=1), timedelta(days=1)
_SHADES, _PEAKS = 5, 5


class Day(Struct, frozen=True):
    """Slots by the minute, for 24 hours from `start`."""

    start: datetime
    sent: Counter[datetime]
    held: Counter[datetime]
    """Those that a pause will skip."""

    @property
    def hours(self) -> list[list[datetime]]:
        return [[self.start + MINUTE * (hour * 60 + n) for n in range(60)] for hour in range(24)]

    @property
    def peaks(self) -> list[tuple[datetime, int]]:
        return nlargest(_PEAKS, sorted(self.sent.items()), key=lambda minute: minute[1])

    @property
    def shade_limits(self) -> list[int]:
        """The most dispatches that each shade stands for. Low counts get finer steps, being commoner."""
        most = max(self.sent.values(), default=1)
        return sorted({ceil(most * (n / _SHADES) ** 2) for n in range(1, _SHADES + 1)})


def coming_day(schedules: Sequence[Schedule], known: Pauses, start: datetime, now: datetime) -> Day:
    """Count the slots from `now` to a day after `start`. Schedules that are alike are worked out once."""
    end = start + DAY
    alike: dict[object, list[Schedule]] = defaultdict(list)
    stretches = {}
    changing = _changing_pauses(known, now, end)
    for schedule in (each for each in schedules if each.enabled and known.is_started(each.key, now)):
        name = str(schedule.key)
        edges = {at for scope, own in changing.items() if _matches(name, scope) for at in own}
        switches = tuple((at, known.position(schedule.key, at).is_on) for at in sorted({now, *edges}))
        shape = msgspec.json.encode(schedule.triggers), switches
        alike[shape].append(schedule)
        stretches[shape] = switches
    day = Day(start, Counter(), Counter())
    for shape, switches in stretches.items():
        for (first, is_on), (last, _) in pairwise([*switches, (end, False)]):
            counts = day.sent if is_on else day.held
            for due_at, _ in slots_between(alike[shape][0], first, last):
                counts[due_at.replace(second=0) if due_at.second else due_at] += len(alike[shape])
    return day


def _changing_pauses(known: Pauses, now: datetime, end: datetime) -> dict[str, set[datetime]]:
    """Return the instants at which a pause begins or ends, by its scope."""
    edges = defaultdict(set)
    for pause in (*known.live(now), *known.planned(now)):
        for at in (pause.made.begins_at, pause.made.until):
            if at and now < at < end:
                edges[pause.made.scope].add(at)
    return edges


def _matches(name: str, scope: str) -> bool:
    return name == scope or (not is_name(scope) and fnmatchcase(name, scope))


class Durations(Struct, frozen=True):
    runs: list[tuple[Slot, timedelta]]
    """Oldest first."""
    longest: timedelta
    usual: timedelta | None
    """The median of those that succeeded."""


def durations(newest_first: Sequence[Slot]) -> Durations | None:
    runs = [(slot, slot.duration) for slot in reversed(newest_first) if slot.duration and not slot.is_open]
    if not runs:
        return None
    good = [took.total_seconds() for slot, took in runs if slot.state is State.SUCCEEDED]
    return Durations(runs, max(took for _, took in runs), timedelta(seconds=median(good)) if good else None)
