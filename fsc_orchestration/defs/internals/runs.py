"""Dagster runs: writing those that have no worker, and following those of native slots."""

import logging
import os
from collections.abc import Mapping
from datetime import UTC, datetime
from enum import StrEnum, auto
from typing import Any

import msgspec
from dagster import (
    AssetKey,
    AssetMaterialization,
    DagsterEvent,
    DagsterEventType,
    DagsterExecutionInterruptedError,
    DagsterInstance,
    DagsterRun,
    DagsterRunStatus,
    DefaultRunLauncher,
    JobDefinition,
    MetadataValue,
    RunsFilter,
)
from dagster._core.events import (
    AssetMaterializationPlannedData,
    EngineEventData,
    JobFailureData,
    StepMaterializationData,
)
from dagster._core.execution.api import create_execution_plan
from dagster._core.execution.plan.objects import StepFailureData, StepSuccessData
from dagster._core.launcher import LaunchRunContext
from dagster._core.run_coordinator import QueuedRunCoordinator, SubmitRunContext
from dagster._core.snap import snapshot_from_execution_plan
from dagster._core.storage.dagster_run import IN_PROGRESS_RUN_STATUSES
from dagster._grpc.client import DagsterGrpcClient
from dagster_shared.error import SerializableErrorInfo

from fsc_orchestration.dbt.runner.slots import NativeRun, Stage, launch_key, taken_by
from fsc_orchestration.defs.internals.authors import note_termination, terminated_by
from fsc_orchestration.defs.internals.location import Location
from fsc_orchestration.ledger.model import Diagnosis, Slot
from fsc_orchestration.times import utc_now

Metadata = Mapping[str, MetadataValue[Any]]

END_TAG = ".dagster/fsc_ended_by"
SLOT_TAG, RUN_KEY_TAG = "fsc/slot", "dagster/run_key"
MOST_NATIVE_RUNS = 8


class Ender(StrEnum):
    """Who has yet to write the end of a workflow's Dagster run."""

    WORKER = auto()
    MIRROR = auto()
    NOBODY = auto()


def set_ender(instance: DagsterInstance, run_id: str, ender: Ender) -> None:
    instance.add_run_tags(run_id, {END_TAG: ender.value})


def create_run(
    instance: DagsterInstance,
    location: Location,
    job_name: str,
    run_id: str,
    tags: Mapping[str, str],
    config: Mapping[str, object],
) -> DagsterRun:
    job = location.job(job_name)
    job_id, plan_id = snapshot_ids(instance, job, config) if job else (None, None)
    origin = location.origin
    return instance.add_run(
        DagsterRun(
            job_name=job_name,
            run_id=run_id,
            run_config=config,
            tags={**tags, "dagster/code_location": origin.code_location_origin.location_name},
            job_snapshot_id=job_id,
            execution_plan_snapshot_id=plan_id,
            remote_job_origin=origin.get_job_origin(job_name),
        )
    )


_PLAN_IDS: dict[tuple[DagsterInstance, str], str] = {}


def snapshot_ids(
    instance: DagsterInstance, job: JobDefinition, config: Mapping[str, object] | None = None
) -> tuple[str, str]:
    """Store what the run page draws, once for each version of a job."""
    job_id, storage = job.get_job_snapshot_id(), instance.run_storage
    if (instance, job_id) not in _PLAN_IDS:
        if not storage.has_job_snapshot(job_id):
            storage.add_job_snapshot(job.get_job_snapshot())
        plan = snapshot_from_execution_plan(create_execution_plan(job, config), job_id)
        _PLAN_IDS[instance, job_id] = storage.add_execution_plan_snapshot(plan)
    return job_id, _PLAN_IDS[instance, job_id]


