"""`fsc plan`: the slots between two times."""

from datetime import datetime, timedelta
from itertools import islice
from typing import Annotated

import typer
from msgspec import Struct

from fsc_orchestration.cli.output import JsonFlag, plain, print_json, print_table
from fsc_orchestration.cli.sources import CsvArguments, Source, find_sources
from fsc_orchestration.errors import UserError
from fsc_orchestration.schedules.due_times import slots_between
from fsc_orchestration.schedules.model import Schedule
from fsc_orchestration.times import format_instant, parse_instant, utc_now

MAX_SLOTS = 1_000_000
MAX_DAYS = 10_000


class _Slot(Struct, gc=False):
    repo: str
    workflow: str
    due_at: datetime


def plan(
    csvs: CsvArguments = None,
    start: Annotated[
        str | None,
        typer.Option("--from", metavar="TIME", help="ISO 8601, in UTC unless it says. Default: now."),
    ] = None,
    end: Annotated[
        str | None, typer.Option("--to", metavar="TIME", help="Not included. Default: a day after --from.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """List the slots that the schedules give. Pauses are not taken into account."""
    window = _window(start, end)
    selection = find_sources(csvs)
    readings = selection.each(Source.read)
    problems = [
        source.located(problem)
        for source, reading in zip(selection.sources, readings, strict=True)
        for problem in reading.problems
    ]
    for problem in problems:
        typer.echo(plain(str(problem)), err=True)
    schedules = [schedule for reading in readings for schedule in reading.schedules]
    slots = _slots(schedules, *window)
    if as_json:
        print_json(slots)
    elif slots:
        rows = ((format_instant(slot.due_at), slot.repo, slot.workflow) for slot in slots)
        print_table(("DUE", "REPO", "WORKFLOW"), rows)
    else:
        typer.echo(f"No slots from {format_instant(window[0])} to {format_instant(window[1])}.")
    if not schedules and any(problem.severity == "error" for problem in problems):
        raise typer.Exit(1)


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
