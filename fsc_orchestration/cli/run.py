"""`fsc run` and `fsc cancel`: with the shell's GitHub credentials, or through the running scheduler."""

import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from glob import has_magic
from typing import Annotated

import typer

from fsc_orchestration.cli import output
from fsc_orchestration.cli.names import Names, whoami
from fsc_orchestration.cli.output import JsonFlag, as_line, plain, print_json
from fsc_orchestration.cli.service import is_up, open_service
from fsc_orchestration.config import Config
from fsc_orchestration.dispatch.csv_sync import known_schedules
from fsc_orchestration.dispatch.planner import record_manual, usual_row
from fsc_orchestration.errors import UserError
from fsc_orchestration.github.auth import missing_credentials
from fsc_orchestration.github.client import GitHub, connect_if_possible
from fsc_orchestration.ledger import pauses, planned, slots
from fsc_orchestration.ledger.database import Ledger
from fsc_orchestration.ledger.model import Reason, Slot, State
from fsc_orchestration.ledger.pauses import scope_of
from fsc_orchestration.ledger.stored_schedules import StoredSchedule
from fsc_orchestration.ledger.wording import what_is_sent
from fsc_orchestration.runs.manual import (
    ask_to_cancel,
    cancel_backfills,
    find_workflow,
    prepare_run,
    run_and_wait,
    watch,
)
from fsc_orchestration.schedules.model import Key, Schedule, Trigger, quoted
from fsc_orchestration.schedules.names import UnknownNameError, select
from fsc_orchestration.text import count_of, listed
from fsc_orchestration.times import utc_now

NEEDS_DAGSTER = "A row with a dbt command runs in Dagster, which is not up. Start it with `fsc dev`."


def require_github(config: Config, ledger: Ledger) -> None:
    if (why := missing_credentials(config)) and not is_up(ledger):
        raise UserError(f"{why} Or start the scheduler, which would then do this for you.")


def attend(
    config: Config, ledger: Ledger, ids: Collection[int], *, until: Callable[[Slot], bool]
) -> list[Slot]:
    """Report each slot's progress until all meet `until`, and return them as they then stand."""
    for slot in follow(config, ledger, ids, until=until):
        if not until(slot):
            typer.echo(as_line(slot), err=True)
    with ledger.read() as db:
        return slots.by_ids(db, ids)


def follow(
    config: Config, ledger: Ledger, ids: Collection[int], *, until: Callable[[Slot], bool]
) -> Iterator[Slot]:
    """Yield each change of these slots. Without credentials here, the work is left to the scheduler."""
    if github := connect_if_possible(config):
        return run_and_wait(ledger, github, config.github, ids, until=until)

    def wait_for_scheduler(_: Sequence[Slot]) -> None:
        require_github(config, ledger)
        time.sleep(1)

    return watch(ledger, ids, until=until, meanwhile=wait_for_scheduler)


