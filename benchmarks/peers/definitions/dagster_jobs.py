"""A job and a schedule for each workflow."""

import os
from datetime import datetime

from dagster import (
    DefaultScheduleStatus,
    Definitions,
    OpExecutionContext,
    ScheduleDefinition,
    graph,
    in_process_executor,
    op,
)
from send_dispatch import WORKFLOWS, send_dispatch


@op
def dispatch(context: OpExecutionContext) -> None:
    send_dispatch(context.job_name)


@graph
def dispatching() -> None:
    dispatch()


_due_at = datetime.fromisoformat(os.environ["BENCH_DUE_AT"])

defs = Definitions(
    schedules=[
        ScheduleDefinition(
            # The default executor would start a second process for the one step.
            job=dispatching.to_job(name=workflow, executor_def=in_process_executor),
            cron_schedule=f"{_due_at.minute} {_due_at.hour} * * *",
            execution_timezone="UTC",
            default_status=DefaultScheduleStatus.RUNNING,
        )
        for workflow in WORKFLOWS
    ]
)
