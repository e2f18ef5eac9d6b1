"""The sensor that launches native slots' runs, ahead of the instant where it can, and follows them."""

from collections.abc import Iterator, Sequence

import dagster as dg

from fsc_orchestration.dbt.runner.slots import (
    STANDBY_PATIENCE,
    Order,
    Standby,
    launch_key,
    native_slots,
    run_url,
    update_slot,
    wanting_standby,
)
from fsc_orchestration.defs import resources
from fsc_orchestration.defs.dbt.native_runs import (
    DUE_TAG,
    STANDBY,
    WORKFLOW_TAG,
    Row,
    dbt_command,
    run_row,
    standby_of,
)
from fsc_orchestration.defs.internals import runs
from fsc_orchestration.defs.internals.runs import SLOT_TAG
from fsc_orchestration.defs.internals.storage import lasting_instance
from fsc_orchestration.ledger import slots
from fsc_orchestration.ledger.model import Slot
from fsc_orchestration.times import utc_now

# By then its worker has given up and exited.
_CLEAR_AWAY_AFTER = 2 * STANDBY_PATIENCE


@dg.sensor(job=dbt_command, minimum_interval_seconds=3, default_status=dg.DefaultSensorStatus.RUNNING)
def fsc_dbt_native_runs(context: dg.SensorEvaluationContext) -> Iterator[dg.RunRequest]:
    """Launches a run for each slot whose row has a dbt command, and follows it to its end."""
    instance = lasting_instance(context)
    standbys = list(_settle_standbys(instance))
    yield from _follow_slots(context, instance, standbys)
    with resources.ledger().read() as db:
        coming = wanting_standby(db, standbys, utc_now())
    for slot in coming:
        yield _request(slot, f"{launch_key(slot)} {STANDBY}", STANDBY)


def _settle_standbys(instance: dg.DagsterInstance) -> Iterator[Standby]:
    """Tag those that have taken their slot, delete those that never will, and yield the others."""
    tagged = (each.dagster_run for each in instance.get_run_records(dg.RunsFilter(tags={SLOT_TAG: STANDBY})))
    for standby in filter(None, map(standby_of, tagged)):
        is_past = utc_now() > standby.due_at + _CLEAR_AWAY_AFTER
        with resources.ledger().read() as db:
            recorded = slots.at(db, standby.key, standby.due_at)
        if taken := next((slot for slot in recorded if slot.run_url == run_url(standby.run_id)), None):
            runs.add_tags(instance, standby.run_id, {SLOT_TAG: str(taken.id)})
        elif is_past and standby.has_ended:
            runs.delete_run(instance, standby.run_id)
        elif is_past:
            runs.end_lost_run(instance, standby.run_id, was_cancelled=True)
        else:
            yield standby


def _follow_slots(
    context: dg.SensorEvaluationContext, instance: dg.DagsterInstance, standbys: Sequence[Standby]
) -> Iterator[dg.RunRequest]:
    ledger = resources.ledger()
    with ledger.read() as db:
        open_slots = native_slots(db)
    for slot in open_slots:
        seen = runs.find_native_run(instance, slot)
        with ledger.write() as db:
            order = update_slot(db, slot, seen, utc_now())
        if order is Order.LAUNCH and not any(each.may_take(slot, utc_now()) for each in standbys):
            yield _request(slot, launch_key(slot), str(slot.id))
        elif seen and order is Order.STOP:
            try:
                runs.stop(instance, seen.run_id)
            except Exception:  # A worker that is gone must not hold up the other slots.
                context.log.exception(f"Run {seen.run_id} could not be stopped.")
        elif seen and order is Order.GIVE_UP:
            runs.end_lost_run(instance, seen.run_id, was_cancelled=slot.is_cancel_requested)


def _request(slot: Slot, run_key: str, slot_tag: str) -> dg.RunRequest:
    return dg.RunRequest(
        run_key=run_key,
        run_config=dg.RunConfig({run_row.name: Row(repo=slot.repo, commands=slot.request.dbt or "")}),
        tags={SLOT_TAG: slot_tag, WORKFLOW_TAG: str(slot.key), DUE_TAG: slot.due_at.isoformat()},
    )
