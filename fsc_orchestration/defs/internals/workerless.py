"""Writing a Dagster run's history when no worker executes it."""

import logging
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from dagster import (
    AssetMaterialization,
    DagsterEvent,
    DagsterEventType,
    DagsterInstance,
    DagsterRun,
    JobDefinition,
    MetadataValue,
)
from dagster._core.events import EngineEventData, JobFailureData, StepMaterializationData
from dagster._core.execution.api import create_execution_plan
from dagster._core.execution.plan.objects import StepFailureData, StepSuccessData
from dagster._core.scheduler.instigation import TickStatus
from dagster._core.snap import snapshot_from_execution_plan
from dagster_shared.error import SerializableErrorInfo

from fsc_orchestration.defs.internals.location import Location

Metadata = Mapping[str, MetadataValue[Any]]


def create_run(
    instance: DagsterInstance, location: Location, job_name: str, run_id: str, tags: Mapping[str, str]
) -> DagsterRun:
    job = location.job(job_name)
    job_id, plan_id = _snapshot_ids(instance, job) if job else (None, None)
    origin = location.origin
    return instance.add_run(
        DagsterRun(
            job_name=job_name,
            run_id=run_id,
            tags={**tags, "dagster/code_location": origin.code_location_origin.location_name},
            job_snapshot_id=job_id,
            execution_plan_snapshot_id=plan_id,
            remote_job_origin=origin.get_job_origin(job_name),
        )
    )


_PLAN_IDS: dict[tuple[DagsterInstance, str], str] = {}


def _snapshot_ids(instance: DagsterInstance, job: JobDefinition) -> tuple[str, str]:
    """Store what the run page draws, once for each version of a job."""
    job_id, storage = job.get_job_snapshot_id(), instance.run_storage
    if (instance, job_id) not in _PLAN_IDS:
        if not storage.has_job_snapshot(job_id):
            storage.add_job_snapshot(job.get_job_snapshot())
        plan = snapshot_from_execution_plan(create_execution_plan(job), job_id)
        _PLAN_IDS[instance, job_id] = storage.add_execution_plan_snapshot(plan)
    return job_id, _PLAN_IDS[instance, job_id]


class RunWriter:
    """Adds events, dated as we say, to a run of one step."""

    def __init__(self, instance: DagsterInstance, run: DagsterRun, step: str) -> None:
        self._instance, self._run, self._step = instance, run, step

    def start(self, at: datetime, message: str, metadata: Metadata) -> None:
        self._add(DagsterEventType.RUN_START, at)
        self._add(DagsterEventType.STEP_START, at)
        self._add(DagsterEventType.ENGINE_EVENT, at, message, EngineEventData(metadata))

    def succeed(self, at: datetime, seconds: float, materialization: AssetMaterialization) -> None:
        self._add(DagsterEventType.ASSET_MATERIALIZATION, at, "", StepMaterializationData(materialization))
        self._add(DagsterEventType.STEP_SUCCESS, at, "", StepSuccessData(duration_ms=seconds * 1000))
        self._add(DagsterEventType.RUN_SUCCESS, at)

    def fail(self, at: datetime, why: str, metadata: Metadata) -> None:
        error = SerializableErrorInfo(why, [], None)
        self._add(DagsterEventType.ENGINE_EVENT, at, "The run ended.", EngineEventData(metadata))
        self._add(DagsterEventType.STEP_FAILURE, at, "", StepFailureData(error, None), logging.ERROR)
        self._add(
            DagsterEventType.RUN_FAILURE, at, why.partition("\n")[0], JobFailureData(None), logging.ERROR
        )

    def cancel(self, at: datetime, why: str) -> None:
        self._add(DagsterEventType.STEP_SKIPPED, at, why)
        self._add(DagsterEventType.RUN_CANCELED, at, why)

    def _add(
        self,
        kind: DagsterEventType,
        at: datetime,
        message: str = "",
        data: Any = None,
        level: int = logging.INFO,
    ) -> None:
        step = None if kind.value.startswith("PIPELINE") else self._step
        event = DagsterEvent(
            kind.value, self._run.job_name, message=message, event_specific_data=data, step_key=step
        )
        self._instance.report_dagster_event(event, self._run.run_id, level, timestamp=at.timestamp())


def credit_tick(instance: DagsterInstance, location: Location, run: DagsterRun, due_at: datetime) -> None:
    """List a run under its schedule's tick, which skipped because it had nothing to launch."""
    due, selector = due_at.timestamp(), location.selector_id(run.job_name)
    for tick in instance.get_ticks("", selector, before=due + 1, after=due - 1):
        if tick.status in {TickStatus.SKIPPED, TickStatus.SUCCESS} and run.run_id not in tick.run_ids:
            instance.update_tick(
                tick.with_status(TickStatus.SUCCESS, skip_reason=None).with_run_info(run.run_id)
            )
