"""fsc status"""

import gc
from typing import Annotated

import typer
from msgspec.structs import replace

from fsc_orchestration.cli.names import OptionalNames, select
from fsc_orchestration.cli.output import JsonFlag, plain, print_json, print_table
from fsc_orchestration.cli.service import open_service
from fsc_orchestration.dispatch.csv_sync import known_schedules
from fsc_orchestration.health.model import Condition
from fsc_orchestration.health.report import Report, ScheduleHealth, report
from fsc_orchestration.ledger.database import Ledger
from fsc_orchestration.ledger.model import OPEN, State
from fsc_orchestration.text import count_of, shorten
from fsc_orchestration.times import utc_now

_MARKS = {
    **dict.fromkeys(OPEN, ">"),
    **dict.fromkeys((State.REFUSED, State.TOO_LATE, State.LOST), "!"),
    **dict.fromkeys((State.SKIPPED, State.SUPERSEDED, State.OVERLAPPED), "s"),
    State.SUCCEEDED: "+",
    State.FAILED: "x",
    State.CANCELLED: "c",
    State.PAUSED: "-",
}
_LEGEND = "+ succeeded  x failed  c cancelled  ! refused, missed or lost  s skipped  - paused  > going"
_LONGEST_DETAIL = 300


def status(
    names: OptionalNames = None,
    as_json: JsonFlag = False,
    unhealthy: Annotated[bool, typer.Option("--unhealthy", help="Leave out the healthy schedules.")] = False,
) -> None:
    """Show the schedules' health, worst first. Exits 1 when anything is wrong."""
    with ledger_to_report_on().read() as db:
        state = report(db, utc_now())
    if names:
        meant = set(select(names, {verdict.key for verdict in state.schedules}, may_be_ambiguous=True).keys)
        state = replace(state, schedules=[verdict for verdict in state.schedules if verdict.key in meant])
    shown = [verdict for verdict in state.schedules if not (unhealthy and verdict.healthy)]
    if as_json:
        schedules = [_as_json(verdict) for verdict in shown]
        print_json({"healthy": state.healthy, "problems": state.problems, "schedules": schedules})
    else:
        _print(state, shown)
    raise typer.Exit(0 if state.healthy else 1)


def ledger_to_report_on() -> Ledger:
    gc.freeze()  # Or the collector walks every imported module again while thousands of slots are read.
    config, ledger = open_service()
    known_schedules(ledger, config)
    return ledger


def _print(state: Report, shown: list[ScheduleHealth]) -> None:
    for problem in state.problems:
        typer.secho("\n  ".join(map(plain, problem.splitlines())) + "\n", fg="red")
    if shown:
        colours = ["red" if not verdict.healthy else "" if verdict.is_on else "yellow" for verdict in shown]
        print_table(("SCHEDULE", "HEALTH", "LAST SLOTS", "NEXT (UTC)", "DETAIL"), map(_row, shown), colours)
        typer.echo(f"\n{_LEGEND}")
    bad = sum(not verdict.healthy for verdict in state.schedules)
    off = sum(not verdict.is_on for verdict in state.schedules)
    typer.echo(
        f"{count_of(len(state.schedules), 'schedule')}: {bad} unhealthy, {off} paused, off or disabled."
    )


def _row(verdict: ScheduleHealth) -> tuple[str, ...]:
    upcoming = f"{verdict.next_due_at:%Y-%m-%d %H:%M}" if verdict.next_due_at else ""
    detail = " ".join(filter(None, (shorten(verdict.detail, _LONGEST_DETAIL), _link(verdict))))
    strip = "".join(_MARKS[state] for state in verdict.strip)
    return str(verdict.key), verdict.condition, strip, upcoming, detail


def _link(verdict: ScheduleHealth) -> str | None:
    return verdict.worst.slot.run_url if verdict.worst and verdict.worst.slot else None


def _as_json(verdict: ScheduleHealth) -> dict[str, object]:
    return {
        **verdict.key._asdict(),
        "healthy": verdict.healthy,
        "condition": verdict.condition,
        "detail": verdict.detail,
        "run_url": _link(verdict),
        "findings": [
            {
                "row": verdict.row_name(finding.work),
                "condition": finding.kind,
                "detail": finding.detail,
                "run_url": finding.slot and finding.slot.run_url,
            }
            for finding in verdict.findings
        ],
        "is_on": verdict.is_on,
        "pause": verdict.switch if verdict.condition is Condition.PAUSED else None,
        "last_slots": verdict.strip,
        "next_due_at": verdict.next_due_at,
    }
