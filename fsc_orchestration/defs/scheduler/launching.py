"""What a workflow's job does when a person launches it: dispatch for real, and end as the run ends."""

from dagster import (
    DagsterExecutionInterruptedError,
    DagsterRunStatus,
    Failure,
    OpExecutionContext,
    Output,
)

from fsc_orchestration.defs import runtime
from fsc_orchestration.defs.scheduler import wording
from fsc_orchestration.defs.scheduler.keys import asset_key
from fsc_orchestration.dispatch.following import Following
from fsc_orchestration.dispatch.manual import ask_to_cancel, escort, look_once
from fsc_orchestration.dispatch.planning import record_manual
from fsc_orchestration.ledger import catalog
from fsc_orchestration.ledger.database import time_out_silent_connections
from fsc_orchestration.ledger.pauses import UI
from fsc_orchestration.ledger.records import Slot, State
from fsc_orchestration.schedules.model import Schedule
from fsc_orchestration.times import utc_now

TERMINATED = (DagsterRunStatus.CANCELING, DagsterRunStatus.CANCELED)


def launch(context: OpExecutionContext, schedule: Schedule) -> Output[None]:
    ledger, github = runtime.ledger(), runtime.github()
    time_out_silent_connections()
    slot = _record(context, schedule)
    try:
        for seen in escort(ledger, github, runtime.config().github, [slot.id], until=_has_ended):
            slot = seen
            context.log.info(wording.fate(slot))
            context.instance.add_run_tags(context.run_id, wording.run_tags(slot))
    except DagsterExecutionInterruptedError:
        # A shutdown interrupts us too. That must leave the GitHub run alone, and the mirror takes over.
        run = context.instance.get_run_by_id(context.run_id)
        if run and run.status in TERMINATED:
            look_once(ledger, Following(ledger, github), ask_to_cancel(ledger, [slot.id], by=UI))
        raise
    if slot.state is not State.SUCCEEDED:
        raise Failure(wording.failure(slot), wording.metadata(slot), allow_retries=False)
    return Output(None, metadata=wording.metadata(slot))


def _record(context: OpExecutionContext, schedule: Schedule) -> Slot:
    selected = context.job_def.asset_layer.executable_asset_keys
    with runtime.ledger().write() as db:
        # A follower that this Dagster run also holds would otherwise run twice.
        holds_follower = any(
            asset_key(entry.key) in selected and any(t.after == schedule.key for t in entry.schedule.triggers)
            for entry in catalog.followers(db)
        )
        return record_manual(
            db,
            schedule,
            by=UI,
            now=utc_now(),
            launched_by=context.run_id,
            starts_followers=not holds_follower,
        )


def _has_ended(slot: Slot) -> bool:
    return not slot.is_open
