"""`fsc backfill`: run the past slots that have not succeeded."""

import shlex
import sys
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Annotated

import typer

from fsc_orchestration.cli import output
from fsc_orchestration.cli.names import Names, whoami
from fsc_orchestration.cli.output import JsonFlag, plain, print_json, print_table
from fsc_orchestration.cli.run import NEEDS_DAGSTER, follow, require_github
from fsc_orchestration.cli.service import is_up, open_service
from fsc_orchestration.config import Config
from fsc_orchestration.dispatch.backfill import Backfill, describe, plan_backfill, record_backfill, with_crons
from fsc_orchestration.dispatch.csv_sync import known_schedules
from fsc_orchestration.errors import UserError
from fsc_orchestration.ledger import pauses, slots
from fsc_orchestration.ledger.database import Ledger
from fsc_orchestration.ledger.model import Reason, Slot, State
from fsc_orchestration.ledger.wording import what_is_sent
from fsc_orchestration.schedules.names import select
from fsc_orchestration.text import count_of, shorten
from fsc_orchestration.times import format_instant, utc_now

ASK_ABOVE = 20
_LONGEST_INPUTS = 80


def backfill(
    names: Names,
    start: Annotated[str, typer.Option("--from", metavar="TIME", help="ISO 8601, in UTC unless it says.")],
    end: Annotated[
        str | None, typer.Option("--to", metavar="TIME", help="Not included. Default: now.")
    ] = None,
    latest: Annotated[bool, typer.Option("--latest", help="Only each row's last slot in the range.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List the slots, and run none.")] = False,
    wait: Annotated[bool, typer.Option("--wait", help="Stay to the end. Exit 1 unless all succeed.")] = False,
    yes: Annotated[
        bool, typer.Option("--yes", "-y", help=f"Do not ask before over {ASK_ABOVE} runs.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Run the slots of a range that have not succeeded: oldest first, and one at a time for each workflow."""
    first, last = (
        output.read_time("--from", start),
        utc_now() if end is None else output.read_time("--to", end),
    )
    config, ledger = open_service()
    entries = known_schedules(ledger, config)
    schedules, notes = with_crons([entries[key].schedule for key in select(names, entries).keys])
    plan = partial(
        plan_backfill,
        schedules=schedules,
        start=first,
        end=last,
        now=utc_now(),
        latest=latest,
        history_lasts=config.retention.ledger,
    )
    with ledger.read() as db:
        found, known = plan(db), pauses.read(db)
    for line in (*notes, *describe(found, known, utc_now(), latest="--latest")):
        _say(line)
    if dry_run:
        return _print_plan(found.to_run, as_json)
    if wait and (found.to_run or found.going):
        _require_a_runner(config, ledger, found)
    if len(found.to_run) > ASK_ABOVE and not yes:
        _confirm(len(found.to_run))
    with ledger.write() as db:
        # Planned again, since another shell may have been quicker while we asked.
        found = plan(db)
        recorded = record_backfill(db, found, by=whoami(), now=utc_now())
    if recorded:
        stop = f"fsc cancel {shlex.join(names)} --backfill"
        _say(f"Planned {count_of(len(recorded), 'run')}. To stop them: {stop}")
        if not wait and not is_up(ledger):
            _say("The scheduler is not up. They begin when it is, or run this again with --wait.", "yellow")
    final = _see_through(config, ledger, [*found.going, *recorded]) if wait else recorded
    if as_json:
        print_json([output.as_json(slot) for slot in final])
    if wait and any(
        slot.state is not State.SUCCEEDED and slot.reason_code is not Reason.ALREADY_RAN for slot in final
    ):
        raise typer.Exit(1)
    return None


def _print_plan(to_run: Sequence[Slot], as_json: bool) -> None:
    if as_json:
        fields = ("repo", "workflow", "due_at", "ref", "inputs")
        print_json([{name: output.as_json(slot)[name] for name in fields} for slot in to_run])
    elif to_run:
        rows = (
            (f"{s.due_at:%Y-%m-%d %H:%M:%S}", str(s.key), shorten(what_is_sent(s), _LONGEST_INPUTS))
            for s in to_run
        )
        print_table(("DUE (UTC)", "SCHEDULE", "WITH"), rows)


def _require_a_runner(config: Config, ledger: Ledger, found: Backfill) -> None:
    require_github(config, ledger)
    if any(slot.is_native for slot in (*found.to_run, *found.going)) and not is_up(ledger):
        raise UserError(NEEDS_DAGSTER)


def _confirm(count: int) -> None:
    if not sys.stdin.isatty():
        raise UserError(
            f"That is over {ASK_ABOVE} runs, and there is nobody to ask. Add --yes to start them."
        )
    typer.confirm(f"Start {count:,} runs?", abort=True, err=True)


def _see_through(config: Config, ledger: Ledger, watched: Sequence[Slot]) -> list[Slot]:
    """Report each slot that ends or is paused. Interrupting this leaves the backfill to the scheduler."""
    ids = [slot.id for slot in watched]
    for slot in follow(config, ledger, ids, until=lambda slot: not slot.is_open):
        if not slot.is_open or slot.reason_code is Reason.PAUSED:
            _say(f"{format_instant(slot.due_at)} {output.as_line(slot)}", output.colour(slot))
    with ledger.read() as db:
        final = sorted(slots.by_ids(db, ids), key=lambda slot: (slot.key, slot.due_at))
    if counts := Counter(slot.state.replace("_", " ") for slot in final):
        _say(f"{', '.join(f'{count:,} {state}' for state, count in counts.most_common())}.")
    return final


def _say(line: str, colour: str = "") -> None:
    typer.secho(plain(line), fg=colour or None, err=True)
