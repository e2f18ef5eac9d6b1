"""`fsc status`: what is wrong, running and paused."""

import gc
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from fnmatch import fnmatchcase
from typing import Annotated

import typer
from msgspec.structs import replace

from fsc_orchestration.cli.names import OptionalNames
from fsc_orchestration.cli.output import JsonFlag, plain, print_json, print_table
from fsc_orchestration.cli.service import open_service
from fsc_orchestration.dispatch.csv_sync import known_schedules
from fsc_orchestration.health.model import Condition, diagnosis_lines
from fsc_orchestration.health.report import Report, ScheduleHealth, report
from fsc_orchestration.ledger.database import Ledger
from fsc_orchestration.ledger.model import OPEN, Slot, State
from fsc_orchestration.ledger.pauses import Switch
from fsc_orchestration.ledger.wording import full_reason, what_is_sent
from fsc_orchestration.schedules.names import select
from fsc_orchestration.text import count_of, listed, shorten
from fsc_orchestration.times import format_duration, utc_now

_MARKS = {
    **dict.fromkeys(OPEN, ">"),
    **dict.fromkeys((State.REFUSED, State.TOO_LATE, State.LOST), "!"),
    **dict.fromkeys((State.SKIPPED, State.SUPERSEDED, State.OVERLAPPED), "s"),
    State.SUCCEEDED: "+",
    State.FAILED: "x",
    State.CANCELLED: "c",
    State.PAUSED: "-",
    State.PLANNED: "-",
}
_LEGEND = "+ succeeded  x failed  c cancelled  ! refused, missed or lost  s skipped  - paused  > going"
_LONGEST_DETAIL, _MOST_LINES = 300, 10


def status(
    names: OptionalNames = None,
    as_json: JsonFlag = False,
    unhealthy: Annotated[
        bool, typer.Option("--unhealthy", help="List only the unhealthy schedules.")
    ] = False,
    everything: Annotated[bool, typer.Option("--all", help="List every schedule.")] = False,
) -> None:
    """Show what is wrong, what is running and what is paused. Exits 1 when anything is wrong."""
    with ledger_to_report_on().read() as db:
        state = report(db, utc_now())
    if names:
        meant = set(select(names, {verdict.key for verdict in state.schedules}, may_be_ambiguous=True).keys)
        state = replace(state, schedules=[verdict for verdict in state.schedules if verdict.key in meant])
    shown = [verdict for verdict in state.schedules if not (unhealthy and verdict.healthy)]
    if as_json:
        schedules = [_as_json(verdict) for verdict in shown]
        backfills = [
            {**b.next.key._asdict(), "next_due_at": b.next.due_at, "left": b.left} for b in state.backfills
        ]
        ahead = {"backfills": backfills, "planned_pauses": state.planned_pauses}
        print_json({"healthy": state.healthy, "problems": state.problems, "schedules": schedules, **ahead})
    else:
        for problem in state.problems:
            typer.secho("\n  ".join(map(plain, problem.splitlines())) + "\n", fg="red")
        if names or unhealthy or everything:
            _print_schedules(shown)
            _print_planned(state)
        else:
            _print_overview(state)
        typer.echo(_summary(state))
    raise typer.Exit(0 if state.healthy else 1)


def ledger_to_report_on() -> Ledger:
    gc.freeze()  # Or the collector walks every imported module again while thousands of slots are read.
    config, ledger = open_service()
    known_schedules(ledger, config)
    return ledger


def _print_schedules(shown: Sequence[ScheduleHealth]) -> None:
    if shown:
        colours = ["red" if not verdict.healthy else "" if verdict.is_on else "yellow" for verdict in shown]
        print_table(("SCHEDULE", "HEALTH", "LAST SLOTS", "NEXT (UTC)", "DETAIL"), map(_row, shown), colours)
        typer.echo(f"\n{_LEGEND}")


