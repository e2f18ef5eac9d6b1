"""A workflow's asset, job and switch, and each repo's switch."""

from collections.abc import Iterator, Mapping
from datetime import timedelta

from dagster import (
    AssetsDefinition,
    AssetSpec,
    DefaultScheduleStatus,
    DefaultSensorStatus,
    Field,
    In,
    JobDefinition,
    MetadataValue,
    Nothing,
    OpExecutionContext,
    Out,
    Output,
    ScheduleDefinition,
    ScheduleEvaluationContext,
    SensorDefinition,
    SkipReason,
    define_asset_job,
    in_process_executor,
    job,
    op,
)

from fsc_orchestration.defs import resources
from fsc_orchestration.defs.asset_keys import ANY_JOB, ANY_STEP, asset_key, group_name, step_name
from fsc_orchestration.defs.internals.assets import asset_of, resolve_among
from fsc_orchestration.defs.scheduler import display
from fsc_orchestration.defs.scheduler.dispatch_priority import wait_for_dispatches
from fsc_orchestration.defs.scheduler.launch import LAUNCHPAD_FIELDS, launch, launch_without_row
from fsc_orchestration.ledger import slots
from fsc_orchestration.ledger.stored_schedules import StoredSchedule
from fsc_orchestration.links import board_path
from fsc_orchestration.schedules.due_times import dagster_cron
from fsc_orchestration.schedules.model import Key, Schedule, Trigger

# A sensor that is only a switch has no work to do in its ticks.
_SELDOM = timedelta(days=30)


def workflow_asset(schedule: Schedule, board_origin: str | None = None) -> AssetsDefinition:
    # Named by number, because names made from asset keys can collide or be refused.
    parents = {f"after_{number}": asset_key(key) for number, key in enumerate(_parents(schedule))}

    @op(
        name=step_name(schedule.key),
        ins=dict.fromkeys(parents, In(Nothing)),
        out=Out(Nothing, is_required=False),
        config_schema=LAUNCHPAD_FIELDS,
    )
    def run(context: OpExecutionContext) -> Iterator[Output]:  # type: ignore[type-arg]
        yield from launch(context, schedule)

    spec = AssetSpec(
        asset_key(schedule.key),
        deps=parents.values(),
        description=_describe(schedule),
        group_name=group_name(schedule.repo),
        kinds={"dbt" if trigger.dbt else "github" for trigger in schedule.triggers},
        metadata=({"owner": schedule.policy.owner} if schedule.policy.owner else {})
        | _board_link(schedule.key, board_origin),
    )
    return asset_of(run, spec, parents)


def _board_link(key: Key, origin: str | None) -> dict[str, object]:
    return {} if origin is None else {"board": MetadataValue.url(origin + board_path(*key))}


def workflow_job(entry: StoredSchedule, assets: Mapping[Key, AssetsDefinition]) -> JobDefinition:
    unresolved = define_asset_job(
        entry.name,
        [asset_key(entry.key)],
        description=_describe(entry.schedule),
        run_tags=display.JOB_TAGS,
        tags={},
        executor_def=in_process_executor,
    )
    return resolve_among(
        unresolved, [assets[key] for key in (entry.key, *_parents(entry.schedule)) if key in assets]
    )


def any_workflow_job() -> JobDefinition:
    name = Field(str, description="Its file's name without the ending, or REPO/NAME.")

    @op(name=ANY_STEP, out=Out(Nothing), config_schema={"workflow": name, **LAUNCHPAD_FIELDS})
    def run(context: OpExecutionContext) -> Iterator[Output]:  # type: ignore[type-arg]
        yield from launch_without_row(context)

    @job(name=ANY_JOB, run_tags=display.JOB_TAGS, tags={}, executor_def=in_process_executor)
    def run_any_workflow() -> None:
        """Runs a workflow that has no row in the CSV. Name it in the Launchpad."""
        run()

    return run_any_workflow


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
        description=_describe_switch(entry.schedule),
        default_status=DefaultScheduleStatus.RUNNING if is_on else DefaultScheduleStatus.STOPPED,
    )


def workflow_sensor(entry: StoredSchedule, *, start_on: bool | None) -> SensorDefinition | None:
    """The switch and the history page of a workflow that has only `after`."""
    if any(trigger.cron for trigger in entry.schedule.triggers):
        return None
    is_on = bool(start_on) and entry.schedule.enabled
    return _switch(entry.name, _describe_switch(entry.schedule), is_on=is_on, job_name=entry.name)


def repo_sensor(repo: str, name: str, *, start_on: bool | None) -> SensorDefinition:
    description = "Off pauses every workflow of this repo. On ends that pause, and no other:"
    return _switch(name, description + display.literal(repo), is_on=bool(start_on))


def _switch(name: str, description: str, *, is_on: bool, job_name: str | None = None) -> SensorDefinition:
    return SensorDefinition(
        name=name,
        evaluation_fn=lambda: SkipReason(
            "This sensor is only a switch. The runs are started by fsc_dispatch."
        ),
        job_name=job_name,
        minimum_interval_seconds=int(_SELDOM.total_seconds()),
        description=description,
        default_status=DefaultSensorStatus.RUNNING if is_on else DefaultSensorStatus.STOPPED,
    )


def _parents(schedule: Schedule) -> list[Key]:
    return schedule.upstream


def _describe(schedule: Schedule) -> str:
    lead = "Runs:" if schedule.enabled else "Not enabled in its CSV. It would run:"
    return lead + display.literal("\n".join(f"{schedule.key} {_when(row)}" for row in schedule.triggers))


def _describe_switch(schedule: Schedule) -> str:
    hint = "Point at a tick to see why it ran nothing, or who paused it, why and until when."
    fixed = "Its switch goes back off until the CSV enables it."
    return f"{_describe(schedule)}\n\n{hint if schedule.enabled else fixed}"


def _when(trigger: Trigger) -> str:
    when = f"after {trigger.after_text}" if trigger.after else f"at {trigger.cron} {trigger.timezone}"
    return f"{when}, as dbt {trigger.dbt}" if trigger.dbt else when
