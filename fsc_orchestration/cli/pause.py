"""`fsc pause` and `fsc resume`. They write to the ledger alone, so they work while Dagster is down."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime, timedelta
from typing import Annotated

import typer

from fsc_orchestration.cli.names import Names, whoami
from fsc_orchestration.cli.output import plain, read_time
from fsc_orchestration.cli.service import is_up, last_heard, open_service
from fsc_orchestration.config import Config
from fsc_orchestration.dispatch import pausing
from fsc_orchestration.dispatch.csv_sync import known_schedules
from fsc_orchestration.errors import UserError
from fsc_orchestration.health.model_state import going_stale, read_model_facts
from fsc_orchestration.ledger import slots
from fsc_orchestration.ledger.database import Ledger
from fsc_orchestration.ledger.model import OPEN
from fsc_orchestration.schedules.model import Key
from fsc_orchestration.text import count_of, listed
from fsc_orchestration.times import format_instant, parse_duration, utc_now

Note = Annotated[str, typer.Option("--note", help="Why, for whoever looks next.")]


def pause(
    names: Names,
    note: Note = "",
    length: Annotated[
        str | None, typer.Option("--for", metavar="DURATION", help="End by itself after, say, 2h.")
    ] = None,
    start: Annotated[
        str | None, typer.Option("--from", metavar="TIME", help="Begin then, not now. UTC unless it says.")
    ] = None,
    catch_up: Annotated[
        bool, typer.Option("--catch-up", help="When it ends, run each row's newest paused slot.")
    ] = False,
    wait: Annotated[bool, typer.Option("--wait", help="Return only when open runs have ended.")] = False,
) -> None:
    """Switch schedules off. The slots that they skip do not run later, unless you add --catch-up."""
    span = _span(length) if length is not None else None
    begins_at = read_time("--from", start) if start is not None else None
    if wait and begins_at and begins_at > utc_now():
        raise UserError("--wait is for a pause that begins now. Leave out --wait, or --from.")
    config, ledger = open_service()
    known_schedules(ledger, config)
    with ledger.write() as db:
        made = pausing.pause(
            db,
            names,
            by=whoami(),
            now=utc_now(),
            note=note,
            span=span,
            begins_at=begins_at,
            catches_up=catch_up,
        )
    for line in (*made.lines, *_tables_going_stale(ledger, made.keys, made.begins_at)):
        print(plain(line))
    is_used = _warn_if_unattended(ledger)
    if wait:
        _wait_for_runs(config, ledger, set(made.keys))
        if not is_used:
            raise UserError("So it is not known whether anything is running.")
        print("Nothing is running.")


def resume(
    names: Names,
    note: Note = "",
    everything: Annotated[bool, typer.Option("--all", help="End the narrower pauses too.")] = False,
) -> None:
    """End the pauses of that name or, if there are none, call off planned ones or start its schedules."""
    config, ledger = open_service()
    known_schedules(ledger, config)
    with ledger.write() as db:
        lines = pausing.resume(
            db, names, by=whoami(), now=utc_now(), note=note, narrower_too=everything, to_end_all="add --all"
        )
    for line in lines:
        print(plain(line))
    _warn_if_unattended(ledger)


def _tables_going_stale(ledger: Ledger, keys: Sequence[Key], at: datetime) -> Iterator[str]:
    with ledger.read() as db:
        own, readers = going_stale(read_model_facts(db, with_results=False), keys, at)
    for how, stale in (("will go stale", own), ("downstream will too", readers)):
        by_repo: dict[str, list[str]] = defaultdict(list)
        for model in stale:
            by_repo[model.repo].append(model.relation)
        for repo, names in sorted(by_repo.items()):
            yield f"In {repo}, {count_of(len(names), 'table')} {how}: {listed(names)}."


def _warn_if_unattended(ledger: Ledger) -> bool:
    """Say so when this may not be the service's ledger. False: no scheduler has ever used it."""
    heard_at = last_heard(ledger)
    if not is_up(ledger):
        since = f"since {format_instant(heard_at)}" if heard_at else "yet"
        warning = (
            f"No scheduler has used this ledger ({ledger.name}) {since}. If one is running, this has not"
            " reached it: set FSC_HOME and FSC_DATABASE_URL as it has them, and try again."
        )
        typer.secho(plain(warning), fg="yellow", err=True)
    return heard_at is not None


def _wait_for_runs(config: Config, ledger: Ledger, keys: Collection[Key]) -> None:
    # Imported here, because a plain pause needs no GitHub client.
    from fsc_orchestration.cli.run import attend

    with ledger.read() as db:
        ids = [slot.id for slot in slots.in_states(db) if slot.key in keys]
    if ids:
        attend(config, ledger, ids, until=lambda slot: slot.state not in OPEN)


def _span(text: str) -> timedelta:
    try:
        return parse_duration(text)
    except ValueError as error:
        raise UserError(f"--for: {error}") from None
