"""Instants and durations, as people type and read them."""

import re
from datetime import UTC, datetime, timedelta

LONG_AGO = datetime(2000, 1, 1, tzinfo=UTC)
CLOCKS_MAY_DIFFER_BY = timedelta(minutes=5)
"""Beyond this, one of two clocks is taken to be wrong."""

_SECONDS = {"w": 604_800, "d": 86_400, "h": 3_600, "m": 60, "s": 1}
_PART = re.compile(
    r"(\d{1,9}(?:\.\d{1,9})?)\s*(w(?:eeks?)?|d(?:ays?)?|h(?:ours?|rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?)\s*"
)
_LONGEST = timedelta(days=36_500)


def utc_now() -> datetime:
    return datetime.now(UTC)


def parse_duration(text: str) -> timedelta:
    """Read "90s", "2h", "1h30m" or "12 hours". A bare number is refused: its unit would be a guess."""
    cleaned = text.strip().lower()
    if cleaned == "0":
        return timedelta(0)
    if not cleaned or _PART.sub("", cleaned):
        raise ValueError(
            f'"{text}" is not a duration. Write a number and a unit, such as 90s, 30m, 12h or 7d.'
        )
    seconds = sum(float(number) * _SECONDS[unit[0]] for number, unit in _PART.findall(cleaned))
    if seconds > _LONGEST.total_seconds():
        raise ValueError(f'"{text}" is more than 100 years. Write a shorter duration.')
    return timedelta(seconds=seconds)


def format_duration(span: timedelta) -> str:
    """Give the two largest units: "0.2s", "45s", "3m 20s", "2d 4h"."""
    seconds = abs(span.total_seconds())
    if seconds < 10:
        return f"{round(seconds, 1):g}s"
    rest = round(seconds)
    parts: list[tuple[int, str]] = []
    for unit in "dhms":
        count, rest = divmod(rest, _SECONDS[unit])
        if count or parts:
            parts.append((count, unit))
    return " ".join(f"{count}{unit}" for count, unit in parts[:2] if count)


def parse_instant(text: str) -> datetime:
    """Read an ISO 8601 date or time. Without an offset it is UTC."""
    try:
        instant = datetime.fromisoformat(text.strip().upper())
        return instant.astimezone(UTC) if instant.tzinfo else instant.replace(tzinfo=UTC)
    except ValueError, OverflowError:
        raise ValueError(f'"{text}" is not a time. Write it as 2027-01-31 or 2027-01-31T10:00Z.') from None


def format_instant(instant: datetime) -> str:
    return f"{instant.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"