def _print_overview(state: Report) -> None:
    if bad := [verdict for verdict in state.schedules if not verdict.healthy]:
        typer.secho(f"Unhealthy ({len(bad):,})", bold=True)
        for verdict in bad[:_MOST_LINES]:
            typer.secho(plain(f"  {verdict.key}  {verdict.condition}  {_strip(verdict)}"), fg="red")
            typer.echo("\n".join(f"    {plain(line)}" for line in _explanation(verdict)))
        _print_rest(len(bad), "`fsc status --unhealthy` lists them.")
    if going := state.open_slots:
        typer.secho(f"Running or waiting ({len(going):,})", bold=True)
        print_table((), (_going_row(slot, state.at) for slot in going[:_MOST_LINES]))
        _print_rest(len(going), "`fsc history --state open` lists them.")
    if paused := _paused(state.schedules):
        typer.secho("Paused", bold=True)
        for pause, names in list(paused.items())[:_MOST_LINES]:
            what = listed(names) if len(names) < 3 else f"{pause.scope} ({count_of(len(names), 'schedule')})"
            typer.secho(plain(f"  {what}. {shorten(str(pause), _LONGEST_DETAIL)}"), fg="yellow")
        _print_rest(len(paused), "`fsc status --all` lists them.")
    _print_planned(state)
    by_repo = defaultdict(list)
    for verdict in sorted(state.schedules, key=lambda verdict: verdict.key):
        by_repo[verdict.key.repo].append(verdict)
    if by_repo:
        rows, colours = zip(*(_repo_row(repo, own) for repo, own in by_repo.items()), strict=True)
        print_table(("REPO", "SCHEDULES", "NEXT (UTC)", "HEALTH"), rows, colours)
        typer.echo()


def _print_planned(state: Report) -> None:
    keys = {verdict.key for verdict in state.schedules}
    lines = [
        f"{pause.scope}. {shorten(str(pause), _LONGEST_DETAIL)}"
        for pause in state.planned_pauses
        if any(fnmatchcase(str(key), pause.scope or "") for key in keys)
    ] + [
        f"{each.next.key}: {count_of(each.left, 'slot')} left to backfill,"
        f" from {each.next.due_at:%Y-%m-%d %H:%M}. {shorten(full_reason(each.next), _LONGEST_DETAIL)}"
        for each in state.backfills
        if each.next.key in keys
    ]
    if lines:
        typer.secho("Planned", bold=True)
        typer.echo("\n".join(f"  {plain(line)}" for line in lines[:_MOST_LINES]))
        _print_rest(len(lines), "`fsc status --json` lists them.")


def _print_rest(total: int, how: str) -> None:
    typer.echo(f"  and {total - _MOST_LINES:,} more. {how}\n" if total > _MOST_LINES else "")


def _explanation(verdict: ScheduleHealth) -> Iterator[str]:
    yield shorten(verdict.detail, _LONGEST_DETAIL)
    slot = verdict.worst.slot if verdict.worst else None
    if slot and slot.diagnosis:
        yield from diagnosis_lines(slot.diagnosis)
    if slot and slot.run_url:
        yield slot.run_url


def _going_row(slot: Slot, now: datetime) -> tuple[str, ...]:
    name = f"  {slot.key} {shorten(what_is_sent(slot), 40)}"
    detail = shorten(slot.reason, _LONGEST_DETAIL) or slot.run_url or ""
    return name, f"{slot.state} for {format_duration(now - slot.active_since)}", detail


def _paused(verdicts: Sequence[ScheduleHealth]) -> dict[Switch, list[str]]:
    by_pause = defaultdict(list)
    for verdict in verdicts:
        if verdict.condition is Condition.PAUSED:
            by_pause[verdict.switch].append(str(verdict.key))
    return by_pause


def _repo_row(repo: str, verdicts: Sequence[ScheduleHealth]) -> tuple[tuple[str, ...], str]:
    counts = Counter(verdict.condition if verdict.healthy else "unhealthy" for verdict in verdicts)
    health = ", ".join(f"{counts[word]} {word}" for word in ("unhealthy", *Condition) if counts[word])
    upcoming = min(filter(None, (verdict.next_due_at for verdict in verdicts)), default=None)
    colour = "red" if counts["unhealthy"] else "" if any(verdict.is_on for verdict in verdicts) else "yellow"
    return (repo, f"{len(verdicts):,}", f"{upcoming:%Y-%m-%d %H:%M}" if upcoming else "", health), colour


def _summary(state: Report) -> str:
    bad = sum(not verdict.healthy for verdict in state.schedules)
    off = sum(not verdict.is_on for verdict in state.schedules)
    wider = f" Above: {count_of(len(state.problems), 'wider problem')}." if state.problems else ""
    total = count_of(len(state.schedules), "schedule")
    return f"{total}: {bad} unhealthy, {off} paused, off or disabled.{wider}"


def _strip(verdict: ScheduleHealth) -> str:
    return "".join(_MARKS[state] for state in verdict.strip)


def _row(verdict: ScheduleHealth) -> tuple[str, ...]:
    upcoming = f"{verdict.next_due_at:%Y-%m-%d %H:%M}" if verdict.next_due_at else ""
    detail = " ".join(_explanation(verdict))
    return str(verdict.key), verdict.condition, _strip(verdict), upcoming, detail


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
