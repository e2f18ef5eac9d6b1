"""Crons, times and states, as the board words them."""

import re
from collections.abc import Collection, Sequence
from datetime import datetime, timedelta
from functools import lru_cache
from itertools import pairwise
from zoneinfo import ZoneInfo

from markupsafe import Markup, escape

from fsc_orchestration.health.model import Condition
from fsc_orchestration.health.model_state import UNHEALTHY, ModelState
from fsc_orchestration.ledger.model import OPEN, State
from fsc_orchestration.schedules.cron import HOUR, MINUTE, MONTH, WEEKDAY, Cron, parse_cron
from fsc_orchestration.schedules.model import Trigger
from fsc_orchestration.times import format_duration

# A tone is a colour and a shape. The style sheet and the icons have one of each.
SLOT_TONES = {
    **dict.fromkeys(OPEN, "going"),
    **dict.fromkeys((State.REFUSED, State.TOO_LATE, State.LOST), "warn"),
    **dict.fromkeys((State.SKIPPED, State.SUPERSEDED, State.OVERLAPPED, State.CANCELLED), "idle"),
    State.PLANNED: "going",
    State.SUCCEEDED: "good",
    State.FAILED: "bad",
    State.PAUSED: "paused",
}
HEALTH_TONES = {
    **dict.fromkeys(Condition, "bad"),
    **dict.fromkeys((Condition.OFF, Condition.DISABLED, Condition.NEW), "idle"),
    Condition.PAUSED: "paused",
    Condition.OK: "good",
}
TABLE_TONES = {
    **dict.fromkeys(UNHEALTHY, "bad"),
    **dict.fromkeys((ModelState.OUT_OF_DATE, ModelState.WARNED), "warn"),
    ModelState.UNKNOWN: "idle",
    ModelState.OK: "good",
}

_MOST_TIMES = 4
_PLACES = ("first", "second", "third", "fourth", "fifth")


def local_time(instant: datetime, now: datetime, zone: ZoneInfo) -> str:
    """Leave out what goes without saying: the date if it is today's, and the year if it is this one."""
    local, today = instant.astimezone(zone), now.astimezone(zone)
    if local.date() == today.date():
        return f"{local:%H:%M}"
    year = f" {local.year}" if local.year != today.year else ""
    return f"{local:%a} {local.day} {local:%b}{year} {local:%H:%M}"


def rough(span: timedelta) -> str:
    """Drop the seconds of anything over a minute, so that a page does not flicker as it refreshes."""
    seconds = int(abs(span).total_seconds())
    return format_duration(timedelta(seconds=seconds - seconds % 60 if seconds > 60 else seconds))


def with_code(text: str) -> Markup:
    """Escape a message, and set its `commands` as code."""
    return Markup(re.sub(r"`([^`\n]+)`", r"<code>\1</code>", str(escape(text))))


def trigger_in_words(trigger: Trigger) -> str:
    if not trigger.cron:
        return f"After {_and([str(key) for key in trigger.upstream])}"
    delay = f", plus {format_duration(trigger.offset)} of jitter" if trigger.offset else ""
    return cron_in_words(trigger.cron, trigger.timezone) + delay


@lru_cache(maxsize=4096)
def cron_in_words(text: str, timezone: str = "UTC") -> str:
    """Word the values that the scheduler fires on, and not the text, which libraries read differently."""
    cron = parse_cron(text)
    days, is_all_day = _days(cron), len(cron.hours) == HOUR.size
    zone = "" if is_all_day and not days and timezone == "UTC" else f" {timezone}"
    if len(cron.times) <= _MOST_TIMES:
        times = _and([f"{hour:02}:{minute:02}" for hour in cron.hours for minute in cron.minutes])
        words = f"{days or 'daily'} at {times}{zone}"
    else:
        words = ", ".join(filter(None, [_times_of_day(cron), days])) + zone
    return words[0].upper() + words[1:]


def _times_of_day(cron: Cron) -> str:
    first, minute_step, hour_step = cron.minutes[0], _step(cron.minutes, 60), _step(cron.hours, 24)
    if len(cron.minutes) == 1 and hour_step > 1:
        return f"every {hour_step} hours from {cron.hours[0]:02}:{first:02}"
    if len(cron.minutes) == MINUTE.size:
        minutes = "every minute"
    elif minute_step and len(cron.minutes) > 2:
        minutes = f"every {minute_step} minutes" + (f" from :{first:02}" if first else "")
    else:
        minutes = f"hourly at {_spans(cron.minutes, [f':{n:02}' for n in range(60)])}"
    if len(cron.hours) == HOUR.size:
        return minutes
    if cron.hours[-1] - cron.hours[0] == len(cron.hours) - 1:
        return f"{minutes}, {cron.hours[0]:02}:{first:02} to {cron.hours[-1]:02}:{cron.minutes[-1]:02}"
    return f"{minutes}, in hours {_spans(cron.hours, [str(n) for n in range(24)])}"


def _days(cron: Cron) -> str:
    weekdays, months = [name.title() for name in WEEKDAY.names], ["", *(n.title() for n in MONTH.names)]
    in_months = _spans(cron.months, months) if len(cron.months) < MONTH.size else ""
    if len(cron.weekdays) == WEEKDAY.size or len(cron.days) == 31:
        return in_months and f"daily in {in_months}"
    of_month = [f"day {_spans(cron.days, [str(n) for n in range(32)])}"] if cron.days else []
    of_month += ["the last day"] * cron.last_day + ["the last weekday"] * cron.last_workday
    of_month += [f"the {_PLACES[place - 1]} {weekdays[day]}" for day, place in sorted(cron.nth_weekdays)]
    of_month += [f"the last {weekdays[number]}" for number in sorted(cron.last_weekdays)]
    rules = [f"on {_and(of_month)} of {in_months or 'the month'}"] if of_month else []
    if cron.weekdays:
        rules.append(f"every {_spans(cron.weekdays, weekdays)}" + (in_months and f" in {in_months}"))
    return " and ".join(rules)


def _step(values: Sequence[int], cycle: int) -> int:
    """Return the gap between values that are evenly spread around the clock, or else 0."""
    gaps = {later - earlier for earlier, later in pairwise([*values, values[0] + cycle])}
    return gaps.pop() if len(gaps) == 1 else 0


def _spans(values: Collection[int], names: Sequence[str]) -> str:
    runs: list[list[int]] = []
    for value in sorted(values):
        if runs and runs[-1][-1] == value - 1:
            runs[-1].append(value)
        else:
            runs.append([value])
    words = ([f"{names[run[0]]} to {names[run[-1]]}"] if run[2:] else [names[n] for n in run] for run in runs)
    return _and([word for some in words for word in some])


def _and(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))
