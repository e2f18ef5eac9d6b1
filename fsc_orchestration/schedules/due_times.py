"""When a schedule is due. Nothing here keeps state, so a restart changes no answer."""

import hashlib
import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from itertools import groupby, repeat
from operator import itemgetter

from fsc_orchestration.schedules.cron import Cron, parse_cron
from fsc_orchestration.schedules.model import Key, Schedule, Trigger

_SECOND, _MINUTE = timedelta(seconds=1), timedelta(minutes=1)
_MINUTES_A_DAY = 24 * 60


def next_slot(schedule: Schedule, after: datetime) -> datetime | None:
    """Give the first slot strictly after an instant, enabled or not. None for a schedule with no cron."""
    start = after + timedelta.resolution
    firsts = (next(_instants(cron, trigger, start), None) for cron, trigger in _crons(schedule))
    return min(filter(None, firsts), default=None)


def slots_between(schedule: Schedule, start: datetime, end: datetime) -> Iterator[tuple[datetime, Trigger]]:
    """Give the slots in [start, end), ascending. Rows of the same work share a slot, which is the first's."""
    rows = [zip(_instants(cron, trigger, start, end), repeat(trigger)) for cron, trigger in _crons(schedule)]
    if len(rows) == 1:
        return rows[0]
    merged = heapq.merge(*rows, key=itemgetter(0))
    return (
        slot for _, same_instant in groupby(merged, key=itemgetter(0)) for slot in _distinct(same_instant)
    )


def stable_offset(key: Key, jitter: timedelta) -> timedelta:
    """Give a workflow its place in [0, jitter): in whole minutes, as Dagster counts, if there are two."""
    unit = _MINUTE if jitter >= 2 * _MINUTE else _SECOND
    number = int.from_bytes(hashlib.sha256(str(key).lower().encode()).digest()[:8])
    return unit * (number % max(jitter // unit, 1))


def _instants(cron: Cron, row: Trigger, start: datetime, end: datetime | None = None) -> Iterator[datetime]:
    if not (offset := row.offset):
        return cron.instants(row.timezone, start, end)
    # The calendar's first day has nothing before it.
    if start.toordinal() > 2:
        start, end = start - offset, end and end - offset
    return (at + offset for at in cron.instants(row.timezone, start, end))


def _distinct(slots: Iterable[tuple[datetime, Trigger]]) -> Iterable[tuple[datetime, Trigger]]:
    by_work: dict[str, tuple[datetime, Trigger]] = {}
    for slot in slots:
        by_work.setdefault(slot[1].work, slot)
    return by_work.values()


def dagster_cron(schedule: Schedule) -> tuple[list[str], str] | None:
    """Give expressions that Dagster reads as we do, as far as it can, and their zone: the first row's."""
    crons = _crons(schedule)
    if not crons:
        return None
    zone = crons[0][1].timezone
    texts = (
        text
        for cron, trigger in crons
        if trigger.timezone == zone
        for text in _for_dagster(cron, trigger.offset)
    )
    return list(dict.fromkeys(texts)), zone


def _crons(schedule: Schedule) -> list[tuple[Cron, Trigger]]:
    return [(parse_cron(trigger.cron), trigger) for trigger in schedule.triggers if trigger.cron]


def _for_dagster(cron: Cron, offset: timedelta) -> list[str]:
    explicit = (cron.minutes, cron.hours, cron.days, cron.months, cron.weekdays)
    minute, hour, day, month, weekday = (
        word if plain else _listed(values)
        for word, plain, values in zip(cron.text.split(), cron.plain, explicit, strict=True)
    )
    times = _shifted_times(cron, offset // _MINUTE) if offset >= _MINUTE else [f"{minute} {hour}"]
    return [f"{time} {d} {month} {w}" for d, w in _day_rules(cron, day, weekday) for time in times]


def _day_rules(cron: Cron, day: str, weekday: str) -> list[tuple[str, str]]:
    if len(cron.weekdays) == 7:
        return [("*", "*")]
    special_day, special_weekday = cron.last_day or cron.last_workday, cron.last_weekdays or cron.nth_weekdays
    if cron.days and cron.weekdays and not (special_day or special_weekday):
        return [(day, weekday)]
    # Dagster cannot mix L or # with other days, or an impossible day with a weekday: each rule stands alone.
    rules = []
    if cron.days:
        rules.append((_listed(cron.days) if special_day else day, "*"))
    if cron.last_day:
        rules.append(("L", "*"))
    if cron.weekdays:
        rules.append(("*", _listed(cron.weekdays) if special_weekday else weekday))
    # It has no LW. That day is always the month's last day or its last Friday, so it ticks on both.
    if cron.last_workday:
        rules += [("L", "*"), ("*", "L5")]
    rules += [("*", f"L{number}") for number in sorted(cron.last_weekdays)]
    return rules + [("*", f"{number}#{place}") for number, place in sorted(cron.nth_weekdays)]


def _shifted_times(cron: Cron, minutes: int) -> list[str]:
    """Give minute and hour fields. A cron cannot say "the day after", so that becomes 23:59."""
    is_daily = len(cron.weekdays) == 7 and len(cron.months) == 12
    by_hour, by_minutes = defaultdict(set), defaultdict(list)
    for time in cron.times:
        shifted = time // _MINUTE + minutes
        hour, minute = divmod(shifted % _MINUTES_A_DAY if is_daily else min(shifted, _MINUTES_A_DAY - 1), 60)
        by_hour[hour].add(minute)
    for hour, own in by_hour.items():
        by_minutes[_listed(own)].append(hour)
    return [f"{own} {'*' if len(hours) == 24 else _listed(hours)}" for own, hours in by_minutes.items()]


def _listed(values: Iterable[int]) -> str:
    return ",".join(map(str, sorted(values)))
