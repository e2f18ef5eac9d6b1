"""What a dbt result becomes in Dagster's event log."""

from collections.abc import Mapping
from typing import Any

from dagster import AssetCheckSeverity, AssetKey, AssetMaterialization, AssetObservation

from fsc_orchestration.dbt.results import Result, Status
from fsc_orchestration.defs.runtime import OURS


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
