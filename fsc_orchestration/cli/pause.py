"""`fsc pause` and `fsc resume`. They write to the ledger alone, so they work while Dagster is down."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Annotated

import typer

from fsc_orchestration.cli.names import Names, whoami
from fsc_orchestration.cli.output import plain, read_time
from fsc_orchestration.cli.service import is_up, last_heard, open_service
from fsc_orchestration.config import Config
from fsc_orchestration.dispatch.csv_sync import known_schedules
from fsc_orchestration.errors import UserError
from fsc_orchestration.health.model_state import going_stale, read_model_facts
from fsc_orchestration.ledger import pauses, slots, stored_schedules
from fsc_orchestration.ledger.database import Ledger
from fsc_orchestration.ledger.pauses import Pauses, Switch
from fsc_orchestration.ledger.stored_schedules import StoredSchedule
from fsc_orchestration.schedules.model import Key
from fsc_orchestration.schedules.names import select
from fsc_orchestration.text import count_of, listed
from fsc_orchestration.times import format_instant, parse_duration, utc_now

_LONGEST_NOTE = 1_000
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
    span, note = _span(length) if length is not None else None, _checked(note)
    begins_at = read_time("--from", start) if start is not None else None
    if wait and begins_at and begins_at > utc_now():
        raise UserError("--wait is for a pause that begins now. Leave out --wait, or --from.")
    config, ledger = open_service()
    scopes, keys = select(names, _pausable(ledger, known_schedules(ledger, config)))
    with ledger.write() as db:
        now = utc_now()
        starts_at, until = pauses.window(begins_at, span, now)
        replaced = [
            own
            for scope in scopes
            for own in pauses.pause(
                db,
                scope,
                by=whoami(),
                now=now,
                note=note,
                until=until,
                starts_at=starts_at,
                catches_up=catch_up,
            )
        ]
        after = pauses.read(db)
    end = f" until {format_instant(until)}" if until else ""
    if starts_at:
        print(
            plain(
                f"Will pause {_named(keys)} from {format_instant(starts_at)}{end}. `fsc resume` calls it off."
            )
        )
    else:
        print(plain(f"Paused {_named(keys)}{end}."))
    if catch_up:
        print("When it ends, each row's newest paused slot runs.")
    for earlier in replaced:
        print(plain(f"That replaces your own earlier pause. {earlier.switch}"))
    for line in _still_paused(after, keys, until, "Stays paused after that") if until else ():
        print(plain(line))
    for line in _tables_going_stale(ledger, keys, starts_at or now):
        print(plain(line))
    is_used = _warn_if_unattended(ledger)
    if wait:
        _wait_for_runs(config, ledger, set(keys))
        if not is_used:
            raise UserError("So it is not known whether anything is running.")
        print("Nothing is running.")


def resume(
    names: Names,
    note: Note = "",
    everything: Annotated[bool, typer.Option("--all", help="End the narrower pauses too.")] = False,
) -> None:
    """End the pauses of that name or, if there are none, call off planned ones or start its schedules."""
    note = _checked(note)
    config, ledger = open_service()
    entries = known_schedules(ledger, config)
    known = _pausable(ledger, entries)
    with ledger.write() as db:
        now, before = utc_now(), pauses.read(db)
        # A pause may outlive the rows that it was made for.
        exact = {
            Key(*scope.rsplit("/", 1))
            for p in (*before.live(now), *before.planned(now))
            if pauses.is_name(scope := p.made.scope)
        }
        scopes, keys = select(names, known | exact)
        for scope in scopes:
            own = [key for key in keys if pauses.covers(scope, pauses.scope_of(key))]
            pauses.resume(db, scope, own, by=whoami(), now=now, note=note, narrower_too=everything)
        after = pauses.read(db)
    for line in _describe_resume(before, after, keys, entries, now):
        print(plain(line))
    _warn_if_unattended(ledger)


def _describe_resume(
    before: Pauses, after: Pauses, keys: Sequence[Key], entries: Mapping[Key, StoredSchedule], now: datetime
) -> Iterator[str]:
    on = [key for key in keys if after.position(key, now).is_on and not before.position(key, now).is_on]
    if resumed := [key for key in on if before.is_started(key, now)]:
        yield f"Resumed {_named(resumed)}."
    if started := [key for key in on if not before.is_started(key, now)]:
        yield f"Started {_named(started)} for the first time."
    were_coming, coming = (_planned_for(known, keys, now) for known in (before, after))
    called_off = {switch: names for switch, names in were_coming.items() if switch not in coming}
    yield from (f"Called off for {listed(names)}: {switch}" for switch, names in called_off.items())
    yield from (f"Still planned for {listed(names)}: {switch}" for switch, names in coming.items())
    if not on and not called_off:
        yield "Nothing was switched on."
    if held := list(_still_paused(after, keys, now, "Still paused")):
        yield from held
        yield "Resume those by the name that they were paused with, or add --all."
    if never := [key for key in keys if not after.is_started(key, now)]:
        yield f"Never started, and so still off: {_named(never)}. A resume that ends no pause starts them."
    for key in keys:
        if key in entries and not entries[key].schedule.enabled:
            yield f"{key} stays off: its row has enabled=false."


def _still_paused(known: Pauses, keys: Sequence[Key], at: datetime, heading: str) -> Iterator[str]:
    held: dict[Switch, list[str]] = defaultdict(list)
    for key in keys:
        for each in known.holding(key, at):
            held[each.switch].append(str(key))
    return (f"{heading}: {listed(names)}. {switch}" for switch, names in held.items())


def _planned_for(known: Pauses, keys: Sequence[Key], at: datetime) -> dict[Switch, list[str]]:
    coming: dict[Switch, list[str]] = defaultdict(list)
    for key in keys:
        for each in known.planned(at, key):
            coming[each.switch].append(str(key))
    return coming


def _tables_going_stale(ledger: Ledger, keys: Sequence[Key], at: datetime) -> Iterator[str]:
    with ledger.read() as db:
        own, readers = going_stale(read_model_facts(db, with_results=False), keys, at)
    for how, stale in (("will go stale", own), ("downstream will too", readers)):
        by_repo: dict[str, list[str]] = defaultdict(list)
        for model in stale:
            by_repo[model.repo].append(model.relation)
        for repo, names in sorted(by_repo.items()):
            yield f"In {repo}, {count_of(len(names), 'table')} {how}: {listed(names)}."


def _pausable(ledger: Ledger, entries: Collection[Key]) -> set[Key]:
    """Rows that were removed a short while ago may yet come back."""
    with ledger.read() as db:
        return {*entries, *(row.key for row in stored_schedules.removed(db, utc_now()))}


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
        attend(config, ledger, ids, until=lambda slot: not slot.is_open)


def _named(keys: Sequence[Key]) -> str:
    return str(keys[0]) if len(keys) == 1 else f"{len(keys):,} schedules"


def _checked(note: str) -> str:
    if len(note) > _LONGEST_NOTE:
        raise UserError(f"--note: it is longer than {_LONGEST_NOTE:,} characters. Shorten it.")
    return plain(note)


def _span(text: str) -> timedelta:
    try:
        span = parse_duration(text)
    except ValueError as error:
        raise UserError(f"--for: {error}") from None
    if not span:
        raise UserError("--for: a pause of no length would do nothing. Leave it out to pause until resumed.")
    return span
