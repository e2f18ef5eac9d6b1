"""A workflow's asset, job and schedule."""

from collections.abc import Mapping

from dagster import (
    AssetsDefinition,
    AssetSpec,
    DefaultScheduleStatus,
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

from fsc_orchestration.defs import runtime
from fsc_orchestration.defs.internals.jobs import resolve_among
from fsc_orchestration.defs.scheduler import wording
from fsc_orchestration.defs.scheduler.keys import asset_key, group_name, step_name
from fsc_orchestration.defs.scheduler.launching import launch
from fsc_orchestration.defs.scheduler.right_of_way import give_way
from fsc_orchestration.ledger import slots
from fsc_orchestration.ledger.catalog import Entry
from fsc_orchestration.schedules.due_times import dagster_cron
from fsc_orchestration.schedules.model import Key, Schedule, Trigger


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
    return AssetsDefinition(
        node_def=run, keys_by_input_name=parents, keys_by_output_name={"result": spec.key}, specs=[spec]
    )


def workflow_job(entry: Entry, assets: Mapping[Key, AssetsDefinition]) -> JobDefinition:
    job = define_asset_job(
        entry.name,
        [asset_key(entry.key)],
        description=_describe(entry.schedule),
        run_tags=wording.JOB_TAGS,
        tags={},
        executor_def=in_process_executor,
    )
    return resolve_among(
        job, [assets[key] for key in (entry.key, *_parents(entry.schedule)) if key in assets]
    )


def workflow_schedule(entry: Entry, *, start_on: bool | None) -> ScheduleDefinition | None:
    """The switch and the history page. Its tick launches nothing: the dispatch sensor came first."""
    if not (timing := dagster_cron(entry.schedule)):
        return None
    crons, timezone = timing

    def report(context: ScheduleEvaluationContext) -> SkipReason:
        give_way()
        with runtime.ledger().read() as db:
            found = slots.at(db, entry.key, context.scheduled_execution_time)
        return SkipReason(" ".join(map(wording.fate, found)) or "No slot is recorded yet. See `fsc history`.")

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
    return list(dict.fromkeys(trigger.after for trigger in schedule.triggers if trigger.after))


def _describe(schedule: Schedule) -> str:
    lead = "Runs:" if schedule.enabled else "Not enabled in its CSV. It would run:"
    return lead + wording.literal("\n".join(f"{schedule.key} {_when(row)}" for row in schedule.triggers))


def _when(trigger: Trigger) -> str:
    when = f"after {trigger.after}" if trigger.after else f"at {trigger.cron} {trigger.timezone}"
    return f"{when}, as dbt {trigger.dbt}" if trigger.dbt else when
