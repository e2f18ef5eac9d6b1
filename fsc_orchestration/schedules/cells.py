"""The CSV's columns, and what each cell may hold."""

import re
from collections.abc import Callable
from datetime import timedelta
from functools import cache, partial
from typing import Any
from zoneinfo import available_timezones

from fsc_orchestration.config import Overlap
from fsc_orchestration.schedules.cron import parse_cron
from fsc_orchestration.schedules.files import WORKFLOWS_FOLDER
from fsc_orchestration.schedules.inputs import parse_inputs
from fsc_orchestration.schedules.mistakes import Mistake, nearest, quoted
from fsc_orchestration.times import parse_duration

NAME = "workflow_name"
CRON = "workflow_schedule"
MAX_NAME_LENGTH = 200

_YES = ("true", "t", "yes", "y", "on", "1", "1.0")
_NO = ("false", "f", "no", "n", "off", "0", "0.0")
_IN_QUOTES = re.compile("['\"\u2018\u201c](.*)['\"\u2019\u201d]")
_NOT_IN_A_REF = re.compile(r"[\s~^:?*\[\\]|\.\.|@\{")


def split_name(text: str) -> tuple[str, str]:
    """Give a workflow's name and its file's ending, which is "" if it was left out."""
    file = unquoted(text).removeprefix("./").removeprefix(f"{WORKFLOWS_FOLDER}/")
    ending = match[0] if (match := re.search(r"\.ya?ml\Z", file, re.IGNORECASE)) else ""
    name = file.removesuffix(ending)
    fix = f"Write the name of its file in {WORKFLOWS_FOLDER}, such as dbt_run_core."
    if not text:
        raise Mistake(f"The row has no {NAME}.", fix)
    if (
        not name.strip(".")
        or len(name) > MAX_NAME_LENGTH
        or not name.isprintable()
        or set(name) & set('/\\"*')
    ):
        raise Mistake(f"{quoted(text)} is not a workflow's name.", fix)
    return name, ending.lower()


def unquoted(text: str) -> str:
    """Drop the quotes that come along from YAML or a word processor."""
    return match[1].strip() if (match := _IN_QUOTES.fullmatch(text)) else text


def read_timezone(text: str) -> str:
    if text.upper() in ("UTC", "Z"):
        return "UTC"
    if zone := _zones().get(text.lower().replace(" ", "_")):
        return zone
    # Similar letters are no guide to an abbreviation's offset.
    close = (
        nearest(text[:60], _zones().values(), cutoff=0.75) if len(text) > 6 and text[-1].isalpha() else None
    )
    raise Mistake(
        f"{quoted(text)} is not a time zone.",
        f'Did you mean "{close}"?' if close else "Write an IANA name, such as America/New_York or UTC.",
    )


@cache
def _zones() -> dict[str, str]:
    return {zone.lower(): zone for zone in available_timezones() - {"localtime", "Factory"}}


def _ref(text: str) -> str:
    if _NOT_IN_A_REF.search(text) or not text.isprintable() or len(text) > 255:
        raise Mistake(f"{quoted(text)} is not a branch or tag.", "Write its name, such as main.")
    return text


def _enabled(text: str) -> bool:
    if text.lower() not in _YES + _NO:
        raise Mistake(f"enabled is {quoted(text)}.", "Write true or false.")
    return text.lower() in _YES


def _overlap(text: str) -> Overlap:
    try:
        return Overlap(text.lower())
    except ValueError:
        raise Mistake(f"overlap is {quoted(text)}.", f"Write one of {', '.join(Overlap)}.") from None


def _duration(column: str, text: str) -> timedelta:
    # Spreadsheets rewrite what looks like a duration as hours:minutes:seconds.
    clock = re.fullmatch(r"([0-9]{1,4}):([0-5][0-9]):([0-5][0-9])", text)
    try:
        return parse_duration("{}h{}m{}s".format(*clock.groups()) if clock else text)
    except ValueError:
        raise Mistake(
            f"{column} is {quoted(text)}.", "Write a number and a unit, such as 90s, 30m, 12h or 7d."
        ) from None


def _count(column: str, low: int, high: int, text: str) -> int:
    whole = re.fullmatch(r"([0-9]{1,9})(?:[.,]0{1,2})?", text)
    if not whole or not low <= int(whole[1]) <= high:
        raise Mistake(f"{column} is {quoted(text)}.", f"Write a whole number from {low} to {high}.")
    return int(whole[1])


def _after(text: str) -> tuple[str, ...]:
    """Give the parts of workflow, repo/workflow or owner/repo/workflow."""
    *repo, workflow = (part.strip() for part in text.removeprefix(f"{WORKFLOWS_FOLDER}/").split("/"))
    if len(repo) > 2 or not all((*repo, workflow)) or not text.isprintable() or set(text) & set(",;"):
        raise Mistake(
            f"after is {quoted(text)}.",
            "Write one workflow, repo/workflow or owner/repo/workflow, and a row for each further one.",
        )
    return (*repo, split_name(workflow)[0])


READERS: dict[str, Callable[[str], Any]] = {
    CRON: lambda text: parse_cron(unquoted(text)).text,
    "timezone": read_timezone,
    "ref": _ref,
    "inputs": parse_inputs,
    "enabled": _enabled,
    "max_late": partial(_duration, "max_late"),
    "overlap": _overlap,
    "retries": partial(_count, "retries", 0, 49),
    "timeout": partial(_duration, "timeout"),
    "alert_after": partial(_count, "alert_after", 1, 100),
    "owner": str,
    "after": _after,
    "dbt": str,
}
HEADINGS = {column: column for column in (NAME, *READERS)} | {"cron_schedule": CRON}

_OTHER_WORDS = {
    **dict.fromkeys(("tz", "zone"), "timezone"),
    **dict.fromkeys(("branch", "tag"), "ref"),
    **dict.fromkeys(("active", "isactive", "disabled", "paused", "suspended"), "enabled"),
    **dict.fromkeys(("retry", "maxretries"), "retries"),
    **dict.fromkeys(("dependson", "needs", "runafter"), "after"),
    **dict.fromkeys(("cron", "schedule"), CRON),
    "dbtcommand": "dbt",
}


def meant_column(squeezed_heading: str) -> str | None:
    """Give the column that a foreign heading was probably meant to be."""
    return _OTHER_WORDS.get(squeezed_heading) or nearest(squeezed_heading[:40], READERS, cutoff=0.8)