class RunWriter:
    """Adds one step's events, dated as we say, to a run."""

    def __init__(self, instance: DagsterInstance, run: DagsterRun, step: str) -> None:
        self._instance, self._run, self._step = instance, run, step

    def start(self, at: datetime, message: str, metadata: Metadata) -> None:
        self._add(DagsterEventType.RUN_START, at)
        self._add(DagsterEventType.STEP_START, at)
        self._add(DagsterEventType.ENGINE_EVENT, at, message, EngineEventData(metadata))

    def resume(self, why: str) -> None:
        """Take back a cancel or a failure. A run's status is that of its latest event."""
        record = self._instance.get_run_record_by_id(self._run.run_id)
        started_at = (
            datetime.fromtimestamp(record.start_time, UTC) if record and record.start_time else utc_now()
        )
        self._add(DagsterEventType.RUN_START, started_at, why, level=logging.WARNING)

    def begin_cancelling(self) -> None:
        """An interrupted worker's run ends as cancelled only from this status."""
        if self._run.status is DagsterRunStatus.STARTED:
            self._instance.report_run_canceling(self._run)

    def succeed(self, at: datetime, seconds: float, made: AssetMaterialization | None) -> None:
        if made:
            self._add(DagsterEventType.ASSET_MATERIALIZATION, at, "", StepMaterializationData(made))
        self._add(DagsterEventType.STEP_SUCCESS, at, "", StepSuccessData(duration_ms=seconds * 1000))
        if left := self._other_steps_left():
            why = f"The worker was stopped, and these steps had failed or not begun: {', '.join(left)}."
            self._finish(DagsterEventType.RUN_FAILURE, at, why, JobFailureData(None), logging.ERROR)
        else:
            self._finish(DagsterEventType.RUN_SUCCESS, at)

    def fail(self, at: datetime, why: str, metadata: Metadata, asset: AssetKey | None = None) -> None:
        error = SerializableErrorInfo(why, [], None)
        # The catalog shows an asset as failed if the last run that planned it failed. Planned only now, it
        # stays red while the next run is going, and if that is cancelled.
        if asset:
            planned = AssetMaterializationPlannedData(asset)
            self._add(DagsterEventType.ASSET_MATERIALIZATION_PLANNED, at, "", planned)
        self._add(DagsterEventType.ENGINE_EVENT, at, "The run ended.", EngineEventData(metadata))
        self._add(DagsterEventType.STEP_FAILURE, at, "", StepFailureData(error, None), logging.ERROR)
        summary = why.partition("\n")[0]
        self._finish(DagsterEventType.RUN_FAILURE, at, summary, JobFailureData(None), logging.ERROR)

    def cancel(self, at: datetime, why: str) -> None:
        self._add(DagsterEventType.STEP_SKIPPED, at, why)
        self._finish(DagsterEventType.RUN_CANCELED, at, why)

    def _other_steps_left(self) -> list[str]:
        if not has_worker(self._run):
            return []
        planned, succeeded = (
            {entry.step_key or "" for entry in self._instance.all_logs(self._run.run_id, of_type=kind)}
            for kind in (DagsterEventType.ASSET_MATERIALIZATION_PLANNED, DagsterEventType.STEP_SUCCESS)
        )
        return sorted(planned - succeeded)

    def _finish(self, kind: DagsterEventType, at: datetime, *details: Any) -> None:
        self._add(kind, at, *details)
        if END_TAG in self._run.tags:
            set_ender(self._instance, self._run.run_id, Ender.NOBODY)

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


def has_room_for_mirror(instance: DagsterInstance, open_mirrors: RunsFilter) -> bool:
    """Whether one more run without a worker may be open."""
    # The monitor would fail a run whose worker it cannot find.
    if instance.run_monitoring_enabled and instance.run_launcher.supports_check_run_worker_health:
        return False
    queue = instance.get_concurrency_config().run_queue_config
    if not isinstance(instance.run_coordinator, QueuedRunCoordinator) or not queue:
        return True
    # They count against the queue's limit, and must leave room for real runs.
    return (
        queue.max_concurrent_runs < 0
        or instance.get_runs_count(open_mirrors) < queue.max_concurrent_runs // 2
    )


class Launcher(DefaultRunLauncher):
    """The launcher of `fsc serve`."""

    @classmethod
    def from_config_value(cls, inst_data: Any, config_value: Any) -> Launcher:
        return cls(inst_data=inst_data)

    def launch_run(self, context: LaunchRunContext) -> None:
        """Store the server's own socket, not the link that a reload moves: only it can stop the run."""
        run, workspace = context.dagster_run, context.workspace
        assert workspace
        assert run.remote_job_origin
        location: Any = workspace.get_code_location(run.remote_job_origin.location_name)
        server = DagsterGrpcClient(socket=os.path.realpath(location.socket))
        self.launch_run_from_grpc_client(self._instance, run, server)

    def terminate(self, run_id: str) -> bool:
        """Only mark a workflow's run. The mirror asks GitHub, whose run may go on, and so must ours."""
        if run := self._instance.get_run_by_id(run_id):
            note_termination(self._instance, run)
        is_workflow = run and (not has_worker(run) or run.tags.get(END_TAG, Ender.NOBODY) != Ender.NOBODY)
        if run and is_workflow and run.status is DagsterRunStatus.STARTED:
            self._instance.report_run_canceling(run)
            return True
        return bool(super().terminate(run_id))  # type: ignore[no-untyped-call]


