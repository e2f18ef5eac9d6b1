"""Slots that get in each other's way: too many in a minute or an hour, or two rows at one instant."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, time, timedelta
from itertools import accumulate, islice, pairwise

from fsc_orchestration.schedules.cron import parse_cron
from fsc_orchestration.schedules.mistakes import Mistake, quoted
from fsc_orchestration.schedules.model import Problem, Reading, Schedule, Trigger
from fsc_orchestration.schedules.slots import slots_between

DISPATCHES_PER_HOUR = 500
"""GitHub's secondary limit on requests that create content. Whether a dispatch is one is not documented."""

_DAYS_AHEAD = 35  # Takes in every day of the week and of the month.
_DAY = 24 * 60
_MINUTE = timedelta(minutes=1)
_GAPS_COMPARED = 200


def check_budget(readings: Sequence[Reading], per_minute: int, now: datetime) -> list[Problem]:
    """Warn of the busiest minute, and the busiest hour, if they are over GitHub's limits."""
    alike: dict[tuple[tuple[str | None, str], ...], list[tuple[str, Schedule]]] = defaultdict(list)
    for reading in readings:
        for schedule in reading.schedules:
            if schedule.enabled and schedule.uses_github:
                timing = tuple((row.cron, row.timezone) for row in schedule.triggers)
                alike[timing].append((reading.file, schedule))
    start = datetime.combine(now.astimezone(UTC), time(), UTC)
    load = _load_by_minute([(group[0][1], len(group)) for group in alike.values()], start)
    so_far = [0, *accumulate(load)]
    hourly = [later - earlier for earlier, later in zip(so_far, so_far[60:], strict=False)]
    problems = []
    for counts, limit, span, outcome in (
        (load, per_minute, "minute", "The rest wait their turn"),
        (hourly, DISPATCHES_PER_HOUR, "hour", "GitHub may slow them down"),
    ):
        if 0 < limit < (most := max(counts)):
            begins = start + counts.index(most) * _MINUTE
            ends = begins + timedelta(**{f"{span}s": 1})
            file, schedule = next(
                own[0] for own in alike.values() if any(slots_between(own[0][1], begins, ends))
            )
            mistake = Mistake(
                f"{most:,} slots are due in the {span} from {begins:%Y-%m-%d %H:%M} UTC, "
                f"this row's among them, and the rate budget is {limit}. {outcome}.",
                f"Move some to a quieter {span}; `fsc plan` lists them.",
                schedule.line,
            )
            problems.append(mistake.at(file, *schedule.key, severity="warning"))
    return problems


def _load_by_minute(schedules: Sequence[tuple[Schedule, int]], start: datetime) -> list[int]:
    # Most schedules are the same every day, and are counted for one day only.
    daily, others = [0] * _DAY, [0] * _DAY * _DAYS_AHEAD
    for schedule, copies in schedules:
        is_daily = all(
            row.timezone == "UTC" and (row.cron or "").endswith(" * * *") for row in schedule.triggers
        )
        counts = daily if is_daily else others
        for due_at, trigger in slots_between(schedule, start, start + len(counts) * _MINUTE):
            counts[(due_at - start) // _MINUTE] += 0 if trigger.dbt else copies
    return [usual + extra for usual, extra in zip(daily * _DAYS_AHEAD, others, strict=True)]


def check_shared_instants(reading: Reading, now: datetime) -> Iterator[Problem]:
    for schedule in reading.schedules:
        if schedule.enabled and (clash := first_clash(schedule.triggers, now)):
            first, second = (quoted(row.cron or "") for row in clash)
            yield Mistake(
                f"The rows {first} and {second} of {quoted(schedule.workflow)} ask for different runs at the "
                "same minute, and only the first row's is started.",
                "Move one of them by a minute.",
                schedule.line,
            ).at(reading.file, *schedule.key, severity="warning")


def first_clash(rows: Sequence[Trigger], now: datetime) -> tuple[Trigger, Trigger] | None:
    """Find two rows that share an instant but not their ref, inputs and dbt command."""
    if all(_asks(row) == _asks(rows[0]) for row in rows):
        return None
    holders: dict[datetime, Trigger] = {}
    end = now + timedelta(days=_DAYS_AHEAD)
    for row in rows:
        for instant in parse_cron(row.cron).instants(row.timezone, now, end) if row.cron else ():
            if _asks(holder := holders.setdefault(instant, row)) != _asks(row):
                return holder, row
    return None


def _asks(row: Trigger) -> tuple[object, ...]:
    return row.ref, row.inputs, row.dbt


def shortest_gap(schedule: Schedule, now: datetime) -> timedelta | None:
    """Give the least time between two of the coming slots."""
    slots = islice(slots_between(schedule, now, now + timedelta(days=400)), _GAPS_COMPARED)
    return min((later - earlier for (earlier, _), (later, _) in pairwise(slots)), default=None)
