"""The ledger's export as assets, with a job and a schedule."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, closing
from typing import TYPE_CHECKING, Any

from dagster import (
    MAX_RUNTIME_SECONDS_TAG,
    AssetExecutionContext,
    AssetKey,
    AssetSpec,
    DefaultScheduleStatus,
    Definitions,
    Failure,
    MaterializeResult,
    ScheduleDefinition,
    define_asset_job,
    in_process_executor,
    multi_asset,
)

from fsc_orchestration.config import Config
from fsc_orchestration.dbt.manifest.parser import relation_key
from fsc_orchestration.defs.resources import OURS
from fsc_orchestration.errors import UserError
from fsc_orchestration.ledger.database import open_ledger
from fsc_orchestration.times import utc_now
from fsc_orchestration.warehouse.tables import MODEL_RESULTS, SCHEDULES, SLOTS, Table, export_destination

if TYPE_CHECKING:
    from fsc_orchestration.warehouse.writer import Writer

# Schedules crowd on multiples of five. These minutes follow a crowd, so the run's start delays no dispatch.
CRON = "26,56 * * * *"
MAX_RUNTIME_SECONDS = 3600


def warehouse_definitions(config: Config) -> Definitions:
    slots = _spec(config, SLOTS, "Every slot in the ledger, and what became of it.")
    schedules = _spec(config, SCHEDULES, "Every schedule, with its health at the time of the export.")
    models = _spec(config, MODEL_RESULTS, "dbt's latest result for every model.")

    @multi_asset(specs=[slots, schedules, models])
    def export_ledger(context: AssetExecutionContext) -> Iterator[MaterializeResult[None]]:
        from fsc_orchestration.warehouse.export import export

        try:
            with closing(open_ledger(config)) as ledger:
                exported = export(ledger, open_warehouse(config), utc_now())
        except UserError as error:
            raise Failure(str(error)) from None
        if exported is None:
            context.log.info("Another export is running, so this one has nothing to do.")
            return
        yield MaterializeResult(asset_key=slots.key, metadata={"new or changed rows": exported.slots})
        yield MaterializeResult(asset_key=schedules.key, metadata={"dagster/row_count": exported.schedules})
        yield MaterializeResult(asset_key=models.key, metadata={"dagster/row_count": exported.models})

    job = define_asset_job(
        "warehouse_export",
        selection=[export_ledger],
        description="Copy the ledger's changes to the warehouse.",
        executor_def=in_process_executor,  # A second process would load every manifest again.
        tags={OURS: "true", MAX_RUNTIME_SECONDS_TAG: MAX_RUNTIME_SECONDS},
    )
    status = DefaultScheduleStatus.RUNNING if config.start_on else DefaultScheduleStatus.STOPPED
    schedule = ScheduleDefinition(
        name="fsc_warehouse_export",
        job=job,
        cron_schedule=CRON,
        execution_timezone="UTC",
        default_status=status,
    )
    return Definitions(assets=[export_ledger], jobs=[job], schedules=[schedule])


def _spec(config: Config, table: Table, description: str) -> AssetSpec:
    return AssetSpec(
        AssetKey(relation_key(*export_destination(config), table.name)),
        description=description,
        group_name="warehouse_export",
        kinds={"pandas", config.warehouse.kind},
        skippable=True,
    )


def open_warehouse(config: Config) -> AbstractContextManager[Writer]:
    if config.warehouse.kind == "duckdb":
        from fsc_orchestration.warehouse.to_duckdb import duckdb_writer

        return duckdb_writer(config)
    from fsc_orchestration.warehouse.to_snowflake import snowflake_writer

    return snowflake_writer(config, _connect_to_snowflake)


def _connect_to_snowflake(fields: dict[str, Any]) -> AbstractContextManager[Any]:
    from dagster_snowflake import SnowflakeResource

    # Made inside the run: a resource in the definitions would show its password in the UI.
    return SnowflakeResource(**fields).get_connection()