def run(
    names: Names,
    row: Annotated[
        int | None,
        typer.Option(
            min=1, help="Which of the workflow's enabled rows. Default: the one that fires most often."
        ),
    ] = None,
    inputs: Annotated[
        list[str] | None,
        typer.Option("--input", metavar="KEY=VALUE", help="Set an input, over the row's. May be repeated."),
    ] = None,
    ref: Annotated[str | None, typer.Option(metavar="REF", help="The branch or tag to run.")] = None,
    wait: Annotated[bool, typer.Option("--wait", help="Stay to the end. Exit 1 unless all succeed.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Run workflows now, even paused ones and those that have no row."""
    given = _inputs(inputs or ())
    if ref is not None and not ref.strip():
        raise UserError("--ref is empty. Name a branch or tag, or leave it out.")
    config, ledger = open_service()
    github = connect_if_possible(config)
    chosen = _schedules_to_run(names, ledger, config, github)
    require_github(config, ledger)
    with ledger.read() as db:
        rows = [
            (each, _numbered_row(each, row) if row else usual_row(db, each, utc_now())) for each in chosen
        ]
    if any(trigger.dbt for _, trigger in rows) and not is_up(ledger):
        raise UserError(NEEDS_DAGSTER)
    prepared = [
        prepare_run(config, github, each, trigger, inputs=given, ref=ref and ref.strip())
        for each, trigger in rows
    ]
    for each in prepared:
        if each.unchecked:
            warning = f"{each.schedule.key} was not checked against its workflow file. {each.unchecked}"
            typer.secho(plain(warning), fg="yellow", err=True)
    with ledger.write() as db:
        asked = [
            record_manual(db, each.schedule, by=whoami(), now=utc_now(), row=each.row) for each in prepared
        ]
    for slot, (schedule, trigger) in zip(asked, rows, strict=True):
        number, total = schedule.triggers.index(trigger) + 1, len(schedule.triggers)
        which = f" That is row {number} of its {total}; --row picks another." if total > 1 else ""
        sent = what_is_sent(slot) or "no inputs"
        trial = "" if slot.request.starts_downstream else " No row has that ref, so no `after` row follows."
        typer.echo(plain(f"Starting {slot.key} with {sent}.{which}{trial}"), err=True)
    ids = [slot.id for slot in asked]
    final = attend(
        config, ledger, ids, until=lambda slot: not slot.is_open or (not wait and _was_tried(slot))
    )
    _print(final, as_json)
    if any(slot.state is State.WAITING for slot in final) and not is_up(ledger):
        ask_to_cancel(ledger, [slot.id for slot in final if slot.state is State.WAITING], by=whoami())
        raise UserError("What was waiting has been withdrawn, because the scheduler is not up to send it.")
    if any(not slot.is_open and slot.state is not State.SUCCEEDED for slot in final):
        raise typer.Exit(1)


def cancel(
    names: Names,
    only_backfill: Annotated[bool, typer.Option("--backfill", help="Leave all but backfills alone.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Cancel the workflows' open runs and backfills, and wait for them to stop. Their schedules stay on."""
    config, ledger = open_service()
    scheduled = known_schedules(ledger, config)
    with ledger.read() as db:
        busy = (*slots.in_states(db), *planned.next_in_backfills(db))
    keys = set(select(names, {*scheduled, *(slot.key for slot in busy)}).keys)
    # First, or the next slot would start as the running one stops.
    dropped = cancel_backfills(ledger, keys, by=whoami())
    if dropped and not as_json:
        print(f"Cancelled {count_of(len(dropped), 'planned slot')} of backfills.")
    with ledger.read() as db:
        ids = [s.id for s in slots.in_states(db) if s.key in keys and (s.is_backfill or not only_backfill)]
    if ids:
        require_github(config, ledger)
        ask_to_cancel(ledger, ids, by=whoami())
    elif not as_json:
        print("No backfill is running." if only_backfill else "Nothing is running.")
    final = attend(
        config, ledger, ids, until=lambda s: not s.is_open or s.reason_code is Reason.CANCEL_REFUSED
    )
    _print([*final, *dropped] if as_json else final, as_json)
    if any(slot.is_open for slot in final):
        raise typer.Exit(1)


def _inputs(typed: Sequence[str]) -> dict[str, str]:
    inputs: dict[str, str] = {}
    for name, equals, value in (each.partition("=") for each in typed):
        if not (equals and name.strip()):
            raise UserError(f"--input: {quoted(name + equals + value)} is not KEY=VALUE. Write it as days=7.")
        if inputs.setdefault(name.strip(), value) != value:
            raise UserError(f"--input: {quoted(name.strip())} is given twice. Keep one.")
    return inputs


def _schedules_to_run(
    names: Sequence[str], ledger: Ledger, config: Config, github: GitHub | None
) -> list[Schedule]:
    """A workflow without a row runs only by its own name, so that a glob never starts a deploy."""
    entries, with_rows, without = known_schedules(ledger, config), [], {}
    for name in names:
        try:
            select([name], entries)
            with_rows.append(name)
        except UnknownNameError:
            if has_magic(name):
                raise
            found = find_workflow(name, entries, config, github)
            without[found.key] = found
    return [*_with_rows(with_rows, entries, ledger), *without.values()]


def _with_rows(names: Sequence[str], entries: Mapping[Key, StoredSchedule], ledger: Ledger) -> list[Schedule]:
    """A repo's name or a glob passes over a workflow that is disabled, or that another of them will start."""
    scopes, keys = select(names, entries)
    disabled = [key for key in keys if not entries[key].schedule.enabled and scope_of(key) not in scopes]
    if disabled:
        left_out = f"Left out, because enabled is false: {listed([*map(str, disabled)])}. Name one to run it."
        if disabled == keys:
            raise UserError(plain(left_out))
        typer.echo(plain(left_out), err=True)
    chosen = {key: entries[key].schedule for key in keys if key not in disabled}
    following = [
        key
        for key, schedule in chosen.items()
        if scope_of(key) not in scopes
        and any(row.after and chosen.keys() >= set(row.upstream) for row in schedule.triggers)
    ]
    with ledger.read() as db:
        known_pauses, now = pauses.read(db), utc_now()
    if following := [key for key in following if known_pauses.position(key, now).is_on]:
        names_left = listed([*map(str, following)])
        typer.echo(plain(f"Left to start when their `after` workflows succeed: {names_left}."), err=True)
    return [schedule for key, schedule in chosen.items() if key not in following]


def _numbered_row(schedule: Schedule, number: int) -> Trigger:
    if number > len(schedule.triggers):
        raise UserError(plain(f"--row: {schedule.key} has only {count_of(len(schedule.triggers), 'row')}."))
    return schedule.triggers[number - 1]


def _was_tried(slot: Slot) -> bool:
    return (
        bool(slot.reason_code)
        if slot.state is State.WAITING
        else slot.state not in {State.SENDING, State.UNCLEAR}
    )


def _print(final: Sequence[Slot], as_json: bool) -> None:
    if as_json:
        print_json([output.as_json(slot) for slot in final])
    else:
        for slot in final:
            print(output.as_line(slot))
