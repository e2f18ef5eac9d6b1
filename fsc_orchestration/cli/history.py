"""`fsc history`: what became of each slot, and why."""

from datetime import datetime
from typing import Annotated

import typer

from fsc_orchestration.cli import output
from fsc_orchestration.cli.names import OptionalNames, select
from fsc_orchestration.cli.output import JsonFlag, print_json, print_table
from fsc_orchestration.cli.service import open_service
from fsc_orchestration.dispatch.csv_sync import known_schedules
from fsc_orchestration.errors import UserError
from fsc_orchestration.ledger import slots
from fsc_orchestration.times import parse_instant

_TABLE_ROWS, _JSON_ROWS = 50, 1_000


def history(
    names: OptionalNames = None,
    start: Annotated[
        str | None, typer.Option("--from", metavar="TIME", help="Slots due from then on.")
    ] = None,
    end: Annotated[str | None, typer.Option("--to", metavar="TIME", help="Slots due before then.")] = None,
    limit: Annotated[
        int | None,
        typer.Option(min=1, max=10**7, help=f"The most slots: {_TABLE_ROWS}, or {_JSON_ROWS:,} with --json."),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Show slots, newest first, each with what became of it and why."""
    config, ledger = open_service()
    limit = limit or (_JSON_ROWS if as_json else _TABLE_ROWS)
    scheduled = known_schedules(ledger, config) if names else {}
    with ledger.read() as db:
        keys = (
            select(names, {*scheduled, *slots.recorded_keys(db)}, may_be_ambiguous=True).keys
            if names
            else None
        )
        found = slots.history(db, keys, start=_instant(start), end=_instant(end), limit=limit + 1)
    shown = found[:limit]
    if as_json:
        print_json([output.as_json(slot) for slot in shown])
    elif shown:
        print_table(output.HEADINGS, map(output.as_row, shown), [*map(output.colour, shown)])
    else:
        print(
            "No slots are recorded. `fsc plan` shows when they fall, and `fsc status` if the scheduler is up."
        )
    if len(found) > limit:
        typer.echo("There are older slots. Use --limit, or --from and --to.", err=True)


def _instant(text: str | None) -> datetime | None:
    try:
        return parse_instant(text) if text else None
    except ValueError as error:
        raise UserError(str(error)) from None
