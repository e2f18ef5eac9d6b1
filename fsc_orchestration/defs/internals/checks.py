"""Asset check results that belong to no run, and that Dagster shows as current."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from dagster import AssetCheckEvaluation, AssetCheckKey, AssetCheckSeverity, AssetKey, DagsterInstance
from dagster._core.definitions.asset_checks.asset_check_evaluation import (
    AssetCheckEvaluationTargetMaterializationData,
)
from dagster._core.storage.event_log.schema import AssetCheckExecutionsTable, SqlEventLogStorageTable
from sqlalchemy import func, select

from fsc_orchestration.defs.internals.storage import event_index

_events, _checks = SqlEventLogStorageTable.c, AssetCheckExecutionsTable.c
_SOURCES = (
    (_events, _events.dagster_event_type == "ASSET_MATERIALIZATION"),
    # A run plans its checks as it starts, and may never come to them.
    (_checks, _checks.run_id != ""),
)


class CheckResult(NamedTuple):
    passed: bool
    description: str


def report_check(instance: DagsterInstance, key: AssetCheckKey, result: CheckResult) -> None:
    """Dagster shows "Not Evaluated" unless a result names the asset's latest materialization."""
    targets = (
        AssetCheckEvaluationTargetMaterializationData(
            storage_id=record.storage_id, run_id=record.run_id, timestamp=record.timestamp
        )
        for record in instance.fetch_materializations(key.asset_key, limit=1).records
    )
    instance.report_runless_asset_event(
        AssetCheckEvaluation(
            key.asset_key,
            key.name,
            severity=AssetCheckSeverity.ERROR,
            target_materialization_data=next(targets, None),
            **result._asdict(),
        )
    )


def current_results(
    instance: DagsterInstance, keys: Collection[AssetCheckKey]
) -> dict[AssetCheckKey, CheckResult]:
    """Give the stored results that no later materialization has outdated."""
    storage, found = instance.event_log_storage, {}
    assets = (record.asset_entry for record in storage.get_asset_records([key.asset_key for key in keys]))
    latest = {asset.asset_key: asset.last_materialization_storage_id for asset in assets}
    for key, record in storage.get_latest_asset_check_execution_by_key(list(keys)).items():
        if isinstance(evaluation := record.evaluation, AssetCheckEvaluation):
            target = evaluation.target_materialization_data
            if (target.storage_id if target else None) == latest.get(key.asset_key):
                found[key] = CheckResult(evaluation.passed, evaluation.description or "")
    return found


class OutdatedChecks:
    """Finds the assets whose checks need a result again."""

    def __init__(self, instance: DagsterInstance) -> None:
        self._instance = instance
        with event_index(instance) as db:
            self._cursors = [db.scalar(select(func.max(table.id))) or 0 for table, _ in _SOURCES]

    def since_last_call(self) -> set[AssetKey | None]:
        found = set()
        with event_index(self._instance) as db:
            for number, (table, outdates) in enumerate(_SOURCES):
                query = select(table.id, table.asset_key).where(outdates, table.id > self._cursors[number])
                rows: Sequence[Any] = db.execute(query).all()
                self._cursors[number] = max((row.id for row in rows), default=self._cursors[number])
                found |= {AssetKey.from_db_string(row.asset_key) for row in rows}
        return found
