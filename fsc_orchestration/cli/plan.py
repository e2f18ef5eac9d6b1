"""`fsc plan`: the slots between two times."""

from collections import Counter, defaultdict
from datetime import datetime, timedelta
from heapq import nlargest
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer
from msgspec import Struct

from fsc_orchestration.cli.names import complete
from fsc_orchestration.cli.output import JsonFlag, plain, print_json, print_table
from fsc_orchestration.cli.sources import Source, find_sources
from fsc_orchestration.errors import UserError
from fsc_orchestration.schedules.due_times import slots_between
from fsc_orchestration.schedules.model import Schedule
from fsc_orchestration.schedules.names import select
from fsc_orchestration.text import count_of, listed
from fsc_orchestration.times import format_instant, parse_instant, utc_now

MAX_SLOTS = 1_000_000
MAX_DAYS = 10_000
_PEAKS = 10


class _Slot(Struct, gc=False):
    repo: str
    workflow: str
    due_at: datetime


def plan(
    names: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[NAME|CSV...]",
            help="Workflows, repos or globs; or schedule files and checkouts. Without any: all of fsc.toml.",
            autocompletion=complete,
        ),
    ] = None,
    start: Annotated[
        str | None,
        typer.Option("--from", metavar="TIME", help="ISO 8601, in UTC unless it says. Default: now."),
    ] = None,
    end: Annotated[
        str | None, typer.Option("--to", metavar="TIME", help="Not included. Default: a day after --from.")
    ] = None,
    peaks: Annotated[
        bool, typer.Option("--peaks", help="Give the busiest minutes in place of the slots.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """List the slots that the schedules give. Pauses are not taken into account."""
    window = _window(start, end)
    paths = [Path(word) for word in names or () if Path(word).exists() or word.lower().endswith(".csv")]
    names = [word for word in names or () if Path(word) not in paths]
    selection = find_sources(paths)
    readings = selection.each(Source.read)
    problems = [
        source.located(problem)
        for source, reading in zip(selection.sources, readings, strict=True)
        for problem in reading.problems
    ]
    for problem in problems:
        typer.echo(plain(str(problem)), err=True)
    schedules = [schedule for reading in readings for schedule in reading.schedules]
    if names:
        meant = set(select(names, {schedule.key for schedule in schedules}, may_be_ambiguous=True).keys)
        schedules = [schedule for schedule in schedules if schedule.key in meant]
    slots = _slots(schedules, *window)
    if peaks and (slots or as_json):
        _print_peaks(slots, as_json)
    elif as_json:
        print_json(slots)
    elif slots:
        rows = ((format_instant(slot.due_at), slot.repo, slot.workflow) for slot in slots)
        print_table(("DUE", "REPO", "WORKFLOW"), rows)
    else:
        typer.echo(f"No slots from {format_instant(window[0])} to {format_instant(window[1])}.")
    if not schedules and any(problem.severity == "error" for problem in problems):
        raise typer.Exit(1)


def _print_peaks(slots: list[_Slot], as_json: bool) -> None:
    by_minute = defaultdict(list)
    for slot in slots:
        by_minute[slot.due_at.replace(second=0)].append(slot)
    busiest = nlargest(_PEAKS, by_minute.items(), key=lambda minute: len(minute[1]))
    if as_json:
        print_json([{"minute": minute, "slots": len(own)} for minute, own in busiest])
        return
    rows = (
        (format_instant(minute), f"{len(own):,}", listed([f"{name} ({n})" for name, n in _commonest(own)]))
        for minute, own in busiest
    )
    print_table(("MINUTE", "SLOTS", "WORKFLOWS"), rows)
    hour, most = Counter(slot.due_at.replace(minute=0, second=0) for slot in slots).most_common(1)[0]
    total = count_of(len(slots), "slot")
    typer.echo(f"\n{total} in all. The busiest hour has {most:,}, from {format_instant(hour)}.")


def _commonest(slots: list[_Slot]) -> list[tuple[str, int]]:
    return Counter(slot.workflow for slot in slots).most_common()


def _window(start: str | None, end: str | None) -> tuple[datetime, datetime]:
    try:
        first = utc_now() if start is None else parse_instant(start)
        last = first + timedelta(days=1) if end is None else parse_instant(end)
    except (ValueError, OverflowError) as error:
        raise UserError(plain(str(error))) from None
    if last < first:
        raise UserError(f"--to is before --from, which is {format_instant(first)}. Give a later --to.")
    if (last - first).days > MAX_DAYS:
        raise UserError(f"That is more than {MAX_DAYS:,} days. Bring --from and --to closer.")
    return first, last


def _slots(schedules: list[Schedule], start: datetime, end: datetime) -> list[_Slot]:
    unsorted = (
        _Slot(schedule.repo, schedule.workflow, due_at)
        for schedule in sorted(schedules, key=lambda schedule: schedule.key)
        if schedule.enabled
        for due_at, _ in slots_between(schedule, start, end)
    )
    slots = list(islice(unsorted, MAX_SLOTS + 1))
    if len(slots) > MAX_SLOTS:
        raise UserError(f"That is more than {MAX_SLOTS:,} slots. Bring --from and --to closer.")
    return sorted(slots, key=lambda slot: slot.due_at)
