"""A workflow's asset, job and schedule, and what the job does when a person launches it."""

from collections.abc import Mapping

from dagster import (
    AssetsDefinition,
    AssetSpec,
    DagsterExecutionInterruptedError,
    DagsterRunStatus,
    DefaultScheduleStatus,
    Failure,
    In,
    JobDefinition,
    Nothing,
    OpExecutionContext,
    Out,
    Output,
    ScheduleDefinition,
    ScheduleEvaluationContext,
    SkipReason,
    define_asset_job,
    in_process_executor,
    op,
)

from fsc_orchestration.defs import resources
from fsc_orchestration.defs.asset_keys import asset_key, group_name, step_name
from fsc_orchestration.defs.internals.assets import asset_of, assets_in_run, resolve_among
from fsc_orchestration.defs.internals.runs import add_tags
from fsc_orchestration.defs.scheduler import display
from fsc_orchestration.defs.scheduler.dispatch_priority import wait_for_dispatches
from fsc_orchestration.dispatch.planner import record_manual
from fsc_orchestration.ledger import slots, stored_schedules
from fsc_orchestration.ledger.database import time_out_silent_connections
from fsc_orchestration.ledger.model import Slot, State
from fsc_orchestration.ledger.pauses import UI
from fsc_orchestration.ledger.stored_schedules import StoredSchedule
from fsc_orchestration.runs.manual import ask_to_cancel, poll_once, run_and_wait
from fsc_orchestration.runs.poller import RepoPoller
from fsc_orchestration.schedules.due_times import dagster_cron
from fsc_orchestration.schedules.model import Key, Schedule, Trigger
from fsc_orchestration.times import utc_now


def workflow_asset(schedule: Schedule) -> AssetsDefinition:
    # Named by number, because names made from asset keys can collide or be refused.
    parents = {f"after_{number}": asset_key(key) for number, key in enumerate(_parents(schedule))}

    @op(name=step_name(schedule.key), ins=dict.fromkeys(parents, In(Nothing)), out=Out(Nothing))
    def run(context: OpExecutionContext) -> Output:  # type: ignore[type-arg]
        return launch(context, schedule)

    spec = AssetSpec(
        asset_key(schedule.key),
        deps=parents.values(),
        description=_describe(schedule),
        group_name=group_name(schedule.repo),
        kinds={"dbt" if trigger.dbt else "github" for trigger in schedule.triggers},
        metadata={"owner": schedule.policy.owner} if schedule.policy.owner else None,
    )
    return asset_of(run, spec, parents)


def workflow_job(entry: StoredSchedule, assets: Mapping[Key, AssetsDefinition]) -> JobDefinition:
    job = define_asset_job(
        entry.name,
        [asset_key(entry.key)],
        description=_describe(entry.schedule),
        run_tags=display.JOB_TAGS,
        tags={},
        executor_def=in_process_executor,
    )
    return resolve_among(
        job, [assets[key] for key in (entry.key, *_parents(entry.schedule)) if key in assets]
    )


def workflow_schedule(entry: StoredSchedule, *, start_on: bool | None) -> ScheduleDefinition | None:
    """Gives the workflow its switch and its page of ticks. A tick only reports what `fsc_dispatch` did."""
    if not (timing := dagster_cron(entry.schedule)):
        return None
    crons, timezone = timing

    def report(context: ScheduleEvaluationContext) -> SkipReason:
        wait_for_dispatches()
        with resources.ledger().read() as db:
            found = slots.at(db, entry.key, context.scheduled_execution_time)
        return SkipReason(
            " ".join(map(display.summary, found)) or "No slot is recorded yet. See `fsc history`."
        )

    is_on = start_on and entry.schedule.enabled
    return ScheduleDefinition(
        name=entry.name,
        job_name=entry.name,
        cron_schedule=crons if len(crons) > 1 else crons[0],
        execution_timezone=timezone,
        execution_fn=report,
        description=_describe(entry.schedule),
        default_status=DefaultScheduleStatus.RUNNING if is_on else DefaultScheduleStatus.STOPPED,
    )


def _parents(schedule: Schedule) -> list[Key]:
    return schedule.upstream


def _describe(schedule: Schedule) -> str:
    lead = "Runs:" if schedule.enabled else "Not enabled in its CSV. It would run:"
    return lead + display.literal("\n".join(f"{schedule.key} {_when(row)}" for row in schedule.triggers))


def _when(trigger: Trigger) -> str:
    when = f"after {trigger.after_text}" if trigger.after else f"at {trigger.cron} {trigger.timezone}"
    return f"{when}, as dbt {trigger.dbt}" if trigger.dbt else when


TERMINATED = (DagsterRunStatus.CANCELING, DagsterRunStatus.CANCELED)


def launch(context: OpExecutionContext, schedule: Schedule) -> Output[None]:
    ledger, github = resources.ledger(), resources.github()
    time_out_silent_connections()
    slot = _record(context, schedule)
    try:
        for seen in run_and_wait(ledger, github, resources.config().github, [slot.id], until=_has_ended):
            slot = seen
            context.log.info(display.summary(slot))
            add_tags(context.instance, context.run_id, display.run_tags(slot))
    except DagsterExecutionInterruptedError:
        # A shutdown interrupts us too. That must leave the GitHub run alone, and the mirror takes over.
        run = context.instance.get_run_by_id(context.run_id)
        if run and run.status in TERMINATED:
            poll_once(ledger, RepoPoller(ledger, github), ask_to_cancel(ledger, [slot.id], by=UI))
        raise
    if slot.state is not State.SUCCEEDED:
        raise Failure(display.failure(slot), display.metadata(slot), allow_retries=False)
    return Output(None, metadata=display.metadata(slot))


def _record(context: OpExecutionContext, schedule: Schedule) -> Slot:
    selected = assets_in_run(context)
    with resources.ledger().write() as db:
        # An `after` row that this Dagster run also holds would otherwise run twice.
        holds_downstream = any(
            asset_key(entry.key) in selected and schedule.key in entry.schedule.upstream
            for entry in stored_schedules.with_after_rows(db)
        )
        return record_manual(
            db,
            schedule,
            by=UI,
            now=utc_now(),
            launched_by=context.run_id,
            starts_downstream=not holds_downstream,
        )


def _has_ended(slot: Slot) -> bool:
    return not slot.is_open
