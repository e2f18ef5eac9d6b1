"""The CSV's columns, and what each cell may hold."""

import re
from collections.abc import Callable
from datetime import timedelta
from functools import cache, partial
from typing import Any
from zoneinfo import available_timezones

import msgspec

from fsc_orchestration.config import Overlap
from fsc_orchestration.schedules.cron import parse_cron
from fsc_orchestration.schedules.model import Mistake, nearest, quoted
from fsc_orchestration.schedules.repo_files import WORKFLOWS_FOLDER
from fsc_orchestration.times import parse_duration

MAX_INPUTS = 25
MAX_INPUT_CHARACTERS = 65_535

_HOW = 'Write key=value pairs, as in days=7; mode=full, or a JSON object, as in {"days": 7}.'
_KEY = re.compile(r"([A-Za-z_][\w-]*+)[ \t]*+=[ \t]*+", re.ASCII)
_GAP = re.compile(r"[\s,;]*+")
_QUOTED_VALUE = re.compile(r"""(?:"([^"]*)"|'([^']*)')(?=[\s,;]|\Z)""")
_END_OF_VALUE = re.compile(rf"(?<![\s,;])[\s,;]++(?={_KEY.pattern}|\Z)|\Z", re.ASCII)


def parse_inputs(text: str) -> dict[str, str]:
    check_input_limits(0, len(text))
    inputs = _from_json(text) if text.startswith("{") else _from_pairs(text)
    check_input_limits(len(inputs), len(text))
    return inputs


def check_input_limits(count: int, characters: int) -> None:
    if characters > MAX_INPUT_CHARACTERS:
        raise Mistake(
            f"The inputs are longer than GitHub's {MAX_INPUT_CHARACTERS:,} characters.", "Shorten them."
        )
    if count > MAX_INPUTS:
        raise Mistake(f"There are {count} inputs; GitHub takes {MAX_INPUTS}.", "Remove some.")


def _from_json(text: str) -> dict[str, str]:
    try:
        values = msgspec.json.decode(text, type=dict[str, msgspec.Raw])
        # Whatever is not a string goes as it was written, so 1.10 stays 1.10. Null leaves the default.
        written = {key: bytes(raw).decode() for key, raw in values.items()}
        return {
            key: msgspec.json.decode(value, type=str) if value.startswith('"') else value
            for key, value in written.items()
            if value != "null"
        }
    except msgspec.DecodeError, RecursionError:
        raise Mistake(
            f"The inputs {quoted(text)} are not valid JSON.",
            'Put names and text in double quotes, doubled in a quoted cell: "{""days"": 7}".',
        ) from None


def _from_pairs(text: str) -> dict[str, str]:
    inputs: dict[str, str] = {}
    at = 0
    while at < len(text):
        key = _KEY.match(text, at)
        if not key:
            raise Mistake(f"The inputs {quoted(text)} cannot be read from {quoted(text[at:])} on.", _HOW)
        if key[1] in inputs:
            raise Mistake(f"The input {quoted(key[1])} is given twice.", "Keep one.")
        inputs[key[1]], at = _value(text, key)
    return inputs


def _value(text: str, key: re.Match[str]) -> tuple[str, int]:
    """Return the value that follows a key, and where the next pair begins."""
    if in_quotes := _QUOTED_VALUE.match(text, key.end()):
        gap = _GAP.match(text, in_quotes.end())
        assert gap
        return in_quotes[1] or in_quotes[2] or "", gap.end()
    end = _END_OF_VALUE.search(text, key.start() + key[0].index("=") + 1)
    assert end
    value = text[key.end() : end.start()]
    if " " in value and end[0] and not end[0].strip(" "):
        raise Mistake(
            f"It is unclear where the input {quoted(key[1])} ends.",
            "Put its value in 'single quotes', or a semicolon after it.",
        )
    return as_input(value), end.end()


def as_input(value: str) -> str:
    """GitHub refuses True and FALSE for a boolean input."""
    return value.lower() if value.lower() in ("true", "false") else value


NAME = "workflow_name"
CRON = "workflow_schedule"
MAX_NAME_LENGTH = 200
MAX_JOINED, MAX_JITTER = 50, timedelta(hours=12)

_YES = ("true", "t", "yes", "y", "on", "1", "1.0")
_NO = ("false", "f", "no", "n", "off", "0", "0.0")
_IN_QUOTES = re.compile("['\"\u2018\u201c](.*)['\"\u2019\u201d]")
_NOT_IN_A_REF = re.compile(r"[\s~^:?*\[\\]|\.\.|@\{")


def split_name(text: str) -> tuple[str, str]:
    """Return a workflow's name and its file's ending, which is "" if it was left out."""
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


def read_ref(text: str) -> str:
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


def _jitter(text: str) -> timedelta:
    if (jitter := _duration("jitter", text)) > MAX_JITTER:
        raise Mistake(f"jitter is {quoted(text)}, which is over 12 hours.", "Shorten it, or move the cron.")
    return jitter


def _after(text: str) -> list[tuple[str, ...]]:
    names = [name.strip() for name in re.split(r"&&?", text)]
    if not all(names) or len(names) > MAX_JOINED:
        raise Mistake(
            f"after is {quoted(text)}.", f"Write up to {MAX_JOINED} workflows, with & between them."
        )
    return list(map(_upstream_name, names))


def _upstream_name(text: str) -> tuple[str, ...]:
    """Return the parts of workflow, repo/workflow or owner/repo/workflow."""
    *repo, workflow = (part.strip() for part in text.removeprefix(f"{WORKFLOWS_FOLDER}/").split("/"))
    if len(repo) > 2 or not all((*repo, workflow)) or not text.isprintable() or set(text) & set(",;|"):
        raise Mistake(
            f"after is {quoted(text)}.",
            "Write workflow, repo/workflow or owner/repo/workflow. For both of two, write a & b; "
            "for either, give each a row.",
        )
    return (*repo, split_name(workflow)[0])


READERS: dict[str, Callable[[str], Any]] = {
    CRON: lambda text: parse_cron(unquoted(text)).text,
    "timezone": read_timezone,
    "jitter": _jitter,
    "ref": read_ref,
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
    """Return the column that a foreign heading was probably meant to be."""
    return _OTHER_WORDS.get(squeezed_heading) or nearest(squeezed_heading[:40], READERS, cutoff=0.8)