class Coordinator(QueuedRunCoordinator):
    """The queue of `fsc serve`. It is looked at every 5 s, which a native run with room need not wait for."""

    def submit_run(self, context: SubmitRunContext) -> DagsterRun:
        run = context.dagster_run
        if SLOT_TAG in run.tags and run.status is DagsterRunStatus.NOT_STARTED and self._has_room(run):
            return self._instance.launch_run(run.run_id, context.workspace)
        return super().submit_run(context)

    def _has_room(self, run: DagsterRun) -> bool:
        open_runs = RunsFilter(
            job_name=run.job_name, statuses=[DagsterRunStatus.QUEUED, *IN_PROGRESS_RUN_STATUSES]
        )
        others = self._instance.get_runs(open_runs, limit=MOST_NATIVE_RUNS)
        return len(others) < MOST_NATIVE_RUNS and all(
            each.status is not DagsterRunStatus.QUEUED for each in others
        )


DIAGNOSIS = "diagnosis"
"""The metadata entry in which a failed step leaves its diagnosis."""

_STAGES: dict[DagsterRunStatus, Stage] = {
    DagsterRunStatus.QUEUED: "queued",
    DagsterRunStatus.STARTED: "running",
    DagsterRunStatus.CANCELING: "stopping",
    DagsterRunStatus.SUCCESS: "success",
    DagsterRunStatus.FAILURE: "failure",
    DagsterRunStatus.CANCELED: "cancelled",
}


def find_native_run(instance: DagsterInstance, slot: Slot) -> NativeRun | None:
    """Return the run that has a slot's awaited attempt, or else the one that was launched for it."""
    run_id = taken_by(slot)
    which = RunsFilter(run_ids=[run_id]) if run_id else RunsFilter(tags={RUN_KEY_TAG: launch_key(slot)})
    # The oldest: a re-execution from the UI copies the tags.
    if not (found := instance.get_run_records(which, limit=1, ascending=True)):
        return None
    record, run = found[0], found[0].dagster_run
    return NativeRun(
        run_id=run.run_id,
        stage=_STAGES.get(run.status, "starting"),
        created_at=record.create_timestamp,
        heard_at=record.update_timestamp,
        started_at=datetime.fromtimestamp(record.start_time, UTC) if record.start_time else None,
        ended_at=datetime.fromtimestamp(record.end_time, UTC) if record.end_time else None,
        terminated_by=terminated_by(run),
        diagnosis=_diagnosis(instance, run.run_id) if run.is_failure else None,
    )


def add_tags(instance: DagsterInstance, run_id: str, tags: Mapping[str, str]) -> None:
    instance.add_run_tags(run_id, tags)


def has_worker(run: DagsterRun) -> bool:
    return run.job_code_origin is not None


def failed_step(instance: DagsterInstance, run_id: str) -> str | None:
    return next(
        (entry.step_key for entry in instance.all_logs(run_id, of_type=DagsterEventType.STEP_FAILURE)), None
    )


def mark_alive(instance: DagsterInstance, run_id: str) -> None:
    """Write a tag, which moves the run's update time, to show that its worker lives."""
    instance.add_run_tags(run_id, {"fsc/alive_at": f"{utc_now():%Y-%m-%dT%H:%M:%SZ}"})


def stop(instance: DagsterInstance, run_id: str) -> None:
    instance.run_coordinator.cancel_run(run_id)


def cancellation(instance: DagsterInstance, run: DagsterRun, why: str) -> BaseException:
    """A step that raises this ends its run as neither a success nor a failure."""
    instance.report_run_canceling(run, why)
    return DagsterExecutionInterruptedError(why)


def delete_run(instance: DagsterInstance, run_id: str) -> None:
    instance.compute_log_manager.delete_logs(prefix=[run_id])
    instance.delete_run(run_id)


def end_lost_run(instance: DagsterInstance, run_id: str, *, was_cancelled: bool) -> None:
    run = instance.get_run_by_id(run_id)
    if run and not run.is_finished:
        report = instance.report_run_canceled if was_cancelled else instance.report_run_failed
        report(run, "Its worker has stopped answering. It was killed, or it never started.")


def _diagnosis(instance: DagsterInstance, run_id: str) -> Diagnosis:
    kinds = {DagsterEventType.STEP_FAILURE, DagsterEventType.RUN_FAILURE}
    events = [
        entry.dagster_event for entry in instance.all_logs(run_id, of_type=kinds) if entry.dagster_event
    ]
    for event in events:
        told = event.step_failure_data.user_failure_data if event.is_step_failure else None
        if told and DIAGNOSIS in told.metadata:
            return msgspec.convert(told.metadata[DIAGNOSIS].value, Diagnosis)
    return Diagnosis(error="The Dagster run broke off before dbt could finish. Its log says why.")
