"""When a schedule is due. Nothing here keeps state, so a restart changes no answer."""

import heapq
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from itertools import groupby, repeat
from operator import itemgetter

from fsc_orchestration.schedules.cron import Cron, parse_cron
from fsc_orchestration.schedules.model import Schedule, Trigger


def next_slot(schedule: Schedule, after: datetime) -> datetime | None:
    """Give the first slot strictly after an instant, enabled or not. None for a schedule with no cron."""
    start = after + timedelta.resolution
    firsts = (next(cron.instants(trigger.timezone, start), None) for cron, trigger in _crons(schedule))
    return min(filter(None, firsts), default=None)


def slots_between(schedule: Schedule, start: datetime, end: datetime) -> Iterator[tuple[datetime, Trigger]]:
    """Give the slots in [start, end), ascending. Rows of the same work share a slot, which is the first's."""
    rows = [
        zip(cron.instants(trigger.timezone, start, end), repeat(trigger))
        for cron, trigger in _crons(schedule)
    ]
    if len(rows) == 1:
        return rows[0]
    merged = heapq.merge(*rows, key=itemgetter(0))
    return (
        slot for _, same_instant in groupby(merged, key=itemgetter(0)) for slot in _distinct(same_instant)
    )


def _distinct(slots: Iterable[tuple[datetime, Trigger]]) -> Iterable[tuple[datetime, Trigger]]:
    by_work: dict[str, tuple[datetime, Trigger]] = {}
    for slot in slots:
        by_work.setdefault(slot[1].work, slot)
    return by_work.values()


def dagster_cron(schedule: Schedule) -> tuple[list[str], str] | None:
    """Give expressions that Dagster reads as we do, and their zone. It takes one zone: the first row's."""
    crons = _crons(schedule)
    if not crons:
        return None
    zone = crons[0][1].timezone
    texts = (text for cron, trigger in crons if trigger.timezone == zone for text in _for_dagster(cron))
    return list(dict.fromkeys(texts)), zone


def _crons(schedule: Schedule) -> list[tuple[Cron, Trigger]]:
    return [(parse_cron(trigger.cron), trigger) for trigger in schedule.triggers if trigger.cron]


def _for_dagster(cron: Cron) -> list[str]:
    words = cron.text.split()
    explicit = (cron.minutes, cron.hours, cron.days, cron.months, cron.weekdays)
    minute, hour, day, month, weekday = (
        word if plain else _listed(values)
        for word, plain, values in zip(words, cron.plain, explicit, strict=True)
    )
    if len(cron.weekdays) == 7:
        return [f"{minute} {hour} * {month} *"]
    if "L" not in (words[2] + words[4]).upper() and cron.days and cron.weekdays:
        return [f"{minute} {hour} {day} {month} {weekday}"]
    # Dagster cannot mix L with other days, or an impossible day with a weekday, so each rule stands alone.
    rules = []
    if cron.days:
        rules.append((_listed(cron.days) if cron.last_day else day, "*"))
    if cron.last_day:
        rules.append(("L", "*"))
    if cron.weekdays:
        rules.append(("*", _listed(cron.weekdays) if cron.last_weekdays else weekday))
    rules += [("*", f"L{number}") for number in sorted(cron.last_weekdays)]
    return [f"{minute} {hour} {day} {month} {weekday}" for day, weekday in rules]


def _listed(values: Iterable[int]) -> str:
    return ",".join(map(str, sorted(values)))
