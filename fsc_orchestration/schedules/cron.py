"""The one cron engine: it decides firing, previews and misses."""

import re
from bisect import bisect_left
from calendar import monthrange
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from functools import cached_property, lru_cache
from zoneinfo import ZoneInfo

from fsc_orchestration.schedules.model import Mistake, quoted

_TERM = re.compile(r"(?:\*|([A-Z]+|[0-9]{1,4})(?:-([A-Z]+|[0-9]{1,4}))?)(?:/([0-9]{1,4}))?")


@dataclass(frozen=True)
class Term:
    """What stands between two commas of a field."""

    values: tuple[int, ...]
    step: int
    plain: bool
    """Whether every cron library takes it the same way."""


@dataclass(frozen=True)
class Field:
    name: str
    low: int
    high: int
    names: tuple[str, ...] = ()

    @property
    def size(self) -> int:
        return self.high - self.low + 1

    def read(self, term: str) -> Term:
        match = _TERM.fullmatch(term)
        if not match:
            raise self._unreadable(term)
        start, end, written_step = match.groups()
        step = int(written_step or 1)
        if step == 0:
            raise Mistake(f"has a step of 0 in its {self.name}s.", "Write a step of 1 or more.")
        first = self.value(start) if start else self.low
        if start and not end and not written_step:
            last = first
        elif end:
            last = self.value(end)
        else:
            # A start of weekday 7 is Sunday, so its run begins the week.
            last = self.high if first <= self.high else first + self.size - 1
        unwrapped_last = last if last >= first else last + self.size
        values = tuple(self.low + (n - self.low) % self.size for n in range(first, unwrapped_last + 1, step))
        is_run = bool(end or written_step)
        plain = (not is_run or first < last <= self.high) and max(len(start or ""), len(end or "")) <= 3
        return Term(values, step, plain)

    def value(self, word: str) -> int:
        if word.isascii() and word.isdecimal() and len(word) <= 4:
            number = int(word)
            if self.low <= number <= self.high or (self is WEEKDAY and number == 7):
                return number
            raise Mistake(
                f"has {self.name} {number}; {self.name}s run from {self.low} to {self.high}.",
                "The fields are minute, hour, day, month and weekday.",
            )
        for number, name in enumerate(self.names, self.low):
            if len(word) >= 3 and name.startswith(word):
                return number
        raise self._unreadable(word)

    def _unreadable(self, term: str) -> Mistake:
        if not term:
            return Mistake(f"has a stray comma in its {self.name}s.", "Put a value on both sides of it.")
        return Mistake(
            f"has {quoted(term)} for its {self.name}.",
            f"Write *, a number from {self.low} to {self.high}, a list (1,3), a range (1-5) or a step (*/2).",
        )


MINUTE = Field("minute", 0, 59)
HOUR = Field("hour", 0, 23)
DAY = Field("day", 1, 31)
# fmt: off
MONTH = Field("month", 1, 12, (
    "JANUARY", "FEBRUARY", "MARCH", "APRIL", "MAY", "JUNE",
    "JULY", "AUGUST", "SEPTEMBER", "OCTOBER", "NOVEMBER", "DECEMBER",
))
WEEKDAY = Field("weekday", 0, 6, (
    "SUNDAY", "MONDAY", "TUESDAY", "WEDNESDAY", "THURSDAY", "FRIDAY", "SATURDAY",
))
# fmt: on


MAX_CRON_LENGTH = 500

_FIELDS = (MINUTE, HOUR, DAY, MONTH, WEEKDAY)
_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_ANY_DAY = ("*", "?", "*/1")
_ONE_MINUTE = timedelta(minutes=1)
_TIMES_OF_DAY = tuple(timedelta(minutes=minute) for minute in range(24 * 60))
_LEAP_YEAR = 2000
_MONDAY, _FRIDAY = 1, 5


