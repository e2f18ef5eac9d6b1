"""Finding, stopping and writing off the Dagster runs of native slots."""

from datetime import UTC, datetime

import msgspec
from dagster import DagsterEventType, DagsterInstance, DagsterRunStatus, RunsFilter

from fsc_orchestration.dbt.native_slots import Sighting, Stage
from fsc_orchestration.ledger.records import Diagnosis
from fsc_orchestration.times import utc_now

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


def sight(instance: DagsterInstance, launch_key: str) -> Sighting | None:
    # The oldest: a re-execution from the UI copies the tags.
    found = instance.get_run_records(
        RunsFilter(tags={"dagster/run_key": launch_key}), limit=1, ascending=True
    )
    if not found:
        return None
    record, run = found[0], found[0].dagster_run
    return Sighting(
        run_id=run.run_id,
        stage=_STAGES.get(run.status, "starting"),
        created_at=record.create_timestamp,
        heard_at=record.update_timestamp,
        started_at=datetime.fromtimestamp(record.start_time, UTC) if record.start_time else None,
        ended_at=datetime.fromtimestamp(record.end_time, UTC) if record.end_time else None,
        diagnosis=_diagnosis(instance, run.run_id) if run.is_failure else None,
    )


def beat(instance: DagsterInstance, run_id: str) -> None:
    """Writing a tag moves the run's update time, wherever its worker is."""
    instance.add_run_tags(run_id, {"fsc/alive_at": f"{utc_now():%Y-%m-%dT%H:%M:%SZ}"})


def stop(instance: DagsterInstance, run_id: str) -> None:
    instance.run_coordinator.cancel_run(run_id)


def give_up(instance: DagsterInstance, run_id: str, *, was_cancelled: bool) -> None:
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
