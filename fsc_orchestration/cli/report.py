"""`fsc report`: how a period went, against the one before."""

from datetime import timedelta
from typing import Annotated

import typer

from fsc_orchestration.cli.names import OptionalNames
from fsc_orchestration.cli.output import JsonFlag, OutFile, plain, print_json, print_table, read_time
from fsc_orchestration.cli.service import open_service
from fsc_orchestration.errors import UserError
from fsc_orchestration.ledger import slots
from fsc_orchestration.report.page import Page, write_html
from fsc_orchestration.schedules.names import select
from fsc_orchestration.times import LONG_AGO, utc_now

_MOST_ROWS = 5


def report(
    names: OptionalNames = None,
    days: Annotated[int, typer.Option(min=1, max=366, help="The period's length.")] = 30,
    end: Annotated[str | None, typer.Option("--to", metavar="TIME", help="Its end, if not now.")] = None,
    out: OutFile = None,
    as_json: JsonFlag = False,
) -> None:
    """Show trends: punctuality, success, what got slower or is flaky, and where run time goes."""
    # Imported here, so that `fsc --help` does not wait for pandas.
    from fsc_orchestration.report.trends import read_trends
    from fsc_orchestration.report.wording import trends_page

    until = read_time("--to", end) if end else utc_now()
    if not LONG_AGO < until < utc_now() + timedelta(days=366):
        raise UserError("--to: no ledger has slots near that time. Check the year.")
    config, ledger = open_service()
    with ledger.read() as db:
        keys = set(select(names, slots.recorded_keys(db), may_be_ambiguous=True).keys) if names else None
        trends = read_trends(db, keys, until - timedelta(days=days), until)
    page = trends_page(trends, "This is the demo, whose first week is made up." if config.is_demo else "")
    if out:
        write_html(page, out)
    if as_json:
        print_json(trends)
    elif out:
        typer.echo(plain(f"Wrote {out}."))
    else:
        _print(page)


def _print(page: Page) -> None:
    typer.secho(page.period, bold=True)
    print_table([], [(each.label, each.value, each.before, each.remark) for each in page.headlines])
    for section in page.sections:
        typer.secho(f"\n{section.title}{'' if section.rows else ': none found'}", bold=bool(section.rows))
        if section.rows:
            print_table([heading.upper() for heading in section.headings], section.rows[:_MOST_ROWS])
        if more := section.rows[_MOST_ROWS:]:
            typer.echo(f"and {len(more):,} more, in --out FILE or --json")
