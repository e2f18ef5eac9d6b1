"""`fsc run` and `fsc cancel`."""

from collections.abc import Sequence
from typing import Annotated

import typer

from fsc_orchestration.cli import slot_view
from fsc_orchestration.cli.attending import attend, require_github, scheduler_is_up
from fsc_orchestration.cli.names import Names, select, whoami
from fsc_orchestration.cli.output import JsonFlag, print_json
from fsc_orchestration.demo.project import current_config
from fsc_orchestration.dispatch.manual import ask_to_cancel
from fsc_orchestration.dispatch.planning import record_manual
from fsc_orchestration.dispatch.reloading import known_schedules
from fsc_orchestration.errors import UserError
from fsc_orchestration.ledger import slots
from fsc_orchestration.ledger.database import open_ledger
from fsc_orchestration.ledger.records import Slot, State
from fsc_orchestration.times import utc_now

_NOT_CANCELLED = "It could not be cancelled."


def run(
    names: Names,
    wait: Annotated[bool, typer.Option("--wait", help="Stay to the end. Exit 1 unless all succeed.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Run workflows now, even paused ones."""
    config = current_config()
    ledger = open_ledger(config)
    entries = known_schedules(ledger, config)
    chosen = [entries[key].schedule for key in select(names, entries).keys]
    require_github(config, ledger)
    if any(schedule.triggers[0].dbt for schedule in chosen) and not scheduler_is_up(ledger):
        raise UserError("A row with a dbt command runs in Dagster, which is not up. Start it with `fsc dev`.")
    with ledger.write() as db:
        ids = [record_manual(db, schedule, by=whoami(), now=utc_now()).id for schedule in chosen]
    final = attend(
        config, ledger, ids, until=lambda slot: not slot.is_open or (not wait and _was_tried(slot))
    )
    _print(final, as_json)
    if any(slot.state is State.WAITING for slot in final) and not scheduler_is_up(ledger):
        ask_to_cancel(ledger, [slot.id for slot in final if slot.state is State.WAITING], by=whoami())
        raise UserError("What was waiting has been withdrawn, because the scheduler is not up to send it.")
    if any(not slot.is_open and slot.state is not State.SUCCEEDED for slot in final):
        raise typer.Exit(1)


def cancel(names: Names, as_json: JsonFlag = False) -> None:
    """Cancel the workflows' open runs, and wait for them to stop. Their schedules stay on."""
    config = current_config()
    ledger = open_ledger(config)
    scheduled = known_schedules(ledger, config)
    with ledger.read() as db:
        open_slots = slots.in_states(db)
    keys = set(select(names, {*scheduled, *(slot.key for slot in open_slots)}).keys)
    ids = [slot.id for slot in open_slots if slot.key in keys]
    if ids:
        require_github(config, ledger)
        ask_to_cancel(ledger, ids, by=whoami())
    elif not as_json:
        print("Nothing is running.")
    final = attend(config, ledger, ids, until=lambda s: not s.is_open or s.reason.startswith(_NOT_CANCELLED))
    _print(final, as_json)
    if any(slot.is_open for slot in final):
        raise typer.Exit(1)


def _was_tried(slot: Slot) -> bool:
    return (
        bool(slot.reason) if slot.state is State.WAITING else slot.state not in {State.SENDING, State.UNCLEAR}
    )


def _print(final: Sequence[Slot], as_json: bool) -> None:
    if as_json:
        print_json([slot_view.as_json(slot) for slot in final])
    else:
        for slot in final:
            print(slot_view.as_line(slot))