@dataclass(frozen=True)
class Cron:
    """A parsed expression. It fires on a day that any of its day rules names."""

    text: str
    minutes: tuple[int, ...]
    hours: tuple[int, ...]
    months: frozenset[int]
    days: frozenset[int]
    last_day: bool
    weekdays: frozenset[int]
    """Sunday is 0."""
    last_weekdays: frozenset[int]
    nth_weekdays: frozenset[tuple[int, int]]
    """Each is a weekday and its place in the month: 1#2, the second Monday, is (1, 2)."""
    last_workday: bool
    """LW: the month's last day that is no Saturday or Sunday."""
    plain: tuple[bool, ...]
    """For each field, whether every cron library takes it the same way."""
    overlong_steps: tuple[tuple[Field, int], ...]
    """Steps such as minute */75, which start again before they are ever taken."""

    @cached_property
    def times(self) -> tuple[timedelta, ...]:
        return tuple(_TIMES_OF_DAY[hour * 60 + minute] for hour in self.hours for minute in self.minutes)

    def fires_on(self, day: date) -> bool:
        if day.month not in self.months:
            return False
        weekday = day.isoweekday() % 7
        if (
            day.day in self.days
            or weekday in self.weekdays
            or (weekday, (day.day + 6) // 7) in self.nth_weekdays
        ):
            return True
        if not (self.last_day or self.last_workday or weekday in self.last_weekdays):
            return False
        days_left = monthrange(day.year, day.month)[1] - day.day
        if (
            self.last_workday
            and _MONDAY <= weekday <= _FRIDAY
            and days_left < (3 if weekday == _FRIDAY else 1)
        ):
            return True
        return days_left < 7 if weekday in self.last_weekdays else self.last_day and days_left == 0

    def as_nth_weekday(self) -> str | None:
        """Give what was probably meant by one week of days with one weekday, as in "0 7 1-7 * 1"."""
        first = min(self.days, default=0)
        if len(self.weekdays) != 1 or self.days != set(range(first, first + 7)):
            return None
        minute, hour, _, month, _ = self.text.split()
        place = "L" if first + 6 == DAY.high else f"#{(first + 9) // 7}"
        return f"{minute} {hour} * {month} {min(self.weekdays)}{place}"

    def instants(self, timezone: str, start: datetime, end: datetime | None = None) -> Iterator[datetime]:
        """Return the UTC instants in [start, end), ascending."""
        # A local date is within a day of the UTC one. The calendar's own ends are left out.
        margin = timezone != "UTC"
        start = start.astimezone(UTC)
        first = max(start.toordinal() - margin, 2)
        last = min((end.astimezone(UTC) if end else date.max).toordinal() + margin, date.max.toordinal() - 2)
        for ordinal in range(first, last + 1):
            day = date.fromordinal(ordinal)
            if not self.fires_on(day):
                continue
            midnight = _steady_midnight(timezone, day)
            if midnight:
                times = self.times
            else:
                midnight = datetime.combine(day, time(), UTC)
                times = tuple(instant - midnight for instant in self._across_clock_change(timezone, day))
            stop = bisect_left(times, end - midnight) if end else None
            for time_of_day in times[bisect_left(times, start - midnight) : stop]:
                yield midnight + time_of_day
            # A time skipped at the end of a day lands on the next day's midnight.
            if times:
                start = max(start, midnight + times[-1] + timedelta.resolution)

    def _across_clock_change(self, timezone: str, day: date) -> list[datetime]:
        """Return the instants of a day on which clocks change.

        A cron for every hour follows the clock. Any other fires once for each time, as in Dagster.
        """
        zone = ZoneInfo(timezone)
        every_hour = len(self.hours) == HOUR.size
        instants = set()
        for time_of_day in self.times:
            wall = datetime.combine(day, time(), zone) + time_of_day
            first, second = _both_readings(wall)
            if not every_hour:
                while first > second:  # Skipped: move to the first minute that exists.
                    wall += _ONE_MINUTE
                    first, second = _both_readings(wall)
                instants.add(second)
            elif first <= second:
                instants.update((first, second))
        return sorted(instants)


def _both_readings(wall: datetime) -> tuple[datetime, datetime]:
    """Return a wall time's two instants: equal if ordinary, ascending if repeated, descending if skipped."""
    return wall.astimezone(UTC), wall.replace(fold=1).astimezone(UTC)


@lru_cache(maxsize=4096)
def _steady_midnight(timezone: str, day: date) -> datetime | None:
    """Return the instant at which a local day begins, or None if its clocks change."""
    zone = ZoneInfo(timezone)
    midnight = datetime.combine(day, time(), zone)
    last_minute = datetime.combine(day, time(23, 59, fold=1), zone)
    return midnight.astimezone(UTC) if midnight.utcoffset() == last_minute.utcoffset() else None


@lru_cache(maxsize=32_768)
def parse_cron(text: str) -> Cron:
    """Read five fields, or raise a Mistake that quotes them and says how to mend them."""
    if len(text) > MAX_CRON_LENGTH:
        raise Mistake(f"{quoted(text)} is longer than {MAX_CRON_LENGTH} characters.", "Use ranges and steps.")
    words = _NICKNAMES.get(text.strip().lower(), text).split()
    if len(words) > len(_FIELDS):
        words = re.sub(r",\s+", ",", text).split()  # "5, 35 * * * *"
    try:
        return _parse_fields(words)
    except Mistake as mistake:
        raise Mistake(f"{quoted(text)} {mistake.what}", _likely_fix(words) or mistake.fix) from None


def _parse_fields(words: list[str]) -> Cron:
    if len(words) != len(_FIELDS):
        raise Mistake(
            f"has {len(words)} field{'' if len(words) == 1 else 's'}; a cron schedule has 5.",
            'Write minute, hour, day, month and weekday, as in "15 * * * *".',
        )
    minute, hour, day, month, weekday = (word.upper() for word in words)
    day_terms = [] if day in _ANY_DAY else day.split(",")
    weekday_terms = [] if weekday in _ANY_DAY else weekday.split(",")
    last_weekdays = [
        term for term in weekday_terms if len(term) > 1 and term.endswith("L") and "#" not in term
    ]
    nth_weekdays = [term for term in weekday_terms if "#" in term]
    terms: dict[Field, list[Term]] = {
        MINUTE: [MINUTE.read(term) for term in minute.split(",")],
        HOUR: [HOUR.read(term) for term in hour.split(",")],
        DAY: [DAY.read(term) for term in day_terms if term not in ("L", "LW")],
        MONTH: [MONTH.read(term) for term in month.split(",")],
        WEEKDAY: [WEEKDAY.read(term) for term in weekday_terms if term not in last_weekdays + nth_weekdays],
    }
    values = {field: frozenset(n for term in terms[field] for n in term.values) for field in _FIELDS}
    longest_month = max(monthrange(_LEAP_YEAR, number)[1] for number in values[MONTH])
    cron = Cron(
        text=" ".join(words),
        minutes=tuple(sorted(values[MINUTE])),
        hours=tuple(sorted(values[HOUR])),
        months=values[MONTH],
        days=frozenset(number for number in values[DAY] if number <= longest_month),
        last_day="L" in day_terms,
        weekdays=values[WEEKDAY] if day_terms or weekday_terms else frozenset(range(7)),
        last_weekdays=frozenset(WEEKDAY.value(term[:-1]) % 7 for term in last_weekdays),
        nth_weekdays=frozenset(map(_nth_weekday, nth_weekdays)),
        last_workday="LW" in day_terms,
        plain=tuple(
            word == "*" or ("*" not in word.split(",") and all(term.plain for term in terms[field]))
            for field, word in zip(_FIELDS, words, strict=True)
        ),
        overlong_steps=tuple(
            (field, term.step) for field in _FIELDS for term in terms[field] if term.step > field.size
        ),
    )
    if not (
        cron.days
        or cron.last_day
        or cron.weekdays
        or cron.last_weekdays
        or cron.nth_weekdays
        or cron.last_workday
    ):
        raise Mistake(
            f"never fires: its month has no day {min(values[DAY])}.",
            "For the last day of a month, write L as the day.",
        )
    return cron


def _nth_weekday(term: str) -> tuple[int, int]:
    weekday, _, place = term.partition("#")
    if not weekday or place not in ("1", "2", "3", "4", "5"):
        raise Mistake(
            f"has {quoted(term)} for its weekday.",
            "Write a weekday, # and its place from 1 to 5, as in MON#1. The last Monday is 1L.",
        )
    return WEEKDAY.value(weekday) % 7, int(place)


def _likely_fix(words: list[str]) -> str | None:
    """Return advice for a common slip, or None."""
    if re.fullmatch(r"[0-5]?[0-9] (2[4-9]|[3-5][0-9]) \* \* \*", " ".join(words)):
        first, second = words[:2]
        return f'For minutes {first} and {second} of every hour, write "{first},{second} * * * *".'
    if len(words) > len(_FIELDS) and ("/" in words[-1].strip("*/0123456789") or words[-1].upper() == "UTC"):
        return f"Keep only the five fields, and put {quoted(words[-1])} in a timezone column."
    return None
