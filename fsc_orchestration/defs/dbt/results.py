"""dbt's results as Dagster events, and the sensor that records them from the logs of GitHub's runs."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import dagster as dg
from dagster import AssetCheckSeverity, AssetKey, AssetMaterialization, AssetObservation

from fsc_orchestration.dbt.results.collector import LogRecorder
from fsc_orchestration.dbt.results.log_parser import Result, Status
from fsc_orchestration.defs import resources
from fsc_orchestration.defs.asset_keys import asset_key
from fsc_orchestration.defs.resources import OURS
from fsc_orchestration.ledger.model import Slot


def details(result: Result) -> dict[str, Any]:
    return {"status": str(result.status)} | ({"seconds": result.seconds} if result.seconds else {})


def asset_event(result: Result, about_run: Mapping[str, Any]) -> AssetMaterialization | AssetObservation:
    """Only a node that dbt built is materialized. Whatever else befell it is an observation."""
    key, metadata, tags = AssetKey(result.key or ()), {**details(result), **about_run}, {OURS: "true"}
    if result.status is Status.BUILT:
        return AssetMaterialization(key, metadata=metadata, tags=tags)
    if result.is_test:
        return AssetObservation(key, f"Test {result.name} {result.status}.", metadata, tags=tags)
    what = "dbt skipped it." if result.status is Status.SKIPPED else "dbt failed to build it."
    return AssetObservation(key, what, metadata, tags=tags)


def is_verdict(result: Result) -> bool:
    return result.is_test and result.key is not None and result.status is not Status.SKIPPED


def check_fields(result: Result) -> dict[str, Any]:
    return {
        "asset_key": AssetKey(result.key or ()),
        "check_name": result.name,
        "passed": result.status is Status.PASSED,
        "severity": AssetCheckSeverity.WARN if result.status is Status.WARNED else AssetCheckSeverity.ERROR,
        "metadata": details(result),
    }


@dg.sensor(minimum_interval_seconds=15, default_status=dg.DefaultSensorStatus.RUNNING)
def fsc_dbt_github_runs(context: dg.SensorEvaluationContext) -> dg.SkipReason:
    """Reads each finished run's log, and records on the assets what dbt built, failed or skipped."""
    recorder = LogRecorder(
        resources.config(),
        resources.ledger(),
        resources.github(),
        partial(record, resources.instance(context)),
    )
    return dg.SkipReason(f"Read the logs of {recorder.run()} runs.")


def record(instance: dg.DagsterInstance, slot: Slot, results: Sequence[Result]) -> None:
    # Written here, and not returned from the tick, so that the cursor never passes an unwritten event.
    about_run = {
        "run": dg.MetadataValue.url(slot.run_url or ""),
        "workflow": dg.MetadataValue.asset(asset_key(slot.key)),
        "run ended": slot.ended_at and dg.MetadataValue.timestamp(slot.ended_at),
    }
    for result in results:
        instance.report_runless_asset_event(asset_event(result, about_run))
