"""`fsc history`: what became of each slot, and why; and who paused or resumed."""

from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from typing import Annotated

import typer
from sqlalchemy import Connection

from fsc_orchestration.cli import output
from fsc_orchestration.cli.names import OptionalNames
from fsc_orchestration.cli.output import JsonFlag, print_json, print_table
from fsc_orchestration.cli.service import open_service
from fsc_orchestration.dispatch.csv_sync import known_schedules
from fsc_orchestration.errors import UserError
from fsc_orchestration.ledger import pauses, slots
from fsc_orchestration.ledger.model import OPEN, Slot, SlotEvent, State
from fsc_orchestration.ledger.pauses import Action, PauseChange
from fsc_orchestration.ledger.wording import attempt_url
from fsc_orchestration.schedules.model import Key
from fsc_orchestration.schedules.names import select
from fsc_orchestration.text import shorten
from fsc_orchestration.times import format_duration, format_instant, parse_instant

_TABLE_ROWS, _JSON_ROWS = 50, 1_000
_LONGEST_ERROR = 200
_STATES = {"open": OPEN, **{state.value: (state,) for state in State}}
_VERBS = {
    Action.PAUSE: "Paused",
    Action.END: "Resumed",
    Action.EXEMPT: "Exempted from a wider pause",
    Action.START: "Started",
    Action.START_ALL: "Switched on",
    Action.UNDO_START_ALL: "Switched off",
}

Row = tuple[datetime, tuple[str, ...], str]


def history(
    names: OptionalNames = None,
    start: Annotated[
        str | None, typer.Option("--from", metavar="TIME", help="Slots due from then on.")
    ] = None,
    end: Annotated[str | None, typer.Option("--to", metavar="TIME", help="Slots due before then.")] = None,
    state: Annotated[
        list[str] | None,
        typer.Option(
            help="Only slots in these states, such as failed,too_late or open.",
            autocompletion=lambda: [*_STATES],
        ),
    ] = None,
    only_pauses: Annotated[bool, typer.Option("--pauses", help="Only pauses and resumes.")] = False,
    limit: Annotated[
        int | None,
        typer.Option(min=1, max=10**7, help=f"The most slots: {_TABLE_ROWS}, or {_JSON_ROWS:,} with --json."),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Show slots, newest first, each with what became of it and why."""
    states, first, last = _states(state or ()), _instant(start), _instant(end)
    config, ledger = open_service()
    limit = limit or (_JSON_ROWS if as_json else _TABLE_ROWS)
    scheduled = known_schedules(ledger, config) if names else {}
    with ledger.read() as db:
        known = {*scheduled, *slots.recorded_keys(db)} if names else set()
        keys = select(names, known, may_be_ambiguous=True).keys if names else None
        if only_pauses:
            return _print_changes(_pause_changes(db, keys, first, last)[:limit], as_json)
        some = None if keys is None or len(keys) == len(known) > 1 else keys
        found = slots.history(db, some, start=first, end=last, states=states, limit=limit + 1)
        shown, has_more = found[:limit], len(found) > limit
        attempts = slots.earlier_attempts(db, shown)
        changes = (
            []
            if as_json or states
            else _pause_changes(db, keys, shown[-1].due_at if has_more else first, last)
        )
    if as_json:
        print_json([output.as_json(slot) | {"earlier_attempts": attempts[slot.id]} for slot in shown])
    else:
        rows = [row for slot in shown for row in _slot_rows(slot, attempts[slot.id])]
        _print_rows(sorted([*rows, *map(_change_row, changes[:limit])], key=lambda row: row[0], reverse=True))
        if not shown:
            hint = "`fsc plan` shows when they fall, and `fsc status` if the scheduler is up."
            print("No slots are in that state." if states else f"No slots are recorded. {hint}")
    if has_more:
        typer.echo("There are older slots. Use --limit, or --from and --to.", err=True)
    return None


def _pause_changes(
    db: Connection, keys: Collection[Key] | None, start: datetime | None, end: datetime | None
) -> list[PauseChange]:
    """Newest first."""
    known = pauses.read(db).log
    # An end at the very moment of a new pause only made room for it.
    replaced = {(change.scope, change.made_at) for change in known if change.action is Action.PAUSE}
    return [
        change
        for change in reversed(known)
        if (start or change.made_at) <= change.made_at
        and not (end and end <= change.made_at)
        and not (change.action is Action.END and (change.scope, change.made_at) in replaced)
        and (keys is None or any(pauses.covers(change.scope, pauses.scope_of(key)) for key in keys))
    ]


def _print_changes(changes: Sequence[PauseChange], as_json: bool) -> None:
    if as_json:
        print_json(changes)
    elif changes:
        print_table(
            ("WHEN (UTC)", "NAME", "WHAT"),
            ((f"{c.made_at:%Y-%m-%d %H:%M:%S}", c.scope, _said(c)) for c in changes),
        )
    else:
        print("No pauses or resumes are recorded.")


def _print_rows(rows: Sequence[Row]) -> None:
    if rows:
        print_table(output.HEADINGS, (cells for _, cells, _ in rows), [colour for _, _, colour in rows])


def _slot_rows(slot: Slot, attempts: Sequence[SlotEvent]) -> Iterator[Row]:
    yield slot.due_at, output.as_row(slot), output.colour(slot)
    for each in reversed(attempts):
        took = format_duration(each.ended_at - each.started_at) if each.started_at and each.ended_at else ""
        error = shorten(each.diagnosis.error or "", _LONGEST_ERROR) if each.diagnosis else ""
        cells = (
            "",
            f"  attempt {each.attempt}",
            each.conclusion or "",
            "",
            took,
            error or each.reason,
            attempt_url(slot, each) or "",
        )
        yield slot.due_at, cells, ""


def _change_row(change: PauseChange) -> Row:
    return (
        change.made_at,
        (f"{change.made_at:%Y-%m-%d %H:%M:%S}", change.scope, "", "", "", _said(change), ""),
        "cyan",
    )


def _said(change: PauseChange) -> str:
    until = f" until {format_instant(change.until)}" if change.until else ""
    until = f" from {format_instant(change.starts_at)}{until}" if change.starts_at else until
    until += ", with catch-up" * change.catches_up
    return f"{_VERBS[change.action]} by {change.made_by}{until}{f': {change.note}' if change.note else '.'}"


def _states(typed: Sequence[str]) -> set[State]:
    words = ["_".join(word.lower().replace("-", " ").split()) for each in typed for word in each.split(",")]
    if unknown := [word for word in words if word not in _STATES]:
        raise UserError(output.plain(f'--state: "{unknown[0]}" is none of {", ".join(_STATES)}.'))
    return {state for word in words for state in _STATES[word]}


def _instant(text: str | None) -> datetime | None:
    try:
        return parse_instant(text) if text else None
    except ValueError as error:
        raise UserError(str(error)) from None
