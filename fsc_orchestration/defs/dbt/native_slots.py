"""The job that runs a native slot's commands, and the sensor that launches and follows it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import dagster as dg

from fsc_orchestration.dbt.native_slots import BEAT_EVERY, Order, launch_key, native_slots, tend
from fsc_orchestration.defs import runtime
from fsc_orchestration.defs.dbt.events import asset_event, check_fields, is_verdict
from fsc_orchestration.defs.dbt.running import run_dbt
from fsc_orchestration.defs.internals import dbt_runs
from fsc_orchestration.ledger.records import Slot
from fsc_orchestration.times import utc_now


class Row(dg.Config):
    repo: str
    commands: str


@dg.op(out={})
def run_commands(context: dg.OpExecutionContext, config: Row) -> Iterator[object]:
    with _beating(context.instance, context.run_id):
        for result in run_dbt(config.repo, config.commands):
            if is_verdict(result):
                yield dg.AssetCheckEvaluation(**check_fields(result))
            elif result.key and not result.is_test:
                yield asset_event(result, {})


# One job for every row, so that rows cost nothing to load. Retries are the row's, never Dagster's.
@dg.job(tags={runtime.OURS: "true", "dagster/max_retries": "0"}, executor_def=dg.in_process_executor)
def dbt_command() -> None:
    """Runs the dbt commands of one slot."""
    run_commands()


@dg.sensor(job=dbt_command, minimum_interval_seconds=3, default_status=dg.DefaultSensorStatus.RUNNING)
def fsc_dbt_native_runs(context: dg.SensorEvaluationContext) -> Iterator[dg.RunRequest]:
    """Launches a run for each slot whose row has a dbt command, and follows it to its end."""
    ledger, instance = runtime.ledger(), runtime.instance(context)
    with ledger.read() as db:
        open_slots = native_slots(db)
    for slot in open_slots:
        seen = dbt_runs.sight(instance, launch_key(slot))
        with ledger.write() as db:
            order = tend(db, slot, seen, utc_now())
        if order is Order.LAUNCH:
            yield _request(slot)
        elif seen and order is Order.STOP:
            try:
                dbt_runs.stop(instance, seen.run_id)
            except Exception:  # A worker that is gone must not hold up the other slots.
                context.log.exception(f"Run {seen.run_id} could not be stopped.")
        elif seen and order is Order.GIVE_UP:
            dbt_runs.give_up(instance, seen.run_id, was_cancelled=bool(slot.cancelled_by))


def _request(slot: Slot) -> dg.RunRequest:
    return dg.RunRequest(
        run_key=launch_key(slot),
        run_config=dg.RunConfig({run_commands.name: Row(repo=slot.repo, commands=slot.request.dbt or "")}),
        tags={"fsc/slot": str(slot.id), "fsc/workflow": str(slot.key)},
    )


@contextmanager
def _beating(instance: dg.DagsterInstance, run_id: str) -> Iterator[None]:
    """Dagster cannot tell that a worker was killed with its machine, so the worker shows that it lives."""
    done = threading.Event()

    def keep_beating() -> None:
        while not done.wait(BEAT_EVERY.total_seconds()):
            with suppress(Exception):  # The database may be restarting.
                dbt_runs.beat(instance, run_id)

    threading.Thread(target=keep_beating, daemon=True).start()
    try:
        yield
    finally:
        done.set()
