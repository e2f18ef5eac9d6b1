"""`fsc pause` and `fsc resume`. They write to the ledger alone, so they work while Dagster is down."""

from collections.abc import Collection
from datetime import timedelta
from typing import Annotated

import typer

from fsc_orchestration.cli.names import Names, select, whoami
from fsc_orchestration.cli.output import plain
from fsc_orchestration.config import Config
from fsc_orchestration.demo.project import current_config
from fsc_orchestration.dispatch.reloading import known_schedules
from fsc_orchestration.errors import UserError
from fsc_orchestration.ledger import slots, switches
from fsc_orchestration.ledger.database import Ledger, open_ledger
from fsc_orchestration.ledger.switches import Flip
from fsc_orchestration.schedules.model import Key
from fsc_orchestration.times import format_instant, parse_duration, utc_now

_LONGEST_NOTE = 1_000
Note = Annotated[str, typer.Option("--note", help="Why, for whoever looks next.")]


def pause(
    names: Names,
    note: Note = "",
    length: Annotated[
        str | None, typer.Option("--for", metavar="DURATION", help="End by itself after, say, 2h.")
    ] = None,
    wait: Annotated[bool, typer.Option("--wait", help="Return only when open runs have ended.")] = False,
) -> None:
    """Switch schedules off. The slots that they skip are never replayed."""
    span = _span(length) if length is not None else None
    config = current_config()
    ledger = open_ledger(config)
    keys = _flip(config, ledger, names, is_on=False, note=note, span=span)
    if wait:
        _wait_for_runs(config, ledger, set(keys))


def resume(names: Names, note: Note = "") -> None:
    """Switch schedules on, from their next slot."""
    config = current_config()
    _flip(config, open_ledger(config), names, is_on=True, note=note, span=None)


def _span(text: str) -> timedelta:
    try:
        span = parse_duration(text)
    except ValueError as error:
        raise UserError(f"--for: {error}") from None
    if not span:
        raise UserError("--for: a pause of no length would do nothing. Leave it out to pause until resumed.")
    return span


def _flip(
    config: Config, ledger: Ledger, names: list[str], *, is_on: bool, note: str, span: timedelta | None
) -> list[Key]:
    if len(note) > _LONGEST_NOTE:
        raise UserError(f"--note: it is longer than {_LONGEST_NOTE:,} characters. Shorten it.")
    entries = known_schedules(ledger, config)
    scopes, keys = select(names, entries)
    with ledger.write() as db:
        now = utc_now()
        until = now + span if span else None
        for scope in scopes:
            flip = Flip(
                scope=scope, is_on=is_on, made_by=whoami(), made_at=now, note=plain(note), until=until
            )
            switches.record(db, flip)
    what = str(keys[0]) if len(keys) == 1 else f"{len(keys):,} schedules"
    end = f" until {format_instant(until)}" if until else ""
    print(plain(f"{'Resumed' if is_on else 'Paused'} {what}{end}."))
    for key in (key for key in keys if is_on and not entries[key].schedule.enabled):
        print(plain(f"{key} stays off: its row has enabled=false."))
    return keys


def _wait_for_runs(config: Config, ledger: Ledger, keys: Collection[Key]) -> None:
    # Imported here, because a plain pause needs no GitHub client.
    from fsc_orchestration.cli.attending import attend

    with ledger.read() as db:
        ids = [slot.id for slot in slots.in_states(db) if slot.key in keys]
    if ids:
        attend(config, ledger, ids, until=lambda slot: not slot.is_open)
    print("Nothing is running.")
