"""Asset events that Dagster has no public way to write: a dated build, a failure, and a short history."""

import uuid
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from dagster import (
    AssetCheckKey,
    AssetKey,
    AssetMaterialization,
    AssetObservation,
    DagsterEvent,
    DagsterEventType,
    DagsterInstance,
    DagsterRun,
    job,
    op,
)
from dagster._core.events import AssetMaterializationPlannedData, StepMaterializationData
from dagster._core.instance.utils import RUNLESS_JOB_NAME, RUNLESS_RUN_ID
from dagster._core.storage.event_log.schema import AssetCheckExecutionsTable, SqlEventLogStorageTable
from sqlalchemy import bindparam, delete, select

from fsc_orchestration.defs.internals.events import event_tags
from fsc_orchestration.defs.internals.runs import Metadata, RunWriter, snapshot_ids
from fsc_orchestration.defs.internals.storage import event_index
from fsc_orchestration.times import utc_now

RECENT_EVENTS = 5
_events, _checks = SqlEventLogStorageTable, AssetCheckExecutionsTable
_TWO_BEFORE_THE_RECENT = (
    select(_events.c.id, _events.c.run_id, _events.c.timestamp, _events.c.event)
    .where(_events.c.asset_key == bindparam("key"), _events.c.dagster_event_type == bindparam("kind"))
    .order_by(_events.c.id.desc())
    .offset(RECENT_EVENTS)
    .limit(2)
)
_OLDER_CHECK_RESULTS = (
    select(_checks.c.id, _checks.c.run_id, _checks.c.evaluation_event_storage_id)
    .where(_checks.c.asset_key == bindparam("key"), _checks.c.check_name == bindparam("name"))
    .order_by(_checks.c.id.desc())
    .offset(RECENT_EVENTS)
    .limit(RECENT_EVENTS)
)


def report_build(instance: DagsterInstance, build: AssetMaterialization, at: datetime) -> None:
    """As `report_runless_asset_event`, which would date the build now."""
    data = StepMaterializationData(build)
    event = DagsterEvent(
        DagsterEventType.ASSET_MATERIALIZATION.value, RUNLESS_JOB_NAME, event_specific_data=data
    )
    instance.report_dagster_event(event, RUNLESS_RUN_ID, timestamp=at.timestamp())


@op
def dbt() -> None:
    """Stands for the dbt run in which the models were not built."""


@job
def dbt_models_not_built() -> None:
    """Never executed. The run page needs a job to draw."""
    dbt()


def report_failures(
    instance: DagsterInstance, errors: Mapping[AssetKey, str], tags: Mapping[str, str], link: Metadata
) -> None:
    """Turn assets red. Dagster does that only when the latest run that planned to build them has failed."""
    name, (job_id, plan_id) = dbt_models_not_built.name, snapshot_ids(instance, dbt_models_not_built)
    run = instance.add_run(
        DagsterRun(
            name, str(uuid.uuid4()), tags=tags, job_snapshot_id=job_id, execution_plan_snapshot_id=plan_id
        )
    )
    writer, now = RunWriter(instance, run, dbt.name), utc_now()
    writer.start(now, "This records what became of models in another run.", link)
    for key in errors:
        instance.report_dagster_event(_planned(name, key), run.run_id)
    writer.fail(now, "\n\n".join(["dbt did not build these models.", *errors.values()]), {})


def clear_failure(instance: DagsterInstance, key: AssetKey) -> None:
    """A plan that belongs to no run takes the failed run's place as the latest."""
    instance.report_dagster_event(_planned(RUNLESS_JOB_NAME, key), RUNLESS_RUN_ID)


def thin_events(instance: DagsterInstance, key: AssetKey, kind: DagsterEventType, tag: str) -> None:
    """Call after each event. Of the run-less ones with `tag`, the recent and each day's first stay."""
    with event_index(instance) as db:
        rows = db.execute(_TWO_BEFORE_THE_RECENT, {"key": key.to_string(), "kind": kind.value}).all()
        is_first_of_day = len(rows) < 2 or rows[0].timestamp.date() != rows[1].timestamp.date()
        if not is_first_of_day and rows[0].run_id == RUNLESS_RUN_ID and tag in event_tags(rows[0].event):
            db.execute(delete(_events).where(_events.c.id == rows[0].id))


def thin_check_results(instance: DagsterInstance, key: AssetCheckKey) -> None:
    """Call this after each new result. Of the run-less ones, only the recent stay."""
    with event_index(instance) as db:
        rows = db.execute(_OLDER_CHECK_RESULTS, {"key": key.asset_key.to_string(), "name": key.name}).all()
        for row in (row for row in rows if row.run_id == RUNLESS_RUN_ID):
            db.execute(delete(_events).where(_events.c.id == row.evaluation_event_storage_id))
            db.execute(delete(_checks).where(_checks.c.id == row.id))


def _planned(job_name: str, key: AssetKey) -> DagsterEvent:
    kind, data = DagsterEventType.ASSET_MATERIALIZATION_PLANNED, AssetMaterializationPlannedData(key)
    return DagsterEvent(kind.value, job_name, event_specific_data=data)


def observe_workflow(instance: DagsterInstance, key: AssetKey, metadata: Mapping[str, Any], tag: str) -> bool:
    """Add to what the asset's page shows, which is only its latest observation. False: nothing was new."""
    latest = [record.asset_observation for record in instance.fetch_observations(key, limit=1).records]
    shown = latest[0].metadata if latest and latest[0] else {}
    new = AssetObservation(key, metadata={**shown, **metadata}, tags={tag: "true"})
    if is_news := new.metadata != shown:
        instance.report_runless_asset_event(new)
        thin_events(instance, key, DagsterEventType.ASSET_OBSERVATION, tag)
    return is_news
