"""One field of a cron expression, read as Snowflake tasks and GitHub read it."""

import re
from dataclasses import dataclass

from fsc_orchestration.schedules.mistakes import Mistake, quoted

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
